"""CSV files that are safe to open in a spreadsheet: no cell runs as a formula, and Chinese text displays correctly."""

import csv
import io
from collections.abc import Iterable

from readers.strings import as_cell


def to_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """Pass numbers as numbers. Non-ASCII text gets a byte order mark, without which Excel does not read UTF-8."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")
