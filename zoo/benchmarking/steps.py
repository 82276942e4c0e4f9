"""Our side: the trainer's own step, on random batches or the real reader's, capped or profiled; and inference."""

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import paddle
import psutil
from paddle import profiler

from readers.dataset import Batch, num_rows
from readers.loader import Loader, num_workers
from zoo.benchmarking.runner import (
    ENDLESS_STEPS,
    LEARNING_RATE,
    Facts,
    Runner,
    Sample,
    Workload,
    product_rate,
    shapes_of,
)
from zoo.distributed import collectives
from zoo.distributed.exchange import Share, add_by_name
from zoo.distributed.group import join
from zoo.distributed.placement import Placement
from zoo.engine import tuning
from zoo.engine.feed import Feed
from zoo.engine.microbatch import MicroBatches
from zoo.engine.precision import CastLayers, choose_precision
from zoo.engine.step import Step, build_model
from zoo.errors import ConfigError, SetupError
from zoo.kernels.packing import PackedWeights
from zoo.memory import allowances
from zoo.memory.budget import find_budget, free_memory
from zoo.runs.skips import SkipPolicy
from zoo.runtime import accelerator, compat, cpu
from zoo.runtime.static import StaticLayers

_LIBRARY_BYTES = 1 << 30  # of address space, for threads and for the libraries' own buffers


class OutOfMemory(SetupError):
    def __init__(self) -> None:
        super().__init__("Out of memory; lower --batch-size, or set train.micro_batch_size.")


def _refuse_to_halve(message: str) -> None:
    raise OutOfMemory


class PaddleRunner(Runner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.on_gpu = workload.device != "cpu"
        self.precision = choose_precision(workload.train_config, self.on_gpu, workload.config.cpu)
        accelerator.reset_peak_bytes()
        if workload.is_tight:
            cpu.keep_freed_memory(False)
        self.facts = {"threads": cpu.num_threads(workload.config.cpu)}

    def synchronise(self, sample: Sample) -> None:
        accelerator.synchronise()

    def run(self, steps: int) -> Sample:
        with self.explaining():
            return super().run(steps)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if compat.is_out_of_memory(error):
                raise OutOfMemory from None
            raise

    def finish(self) -> Facts:
        return {**super().finish(), "peak_tensor_bytes": accelerator.peak_bytes()}

    def product_rate(self) -> float:
        def square(side: int) -> paddle.Tensor:
            matrix = paddle.rand([side, side])
            if not self.on_gpu or self.precision.name == "fp32":
                return matrix
            return matrix.astype("float16" if self.precision.name == "fp16" else "bfloat16")

        own = product_rate(self.on_gpu, square, lambda: self.synchronise(Sample(0)))
        return own if self.on_gpu else max(own, super().product_rate())


class ModelRunner(PaddleRunner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        assert workload.task is not None
        self.task = workload.task
        self.ranks = self.resources.enter_context(
            join(Placement.from_environment(), workload.config.distributed.timeout_s)
        )
        collectives.start(self.ranks, self.on_gpu)
        self.micro_batches = MicroBatches(self.task, workload.micro_batch_size, _refuse_to_halve)
        with self.explaining():
            self.model = build_model(self.task)
        layers = self.task.architecture.static_layers(self.model) if workload.case.to_static else {}
        self._static = StaticLayers(layers, remedy="remove --to-static")
        self.resources.enter_context(self._static.applied())
        trainable = (parameter for parameter in self.model.parameters() if not parameter.stop_gradient)
        self.facts["fast_paths"] = tuning.is_wanted(self.task) and not workload.case.to_static
        self.facts["parameters"] = sum(math.prod(parameter.shape) for parameter in trainable)

    def note(self, batch: Batch) -> None:
        self.facts |= {"batch_size": self.task.count(batch), "shapes": shapes_of(batch)}

    def finish(self) -> Facts:
        if self.workload.case.to_static and not (self._static.num_graphs or self.task.config.train.to_static):
            raise ConfigError(
                "to_static converts the model's `forward`, which this task does not call here; remove --to-static."
            )
        return super().finish()


class Training(ModelRunner):
    """Every rank takes a whole batch of its own."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        with self.explaining():
            self.trainer_step = Step(self.task, self.model, self.micro_batches, self.precision, self.ranks)
        self.granule = math.lcm(*(update.every for update in self.trainer_step.updates))  # each does its share
        self.indices = itertools.count()
        self.portions = self.feed()

    def feed(self) -> Iterator[tuple[Batch | None, Share | None, int]]:
        batches = self.workload.batches(self.ranks.rank)
        self.note(batches[0])
        size = self.ranks.size
        return itertools.cycle([(batch, self._share(batch), self.task.count(batch) * size) for batch in batches])

    def _share(self, batch: Batch) -> Share | None:
        ranks = self.ranks
        rows = num_rows(batch)
        if ranks.size == 1:
            return None
        own = {name: float(weight) for name, weight in self.task.architecture.loss_weights(batch).items()}
        weights = add_by_name(ranks.all_gather(own))
        return Share(np.arange(rows) + rows * ranks.rank, rows * ranks.size, 1 / ranks.size, weights)

    def step(self, sample: Sample) -> None:
        batch, share, count = next(self.portions)
        result = self.trainer_step(batch, next(self.indices), LEARNING_RATE, share)
        sample.count += count
        sample.skipped += bool(result.skipped)
        sample.loss = (sample.loss or 0.0) + (math.nan if result.is_bad else result.loss) / sample.steps


class EndToEnd(Training):
    def feed(self) -> Iterator[tuple[Batch | None, Share | None, int]]:
        config = self.workload.config
        data = self.workload.data
        assert data is not None
        dataset = data.splits["train"].dataset
        workers = num_workers(config.data)
        self.backlog = workers * config.data.prefetch
        self.facts["workers"] = workers
        loader = self.resources.enter_context(Loader({"train": dataset}, config.data, config.seed, print))
        order = self.task.order(dataset, training=True)
        policy = SkipPolicy(data, config.data, {}, print)
        self._feed = Feed(self.task, order, loader, self.ranks, policy, range(ENDLESS_STEPS))
        self.trainer_step.overlap(self._feed.prefetch)
        return self._portions()

    def run(self, steps: int) -> Sample:
        waited_s = self._feed.waiting_s
        sample = super().run(steps)
        sample.waiting_s = self._feed.waiting_s - waited_s
        return sample

    def _portions(self) -> Iterator[tuple[Batch | None, Share | None, int]]:
        while True:
            batch, share = self._feed.next()
            if "shapes" not in self.facts and batch is not None:
                self.note(batch)
            yield batch, share, share.count


class Inference(ModelRunner):
    """From a batch on the host to the network's outputs on the host."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        batches = workload.batches()
        self.note(batches[0])
        self._batches = itertools.cycle(batches)
        self._outputs: list[np.ndarray] = []
        self._packed: PackedWeights = {}  # as a loaded run keeps them
        self.model.eval()
        self._cast_layers = CastLayers(self.model, self.precision)

    def step(self, sample: Sample) -> None:
        batch = next(self._batches)
        task = self.task
        model = self.model
        self._outputs = []
        fast_paths = tuning.applied_to(model, task, False, not self.workload.case.to_static, self._packed)
        with paddle.no_grad(), fast_paths, self._cast_layers.applied(), self.precision.autocast():
            for inputs in self.micro_batches.each(batch, {}, {}):
                if task.searches:
                    task.architecture.predict(model, inputs)
                else:
                    self._outputs += [tensor.numpy() for tensor in task.architecture.infer(model, inputs).values()]
        sample.count += task.count(batch)

    def run(self, steps: int) -> Sample:
        try:
            sample = super().run(steps)
        except FloatingPointError:
            return Sample(steps, loss=math.nan)
        if not all(np.isfinite(output).all() for output in self._outputs):
            sample.loss = math.nan
        return sample


class CappedTraining(Training):
    """Runs out of memory at a limit, before the system would have to kill something.

    The limit is on what `estimate` predicts: tensors, and on a GPU the context too.
    """

    def __init__(self, workload: Workload) -> None:
        on_gpu = workload.device != "cpu"
        context_bytes = allowances.current().context_bytes if on_gpu else 0
        self._limit = find_budget(workload.config, on_gpu).num_bytes - context_bytes
        if not on_gpu:
            _cap_address_space(min(2 * self._limit, free_memory(on_gpu).num_bytes) + _LIBRARY_BYTES)
        try:
            super().__init__(workload)
        except MemoryError:
            raise OutOfMemory from None

    def run(self, steps: int) -> Sample:
        sample = super().run(steps)
        if accelerator.peak_bytes() > self._limit:
            raise OutOfMemory
        return sample


def _cap_address_space(room: int) -> None:
    if sys.platform == "linux":
        process = psutil.Process()
        soft, hard = process.rlimit(psutil.RLIMIT_AS)
        wanted = process.memory_info().vms + room
        process.rlimit(psutil.RLIMIT_AS, (wanted if soft == psutil.RLIM_INFINITY else min(soft, wanted), hard))


class ProfiledTraining(Training):
    def record(self, steps: int, path: str) -> float:
        """Writes a Chrome trace, and returns the seconds that the steps took."""
        if compat.IS_PADDLE_2 and paddle.is_compiled_with_cuda() and not self.on_gpu:
            raise SetupError("The profiler of Paddle 2.6's GPU build needs a GPU; use one, or install the CPU build.")
        targets = [profiler.ProfilerTarget.CPU]
        if self.on_gpu:
            kinds = {"gpu": profiler.ProfilerTarget.GPU, "xpu": profiler.ProfilerTarget.XPU}
            targets.append(kinds.get(accelerator.kind(), profiler.ProfilerTarget.CUSTOM_DEVICE))
        with ExitStack() as stack:
            for kind in set(_descendants(paddle.autograd.PyLayer)):
                if "forward" in vars(kind):  # Paddle names only their backward pass
                    named = _named(kind.__name__, kind.forward)
                    stack.enter_context(mock.patch.object(kind, "forward", staticmethod(named)))
            for optimizer in self.trainer_step.optimizers.values():
                for method in ("gradient_norm", "prepare", "update"):  # our CPU kernels call no operator
                    named = _named(f"optimizer.{method}", getattr(optimizer, method))
                    stack.enter_context(mock.patch.object(optimizer, method, named))
            with profiler.Profiler(targets=targets, on_trace_ready=lambda done: done.export(path, "json")):
                return self.run(steps).seconds


def _descendants(kind: Any) -> Iterator[Any]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def _named(name: str, forward: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with profiler.RecordEvent(name):
            return forward(*args, **kwargs)

    return call
