"""Each rank's share of each training batch."""

import itertools
import time
from dataclasses import dataclass, replace

import numpy as np

from readers.dataset import Batch
from readers.errors import DataError
from readers.loader import Loaded, Loader, Request, requests
from readers.order import Order, share_out
from zoo.distributed.exchange import Share, add_by_name
from zoo.distributed.group import Ranks
from zoo.engine.upload import Uploaded
from zoo.runs.skips import SkipPolicy
from zoo.task import AnyTask

_Taken = tuple[Request, Loaded, DataError | None]


@dataclass(frozen=True)
class Portion:
    batch: Batch | None  # None if this rank has no sample
    share: Share
    count: int  # of the whole batch, in the task's unit


class Feed:
    """The batches of `steps`. A rank reads only its own rows, a contiguous part of each."""

    def __init__(
        self, task: AnyTask, order: Order, loader: Loader, ranks: Ranks, policy: SkipPolicy, steps: range
    ) -> None:
        self._task = task
        self._order = order
        self._ranks = ranks
        self._policy = policy
        self._wanted, ahead = itertools.tee(requests("train", order, steps.start, steps.stop))
        self._loaded = loader.load(replace(request, indices=request.indices[self._rows(request)]) for request in ahead)
        self._ahead: _Taken | None = None
        self.waiting_s = 0.0  # for the reader, so far

    def _rows(self, request: Request) -> np.ndarray:
        return share_out(self._order, request.indices, self._ranks.size)[self._ranks.rank]

    def _take(self, request: Request) -> _Taken:
        started = time.perf_counter()
        try:
            return request, next(self._loaded), None
        except DataError as error:
            return request, Loaded(None), error
        finally:
            self.waiting_s += time.perf_counter() - started

    def read_ahead(self) -> None:
        """Fetch the next batch and start its upload. No other rank is needed, and a DataError waits for its turn."""
        if self._ahead is None and (request := next(self._wanted, None)) is not None:
            _, loaded, problem = self._ahead = self._take(request)
            if loaded.batch is not None:
                self._ahead = request, replace(loaded, batch=Uploaded(loaded.batch)), problem

    def next(self) -> Portion:
        """Raises a DataError on every rank if it must on one."""
        (request, loaded, problem), self._ahead = self._ahead or self._take(next(self._wanted)), None
        batch, rows = loaded.batch, self._rows(request)
        rows = rows[~np.isin(request.indices[rows], list(loaded.failures))] if loaded.failures else rows
        own = {} if batch is None else self._task.architecture.loss_weights(batch)
        reports = self._ranks.gather_unless(
            problem,
            {
                "bad": list(loaded.failures.items()),
                "rows": len(rows),
                "count": 0 if batch is None else int(self._task.count(batch)),
                "weights": {name: float(weight) for name, weight in own.items()},
            },
        )
        self._policy.admit("train", {index: cause for report in reports for index, cause in report["bad"]})
        weights = add_by_name(report["weights"] for report in reports)
        fraction = len(rows) / max(sum(report["rows"] for report in reports), 1)
        share = Share(rows, len(request.indices), fraction, weights)
        return Portion(batch, share, sum(report["count"] for report in reports))
