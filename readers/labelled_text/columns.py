"""Which columns of a table are the texts and which is the label: as set, by their names, or by what they hold."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from readers.errors import DataError, nearest, some
from readers.labelled_text.headers import LABEL_NAMES, PAIR_NAMES, TEXT_NAMES, is_label_name, plain_name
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
_ID_CELL = re.compile(r"[!-~]*[0-9][!-~]*(?: [0-9:.+]+)?")  # also a date, with its time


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
    is_code: bool  # such as a date or a product's number, which is no text even where it repeats
    is_category: bool
    num_distinct: int
    mean_length: float

    @property
    def may_be_text(self) -> bool:
        return not (self.is_numeric or self.is_id or self.is_code)

    @property
    def has_few_kinds(self) -> bool:
        return self.is_category and self.num_distinct <= _MAX_KINDS

    @classmethod
    def of(cls, name: str, cells: Sequence[str]) -> "_Content":
        filled = [cell for cell in cells if cell]
        values = [number(cell) for cell in filled]
        is_numeric = 2 * values.count(None) < len(values)
        num_distinct = len(set(filled))
        mean_length = sum(map(len, filled)) / max(len(filled), 1)
        is_fraction = any(value is not None and value % 1 for value in values)
        is_code = len(filled) >= _MIN_ROWS and all(map(_ID_CELL.fullmatch, filled))
        is_serial = is_code and num_distinct == len(cells) and not is_fraction
        is_id = is_serial or (bool(_ID_NAME.search(name)) and not is_label_name(name))
        is_category = 2 * num_distinct <= len(cells) and mean_length <= _MAX_CLASS_NAME
        return cls(is_numeric, is_id, is_code, is_category, num_distinct, mean_length)


def find_columns(
    table: Table, config: TextTableConfig, like: Sequence[str] = (), has_label: bool | None = True
) -> Columns:
    """`like` are the names of training's columns. With `has_label` None a label is optional; with False, unread."""
    rows = table.rows[:: max(len(table.rows) // _SAMPLE_ROWS, 1)]
    contents = [_Content.of(name, [row.fields[at] for row in rows]) for at, name in enumerate(table.names)]
    names = list(map(plain_name, table.names))
    split = _split_column(table, names)
    free = [at for at, content in enumerate(contents) if at != split and content.num_distinct]
    ends_in_label = bool(has_label) or (has_label is None and len(like) > 2)
    like_texts = like[:-1] if ends_in_label else like
    texts = _declared_texts(table, config, is_optional=has_label is False and bool(like))
    texts = texts or _as_in_training(table, contents, like_texts)
    has_trainings_texts = bool(like) and [table.names[at] for at in texts] == list(like_texts)
    label = None
    if has_label is not False and config.label_column:
        label = _declared(table, config.label_column, "label_column")
    elif ends_in_label and has_trainings_texts and like[-1] in table.names:
        label = table.names.index(like[-1])
    elif table.has_header:
        label = _named(LABEL_NAMES, names, [at for at in free if at not in texts])
    texts = texts or _texts(table, contents, names, [at for at in free if at != label], has_label and label is None)
    if label is None and has_label is not False:
        # Beside training's texts, another column of numbers is more likely something else than its label renamed.
        others = [] if has_trainings_texts and table.has_header else [at for at in free if at not in texts]
        label = _label(table, contents, others, has_label is True)
    _check_chosen(table, texts, None if has_label is False else label)
    return Columns(texts, None if has_label is False else label, split)


def _check_chosen(table: Table, texts: Sequence[int], label: int | None) -> None:
    for at in (*texts, label):
        if at is not None and at in table.nested:
            raise DataError(
                f"{table.path}, {table.unit} {table.nested[at]}: {table.names[at]!r} is a list or an object; give each "
                'record one text and one label, as in {"text": "...", "label": 1}.'
            )
    if label is not None and label in texts:
        raise DataError(
            f"{table.path}: {table.names[label]!r} is both a text and the label; correct data.label_column."
        )


def _declared_texts(table: Table, config: TextTableConfig, is_optional: bool) -> tuple[int, ...]:
    """A table without labels may have other columns than the training table, for which the setting was made."""
    try:
        return tuple(_declared(table, name, "text_columns") for name in config.text_columns)
    except DataError:
        if not is_optional:
            raise
        return ()


def _as_in_training(table: Table, contents: Sequence[_Content], like: Sequence[str]) -> tuple[int, ...]:
    """The columns named like the training texts. Without a header, they must also look like text."""
    if not all(list(table.names).count(name) == 1 for name in like):
        return ()
    found = tuple(map(table.names.index, like))
    longest = max(range(len(contents)), key=lambda at: contents[at].mean_length)
    return found if table.has_header or (longest in found and all(contents[at].may_be_text for at in found)) else ()


def _split_column(table: Table, names: Sequence[str]) -> int | None:
    named = (at for at, name in enumerate(names) if name in SPLIT_FIELDS)
    return next(
        (at for at in named if 3 * sum(map(bool, map(split_of_word, table.column(at)))) > len(table.rows)), None
    )


def _listed(table: Table, indices: Collection[int] = ()) -> str:
    """Without a header, each column is shown with its first cell."""
    first = table.rows[0].fields
    chosen = indices or range(len(table.names))
    return some((repr(table.names[at]) if table.has_header else f"{at + 1} ({first[at][:20]!r})" for at in chosen), 12)


def _declared(table: Table, wanted: str, setting: str) -> int:
    for is_same in (wanted.__eq__, lambda name: plain_name(name) == plain_name(wanted)):
        matches = [at for at, name in enumerate(table.names) if is_same(name)]
        if len(matches) > 1:
            raise DataError(
                f"{table.path}: has two columns named {wanted!r}; set data.{setting} to the number of one of them."
            )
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
        if len(found) == 2 and not contents[found[1]].has_few_kinds:  # an `answer` may be yes or no
            return found
    if (single := _named(TEXT_NAMES, names, free)) is not None:
        return (single,)
    others = [at for at in free if not contents[at].is_id]
    words = [at for at in others if not contents[at].is_numeric]
    holds_classes = holds_label and words == others
    words = [at for at in words if contents[at].may_be_text] or words
    # Queries repeat as classes do. So where the label is another column, only one with few values is no text.
    texts = [at for at in words if not (contents[at].is_category if holds_classes else contents[at].has_few_kinds)]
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
