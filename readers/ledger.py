"""The ledger: a run's record of each file's scan result, so that the run can resume after a file is lost.

While a ledger is open, a lost file is listed and scanned from that record. A reader then builds the same splits,
in the same order and with the same fingerprints. Only loading that sample fails, and the run skips it.
"""

import gzip
import io
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

Item = tuple[str, ...]  # the files that are checked together, such as an image and its mask
Row = tuple[str, Sequence[str], Any]  # the probe, the item's paths from the data's root, and the result
ENTRY_MARK = "::"  # between a file and the name of an entry in it
HDF5_SUFFIXES = (".h5", ".hdf5")
EMBEDDED_IMAGE = f"{ENTRY_MARK}imageData"  # after the path of a LabelMe file, for the image that it holds

_OPEN: ContextVar["Ledger | None"] = ContextVar("ledger", default=None)


def split_location(location: str) -> tuple[str, str]:
    """The file, and the entry in it if it is an HDF5 file of many samples or a LabelMe file."""
    file, _, entry = location.partition(ENTRY_MARK)
    has_entries = file.lower().endswith(HDF5_SUFFIXES) or location.endswith(EMBEDDED_IMAGE)
    return (file, entry) if has_entries else (location, "")


def is_skip(result: str) -> bool:
    """Whether a probe's result, as JSON text, skips the file."""
    return '"skip": ' in result


def read_rows(path: Path) -> Iterator[Row]:
    with gzip.open(path) as file:
        for line in file:
            probe, names, result = json.loads(line)
            yield probe, names, result


class Ledger:
    """`earlier()` gives an earlier ledger's rows.

    A file is lost if it is missing or unusable; or if its content has changed and it is among `suspects`, which by
    default are all the files of those rows.
    """

    def __init__(
        self, data: Path, earlier: Callable[[], Iterable[Row]] = tuple, suspects: Collection[str] | None = None
    ) -> None:
        self._root = f"{data.parent if data.is_file() else data}{os.sep}"
        self._earlier: dict[tuple[str, Item], str] = {}  # results by probe and item
        self._suspects = None if suspects is None else set(suspects)
        self._buffer = io.BytesIO()
        self._writer = gzip.GzipFile(fileobj=self._buffer, mode="wb", compresslevel=1, mtime=0)
        self.absent: dict[Path, dict[str, bool]] = {}  # folder -> name -> whether that is a folder
        self.used: list[Row] = []  # the earlier rows that replaced the results of lost files
        self.lost: dict[Path, str] = {}  # those files, each with a message
        for probe, names, result in earlier():
            item = tuple(os.path.join(self._root, name) for name in names)  # noqa: PTH118
            self._earlier[probe, item] = json.dumps(result)
            for path in item:
                if ENTRY_MARK not in path and not os.path.exists(path):  # noqa: PTH110 (a Path for each is slow)
                    self._note_absent(Path(os.path.normpath(path)), is_folder=False)

    def _names(self, item: Item) -> list[str]:
        return [path.removeprefix(self._root) for path in item]

    def _note_absent(self, path: Path, is_folder: bool) -> None:
        self.absent.setdefault(path.parent, {})[path.name] = is_folder
        if path.parent != path and not path.parent.exists():
            self._note_absent(path.parent, is_folder=True)

    def stand_ins(self, probe: str, items: Sequence[Item], results: Sequence[str]) -> dict[int, str]:
        """The earlier results of the items that are lost, by position."""
        found = {}
        for index, (item, result) in enumerate(zip(items, results, strict=True)):
            earlier = self._earlier.get((probe, item), result)
            if earlier != result and (is_skip(result) or self._suspects is None or not self._suspects.isdisjoint(item)):
                found[index] = earlier
                self.used.append((probe, self._names(item), json.loads(earlier)))
                cause = json.loads(result)["skip"] if is_skip(result) else "changed since the run checked it"
                self.lost |= dict.fromkeys((Path(os.path.normpath(p)) for p in item), f"{' or '.join(item)}: {cause}")
        return found

    def record(self, probe: str, items: Sequence[Item], results: Sequence[str]) -> None:
        for item, result in zip(items, results, strict=True):
            if not is_skip(result):
                self._writer.write(f'["{probe}", {json.dumps(self._names(item))}, {result}]\n'.encode())

    def content(self) -> bytes:
        """For `read_rows`. Nothing can be recorded after this."""
        self._writer.close()
        self._earlier.clear()
        return self._buffer.getvalue()

    @contextmanager
    def opened(self) -> Iterator[None]:
        token = _OPEN.set(self)
        try:
            yield
        finally:
            _OPEN.reset(token)


def open_ledger() -> Ledger | None:
    return _OPEN.get()


def absent_entries(folder: Path) -> dict[str, bool]:
    """The lost files and folders that were in a folder, and whether each was a folder."""
    ledger = _OPEN.get()
    return ledger.absent.get(Path(os.path.normpath(folder)), {}) if ledger and ledger.absent else {}
