"""COCO's result format, in the user's own image and category ids: writing it, and reading it to be scored."""

import math
from collections.abc import Iterable, Iterator, Sequence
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
        record["id"] = position
        by_image.setdefault(str(own), []).append(record)
    return by_image


def with_padded_ids(by_image: dict[str, list[Record]], image_ids: Iterable[Id]) -> dict[str, list[Record]]:
    """Other toolkits write the id of 000005.jpg as the number 5."""
    ids = set(map(str, image_ids))
    padded = {own.lstrip("0") or "0": own for own in ids if own.isdecimal()}
    if len(padded) < sum(map(str.isdecimal, ids)):
        return by_image
    renamed = {padded.get(key, key): records for key, records in by_image.items()}
    return renamed if len(renamed) == len(by_image) else by_image


def _usual_detections(
    found: list[Record], size: tuple[int, int], labels: dict[str, int], has_masks: bool
) -> Detections | None:
    """All at once, if each is as COCO has it. None leaves them to be read one by one, which names any fault."""
    try:
        values = np.array([[*record["bbox"], record["score"]] for record in found])
        classes = np.array([labels[str(record["category_id"])] for record in found], np.int64)
        rles = [record["segmentation"] for record in found] if has_masks else []
        texts = tuple(rle["counts"].encode() for rle in rles if rle["size"] == list(size))
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    if values.dtype.kind not in "if" or values.shape != (len(found), 5):
        return None
    if not (np.abs(values) < 1e12).all() or (values[:, 2:4] < 0).any():
        return None
    if has_masks and not (len(texts) == len(found) and masks.are_sound(texts, *size)):
        return None
    values = values.astype(np.float64)
    boxes = np.concatenate([values[:, :2], values[:, :2] + values[:, 2:4]], axis=1)
    return Detections(size, boxes, classes, values[:, 4], texts)


def to_detections(
    found: list[Record],
    size: tuple[int, int],
    labels: dict[str, int],
    has_masks: bool,
    path: Path,
    box_format: str = "xywh",
) -> Detections:
    """One image's results. `labels` gives the class of each category id, as text."""
    if box_format == "xywh" and (usual := _usual_detections(found, size, labels, has_masks)):
        return usual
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
