"""Detections in files: ActivityNet's result JSON, and THUMOS14's `video start end class score` lines."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from readers.errors import DataError, some
from readers.reading import Reading
from readers.temporal.annotations import to_label, to_number, to_span
from readers.temporal.segments import ScoredSegments
from readers.temporal.settings import TemporalDataConfig
from readers.text.decoding import open_text
from readers.text.json_files import is_json, parse_json, shown
from readers.text.lines import load_lines
from readers.text.rows import numbers, split_rows, without_heading

_JSON = '{"results": {ID: [{"label", "score", "segment": [start, end]}]}}'
_LINE = "`video start end class score`"


class _Written(NamedTuple):
    video: str
    place: str
    label: str | int
    span: tuple[float, float]
    score: float


def to_records(detections: ScoredSegments, classes: Sequence[str]) -> list[dict[str, Any]]:
    rows = zip(detections.labels.tolist(), detections.scores.tolist(), detections.spans.tolist(), strict=True)
    return [{"label": classes[label], "score": score, "segment": span} for label, score, span in rows]


def to_document(results: Iterable[tuple[str, ScoredSegments]], classes: Sequence[str]) -> dict[str, Any]:
    """With the three keys that ActivityNet's evaluator requires."""
    return {
        "version": "VERSION 1.3",
        "external_data": {"used": True, "details": "Features extracted beforehand."},
        "results": {video: to_records(detections, classes) for video, detections in results},
    }


def read_results(
    path: Path,
    classes: Sequence[str],
    class_numbers: Mapping[int, str],
    reading: Reading[TemporalDataConfig],
) -> dict[str, ScoredSegments]:
    """By video. A class is given by its name, or by one of the `class_numbers`."""
    content = open_text(path, reading).content()
    detections = _from_json(path, content) if is_json(path, content) else _from_lines(path, load_lines(path, reading))
    index_of: dict[str | int, int] = {name: index for index, name in enumerate(classes)}
    index_of |= {number: index_of[name] for number, name in class_numbers.items() if name in index_of}
    found: dict[str, list[tuple[float, float, int, float]]] = {}
    for written in detections:
        start, end = written.span
        label = index_of.get(written.label, index_of.get(str(written.label)))
        if label is None:
            raise DataError(
                f"{written.place}: the label {written.label!r} is not a class of the annotations ({some(classes)}); "
                "correct it, or list it in data.class_list."
            )
        if not all(map(math.isfinite, (start, end, written.score))) or end < start:
            raise DataError(f"{written.place}: [{start}, {end}] with score {written.score} is no detection; remove it.")
        found.setdefault(written.video, []).append((start, end, label, written.score))
    tables = {video: np.array(rows) for video, rows in found.items()}
    return {
        video: ScoredSegments(rows[:, :2], rows[:, 2].astype(np.int64), rows[:, 3]) for video, rows in tables.items()
    }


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
            yield _Written(video, place, to_label(record.get("label"), place), span, score)


def _from_lines(path: Path, lines: Sequence[str]) -> Iterator[_Written]:
    for row in without_heading(split_rows(lines)):
        place = f"{path}, line {row.line}"
        if len(row.fields) != 5:
            raise DataError(f"{place}: found {' '.join(row.fields)[:80]!r}; expected {_LINE}.")
        video, _, _, label, _ = row.fields
        start, end, score = numbers(path, row, [*row.fields[1:3], row.fields[4]], _LINE)
        yield _Written(video, place, int(label) if label.isdecimal() else label, (start, end), score)
