"""Bytes to text, for every list, table, corpus and config. chardet detects the encoding."""

import codecs
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import AnyStr

import chardet

from readers.errors import DataError, unreadable
from readers.reading import Reading
from readers.settings import MAX_FILE_BYTES, DataConfig
from readers.side_files import UNPACKING_ERRORS, open_unpacked

CHUNK_BYTES = 1 << 20
SET_ENCODING = "save it as UTF-8 or set data.encoding"

_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # as chardet names text with a byte-order mark
_LEGACY = ("gb18030", "cp1252")
_ENCODINGS = ("ascii", "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", *_MARKED, *_LEGACY)
_SAMPLE_BYTES = 1 << 16
# High bytes, with a letter to each side. The second half of a GB18030 character may be ASCII, from "0" on.
_WORD = re.compile(rb"[A-Za-z]?(?:[\x80-\xff][0-\xff]?[A-Za-z]?)+")
_QUOTED_CHARS = 40  # to each side of the first one that is not ASCII
_IMPOSTORS = (
    (rb"PK\x03\x04", "a zip archive or spreadsheet"),
    (rb"\x1f\x8b", "a gzip archive"),
    (rb".{4}ftyp(?:isom|iso[2-6]|mp4[12]|avc1|qt  |M4V |3gp)|RIFF.{4}AVI |\x1aE\xdf\xa3|FLV\x01", "a video"),
    (rb"PAR1\x15|ARROW1\0", "a Parquet or Arrow table"),
    (rb"SQLite format 3", "an SQLite database"),
    (rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|.{257}ustar", "an archive"),
    (rb"\xd0\xcf\x11\xe0", "an Office document"),
    (rb"%PDF-", "a PDF document"),
    (rb"\x89PNG|\xff\xd8\xff", "an image"),
    (rb"(?:\xef\xbb\xbf)?\s*<(?i:!doctype html|html[\s>]|head>|body[\s>])", "a web page"),
    (rb"version https://git-lfs", "a Git LFS pointer"),
)
_log = logging.getLogger(__name__)


def impostor(head: bytes) -> str | None:
    """What a file really is, if its first bytes show that it is not data, such as 'a web page'."""
    return next((what for pattern, what in _IMPOSTORS if re.match(pattern, head, re.DOTALL)), None)


def until_long_line(pieces: Iterator[AnyStr], max_line_bytes: int | None) -> Iterator[AnyStr]:
    """Stop reading ahead inside a line that is already too long to be accepted."""
    unbroken = 0
    for piece in pieces:
        yield piece
        is_broken = ("\n" in piece or "\r" in piece) if isinstance(piece, str) else (b"\n" in piece or b"\r" in piece)
        unbroken = 0 if is_broken else unbroken + len(piece)
        if max_line_bytes and unbroken > max_line_bytes:
            return


class TextFile:
    """Text of any size, read in pieces. A byte-order mark overrides `declared`, which overrides detection.

    A file named .gz, .bz2 or .xz is unpacked as it is read, up to `max_bytes`.
    """

    def __init__(
        self,
        path: Path,
        declared: str | None = None,
        remedy: str = SET_ENCODING,
        max_line_bytes: int | None = None,
        max_bytes: int | None = None,
    ) -> None:
        self.path = path
        self._max_bytes = max_bytes
        self._remedy = remedy
        self._head = next(self._read(), b"")
        if what := impostor(self._head[:512]):
            remedy = "add .gz to its name" if "gzip" in what else "download, unpack or export it as text"
            raise DataError(f"{path}: starts like {what}, not like text; {remedy}.")
        sample = self._head[:_SAMPLE_BYTES] if declared else self._sample(max_line_bytes)
        found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
        if declared and found not in _MARKED:
            self.encoding = declared
        elif found in (None, "ascii"):  # None is for control characters, which UTF-8 text may hold
            self.encoding = "utf-8"
        else:
            self.encoding = found
        self._is_guessed = not declared and found in _LEGACY

    def warning(self) -> str | None:
        """A warning if a legacy encoding was guessed, since damaged text may fit one too. It quotes a decoded line."""
        if not self._is_guessed:
            return None
        line = 1
        for text in self.pieces():
            if match := re.search(r"[^\x00-\x7f]", text):
                at = match.start()
                line += text.count("\n", 0, at)
                before = re.split("[\r\n]", text[max(at - _QUOTED_CHARS, 0) : at])[-1]
                after = re.split("[\r\n]", text[at : at + _QUOTED_CHARS])[0]
                return (
                    f"{self.path.name} is not Unicode and was read as {self.encoding}, which gives {before + after!r} "
                    f"on line {line}; if that is wrong, {self._remedy}."
                )
            line += text.count("\n")
        return None

    def pieces(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)()
        chunks = self._chunks()
        line = 1
        has_text = False
        while True:
            chunk = next(chunks, b"")
            state = decoder.getstate()
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeError as error:
                decoder.setstate(state)
                raise self._undecodable(line, decoder, chunk) from error
            if (position := text.find("\0")) >= 0:
                line += text.count("\n", 0, position)
                raise self._error(line, "found a NUL byte, so this is binary data or UTF-16 without a byte-order mark")
            has_text = has_text or bool(text.strip())
            if not chunk:
                break
            yield text
            line += text.count("\n")
        if not has_text:
            raise DataError(f"{self.path}: the file is empty; write or download it again.")
        yield text

    def content(self) -> str:
        return "".join(self.pieces()).removeprefix("\ufeff")

    def _read(self) -> Iterator[bytes]:
        size = 0
        try:
            with open_unpacked(self.path) as file:
                while chunk := file.read(CHUNK_BYTES):
                    if self._max_bytes and (size := size + len(chunk)) > self._max_bytes:
                        raise DataError(
                            f"{self.path}: unpacks to over {self._max_bytes:,} bytes; is it the right file?"
                        )
                    yield chunk
        except (OSError, *UNPACKING_ERRORS) as error:
            if not isinstance(error, OSError) or error.errno is None:
                raise DataError(
                    f"{self.path}: cannot be unpacked ({error}); download it again, or if it is plain text, take "
                    f"{self.path.suffix} off its name."
                ) from error
            raise unreadable(self.path, error) from error

    def _chunks(self) -> Iterator[bytes]:
        """A small file is opened only once."""
        return iter([self._head]) if len(self._head) < CHUNK_BYTES else self._read()

    def _sample(self, max_line_bytes: int | None) -> bytes:
        """Each word that is not ASCII, once.

        Long runs of ASCII would drown a few Chinese names, and chardet takes two names repeated for Western text.
        """
        if b"\0" in self._head or self._head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return self._head[:_SAMPLE_BYTES]  # cutting bytes out of UTF-16 or UTF-32 would put it out of step
        sample = b""
        for chunk in until_long_line(self._chunks(), max_line_bytes):
            rest = chunk[:1] if chunk.isascii() else chunk  # one byte may finish the last word
            sample = b"\n".join(dict.fromkeys(_WORD.findall(sample + rest)))
            if len(sample) >= _SAMPLE_BYTES:
                break
        return sample[:_SAMPLE_BYTES]

    def _undecodable(self, line: int, decoder: codecs.IncrementalDecoder, chunk: bytes) -> DataError:
        """Goes through the chunk again, byte by byte, to find the line."""
        for position in range(len(chunk)):
            try:
                line += decoder.decode(chunk[position : position + 1]).count("\n")
            except UnicodeError:
                found = chunk[max(position - 1, 0) : position + 3].hex(" ")
                return self._error(line, f"the file is not {self.encoding} text (bytes {found})")
        return self._error(line, f"the file is cut off inside a character or is not {self.encoding}")

    def _error(self, line: int, cause: str) -> DataError:
        return DataError(f"{self.path}, line {line}: {cause}; {self._remedy}.")


def _check_size(path: Path, max_bytes: int, remedy: str = "is it the right file?") -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise unreadable(path, error) from error
    if size > max_bytes:
        raise DataError(f"{path}: {size:,} bytes is over the limit of {max_bytes:,}; {remedy}")


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """A whole file that is no part of a data set, such as a config. A guessed encoding is logged."""
    _check_size(path, max_bytes)
    file = TextFile(path, remedy="save it as UTF-8", max_bytes=max_bytes)
    if warning := file.warning():
        _log.warning("%s", warning)
    return file.content()


def open_text(
    path: Path, reading: Reading[DataConfig], is_streamed: bool = False, max_line_bytes: int | None = None
) -> TextFile:
    """A file of a data set, under its settings. One that `is_streamed` may have any size."""
    if limit := getattr(reading.config, "max_file_bytes", None):  # only kinds of data with large files have the setting
        _check_size(path, limit, "if it is the right file, raise data.max_file_bytes.")
    elif not is_streamed:
        _check_size(path, limit := MAX_FILE_BYTES)
    reading.use([path])
    file = TextFile(path, reading.config.encoding, max_line_bytes=max_line_bytes, max_bytes=limit)
    if warning := file.warning():
        reading.warn(warning)
    return file
