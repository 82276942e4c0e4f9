"""Running a twin as fast as PyTorch allows: fused optimisers, the fastest variant, and no device synchronisation."""

import gc
import itertools
import math
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from readers.dataset import Batch, num_rows, take_rows
from readers.loader import num_workers
from zoo.benchmarking.runner import (
    LEARNING_RATE,
    Facts,
    Runner,
    Sample,
    Workload,
    product_rate,
    reset_peak_resident_bytes,
    shapes_of,
)
from zoo.benchmarking.variants import COMPILE, EAGER, FOLDED, is_compiled
from zoo.errors import SetupError
from zoo.experiment import OptimizerConfig
from zoo.families import TWINS
from zoo.runtime import cpu
from zoo.runtime.imports import import_class

from .folding import folded_layers, has_norms
from .twin import Twin, TwinUpdate, no_twin

LAYOUTS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
_HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_COMPILING_STEPS = 3  # a value that differs between batches makes it compile again


def build_optimizer(model: nn.Module, config: OptimizerConfig, lr: float) -> torch.optim.Optimizer:
    convolutions = (layer for layer in model.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d))
    depthwise = {id(layer.weight) for layer in convolutions if layer.groups > 1 and layer.weight.shape[1] == 1}
    by_decay: dict[float, list[Tensor]] = {}
    for parameter in filter(lambda parameter: parameter.requires_grad, model.parameters()):
        is_exempt = (parameter.ndim < 2 and not config.decay_norm_and_bias) or (
            id(parameter) in depthwise and not config.decay_depthwise
        )
        by_decay.setdefault(0.0 if is_exempt else config.weight_decay, []).append(parameter)
    groups = [{"params": parameters, "weight_decay": decay} for decay, parameters in by_decay.items()]
    if any(getattr(layer, "sparse", False) for layer in model.modules()) and config.name != "adagrad":
        if config.name != "sgd" or config.weight_decay or config.clip_norm or config.clip_value:
            raise no_twin("sparse gradients with clipping, weight decay, or an optimiser other than sgd and adagrad")
        return torch.optim.SGD(groups, lr)  # the fused one takes no sparse gradient
    if config.name in ("adam", "adamw"):
        kind = torch.optim.Adam if config.name == "adam" else torch.optim.AdamW
        return kind(groups, lr, config.betas, config.epsilon, fused=True)
    if config.name == "adagrad":
        return torch.optim.Adagrad(groups, lr, eps=config.epsilon)
    if config.name == "rmsprop":
        raise no_twin("optimizer.name=rmsprop, whose epsilon PyTorch puts outside the root")
    momentum = config.momentum if config.name == "momentum" else 0.0
    return torch.optim.SGD(groups, lr, momentum, nesterov=config.nesterov and momentum > 0, fused=True)


def _onednn_has_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class TorchRunner(Runner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.device = torch.device(workload.device.replace("gpu", "cuda"))
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu and not torch.cuda.is_available():
            raise SetupError("Paddle runs on the GPU, but this PyTorch cannot use it; install PyTorch's CUDA build.")
        if workload.config.train.amp_emulate and workload.precision != "fp32" and not self.on_gpu:
            raise no_twin("train.amp_emulate")
        torch.manual_seed(workload.config.seed)
        torch.set_num_threads(workload.threads)
        settings = ["eager"]
        if self.on_gpu:
            torch.cuda.set_device(self.device)
            torch.backends.cudnn.benchmark = True
            torch.set_float32_matmul_precision("high" if workload.tf32 else "highest")
            settings.append("cudnn.benchmark")
            if workload.tf32:
                settings.append("TF32 matrix products")
        elif not workload.is_tight:
            cpu.keep_freed_memory(True)
            settings.append("freed memory kept")
        self.half = _HALVES.get(workload.precision)
        if self.half is not None:
            settings.append(f"{workload.precision} autocast")
        if workload.precision == "bf16" and not self.on_gpu and not _onednn_has_bf16():
            self.resources.callback(setattr, torch.backends.mkldnn, "enabled", torch.backends.mkldnn.enabled)
            torch.backends.mkldnn.enabled = False  # or its LSTM would raise
        self.facts = {"threads": torch.get_num_threads(), "settings": settings, "versions": {"torch": version("torch")}}
        self.facts["framework_commit"] = torch.version.git_version

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.half, enabled=self.half is not None)

    def synchronise(self, sample: Sample) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def run(self, steps: int) -> Sample:
        try:
            return super().run(steps)
        except torch.cuda.OutOfMemoryError:
            raise SetupError("PyTorch ran out of memory; lower --batch-size, or set train.micro_batch_size.") from None

    def finish(self) -> Facts:
        return super().finish() | ({"peak_tensor_bytes": torch.cuda.max_memory_allocated()} if self.on_gpu else {})

    def product_rate(self) -> float:
        def square(side: int) -> Tensor:
            return torch.rand(side, side, device=self.device, dtype=self.half)

        return product_rate(self.on_gpu, square, lambda: self.synchronise(Sample(0)))


class TwinRunner(TorchRunner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.task = workload.task
        config = workload.config
        key = (config.task, config.architecture_name)
        if not workload.case.twin and key not in TWINS:
            raise no_twin(f"model.name={config.architecture_name}")
        name = workload.case.twin or f"{__package__}.{TWINS[key]}"
        self.twin = import_class(name, Twin, "--twin")(self.task, self.device)
        self.facts["versions"] |= {package: version(package) for package in ("torchvision", "timm")}

    def read(self, variant: str) -> Iterator[Batch]:
        data = self.workload.config.data
        self.facts["workers"] = num_workers(data)
        return iter(self.twin.loader(num_workers(data), variant))


class TorchReading(TwinRunner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        if not self.twin.readers:
            raise no_twin(f"the reader of task: {workload.config.task}")
        workers = num_workers(workload.config.data)
        self.variants = self.twin.readers
        self.granule = max(workers, 1)
        self.backlog = workers * workload.config.data.prefetch + 1

    def use(self, variant: str) -> None:
        self._batches = self.read(variant)

    def step(self, sample: Sample) -> None:
        sample.count += self.task.count(next(self._batches))


class TorchModelRunner(TwinRunner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        for key in ("freeze", "freeze_statistics", "ema"):
            if getattr(workload.config.train, key):
                raise no_twin(f"train.{key}")
        self.model = self.twin.build().to(self.device)
        self.resources.enter_context(self.twin.context())
        self.variants = self.variants_of([COMPILE])
        self._variant = EAGER
        self._compiled: dict[tuple[object, str], Callable[..., Any]] = {}
        self._compiler_bytes = 0
        self.facts["parameters"] = sum(p.numel() for p in self.model.parameters() if p.requires_grad)
        batches = workload.batches()
        self.facts |= {"batch_size": self.task.count(batches[0]), "shapes": shapes_of(batches[0])}
        self.feed: Iterator[tuple[Batch, list[Any]]] = itertools.cycle([self.cut(batch) for batch in batches])

    def cut(self, batch: Batch) -> tuple[Batch, list[Any]]:
        """The batch, and its micro-batches as our gradient accumulation splits them."""
        rows = num_rows(batch)
        limit = max(1, self.workload.micro_batch_size * rows // self.task.count(batch))
        parts = np.array_split(np.arange(rows), math.ceil(rows / limit))
        return batch, [self.twin.prepare(take_rows(batch, slice(part[0], part[-1] + 1))) for part in parts]

    def variants_of(self, extras: list[str]) -> tuple[str, ...]:
        """Each layout by itself, and with each extra."""
        if not self.twin.has_images:
            return (EAGER, *extras)
        return (*LAYOUTS, *(f"{layout}+{extra}" for extra in extras for layout in LAYOUTS))

    def use(self, variant: str) -> None:
        self._variant = variant
        if (layout := LAYOUTS.get(variant.partition("+")[0])) is not None:
            self.twin.memory_format = layout
            self.model.to(memory_format=layout)
        for owner, name in self._compiled:
            vars(owner).pop(name, None)
        if is_compiled(variant):
            methods = self.twin.compiled_methods(self.model)
            self._compiled = self._compiled or {method: torch.compile(getattr(*method)) for method in methods}
            for (owner, name), function in self._compiled.items():
                setattr(owner, name, function)

    def attempt(self, variant: str) -> str | None:
        """Inductor keeps what it compiles on disk, so a later round only traces the model again."""
        if not is_compiled(variant):
            return super().attempt(variant)
        self.use("+".join(part for part in variant.split("+") if part != COMPILE) or EAGER)
        self.run(1)  # so that the optimiser's state is not counted as the compiler's
        before = self._bytes_in_use()
        try:
            self.use(variant)
            self.run(_COMPILING_STEPS)
        except Exception as error:  # the compiler's errors share no other base
            self.model.zero_grad()
            cause = str(error).strip().partition("\n")[0][:200]
            return f"{type(error).__name__}: {cause}"
        self._compiler_bytes = max(self._bytes_in_use() - before, 0)
        return None

    def _bytes_in_use(self) -> int:
        gc.collect()
        cpu.return_freed_memory()
        return cpu.resident_bytes()

    def settle(self) -> None:
        """Peak memory counts from here, without what building, converting and compiling the model took."""
        if is_compiled(self._variant):
            self.facts["settings"] = ["torch.compile" if one == "eager" else one for one in self.facts["settings"]]
        else:
            self._compiler_bytes = 0
        self._bytes_in_use()
        reset_peak_resident_bytes()
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()

    def finish(self) -> Facts:
        facts = super().finish()
        facts["peak_resident_bytes"] -= self._compiler_bytes
        return facts


class TorchInference(TorchModelRunner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.model.eval()
        self._outputs: list[Tensor] = []
        self.variants = self.variants_of([FOLDED, COMPILE] if has_norms(self.model) else [COMPILE])
        self._is_folded = False
        self._spare_layers: dict[str, nn.Module] = {}  # the folded ones, or while those run, the model's own
        self._is_freezing = False

    def use(self, variant: str) -> None:
        if (FOLDED in variant.split("+")) != self._is_folded:
            self._swap_layers()
        if is_compiled(variant) and not self._is_freezing:
            from torch._inductor import config

            self.resources.enter_context(config.patch(freezing=True))  # it folds norms, and packs the weights once
            self._is_freezing = True
        super().use(variant)

    def _swap_layers(self) -> None:
        if not self._spare_layers:
            super().use(self.variants[0])
            self._spare_layers = folded_layers(self.model, lambda: self.run(1))
        for path, spare in self._spare_layers.items():
            self._spare_layers[path] = self.model.get_submodule(path)
            parent, _, name = path.rpartition(".")
            setattr(self.model.get_submodule(parent), name, spare)
        self._is_folded = not self._is_folded

    def settle(self) -> None:
        self._spare_layers = {}
        if self._is_folded:
            self.facts["settings"].append("norms folded")
        if is_compiled(self._variant):
            self.facts["settings"].append("Inductor's freezing")
        super().settle()

    def step(self, sample: Sample) -> None:
        batch, parts = next(self.feed)
        # Under `inference_mode`, the compiler's guards fail on NumPy arrays.
        mode = torch.no_grad() if is_compiled(self._variant) else torch.inference_mode()
        with mode, self.autocast():
            self._outputs = [output.cpu() for part in parts for output in self.twin.infer(self.model, part)]
        sample.count += self.task.count(batch)

    def run(self, steps: int) -> Sample:
        sample = super().run(steps)
        sample.loss = None if all(output.isfinite().all() for output in self._outputs) else math.nan
        return sample


class TorchTraining(TorchModelRunner):
    lr = LEARNING_RATE

    def __init__(self, workload: Workload) -> None:
        if workload.config.train.recompute:
            raise no_twin("train.recompute")
        super().__init__(workload)
        self._updates = self.twin.updates(self.model)
        self.optimizers = [build_optimizer(one.layers, workload.config.optimizer, self.lr) for one in self._updates]
        self.optimizer = self.optimizers[0]
        self.granule = math.lcm(*(one.every for one in self._updates))
        self._num_steps = 0
        kind = type(self.optimizer).__name__
        self.facts["settings"].append(f"fused {kind}" if self.optimizer.defaults.get("fused") else kind)
        self._scaler = torch.amp.GradScaler(self.device.type, enabled=workload.precision == "fp16")
        self._carries: dict[int, dict[str, Any]] = {}
        self._losses: list[Tensor] = []

    def use(self, variant: str) -> None:
        super().use(variant)
        self._losses = []  # of a variant that failed within a sample
        states = (entry for optimizer in self.optimizers for entry in optimizer.state.items())
        for parameter, state in states:  # a fused update needs them in one layout
            for name, value in state.items():
                if torch.is_tensor(value) and value.shape == parameter.shape and value.stride() != parameter.stride():
                    state[name] = torch.empty_like(parameter).copy_(value)

    def step(self, sample: Sample) -> None:
        started = time.perf_counter()
        batch, parts = next(self.feed)
        sample.waiting_s += time.perf_counter() - started
        weights = self.task.architecture.loss_weights(batch)
        self._num_steps += 1
        for update, optimizer in zip(self._updates, self.optimizers, strict=True):
            if self._num_steps % update.every == 0:
                self._update(update, optimizer, parts, weights)
        self._scaler.update()
        sample.count += self.task.count(batch)

    def _update(
        self, update: TwinUpdate, optimizer: torch.optim.Optimizer, parts: list[Any], weights: dict[str, float]
    ) -> None:
        config = self.workload.config.optimizer
        if len(self._updates) > 1:
            self.model.requires_grad_(False)
            update.layers.requires_grad_(True)
        for index, part in enumerate(parts):
            with self.autocast():
                loss = getattr(self.twin, update.loss)(self.model, part, weights, self._carries.setdefault(index, {}))
            self._scaler.scale(loss).backward()
            self._losses.append(loss.detach())
        if config.clip_norm or config.clip_value:
            self._scaler.unscale_(optimizer)
        if config.clip_norm:
            nn.utils.clip_grad_norm_(update.layers.parameters(), config.clip_norm, foreach=True)
        if config.clip_value:
            nn.utils.clip_grad_value_(update.layers.parameters(), config.clip_value, foreach=True)
        self._scaler.step(optimizer)
        optimizer.zero_grad(set_to_none=True)

    def synchronise(self, sample: Sample) -> None:
        super().synchronise(sample)
        if self._losses:
            sample.loss = torch.stack(self._losses).sum().item() / sample.steps
            self._losses = []


class TorchEndToEnd(TorchTraining):
    """Its variants are each of training's with each reader."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        if not self.twin.readers:
            raise no_twin(f"the reader of task: {workload.config.task}")
        models = self.variants if self.twin.has_images else ("contiguous", f"contiguous+{COMPILE}")
        self.variants = tuple(map("+".join, itertools.product(models, self.twin.readers)))
        self.backlog = num_workers(workload.config.data) * workload.config.data.prefetch

    def use(self, variant: str) -> None:
        model, _, reader = variant.rpartition("+")
        super().use(model)
        self.feed = map(self.cut, self.read(reader))
