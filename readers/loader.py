"""Batches from data sets, made by the worker pool."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from readers.dataset import Batch, Dataset, Sample, stack_as_they_come
from readers.errors import DataError, InputError, some
from readers.hook import HookError
from readers.order import Order, Stream, generator
from readers.pool import WorkerLost, WorkerPool, usable_cores
from readers.settings import DataConfig

MAX_AUTO_WORKERS = 8


@dataclass(frozen=True)
class Request:
    split: str
    epoch: int
    indices: np.ndarray


@dataclass(frozen=True)
class Loaded:
    """What could be read of a request."""

    batch: Batch | None  # None if that is no sample at all
    failures: Mapping[int, str] = field(default_factory=dict)  # index -> a sentence that names the sample


@dataclass(frozen=True)
class _Job:
    request: Request
    lethal: Mapping[int, str]  # the samples that are known to kill or stall a worker, and so are not tried again


@dataclass(frozen=True)
class _BatchMaker:
    datasets: Mapping[str, Dataset]
    seed: int

    def __call__(self, job: _Job) -> Loaded:
        dataset = self.datasets[job.request.split]
        indices = job.request.indices.tolist()
        failures = dict(job.lethal)
        samples = self._samples(dataset, job, failures)
        if dataset.is_uniform:
            return Loaded(stack_as_they_come(samples, len(indices)), failures)
        loaded = list(samples)
        try:
            return Loaded(dataset.collate(loaded) if loaded else None, failures)
        except ValueError as error:
            names = some(dataset.name(index) for index in indices if index not in failures)
            raise DataError(f"These samples cannot form one batch ({error}): {names}.") from error

    def _samples(self, dataset: Dataset, job: _Job, failures: dict[int, str]) -> Iterator[Sample]:
        indices = job.request.indices.tolist()
        # Seeding takes four times as long between two samples, which push it out of the processor's caches.
        generators = [generator(Stream.SAMPLE, self.seed, job.request.epoch, index) for index in indices]
        for index, rng in zip(indices, generators, strict=True):
            try:
                if index not in job.lethal:
                    yield dataset.load(index, rng)
            except MemoryError:  # no fault of the sample's
                raise DataError(
                    f"Memory ran out while loading {dataset.name(index)}; free some memory, or lower data.workers "
                    "and data.prefetch."
                ) from None
            except HookError:
                raise
            except (InputError, OSError) as error:
                failures[index] = _describe(dataset.name(index), error)
            except Exception as error:  # a fault in the code, which skipping would hide
                raise DataError(_describe(dataset.name(index), error)) from error


def _describe(name: str, error: Exception) -> str:
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return cause if name in cause else f"Could not load {name}: {cause}"


def num_workers(config: DataConfig, num_trainers: int = 1) -> int:
    """The number of workers for each of the training processes that share this machine."""
    if config.workers != "auto":
        return config.workers
    return min(max(usable_cores() // num_trainers - 1, 0), MAX_AUTO_WORKERS)


def requests(split: str, order: Order, start: int = 0, stop: int | None = None) -> Iterator[Request]:
    """The requests of steps `start` to `stop`, counted across epochs. By default, the first epoch."""
    for epoch, step in (divmod(step, len(order)) for step in range(start, len(order) if stop is None else stop)):
        yield Request(split, epoch, order.indices(epoch, step))


class Loader:
    """Serves every split from one pool of workers. Use it in a `with`. `say` logs each replaced worker."""

    def __init__(
        self,
        datasets: Mapping[str, Dataset],
        config: DataConfig,
        seed: int = 0,
        say: Callable[[str], None] | None = None,
    ) -> None:
        self._datasets = datasets
        self._lethal: dict[str, dict[int, str]] = {split: {} for split in datasets}
        maker = _BatchMaker(datasets, seed)
        self._pool = WorkerPool(maker, num_workers(config), config.prefetch, config.timeout_s, say)

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()

    def batches(self, split: str, order: Order, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        """The whole batches of `requests(...)`. A sample that cannot be read is an error."""
        for loaded in self.load(requests(split, order, start, stop)):
            if loaded.failures:
                raise DataError(next(iter(loaded.failures.values())))
            assert loaded.batch is not None
            yield loaded.batch

    def load(self, wanted: Iterable[Request]) -> Iterator[Loaded]:
        """Leaves out, and reports, a sample whose file is bad or that kills or stalls every worker."""
        return self._pool.map(map(self._job, wanted), self._recover)

    def _job(self, request: Request) -> _Job:
        known = self._lethal[request.split]
        return _Job(request, {index: known[index] for index in request.indices.tolist() if index in known})

    def _recover(self, lost: WorkerLost) -> Loaded:
        """Load each sample alone to find those that kill or stall a worker, and then load the rest."""
        request = lost.job.request
        if len(request.indices) == 1:
            self._mark_lethal(lost)
        else:
            alone = (self._job(replace(request, indices=np.array([index]))) for index in request.indices)
            for _ in self._pool.map(alone, self._mark_lethal):
                pass
        return next(self._pool.map([self._job(request)], self._give_up))

    def _mark_lethal(self, lost: WorkerLost) -> Loaded:
        split = lost.job.request.split
        index = int(lost.job.request.indices[0])
        self._lethal[split][index] = f"Every reader worker that loaded {self._datasets[split].name(index)} {lost.cause}"
        return Loaded(None)

    def _give_up(self, lost: WorkerLost) -> Loaded:
        request = lost.job.request
        names = some(self._datasets[request.split].name(int(index)) for index in request.indices)
        raise DataError(
            f"Every reader worker that loaded the batch of {names} {lost.cause}, but no single sample causes it; "
            "check the free memory, or set data.workers=0 to debug it in the main process."
        ) from lost
