"""The syntax of small text tables: separators, quotes, blank rows and numbers."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from readers.errors import DataError

_SEPARATORS = ("\t", ";", "|", ",")
_SAMPLE_LINES = 50
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


class Row(NamedTuple):
    line: int
    fields: list[str]


def split_rows(source: Path, lines: Sequence[str], fallback: str = " ") -> list[Row]:
    """The fields of each line that is neither blank nor a # comment. `fallback` separates if nothing else does."""
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip(' \t\xa0,;|"')[:1] not in ("", "#")]
    separator = _separator([line for _, line in filled[:_SAMPLE_LINES]], fallback)
    rows = []
    for number, line in filled:
        try:
            line = " ".join(line.split()) if separator == " " else line
            fields = [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        except csv.Error as error:
            raise DataError(f"{source}, line {number}: is not a row of a table ({error}); correct it.") from None
        while fields and not fields[-1]:
            fields.pop()
        rows.append(Row(number, fields))
    return rows


def _separator(lines: Sequence[str], fallback: str) -> str:
    bare = [re.sub(r'"[^"]*"', "", line) for line in lines]
    counts = Counter(separator for line in bare for separator in _SEPARATORS if separator in line.strip())
    found = next((separator for separator in _SEPARATORS if 2 * counts[separator] > len(lines)), fallback)
    # Where spaces part the numbers, a tab is just more space, and a comma between digits is a decimal mark.
    is_spaced = 2 * sum(re.search(r"[^\s,;|] +[+-]?[0-9]", line) is not None for line in bare) > len(lines)
    has_list_commas = any(re.search(r"[^0-9],|,[^0-9]", line) for line in bare)
    return " " if is_spaced and (found == "\t" or (found == "," and not has_list_commas)) else found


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
