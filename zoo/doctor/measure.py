"""The measurements of `zoo doctor --verify`. Each has a process of its own, since a GPU may crash it."""

import gc
import math
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.config import flattened, load_config, override
from zoo.doctor.trial import record
from zoo.experiment import CpuConfig, Experiment
from zoo.families import task_type
from zoo.runtime import devices
from zoo.task import AnyTask

if TYPE_CHECKING:
    from zoo.engine.precision import Precision

RANKS = "ranks"
_NUM_SAMPLES = 8  # with fewer, BatchNorm on the smallest maps magnifies rounding
_LOSS_SCALE = 128  # low enough that no first step overflows
_MAX_MEASURED_BYTES = 4 << 30
_RANK_STEPS = 2
Arrays = dict[str, np.ndarray]


def main(log: str, name: str, device: str, config: str) -> None:
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # TF32 has the digits of fp16, whose rounding would hide a fault
    trial = _two_ranks if name == RANKS else _family
    record(Path(log), name, lambda: trial(config, device))


def _task(config: Experiment) -> AnyTask:
    kind = task_type(config.task)
    return kind(config, kind.reference_description(config))


def _comparable(name: str, device: str) -> Experiment:
    """The demo without dropout, whose masks differ between devices, and without Adam, which magnifies rounding."""
    config = load_config(name, {"device": device, "model.pretrained": None, "model.pretrained_needed": None}, demo=True)
    dropouts = [key for key in flattened(config.model_dump(mode="json")) if key.endswith("dropout")]
    plain = {"optimizer.name": "momentum", "optimizer.weight_decay": 0, "optimizer.clip_norm": None}
    return override(config, dict.fromkeys(dropouts, 0) | plain | {"train.loss_scale": _LOSS_SCALE})


def _family(name: str, device: str) -> dict[str, Any]:
    devices.start(device, CpuConfig())
    from zoo.engine.precision import HALF_TYPES, Precision
    from zoo.engine.step import build_model
    from zoo.memory.allowances import gpu_in_use
    from zoo.runs import weights
    from zoo.runtime import accelerator

    config = _comparable(name, device)
    found: dict[str, Any] = {"gpu": gpu_in_use(), "memory": _memory(name, config)}  # first: 2.6 keeps its peak
    task = _task(config)
    start = {path: array.copy() for path, array in weights.to_arrays(weights.named_tensors(build_model(task))).items()}
    halves = [half for half, dtype in HALF_TYPES.items() if accelerator.in_use() and accelerator.computes_in(dtype)]
    precisions = {"fp32": Precision()} | {half: Precision(half) for half in halves}
    precisions |= {f"{half} O2": Precision(half, level="O2") for half in halves[-1:]}
    steps = {label: _one_step(task, start, precision) for label, precision in precisions.items()}
    repeatable = _task(override(config, {"gpu.deterministic": True}))
    found["repeats"] = len({weights.sha256(_one_step(repeatable, start, Precision())[1]) for _ in range(2)}) == 1
    devices.start("cpu", CpuConfig())
    plain = _task(override(config, {"cpu.kernels": False}))
    expected = _one_step(plain, start, Precision())
    rounded = {"fp32": expected} | {half: _one_step(plain, start, Precision(half, emulated=True)) for half in halves}
    found["steps"] = {
        label: {"found": _errors(step, expected), "rounding": _errors(rounded[precisions[label].name], expected)}
        for label, step in steps.items()
    }
    return found


def _one_step(task: AnyTask, start: Arrays, precision: "Precision") -> tuple[float, Arrays]:
    """The loss, and how the parameters change at a learning rate of 1."""
    from zoo.engine.microbatch import MicroBatches
    from zoo.engine.step import Step, build_model
    from zoo.runs import weights

    gc.collect()  # Paddle's layers hold cycles, and so the model before this one its memory
    model = build_model(task)
    weights.assign(weights.named_tensors(model), start, "the first weights", "report this")
    size = _NUM_SAMPLES * task.count(task.architecture.synthetic_batch(1, training=True))
    step = Step(task, model, MicroBatches(task, size, print), precision)
    period = math.lcm(*(update.every for update in step.updates))
    result = step(task.architecture.random_batch(size, True, np.random.default_rng(0)), period - 1, 1.0)
    if result.skipped:
        raise ArithmeticError(f"the {precision.name} step was skipped: {result.skipped}")
    learning = {path: one for path, one in model.named_parameters() if not one.stop_gradient and path in start}
    return result.loss, {path: one.numpy() - start[path] for path, one in learning.items()}


def _norm(arrays: Iterable[np.ndarray]) -> float:
    return math.sqrt(sum(np.square(array, dtype=np.float64).sum() for array in arrays))


def _distance(found: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]) -> float:
    return _norm(found[path] - array for path, array in expected.items()) / _norm(expected.values())


def _errors(found: tuple[float, Arrays], expected: tuple[float, Arrays]) -> dict[str, float]:
    """Rounding flips ReLUs, which changes the direction of a deep network's update but hardly its norm."""
    return {
        "loss": abs(found[0] / expected[0] - 1),
        "update": _distance(found[1], expected[1]),
        "update norm": abs(_norm(found[1].values()) / _norm(expected[1].values()) - 1),
    }


def _memory(name: str, demo: Experiment) -> dict[str, Any]:
    """Estimated and measured memory: of the full recipe at a batch size that fits easily on a GPU, else of the demo."""
    from zoo.engine.precision import Precision, best_half_type
    from zoo.memory import probe
    from zoo.memory.estimator import Estimator, Setup
    from zoo.memory.plan import largest_batch
    from zoo.runtime import accelerator

    on_gpu = accelerator.in_use()
    precision = Precision((on_gpu and best_half_type()) or "fp32")
    task = _task(load_config(name, {"train.loss_scale": _LOSS_SCALE}))
    estimator = Estimator(task)

    def predicted(size: int) -> int:
        return estimator.training(size, Setup(task.config.optimizer, on_gpu, precision)).tensor_bytes

    room = min((accelerator.free_bytes() or 0) // 4, _MAX_MEASURED_BYTES) if on_gpu else 0
    batch_size = task.config.train.batch_size
    size = largest_batch(task, True, predicted, room, batch_size, batch_size) if room else 0
    recipe = "recipe" if size else "demo"
    if not size:
        task = _task(demo)
        estimator = Estimator(task)
        size = _NUM_SAMPLES * task.count(task.architecture.synthetic_batch(1, training=True))
    measured = probe.measure_training(task, size, size, precision)
    return {
        "of": f"the {recipe} with a batch of {size} {task.unit} in {precision.name}",
        "predicted_bytes": predicted(size),
        "measured_bytes": measured,
        "reserved_bytes": accelerator.reserved_bytes() if on_gpu else None,
        "context_bytes": accelerator.context_bytes(),
    }


def _two_ranks(name: str, device: str) -> dict[str, float]:
    """The gradients of the same steps on one process and on two, with a batch that they do not share evenly."""
    from zoo.runs.checkpoint import STATE, find
    from zoo.training import launch
    from zoo.training.job import Job

    brief = {"train.stop_step": _RANK_STEPS, "train.batch_size": _NUM_SAMPLES + 1, "distributed.timeout_s": 120}
    quiet = {"data.workers": 0, "log.visualdl": False, "distributed.bucket_size": "16KB"}
    # The weights hardly move, so that the momentum is a sum of gradients at the same point.
    config = override(_comparable(name, device), brief | quiet | {"optimizer.lr": 1e-8})
    with tempfile.TemporaryDirectory(prefix="paddle-zoo-") as folder:
        # Two first, since this process keeps its memory on the first GPU once it has trained.
        runs = [launch.train(Job(config, name, Path(folder, str(count)), False, True), count) for count in (2, 1)]
        two, one = (find(run, "latest", print, (STATE,)).arrays(STATE) for run in runs)
        return {"gradients": _distance(two, {key: array for key, array in one.items() if key.endswith("/velocity")})}
