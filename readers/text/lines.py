"""The lines of a corpus of any size, by the rules of `readers.text`, a megabyte at a time."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from readers.errors import DataError, unreadable
from readers.findings import Findings
from readers.settings import DataConfig
from readers.text.decoding import (
    SET_ENCODING,
    empty_file,
    guess_legacy,
    long_line,
    marked_encoding,
    nul_byte,
    refuse_impostor,
)

CHUNK_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 20  # of lines that are not ASCII, to tell the encoding by
# All that `str.splitlines` breaks at, besides the line feed.
_SEPARATORS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def read_lines(path: Path, config: DataConfig, findings: Findings, detected: list[str]) -> Iterator[str]:
    """Every line without its end, blank ones too, so that the n-th is line n and parallel files stay aligned.

    A separator inside a line becomes a space, counted in `findings`. A guessed encoding is told in `detected`.
    """
    encoding = _find_encoding(path, config, detected)
    has_text = False
    for number, raw in enumerate(_split(path, encoding, config.max_line_bytes), 1):
        if "\0" in raw:
            raise nul_byte(path, number)
        # Files that were joined keep their byte-order marks, at the start of any line.
        line, num_separators = _SEPARATORS.subn(" ", raw.removeprefix("\ufeff").rstrip("\r"))
        if num_separators:
            findings.repair("line separator inside a line became a space", f"{path.name} line {number}")
        has_text = has_text or bool(line.strip())
        yield line
    if not has_text:
        raise empty_file(path)


def _chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise unreadable(path, error) from error


def _find_encoding(path: Path, config: DataConfig, detected: list[str]) -> str:
    """Bytes that fit no encoding are left to be refused as UTF-8, at their line."""
    head = next(_chunks(path), b"")[:512]
    refuse_impostor(path, head)
    if known := marked_encoding(head) or config.encoding:
        return known
    sample = _foreign_lines(path, config.max_line_bytes)
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        if (text := guess_legacy(sample)) and text.guessed_encoding:
            text.tell_encoding(path, detected)
            return text.guessed_encoding
    return "utf-8"


def _foreign_lines(path: Path, max_line_bytes: int) -> bytes:
    """The first whole lines that are not ASCII."""
    sample, rest = bytearray(), b""
    for chunk in _chunks(path):
        *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
        sample += b"".join(line + b"\n" for line in lines if not line.isascii())
        if len(sample) >= _SAMPLE_BYTES:
            return bytes(sample)
        if len(rest) > _SAMPLE_BYTES:
            if not rest.isascii() or len(rest) > max_line_bytes:
                break
            rest = b""
    return bytes(sample + rest)


def _decoded(path: Path, encoding: str) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    chunks = _chunks(path)
    while True:
        chunk, state = next(chunks, b""), decoder.getstate()
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            decoder.setstate(state)
            raise _undecodable(path, encoding, line, decoder, chunk) from error
        yield text
        line += text.count("\n")
        if not chunk:
            return


def _undecodable(path: Path, encoding: str, line: int, decoder: codecs.IncrementalDecoder, chunk: bytes) -> DataError:
    """Goes through the chunk again, byte by byte, to find the line."""
    for position in range(len(chunk)):
        try:
            line += decoder.decode(chunk[position : position + 1]).count("\n")
        except UnicodeError:
            found = chunk[max(position - 1, 0) : position + 3].hex(" ")
            return DataError(f"{path}, line {line}: the file is not {encoding} text (bytes {found}); {SET_ENCODING}.")
    return DataError(
        f"{path}, line {line}: the file is cut off inside a character or is not {encoding}; {SET_ENCODING}."
    )


def _split(path: Path, encoding: str, max_bytes: int) -> Iterator[str]:
    """Carriage returns end lines only in a file without a line feed."""
    end = "\n" if any("\n" in text for text in _decoded(path, encoding)) else "\r"
    number, num_chars = 1, 0
    parts: list[str] = []

    def checked(line: str) -> str:
        if 4 * len(line) > max_bytes and len(line.encode("utf-8", "surrogatepass")) > max_bytes:
            raise long_line(path, number, max_bytes)
        return line

    for text in _decoded(path, encoding):
        *lines, rest = text.split(end)
        if lines:
            lines[0], parts, num_chars = "".join([*parts, lines[0]]), [], 0
        for line in lines:
            yield checked(line)
            number += 1
        parts.append(rest)
        if (num_chars := num_chars + len(rest)) > max_bytes:
            raise long_line(path, number, max_bytes)
    if num_chars:
        yield checked("".join(parts))
