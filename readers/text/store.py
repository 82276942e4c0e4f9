"""Caching tokenised text: folders in the cache, and arrays in them that every process memory-maps."""

import hashlib
import json
import logging
import shutil
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from readers.cache import cache_folder, hold, prune
from readers.errors import DataError
from readers.files import hash_file
from readers.locks import Lock

_INDEX = "index.json"
_log = logging.getLogger(__name__)

Build = Callable[[Path], dict[str, Any]]  # writes files into a folder, and returns JSON values


class Stored:
    """A folder of results. One outside the cache is removed with this object, though not with its pickled copies."""

    def __init__(self, folder: Path, values: dict[str, Any], temporary: bool = False) -> None:
        self.folder = folder
        self.values = values
        if temporary:
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)


def file_stamps(files: Iterable[Path]) -> list[tuple[str, int, int, int]]:
    """For a key: they change when a file does."""
    stats = [(str(file.resolve()), file.stat()) for file in files]
    return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]


def build_stored(kind: str, key: Sequence[Any] | None, build: Build, source: object) -> Stored:
    """What `build` makes of `source`, from the cache's folder `kind`.

    `key` holds all that the result depends on, as JSON values. Without one, the result is temporary.
    """
    if key is not None:
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        folder = cache_folder().absolute() / kind / digest[:32]
        hold(folder)  # a restarted worker maps the files again, perhaps days later
        try:
            return Stored(folder, _values(folder) or _build_once(folder, build))
        except OSError as error:
            _log.warning(
                "The cache %s is unusable (%s), so the text is tokenised again; "
                "point PADDLE_ZOO_CACHE at a writable folder.",
                folder.parent,
                error,
            )
    try:
        result = Stored(Path(tempfile.mkdtemp(prefix="paddle-zoo-")), {}, temporary=True)
        result.values = json.loads(json.dumps(build(result.folder)))
    except OSError as error:
        raise DataError(
            f"Could not write the tokens of {source} ({error}); free some space, or point TMPDIR at a larger disk."
        ) from error
    return result


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.iterdir() if file.name != _INDEX}


def _values(folder: Path) -> dict[str, Any] | None:
    """None if the folder is absent, unfinished, or has lost some of its content since."""
    try:
        index = json.loads((folder / _INDEX).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return index["values"] if index["sizes"] == _sizes(folder) else None


def _build_once(folder: Path, build: Build) -> dict[str, Any]:
    """Of several processes, one builds while the others wait."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Lock(folder.with_suffix(".lock")):
        if values := _values(folder):
            return values
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            index = json.dumps({"values": build(folder), "sizes": _sizes(folder)})
            (folder / _INDEX).write_text(index, encoding="ascii")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    prune()
    return dict(json.loads(index)["values"])


class RowWriter:
    """Appends rows of any length to a file, for `Rows`. `code` is their type, as the `array` module spells it."""

    def __init__(self, path: Path, code: str) -> None:
        self._path = path
        self._buffer = array(code)
        self._ends = array("q", [0])  # like the buffer, it holds what is not yet written
        self._size = 0
        self._digest = hashlib.sha256()

    def append(self, row: Sequence[int]) -> None:
        self._buffer.extend(row)
        self._size += len(row)
        self._ends.append(self._size)

    def flush(self) -> None:
        self._digest.update(self._buffer)
        for path, values in ((self._path, self._buffer), (self._path.with_suffix(".ends"), self._ends)):
            with path.open("ab") as file:
                values.tofile(file)
            del values[:]

    def digest(self) -> bytes:
        """A hash of the rows so far."""
        self.flush()
        return bytes.fromhex(hash_file(self._path.with_suffix(".ends"), self._digest.copy()))


class MappedArray:
    """An array on disk. It is pickled as its path, and all processes share its pages."""

    def __init__(self, owner: Stored, name: str, code: str) -> None:
        self._owner = owner
        self._name = name
        self._code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedArray, (self._owner, self._name, self._code)

    @cached_property
    def values(self) -> np.ndarray:
        path = self._owner.folder / self._name
        try:
            return np.asarray(np.memmap(path, self._code, "r"))
        except (OSError, ValueError) as error:
            raise DataError(f"{path}: the tokenised text is gone ({error}); run the command again.") from error


class Rows:
    def __init__(self, owner: Stored, name: str, code: str) -> None:
        self._items = MappedArray(owner, name, code)
        self._ends = MappedArray(owner, f"{name}.ends", "q")

    def __getitem__(self, index: int) -> np.ndarray:
        return self._items.values[self._ends.values[index] : self._ends.values[index + 1]]

    def lengths(self) -> np.ndarray:
        return np.diff(self._ends.values).astype(np.int32)
