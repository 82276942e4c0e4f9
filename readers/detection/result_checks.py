"""Checks of a results file, by itself and against the annotations."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from readers.detection import boxes as geometry
from readers.detection.coco import Record
from readers.detection.parsing import number, parse_box
from readers.detection.settings import DetectionDataConfig, WrittenBoxFormat
from readers.detection.truth import Detections, Id, Truth
from readers.errors import DataError, some
from readers.findings import Findings
from readers.plausibility import renumbering
from readers.reading import Reading
from readers.text.json_files import shown

_NUM_JUDGED = 200  # images
_LEAST_EVIDENCE = 3
_CLOSE = 0.7  # IoU
_SAME = 0.8


def judge_result_boxes(
    found: Mapping[str, list[Record]], truths: Iterator[Truth], path: Path, config: DetectionDataConfig
) -> str:
    """The format of the boxes. It is an error if another format than COCO's matches far more of the objects."""
    if config.results_box_format != "auto":
        return config.results_box_format
    hits = dict.fromkeys(get_args(WrittenBoxFormat), 0)
    num_judged = 0
    example = None
    for truth in truths:
        if not len(truth.boxes) or not (records := _likeliest(found.get(str(truth.image_id), []), len(truth.boxes))):
            continue
        example = example or records[0].get("bbox")
        for name in hits:
            boxes = np.nan_to_num([parse_box(record.get("bbox"), name, *truth.size) for record in records])
            hits[name] += int((geometry.iou(truth.boxes[:, None], boxes).max(axis=1) > _CLOSE).sum())
        if (num_judged := num_judged + 1) == _NUM_JUDGED:
            break
    best = max(hits, key=hits.__getitem__)
    if hits[best] >= max(_LEAST_EVIDENCE, 2 * hits["xywh"]):
        raise DataError(
            f"{path}: boxes such as {shown(example)} do not look like COCO's [left, top, width, height] in pixels: "
            f"read as {best} they match {hits[best]:,} objects, against {hits['xywh']:,} as xywh; set "
            f"data.results_box_format={best}, or xywh to read them as they are."
        )
    return "xywh"


def _likeliest(records: list[Record], count: int) -> list[Record]:
    scores = np.nan_to_num([number(record.get("score")) for record in records])
    return [records[at] for at in np.argsort(-scores, kind="stable")[:count]]


class ResultChecker:
    """Call `add` for each image, then `finish`. Results are scored as written, so it only warns."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._matches: list[tuple[int, int]] = []
        self._without_results: list[Id] = []
        self._num_annotated = 0
        self._scales: list[float] = []  # of the images whose results fit only when rescaled

    def add(self, truth: Truth, found: Detections) -> None:
        height, width = truth.size
        boxes = found.boxes
        image = f"image {truth.image_id}"
        is_outside = (geometry.sides(geometry.clip(boxes, height, width)) <= 0).any(axis=1)
        is_outside &= (geometry.sides(boxes) > 0).all(axis=1)
        for box in geometry.to_xywh(boxes[is_outside]).round(1).tolist():
            cause = "result wholly outside its image; boxes must be in the pixels of the file"
            self._findings.warn(cause, f"{image} ({box} in {width}x{height})")
        if not found.masks:
            rows = np.column_stack([boxes, found.labels, found.scores])
            for _ in range(len(rows) - len({row.tobytes() for row in rows})):
                self._findings.warn("duplicate result, which counts as false", image)
        objects = ~truth.is_crowd
        self._num_annotated += bool(objects.any())
        if objects.any() and not len(boxes):
            self._without_results.append(truth.image_id)
        elif objects.any():
            self._compare(truth.boxes[objects], truth.labels[objects], found)

    def _compare(self, true_boxes: np.ndarray, true_labels: np.ndarray, found: Detections) -> None:
        """Records which classes the best results overlap, and whether they fit only after rescaling."""
        best = np.argsort(-found.scores, kind="stable")[: 2 * len(true_boxes)]
        boxes = found.boxes[best]
        is_close = geometry.iou(true_boxes[:, None], boxes) > _CLOSE
        labels = found.labels[best][is_close.argmax(axis=1)]
        self._matches += np.column_stack([labels, true_labels])[is_close.any(axis=1)].tolist()
        scale = true_boxes[:, 2:].max(axis=0) / np.maximum(boxes[: len(true_boxes), 2:].max(axis=0), 1e-9)
        fits_rescaled = (geometry.iou(true_boxes[:, None], boxes * np.tile(scale, 2)) > _SAME).any(axis=1)
        if fits_rescaled.mean() >= 0.5 and not is_close.any():
            self._scales.append(float(1 / scale[0]))

    def finish(
        self, path: Path, ids: Sequence[Id | None], classes: Sequence[str], reading: Reading[DetectionDataConfig]
    ) -> None:
        if len(self._without_results) > max(1, self._num_annotated / 4):
            reading.warn(
                f"{path.name} has no result for {len(self._without_results):,} of the {self._num_annotated:,} images "
                f"with objects, such as {some(self._without_results, 3)}; check --split, and that the file is "
                "complete."
            )
        if len(self._scales) >= max(_LEAST_EVIDENCE, self._num_annotated / 2):
            reading.warn(
                f"in {len(self._scales):,} of {self._num_annotated:,} images, the boxes of {path.name} seem to be for "
                f"an image {np.median(self._scales):.2g} times as wide; give the boxes in the pixels of the original "
                "image."
            )
        if meaning := renumbering([(found, true) for found, true in self._matches]):
            pairs = (f"{ids[found]} on {ids[true]} ({classes[true]})" for found, true in meaning.items())
            reading.warn(
                f"the category ids of {path.name} look shifted or renumbered, since its boxes overlap objects with "
                f"other ids: {some(pairs, 5)}; use the same category ids as the annotations."
            )
