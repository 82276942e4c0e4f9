"""The cache folder and its size limit. Above the limit, the least recently used entries are deleted."""

import logging
import os
import re
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import Timeout

from readers.errors import InputError
from readers.locks import Lock
from readers.sizes import format_bytes, parse_bytes

DEFAULT_LIMIT = "20GB"
SCANS = "scans.sqlite"
ARRAYS = "data"  # never deleted, and not counted against the limit: it may be the only copy of what a run trained on
PARTS = {
    SCANS: "results of file checks",
    "translation": "tokenised parallel text",
    "pretraining": "tokenised pretraining text",
    "weights": "downloaded weights",
    "converted": "converted weights",
    ARRAYS: "arrays passed from Python",
}
_LEASES = "leases"
_log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("PADDLE_ZOO_CACHE") or platformdirs.user_cache_path("paddle-zoo"))


def size_limit() -> int:
    text = os.environ.get("PADDLE_ZOO_CACHE_LIMIT") or DEFAULT_LIMIT
    try:
        return parse_bytes(text)
    except ValueError as error:
        raise InputError(
            f"The environment variable PADDLE_ZOO_CACHE_LIMIT is {text!r}; {error}, of at least 1KB."
        ) from None


@dataclass(frozen=True)
class Entry:
    part: str  # a key of PARTS
    path: Path
    num_bytes: int
    last_used: float


def entries() -> list[Entry]:
    """Least recently used first. The folder may be shared, so only names that paddle-zoo gives are listed."""
    folder = cache_folder().absolute()
    paths = [(SCANS, folder / SCANS)]
    for part in PARTS:
        pattern = r"[0-9a-f]{16}-.+" if part == ARRAYS else r"[0-9a-f]{16}|[0-9a-f]{32}"
        paths += [(part, path) for path in folder.glob(f"{part}/*") if re.fullmatch(pattern, path.name)]
    found = []
    for part, path in paths:
        try:
            files = [file for file in (path, *path.rglob("*")) if file.is_file()]
            found.append(Entry(part, path, sum(file.stat().st_size for file in files), path.stat().st_mtime))
        except FileNotFoundError:  # not made yet, or another process is replacing it
            continue
    return sorted(found, key=lambda entry: entry.last_used)


def _lease_prefix(entry: Path) -> str:
    return f"{entry.parent.name}-{entry.name}" if entry.name != SCANS else SCANS


class Lease:
    """Marks an entry as just used, and keeps every process from deleting it until `release`.

    It is a locked file, so a killed process loses its leases. The entry need not exist yet.
    """

    def __init__(self, entry: Path) -> None:
        folder = cache_folder().absolute() / _LEASES
        self._lock = Lock(folder / f"{_lease_prefix(entry)}.{uuid.uuid4().hex}")
        self._is_held = False
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with Lock(folder / "pruning"):
                self._lock.acquire()
                self._is_held = True
                self._lock.path.touch()  # a drive without locks may have made no file
                if entry.exists():
                    os.utime(entry)
        except OSError as error:  # a read-only cache still serves what it holds; a failed write has its own message
            _log.debug("No lease on %s: %s", entry, error)

    def release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._lock.release()
            self._lock.path.unlink(missing_ok=True)


def _live_leases(folder: Path) -> set[str]:
    """The prefixes of the leases that are held. Those of dead processes are removed."""
    live = set()
    for path in folder.glob("*.*"):
        lock = Lock(path)
        try:
            is_dead = lock.acquire(timeout_s=0)  # on a drive without locks, the owner may be alive
        except Timeout:
            is_dead = False
        if is_dead:
            lock.release()
            path.unlink(missing_ok=True)
        else:
            live.add(path.stem)
    return live


def prune(warn: bool = True) -> None:
    """Deletes entries until the cache is within its limit, or all that remain are in use."""
    limit = size_limit()
    leases = cache_folder().absolute() / _LEASES
    try:
        leases.mkdir(parents=True, exist_ok=True)
        with Lock(leases / "pruning"):
            excess = _delete_oldest(limit, _live_leases(leases))
    except OSError as error:
        level = logging.WARNING if warn else logging.DEBUG
        _log.log(level, "Could not prune the cache (%s); point PADDLE_ZOO_CACHE at a writable folder.", error)
        return
    if warn and excess > 0:
        _log.warning(
            "The cache %s is %s over its limit of %s, because entries in use are kept; raise PADDLE_ZOO_CACHE_LIMIT.",
            cache_folder(),
            format_bytes(excess),
            format_bytes(limit),
        )


def _delete_oldest(limit: int, leased: set[str]) -> int:
    """Returns the bytes by which the rest exceeds the limit."""
    found = [entry for entry in entries() if entry.part != ARRAYS]
    excess = sum(entry.num_bytes for entry in found) - limit
    for entry in found:
        if excess <= 0:
            break
        if _lease_prefix(entry.path) in leased:
            continue
        if entry.path.is_dir():
            shutil.rmtree(entry.path)
            entry.path.with_suffix(".lock").unlink(missing_ok=True)
        else:
            entry.path.unlink(missing_ok=True)
        excess -= entry.num_bytes
    return excess
