"""Choosing and locking a run's folder, so that no run overwrites another, and following it if it is renamed."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from readers.locks import Lock
from zoo.errors import CheckpointError
from zoo.runs.checkpoint import is_run
from zoo.runs.storage import sync, writing

RUNS = Path("runs")
LOCK = ".lock"
# A run that is killed while it sets its folder up leaves these.
_UNSTARTED = {LOCK, "checkpoints", ".config.yaml.partial"}


def _is_free(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return {entry.name for entry in folder.iterdir()} <= _UNSTARTED and not any(folder.glob("checkpoints/*"))


def _numbered(name: str) -> dict[int, Path]:
    """runs/NAME, runs/NAME-2, ... by number."""
    matches = (re.fullmatch(rf"{re.escape(name)}(?:-([0-9]+))?", path.name) for path in RUNS.glob("*"))
    return {int(match[1] or 1): RUNS / match[0] for match in matches if match}


def newest_run(name: str) -> Path | None:
    return next((path for _, path in sorted(_numbered(name).items(), reverse=True) if is_run(path)), None)


def check_usable(folder: Path, resume: bool) -> None:
    if _is_free(folder) or (resume and is_run(folder)):
        return
    if is_run(folder):
        raise CheckpointError(f"{folder} already holds a run; add --resume to continue it, or choose another --out.")
    raise CheckpointError(f"{folder} is not empty and is not a run; choose a new or empty folder for --out.")


def _new_folder(name: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    number = max(_numbered(name), default=0)
    while True:
        number += 1
        folder = RUNS / (name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):  # another run started in the same instant
            folder.mkdir()
            return folder


class RunFolder:
    """A path that follows its folder if that is renamed or moved. Only Linux can tell where it went."""

    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        self._path = path
        self._say = say
        self._descriptor = os.open(path, os.O_RDONLY) if sys.platform == "linux" else None
        link = Path(f"/proc/self/fd/{self._descriptor}")
        self.lasting_path = link if link.is_dir() else path  # for a library that keeps the path that it was given

    def __fspath__(self) -> str:
        has_left = self._descriptor is not None and not self._is_at(self._path)
        if has_left and self._is_at(moved := self.lasting_path.resolve()):
            self._path = moved
            self._say(f"The run's folder is now {moved}.")
        return str(self._path)

    def _is_at(self, path: Path) -> bool:
        return path.exists() and path.samefile(self.lasting_path)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


@contextmanager
def claim(folder: Path | None, name: str, resume: bool, say: Callable[[str], None]) -> Iterator[RunFolder]:
    """Lock `folder`, or else a new one under runs/. If nothing gets written, a new folder is removed again."""
    is_new = folder is None or not folder.exists()
    with writing(folder or RUNS):
        folder = folder or _new_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
        lock = Lock(folder / LOCK)
        try:
            if not lock.acquire(timeout_s=0):
                say(f"{folder} cannot be locked on this drive, so take care that no other process trains in it.")
        except Timeout:
            raise CheckpointError(
                f"Another process is training in {folder}; stop it, or choose another --out."
            ) from None
        if not sync(folder):
            say(f"{folder} cannot be synced on this drive, so a power cut may lose the newest checkpoint.")
    held = RunFolder(folder, say)
    try:
        check_usable(folder, resume)
        yield held
    finally:
        folder = Path(held)
        held.close()
        lock.release()
        if is_new:
            remove_if_unused(folder)


def remove_if_unused(folder: Path) -> None:
    """Remove a folder that holds nothing but its lock file."""
    if folder.is_dir() and {entry.name for entry in folder.iterdir()} <= {LOCK}:
        (folder / LOCK).unlink(missing_ok=True)
        folder.rmdir()
