"""A TSV, CSV or JSON Lines file as rows of equally many cells."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from readers.errors import DataError
from readers.findings import Findings
from readers.labelled_text.headers import find_header, is_column_name
from readers.labelled_text.settings import TextTableConfig
from readers.reading import Reading
from readers.side_files import suffix_of
from readers.text.json_files import parse_json, shown
from readers.text.lines import read_lines
from readers.text.rows import (
    JSON_SUFFIXES,
    QuoteError,
    Row,
    find_separator,
    split_line,
    split_records,
    without_empty_end,
)

_SAMPLE_LINES = 100
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_SEPARATOR_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}


@dataclass(frozen=True)
class Table:
    path: Path
    names: Sequence[str]  # of the columns. Without a header they are 1, 2 and so on
    has_header: bool
    rows: Sequence[Row]
    unit: str = "line"  # what `Row.line` counts
    nested: Mapping[int, int] = field(default_factory=dict)  # by column, the first record with a JSON list or object

    def column(self, index: int) -> list[str]:
        return [row.fields[index] for row in self.rows]


def read_table(path: Path, reading: Reading[TextTableConfig], findings: Findings, like: Sequence[str] = ()) -> Table:
    """`like` are the names of training's columns."""
    lines = list(read_lines(path, reading, findings))
    start = next(line for line in lines if line.strip()).lstrip()
    is_json = suffix_of(path) in JSON_SUFFIXES or start.startswith('{"')
    table = _from_json(path, lines, start) if is_json else _from_delimited(path, lines, reading, findings, like)
    if not table.rows:
        raise DataError(f"{path}: has no data rows; add some, or set data.header=false if its only row is data.")
    return table


def store_table(value: Any, folder: Path) -> Path:
    """Write data that was given from Python, as JSON Lines."""
    import pandas as pd

    path = folder / "texts.jsonl"
    try:
        frame = pd.DataFrame(value)
        if isinstance(frame.columns, pd.RangeIndex):
            frame = frame.set_axis(frame.columns + 1, axis=1)  # as the settings count them
        path.write_bytes(frame.to_json(orient="records", lines=True, double_precision=15).encode())
    except (ValueError, TypeError, OverflowError) as error:
        raise DataError(
            f"data is a {type(value).__name__} that cannot be read as a table ({error}); give a path, a DataFrame, or "
            "a list of rows."
        ) from error
    return path


def _json_records(path: Path, lines: Sequence[str], start: str) -> tuple[list[tuple[int, Any]], str]:
    """Each with its number, and what those count. A list of records may be the value of an object's one such key."""
    filled = [(at, line) for at, line in enumerate(lines, 1) if line.strip()]
    is_whole = suffix_of(path) == ".json" and (start.startswith("[") or not start.rstrip().endswith("}"))
    if not is_whole and (len(filled) > 1 or suffix_of(path) != ".json"):
        return [(at, parse_json(line, path, at)) for at, line in filled], "line"
    document = parse_json("\n".join(lines), path)
    if isinstance(document, dict):
        lists = [one for one in document.values() if isinstance(one, list) and one and isinstance(one[0], dict)]
        document = lists[0] if len(lists) == 1 else [document]
    return list(enumerate(document if isinstance(document, list) else [document], 1)), "record"


def _from_json(path: Path, lines: Sequence[str], start: str) -> Table:
    records, unit = _json_records(path, lines, start)
    for at, record in records:
        if not isinstance(record, dict):
            raise DataError(f'{path}, {unit} {at}: is {shown(record)}; expected {{"text": ..., "label": ...}}.')
    names = list(dict.fromkeys(key for _, record in records for key in record))
    if sum(len(record) for _, record in records) * _SAMPLE_LINES < len(names) * len(records):
        raise DataError(f"{path}: its records have {len(names):,} different keys; give every record the same keys.")
    rows = [Row(at, [_as_cell(record.get(name)) for name in names]) for at, record in records]
    inner = ((key, at) for at, record in reversed(records) for key in record if isinstance(record[key], list | dict))
    return Table(path, names, True, rows, unit, {names.index(key): at for key, at in dict(inner).items()})


def _as_cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def _separator(path: Path, lines: Sequence[str], declared: Sequence[str]) -> str:
    """Text is full of commas, so tabs in half of the lines outweigh them. A table of one column gets the tab too."""
    sample = [line for line in lines[: 2 * _SAMPLE_LINES] if line.strip()][:_SAMPLE_LINES]
    if 2 * sum("\t" in line for line in sample) >= len(sample):
        return "\t"
    found = find_separator(sample, ";|,", lambda rows: _usual_width(rows)[1], split_line)
    if found is None or (is_column_name(sample[0], declared) and found not in sample[0]):
        return "," if suffix_of(path) == ".csv" else "\t"
    width, count = _usual_width([split_line(line, found) for line in sample])
    is_headed = any(len(split_line(line, found)) == width for line in sample[:2])
    if suffix_of(path) == ".csv":
        return found if is_headed or 2 * count > len(sample) else ","
    return found if 2 * count > len(sample) and is_headed else "\t"


def _from_delimited(
    path: Path, lines: list[str], reading: Reading[TextTableConfig], findings: Findings, like: Sequence[str]
) -> Table:
    config = reading.config
    declared = [*config.text_columns, *filter(None, [config.label_column]), *like]
    separator = _separator(path, lines, declared)
    rows = _filled(_split(path, lines, separator, reading))
    if not rows:
        raise DataError(f"{path}: holds only separators; write or download it again.")
    width, count = _usual_width([row.fields for row in rows[:_SAMPLE_LINES]])
    if 2 * count < min(len(rows), _SAMPLE_LINES):
        width = 1
    at = find_header(rows, width, declared, config.header)
    if at is None:
        names = [str(number) for number in range(1, width + 1)]
    else:
        names = rows[at].fields[: max(width, len(without_empty_end(rows[at].fields[:])))]
        rows = rows[at + 1 :]
    kept = []
    for row in rows:
        if len(row.fields) < len(names) or any(row.fields[len(names) :]):
            raise _ragged(path, row, len(names), separator, lines[row.line - 1])
        if at is not None and row.fields[: len(names)] == names:
            findings.repair("repeated header left out", f"{path.name} line {row.line}")
        else:
            kept.append(row)
    return Table(path, names, at is not None, kept)


def _filled(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if any(row.fields)]


def _split(path: Path, lines: Sequence[str], separator: str, reading: Reading[TextTableConfig]) -> list[Row]:
    """Left to CSV's rules, a quotation mark without a partner would swallow the rows after it."""
    quoted = reading.config.quoted
    plain = [Row(at, [cell.strip() for cell in line.split(separator)]) for at, line in enumerate(lines, 1)]
    marked = [cell for row in plain for cell in row.fields if '"' in cell]
    if quoted is False or not marked:
        return plain
    num_rows = len(_filled(plain))
    widths = {len(row.fields) for row in _filled(plain)}
    if quoted is None and (separator == "\t" or (len(widths) == 1 and widths != {1})):
        whole = list(filter(_QUOTED_CELL.fullmatch, marked))
        # A spreadsheet doubles the marks inside a cell, or else quotes a whole column.
        doubled = [cell for cell in whole if '""' in cell]
        are_cells = len(whole) == len(marked) and (doubled or len(marked) >= num_rows - 1)
        # In a small file, every row may have the same number of commas inside its quoted cell.
        are_parted = sum(cell.startswith('"') != cell.endswith('"') for cell in marked) >= 2 * num_rows
        if not are_cells and (separator == "\t" or not are_parted):
            if 2 * len(doubled) > len(marked):
                reading.warn(
                    f"most quotation marks in {path.name} enclose cells, as in {doubled[0][:40]}, but some do not, so "
                    "all are read as plain text; if that is wrong, set data.quoted=true."
                )
            return plain
    try:
        return list(split_records(lines, separator))
    except QuoteError as error:
        raise DataError(
            f"{path}, line {error.line}: a quotation mark opens a cell that is never closed ({error}); double the "
            "marks inside a quoted cell, or set data.quoted=false if they are plain text."
        ) from None


def _ragged(path: Path, row: Row, width: int, separator: str, line: str) -> DataError:
    name = _SEPARATOR_NAMES[separator]
    if len(row.fields) < width:
        remedy = "add the missing fields, or join the line to the one that it was broken off from"
    else:
        remedy = f"remove the {name} inside its text" if separator == "\t" else f"quote a text that has {name}"
    if separator == "\t" and '"' in line:
        remedy += ", or set data.quoted=true if quotation marks enclose cells"
    return DataError(
        f"{path}, line {row.line}: has {len(row.fields)} fields separated by {name}, but the table has {width} "
        f"({line[:60]!r}); {remedy}."
    )
