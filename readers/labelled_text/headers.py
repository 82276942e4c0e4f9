"""The names that columns of labelled text usually have, and whether a table's first row is a header."""

import re
from collections.abc import Sequence

from readers.text.rows import LABEL_HEADS, MAX_HEADER_LINES, Row, is_numbered, number
from readers.text.split_files import SPLIT_FIELDS


def plain_name(name: str) -> str:
    """`Text_A` and `text a` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


# In each, an earlier group of names outweighs a later one.
LABEL_NAMES = (
    ("label", "goldlabel", "标签"),
    (*sorted(map(plain_name, LABEL_HEADS)), "classindex", "labelid"),
    (
        "quality",
        "isduplicate",
        "sentiment",
        "polarity",
        "intent",
        "topic",
        "score",
        "similarity",
        "rating",
        "stars",
        "y",
    ),
)
PAIR_NAMES = (
    *((f"{stem}{one}", f"{stem}{two}") for stem in ("text", "sentence", "question") for one, two in ("12", "ab")),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "answer"),
    *(("query", other) for other in ("title", "match", "document", "passage")),
    ("text", "textpair"),
)
TEXT_NAMES = (("text", "texta", "sentence", "文本"), ("review", "content", "comment", "tweet", "message", "body"))

_KNOWN = {
    name for groups in (LABEL_NAMES, PAIR_NAMES, TEXT_NAMES, [SPLIT_FIELDS]) for group in groups for name in group
}
_MAX_NAME = 60
_SAMPLE_ROWS = 2000


def is_label_name(name: str) -> bool:
    return any(plain_name(name) in group for group in LABEL_NAMES)


def is_column_name(name: str, declared: Sequence[str]) -> bool:
    """`declared` are the names that the settings or a trained model expect."""
    return plain_name(name) in {*_KNOWN, *map(plain_name, declared)} - {""}


def find_header(rows: Sequence[Row], width: int, declared: Sequence[str], stated: bool | None) -> int | None:
    """Its place among the rows. Those above it are titles: they have fewer cells, or fill only the first."""
    if stated is False:
        return None
    is_full = (len(row.fields) >= width and (width == 1 or any(row.fields[1:])) for row in rows)
    at = next((at for at, found in zip(range(MAX_HEADER_LINES), is_full, strict=False) if found), 0)
    return at if stated or _is_header(rows[at].fields, rows[at + 1 : at + _SAMPLE_ROWS], declared) else None


def _is_header(cells: list[str], rows: Sequence[Row], declared: Sequence[str]) -> bool:
    if is_numbered(cells, 2):
        return True
    if any(len(cell) > _MAX_NAME or number(cell) is not None for cell in cells):
        return False
    others = [row.fields for row in rows if len(row.fields) == len(cells) and row.fields != cells]
    columns = [set(column) for column in zip(*others, strict=True)]
    if any(cell and cell in column for cell, column in zip(cells, columns, strict=False)):
        return False  # a class may well be called `question` or `review`
    if any(is_column_name(cell, declared) for cell in cells):
        return True
    are_numbers = (all(number(cell) is not None for cell in column if cell) and any(column) for column in columns)
    if any(are_numbers):
        return True
    # A class that occurs only here may be a rare one. Then the text beside it is as long as the others.
    has_classes = any(2 * len(column) <= len(others) for column in columns)
    lengths = [sum(map(len, column)) / len(column) for column in columns]
    return has_classes and 2 * len(cells[lengths.index(max(lengths))]) < max(lengths)
