"""An image's checked annotations (ground truth), its detections, and the store that workers read annotations from."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from readers.detection.masks import Mask
from readers.errors import DataError

Id = int | str
ANY_CLASS = -1  # the label of a crowd that stands for every class
UNKNOWN_SIZE = (1, 1)  # of an unreadable image whose size is not stated


def id_order(value: Id) -> tuple[bool, Id]:
    return isinstance(value, str), value


@dataclass(frozen=True)
class Truth:
    image_id: Id
    size: tuple[int, int]  # (height, width)
    boxes: np.ndarray  # [G, 4], as annotated, so perhaps partly outside the image
    labels: np.ndarray  # [G], the class from 0
    is_crowd: np.ndarray  # [G]
    areas: np.ndarray  # [G]
    masks: tuple[Mask, ...]  # empty for boxes only


@dataclass(frozen=True)
class Detections:
    size: tuple[int, int]  # (height, width) of the file, whose pixels the boxes are in
    boxes: np.ndarray  # [D, 4]
    labels: np.ndarray  # [D]
    scores: np.ndarray  # [D]
    masks: tuple[bytes, ...]  # compressed run lengths; empty for boxes only

    @classmethod
    def none(cls, size: tuple[int, int]) -> "Detections":
        return cls(size, np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0), ())


_MAX_INLINE_BYTES = 1 << 20


class TruthStore:
    """A split's annotations in one temporary file, from which each worker reads only the record that it needs.

    Small splits stay in memory. The file goes with the store that wrote it; copies only read. The pickles pass only
    between a process and its own workers.
    """

    def __init__(self, records: Sequence[bytes]) -> None:
        self._offsets = np.cumsum([0, *map(len, records)], dtype=np.int64)
        self._inline = b""
        self._path: Path | None = None
        if self._offsets[-1] <= _MAX_INLINE_BYTES:
            self._inline = b"".join(records)
            return
        try:
            self._write(records)
        except OSError as error:
            raise DataError(
                f"{tempfile.gettempdir()}: cannot write {self._offsets[-1]:,} bytes of checked annotations "
                f"({error.strerror}); free some space there or set TMPDIR."
            ) from error

    def _write(self, records: Sequence[bytes]) -> None:
        """Where /proc can reach the file by its descriptor, it is unlinked at once, so a kill leaves nothing behind."""
        descriptor, name = tempfile.mkstemp(prefix="paddle-zoo-", suffix=".annotations")
        weakref.finalize(self, _discard, descriptor, Path(name))
        self._path = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
        self._identity = os.fstat(descriptor)
        if self._path.exists() and self._path.samefile(name):
            Path(name).unlink()
        else:
            self._path = Path(name)
        with os.fdopen(descriptor, "wb", closefd=False) as file:
            file.writelines(records)

    @staticmethod
    def pack(truth: Truth) -> bytes:
        return pickle.dumps(truth)

    def __getitem__(self, index: int) -> Truth:
        start, end = self._offsets[index : index + 2]
        if self._path is None:
            return pickle.loads(self._inline[start:end])
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            if os.path.samestat(os.fstat(file.fileno()), self._identity):
                file.seek(start)
                return pickle.loads(file.read(end - start))
        raise DataError(
            f"{self._path}: the temporary copy of the annotations was deleted; set TMPDIR to a folder that is not "
            "cleaned automatically, and run the command again."
        )


def _discard(descriptor: int, path: Path) -> None:
    os.close(descriptor)
    path.unlink(missing_ok=True)
