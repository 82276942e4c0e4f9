"""Each rank's share of each training batch."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from readers.dataset import Batch
from readers.errors import DataError
from readers.loader import Loaded, Loader, Request, requests
from readers.order import Order, share_out
from zoo.distributed import failures
from zoo.distributed.exchange import Share, add_by_name
from zoo.distributed.group import Ranks
from zoo.runs.skips import SkipPolicy
from zoo.runtime.upload import Uploaded
from zoo.task import AnyTask


class _Fetched(NamedTuple):
    request: Request
    loaded: Loaded
    problem: DataError | None = None  # it is raised when the batch's turn comes


class Offer(NamedTuple):
    """What the other ranks must know about this rank's samples before the step. It is plain JSON."""

    problem: failures.Failure | None
    unreadable: list[tuple[int, str]]
    num_rows: int
    amount: int  # in the task's unit
    weights: dict[str, float]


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

    def _readable_rows(self, fetched: _Fetched) -> np.ndarray:
        rows = self._rows(fetched.request)
        if fetched.loaded.failures:
            return rows[~np.isin(fetched.request.indices[rows], list(fetched.loaded.failures))]
        return rows

    def offer(self) -> Offer:
        """Wait for this rank's part of the next batch, and describe it. No other rank is needed."""
        self._prefetched = self._prefetched or self._fetch(next(self._requests))
        _, loaded, problem = self._prefetched
        count = 0
        weights = {}
        if loaded.batch is not None:
            count = int(self._task.count(loaded.batch))
            weights = {name: float(x) for name, x in self._task.architecture.loss_weights(loaded.batch).items()}
        failure = None if problem is None else failures.describe(problem, self._ranks.rank)
        return Offer(failure, list(loaded.failures.items()), len(self._readable_rows(self._prefetched)), count, weights)

    def take(self, gathered: Sequence[Any]) -> tuple[Batch | None, Share]:
        """Given every rank's offer: this rank's rows, if it has any, and their place.

        Raises a DataError on every rank if it must on one.
        """
        fetched = self._prefetched
        assert fetched is not None
        self._prefetched = None
        offers = [Offer(*offer) for offer in gathered]
        for offer in offers:
            if offer.problem is not None:
                raise fetched.problem or failures.revive(offer.problem)
        self._policy.admit("train", {index: cause for offer in offers for index, cause in offer.unreadable})
        rows = self._readable_rows(fetched)
        num_readable = sum(offer.num_rows for offer in offers)
        share = Share(
            rows,
            len(fetched.request.indices),
            fraction=len(rows) / max(num_readable, 1),
            weights=add_by_name(offer.weights for offer in offers),
            count=sum(offer.amount for offer in offers),
            starts_epoch=next(self._steps) % len(self._order) == 0,
            is_empty=not num_readable,
        )
        return fetched.loaded.batch, share

    def next(self) -> tuple[Batch | None, Share]:
        """`offer` and `take`, with an all-gather between them."""
        return self.take(self._ranks.all_gather(self.offer()))
