"""CSV for people: a spreadsheet that opens it runs none of it, and shows Chinese as Chinese."""

import csv
import io
from collections.abc import Iterable

from readers.strings import as_cell


def to_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """Give numbers as numbers. Excel reads UTF-8 only behind a byte order mark, so text beyond ASCII gets one."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")
