"""Image lists: finding each split's, and telling which field is the path, which the label, and what is a heading."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from readers.errors import DataError, some
from readers.files import PathResolver, canonical, declared_path, find_named, list_folder
from readers.images.decode import IMAGE_SUFFIXES, has_image_suffix
from readers.images.settings import ImageListConfig
from readers.reading import Reading
from readers.settings import DataConfig
from readers.splits import LIST_ENDINGS, SPLIT_NAMES
from readers.text.rows import (
    LABEL_HEADS,
    MAX_HEADER_LINES,
    filled_lines,
    find_separator,
    split_line,
    unquote,
    without_empty_end,
)

_SEPARATORS = "\t,;| "
_QUOTED_PATH = re.compile(r"""("(?:[^"]|"")*"|'[^']*')\s+(\S.*)""")
_SAMPLE_LINES = 200
MENTIONS_IMAGE = re.compile(rf"(?i)\S(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b")


class LabelRow(NamedTuple):
    line: int
    path: str
    label: str


def split_fields(line: str, separator: str) -> list[str]:
    """Paths may hold spaces, so a space parts a line only once. Single quotes count too."""
    if separator != " ":
        fields = split_line(line, separator)
    elif quoted := _QUOTED_PATH.fullmatch(line):
        fields = list(quoted.groups())
    elif line[-1] in "\"'" and (start := line.rfind(line[-1], 0, -1)) > 0 and line[start - 1].isspace():
        fields = [line[:start], line[start:]]
    else:
        fields = line.rsplit(None, 1)
    return without_empty_end([unquote(field) for field in fields])


def _path_separator(lines: Sequence[str], is_path: Callable[[str], bool]) -> str:
    def fitness(rows: list[list[str]]) -> int:
        """The rows of a path and what follows; failing those, of a label and then a path."""
        num_path_first = sum(any(map(is_path, fields[:-1])) for fields in rows)
        num_path_last = sum(len(fields) > 1 and is_path(fields[-1]) for fields in rows)
        return num_path_first * (len(rows) + 1) + num_path_last

    return find_separator(lines, _SEPARATORS, fitness, split_fields) or "\t"


def parse_rows(
    source: Path, lines: Sequence[str], is_file: Callable[[str], bool], classes: Collection[str] = ()
) -> tuple[list[LabelRow], list[str]]:
    """The rows of an image list, and the header or title lines that were passed over.

    Where spaces separate the fields, a label with spaces in it must be quoted or be one of `classes`.
    """

    def is_path(field: str) -> bool:
        return has_image_suffix(field) or is_file(field.replace("\\", "/"))

    def path_column(fields: list[str]) -> int | None:
        return next((column for column, field in enumerate(fields) if is_path(field)), None)

    filled = list(filled_lines(lines))
    separator = _path_separator([line for _, line in filled[:_SAMPLE_LINES]], is_path)
    rows: list[LabelRow] = []
    passed_over: list[str] = []
    label_column = None
    for number, line in filled:
        fields = split_fields(line, separator)
        if len(fields) < 2 or path_column(fields) is None:  # tabs and spaces are often mixed
            fields = max(fields, split_fields(line, " "), key=lambda found: path_column(found) is not None)
        if path_column(fields) is None and (suffix := MENTIONS_IMAGE.search(line)):
            path = line[: suffix.end()]
            label = line[suffix.end() :].strip()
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
) -> LabelRow:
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
    return LabelRow(number, fields[column].replace("\\", "/"), canonical(fields[label_column]))


_SPLIT_COLUMN = re.compile(r"""(?i)(?:^|[\t,;|])["' ]*(split|subset|set|phase|is_valid|fold)["' ]*(?:$|[\t,;|])""")


def find_lists(root: Path, folder: Path, given: Path | None, config: ImageListConfig) -> tuple[dict[str, Path], bool]:
    """The list of each split, looked for in `folder`; and whether that is only a `given` one of no split's name."""
    _, files = list_folder(folder)
    declared = {"train": config.train_list, "val": config.val_list}
    sources = {}
    for split, stems in SPLIT_NAMES.items():
        names = tuple(stem + ending for stem in stems for ending in LIST_ENDINGS)
        if given is not None and given.name.lower() in names:
            sources[split] = given
        elif name := declared.get(split):
            sources[split] = folder / name if name in files else declared_path(root, name)
        elif name := find_named(files, names, folder, f"data.{split}_list"):
            sources[split] = folder / name
    if given is None or given in sources.values():
        return sources, False
    return {"train": given, **({"val": sources["val"]} if config.val_list else {})}, not config.val_list


def tell_heading(source: Path, passed_over: Sequence[str], reading: Reading[DataConfig]) -> None:
    if passed_over:
        reading.note(f"{source.name} starts with a header or title: {some(repr(t[:60]) for t in passed_over)}.")
        if column := _SPLIT_COLUMN.search(passed_over[-1]):
            reading.note(
                f"The column {column[1]} of {source.name} is not used, so all its rows are one split; "
                "write a list for each split, such as train.csv and val.csv."
            )


def mostly_missing(source: Path, how_many: str, name: str, line: int, resolver: PathResolver) -> DataError:
    """`name` is the first missing file. A few short words of GBK can happen to be valid UTF-8."""
    garbled = "" if name.isascii() else " (or data.encoding, if the name is garbled)"
    return DataError(
        f"{source}: {how_many}, starting with {resolver.full(name)} (line {line}); paths start from the root "
        f"{resolver.root}, so correct them or set data.image_root{garbled}."
    )
