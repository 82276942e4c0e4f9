"""One array out of a feature file: .npy, .npz, .csv, .mat, HDF5 or a pickle."""

import math
import pickle
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from readers.errors import DataError, Unusable, some, unreadable
from readers.extras import HDF5
from readers.files import damage_as
from readers.formats import other_format
from readers.ledger import HDF5_SUFFIXES, split_location
from readers.pickles import pickled_arrays
from readers.settings import MAX_LINE_BYTES
from readers.text.decoding import TextFile, impostor
from readers.text.lines import split_lines
from readers.text.rows import ROW_NUMBER_HEADS, Row, is_numbered, number, split_rows

SUFFIXES = (".npy", ".npz", ".csv", ".mat", ".pkl", ".pickle", *HDF5_SUFFIXES)

_KNOWN_KEYS = ("features", "feature", "feats", "feat", "scores", "data", "c3d_features")
# What the parsers raise on damaged content.
DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, EOFError, OSError, OverflowError, NotImplementedError),
    *(SyntaxError, TokenError, pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, struct.error),
)


class BadFeatures(Unusable):
    remedy = "extract or download it again"


def _h5py(source: object) -> Any:
    HDF5.require(f"{source}: reading HDF5", error=DataError)
    import h5py

    return h5py


def hdf5_entries(path: Path) -> list[str]:
    try:
        with _h5py(path).File(path, "r") as file:
            return list(file)
    except OSError as error:
        raise DataError(f"{path}: cannot be read as HDF5 ({error}); download it again.") from error


@dataclass(frozen=True)
class ArrayReader:
    key: str | None
    encoding: str | None
    max_bytes: int

    def read(self, location: str) -> np.ndarray:
        """As stored. The format is told by content, except for CSV."""
        name, entry = split_location(location)
        path = Path(name)
        with self._opened(path, location, is_shared=bool(entry)) as file:
            head = file.read(512)
            file.seek(0)
            if not head:
                raise BadFeatures(location, "empty features")
            if head.startswith(b"\x93NUMPY"):
                return self._npy(file, location)
            if path.suffix.lower() not in SUFFIXES and (known := other_format(path)):
                raise DataError(known)
            if head.startswith(b"PK\x03\x04"):
                return self._npz(file, location)
            if head.startswith(b"MATLAB 7.3"):
                return self._hdf5(path, entry, location).T  # MATLAB stores columns first
            if what := impostor(head):
                raise BadFeatures(location, "unreadable features", f"the file is {what}")
            if head.startswith(b"\x89HDF") or path.suffix.lower() in HDF5_SUFFIXES:
                return self._hdf5(path, entry, location)
            if path.suffix.lower() == ".mat":
                return self._mat(file, location)
            if path.suffix.lower() == ".csv":
                return self._csv(path)
            arrays = pickled_arrays(file, location)
            return arrays[self._choose(arrays, location)].to_numpy()

    def mapped_matrix(self, location: str) -> np.ndarray | None:
        """A .npy file of two axes, which is read as it is indexed. None for anything else."""
        if not location.endswith(".npy") or split_location(location)[1]:
            return None
        with self._opened(Path(location), location, is_shared=False) as file:
            if file.read(6) != b"\x93NUMPY":
                return None
            array: np.ndarray = np.load(location, mmap_mode="r", allow_pickle=False)
        return array if array.ndim == 2 and array.dtype.kind in "fiub" else None

    @contextmanager
    def _opened(self, path: Path, location: str, is_shared: bool) -> Iterator[IO[bytes]]:
        try:
            self._check_size(0 if is_shared else path.stat().st_size, location)
            file = path.open("rb")
        except FileNotFoundError:
            raise BadFeatures(location, "missing features", remedy="restore the file or correct the path") from None
        except OSError as error:
            raise unreadable(path, error) from error

        def damaged(error: Exception) -> DataError:
            return BadFeatures(location, "truncated or damaged features", str(error)[:120])

        with file, damage_as(damaged, DAMAGE):
            yield file

    def _check_size(self, num_bytes: int, location: str) -> None:
        if num_bytes > self.max_bytes:
            raise DataError(
                f"{location}: takes {num_bytes:,} bytes, over the limit of {self.max_bytes:,}; raise "
                "data.max_file_bytes."
            )

    def _choose(self, keys: Collection[str], location: str) -> str:
        if list(keys) == [""]:
            return ""
        if not keys:
            raise DataError(f"{location}: holds no plain array of numbers; save the features with numpy.save.")
        if self.key is not None:
            fitting = [key for key in keys if key == self.key]
        else:
            fitting = [key for key in keys if len(keys) == 1 or key.lower() in _KNOWN_KEYS]
        if len(fitting) != 1:
            problem = "it is unclear which holds the features" if self.key is None else f"none is {self.key!r}"
            raise DataError(f"{location}: holds the arrays {some(keys)}, and {problem}; set data.feature_key.")
        return fitting[0]

    def _npy(self, file: IO[bytes], location: str) -> np.ndarray:
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise DataError(
                f"{location}: holds Python objects, and loading them could run code, so nothing was run. "
                "Save the features as one plain array."
            )
        self._check_size(math.prod(shape) * dtype.itemsize, location)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)

    def _npz(self, file: IO[bytes], location: str) -> np.ndarray:
        with zipfile.ZipFile(file) as archive:
            keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
            with archive.open(f"{self._choose(keys, location)}.npy") as member:
                return self._npy(member, location)

    def _mat(self, file: IO[bytes], location: str) -> np.ndarray:
        from scipy.io import matlab

        try:
            listed = matlab.whosmat(file)
            shapes = {name: shape for name, shape, kind in listed if kind in ("single", "double") or "int" in kind}
            key = self._choose(shapes, location)
            self._check_size(math.prod(shapes[key]) * 4, location)
            return matlab.loadmat(file, variable_names=[key])[key]
        except matlab.MatReadError as error:
            raise ValueError(error) from error

    def _hdf5(self, path: Path, entry: str, location: str) -> np.ndarray:
        h5py = _h5py(location)
        with h5py.File(path, "r") as file:
            node = file[entry or "/"]
            if isinstance(node, h5py.Group):
                node = node[self._choose([key for key in node if isinstance(node[key], h5py.Dataset)], location)]
            self._check_size(node.nbytes, location)
            return np.asarray(node)

    def _csv(self, path: Path) -> np.ndarray:
        try:
            # A guessed encoding needs no warning, since it can only affect the heading.
            lines = list(split_lines(TextFile(path, self.encoding, max_line_bytes=MAX_LINE_BYTES), MAX_LINE_BYTES))
        except DataError as error:
            raise BadFeatures(str(path), "unreadable features", str(error).removeprefix(str(path))[2:]) from error
        return _parse_table(lines)


_INDEX_HEADS = {*ROW_NUMBER_HEADS, "frame", "step", "time", "timestamp"}
_MISSING = ("", "na", "n/a", "#n/a", "null", "none")


def _parse_table(lines: Sequence[str]) -> np.ndarray:
    """A row for each step, perhaps under a heading and after a column of row numbers. Damage is a ValueError."""
    header, rows = _without_header(split_rows(lines))
    if ragged := next((row for row in rows if len(row.fields) != len(rows[0].fields)), None):
        raise ValueError(f"line {ragged.line} has {len(ragged.fields)} values, but the first has {len(rows[0].fields)}")
    columns = _value_columns(header, len(rows[0].fields) if rows else 0)
    try:
        return np.array([[row.fields[column] for column in columns] for row in rows], np.float64)
    except ValueError:  # the slow way, which knows decimal commas and names the line
        has_commas = any("," in field and number(field) is not None for row in rows for field in row.fields)
        return np.array([[_cell(row, row.fields[column], has_commas) for column in columns] for row in rows])


def _value_columns(header: list[str], count: int) -> list[int]:
    """Those named f0, f1, ..., in that order; or else all but a first one of row numbers or times."""
    if len(header) != count or not header:
        return list(range(count))
    named = {name.lower(): column for column, name in enumerate(header)}
    numbered = [named[f"f{index}"] for index in range(count) if f"f{index}" in named]
    if numbered and len(numbered) >= count - 1 and "f0" in named:
        return numbered
    return list(range(header[0].lower() in _INDEX_HEADS, count))


def _without_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The last row of the heading, if there is one, and the rows of values."""

    def is_heading(fields: list[str]) -> bool:
        return is_numbered(fields, 3) or all(number(field.replace(",", ".")) is None for field in fields)

    start = next((index for index, row in enumerate(rows) if not is_heading(row.fields)), len(rows))
    return rows[start - 1].fields if start else [], rows[start:]


def _cell(row: Row, text: str, has_decimal_commas: bool) -> float:
    value = math.nan if text.lower() in _MISSING else number(text.replace(",", ".") if has_decimal_commas else text)
    if value is None:
        raise ValueError(f"line {row.line}: {text[:40]!r} is not a plain number")
    return value
