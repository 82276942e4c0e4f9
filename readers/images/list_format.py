"""The syntax of image lists and class lists: separators, quotes, headers and titles."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from readers.errors import DataError
from readers.files import canonical
from readers.images.decode import IMAGE_SUFFIXES, has_image_suffix

_SEPARATORS = ("\t", ",", ";", "|", " ")
_SAMPLE_LINES = 200
MAX_HEADER_LINES = 10
_LABEL_HEADS = {"label", "labels", "class", "category", "target", "class_id", "class_name", "标签", "类别"}
_CLASS_HEADS = _LABEL_HEADS | {"id", "index", "idx", "name", "label_id", "label_name", "编号", "名称"}
MENTIONS_IMAGE = re.compile(rf"(?i)\S(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b")
_QUOTED_PATH = re.compile(r"""("(?:[^"]|"")*"|'[^']*')\s+(\S.*)""")
_INDEX_FIRST = re.compile(r"""["']?([0-9]{1,9})["']?(?:\s*[,;|:]\s*|\s+)(\S.*)""")
_INDEX_LAST = re.compile(r"""(.*?[^\s,;|:])(?:\s*[,;|:]\s*|\s+)["']?([0-9]{1,9})["']?""")


class Row(NamedTuple):
    line: int
    path: str
    label: str


def unquote(field: str) -> str:
    field = field.strip()
    if len(field) > 1 and field[0] == field[-1] and field[0] in "\"'":
        return field[1:-1].replace(field[0] * 2, field[0]).strip()
    return field


def split_fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        if quoted := _QUOTED_PATH.fullmatch(line):
            fields = list(quoted.groups())
        elif line[-1] in "\"'" and (start := line.rfind(line[-1], 0, -1)) > 0 and line[start - 1].isspace():
            fields = [line[:start], line[start:]]
        else:
            fields = line.rsplit(None, 1)
    elif '"' in line and len(line) < csv.field_size_limit() and "\r" not in line:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        fields = line.split(separator)
    fields = [unquote(field) for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def filled_lines(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines, without the blank ones. A spreadsheet writes a blank row as bare separators."""
    return ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip(' \t\r\xa0\u3000,;|"'))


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
                named = [i for i, field in enumerate(fields) if field.lower() in _LABEL_HEADS]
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


def parse_class_list(source: Path, lines: Sequence[str]) -> tuple[list[str], int]:
    """The names in index order, and the first index. Lines are `name`, `index name` or `name index`."""
    filled = [(number, line.rstrip(",;|").strip()) for number, line in filled_lines(lines)]
    if len(filled) > 1:
        heads = [unquote(field).lower() for field in re.split(r"[\s,;|]+", filled[0][1])]
        if len(heads) == 2 and _CLASS_HEADS.issuperset(heads):
            filled = filled[1:]
    indexed = _indexed(source, filled)
    entries = sorted(indexed or [(index, number, unquote(line)) for index, (number, line) in enumerate(filled)])
    seen: dict[str, int] = {}
    for _, number, name in entries:
        if (first := seen.setdefault(canonical(name), number)) != number:
            raise DataError(f"{source}, lines {first} and {number}: both name {name!r}; give each class its own name.")
    if not entries:
        raise DataError(f"{source}: names no class; write one name a line.")
    return list(seen), entries[0][0]


def _indexed(source: Path, filled: list[tuple[int, str]]) -> list[tuple[int, int, str]] | None:
    """(index, line number, name) for each line, or None if the lines are plain names."""
    problem = None
    for pattern, index_group, name_group in ((_INDEX_FIRST, 1, 2), (_INDEX_LAST, 2, 1)):
        matches = [(number, pattern.fullmatch(line) if len(line) < 1000 else None) for number, line in filled]
        entries = [(int(match[index_group]), number, unquote(match[name_group])) for number, match in matches if match]
        if len(entries) < 2 or (first := min(entries)[0]) > 1:
            continue
        unnumbered = [number for number, match in matches if match is None]
        if unnumbered and (len(unnumbered) > len(entries) or len({name for *_, name in entries}) < len(entries)):
            continue  # names that happen to hold numbers, such as "grade 1" and "grade 2"
        wrong = [entry for expected, entry in enumerate(sorted(entries), first) if entry[0] != expected]
        if wrong:
            problem = problem or f"line {wrong[0][1]}: class number {wrong[0][0]} is repeated or follows a gap"
        elif unnumbered and unnumbered[-1] > entries[0][1]:  # lines above the first entry are a title
            problem = problem or f"line {unnumbered[-1]}: this class has no number, though the others do"
        elif len({name for *_, name in entries}) > 1:
            return entries
    if problem:
        raise DataError(f"{source}, {problem}; number the classes 0, 1, 2, ... or give names alone.")
    return None
