"""Collectives that run while the host goes on. Every rank must start the same ones in the same order."""

import queue
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from paddle import Tensor, distributed

from zoo.distributed.group import Ranks
from zoo.runtime import accelerator

Collective = Callable[[], Any]  # it returns Paddle's task
_Job = tuple[int, Collective, Future[None]]
# A rank that has its result may end the job, as on divergence, a moment before the others have theirs.
_CHECK_EVERY_S = 0.5
_POLL_S = 1e-5


class Channel:
    """On a GPU, where the library runs collectives on a stream of its own."""

    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks
        self._pending: list[Any] = []

    def all_reduce(self, tensor: Tensor) -> None:
        """Starts to replace the tensor by its sum over the ranks."""
        self._start(partial(distributed.all_reduce, tensor, sync_op=False))

    def all_gather(self, gathered: Tensor, own: Tensor) -> None:
        """Starts to fill the vector `gathered` with each rank's vector in turn."""
        self._start(partial(distributed.stream.all_gather, gathered, own, sync_op=False))

    def _start(self, collective: Collective) -> None:
        with self.ranks.collective():
            self._pending.append((collective(), collective))  # which keeps its tensors alive

    def join(self) -> None:
        """Kernels called from now on see the results. On a GPU, the host does not wait."""
        with self.ranks.collective():
            for task, _ in self._pending:
                task.wait()
        self._pending.clear()

    def wait(self) -> None:
        """As `join`, but the host waits, and raises if a rank is lost. No kernel is then stuck behind a collective."""
        patience_ends = time.monotonic() + _CHECK_EVERY_S
        with self.ranks.collective():
            while self._pending and not self._pending[-1][0].is_completed():
                time.sleep(_POLL_S)
                if time.monotonic() > patience_ends:
                    self.ranks.check()
        self.join()

    def read(self, tensor: Tensor) -> list[float]:
        """A vector's values, once all started collectives are done. `item` would hold the GIL and block heartbeats."""
        self.wait()
        with self.ranks.collective():
            return list(tensor.numpy().tolist())


class GlooChannel(Channel):
    """Paddle's Gloo ignores `sync_op=False`, but releases the GIL, so a thread runs the collectives in order.

    It also gives up on a rank after 30 seconds, with no setting for that. So a collective begins only once every rank
    has announced it.
    """

    def __init__(self, ranks: Ranks) -> None:
        super().__init__(ranks)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(self._jobs, ranks), daemon=True).start()
        weakref.finalize(self, self._jobs.put, None)

    def _start(self, collective: Collective) -> None:
        self._pending.append(Future())
        self._jobs.put((self.ranks.announce(), collective, self._pending[-1]))

    def join(self) -> None:
        with self.ranks.collective():
            for future in self._pending:
                while wait([future], _CHECK_EVERY_S).not_done:
                    self.ranks.check()
                future.result()
        self._pending.clear()

    wait = join


def _serve(jobs: "queue.SimpleQueue[_Job | None]", ranks: Ranks) -> None:
    while (job := jobs.get()) is not None:
        number, collective, future = job
        try:
            ranks.wait_for_announcement(number)
            collective()
        except BaseException as error:
            future.set_exception(error)
            return
        del job, collective  # and so its tensors
        future.set_result(None)


def open_channel(ranks: Ranks) -> Channel:
    return Channel(ranks) if accelerator.in_use() else GlooChannel(ranks)
