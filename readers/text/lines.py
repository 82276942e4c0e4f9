"""The lines of a text file of any size. Unlike with `str.splitlines`, a Unicode separator starts none."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.settings import DataConfig
from readers.text.decoding import TextFile, open_text, until_long_line
from readers.text.rows import join_quoted

# All that `str.splitlines` breaks at, besides the line feed.
_SEPARATORS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_LOOKS_LIKE_A_FILE = re.compile(r"\S*[^\s.]\.(?:[a-z]{2,3}|jsonl?)")
_log = logging.getLogger(__name__)


def load_lines(path: Path, reading: Reading[DataConfig]) -> list[str]:
    """The lines of a list or a small table, as they are written, but with each quoted cell on one line."""
    limit = reading.config.max_line_bytes
    return list(join_quoted(split_lines(open_text(path, reading, max_line_bytes=limit), limit)))


def read_lines(path: Path, reading: Reading[DataConfig], findings: Findings) -> Iterator[str]:
    """Stream a corpus or a large table. A line separator inside a line becomes a space, counted in `findings`."""
    limit = reading.config.max_line_bytes
    lines = split_lines(open_text(path, reading, is_streamed=True, max_line_bytes=limit), limit)
    for number, written in enumerate(lines, 1):
        line, num_separators = _SEPARATORS.subn(" ", written)
        if num_separators:
            findings.repair("line separator inside a line became a space", f"{path.name} line {number}")
        yield line


def read_input_lines(path: Path, config: DataConfig) -> list[str]:
    """The lines of a file given to `predict`. That command has no data report, so the findings are logged."""
    reading = Reading(config)
    findings = Findings()
    lines = list(read_lines(path, reading, findings))
    log_findings(reading, findings)
    return lines


def log_findings(reading: Reading[DataConfig], findings: Findings) -> None:
    for note in (*reading.notes, *findings.lines()):
        _log.warning("%s", note)


def is_input_file(given: str | os.PathLike[str]) -> bool:
    """Whether an input of `predict` is a file, and not the text itself. A missing file's name is an error."""
    name = os.fspath(given)
    # Unlike Path, os.path takes a text that is too long to be a name.
    if os.path.isfile(name):  # noqa: PTH113
        return True
    is_folder = os.path.isdir(name) and name.strip(".") != ""  # noqa: PTH112
    if is_folder or not isinstance(given, str) or _LOOKS_LIKE_A_FILE.fullmatch(name):
        raise DataError(
            f"{name}: {'is a folder' if is_folder else 'no such file'}; give a text file, "
            "or add a space at the end if this is the sentence itself."
        )
    return False


def split_lines(file: TextFile, max_bytes: int) -> Iterator[str]:
    """Every line without its end, blank ones too, so that the n-th is line n and parallel files stay aligned.

    Carriage returns end lines only in a file without a line feed.
    """
    end = "\n" if any("\n" in text for text in until_long_line(file.pieces(), max_bytes)) else "\r"
    number = 1

    def checked(line: str) -> str:
        if 4 * len(line) > max_bytes and len(line.encode("utf-8", "surrogatepass")) > max_bytes:
            raise DataError(
                f"{file.path}, line {number}: the line is over {max_bytes:,} bytes long; "
                "break it up or raise data.max_line_bytes."
            )
        # Files that were joined keep their byte-order marks, at the start of any line.
        return line.removeprefix("\ufeff").rstrip("\r")

    rest = ""
    for text in file.pieces():
        *lines, rest = (rest + text).split(end)
        for line in lines:
            yield checked(line)
            number += 1
        checked(rest)
    if rest:
        yield checked(rest)
