"""The cache folder and its size limit. Above the limit, the least recently used entries are deleted."""

import functools
import logging
import os
import re
import shutil
import time
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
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
_LOCK = "lock"
_UNLOCKED_LEASE_S = 30 * 24 * 3600  # on a drive without locks, a killed process's lease ends only with age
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
        pattern = r"[0-9a-f]{16}-.+" if part == ARRAYS else r"([0-9a-f]{16}){1,2}(\.[0-9a-f]{32})?"
        paths += [(part, path) for path in folder.glob(f"{part}/*") if re.fullmatch(pattern, path.name)]
    paths = [(part, path) for part, path in paths if not path.is_symlink()]  # the user has moved it elsewhere
    found = []
    for part, path in paths:
        try:
            files = [file for file in (path, *path.rglob("*")) if file.is_file()]
            found.append(Entry(part, path, sum(file.stat().st_size for file in files), path.stat().st_mtime))
        except FileNotFoundError:  # not made yet, or another process is replacing it
            continue
    return sorted(found, key=lambda entry: entry.last_used)


def _marker(entry: Path) -> str:
    return SCANS if entry.name == SCANS else f"{entry.parent.name}-{entry.name}"


class _Lease:
    """A folder with a locked file, and a marker for each entry that this process uses. A kill releases the lock."""

    def __init__(self, leases: Path) -> None:
        self.folder = leases / uuid.uuid4().hex
        self.has_warned = False
        self.folder.mkdir()
        lock = Lock(self.folder / _LOCK)
        lock.acquire()
        weakref.finalize(self, self._end, lock)

    @staticmethod
    def _end(lock: Lock) -> None:
        lock.release()
        shutil.rmtree(lock.path.parent, ignore_errors=True)


_own_lease = functools.lru_cache(maxsize=1)(_Lease)


@contextmanager
def _exclusive() -> Iterator[_Lease]:
    """Keeps other processes from leasing or deleting entries meanwhile."""
    leases = cache_folder().absolute() / _LEASES
    leases.mkdir(parents=True, exist_ok=True)
    with Lock(leases / _LOCK):
        if not _own_lease(leases).folder.exists():  # the user has cleared the cache
            _own_lease.cache_clear()
        yield _own_lease(leases)


def hold(entry: Path) -> None:
    """Marks an entry as just used, and keeps it until this process ends. The entry need not exist yet."""
    size_limit()  # a wrong value is reported before the work, and not after it
    try:
        with _exclusive() as lease:
            (lease.folder / _marker(entry)).touch()
            if entry.exists():
                os.utime(entry)
    except OSError as error:  # a read-only cache still serves what it holds; a failed write has its own message
        _log.debug("Could not lease %s: %s", entry, error)


def _has_ended(lease: Path) -> bool:
    lock = Lock(lease / _LOCK)
    try:
        last_change = lease.stat().st_mtime
        if lock.acquire(timeout_s=0):
            lock.release()
            return True
    except (Timeout, PermissionError):  # another user's lease counts as held
        return False
    except FileNotFoundError:
        return True
    return time.time() - last_change > _UNLOCKED_LEASE_S


def _held_markers(leases: Path) -> set[str]:
    """The leases of processes that have ended are removed."""
    for lease in leases.glob("*/"):
        if lease.is_dir() and _has_ended(lease):
            shutil.rmtree(lease, ignore_errors=True)
    return {path.name for path in leases.glob("*/*")}


def _delete(path: Path) -> None:
    """A folder is renamed first, so that an interrupted deletion leaves nothing that looks whole."""
    if path.is_file():
        path.unlink()
        return
    shutil.rmtree(path.rename(path.with_suffix(f".{uuid.uuid4().hex}")))
    path.with_suffix(".lock").unlink(missing_ok=True)


def _delete_oldest(limit: int, held: set[str]) -> int:
    """Returns the bytes by which the rest exceeds the limit."""
    found = [entry for entry in entries() if entry.part != ARRAYS]
    excess = sum(entry.num_bytes for entry in found) - limit
    for entry in found:
        if excess > 0 and _marker(entry.path) not in held:
            try:
                _delete(entry.path)
                excess -= entry.num_bytes
            except OSError as error:
                _log.warning("Could not delete %s from the cache (%s); delete it yourself.", entry.path, error)
    return excess


def prune() -> None:
    """Deletes entries until the cache is within its limit, or all that remain are in use.

    Call it only after adding to the cache. A command that finds all it needs then deletes none of it.
    """
    limit = size_limit()
    try:
        with _exclusive() as lease:
            excess = _delete_oldest(limit, _held_markers(lease.folder.parent))
    except OSError as error:
        _log.warning("Could not prune the cache (%s); point PADDLE_ZOO_CACHE at a writable folder.", error)
        return
    if excess > 0 and not lease.has_warned:
        lease.has_warned = True
        _log.warning(
            "The cache %s is %s over its limit of %s, because entries in use are kept; raise PADDLE_ZOO_CACHE_LIMIT.",
            cache_folder(),
            format_bytes(excess),
            format_bytes(limit),
        )
