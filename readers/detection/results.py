"""COCO's result format, in the user's own image and category ids: writing it, and reading it to be scored."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.detection import boxes as geometry
from readers.detection import masks
from readers.detection.coco import Record, as_id, records
from readers.detection.parsing import number, parse_box, parse_mask
from readers.detection.settings import DetectionDataConfig
from readers.detection.truth import Detections, Id
from readers.errors import DataError, some
from readers.reading import Reading
from readers.text.json_files import load_json, shown


def to_records(found: Detections, category_ids: Sequence[Id | None]) -> Iterator[dict[str, Any]]:
    for index, (box, label) in enumerate(zip(geometry.to_xywh(found.boxes).tolist(), found.labels, strict=True)):
        record = {"category_id": category_ids[label], "bbox": box, "score": float(found.scores[index])}
        if found.masks:
            record["segmentation"] = {"size": list(found.size), "counts": found.masks[index].decode()}
        yield record


def load_results(path: Path, reading: Reading[DetectionDataConfig]) -> dict[str, list[Record]]:
    """By image id, as text. Each record's `id` becomes its position, for messages."""
    document = load_json(path, reading)
    if not isinstance(document, list):
        raise DataError(
            f"{path}: holds {shown(document)}, not COCO's list of results with image_id, category_id, bbox and "
            "score; give a file such as `eval --out` writes."
        )
    by_image: dict[str, list[Record]] = {}
    for position, record in enumerate(records({"results": document}, "results", path)):
        if (own := as_id(record.get("image_id"))) is None:
            raise DataError(f"{path}: results[{position}] has no image_id, only {some(record)}; add it.")
        by_image.setdefault(str(own), []).append({**record, "id": position})
    return by_image


def to_detections(
    found: list[Record],
    size: tuple[int, int],
    labels: dict[str, int],
    has_masks: bool,
    path: Path,
    box_format: str = "xywh",
) -> Detections:
    """One image's results. `labels` gives the class of each category id, as text."""
    boxes = []
    classes = []
    scores = []
    rles = []
    for record in found:
        box = parse_box(record.get("bbox"), box_format, *size)
        category = str(as_id(record.get("category_id")))
        if has_masks:
            mask = parse_mask(record.get("segmentation"), *size, lambda cause, is_repair: None)
            if mask == "empty mask":
                mask = masks.from_windows([], *size)
            if isinstance(mask, str):
                raise DataError(f"{path}: results[{record['id']}] has no usable mask ({mask}); correct it.")
            rles.append(masks.to_rle(mask, *size)["counts"])
            box = box if record.get("bbox") else masks.extent(mask, *size)
        checks = (
            ("category_id", category in labels, "one of {}"),
            ("score", math.isfinite(number(record.get("score"))), "a number"),
            ("bbox", (geometry.sides(box) >= 0).all(), "[x, y, width, height]"),
        )
        for key, is_right, expected in checks:
            if not is_right:
                raise DataError(
                    f"{path}: results[{record['id']}] has the {key} {shown(record.get(key))}, "
                    f"not {expected.format(some(labels))}; correct it."
                )
        boxes.append(box)
        classes.append(labels[category])
        scores.append(number(record["score"]))
    return Detections(size, np.reshape(boxes, (-1, 4)), np.array(classes, np.int64), np.array(scores), tuple(rles))
