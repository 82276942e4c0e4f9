"""Detections and proposals in files: ActivityNet's result JSON, ActionFormer's pickle, and THUMOS14's lines."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from readers.errors import DataError, some
from readers.files import damage_as, open_binary
from readers.pickles import ArrayUnpickler, PickledArray, as_text
from readers.reading import Reading
from readers.temporal.annotations import to_label, to_number, to_span
from readers.temporal.arrays import DAMAGE
from readers.temporal.segments import ScoredSegments
from readers.temporal.settings import TemporalDataConfig
from readers.text.decoding import open_text
from readers.text.json_files import is_json, parse_json, shown
from readers.text.lines import load_lines
from readers.text.rows import numbers, split_rows, without_heading

_JSON = '{"results": {ID: [{"label", "score", "segment": [start, end]}]}}'
_LINE = "`video start end class score`"
_COLUMNS = ("video-id", "t-start", "t-end", "label", "score")  # ActionFormer's


class _Written(NamedTuple):
    video: str
    place: str
    label: str | int | None  # a proposal has none
    span: tuple[float, float]
    score: float


class Results(NamedTuple):
    by_video: dict[str, ScoredSegments]
    has_classes: bool  # false for proposals, whose labels are all 0


def to_records(detections: ScoredSegments, classes: Sequence[str] | None) -> list[dict[str, Any]]:
    """Without `classes` they are proposals, which have no label."""
    rows = zip(detections.labels.tolist(), detections.scores.tolist(), detections.spans.tolist(), strict=True)
    if classes is None:
        return [{"score": score, "segment": span} for _, score, span in rows]
    return [{"label": classes[label], "score": score, "segment": span} for label, score, span in rows]


def to_document(results: Iterable[tuple[str, ScoredSegments]], classes: Sequence[str] | None) -> dict[str, Any]:
    """With the three keys that ActivityNet's evaluator requires."""
    return {
        "version": "VERSION 1.3",
        "external_data": {"used": True, "details": "Features extracted beforehand."},
        "results": {video: to_records(detections, classes) for video, detections in results},
    }


def is_pickle(path: Path) -> bool:
    return path.suffix.lower() in (".pkl", ".pickle")


def load_pickle(path: Path) -> Any:
    """Without running code. Its arrays become lists."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {as_text(key): plain(inner) for key, inner in value.items()}
        return value.to_numpy().tolist() if isinstance(value, PickledArray) and value.is_numeric() else value

    def damaged(error: Exception) -> DataError:
        return DataError(f"{path}: is a truncated or damaged pickle ({error}); write it again.")

    with open_binary(path) as file, damage_as(damaged, (*DAMAGE, RecursionError)):
        return plain(ArrayUnpickler(file, str(path), "Save it as JSON").load())


def _detections(path: Path, reading: Reading[TemporalDataConfig]) -> Iterator[_Written]:
    if is_pickle(path):
        return _from_columns(path, load_pickle(path))
    content = open_text(path, reading).content()
    return _from_json(path, content) if is_json(path, content) else _from_lines(path, load_lines(path, reading))


def read_results(
    path: Path,
    classes: Sequence[str] | None,
    class_numbers: Mapping[int, str],
    reading: Reading[TemporalDataConfig],
) -> Results:
    """A class is given by its name, or by one of the `class_numbers`. Without `classes`, no label is read."""
    index_of: dict[str | int | None, int] = {name: index for index, name in enumerate(classes or ())}
    index_of |= {number: index_of[name] for number, name in class_numbers.items() if name in index_of}
    found: dict[str, list[tuple[float, float, int, float]]] = {}
    has_classes = None
    for written in _detections(path, reading):
        start, end = written.span
        is_labelled = classes is not None and written.label is not None
        if has_classes not in (None, is_labelled):
            raise DataError(f"{written.place}: some detections have a label and some have none; label all, or none.")
        has_classes = is_labelled
        label = index_of.get(written.label, index_of.get(str(written.label))) if is_labelled else 0
        if label is None:
            raise DataError(
                f"{written.place}: the label {written.label!r} is not a class of the annotations "
                f"({some(classes or ())}); correct it, or list it in data.class_list."
            )
        if not all(map(math.isfinite, (start, end, written.score))) or end < start:
            raise DataError(
                f"{written.place}: [{start}, {end}] with score {written.score} is not a valid detection; remove it."
            )
        found.setdefault(written.video, []).append((start, end, label, written.score))
    tables = {video: np.array(rows) for video, rows in found.items()}
    by_video = {
        video: ScoredSegments(rows[:, :2], rows[:, 2].astype(np.int64), rows[:, 3]) for video, rows in tables.items()
    }
    return Results(by_video, has_classes is not False)


def _from_columns(path: Path, table: Any) -> Iterator[_Written]:
    columns = [table.get(name) for name in _COLUMNS] if isinstance(table, dict) else [None]
    if not all(isinstance(column, list) and len(column) == len(columns[0] or ()) for column in columns):
        raise DataError(
            f"{path}: is not ActionFormer's eval_results.pkl, which has {some(_COLUMNS)}, all of the same length."
        )
    for position, (video, start, end, label, score) in enumerate(zip(*columns, strict=True), 1):
        place = f"{path}, detection {position}"
        span = to_number(start, place, "the start"), to_number(end, place, "the end")
        yield _Written(as_text(video), place, to_label(label, place), span, to_number(score, place, "the score"))


def _from_json(path: Path, content: str) -> Iterator[_Written]:
    document = parse_json(content, path)
    results = document.get("results") if isinstance(document, dict) else None
    if not isinstance(results, dict) or not all(isinstance(records, list) for records in results.values()):
        raise DataError(f"{path}: starts with {shown(document)}; expected {_JSON}.")
    for video, records in results.items():
        for position, record in enumerate(records, 1):
            place = f"{path}, video {video!r}, detection {position}"
            span = to_span(record, place)
            score = to_number(record.get("score"), place, "the score")
            label = to_label(record["label"], place) if "label" in record else None
            yield _Written(video, place, label, span, score)


def _from_lines(path: Path, lines: Sequence[str]) -> Iterator[_Written]:
    for row in without_heading(split_rows(lines)):
        place = f"{path}, line {row.line}"
        if len(row.fields) != 5:
            raise DataError(f"{place}: found {' '.join(row.fields)[:80]!r}; expected {_LINE}.")
        video, _, _, label, _ = row.fields
        start, end, score = numbers(path, row, [*row.fields[1:3], row.fields[4]], _LINE)
        yield _Written(video, place, int(label) if label.isdecimal() else label, (start, end), score)
