"""Lists with several fields after the path: a column of 0 and 1 for each class, or any number of labels."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError, some
from readers.files import canonical
from readers.images.lists import MENTIONS_IMAGE, ImageList, LabelRow, Record, count_other_columns
from readers.reading import Reading
from readers.text.class_lists import ClassList
from readers.text.rows import ROW_NUMBER_HEADS, is_numbered, number, split_line, unquote, without_empty_end
from readers.text.split_files import SPLIT_FIELDS

COLUMN_BREAK = "\t"
_FLAG_WORDS = {"true": True, "false": False, "yes": True, "no": False}
INDEX_HEADS = {*ROW_NUMBER_HEADS, "idx"}
_SAMPLE_ROWS = 200
_CORNERS = ({"xmin", "ymin", "xmax", "ymax"}, {"x1", "y1", "x2", "y2"}, {"x", "y", "width", "height"}, {"bbox"})
# `left,top,right,bottom,class`, as Keras's YOLO has it. Several labels would not end in the smallest number.
_BOX = re.compile(r"\s[0-9]+,[0-9]+,[1-9][0-9]+,[1-9][0-9]+,[0-9](?:\s|$)")


class LabelTable(NamedTuple):
    source: Path
    rows: list[LabelRow]
    is_wide: bool = False  # a label is several of the file's fields, joined by COLUMN_BREAK
    heads: Sequence[str] = ()  # the class of each of those fields, if a header names them


@lru_cache(maxsize=64)
def flag(text: str) -> bool | None:
    """None if it is neither 0 nor 1."""
    value = number(text)
    return value == 1 if value in (0, 1) else _FLAG_WORDS.get(text.lower())


def read_table(
    image_list: ImageList, class_list: ClassList | None, multi_label: bool, reading: Reading[ClassificationDataConfig]
) -> LabelTable:
    """`multi_label`: it is known that a row may have any number of labels."""
    source = image_list.source
    sample = list(islice(image_list.records(), _SAMPLE_ROWS))
    if not reading.config.has_first_rules:
        _refuse_boxes(image_list, sample)
    _find_label_beside_split(image_list)
    ends_in_label = image_list.label_column == len(image_list.heads) - 1
    if sample and (image_list.label_column is None or (multi_label and ends_in_label)):
        fields = [all_fields(image_list, record) for record in sample]
        if 2 * sum(_has_flags(*row) for row in fields) > len(sample):
            return _flag_columns(image_list, fields, class_list, reading)
        if multi_label:
            rows = [_any_labels(image_list, record, class_list is not None) for record in image_list.records()]
            return LabelTable(source, rows)
    elif ends_in_label and (longer := [record for record in sample if len(record.fields) > len(image_list.heads)]):
        reading.warn(
            f"Line {longer[0].line} of {source.name} has more fields than the header, and the extra ones are ignored; "
            "if they are labels, set data.multi_label=true."
        )
    rows = image_list.rows(may_lack_label=multi_label)
    if (path_column := sample[0].path_column) is not None and len(image_list.heads) == len(sample[0].fields):
        used = (path_column, path_column + 1 if image_list.label_column is None else image_list.label_column)
        count_other_columns(source, image_list.heads, used, len(rows), reading)
    return LabelTable(source, rows)


def _refuse_boxes(image_list: ImageList, sample: Sequence[Record]) -> None:
    """A table may give the box of an image's one object. With several to an image, it is for a detector."""
    heads = {re.sub("[^a-z0-9]", "", head.lower()) for head in image_list.heads}
    paths = [record.fields[record.path_column] for record in sample if record.path_column is not None]
    has_columns = any(heads >= corners for corners in _CORNERS) and len(set(paths)) < len(paths)
    if has_columns or 2 * sum(_BOX.search(record.text) is not None for record in sample) > len(sample):
        raise DataError(
            f"{image_list.source}, line {sample[0].line}: {sample[0].text[:80]!r} gives a box, so this list is for "
            "detection; convert it to COCO JSON for -c faster_rcnn, or write one `path label` line for each image."
        )


def _find_label_beside_split(image_list: ImageList) -> None:
    """`path,label,split` and `path,split,label` need no header `label`."""
    others = [at for at, head in enumerate(image_list.heads) if at and head.lower() not in SPLIT_FIELDS]
    if image_list.label_column is None and len(image_list.heads) == 3 and len(others) == 1:
        image_list.label_column = others[0]


def _has_flags(fields: Sequence[str], path_column: int) -> bool:
    """Whether one side of the path has two or more 0/1 fields. A row number and a label must not count as two."""
    sides = (fields[:path_column], fields[path_column + 1 :])
    return any(sum(flag(field) is not None for field in side) > 1 for side in sides)


def _spaced(image_list: ImageList, record: Record) -> tuple[str, str] | None:
    """The path and the rest of a space-separated line. None for other lines."""
    if record.path_column is not None and image_list.separator != " ":
        return None
    suffixes = list(MENTIONS_IMAGE.finditer(record.text))
    if not suffixes:
        return None
    end = suffixes[-1].end()
    end += record.text[end : end + 1] in ('"', "'")
    return unquote(record.text[:end]), record.text[end:].strip()


def all_fields(image_list: ImageList, record: Record) -> tuple[list[str], int]:
    """All of a line's fields, and which is the path."""
    if spaced := _spaced(image_list, record):
        return [spaced[0], *split_line(spaced[1], " ")], 0
    if record.path_column is None:
        raise image_list.not_a_sample(record)
    return record.fields, record.path_column


def _any_labels(image_list: ImageList, record: Record, knows_classes: bool) -> LabelRow:
    if spaced := _spaced(image_list, record):
        path, label = spaced
        # Quotes around words keep one name whole, unless the known classes do that.
        if label.count('"') <= 2 and (knows_classes or re.search("[,;|]", label)):
            label = unquote(label)
    else:
        fields, column = all_fields(image_list, record)
        if len(fields) - column <= 2:
            return image_list.row(record, may_lack_label=True)
        path = fields[column]
        label = COLUMN_BREAK.join(fields[column + 1 :])
    return LabelRow(record.line, path.replace("\\", "/"), canonical(label))


def _header(image_list: ImageList, width: int) -> list[str]:
    """Empty if there is none, or only a title."""
    if not image_list.heading:
        return []
    for separator in (image_list.separator, " "):
        fields = without_empty_end([unquote(field) for field in split_line(image_list.heading[-1], separator)])
        if len(fields) == width or (len(fields) > 2 and separator != " "):
            return [canonical(field) for field in fields]
    return []


def wrong_width(source: Path, line: int, num_fields: int, width: int) -> DataError:
    return DataError(
        f"{source}, line {line}: has {num_fields} fields, where the table has {width}; give a value for each column, "
        "and quote a path that contains the separator (is the file truncated?)."
    )


def _flag_columns(
    image_list: ImageList,
    sample: Sequence[tuple[list[str], int]],
    class_list: ClassList | None,
    reading: Reading[ClassificationDataConfig],
) -> LabelTable:
    source = image_list.source
    ((width, path_column), _), *_ = Counter((len(fields), column) for fields, column in sample).most_common(1)
    header = _header(image_list, width)
    width = len(header) or width
    if is_numbered(header[path_column + 1 :], 2):
        header = []
    columns = _class_columns(source, header, path_column, class_list, reading) or range(path_column + 1, width)
    rows = []
    for record in image_list.records():
        fields, column = all_fields(image_list, record)
        if column != path_column or not max(columns, default=width) < len(fields) <= width:
            raise wrong_width(source, record.line, len(fields), width)
        if wrong := [at for at in columns if flag(fields[at]) is None]:
            raise DataError(
                f"{source}, line {record.line}: column {header[wrong[0]] if header else wrong[0] + 1} holds "
                f"{fields[wrong[0]][:60]!r}, not 0 or 1; correct it. If that column is not a class, remove it, or "
                "name the class columns in a header row and in label_list.txt. If a single column gives the class, "
                "name it `label` in the header."
            )
        flags = COLUMN_BREAK.join("1" if flag(fields[at]) else "0" for at in columns)
        rows.append(LabelRow(record.line, fields[column].replace("\\", "/"), flags))
    count_other_columns(source, header, (path_column, *columns), len(rows), reading)
    return LabelTable(source, rows, True, [header[at] for at in columns] if header else ())


def _class_columns(
    source: Path,
    header: Sequence[str],
    path_column: int,
    class_list: ClassList | None,
    reading: Reading[ClassificationDataConfig],
) -> list[int]:
    """Those that the class list names, or else all but the path and the row numbers before it."""
    if not header:
        return []
    columns = [
        at
        for at, head in enumerate(header)
        if (at > path_column or (at < path_column and head.lower() not in INDEX_HEADS))
        and head.lower() not in ("split", "subset")
    ]
    if class_list is not None:
        known = set(class_list.names)
        others = [header[at] for at in columns if header[at] not in known]
        columns = [at for at in columns if header[at] in known]
        if not columns:
            raise DataError(
                f"{source}: none of its columns ({some(others)}) is a class of {class_list.source} "
                f"({some(class_list.names)}); correct the header."
            )
        if others:
            reading.warn(
                f"{source.name} has columns that are not classes of {class_list.source}, so they are ignored: "
                f"{some(others)}."
            )
    for head, count in Counter(header[at] for at in columns).items():
        if count > 1 or not head:
            problem = f"names {head!r} {count} times" if head else "has a column without a name"
            raise DataError(f"{source}: the header {problem}; give each class one column and a name.")
    return columns
