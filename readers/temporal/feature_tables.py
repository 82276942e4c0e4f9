"""Features as CSV: a row for each step, perhaps under a heading and after a column of row numbers."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from readers.temporal.tables import Row, number, split_rows

_INDEX_HEADS = ("", "unnamed: 0", "index", "id", "frame", "step", "time", "timestamp")
_MISSING = ("", "na", "n/a", "#n/a", "null", "none")


def parse_feature_table(path: Path, lines: Sequence[str]) -> np.ndarray:
    """Raises ValueError for a damaged table."""
    header, rows = _without_header(split_rows(path, lines))
    if ragged := next((row for row in rows if len(row.fields) != len(rows[0].fields)), None):
        raise ValueError(f"line {ragged.line} has {len(ragged.fields)} values, the first {len(rows[0].fields)}")
    columns = _value_columns(header, len(rows[0].fields) if rows else 0)
    try:
        return np.array([[row.fields[column] for column in columns] for row in rows], np.float64)
    except ValueError:  # the slow way, which knows decimal commas and names the line
        has_commas = any("," in field and number(field) is not None for row in rows for field in row.fields)
        return np.array([[_cell(row, row.fields[column], has_commas) for column in columns] for row in rows])


def _value_columns(header: list[str], count: int) -> list[int]:
    """Those named f0, f1, ..., in that order; or else all but a first one of row numbers or times."""
    if len(header) != count or not header:
        return list(range(count))
    named = {name.lower(): column for column, name in enumerate(header)}
    numbered = [named[f"f{index}"] for index in range(count) if f"f{index}" in named]
    if numbered and len(numbered) >= count - 1 and "f0" in named:
        return numbered
    return list(range(header[0].lower() in _INDEX_HEADS, count))


def _without_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The last row of the heading, if there is one, and the rows of values."""

    def is_heading(fields: list[str]) -> bool:
        counted = [field for field in fields if field]
        is_numbered = len(counted) > 2 and counted == list(map(str, range(len(counted))))  # as pandas writes
        return is_numbered or all(number(field.replace(",", ".")) is None for field in fields)

    start = next((index for index, row in enumerate(rows) if not is_heading(row.fields)), len(rows))
    return rows[start - 1].fields if start else [], rows[start:]


def _cell(row: Row, text: str, has_decimal_commas: bool) -> float:
    value = math.nan if text.lower() in _MISSING else number(text.replace(",", ".") if has_decimal_commas else text)
    if value is None:
        raise ValueError(f"line {row.line}: {text[:40]!r} is not a plain number")
    return value
