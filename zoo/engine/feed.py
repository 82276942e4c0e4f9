"""Each rank's share of each training batch."""

import itertools
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from readers.dataset import Batch
from readers.errors import DataError
from readers.loader import Loaded, Loader, Request, requests
from readers.order import Order, share_out
from zoo.distributed.exchange import Share, add_by_name
from zoo.distributed.group import Ranks
from zoo.runs.skips import SkipPolicy
from zoo.runtime.upload import Uploaded
from zoo.task import AnyTask


class _Fetched(NamedTuple):
    request: Request
    loaded: Loaded
    problem: DataError | None = None  # it is raised when the batch's turn comes


class Feed:
    """The batches of `steps`. A rank reads only its own rows, a contiguous part of each."""

    def __init__(
        self, task: AnyTask, order: Order, loader: Loader, ranks: Ranks, policy: SkipPolicy, steps: range
    ) -> None:
        self._task = task
        self._order = order
        self._ranks = ranks
        self._policy = policy
        self._steps = iter(steps)
        self._requests, ahead = itertools.tee(requests("train", order, steps.start, steps.stop))
        self._loaded = loader.load(replace(request, indices=request.indices[self._rows(request)]) for request in ahead)
        self._prefetched: _Fetched | None = None
        self.waiting_s = 0.0  # for the reader, so far

    def _rows(self, request: Request) -> np.ndarray:
        return share_out(self._order, request.indices, self._ranks.size)[self._ranks.rank]

    def _fetch(self, request: Request) -> _Fetched:
        started = time.perf_counter()
        try:
            return _Fetched(request, next(self._loaded))
        except DataError as error:
            return _Fetched(request, Loaded(None), error)
        finally:
            self.waiting_s += time.perf_counter() - started

    def prefetch(self) -> None:
        """Fetch the next batch and start its upload. No other rank is needed."""
        if self._prefetched is None and (request := next(self._requests, None)) is not None:
            self._prefetched = self._fetch(request)
            loaded = self._prefetched.loaded
            if loaded.batch is not None:
                self._prefetched = _Fetched(request, replace(loaded, batch=Uploaded(loaded.batch)))

    def next(self) -> tuple[Batch | None, Share]:
        """This rank's rows, if it has any, and their place. Raises a DataError on every rank if it must on one."""
        request, loaded, problem = self._prefetched or self._fetch(next(self._requests))
        self._prefetched = None
        rows = self._rows(request)
        if loaded.failures:
            rows = rows[~np.isin(request.indices[rows], list(loaded.failures))]
        own_count = 0
        own_weights = {}
        if loaded.batch is not None:
            own_count = int(self._task.count(loaded.batch))
            own_weights = {name: float(x) for name, x in self._task.architecture.loss_weights(loaded.batch).items()}
        own = [list(loaded.failures.items()), len(rows), own_count, own_weights]
        failures, row_counts, counts, weights = zip(*self._ranks.all_gather_or_raise(problem, own), strict=True)
        self._policy.admit("train", dict(itertools.chain(*failures)))
        share = Share(
            rows,
            len(request.indices),
            fraction=len(rows) / max(sum(row_counts), 1),
            weights=add_by_name(weights),
            count=sum(counts),
            starts_epoch=next(self._steps) % len(self._order) == 0,
            is_empty=not any(row_counts),
        )
        return loaded.batch, share
