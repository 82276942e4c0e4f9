"""The child processes of one side, one per rank, and remote calls to their runners."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import psutil

from readers.processes import describe_exit, python_command
from zoo.benchmarking.interpreter import child_command
from zoo.benchmarking.runner import Workload
from zoo.distributed import failures
from zoo.distributed.placement import environments_for
from zoo.errors import SetupError

_EXIT_TIMEOUT_S = 10


class ProcessDied(SetupError):
    """It exited without reporting an error, as when the system kills it for its memory."""


@dataclass(frozen=True)
class Side:
    name: str
    runner: str  # package.module:Class
    workload: Workload
    uses_paddle: bool = True
    environment: Mapping[str, str | None] = field(default_factory=dict)  # None unsets a variable
    num_ranks: int = 1
    python: str | None = None  # another interpreter than this one


class RunnerGroup:
    """The ranks of one side. They are all given every call, and the first one's answer counts."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self._processes: list[subprocess.Popen[bytes]] = []
        self._replies: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()

    def start(self) -> None:
        """Returns at once; `answer` then gives the runner's description."""
        side = self.side
        size = self.side.num_ranks
        if size > 1 and sys.platform != "linux":
            raise SetupError("Paddle's distributed training needs Linux; remove --nproc.")
        command = child_command(side.python) if side.python else python_command("zoo.benchmarking.child")
        for rank, own in enumerate(environments_for(side.workload.device, size)):
            merged = {**os.environ, **side.environment, **own}
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={name: value for name, value in merged.items() if value is not None},
                start_new_session=True,  # Ctrl-C is for us alone to act on
            )
            self._processes.append(process)
            threading.Thread(target=self._listen, args=(rank, process), daemon=True).start()
        self._send(("build", (side.runner, side.workload, side.uses_paddle)))

    def call(self, method: str, *arguments: Any) -> Any:
        self._send((method, arguments))
        return self.answer()

    def answer(self) -> Any:
        answers = dict[int, Any]()
        timeout_s = self.side.workload.case.timeout_s
        while len(answers) < len(self._processes):
            try:
                rank, reply = self._replies.get(timeout=timeout_s)
            except queue.Empty:
                raise SetupError(
                    f"The {self.side.name} process did not respond in {timeout_s:g} s; "
                    "use a smaller batch, or raise --timeout-s."
                ) from None
            if reply is None:
                raise self._death(self._processes[rank].wait())
            answers[rank], failure = reply
            if failure is not None:
                raise failures.revive(failure)
        return answers[0]

    def set_suspended(self, suspended: bool) -> None:
        """Idle OpenMP threads spin, and would take a core from the side that is being timed."""
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):  # the next call reports it
                handle = psutil.Process(process.pid)
                if suspended:
                    handle.suspend()
                else:
                    handle.resume()

    def cpu_seconds(self) -> float:
        """With that of reader workers."""
        total = 0.0
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):  # the next call reports it
                handle = psutil.Process(process.pid)
                total += sum(sum(member.cpu_times()[:4]) for member in (handle, *handle.children(recursive=True)))
        return total

    def close(self, gently: bool) -> None:
        self.set_suspended(False)
        for process in self._processes:
            if not gently:
                process.kill()
            with suppress(OSError):  # it has ended already
                assert process.stdin is not None
                process.stdin.close()
        for process in self._processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_TIMEOUT_S)
            process.kill()
            process.wait()

    def _send(self, message: Any) -> None:
        for process in self._processes:
            with suppress(OSError):  # `answer` reports why it ended
                assert process.stdin is not None
                cloudpickle.dump(message, process.stdin)
                process.stdin.flush()

    def _listen(self, rank: int, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout is not None
        with process.stdout as stream, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._replies.put((rank, pickle.load(stream)))
        self._replies.put((rank, None))

    def _death(self, status: int) -> ProcessDied:
        fate = describe_exit(status)
        return ProcessDied(f"The {self.side.name} process {fate}; if memory ran out, lower --batch-size.")


def suspend_others(group: RunnerGroup, groups: Sequence[RunnerGroup]) -> None:
    if len(groups) > 1:
        for other in groups:
            other.set_suspended(other is not group)


@contextmanager
def started(side: Side) -> Iterator[RunnerGroup]:
    group = RunnerGroup(side)
    gently = False
    try:
        group.start()
        yield group
        gently = True
    finally:
        group.close(gently)
