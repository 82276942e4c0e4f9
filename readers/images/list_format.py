"""The syntax of image lists: which field is the path, which the label, and which lines are a heading."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from readers.errors import DataError
from readers.fields import LABEL_HEADS, MAX_HEADER_LINES, filled_lines, split_fields
from readers.files import canonical
from readers.images.decode import IMAGE_SUFFIXES, has_image_suffix

_SEPARATORS = ("\t", ",", ";", "|", " ")
_SAMPLE_LINES = 200
MENTIONS_IMAGE = re.compile(rf"(?i)\S(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b")


class Row(NamedTuple):
    line: int
    path: str
    label: str


def parse_rows(
    source: Path, lines: Sequence[str], is_file: Callable[[str], bool], classes: Collection[str] = ()
) -> tuple[list[Row], list[str]]:
    """The rows of an image list, and the header or title lines that were passed over.

    Where spaces separate the fields, a label with spaces in it must be quoted or be one of `classes`.
    """

    def is_path(field: str) -> bool:
        return has_image_suffix(field) or is_file(field.replace("\\", "/"))

    def path_column(fields: list[str]) -> int | None:
        return next((column for column, field in enumerate(fields) if is_path(field)), None)

    def fitness(separator: str) -> tuple[int, int]:
        """The lines that it cuts into a path and what follows; failing those, into a label and then a path."""
        split = [split_fields(line, separator) for _, line in filled[:_SAMPLE_LINES]]
        return (
            sum(path_column(fields[:-1]) is not None for fields in split),
            sum(len(fields) > 1 and is_path(fields[-1]) for fields in split) if separator != " " else 0,
        )

    filled = list(filled_lines(lines))
    separator = max(_SEPARATORS, key=fitness)
    rows: list[Row] = []
    passed_over: list[str] = []
    label_column = None
    for number, line in filled:
        fields = split_fields(line, separator)
        if len(fields) < 2 or path_column(fields) is None:  # tabs and spaces are often mixed
            fields = max(fields, split_fields(line, " "), key=lambda found: path_column(found) is not None)
        if path_column(fields) is None and (suffix := MENTIONS_IMAGE.search(line)):
            path, label = line[: suffix.end()], line[suffix.end() :].strip()
            fields = [path, label] if canonical(label) in classes else fields
        column = path_column(fields)
        if column is None and not MENTIONS_IMAGE.search(line):
            if line.startswith("#"):
                continue
            if not rows and len(passed_over) < MAX_HEADER_LINES:
                passed_over.append(line)
                named = [i for i, field in enumerate(fields) if field.lower() in LABEL_HEADS]
                label_column = named[0] if len(named) == 1 and separator != " " else None
                continue
            if len(fields) == 2 and re.search(r"[/\\]", fields[0]):
                column = 0  # a missing file without a suffix
        rows.append(_row(source, number, line, fields, column, label_column, separator))
    if not rows:
        first = f"; the first line is {passed_over[0][:80]!r}" if passed_over else ""
        raise DataError(f"{source}: no line names an image{first}. Write one `path label` pair a line.")
    return rows, passed_over


def _row(
    source: Path,
    number: int,
    line: str,
    fields: list[str],
    column: int | None,
    label_column: int | None,
    separator: str,
) -> Row:
    where = f"{source}, line {number}"
    if column is None:
        raise DataError(
            f"{where}: expected an image's path and then one label, found {line[:120]!r}; "
            "quote a label that has spaces, and remove lines that are not samples."
        )
    if label_column is None:
        if len(fields) - column > 2:
            raise DataError(
                f"{where}: {len(fields) - column - 1} fields follow the path in {line[:120]!r}; "
                "keep one label, or add a header row that calls its column `label`."
            )
        label_column = column + 1
        if column and not fields[0].isdigit():  # an unquoted separator inside the path, not a row number
            fields[column] = separator.join(line.split(separator)[: column + 1]).strip()
    if label_column >= len(fields) or not fields[label_column]:
        raise DataError(
            f"{where}: no label follows {fields[column]!r}; add a class number or name (is the file cut off?)."
        )
    return Row(number, fields[column].replace("\\", "/"), canonical(fields[label_column]))
