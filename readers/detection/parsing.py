"""An annotation's `bbox` and `segmentation`, as written, to arrays that are safe to compute with."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from readers.detection import masks
from readers.detection.masks import Mask

NO_MASK = "object without a mask"

# pycocotools walks a polygon's outline pixel by pixel, however far outside the image that leads.
_MAX_OUTLINE = 5_000_000


def number(value: Any) -> float:
    """NaN if the value is not a number."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def parse_box(value: Any, box_format: str, height: int, width: int) -> np.ndarray:
    """Left, top, right and bottom; NaN unless there are four finite numbers."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    values = list(map(number, value)) if isinstance(value, list) and len(value) == 4 else [math.nan]
    if not all(abs(coordinate) < 1e12 for coordinate in values):
        return np.full(4, np.nan)
    x, y, third, fourth = values
    if box_format.startswith("cxcywh"):
        x, y = x - third / 2, y - fourth / 2
    box = np.array([x, y, third, fourth] if box_format.startswith("xyxy") else [x, y, x + third, y + fourth])
    return box * [width, height, width, height] if box_format.endswith("fraction") else box


def is_visible(box: np.ndarray, height: int, width: int) -> bool:
    left, top, right, bottom = box.tolist()
    return max(left, 0) < min(right, width) and max(top, 0) < min(bottom, height)


def parse_mask(
    value: Any, height: int, width: int, note: Callable[[str, bool], None], in_fractions: bool = False
) -> Mask | str:
    """The mask, or why there is none. `note(cause, is_repair)` is called for each part that is repaired or dropped."""
    if not value or value == [[]]:
        return NO_MASK
    if not isinstance(value, list):
        return _run_lengths(value, height, width)
    if not isinstance(value[0], list | dict):
        note("polygon's nesting", True)
        value = [value]
    elif all(map(_is_point, value)) and len(value) > 2:
        note("polygon's nesting", True)
        value = [[coordinate for point in value for coordinate in point]]
    parts = [
        _run_lengths(part, height, width)
        if isinstance(part, dict)
        else _polygon(part, height, width, note, in_fractions)
        for part in value
    ]
    good: list[Mask] = [part for part in parts if not isinstance(part, str)]
    for cause in (part for part in parts if isinstance(part, str)):
        if not good:
            return cause
        note(f"part of a mask: {cause}", False)
    if all(isinstance(part, tuple) for part in good):
        polygons = tuple(polygon for part in good if isinstance(part, tuple) for polygon in part)
        return polygons if masks.area(polygons, height, width) else "empty mask"
    return bytes(coco_mask.merge([masks.to_rle(part, height, width) for part in good])["counts"])


def _is_point(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def _polygon(part: Any, height: int, width: int, note: Callable[[str, bool], None], in_fractions: bool) -> Mask | str:
    try:
        points = np.array(part, np.float64)
    except (TypeError, ValueError, OverflowError):
        return "polygon that is not a list of numbers"
    if points.size < 6 or points.size % 2:
        return "polygon with under three points or an odd count"
    if points.ndim > 1:
        note("polygon's nesting", True)
        points = points.ravel()
    reach = np.abs(points).max()
    if in_fractions and reach <= 1.5:
        points = (points.reshape(-1, 2) * [width, height]).ravel()
    if not reach < _MAX_OUTLINE or (
        reach * len(points) > _MAX_OUTLINE and np.abs(points[2:] - points[:-2]).sum() > _MAX_OUTLINE
    ):
        return "polygon that is not finite or absurdly long"
    return (points,)


def _run_lengths(value: Any, height: int, width: int) -> Mask | str:
    damaged = "damaged run-length mask"
    if not isinstance(value, dict) or not isinstance(size := value.get("size"), list):
        return damaged
    if list(map(number, size)) != [height, width]:
        return "run-length mask of another size than the image"
    given = value.get("counts")
    try:
        counts = masks.decompress(given.encode()) if isinstance(given, str) else np.array(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        return damaged
    if counts.ndim != 1 or not ((counts >= 0) & (counts == np.floor(counts))).all() or counts.sum() != height * width:
        return damaged
    return masks.compress(counts.astype(np.int64), height, width) if counts[1::2].any() else "empty mask"
