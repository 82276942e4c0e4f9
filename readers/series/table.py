"""A delimited text file as named columns of text: its separator, its header, and rows of one width."""

import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from readers.errors import DataError, nearest, some
from readers.files import canonical
from readers.findings import Findings
from readers.reading import Reading
from readers.series.dates import looks_like_time
from readers.series.numbers import MISSING, looks_like_number
from readers.series.settings import SeriesDataConfig
from readers.series.wide import SERIES, SET_ROWS, dated_header, to_long_format
from readers.text.lines import read_lines
from readers.text.rows import QuoteError, Row, find_separator, is_numbered, join_quoted, split_line, split_records

_SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
_SAMPLE_LINES = 400
_CHUNK_CELLS = 1 << 18
_MAX_LISTED = 30
_MAX_LEVELS = 4  # rows of a header


def folded(name: str) -> str:
    return " ".join(canonical(name).casefold().split())


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    separator: str
    lines: np.ndarray
    is_blank: np.ndarray
    # A column is a few long strings, which take no more room than the file.
    chunks: list[list[str]]
    series_column: str | None = None  # if each row of the file was a series

    def cells(self, name: str, limit: int | None = None) -> list[str]:
        chunks = self.chunks[self.names.index(name)]
        return list(itertools.islice((cell for chunk in chunks for cell in chunk.split("\0")), limit))

    def place(self, row: int, name: str) -> str:
        return f"{self.source}, line {self.lines[row]}, column {name}"

    def find(self, wanted: Iterable[str], setting: str) -> list[str]:
        """The columns that a setting names, in any letter case. `a,b` is two, unless a column is called that."""
        found = []
        for name in wanted:
            matches = [name] if name in self.names else [own for own in self.names if folded(own) == folded(name)]
            if not matches and "," in name:
                found += self.find(filter(None, map(str.strip, name.split(","))), setting)
            elif len(matches) == 1:
                found += matches
            else:
                guess = nearest(folded(name), map(folded, self.names))
                hint = next((f" (did you mean {own}?)" for own in self.names if folded(own) == guess), "")
                raise DataError(
                    f"{self.source}: has no column {name!r}{hint}, only {some(self.names, _MAX_LISTED)}; "
                    f"correct the header or {setting}."
                )
        return list(dict.fromkeys(found))


def read_table(path: Path, reading: Reading[SeriesDataConfig], findings: Findings) -> Table:
    return parse_table(str(path), read_lines(path, reading, findings), reading)


def parse_table(source: str, lines: Iterator[str], reading: Reading[SeriesDataConfig]) -> Table:
    config = reading.config
    head = list(join_quoted(itertools.islice(lines, _SAMPLE_LINES + (config.header_line or 0))))
    separator = _SEPARATORS.get(config.separator or "") or _separator(head[max((config.header_line or 0) - 1, 0) :])
    sample = [Row(number, split_line(line, separator)) for number, line in enumerate(head, 1) if line.strip()]
    header, first = _header(source, sample, config)
    titles = header[1] if header else [""] * _usual_width(cells for _, cells in sample)
    if header is None:
        reading.note("No header, so the columns are called column_1, column_2, ... (data.header_line).")
    elif header.line != sample[0].line:
        reading.note(f"The header is on line {header[0]} (data.header_line).")
    if header and (below := [row.line for row in sample if header.line < row.line < first and any(row.fields)]):
        reading.note(f"Skipped these lines under the header, which hold no values: {some(below)}.")
    rows = _rows(source, itertools.chain(head[first - 1 :], lines), separator, first)
    if config.series_in == "rows":
        return replace(_collect(source, *to_long_format(titles, rows, config), separator), series_column=SERIES)
    return _collect(source, titles, rows, separator)


def _header(source: str, sample: list[Row], config: SeriesDataConfig) -> tuple[Row | None, int]:
    """The header, and the line on which the data starts."""
    is_open = config.series_in == "rows" or (config.series_in == "auto" and not config.has_first_rules)
    if is_open and (dated := dated_header(sample)):
        if config.series_in == "auto":
            dates = some([cell for cell in dated.fields if cell][-3:])
            raise DataError(f"{source}, line {dated.line}: the column names are times ({dates}); {SET_ROWS}.")
        return dated, dated.line + 1
    if config.header_line is None:
        header, first = _find_header(source, sample)
        return header and _with_levels(header, [row for row in sample if row.line < first], config), first
    header = next((row for row in sample if row.line == config.header_line), None)
    if header is None and config.header_line:
        raise DataError(f"{source}, line {config.header_line}: is blank or absent; correct data.header_line.")
    below = [row for row in sample if header and row.line > header.line][:_MAX_LEVELS]
    wordy = list(itertools.takewhile(_has_only_words, below))
    return header, (wordy[-1].line if 0 < len(wordy) < len(below) else config.header_line) + 1


def _has_only_words(row: Row) -> bool:
    return not any(map(_is_value, row.fields)) and any(cell.lower() not in MISSING for cell in row.fields)


def _with_levels(header: Row, above: list[Row], config: SeriesDataConfig) -> Row:
    """A header of several rows, as pandas and yfinance write it: the rows that tell the columns apart are joined."""
    rows = [row for row in above if len(row.fields) == len(header.fields) > 1]
    levels = [row for row in rows if all(row.fields[1:])]
    index = next((row.fields[0] for row in rows[-1:] if not any(row.fields[1:])), "")
    is_repeated = len(set(header.fields)) < len(header.fields)
    if len(levels) < 2 or not (is_repeated or (index and not config.has_first_rules)):
        return header
    telling = [row.fields for row in levels if len(set(row.fields[1:])) > 1] or [levels[0].fields]
    names = [" ".join(cells) for cells in zip(*telling, strict=True)]
    return Row(levels[0].line, [index or header.fields[0], *names[1:]])


def _usual_width(rows: Iterable[list[str]]) -> int:
    widths = Counter(len(cells) for cells in rows if any(cells))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _num_agreeing(rows: list[list[str]]) -> int:
    width = _usual_width(rows)
    return sum(len(cells) == width for cells in rows) if width > 1 else 0


def _separator(lines: Sequence[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    if not filled:
        return "\t"
    best = find_separator(filled, fitness=_num_agreeing)
    is_one_column = not re.search(r"[,;|\t]", filled[0])
    if best == "," and is_one_column and all(looks_like_number(line) for line in filled[1:] if "," in line):
        return best if any('"' in line for line in filled) else "\t"  # the commas are inside the numbers
    if best is None and not looks_like_number(filled[-1].strip()):
        best = find_separator(filled, " ", _num_agreeing)
    return best or ","


def _is_value(cell: str) -> bool:
    return looks_like_number(cell) or looks_like_time(cell)


def _find_header(source: str, sample: list[Row]) -> tuple[Row | None, int]:
    """The header, which is the wordiest row above the first values, and the line on which the data starts."""
    sample = [row for row in sample if any(row[1])]
    width = _usual_width(cells for _, cells in sample)
    body = [cells for _, cells in sample[len(sample) // 2 :] if len(cells) == width][:40]
    key = next((at for at in range(width) if 2 * sum(_is_value(cells[at]) for cells in body) > len(body)), None)
    if key is None:
        key = next((at for at in range(width) if any(_is_value(cells[at]) for cells in body)), None)

    def is_data(cells: list[str]) -> bool:
        num_filled = sum(map(bool, cells))
        if (
            key is None
            or len(cells) <= key
            or num_filled < min(width, 2)
            or is_numbered(cells, 2)
            or cells[0].startswith("#")
        ):
            return False
        return _is_value(cells[key]) or (bool(cells[key]) and cells[key].lower() in MISSING)

    start = next((at for at, (_, cells) in enumerate(sample) if is_data(cells)), None)
    if start is None:
        found = some(sample[0][1], _MAX_LISTED)[:200] if sample else "only separators"
        raise DataError(
            f"{source}: found no rows of numbers under {found}; "
            "give a table with a row for each time, or set data.separator and data.header_line."
        )

    def wordiness(at: int) -> tuple[bool, int, int]:
        cells = sample[at][1]
        return len(cells) == width, sum(bool(cell) and not _is_value(cell) for cell in cells), at

    above = [at for at in range(start) if len(sample[at][1]) > 1 or width == 1 or not sample[at][1][0].startswith("#")]
    if not above:
        return None, sample[start][0]
    at = max(above, key=wordiness)
    if width > 1 and len(sample[at][1]) == 1:
        return None, sample[start][0]  # only a title
    line, titles = sample[at]
    # A row of units may follow the header. Anything with a value in it is data, to be read or rejected.
    first = next(number for number, cells in sample[at + 1 :] if is_data(cells) or any(map(_is_value, cells)))
    return Row(line, [re.sub(r"^#\s+", "", titles[0]), *titles[1:]]), first


def _rows(source: str, lines: Iterable[str], separator: str, first: int) -> Iterator[Row]:
    if separator != " ":
        padding = re.compile(f'" +(?={re.escape(separator)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    try:
        yield from split_records(lines, separator, first)
    except QuoteError as error:
        raise DataError(
            f"{source}, line {error.line}: a quotation mark is out of place or the file is cut off ({error}); "
            "correct it."
        ) from None


def _names(source: str, titles: list[str]) -> list[str]:
    names = [" ".join(title.split()) or f"column_{at}" for at, title in enumerate(titles, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{source}: {some(repeated)} is repeated in the header {some(names, _MAX_LISTED)}; rename one.")
    return names


def _collect(source: str, titles: list[str], rows: Iterable[Row], separator: str) -> Table:
    names = _names(source, titles)
    width = len(titles)
    needed = max((at for at, title in enumerate(titles, 1) if title), default=width)  # a separator may end each line
    chunks: list[list[str]] = [[] for _ in names]
    lines = array("q")
    is_blank = array("b")
    pending: list[list[str]] = []
    blanks: list[int] = []

    def flush() -> None:
        for chunk, cells in zip(chunks, zip(*pending, strict=True), strict=False):
            chunk.append("\0".join(cells))
        pending.clear()

    def add(line: int, cells: list[str]) -> None:
        lines.append(line)
        is_blank.append(not any(cells))
        pending.append(cells)
        if len(pending) * width >= _CHUNK_CELLS:
            flush()

    for line, cells in rows:
        if not any(cells):
            # Between rows of values, a row of empty cells is a row of missing ones.
            if lines and max(len(cells), 1) == width:
                blanks.append(line)
            continue
        if len(cells) == 1 < width and cells[0].startswith("#"):
            continue
        if len(cells) < needed or any(cells[width:]):
            raise DataError(
                f"{source}, line {line}: has {len(cells)} cells, but the table has {width} columns: "
                f"{some(names, _MAX_LISTED)}; correct the line, or set data.separator or data.header_line."
            )
        if cells == titles and not all(map(_is_value, cells)):
            raise DataError(f"{source}, line {line}: repeats the header {some(names, _MAX_LISTED)}; remove the line.")
        for blank in blanks:
            add(blank, [""] * width)
        blanks.clear()
        add(line, cells if len(cells) == width else (cells + [""] * width)[:width])
    flush()
    if not lines:
        raise DataError(f"{source}: has no rows under the header {some(names, _MAX_LISTED)}; export it again.")
    return Table(source, names, separator, np.array(lines), np.array(is_blank, bool), chunks)
