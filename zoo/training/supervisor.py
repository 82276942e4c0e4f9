"""Starting a job's processes on this machine, stopping them together, and restarting them after a failure."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import cloudpickle
import psutil

from readers.processes import describe_exit, python_command
from zoo.distributed import failures
from zoo.distributed.group import grace_s
from zoo.distributed.placement import Placement, environments_for
from zoo.errors import Interrupted, RankLost, SetupError
from zoo.runs.checkpoint import Checkpoints
from zoo.runtime import devices
from zoo.runtime.signals import StopRequest, deferred_signals
from zoo.training.job import Job

_POLL_S = 0.05


@dataclass
class _Child:
    rank: int
    process: subprocess.Popen[bytes]
    messages: IO[bytes]
    stopped_s: float = 0.0

    def latest(self, key: str) -> Any:
        """The last value that the child sent under this key."""
        lines = os.pread(self.messages.fileno(), 1 << 20, 0).split(b"\n")[:-1]
        return next((message[key] for message in map(json.loads, reversed(lines)) if key in message), None)

    def failure(self) -> BaseException | None:
        """Why a child that has exited failed, or None if it succeeded."""
        status = self.process.returncode
        if (failure := self.latest("failure")) is not None:
            return failures.revive(failure)
        if status == 0 or self.latest("finished"):
            return None
        hint = "the system log for an out-of-memory kill" if status == -signal.SIGKILL else "its output above"
        return RankLost(f"Rank {self.rank} {describe_exit(status)}; see {hint}.")


def supervise(job: Job, nproc: int, placement: Placement, say: Callable[[str], None]) -> Path:
    """Runs `nproc` ranks, or under Paddle's launcher the one that `placement` names. Returns the run's folder."""
    if sys.platform != "linux":
        raise SetupError("--nproc and distributed.max_restarts need Linux, as Paddle's distributed training does.")
    settings = job.config.distributed
    device = job.config.device
    if nproc > 1 and device != "cpu":
        _check_gpus(device, nproc)
    restarts = 0
    with deferred_signals() as stop:
        while True:
            environments = environments_for(device, nproc)
            with ExitStack() as stack:
                children = [
                    stack.enter_context(_started(job, placement.rank + index, environment))
                    for index, environment in enumerate(environments)
                ]
                error = _watch(children, stop, settings.timeout_s)
                folder = children[0].latest("folder")
            if stop.number is not None and isinstance(error, Interrupted | RankLost):
                advice = error.advice if isinstance(error, Interrupted) else "Add --resume to continue."
                raise Interrupted(stop.number, advice)
            if error is None:
                return Path(folder)
            if not isinstance(error, RankLost):
                raise error
            if restarts == settings.max_restarts:
                spent = f" All {restarts} restarts are used up." if restarts else ""
                raise RankLost(f"{error}{spent} Add --resume to continue from the last checkpoint.")
            restarts += 1
            say(f"{error} Restarting ({restarts} of {settings.max_restarts}).")
            if folder is not None:
                still_branching = isinstance(job.resume, Path) and not Checkpoints(Path(folder)).steps()
                job = replace(job, out=Path(folder), resume=job.resume if still_branching else True)


def _check_gpus(device: str, nproc: int) -> None:
    """A rank without a GPU would crash on importing Paddle. With no GPU at all, the ranks use the CPU or report it."""
    count = devices.num_devices(device)
    first = devices.first_device(device)
    if count and first + nproc > count:
        start = f", from GPU {first} on," if first else ""
        raise SetupError(
            f"--nproc {nproc} needs{start} one GPU per process, but Paddle sees {count}; "
            f"lower --nproc{', start from a lower GPU number' if first else ''} or set device=cpu."
        )


@contextmanager
def _started(job: Job, rank: int, environment: dict[str, str]) -> Iterator[_Child]:
    with tempfile.TemporaryFile() as arguments, tempfile.TemporaryFile() as messages:
        for part in ((os.getpid(), messages.fileno()), job):
            cloudpickle.dump(part, arguments)
        arguments.seek(0)
        # The child inherits the mask, so Ctrl-C is for us alone to act on, while Ctrl-Z still suspends all.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            process = subprocess.Popen(
                python_command("zoo.training.child"),
                stdin=arguments,
                pass_fds=[messages.fileno()],
                env=os.environ | environment,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            yield _Child(rank, process, messages)
        finally:
            process.kill()
            process.wait()


def _watch(children: Sequence[_Child], stop: StopRequest, timeout_s: float) -> BaseException | None:
    """Waits for the job to end, and returns why it failed."""
    error = None
    is_warned = False
    failed_s = 0.0
    while True:
        ended = [child for child in children if child.process.poll() is not None]
        running = [child for child in children if child not in ended]
        frozen = [child for child in running if psutil.Process(child.process.pid).status() == psutil.STATUS_STOPPED]
        # A child that died without a message is the cause. The others only noticed it.
        for child in sorted(ended, key=lambda child: child.latest("failure") is not None):
            error = error or child.failure()
        for child in running:
            child.stopped_s = child.stopped_s + _POLL_S if child in frozen else 0.0
            if error is None and child.stopped_s > timeout_s:
                error = RankLost(f"Rank {child.rank} was suspended for {timeout_s:g} s; find what stopped it.")
        if (error or stop.number) and not is_warned:
            is_warned = True
            for child in running:
                child.process.terminate()
        if error is not None:
            for child in frozen:
                child.process.kill()
            failed_s += _POLL_S
        # Only the first rank may have something left to save.
        if not running or (error and (children[0] in ended or failed_s > grace_s(timeout_s))):
            return error
        time.sleep(_POLL_S)
