"""Boxes as arrays [..., 4] of left, top, right and bottom, in continuous pixels: a width is right minus left."""

from collections.abc import Sequence

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    """[..., 4] -> widths and heights, [..., 2]"""
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: np.ndarray) -> np.ndarray:
    return sides(boxes).prod(axis=-1)


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[..., :2], sides(boxes)], axis=-1)


def clip(boxes: np.ndarray, height: float, width: float) -> np.ndarray:
    return np.clip(boxes, 0, [width, height, width, height])


def mirror(boxes: np.ndarray, width: float) -> np.ndarray:
    return boxes[..., [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]


def enclose_turned(box: np.ndarray, degrees: float) -> np.ndarray:
    """The upright box around one that is turned about its centre."""
    cos, sin = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    half = np.array([[cos, sin], [sin, cos]]) @ sides(box) / 2
    centre = (box[:2] + box[2:]) / 2
    return np.concatenate([centre - half, centre + half]).round(6)


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that boxes share. The two arrays are broadcast against each other."""
    width, height = (
        np.minimum(first[..., axis + 2], second[..., axis + 2]) - np.maximum(first[..., axis], second[..., axis])
        for axis in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, broadcast in the same way."""
    shared = intersection(first, second)
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-30)


def encode(boxes: np.ndarray, references: np.ndarray, weights: Sequence[float] = (1, 1, 1, 1)) -> np.ndarray:
    """The shift of the centre in reference sizes, and the logarithm of the ratio of sizes."""
    shift = (boxes[..., :2] + boxes[..., 2:] - references[..., :2] - references[..., 2:]) / 2 / sides(references)
    return np.concatenate([shift, np.log(sides(boxes) / sides(references))], axis=-1) * weights
