"""Annotations in JSON: ActivityNet's, ActionFormer's and BSN/BMN's."""

from pathlib import Path
from typing import Any

from readers.errors import DataError, nearest, some
from readers.files import canonical
from readers.temporal.annotations import Annotations, Mark, VideoRecord, positive
from readers.text.json_files import parse_json, shown
from readers.text.rows import number

_EXPECTED = '{"database": {ID: {"subset", "duration", "annotations": [{"segment": [start, end], "label"}]}}}'
_VIDEO_KEYS = {"annotations", "duration", "duration_second", "subset"}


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


def read_json_annotations(path: Path, content: str) -> Annotations:
    document = parse_json(content, path)
    if isinstance(document, dict) and "results" in document and "database" not in document:
        raise DataError(
            f"{path}: holds results, not annotations; score it with `eval {path.name} -c CONFIG --data DIR`."
        )
    database = document.get("database", document) if isinstance(document, dict) else None
    if not isinstance(database, dict) or not any(
        isinstance(v, dict) and _VIDEO_KEYS & set(v) for v in database.values()
    ):
        found = f"the keys {some(database)}" if isinstance(database, dict) and database else shown(document)
        raise DataError(f"{path}: lists no videos (found {found}); expected {_EXPECTED}.")
    label_ids: dict[str, float] = {}
    entries = {key: _entry(key, record, f"{path}, video {key!r}", label_ids) for key, record in database.items()}
    if any("duration_second" in record for record in database.values()):
        for entry in entries.values():
            entry.result_id = entry.id.removeprefix("v_")
        return Annotations("BSN/BMN JSON", entries)
    labels = {mark.label for entry in entries.values() for mark in entry.marks}
    if label_ids and labels == set(label_ids):
        return Annotations("ActionFormer JSON", entries, classes=sorted(label_ids, key=label_ids.__getitem__))
    leaves = _leaves(document.get("taxonomy"))
    return Annotations("ActivityNet JSON", entries, classes=leaves if labels.issubset(leaves) else ())


def _entry(key: str, record: Any, place: str, label_ids: dict[str, float]) -> VideoRecord:
    if not isinstance(record, dict) or not isinstance(record.get("annotations") or [], list):
        raise DataError(f"{place}: found {shown(record)}; expected {_EXPECTED}.")
    if "annotations" not in record and (stray := nearest("annotations", record) or nearest("segments", record)):
        raise DataError(f'{place}: has the key {stray!r} but no "annotations"; expected {_EXPECTED}.')

    def quantity(*names: str) -> float | None:
        return next((positive(to_number(record[name], place, name)) for name in names if name in record), None)

    subset = str(record.get("subset") or "").strip() or None
    entry = VideoRecord(key, place, subset, [], quantity("duration", "duration_second"), quantity("fps"))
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
            label_ids.setdefault(label, to_number(annotation["label_id"], where, "label_id"))
        entry.marks.append(Mark(*span, label))
    return entry


def _leaves(taxonomy: Any) -> list[str]:
    """ActivityNet's classes are the nodes of its taxonomy that have no children."""
    nodes = [node for node in taxonomy if isinstance(node, dict)] if isinstance(taxonomy, list) else []
    parents = {str(node.get("parentId")) for node in nodes}
    return sorted(
        {canonical(str(n["nodeName"])) for n in nodes if "nodeName" in n and str(n.get("nodeId")) not in parents}
    )
