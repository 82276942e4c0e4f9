"""Tables with a row for each image and a column for each attribute: CelebA's list, or a CSV file."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from readers.classification.columns import INDEX_HEADS, all_fields, flag, wrong_width
from readers.classification.multilabel import Labels
from readers.errors import DataError, some
from readers.files import canonical, natural_key
from readers.image_translation.description import Attributes, find_name, positions_of
from readers.image_translation.settings import ImageTranslationDataConfig
from readers.images.lists import MENTIONS_IMAGE, ImageList, LabelRow, Record, count_other_columns
from readers.reading import Reading
from readers.text.lines import load_lines
from readers.text.rows import number, split_line, unquote, without_empty_end
from readers.text.split_files import SPLIT_COLUMNS

_Reading = Reading[ImageTranslationDataConfig]
_SAMPLE_ROWS = 200
_MAX_ODD = 0.1  # a column of flags may have this share of other values, or one, which are then mistakes
_MAX_VALUES = 100  # of a column of categories
_NO_ATTRIBUTES = {*INDEX_HEADS, *SPLIT_COLUMNS}


@lru_cache(maxsize=64)
def presence(text: str) -> bool | None:
    """None if it is no flag. CelebA writes -1 for what is absent."""
    return False if number(text) == -1 else flag(text)


class AttributeRows(NamedTuple):
    rows: list[LabelRow]
    labels: list[Labels]  # of each row
    values: dict[str, list[str]]  # by column of categories, those that occur


class AttributeTable:
    def __init__(self, source: Path, reading: _Reading) -> None:
        self.source = source
        self._reading = reading
        self._list = ImageList(source, load_lines(source, reading), lambda name: False)
        sample = [self._fields(record) for record in islice(self._list.records(), _SAMPLE_ROWS)]
        if not sample:
            raise DataError(f"{source}: no line names an image; write each file's name with its suffix, as in 1.jpg.")
        ((width, self._path_column), _), *_ = Counter((len(row), column) for row, column in sample).most_common(1)
        self.heads = self._header(width)
        self._sample = [row for row, _ in sample]

    def _fields(self, record: Record) -> tuple[list[str], int]:
        """All of a row's, and which is the path."""
        if record.path_column is None and not MENTIONS_IMAGE.search(record.text):
            raise DataError(
                f"{self.source}, line {record.line}: {record.text[:80]!r} names no image; remove the line, or write "
                "the file's name with its suffix."
            )
        return all_fields(self._list, record)

    def _header(self, width: int) -> list[str]:
        """CelebA's has no name for the column of the paths."""
        separators = (self._list.separator, " ") if self._list.heading else ()
        for separator in separators:
            heads = [canonical(unquote(head)) for head in split_line(self._list.heading[-1], separator)]
            heads = without_empty_end(heads)
            if len(heads) == width - 1 and self._path_column == 0 and not all(map(str.isdecimal, heads)):
                heads = ["", *heads]
            if len(heads) >= width:
                return heads
        raise DataError(
            f"{self.source}: its rows have {width} fields, but there is no header with as many names; add a header, "
            "such as `file,glasses,smile`."
        )

    @property
    def columns(self) -> list[str]:
        return [head for at, head in enumerate(self.heads) if head and at != self._path_column]

    def is_flags(self, column: str) -> bool:
        at = self.heads.index(column)
        cells = [row[at] for row in self._sample if at < len(row) and row[at]]
        num_odd = sum(presence(cell) is None for cell in cells)
        return 2 * num_odd < len(cells) and num_odd <= max(1, _MAX_ODD * len(cells))

    def chosen_columns(self) -> list[str]:
        """Those of the settings, or else all columns of flags."""
        config = self._reading.config
        if config.attributes is not None:
            return self.find_columns(config.attributes, "data.attributes")
        if config.recipe_attributes and all(find_name(x, self.columns) is not None for x in config.recipe_attributes):
            return self.find_columns(config.recipe_attributes, "data.recipe_attributes")
        flags = [head for head in self.columns if head.lower() not in _NO_ATTRIBUTES and self.is_flags(head)]
        if not flags:
            raise DataError(
                f"{self.source}: none of its columns ({some(self.columns)}) holds only 1 and -1, or 1 and 0; "
                "if one holds categories, name it in data.attributes."
            )
        return flags

    def find_columns(self, names: Sequence[str], key: str) -> list[str]:
        columns = self.columns
        return [columns[at] for at in positions_of(names, columns, key, self.source)]

    def read(self, columns: Sequence[str], categorical: Sequence[str]) -> AttributeRows:
        """A row's labels are its columns of flags that are set, and `column=value` for the `categorical` ones."""
        if repeated := [column for column in columns if self.heads.count(column) > 1]:
            raise DataError(f"{self.source}: the header names {repeated[0]!r} twice; give each column its own name.")
        places = {column: self.heads.index(column) for column in columns}
        first_lines: dict[str, dict[str, int]] = {column: {} for column in columns}  # of each value
        rows = []
        labels = []
        for record in self._list.records():
            fields, path_column = self._fields(record)
            if path_column != self._path_column or not max(places.values()) < len(fields) <= len(self.heads):
                raise wrong_width(self.source, record.line, len(fields), len(self.heads))
            own = []
            for column, at in places.items():
                first_lines[column].setdefault(fields[at], record.line)
                if column in categorical:
                    own.append(f"{column}={canonical(fields[at])}")
                elif presence(fields[at]):
                    own.append(column)
            rows.append(LabelRow(record.line, fields[path_column].replace("\\", "/"), ""))
            labels.append(tuple(own))
        for column, lines in first_lines.items():
            (self._check_categories if column in categorical else self._check_flags)(column, lines)
        self._check_count(len(rows))
        count_other_columns(self.source, self.heads, (self._path_column, *places.values()), len(rows), self._reading)
        values = {column: sorted(set(map(canonical, first_lines[column])), key=natural_key) for column in categorical}
        return AttributeRows(rows, labels, values)

    def _check_flags(self, column: str, lines: dict[str, int]) -> None:
        for value, line in lines.items():
            if presence(value) is None:
                raise DataError(
                    f"{self.source}, line {line}: column {column} holds {value[:60]!r}, but the other rows are binary "
                    "(1 and -1, or 1 and 0); correct it, or leave the column out with data.attributes."
                )
        absent = {number(value): line for value, line in lines.items() if number(value) in (0, -1)}
        if len(absent) > 1:
            raise DataError(
                f"{self.source}: column {column} holds 0 in line {absent[0]} and -1 in line {absent[-1]}, so one may "
                "mean unknown; write only one of them, or leave the column out with data.attributes."
            )

    def _check_categories(self, column: str, lines: dict[str, int]) -> None:
        if "" in lines:
            raise DataError(
                f"{self.source}, line {lines['']}: column {column} is empty; fill it in, or remove the row."
            )
        if len(lines) > _MAX_VALUES:
            raise DataError(
                f"{self.source}: column {column} holds {len(lines):,} different values, too many for an attribute; "
                f"group them into at most {_MAX_VALUES}, or remove it from data.attributes."
            )

    def _check_count(self, num_rows: int) -> None:
        """CelebA's list starts with it."""
        stated = re.fullmatch(r"([0-9]{1,12})[\s,;]*", self._list.heading[0])
        if stated and len(self._list.heading) > 1 and int(stated[1]) != num_rows:
            self._reading.warn(
                f"{self.source.name} starts with the count {int(stated[1]):,}, but lists {num_rows:,} images; is the "
                "file truncated?"
            )


def describe(columns: Sequence[str], values: dict[str, list[str]], exclusive: Sequence[Sequence[str]]) -> Attributes:
    """Each value of a column of categories is an attribute. If that is the only column, they are domains."""
    by_column = [[f"{name}={value}" for value in values[name]] if name in values else [name] for name in columns]
    classes = [name for names in by_column for name in names]
    groups = [
        [at for name in names if (at := find_name(name, classes)) is not None] for names in (*by_column, *exclusive)
    ]
    return Attributes(
        classes=tuple(classes),
        are_domains=len(columns) == len(values) == 1,
        columns=tuple(columns),
        exclusive=tuple(tuple(group) for group in groups if len(group) > 1),
    )
