"""A split's annotations in one temporary file, from which each worker reads only the record that it needs.

The pickles pass only between a process and its own workers.
"""

import os
import pickle
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from readers.detection.truth import Truth
from readers.errors import DataError

_MAX_INLINE_BYTES = 1 << 20


class Store:
    """Small splits stay in memory. The file goes with the store that wrote it; copies only read."""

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
                f"{tempfile.gettempdir()}: cannot hold {self._offsets[-1]:,} bytes of checked annotations "
                f"({error.strerror}); free some space there or set TMPDIR."
            ) from error

    def _write(self, records: Sequence[bytes]) -> None:
        """Where the file can be reached by its descriptor, it loses its name at once, so a kill leaves nothing."""
        descriptor, name = tempfile.mkstemp(prefix="paddle-zoo-", suffix=".annotations")
        weakref.finalize(self, _discard, descriptor, Path(name))
        self._path, self._identity = Path(f"/proc/{os.getpid()}/fd/{descriptor}"), os.fstat(descriptor)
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
            f"{self._path}: the temporary copy of the annotations is gone; read the data again, with TMPDIR set "
            "to a folder that is not cleaned."
        )


def _discard(descriptor: int, path: Path) -> None:
    os.close(descriptor)
    path.unlink(missing_ok=True)
