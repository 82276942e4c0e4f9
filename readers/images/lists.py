"""Image lists: which field is the path, which the label, and what is a heading."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from readers.account import NOT_USED
from readers.errors import DataError, some
from readers.files import PathResolver, canonical
from readers.images.decode import IMAGE_SUFFIXES, has_image_suffix
from readers.reading import Reading
from readers.settings import DataConfig
from readers.side_files import files_around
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
_SEVERAL = ". If an image may have any number of labels, set data.multi_label=true"
MENTIONS_IMAGE = re.compile(rf"(?i)\S(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b")


class LabelRow(NamedTuple):
    line: int
    path: str
    label: str


class Record(NamedTuple):
    """A line that is no heading and no comment."""

    line: int
    text: str
    fields: list[str]
    path_column: int | None


def split_fields(line: str, separator: str) -> list[str]:
    """Paths may hold spaces, so a line is split at only one space. Single quotes count too."""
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


class ImageList:
    """A list's separator, the header or title lines at its top, and its other lines.

    Where spaces separate the fields, a label with spaces in it must be quoted or be one of `classes`.
    """

    def __init__(
        self, source: Path, lines: Sequence[str], is_file: Callable[[str], bool], classes: Collection[str] = ()
    ) -> None:
        self.source = source
        self._lines = lines
        self._is_file = is_file
        self._classes = classes
        sample = [line for _, line in islice(filled_lines(lines), _SAMPLE_LINES)]
        self.separator = _path_separator(sample, self._is_path)
        self.heading: list[str] = []
        self.label_column: int | None = None  # the one that the header calls the label
        self.heads: list[str] = []  # the fields of the heading's last line
        self._heading_end = 0
        for record in self._uncommented():
            if _names_image(record) or len(self.heading) == MAX_HEADER_LINES:
                break
            self.heading.append(record.text)
            self.heads = record.fields
            self._heading_end = record.line
            named = [i for i, field in enumerate(record.fields) if field.lower() in LABEL_HEADS]
            self.label_column = named[0] if len(named) == 1 and self.separator != " " else None

    def _is_path(self, field: str) -> bool:
        return has_image_suffix(field) or self._is_file(field.replace("\\", "/"))

    def _path_column(self, fields: list[str]) -> int | None:
        return next((column for column, field in enumerate(fields) if self._is_path(field)), None)

    def _uncommented(self) -> Iterator[Record]:
        for number, line in filled_lines(self._lines):
            fields = split_fields(line, self.separator)
            if len(fields) < 2 or self._path_column(fields) is None:  # tabs and spaces are often mixed
                fields = max(fields, split_fields(line, " "), key=lambda found: self._path_column(found) is not None)
            if self._path_column(fields) is None and (suffix := MENTIONS_IMAGE.search(line)):
                path = line[: suffix.end()]
                label = line[suffix.end() :].strip()
                fields = [path, label] if canonical(label) in self._classes else fields
            record = Record(number, line, fields, self._path_column(fields))
            if _names_image(record) or not line.startswith("#"):
                yield record

    def records(self) -> Iterator[Record]:
        for record in self._uncommented():
            if record.line > self._heading_end:
                # A missing file without a suffix.
                is_path = not _names_image(record) and len(record.fields) == 2 and re.search(r"[/\\]", record.fields[0])
                yield record._replace(path_column=0) if is_path else record

    def rows(self, may_lack_label: bool = False) -> list[LabelRow]:
        """Each with one field as its label."""
        rows = [self.row(record, may_lack_label) for record in self.records()]
        if not rows:
            first = f"; the first line is {self.heading[0][:80]!r}" if self.heading else ""
            raise DataError(f"{self.source}: no line names an image{first}. Write one `path label` pair a line.")
        return rows

    def not_a_sample(self, record: Record) -> DataError:
        return DataError(
            f"{self.source}, line {record.line}: expected an image's path and then one label, found "
            f"{record.text[:120]!r}; quote a label that has spaces, and remove lines that are not samples{_SEVERAL}."
        )

    def row(self, record: Record, may_lack_label: bool = False) -> LabelRow:
        number, line, fields, column = record
        if column is None:
            raise self.not_a_sample(record)
        path = fields[column]
        label_column = self.label_column
        if label_column is None:
            if len(fields) - column > 2:
                raise DataError(
                    f"{self.source}, line {number}: {len(fields) - column - 1} fields follow the path in "
                    f"{line[:120]!r}; keep one label, or add a header row that names the label's column "
                    f"`label`{_SEVERAL}."
                )
            label_column = column + 1
            if column and not fields[0].isdigit():  # an unquoted separator inside the path, not a row number
                path = self.separator.join(line.split(self.separator)[: column + 1]).strip()
        label = fields[label_column] if label_column < len(fields) else ""
        if not label and not may_lack_label:
            by_folder = ". If its folder is its class, set data.layout=folders" if "/" in path else ""
            raise DataError(
                f"{self.source}, line {number}: no label follows {path!r}; add a class number or name (is the file "
                f"truncated?){_SEVERAL}{by_folder}."
            )
        return LabelRow(number, path.replace("\\", "/"), canonical(label))


def _names_image(record: Record) -> bool:
    return record.path_column is not None or MENTIONS_IMAGE.search(record.text) is not None


def note_heading(source: Path, heading: Sequence[str], reading: Reading[DataConfig]) -> None:
    if heading:
        reading.note(f"{source.name} starts with a header or title: {some(repr(t[:60]) for t in heading)}.")


def count_other_columns(
    source: Path, heads: Sequence[str], used: Collection[int], num_rows: int, reading: Reading[DataConfig]
) -> None:
    for head in (head for at, head in enumerate(heads) if at not in used and head):
        reading.count_field(source, head, NOT_USED, num_rows)


def mostly_missing(source: Path, how_many: str, name: str, line: int, resolver: PathResolver) -> DataError:
    """`name` is the first missing file. A few short words of GBK can happen to be valid UTF-8."""
    root = Path(resolver.root)
    inner = [folder.rstrip("/") for folder in files_around(root, is_whole_data=True) if folder]
    fitting = [folder for folder in (*inner, "..") if PathResolver(root / folder).exists(name)]
    garbled = "" if name.isascii() else " (or data.encoding, if the name is garbled)"
    value = f"={root / fitting[0]}" if len(fitting) == 1 else garbled
    return DataError(
        f"{source}: {how_many}, starting with {resolver.full(name)} (line {line}); paths start from the root "
        f"{resolver.root}, so correct them or set data.image_root{value}."
    )
