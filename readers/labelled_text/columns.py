"""Which columns of a table are the texts and which is the label: as set, by their names, or by what they hold."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from readers.errors import DataError, nearest, some
from readers.labelled_text.headers import LABEL_NAMES, PAIR_NAMES, TEXT_NAMES, plain_name
from readers.labelled_text.settings import TextTableConfig
from readers.labelled_text.tables import Table
from readers.splits import split_of_word
from readers.text.rows import number
from readers.text.split_files import SPLIT_FIELDS

_SAMPLE_ROWS = 5000
_MIN_ROWS = 5  # that show a column to count them
_MAX_CLASS_NAME = 30  # characters, on average
_MAX_KINDS = 20  # values of a column such as a genre
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:[qug]?u?id|idx|index|url|unnamed)[0-9]*(?:$|[\W_]))|[a-z]I[Dd]$|^$|编号")
_ID_CELL = re.compile(r"[!-~]*[0-9][!-~]*")


class Columns(NamedTuple):
    texts: tuple[int, ...]
    label: int | None
    split: int | None  # which says what split a row is in

    def names(self, table: Table) -> tuple[str, ...]:
        """Of the texts, and then the label."""
        return tuple(table.names[at] for at in (*self.texts, self.label) if at is not None)


@dataclass(frozen=True)
class _Content:
    """What a sample of a column's cells is like."""

    is_numeric: bool
    is_id: bool
    is_category: bool
    num_distinct: int
    mean_length: float

    @classmethod
    def of(cls, name: str, cells: Sequence[str]) -> "_Content":
        filled = [cell for cell in cells if cell]
        values = [number(cell) for cell in filled]
        is_numeric = 2 * values.count(None) < len(values)
        num_distinct = len(set(filled))
        mean_length = sum(map(len, filled)) / max(len(filled), 1)
        is_fraction = any(value is not None and value % 1 for value in values)
        is_serial = num_distinct == len(cells) >= _MIN_ROWS and not is_fraction and all(map(_ID_CELL.fullmatch, cells))
        is_category = 2 * num_distinct <= len(cells) and mean_length <= _MAX_CLASS_NAME
        return cls(is_numeric, is_serial or bool(_ID_NAME.search(name)), is_category, num_distinct, mean_length)


def find_columns(
    table: Table, config: TextTableConfig, like: Sequence[str] = (), has_label: bool | None = True
) -> Columns:
    """`like` are the names of training's columns. With `has_label` None a label is optional; with False, unread."""
    rows = table.rows[:: max(len(table.rows) // _SAMPLE_ROWS, 1)]
    contents = [_Content.of(name, [row.fields[at] for row in rows]) for at, name in enumerate(table.names)]
    names = list(map(plain_name, table.names))
    split = _split_column(table, names)
    free = [at for at, content in enumerate(contents) if at != split and content.num_distinct]
    is_alike = bool(like) and set(like) <= set(table.names) and (table.has_header or has_label is not False)
    known = [table.names.index(name) for name in like] if is_alike else []
    label = None
    if has_label is not False and config.label_column:
        label = _declared(table, config.label_column, "label_column")
    texts = tuple(_declared(table, name, "text_columns") for name in config.text_columns)
    ends_in_label = has_label or (has_label is None and len(known) > 2)
    if known and ends_in_label:
        label = known[-1] if label is None else label
    texts = texts or tuple(known[:-1] if ends_in_label else known)
    if label is None and table.has_header:
        label = _named(LABEL_NAMES, names, [at for at in free if at not in texts])
    texts = texts or _texts(table, contents, names, [at for at in free if at != label], has_label and label is None)
    if label is None and has_label is not False:
        label = _label(table, contents, [at for at in free if at not in texts], has_label is True)
    if label in texts:
        raise DataError(
            f"{table.path}: {table.names[label]!r} is both a text and the label; correct data.label_column."
        )
    return Columns(texts, None if has_label is False else label, split)


def _split_column(table: Table, names: Sequence[str]) -> int | None:
    named = (at for at, name in enumerate(names) if name in SPLIT_FIELDS)
    return next((at for at in named if all(map(split_of_word, set(table.column(at))))), None)


def _listed(table: Table, indices: Collection[int] = ()) -> str:
    """With an example where a name says nothing."""
    first = table.rows[0].fields
    chosen = indices or range(len(table.names))
    return some((repr(table.names[at]) if table.has_header else f"{at + 1} ({first[at][:20]!r})" for at in chosen), 12)


def _declared(table: Table, wanted: str, setting: str) -> int:
    for is_same in (wanted.__eq__, lambda name: plain_name(name) == plain_name(wanted)):
        matches = [at for at, name in enumerate(table.names) if is_same(name)]
        if len(matches) > 1:
            raise DataError(f"{table.path}: has two columns {wanted!r}; give data.{setting} the number of one.")
        if matches:
            return matches[0]
    if wanted.isdecimal() and 0 < int(wanted) <= len(table.names):
        return int(wanted) - 1
    guess = nearest(wanted, table.names)
    remedy = f"did you mean {guess!r} in data.{setting}?" if guess else f"correct data.{setting}."
    raise DataError(f"{table.path}: has no column {wanted!r}, only {_listed(table)}; {remedy}")


def _named(groups: Sequence[Sequence[str]], names: Sequence[str], free: Sequence[int]) -> int | None:
    """The one column of the first group of names that any has. None also if it has two."""
    matches = next(filter(None, ([at for at in free if names[at] in group] for group in groups)), [])
    return matches[0] if len(matches) == 1 else None


def _texts(
    table: Table, contents: Sequence[_Content], names: Sequence[str], free: Sequence[int], holds_label: bool | None
) -> tuple[int, ...]:
    """`holds_label` says that the label is still among the `free` columns."""
    for pair in PAIR_NAMES:
        found = tuple(at for name in pair for at in free if names[at] == name)
        if len(found) == 2:
            return found
    if (single := _named(TEXT_NAMES, names, free)) is not None:
        return (single,)
    others = [at for at in free if not contents[at].is_id]
    words = [at for at in others if not contents[at].is_numeric]
    # Queries repeat as classes do. So where the label is another column, only one with few values is no text.
    most_classes = math.inf if holds_label and words == others else _MAX_KINDS
    texts = [at for at in words if not (contents[at].is_category and contents[at].num_distinct <= most_classes)]
    if not texts and words:
        texts = [max(words, key=lambda at: contents[at].mean_length)]
    if holds_label and len(texts) == len(others) > 1:  # in a few rows, the classes do not repeat
        texts.remove(min(texts, key=lambda at: contents[at].mean_length))
    if len(texts) in (1, 2):
        return tuple(texts)
    cause = f"{_listed(table, texts)} could each be a text" if texts else f"none of {_listed(table)} holds text"
    raise DataError(f"{table.path}: {cause}; name one column, or two for pairs, in data.text_columns.")


def _label(table: Table, contents: Sequence[_Content], free: Sequence[int], is_needed: bool) -> int | None:
    candidates = [at for at in free if not contents[at].is_id and (contents[at].is_numeric or is_needed)]
    candidates = [at for at in candidates if contents[at].is_numeric or contents[at].mean_length <= _MAX_CLASS_NAME]
    candidates = [at for at in candidates if contents[at].num_distinct > 1] or candidates
    if len(candidates) > 1:
        raise DataError(f"{table.path}: {_listed(table, candidates)} could each be the label; set data.label_column.")
    if is_needed and not candidates:
        raise DataError(
            f"{table.path}: has no column of labels, only {_listed(table)}; put a tab or a comma between each text "
            "and its label, or name the column in data.label_column."
        )
    return candidates[0] if candidates else None
