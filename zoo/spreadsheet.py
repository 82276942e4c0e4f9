"""CSV for people: a spreadsheet that opens it runs none of it, and shows Chinese as Chinese."""

import csv
import io
import unicodedata
from collections.abc import Iterable


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    start = unicodedata.normalize("NFKC", cell.lstrip()[:1])  # Excel in East Asia takes full-width signs too
    return f"'{cell}" if start.startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r", "\n")) else cell


def to_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """Give numbers as numbers. Excel reads UTF-8 only behind a byte order mark, so text beyond ASCII gets one."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_as_text, row) for row in rows)
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")
