"""Listing the files in and beside a data set, and opening them, compressed or not."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from readers.files import is_leftover, natural_key

_MAX_DEPTH = 3
_MAX_FOLDERS = 100
_MAX_OF_A_KIND = 200  # more text files than this in one folder are samples, not side files
_UNPACKERS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".names", ".list", ".lst", ".bundle")

UNPACKING_ERRORS = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)
DOCUMENTATION = re.compile(
    r"(?i)readme|licen[cs]e|copying|citation|^_?(?:about|notes?|todo)(?![a-z])|\.(?:md|rst|pdf|html?)$"
)


def glance(folder: Path) -> tuple[list[str], list[str]]:
    """As `list_folder`, but unsorted, and empty if it cannot be listed: a reader that needs the folder reports that."""
    _, folders, files = next(os.walk(folder), ("", [], []))
    return [name for name in folders if not is_leftover(name)], [name for name in files if not is_leftover(name)]


def files_around(folder: Path, is_whole_data: bool) -> dict[str, list[str]]:
    """File names by sub-folder, nearest first. If only a file of the folder is the data, no sub-folder is entered."""
    found: dict[str, list[str]] = {}
    waiting = deque([""])
    while waiting and len(found) < _MAX_FOLDERS:
        inner = waiting.popleft()
        folders, found[inner] = glance(folder / inner)
        if is_whole_data and inner.count("/") < _MAX_DEPTH:
            waiting += [f"{inner}{name}/" for name in sorted(folders, key=natural_key)]
    return found


def text_files(folder: Path, files: Mapping[str, list[str]]) -> Iterator[Path]:
    """Those of `files_around` that could be a list or a table about the samples."""
    for inner, names in files.items():
        texts = [name for name in names if name.lower().endswith((*_TEXT_SUFFIXES, *_UNPACKERS))]
        texts = [name for name in without_packed_copies(texts) if unpacked(name).lower().endswith(_TEXT_SUFFIXES)]
        if len(texts) <= _MAX_OF_A_KIND:
            yield from (folder / inner / n for n in sorted(texts, key=natural_key) if not DOCUMENTATION.search(n))


def unpacked(name: str) -> str:
    """What a compressed file would be called: train.csv for train.csv.gz."""
    stem, dot, suffix = name.rpartition(".")
    return stem if f"{dot}{suffix.lower()}" in _UNPACKERS else name


def suffix_of(path: str | Path) -> str:
    """In lower case, and of the content if the file is compressed."""
    return Path(unpacked(os.fspath(path))).suffix.lower()


def without_packed_copies(names: Collection[str]) -> list[str]:
    """A download is often kept beside what was unpacked from it."""
    present = set(names)
    return [name for name in names if unpacked(name) == name or unpacked(name) not in present]


def open_unpacked(path: Path) -> io.BufferedIOBase:
    unpack = _UNPACKERS.get(path.suffix.lower())
    return unpack(path) if unpack else path.open("rb")


def peek(path: Path, num_bytes: int = 1 << 14) -> bytes:
    """The start of a file, to tell what it is; UTF-16 loses its NUL bytes. Empty if it is no readable file."""
    if not path.is_file():
        return b""
    try:
        with open_unpacked(path) as file:
            return file.read(num_bytes).replace(b"\0", b"")
    except (OSError, *UNPACKING_ERRORS):
        return b""  # so it is not chosen, and is then listed as not read


def collapse(names: Iterable[str]) -> list[str]:
    """Paths for a message, with many of one folder and suffix as `images/*.jpg (120)`."""
    kinds: dict[tuple[str, str], list[str]] = {}
    for name in names:
        inner, slash, base = name.rpartition("/")
        kinds.setdefault((inner + slash, base.rpartition(".")[2] if "." in base else ""), []).append(name)
    shown = []
    for (inner, suffix), own in kinds.items():
        is_bulk = len(own) > (20 if f".{suffix}" in _TEXT_SUFFIXES else 3)
        shown += [f"{inner}*{'.' if suffix else ''}{suffix} ({len(own):,})"] if is_bulk else own
    return sorted(shown, key=lambda name: (bool(DOCUMENTATION.search(name)), "*" in name, natural_key(name)))
