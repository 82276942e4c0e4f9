"""Checking many files in parallel. A result is cached until its file changes."""

import hashlib
import json
import logging
import os
import sqlite3
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from readers.cache import SCANS, cache_folder, hold, prune
from readers.errors import DataError, Unusable, some
from readers.ledger import Item, open_ledger, split_location
from readers.pool import WorkerLost, WorkerPool, usable_cores
from readers.settings import DataConfig

Progress = Callable[[int, int], None]  # called with (done, total)

_CHUNK = 64
_PARALLEL_FROM = 512  # with fewer files, starting the workers takes longer than the work
_LETHAL = "defeats every reader worker"  # a key of `--json`; never cached, since the machine may be at fault
_log = logging.getLogger(__name__)


class _Cache:
    """Results by probe and file. An unusable cache only slows the scan down."""

    def __init__(self, enabled: bool) -> None:
        self._path = cache_folder() / SCANS
        self._has_grown = False
        self._db: sqlite3.Connection | None = None
        if enabled:
            hold(self._path)
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._db = sqlite3.connect(self._path, timeout=30)
                self._db.execute("PRAGMA synchronous = OFF")
                self._db.execute(
                    "CREATE TABLE IF NOT EXISTS scans (key BLOB PRIMARY KEY, stamp TEXT, result TEXT) WITHOUT ROWID"
                )
            except (OSError, sqlite3.Error) as error:
                self._abandon(error)

    def get(self, key: bytes, stamp: str) -> str | None:
        if self._db is not None:
            try:
                found = self._db.execute("SELECT result FROM scans WHERE key = ? AND stamp = ?", (key, stamp))
                return next((result for (result,) in found), None)
            except sqlite3.Error as error:
                self._abandon(error)
        return None

    def put(self, rows: Sequence[tuple[bytes, str, str]]) -> None:
        if self._db is not None:
            try:
                with self._db:
                    self._db.executemany("REPLACE INTO scans VALUES (?, ?, ?)", rows)
                self._has_grown = True
            except sqlite3.Error as error:
                self._abandon(error)

    def _abandon(self, error: Exception) -> None:
        _log.warning(
            "The scan cache %s is unusable (%s), so every file is checked again; delete it or point "
            "PADDLE_ZOO_CACHE at a writable folder.",
            self._path,
            error,
        )
        self.close()

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None
            if self._has_grown:
                prune()


@dataclass(frozen=True)
class _ProbeChunk:
    probe: Callable[..., Any]

    def __call__(self, items: Sequence[Item]) -> list[str]:
        return [_probed(self.probe, item) for item in items]


def _probed(probe: Callable[..., Any], item: Item) -> str:
    try:
        return json.dumps(probe(*item))
    except Unusable as error:
        return json.dumps({"skip": error.cause, "detail": error.detail})
    except MemoryError:
        raise DataError(
            f"{' and '.join(item)}: memory ran out while it was checked; free some memory, lower data.workers, or "
            "shrink or remove the file."
        ) from None


def _stamp(item: Item) -> str:
    """Changes whenever one of the files does. Empty if one cannot be reached, which is never cached."""
    try:
        stats = [os.stat(split_location(path)[0]) for path in item]  # noqa: PTH116 (a Path for each is slow)
    except (OSError, ValueError):
        return ""
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}" for stat in stats)


def _crc(text: str) -> int:
    return zlib.crc32(text.encode())


class Watch:
    """Notices a file whose content is no longer what a scan checked. It takes each result's `mark`, or 0 for none."""

    def __init__(self, probe: Callable[..., Any], marks: Sequence[int]) -> None:
        self._probe = probe
        self._marks = np.array(marks, np.uint64)

    def verify(self, position: int, *item: str) -> None:
        """Call it after reading. It costs a `stat`, unless the file was written or touched."""
        if not (mark := int(self._marks[position])) or (stamp := _crc(_stamp(item))) == mark >> 32:
            return
        if (result := _crc(_probed(self._probe, item))) != mark & 0xFFFFFFFF:
            raise DataError(f"{' or '.join(item)}: changed since the run checked it; restore the file.")
        self._marks[position] = stamp << 32 | result


def _marked(text: str, stamp: int) -> Any:
    result = json.loads(text)
    return {**result, "mark": stamp << 32 | _crc(text)} if isinstance(result, dict) else result


def scan(
    items: Sequence[Item],
    probe: Callable[..., Any],
    config: DataConfig,
    progress: Progress | None = None,
    is_sample: bool = True,
) -> Iterator[Any]:
    """`probe(*item)` for every item, in order.

    The probe returns plain JSON values. Its `repr` keys the cache, so make it a dataclass that holds every
    setting that affects its answer, and a version to raise when its logic changes. An OSError says nothing
    of a file's content, so the probe should let it through as a `DataError` instead of returning a verdict.
    A file for which the probe raises `Unusable` gives `{"skip": cause, "detail": text}`, as does one that kills or
    stalls the probe. A result gains a `mark`, for `Watch`. Only the files of samples enter a run's ledger.
    """
    prefix = hashlib.blake2b(repr(probe).encode(), digest_size=8).digest()

    def key(item: Item) -> bytes:
        return prefix + "\0".join(item).encode("utf-8", "surrogatepass")

    with closing(_Cache(config.cache)) as cache:
        results: list[str] = []
        stamps = array("L")
        stale: list[tuple[int, str]] = []
        for index, item in enumerate(items):
            stamp = _stamp(item)
            stamps.append(_crc(stamp))
            results.append((stamp and cache.get(key(item), stamp)) or "")
            if not results[-1]:
                stale.append((index, stamp))
        chunks = [stale[start : start + _CHUNK] for start in range(0, len(stale), _CHUNK)]
        jobs = ([items[index] for index, _ in chunk] for chunk in chunks)
        num_done = 0
        for texts, chunk in zip(_probe_all(jobs, len(stale), probe, config), chunks, strict=True):
            for (index, _), text in zip(chunk, texts, strict=True):
                results[index] = text
            rows = ((key(items[index]), stamp, results[index]) for index, stamp in chunk if stamp)
            cache.put([row for row in rows if _LETHAL not in row[2]])
            num_done += len(chunk)
            if progress is not None:
                progress(num_done, len(stale))
    if is_sample and (ledger := open_ledger()):
        for index, result in ledger.stand_ins(prefix.hex(), items, results).items():
            results[index] = result
            stamps[index] = _crc("lost")
        ledger.record(prefix.hex(), items, results)
    return map(_marked, results, stamps)


def _probe_all(
    jobs: Iterator[list[Item]], num_items: int, probe: Callable[..., Any], config: DataConfig
) -> Iterator[list[str]]:
    workers = usable_cores() if config.workers == "auto" else config.workers
    workers = min(workers, num_items // _CHUNK) if num_items >= _PARALLEL_FROM else 0
    with WorkerPool(_ProbeChunk(probe), workers, config.prefetch, config.timeout_s) as pool:
        yield from pool.map(jobs, partial(_probe_singly, pool))


def _probe_singly(pool: WorkerPool[Sequence[Item], list[str]], lost: WorkerLost) -> list[str]:
    """A file that kills or stalls every worker by itself is skipped."""

    def skip(single: WorkerLost) -> list[str]:
        return [json.dumps({"skip": _LETHAL, "detail": f"each worker that opened it {single.cause}"})]

    texts = [text for (text,) in pool.map(([item] for item in lost.job), skip)]
    if len(texts) > 1 and all(_LETHAL in text for text in texts):
        raise DataError(
            f"Every worker that checked {some(item[0] for item in lost.job)} {lost.cause}; "
            "check those files and the free memory."
        ) from lost
    return texts
