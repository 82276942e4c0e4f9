"""How ranks share small values, and how they detect that one has failed.

Tensors travel by paddle.distributed, whose calls cannot say which rank they are waiting for. So each rank also keeps a
plain connection to rank 0, for small values and heartbeats. An all-gather on it is called a control round.
"""

import json
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from readers.errors import some
from zoo.distributed import failures, rendezvous
from zoo.distributed.link import Link, Message
from zoo.distributed.placement import Placement
from zoo.errors import RankLost, SetupError, exit_status

MAX_GRACE_S = 120  # once the job has failed, for rank 0 to save
_QUIET_BEATS = 4


class Ranks:
    """A job of one process. `Group` does the same for several."""

    def __init__(self, placement: Placement | None = None) -> None:
        self.placement = placement or Placement()
        self.rank = self.placement.rank
        self.size = self.placement.size
        self.is_first = self.rank == 0  # the one that prints and writes
        self.own_address = self.placement.host

    def all_gather(self, value: Any) -> list[Any]:
        """Waits for all ranks, and returns their values, which must be plain JSON, in the order of the ranks."""
        return [value]

    def barrier(self) -> None:
        self.all_gather(None)

    def broadcast(self, value: Any) -> Any:
        """The first rank's value."""
        return self.all_gather(value if self.is_first else None)[0]

    def all_gather_or_raise(self, problem: BaseException | None, value: Any) -> list[Any]:
        """As `all_gather`; but if a rank has a problem, all raise it at this point, and can still work together."""
        reports = self.all_gather([problem and failures.describe(problem, self.rank), value])
        for failure, _ in reports:
            if failure:
                raise problem or failures.revive(failure)
        return [value for _, value in reports]

    def announce(self) -> int:
        """Tells the others, without waiting, that this rank is ready for one more collective. Returns its number."""
        return 0

    def wait_for_announcement(self, number: int) -> None:
        """Until every rank is ready for that collective. Any thread may call it."""

    def tick(self) -> None:
        """Record that this rank is making progress."""

    def check(self) -> None:
        """Raises the job's failure, if it has failed elsewhere."""

    @contextmanager
    def collective(self) -> Iterator[None]:
        """Around calls of paddle.distributed."""
        yield


@dataclass
class _Peer:
    link: Link
    inbox: "queue.SimpleQueue[Message | None]" = field(default_factory=queue.SimpleQueue)
    silent_beats: int = 0
    has_left: bool = False
    num_announced: int = 0  # rank 0 speaks for all, here and below
    is_working: bool = False  # and not waiting for another rank


class Group(Ranks):
    """Time is counted in this process's own heartbeats, so that suspending a whole job is not a failure."""

    def __init__(self, placement: Placement, timeout_s: float, on_abort: Callable[[BaseException], None]) -> None:
        super().__init__(placement)
        self._timeout_s = timeout_s
        self._beat_s = min(1.0, timeout_s / 20)
        self._on_abort = on_abort
        self._peers: dict[int, _Peer] = {}
        self._idle_beats = 0
        self._is_meeting = False
        self._is_exchanging = False
        self._num_announced = 0
        self._num_ready = 0  # collectives that every rank has announced
        self._readiness = threading.Condition()
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self._failed = threading.Event()
        self._closed = threading.Event()

    def connect(self) -> None:
        if not self.is_first:
            link, self.own_address = rendezvous.call_first(self.placement, self._timeout_s)
            self._add(0, link)
        threading.Thread(target=self._heartbeat, daemon=True).start()
        if not self.is_first:
            return
        for arrival in rendezvous.accept_others(self.placement, self._timeout_s):
            if arrival is not None:
                self._add(*arrival)
            self.tick()
            self.check()

    def close(self) -> None:
        self._closed.set()
        self._send_all({"bye": True})
        for peer in self._peers.values():
            peer.link.close()

    def all_gather(self, value: Any) -> list[Any]:
        self.check()
        self._is_meeting = True
        try:
            if not self.is_first:
                self._send_all({"value": value})
                return list(self._take(0))
            values = [json.loads(json.dumps(value)), *map(self._take, range(1, self.size))]
            self._send_all({"value": values})
            return values
        finally:
            self.tick()
            self._is_meeting = False

    def announce(self) -> int:
        self._num_announced += 1
        if not self.is_first:
            self._send_all({"announced": self._num_announced})
        self._count_ready()
        return self._num_announced

    def wait_for_announcement(self, number: int) -> None:
        with self._readiness:
            self._readiness.wait_for(lambda: self._num_ready >= number or self._failure is not None)
            if self._num_ready < number:
                self.check()

    def _count_ready(self) -> None:
        with self._readiness:
            least = min(self._num_announced, *(peer.num_announced for peer in list(self._peers.values())))
            if least > self._num_ready:
                self._num_ready = least
                if self.is_first:
                    self._send_all({"announced": least})
                self._readiness.notify_all()

    def tick(self) -> None:
        self._idle_beats = 0

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

    @contextmanager
    def collective(self) -> Iterator[None]:
        self._is_exchanging = True
        try:
            yield
        except (OSError, RuntimeError, ValueError, SystemError) as error:
            from zoo.runtime import compat

            if library := compat.missing_library(error):
                raise _not_installed(library) from error
            # Most likely a rank has gone, and rank 0 is about to say which.
            self._failed.wait(self._beat_s * _QUIET_BEATS * (2 if self.is_first else 4))
            self.check()
            self._fail_if_silent(_QUIET_BEATS)
            self.check()
            cause = compat.error_summary(error)
            raise RankLost(f"Rank {self.rank} could not exchange tensors ({cause}); check the network.") from error
        finally:
            self.tick()
            self._is_exchanging = False

    def fail(self, error: BaseException) -> None:
        """Ends the job on every rank. The first failure stands."""
        with self._lock:
            if self._failure is not None:
                return
            self._failure = error
        self._send_all({"failure": failures.describe(error, self.rank)})
        self._failed.set()
        with self._readiness:
            self._readiness.notify_all()
        for peer in list(self._peers.values()):
            peer.inbox.put(None)

    def _add(self, rank: int, link: Link) -> None:
        self._peers[rank] = _Peer(link)
        link.start(partial(self._deliver, rank))

    def _send_all(self, message: Message) -> None:
        for peer in list(self._peers.values()):
            peer.link.send(message)

    def _take(self, rank: int) -> Any:
        if (message := self._peers[rank].inbox.get()) is None:
            assert self._failure is not None
            raise self._failure
        return message["value"]

    def _deliver(self, rank: int, message: Message | None) -> None:
        peer = self._peers[rank]
        peer.silent_beats = 0
        if message is None:
            if not peer.has_left and not self._closed.is_set():
                self.fail(RankLost(f"Rank {rank} died; see its output, and the system log for an out-of-memory kill."))
        elif "value" in message:
            peer.inbox.put(message)
        elif "announced" in message:
            peer.num_announced = message["announced"]
            self._count_ready()
        elif "working" in message:
            peer.is_working = message["working"]
        elif "failure" in message:
            self.fail(failures.revive(message["failure"]))
        elif "bye" in message:
            peer.has_left = True

    def _fail_if_silent(self, beats: float) -> None:
        peers = list(self._peers.items())
        if silent := [rank for rank, peer in peers if peer.silent_beats > beats and not peer.has_left]:
            self.fail(
                RankLost(
                    f"Rank {some(sorted(silent))} did not respond for {beats * self._beat_s:g} s; check its machine "
                    "and the network."
                )
            )

    def _heartbeat(self) -> None:
        limit = self._timeout_s / self._beat_s
        failed_beats = 0
        while not self._closed.wait(self._beat_s):
            peers = list(self._peers.values())
            others_work = any(peer.is_working for peer in peers)
            waits = self._is_meeting or self._is_exchanging
            self._send_all({"working": not waits or (self.is_first and others_work)})
            for peer in peers:
                peer.silent_beats += 1
            self._fail_if_silent(limit)
            # Waiting in a collective counts as a network stall only if every rank is waiting.
            is_excused = self._is_meeting or (self._is_exchanging and others_work)
            self._idle_beats = 0 if is_excused else self._idle_beats + 1
            if self._idle_beats > limit + _QUIET_BEATS * (2 if self._is_exchanging else 1):
                suspect = "the network" if self._is_exchanging else "its device and its data"
                stall = f"Rank {self.rank} made no progress for {self._timeout_s:g} s"
                self.fail(RankLost(f"{stall}; check {suspect}, or raise distributed.timeout_s."))
            if self._failure is None:
                continue
            failed_beats += 1
            if failed_beats * self._beat_s > grace_s(self._timeout_s):
                self._on_abort(self._failure)
                os._exit(exit_status(self._failure))  # the main thread is stuck where no exception reaches it


def _not_installed(library: str) -> SetupError:
    package = "NVIDIA's NCCL 2 for your CUDA version (libnccl2 and libnccl-dev)" if "nccl" in library else "it"
    return SetupError(
        f"Multi-GPU training needs {library}, which Paddle could not load; install {package} and add its folder to "
        "LD_LIBRARY_PATH, or train on one GPU."
    )


def grace_s(timeout_s: float) -> float:
    return min(timeout_s, MAX_GRACE_S)


def _print(error: BaseException) -> None:
    print(error, file=sys.stderr, flush=True)


@contextmanager
def join(
    placement: Placement, timeout_s: float, on_abort: Callable[[BaseException], None] | None = None
) -> Iterator[Ranks]:
    """An error that leaves the block ends every rank. One that cannot leave is passed to `on_abort`."""
    if placement.size == 1:
        yield Ranks()
        return
    group = Group(placement, timeout_s, on_abort or _print)
    try:
        group.connect()
        yield group
        group.barrier()
    except BaseException as error:
        group.fail(error)
        raise
    finally:
        group.close()
