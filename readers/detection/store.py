"""A split's annotations in one temporary file, from which each worker reads only the record that it needs.

The pickles pass only between a process and its own workers.
"""

import os
import pickle
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from readers.detection.truth import Truth
from readers.errors import DataError

_MAX_INLINE_BYTES = 1 << 20


class Store:
    """Small splits stay in memory. The file is removed with the store that wrote it; copies only read."""

    def __init__(self, records: Sequence[bytes]) -> None:
        self._offsets = np.cumsum([0, *map(len, records)], dtype=np.int64)
        self._inline, self._path = b"", None
        if self._offsets[-1] <= _MAX_INLINE_BYTES:
            self._inline = b"".join(records)
            return
        try:
            descriptor, name = tempfile.mkstemp(prefix="paddle-zoo-", suffix=".annotations")
            self._path = Path(name)
            weakref.finalize(self, self._path.unlink, missing_ok=True)
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(records)
        except OSError as error:
            raise DataError(
                f"{tempfile.gettempdir()}: cannot hold {self._offsets[-1]:,} bytes of checked annotations "
                f"({error.strerror}); free some space there or set TMPDIR."
            ) from error

    @staticmethod
    def pack(truth: Truth) -> bytes:
        return pickle.dumps(truth)

    def __getitem__(self, index: int) -> Truth:
        start, end = self._offsets[index : index + 2]
        if self._path is None:
            return pickle.loads(self._inline[start:end])
        try:
            with self._path.open("rb") as file:
                file.seek(start)
                return pickle.loads(file.read(end - start))
        except OSError as error:
            raise DataError(
                f"{self._path}: this run's copy of the annotations cannot be read ({error.strerror}); "
                "resume the run, with TMPDIR set to a folder that is not cleaned."
            ) from error
