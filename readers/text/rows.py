"""Delimited rows as people and spreadsheets write them: separators, quotes, blank rows and numbers."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from readers.errors import DataError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".tsv", ".csv", ".tab", *JSON_SUFFIXES)
SEPARATORS = "\t;|,"  # the rarer inside a field comes first
MAX_HEADER_LINES = 10
LABEL_HEADS = {"label", "labels", "class", "category", "target", "class_id", "class_name", "标签", "类别"}
ROW_NUMBER_HEADS = {"", "id", "index", "unnamed: 0"}

_SAMPLE_LINES = 50
_MAX_CELL_CHARS = 1 << 26
_MAX_CELL_LINES = 100  # for `join_quoted`
_OPENS_CELL = re.compile(r'(?:^|[\t,;|]) *"(?:[^"]|"")*$')
_CLOSES_CELL = re.compile(r'(?:[^"]|"")*" *(?:$|[\t,;|])')
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


class Row(NamedTuple):
    line: int  # on which it starts
    fields: list[str]


class QuoteError(ValueError):
    """A row's quotes do not close a field. The caller knows the file and the remedy."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def split_records(lines: Iterable[str], separator: str, first: int = 1, strict: bool = True) -> Iterator[Row]:
    """Rows whose quoted fields may span lines. A space stands for any white space. `first` numbers the first line."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=strict)
    line = first
    while True:
        limit = csv.field_size_limit(_MAX_CELL_CHARS)  # it can only be set for the whole process
        try:
            fields = next(reader, None)
        except csv.Error as error:
            raise QuoteError(line, str(error)) from None
        finally:
            csv.field_size_limit(limit)
        if fields is None:
            return
        yield Row(line, list(map(str.strip, fields)))
        line = first + reader.line_num


def join_quoted(lines: Iterable[str]) -> Iterator[str]:
    """A line break inside a quoted cell becomes a space. Blank lines follow its row, so lines keep their numbers."""
    rest = iter(lines)
    ahead: deque[str] = deque()
    while (line := ahead.popleft() if ahead else next(rest, None)) is not None:
        num_joined = 0
        while line.count('"') % 2 and _OPENS_CELL.search(line):
            ahead.extend(islice(rest, _MAX_CELL_LINES - len(ahead)))
            end = next((at for at, later in enumerate(ahead) if '"' in later.replace('""', "")), None)
            if end is None or not _CLOSES_CELL.match(ahead[end]):
                break
            line = " ".join([line, *(ahead.popleft() for _ in range(end + 1))])
            num_joined += end + 1
        yield line
        yield from [""] * num_joined


def split_line(line: str, separator: str) -> list[str]:
    """One line, which may be a title: quotes that make no sense are plain text."""
    if '"' in line:
        with suppress(QuoteError):
            return next(split_records([line], separator, strict=False)).fields
    return line.split() if separator == " " else [field.strip() for field in line.split(separator)]


def _most_have_several_fields(rows: list[list[str]]) -> bool:
    return 2 * sum(len(fields) > 1 for fields in rows) > len(rows)


def find_separator(
    lines: Sequence[str],
    candidates: str = SEPARATORS,
    fitness: Callable[[list[list[str]]], int] = _most_have_several_fields,
    split: Callable[[str, str], list[str]] = split_line,
) -> str | None:
    """The first candidate whose rows have the highest `fitness`, or None if that is 0 for all."""
    scores = {separator: fitness([split(line, separator) for line in lines]) for separator in candidates}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else None


def unquote(field: str) -> str:
    field = field.strip()
    if len(field) > 1 and field[0] == field[-1] and field[0] in "\"'":
        return field[1:-1].replace(field[0] * 2, field[0]).strip()
    return field


def without_empty_end(fields: list[str]) -> list[str]:
    while fields and not fields[-1]:
        fields.pop()
    return fields


def filled_lines(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines, without the blank ones. A spreadsheet writes a blank row as bare separators."""
    return ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip(' \t\r\xa0\u3000,;|"'))


def split_rows(lines: Sequence[str], fallback: str = " ") -> list[Row]:
    """A table of numbers, without blank lines and # comments. `fallback` separates if nothing else does."""
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip(' \t\xa0,;|"')[:1] not in ("", "#")]
    bare = [re.sub(r'"[^"]*"', "", line) for _, line in filled[:_SAMPLE_LINES]]
    separator = find_separator([line.strip() for line in bare]) or fallback
    # Where spaces separate the numbers, a tab is just more space, and a comma between digits is a decimal mark.
    is_spaced = 2 * sum(re.search(r"[^\s,;|] +[+-]?[0-9]", line) is not None for line in bare) > len(bare)
    has_list_commas = any(re.search(r"[^0-9],|,[^0-9]", line) for line in bare)
    if is_spaced and (separator == "\t" or (separator == "," and not has_list_commas)):
        separator = " "
    return [Row(number, without_empty_end(split_line(line, separator))) for number, line in filled]


def is_numbered(fields: Sequence[str], least: int) -> bool:
    """Whether a row is 0, 1, 2, ... with at least `least` fields, as pandas writes for unnamed columns."""
    filled = [field for field in fields if field]
    return len(filled) >= least and filled == list(map(str, range(len(filled))))


def number(text: str) -> float | None:
    """None if the text is no number, or could be two: 1,234 may have a decimal comma or a thousands mark."""
    if _DECIMAL_COMMA.fullmatch(text) and not _GROUPED.fullmatch(text):
        text = text.replace(",", ".")
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def numbers(source: Path, row: Row, fields: Sequence[str], expected: str) -> list[float]:
    values = [number(field) for field in fields]
    if None in values:
        raise DataError(
            f"{source}, line {row.line}: {fields[values.index(None)]!r} is not a plain number like 1234.5; "
            f"expected {expected}."
        )
    return [value for value in values if value is not None]


def without_heading(rows: list[Row]) -> list[Row]:
    """Without the header and title lines at the top, whose second field is no number."""
    is_data = (len(row.fields) > 1 and re.match(r"[+-]?\.?[0-9]", row.fields[1]) for row in rows[:5])
    return rows[next((index for index, found in enumerate(is_data) if found), 0) :]
