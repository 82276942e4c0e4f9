"""Real training processes to watch, signal and kill, for the scripts that test fault tolerance and memory."""

import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

FAMILIES = ("vgg16", "se_resnext50", "deeplabv3p", "mask_rcnn", "ctcn", "lstm_ptb", "lstm_series", "transformer_base")
_PATIENCE_S = 1200  # beyond this, a process counts as hung


def train_command(config: str, out: Path, settings: Sequence[str], *flags: object) -> list[str]:
    common = ["device=cpu", "log.every_steps=1"]
    arguments = ["train", "-c", config, "--out", out, "--resume", *flags, "-o", *common, *settings]
    return [sys.executable, "-m", "zoo", *map(str, arguments)]


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def peak_resident_bytes(pid: int) -> int:
    """Linux's high-water mark of a process. 0 if it has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
        return int(rest.split()[0]) << 10 if found else 0
    return 0


class Peaks(NamedTuple):
    trainer_bytes: int  # of the command's own process
    worker_bytes: int  # of the largest reader worker


def measure_peaks(command: Sequence[str], stdout: IO[bytes] | int = subprocess.DEVNULL) -> Peaks:
    """Run a command to its end, and return its peak resident memory."""
    main = psutil.Popen(command, stdout=stdout)
    peaks: Counter[int] = Counter()
    while main.poll() is None:
        with suppress(psutil.NoSuchProcess):  # one has just ended
            workers = [child for child in main.children() if "readers.worker" in " ".join(child.cmdline())]
            peaks |= Counter({process.pid: peak_resident_bytes(process.pid) for process in (main, *workers)})
        time.sleep(0.05)
    if main.returncode:
        raise subprocess.CalledProcessError(main.returncode, main.args)
    return Peaks(peaks.pop(main.pid), max(peaks.values(), default=0))


def summary(run: Path) -> dict[str, Any]:
    return json.loads((run / "summary.json").read_bytes())


class Training:
    """A command whose output goes to a log beside its run. Use it in a `with`, which checks that nothing is left."""

    def __init__(self, command: Sequence[str], run: Path) -> None:
        self.log = run.with_name(f"{run.name}.log")
        with self.log.open("wb") as log:
            self.process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        self._seen: set[psutil.Process] = set()

    def __enter__(self) -> "Training":
        return self

    def __exit__(self, *exception: object) -> None:
        self.descendants()
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()
        deadline = time.monotonic() + 5
        while (strays := list(filter(is_alive, self._seen))) and time.monotonic() < deadline:
            time.sleep(0.02)
        for stray in strays:
            stray.kill()
        if strays:
            raise SystemExit(f"{strays} outlived their parent.")

    def descendants(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self.process.children(recursive=True))
        return list(filter(is_alive, self._seen))

    def step(self) -> int:
        """The last step that this process has logged."""
        with self.log.open("rb") as log:
            log.seek(max(self.log.stat().st_size - 4096, 0))
            lines = [line for line in log.read().split(b"\n")[:-1] if line.startswith(b"[TRAIN]")]
        return int(lines[-1].split(b"iter: ")[1].split(b"/")[0]) if lines else 0

    def wait_for(self, condition: Callable[[], object], every_s: float = 0.01) -> bool:
        """False if the process ends first."""
        deadline = time.monotonic() + _PATIENCE_S
        while not condition():
            if self.process.poll() is not None:
                return False
            if time.monotonic() > deadline:
                raise SystemExit(f"The process hung:\n{self.log.read_text()}")
            time.sleep(every_s)
        return True

    def finish(self, status: int = 0) -> None:
        self.wait_for(lambda: self.descendants() and False, 0.2)
        if self.process.returncode != status:
            raise SystemExit(f"Exit status {self.process.returncode}, not {status}:\n{self.log.read_text()}")


def run_through(command: Sequence[str], run: Path) -> dict[str, Any]:
    with Training(command, run) as training:
        training.finish()
    return summary(run)
