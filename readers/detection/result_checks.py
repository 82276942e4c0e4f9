"""A file of results under the checks that annotations pass, and held against the annotations themselves."""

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
    """The format of the boxes. If another than COCO's finds far more of the objects, that is refused, never assumed."""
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
            f"{path}: boxes such as {shown(example)} do not look like COCO's left, top, width and height in pixels: "
            f"read as {best} they find {hits[best]:,} objects, against {hits['xywh']:,}; set "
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
        rows = np.column_stack([boxes, found.labels, found.scores])
        for _ in range(0 if found.masks else len(rows) - len({row.tobytes() for row in rows})):
            self._findings.warn("duplicate result, which counts as false", image)
        objects = ~truth.is_crowd
        self._num_annotated += bool(objects.any())
        if objects.any() and not len(boxes):
            self._without_results.append(truth.image_id)
        elif objects.any():
            likeliest = np.argsort(-found.scores, kind="stable")[: 2 * objects.sum()]
            is_close = geometry.iou(truth.boxes[objects, None], boxes[likeliest]) > _CLOSE
            labels = found.labels[likeliest][is_close.argmax(axis=1)]
            scale = truth.boxes[objects, 2:].max(axis=0) / np.maximum(
                boxes[likeliest[: objects.sum()], 2:].max(axis=0), 1e-9
            )
            if (geometry.iou(truth.boxes[objects, None], boxes[likeliest] * np.tile(scale, 2)) > _SAME).any(
                axis=1
            ).mean() >= 0.5:
                self._scales += [] if is_close.any() else [float(1 / scale[0])]
            self._matches += np.column_stack([labels, truth.labels[objects]])[is_close.any(axis=1)].tolist()

    def finish(
        self, path: Path, ids: Sequence[Id | None], classes: Sequence[str], reading: Reading[DetectionDataConfig]
    ) -> None:
        if len(self._without_results) > max(1, self._num_annotated / 4):
            reading.warn(
                f"{path.name} has no result for {len(self._without_results):,} of the {self._num_annotated:,} images "
                f"with objects, such as {some(self._without_results, 3)}; check --split, and that the file is whole."
            )
        if len(self._scales) >= max(_LEAST_EVIDENCE, self._num_annotated / 2):
            reading.warn(
                f"in {len(self._scales):,} of {self._num_annotated:,} images, the boxes of {path.name} fit the objects "
                f"only as if the image were {np.median(self._scales):.2g} times as wide; "
                "give them in the pixels of its file."
            )
        if meaning := renumbering([(found, true) for found, true in self._matches]):
            pairs = (f"{ids[found]} on {ids[true]} ({classes[true]})" for found, true in meaning.items())
            reading.warn(
                f"the category ids of {path.name} look shifted or renumbered, since its results lie on objects of "
                f"other ids: {some(pairs, 5)}; write each category_id as the annotations do."
            )
