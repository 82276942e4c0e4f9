"""A pool of spawned worker processes that returns results in order.

Paddle's own loader loses a worker's error, dies with a killed worker, and has no workers on Windows and
macOS. This one talks over pipes, so it needs no shared memory, and replaces a worker that dies or stalls.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from readers.errors import DataError
from readers.processes import describe_exit, python_command

JobT = TypeVar("JobT")
ResultT = TypeVar("ResultT")

_ATTEMPTS = 3
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


class WorkerLost(DataError):
    """A job killed or stalled every worker that tried it."""

    def __init__(self, job: Any, cause: str) -> None:
        super().__init__(f"A reader worker {cause}, {_ATTEMPTS} times in a row.")
        self.job = job
        self.cause = cause


class WorkerTraceback(Exception):
    """The traceback of an error in a worker, attached as the cause of the one raised here."""


def usable_cores() -> int:
    """Cores that this process may use, within its affinity mask and its container's quota."""
    import joblib

    return int(joblib.cpu_count())


def unpack(stream: Any) -> Any:
    """A worker's reply. Arrays are read straight into their place, which NumPy backs with huge pages."""
    frame, sizes = pickle.load(stream)
    buffers = [np.empty(size, np.uint8) for size in sizes]
    for buffer in buffers:
        if stream.readinto(buffer) < len(buffer):
            raise EOFError
    return pickle.loads(frame, buffers=buffers)


class _Worker:
    def __init__(self) -> None:
        # Ctrl-C goes to a whole process group; the workers must outlive it while the trainer saves.
        detached: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            detached = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        environment = {**os.environ, **_ONE_THREAD}
        self.process = subprocess.Popen(
            python_command("readers.worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            **detached,
        )
        assert self.process.stdin is not None and self.process.stdout is not None
        self._requests = self.process.stdin
        self._replies = self.process.stdout
        self._ready = False
        self.stalled = False
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):  # a larger pipe is only faster; a quota may refuse it
                fcntl.fcntl(self._replies, fcntl.F_SETPIPE_SZ, 1 << 20)

    def call(self, function: bytes, job: Any, timeout_s: float) -> Any:
        watchdog = threading.Timer(timeout_s, self._give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            setup = [] if self._ready else [function]
            for message in (*setup, pickle.dumps(job)):
                pickle.dump(message, self._requests, protocol=5)
            self._requests.flush()
            self._ready = True
            return unpack(self._replies)
        finally:
            watchdog.cancel()

    def _give_up(self) -> None:
        self.stalled = True
        self.process.kill()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._replies.close()
        with contextlib.suppress(OSError):  # flushing to a dead process fails, and the pipe closes anyway
            self._requests.close()


class WorkerPool(Generic[JobT, ResultT]):
    """Runs a stateless `function` on jobs; with no workers, in the calling process. Use it in a `with`."""

    def __init__(
        self,
        function: Callable[[JobT], ResultT],
        num_workers: int,
        prefetch: int = 2,
        timeout_s: float = 600,
        say: Callable[[str], None] | None = None,
    ) -> None:
        self._function = function
        self._say = say
        self._max_pending = num_workers * prefetch
        self._timeout_s = timeout_s
        self._payload = cloudpickle.dumps(function) if num_workers else b""
        self._threads = ThreadPoolExecutor(num_workers, "reader") if num_workers else None
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._workers: set[_Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> "WorkerPool[JobT, ResultT]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def map(self, jobs: Iterable[JobT], recover: Callable[[WorkerLost], ResultT] | None = None) -> Iterator[ResultT]:
        """Results in the order of the jobs, never more than workers x prefetch ahead of the caller.

        `recover` gives the result of a job that kills or stalls every worker, and may use the pool to find it.
        """

        def result(future: Future[ResultT]) -> ResultT:
            try:
                return future.result()
            except WorkerLost as lost:
                if recover is None:
                    raise
                return recover(lost)

        if self._threads is None:
            yield from map(self._function, jobs)
            return
        pending: deque[Future[ResultT]] = deque()
        try:
            for job in jobs:
                pending.append(self._threads.submit(self._run, job))
                if len(pending) > self._max_pending:
                    yield result(pending.popleft())
            while pending:
                yield result(pending.popleft())
        finally:
            for future in pending:
                future.cancel()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.process.kill()
        if self._threads is not None:
            self._threads.shutdown(cancel_futures=True)
        while self._workers:
            self._workers.pop().close()

    def _take_worker(self) -> _Worker:
        with self._lock:
            if self._closed:
                raise RuntimeError("The worker pool is closed.")
            if not self._idle.empty():
                return self._idle.get()
            worker = _Worker()
            self._workers.add(worker)
            return worker

    def _run(self, job: JobT) -> ResultT:
        for _ in range(_ATTEMPTS):
            worker = self._take_worker()
            try:
                result, failure = worker.call(self._payload, job, self._timeout_s)
            except (EOFError, OSError, pickle.UnpicklingError):
                with self._lock:
                    self._workers.discard(worker)
                worker.close()
                if self._say is not None and not self._closed:
                    self._say(f"A reader worker {self._describe_loss(worker)}, and is replaced.")
                continue
            self._idle.put(worker)
            if failure is None:
                return result
            is_bad_input, message, trace = failure
            raise (DataError if is_bad_input else RuntimeError)(message) from WorkerTraceback(trace)
        raise WorkerLost(job, self._describe_loss(worker))

    def _describe_loss(self, worker: _Worker) -> str:
        if worker.stalled:
            return f"gave no answer within {self._timeout_s:g} s (data.timeout_s)"
        return describe_exit(worker.process.returncode)
