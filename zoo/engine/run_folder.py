"""Claiming a run's folder: never another run's, and never by two processes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from zoo.engine.checkpoint import is_run
from zoo.engine.storage import writing
from zoo.errors import CheckpointError

RUNS = Path("runs")
_LOCK = ".lock"
# A run that is killed while it sets its folder up leaves these.
_UNSTARTED = {_LOCK, "checkpoints", ".config.yaml.partial"}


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


@contextmanager
def claim(folder: Path | None, name: str, resume: bool) -> Iterator[Path]:
    """Lock `folder`, or else a new one under runs/. If nothing gets written, a new folder is removed again."""
    is_new = folder is None or not folder.exists()
    with writing(folder or RUNS):
        folder = folder or _new_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise CheckpointError(
                f"Another process is training in {folder}; stop it, or choose another --out."
            ) from None
    try:
        check_usable(folder, resume)
        yield folder
    finally:
        lock.release()
        if is_new and {entry.name for entry in folder.iterdir()} <= {_LOCK}:
            (folder / _LOCK).unlink(missing_ok=True)
            folder.rmdir()
