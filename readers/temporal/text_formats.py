"""Annotations in text: C-TCN lists, THUMOS14's files by class, and tables of durations."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from readers.errors import DataError, some
from readers.files import canonical, list_folder
from readers.reading import Reading
from readers.temporal.annotations import Annotations, Mark, VideoRecord, by_id, positive
from readers.temporal.settings import TemporalDataConfig
from readers.text.lines import load_lines
from readers.text.rows import Row, number, numbers, split_rows, without_heading

THUMOS_FILE = re.compile(r"(.+)_(train|training|val|validation|test|testing)\.txt", re.IGNORECASE)

_SUBSET_IN_NAME = re.compile(r"(?<![a-z])(training|train|validation|val|testing|test)(?![a-z])")
_LIST_LINE = "`video rows count`, then `label start end` for each segment"
_INFO_COLUMNS = {
    "id": ("video", "id", "videoid", "videoname", "name"),
    "seconds": ("seconds", "duration", "durationsecond", "durations"),
    "frames": ("numframe", "frames", "numframes", "durationframe"),
    "fps": ("fps", "framerate"),
    "subset": ("subset", "split"),
}


def _rows(path: Path, reading: Reading[TemporalDataConfig]) -> list[Row]:
    return split_rows(load_lines(path, reading))


def read_ctcn_list(path: Path, lines: Sequence[str]) -> Annotations:
    """The subset is the one in the file's name."""
    named = _SUBSET_IN_NAME.findall(path.name.lower())
    entries = (_list_entry(path, row, named[-1] if named else None) for row in without_heading(split_rows(lines)))
    return Annotations("C-TCN list", by_id(entries), "steps", first_label=1)


def _list_entry(path: Path, row: Row, subset: str | None) -> VideoRecord:
    entry = VideoRecord(row.fields[0], f"{path}, line {row.line}", subset)
    values = numbers(path, row, row.fields[1:], _LIST_LINE)
    if not values and subset not in ("train", "training", "val", "validation"):
        return entry  # a list for inference names only the videos
    if (
        len(values) < 2
        or len(values) != 2 + 3 * values[1]
        or not all(v.is_integer() for v in values[:2] + values[2::3])
    ):
        raise DataError(
            f"{entry.place}: found {' '.join(row.fields)[:80]!r}; expected {_LIST_LINE}. Is the file cut off?"
        )
    entry.num_rows = int(values[0]) if values[0] > 0 else None
    entry.marks = [Mark(values[at + 1], values[at + 2], int(values[at])) for at in range(2, len(values), 3)]
    return entry


def read_thumos_folder(folder: Path, reading: Reading[TemporalDataConfig]) -> Annotations:
    names = list_folder(folder)[1]
    files = [found for name in names if (found := THUMOS_FILE.fullmatch(name))]
    if not files:
        raise DataError(f"{folder}: holds no files named like Diving_val.txt, but {some(names)}; see data.annotations.")
    entries: dict[tuple[str, str], VideoRecord] = {}
    for file in files:
        path = folder / file[0]
        subset = file[2].lower()
        for row in without_heading(_rows(path, reading)):
            if len(row.fields) != 3:
                raise DataError(f"{path}, line {row.line}: found {' '.join(row.fields)!r}; expected `video start end`.")
            start, end = numbers(path, row, row.fields[1:], "`video start end`")
            entry = entries.setdefault(
                (row.fields[0], subset), VideoRecord(row.fields[0], f"{path}, line {row.line}", subset)
            )
            entry.marks.append(Mark(start, end, canonical(file[1])))
    listed = folder / "detclasslist.txt"
    rows = _rows(listed, reading) if listed.is_file() else []
    class_numbers = {int(row.fields[0]): " ".join(row.fields[1:]) for row in rows if row.fields[0].isdecimal()}
    return Annotations("THUMOS14 text", by_id(entries.values()), class_numbers=class_numbers)


def read_video_info(path: Path, reading: Reading[TemporalDataConfig]) -> dict[str, VideoRecord]:
    """BSN's CSV or any table with such a header; or without a header, `video seconds` or `video frames seconds`."""
    return by_id(_info_entries(path, _rows(path, reading)))


def _info_entries(path: Path, rows: list[Row]) -> Iterator[VideoRecord]:
    columns, rows = _info_columns(path, rows)
    for row in rows:
        if len(row.fields) <= max(columns.values()):
            raise DataError(
                f"{path}, line {row.line}: has {len(row.fields)} fields, too few for {some(columns)}; complete it."
            )
        cells = {name: row.fields[column] for name, column in columns.items()}
        seconds, frames, fps = (
            positive(numbers(path, row, [cells.get(name) or "nan"], f"the {name}")[0])
            for name in ("seconds", "frames", "fps")
        )
        seconds = seconds or (frames / fps if frames and fps else None)
        fps = frames / seconds if frames and seconds else fps
        yield VideoRecord(cells["id"], f"{path}, line {row.line}", cells.get("subset") or None, [], seconds, fps)


def _info_columns(path: Path, rows: list[Row]) -> tuple[dict[str, int], list[Row]]:
    for position, row in enumerate(rows[:10]):
        heads = [re.sub(r"[^a-z]", "", field.lower()) for field in row.fields]
        columns = {name: at for name, known in _INFO_COLUMNS.items() for at, head in enumerate(heads) if head in known}
        if "id" in columns and len(columns) > 1:
            if repeated := [head for head in heads if head and heads.count(head) > 1]:
                raise DataError(f"{path}, line {row.line}: the column {repeated[0]} is repeated; keep one.")
            return columns, rows[position + 1 :]
    first = rows[0].fields if rows else []
    if len(first) not in (2, 3) or number(first[-1]) is None:
        raise DataError(
            f"{path}: starts with {' '.join(first)[:80]!r}; expected a header with the columns video and seconds "
            "(fps and subset are optional), or lines of `video frames seconds`."
        )
    return ({"id": 0, "seconds": 1} if len(first) == 2 else {"id": 0, "frames": 1, "seconds": 2}), rows
