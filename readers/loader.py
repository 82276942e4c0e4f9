"""Batches from data sets, made by the worker pool."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.errors import DataError, InputError, some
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
class _BatchMaker:
    datasets: Mapping[str, Dataset]
    seed: int

    def __call__(self, request: Request) -> Batch:
        dataset = self.datasets[request.split]
        samples = [self._load(dataset, request.epoch, int(index)) for index in request.indices]
        try:
            return dataset.collate(samples)
        except ValueError as error:
            names = some(dataset.name(int(index)) for index in request.indices)
            raise DataError(f"These samples cannot form one batch ({error}): {names}.") from error

    def _load(self, dataset: Dataset, epoch: int, index: int) -> Sample:
        try:
            return dataset.load(index, generator(Stream.SAMPLE, self.seed, epoch, index))
        except MemoryError:
            raise  # no fault of the sample's
        except Exception as error:
            name = dataset.name(index)
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise DataError(cause if name in cause else f"Could not load {name}: {cause}") from error


def num_workers(config: DataConfig) -> int:
    return min(usable_cores() - 1, MAX_AUTO_WORKERS) if config.workers == "auto" else config.workers


class Loader:
    """Serves every split from one pool of workers. Use it in a `with`."""

    def __init__(self, datasets: Mapping[str, Dataset], config: DataConfig, seed: int = 0) -> None:
        self._datasets = datasets
        self._pool = WorkerPool(_BatchMaker(datasets, seed), num_workers(config), config.prefetch, config.timeout_s)

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()

    def batches(self, split: str, order: Order, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        """The batches of steps `start` to `stop`, counted across epochs. By default, the first epoch."""
        steps = (divmod(step, len(order)) for step in range(start, len(order) if stop is None else stop))
        return self.load(Request(split, epoch, order.indices(epoch, step)) for epoch, step in steps)

    def load(self, requests: Iterable[Request]) -> Iterator[Batch]:
        try:
            yield from self._pool.map(requests)
        except WorkerLost as lost:
            suspects = self._find_culprit(lost.job)
            names = some(self._datasets[suspects.split].name(int(index)) for index in suspects.indices)
            raise DataError(
                f"Every reader worker that loaded {names} {lost.cause}; check the data and the free memory, "
                "or set data.workers=0 to debug it in the main process."
            ) from lost

    def _find_culprit(self, request: Request) -> Request:
        """The one sample that defeats a worker by itself, or else the whole request."""
        try:
            for index in request.indices:
                next(self._pool.map([replace(request, indices=np.array([index]))]))
        except WorkerLost as lost:
            return lost.job
        return request
