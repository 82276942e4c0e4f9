"""Real training processes to watch, signal and kill, for the scripts that test survival."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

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
        """The last that this process has logged."""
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
