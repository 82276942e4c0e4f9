"""What annotation files say, before any of it is checked against features.

JSON is ActivityNet's, ActionFormer's, OpenTAD's, BSN's or Charades'.
Text is C-TCN's lists, or THUMOS14's files by class.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from readers.account import count_unused_fields
from readers.errors import DataError, nearest, some
from readers.files import canonical, list_folder
from readers.formats import unrecognised
from readers.reading import Reading
from readers.splits import SPLIT_OF
from readers.temporal.settings import TemporalDataConfig, TimeUnit
from readers.text.json_files import parse_json, shown
from readers.text.lines import load_lines
from readers.text.rows import Row, number, numbers, split_rows, without_heading


class Mark(NamedTuple):
    """One annotated segment, as written."""

    start: float
    end: float
    label: str | int


@dataclass
class VideoRecord:
    """One video's record."""

    id: str
    place: str  # the file and line or key, for messages
    subset: str | None = None
    marks: list[Mark] = field(default_factory=list)
    duration_s: float | None = None
    fps: float | None = None
    covered_share: float | None = None  # of the duration, by the features (BSN's feature_frame)
    num_rows: int | None = None  # that times in steps refer to (C-TCN lists)
    result_id: str | None = None  # its key in result files, if not `id`
    num_frames: int | None = None  # if each has a label. The marks then cover them all, in order


@dataclass
class Annotations:
    format: str
    entries: dict[str, VideoRecord]
    unit: TimeUnit = "seconds"
    first_label: int | None = None  # where the format fixes it
    classes: Sequence[str] = ()  # where the file lists them
    class_numbers: Mapping[int, str] = field(default_factory=dict)  # as files of detections write them
    has_label_ids: bool = False  # which order `classes`
    homes: Sequence[Path] = ()  # the folders of the files

    @property
    def labels_frames(self) -> bool:
        return any(entry.num_frames for entry in self.entries.values())


def by_id(entries: Iterable[VideoRecord]) -> dict[str, VideoRecord]:
    found: dict[str, VideoRecord] = {}
    for entry in entries:
        if (first := found.setdefault(entry.id, entry)) is not entry:
            what = "twice" if first.subset == entry.subset else f"in two splits, {first.subset} and {entry.subset}"
            raise DataError(f"Video {entry.id!r} appears {what}: {first.place} and {entry.place}; remove one.")
    return found


def subset_key(subset: str | None) -> str:
    """One spelling for each subset, such as `val` for `Validation`. Empty for no subset."""
    name = (subset or "").lower()
    return SPLIT_OF.get(name, name)


def positive(value: float | None) -> float | None:
    """Files write 0, -1 or NaN for a duration or rate that they do not know."""
    return value if value is not None and math.isfinite(value) and value > 0 else None


_EXPECTED = '{"database": {ID: {"subset", "duration", "annotations": [{"segment": [start, end], "label"}]}}}'
VIDEO_KEYS = frozenset({"annotations", "actions", "duration", "duration_second", "subset"})
_FRAME_COUNTS = ("frame", "frames", "num_frames", "total_frames")  # OpenTAD writes the first
_VIDEO_FIELDS = VIDEO_KEYS.union(_FRAME_COUNTS, ("fps", "duration_frame", "feature_frame"))
_SEGMENT_FIELDS = frozenset({"segment", "label", "label_id"})


def to_number(value: Any, place: str, what: str) -> float:
    """Numbers may be written as strings, and null stands for NaN."""
    found = number("nan" if value is None else str(value).strip()) if not isinstance(value, list | dict) else None
    if found is None:
        raise DataError(f"{place}: {what} is {shown(value)}, which is not a plain number; correct it.")
    return found


def to_span(record: Any, place: str) -> tuple[float, float]:
    span = record.get("segment") if isinstance(record, dict) else None
    if not isinstance(span, list) or len(span) != 2:
        raise DataError(f'{place}: found {shown(record)}; expected an object with "segment": [start, end].')
    return to_number(span[0], place, "the start"), to_number(span[1], place, "the end")


def to_label(value: Any, place: str) -> str | int:
    if isinstance(value, str) and value.strip():
        return canonical(" ".join(value.split()))
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    raise DataError(f'{place}: "label" is {shown(value)}; give a class name or a whole number.')


def read_json_annotations(path: Path, content: str, reading: Reading[TemporalDataConfig]) -> Annotations:
    document = parse_json(content, path)
    if isinstance(document, dict) and "results" in document and "database" not in document:
        raise DataError(
            f"{path}: holds results, not annotations; score it with `eval {path.name} -c CONFIG --data DIR`."
        )
    database = document.get("database", document) if isinstance(document, dict) else None
    if not isinstance(database, dict) or not any(
        isinstance(v, dict) and VIDEO_KEYS & set(v) for v in database.values()
    ):
        found = f"the keys {some(database)}" if isinstance(database, dict) and database else shown(document)
        raise unrecognised(path, f"{path}: lists no videos (found {found}); expected {_EXPECTED}.")
    label_ids: dict[str, float] = {}
    config = reading.config
    entries = {
        key: _entry(key, record, f"{path}, video {key!r}", label_ids, config) for key, record in database.items()
    }
    count_unused_fields(database.values(), _VIDEO_FIELDS, path, reading)
    segments = (segment for record in database.values() for segment in record.get("annotations") or ())
    count_unused_fields(segments, _SEGMENT_FIELDS, path, reading)
    if any("actions" in record and "annotations" not in record for record in database.values()):
        return Annotations("Charades/MultiTHUMOS JSON", entries)
    if any("duration_second" in record for record in database.values()):
        for entry in entries.values():
            entry.result_id = entry.id.removeprefix("v_")
        return Annotations("BSN/BMN JSON", entries)
    labels = {mark.label for entry in entries.values() for mark in entry.marks}
    if label_ids and labels == set(label_ids):
        classes = sorted(label_ids, key=label_ids.__getitem__)
        by_number = {int(number): name for name, number in label_ids.items() if number.is_integer()}
        return Annotations("ActionFormer JSON", entries, classes=classes, class_numbers=by_number, has_label_ids=True)
    leaves = _leaves(document.get("taxonomy"))
    return Annotations("ActivityNet JSON", entries, classes=leaves if labels.issubset(leaves) else ())


def _entry(key: str, record: Any, place: str, label_ids: dict[str, float], config: TemporalDataConfig) -> VideoRecord:
    if not isinstance(record, dict) or not isinstance(record.get("annotations") or [], list):
        raise DataError(f"{place}: found {shown(record)}; expected {_EXPECTED}.")
    if not {"annotations", "actions"} & set(record) and (
        stray := nearest("annotations", record) or nearest("segments", record)
    ):
        raise DataError(f'{place}: has the key {stray!r} but no "annotations"; expected {_EXPECTED}.')

    def quantity(*names: str) -> float | None:
        return next((positive(to_number(record[name], place, name)) for name in names if name in record), None)

    subset = str(record.get("subset") or "").strip() or None
    entry = VideoRecord(key, place, subset, [], quantity("duration", "duration_second"), quantity("fps"))
    counts = (name for name in _FRAME_COUNTS if type(record.get(name)) in (int, float) and not config.has_first_rules)
    if not entry.fps and entry.duration_s and (frames := quantity(*counts)):
        entry.fps = frames / entry.duration_s
    if "annotations" not in record:
        entry.marks = _triples(record.get("actions") or [], place)
    if frames := quantity("duration_frame"):
        entry.fps = frames / entry.duration_s if entry.duration_s else entry.fps
        # PaddleVideo's copy of this file adds the subset, and its features span the whole duration.
        if subset is None and (covered := quantity("feature_frame")):
            entry.covered_share = covered / frames
    for position, annotation in enumerate(record.get("annotations") or (), 1):
        where = f"{place}, annotation {position}"
        span = to_span(annotation, where)
        label = to_label(annotation.get("label", annotation.get("label_id")), where)
        if isinstance(label, str) and annotation.get("label_id") is not None:
            own = to_number(annotation["label_id"], where, "label_id")
            if label_ids.setdefault(label, own) != own and not config.has_first_rules:
                raise DataError(
                    f"{where}: {label!r} has the label_id {own:g} here, but {label_ids[label]:g} earlier; "
                    "correct the label or its id."
                )
        entry.marks.append(Mark(*span, label))
    return entry


def _triples(actions: Any, place: str) -> list[Mark]:
    """`actions`, as Charades and MultiTHUMOS are distributed: [class, start, end] for each."""
    marks = []
    for position, action in enumerate(actions if isinstance(actions, list) else [actions], 1):
        where = f"{place}, action {position}"
        if not isinstance(action, list) or len(action) != 3:
            raise DataError(f"{where}: found {shown(action)}; expected [class, start, end].")
        marks.append(Mark(*to_span({"segment": action[1:]}, where), to_label(action[0], where)))
    return marks


def _leaves(taxonomy: Any) -> list[str]:
    """ActivityNet's classes are the nodes of its taxonomy that have no children."""
    nodes = [node for node in taxonomy if isinstance(node, dict)] if isinstance(taxonomy, list) else []
    parents = {str(node.get("parentId")) for node in nodes}
    return sorted(
        {canonical(str(n["nodeName"])) for n in nodes if "nodeName" in n and str(n.get("nodeId")) not in parents}
    )


THUMOS_FILE = re.compile(r"(.+)_(train|training|val|validation|test|testing)\.txt", re.IGNORECASE)

_SUBSET_IN_NAME = re.compile(r"(?<![a-z])(training|train|validation|val|testing|test)(?![a-z])")
_LIST_LINE = "`video rows count`, then `label start end` for each segment"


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
        held = f"no JSON file and none named like Diving_val.txt, but {some(names) or 'nothing'}"
        raise unrecognised(folder, f"{folder}: holds {held}; see data.annotations.")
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
