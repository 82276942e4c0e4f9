"""What the harness times: the contract, and the runner of our reader. Neither needs Paddle or PyTorch."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import psutil

from readers.dataset import Batch, Data, Description
from readers.loader import Loader, num_workers
from zoo.benchmarking.case import BenchmarkCase
from zoo.experiment import Experiment, TrainConfig
from zoo.memory.budget import Budget
from zoo.task import AnyTask

LEARNING_RATE = 1e-6  # the update costs the same, and on random data the weights stay as they began
ENDLESS_STEPS = 1 << 60
_NUM_BATCHES = 2
_PRODUCT_SIDE = 1024
_GPU_PRODUCT_SIDE = 8192
_NUM_PRODUCTS = 8


@dataclass(frozen=True)
class Workload:
    """What a child process is to run."""

    case: BenchmarkCase
    config: Experiment
    task: AnyTask | None = None  # an operator has none
    data: Data[Description] | None = None
    device: str = "cpu"  # as Paddle spells it; a baseline is told what our side has found
    precision: str = "fp32"
    threads: int = 1
    is_tight: bool = False  # of memory: then no side keeps what it frees, and nor would the trainer
    tf32: bool = False  # whether Paddle lets a GPU round the operands of float32 matrix products
    export_folder: Path | None = None  # of the export that this side runs

    @property
    def is_training(self) -> bool:
        return self.case.mode != "infer"

    @property
    def train_config(self) -> TrainConfig:
        """Its `to_static` is whether this case runs static graphs, by the flag or by the recipe."""
        train = self.config.train
        trains_statically = train.to_static and self.case.mode not in ("infer", "reader", "op")
        return train.model_copy(update={"to_static": self.case.to_static or trains_statically})

    @property
    def unit(self) -> str:
        return f"{self.task.unit}/s" if self.task else "calls/s"

    @property
    def batch_size(self) -> int:
        return (None if self.is_training else self.config.eval.batch_size) or self.config.train.batch_size

    @property
    def micro_batch_size(self) -> int:
        size = self.config.train.micro_batch_size
        return self.batch_size if size == "auto" else min(size, self.batch_size)

    def batches(self, rank: int = 0) -> list[Batch]:
        """The same for every side."""
        assert self.task is not None
        rng = np.random.default_rng([self.config.seed, rank])
        return [
            self.task.architecture.random_batch(self.batch_size, self.is_training, rng) for _ in range(_NUM_BATCHES)
        ]


@dataclass
class Preflight:
    """The device and the memory estimate, found by `Survey` before any timing. An operator has no estimate."""

    device: str
    num_devices: int
    precision: str
    note: str | None
    budget: Budget
    tf32: bool
    free_bytes: int
    is_tight: bool = False
    flops_per_unit: float | None = None
    peak_bytes: int = 0
    tensor_bytes: int = 0
    largest: int | None = None  # the batch that fits, if this one does not, or if the mode asks for it


@dataclass
class Sample:
    """Some steps in a row, between two synchronisations of the device."""

    steps: int
    count: int = 0  # in the task's unit, over all ranks
    seconds: float = 0.0
    waiting_s: float = 0.0  # for the reader
    loss: float | None = None
    skipped: int = 0  # steps without an update
    step_s: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return self.count / self.seconds


class Facts(TypedDict, total=False):
    """What a runner knows of its work, for the result."""

    batch_size: int
    shapes: dict[str, list[int]]
    parameters: int
    fast_paths: bool
    threads: int
    workers: int
    passes_s: dict[str, float]
    peak_tensor_bytes: int
    peak_resident_bytes: int
    settings: list[str]  # a baseline's, or an export's engines
    framework_commit: str
    versions: dict[str, str]  # of a baseline's libraries
    environment: dict[str, Any]


class Job:
    """The work of one child process. The parent calls its methods by name."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.resources = ExitStack()
        self.facts: Facts = {}

    def describe(self) -> dict[str, Any]:
        return {"facts": self.facts}


class Runner(Job, ABC):
    """A job whose steps are timed."""

    variants: tuple[str, ...] = ()  # ways to do the same work; the fastest is kept
    granule = 1  # a sample's steps are a multiple of this
    backlog = 0  # steps whose input may be ready before the clock starts

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "variants": self.variants, "granule": self.granule, "backlog": self.backlog}

    def use(self, variant: str) -> None:
        raise NotImplementedError

    def attempt(self, variant: str) -> str | None:
        """Its first `use`. Returns the cause if it cannot be compiled."""
        self.use(variant)
        return None

    def settle(self) -> None:
        """The variant in use is the one to be timed, so what only the others need may go."""
        return

    @abstractmethod
    def step(self, sample: Sample) -> None:
        """One step, noted in `sample`."""

    def synchronise(self, sample: Sample) -> None:
        """Wait for the device, and note what was left on it."""
        return

    def run(self, steps: int) -> Sample:
        sample = Sample(steps)
        self.synchronise(Sample(0))
        started = last = time.perf_counter()
        for _ in range(steps):
            self.step(sample)
            now = time.perf_counter()
            sample.step_s.append(now - last)
            last = now
        self.synchronise(sample)
        sample.seconds = time.perf_counter() - started
        return sample

    def finish(self) -> Facts:
        """Facts that are known only after the steps."""
        return {**self.facts, "peak_resident_bytes": _peak_resident_bytes()}

    def product_rate(self) -> float:
        """FLOP/s of a large matrix product in this process's framework."""
        return product_rate(False, lambda side: np.random.default_rng(0).random((side, side), np.float32))


class ReaderRunner(Runner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        config = workload.config
        task = workload.task
        assert workload.data is not None and task is not None
        dataset = workload.data.splits["train"].dataset
        workers = num_workers(config.data)
        self.granule = max(workers, 1)  # workers finish at about the same time, so a sample holds as many of each
        self.backlog = workers * config.data.prefetch
        loader = self.resources.enter_context(Loader({"train": dataset}, config.data, config.seed, print))
        self._batches = loader.batches("train", task.order(dataset, training=True), 0, ENDLESS_STEPS)
        self._count = task.count
        first = next(self._batches)
        self.facts = {"workers": workers, "batch_size": task.count(first), "shapes": shapes_of(first), "threads": 1}

    def step(self, sample: Sample) -> None:
        sample.count += self._count(next(self._batches))


def product_rate(on_gpu: bool, square: Callable[[int], Any], wait: Callable[[], None] = lambda: None) -> float:
    side = _GPU_PRODUCT_SIDE if on_gpu else _PRODUCT_SIDE
    first = square(side)
    second = square(side)
    best_s = float("inf")
    for _ in range(_NUM_PRODUCTS):
        wait()
        started = time.perf_counter()
        first @ second
        wait()
        best_s = min(best_s, time.perf_counter() - started)
    return 2 * side**3 / best_s


def shapes_of(batch: Batch) -> dict[str, list[int]]:
    return {name: list(array.shape) for name, array in batch.items() if array.dtype != object}


def reset_peak_resident_bytes() -> None:
    """Only Linux can."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _peak_resident_bytes() -> int:
    if sys.platform == "linux":  # `getrusage` would count the parent's peak, which survives the exec
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return int(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
