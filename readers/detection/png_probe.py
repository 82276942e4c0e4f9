"""What a scan learns of a PNG mask of objects: each object's value and run lengths."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from readers.detection import masks
from readers.errors import Unusable
from readers.images.color_tables import Color
from readers.images.mask_files import pack_colors, stored_mask

ObjectKind = Literal["values", "regions", "whole"]

_COLORED = 1 << 40  # added to a packed colour, so that it is no grey value


def color_value(color: Color) -> int:
    """As the probe gives it. A grey is its level, so black is the background."""
    return color[0] if len(set(color)) == 1 else _COLORED + int(pack_colors(np.array(color)))


def is_color(value: int) -> bool:
    return value >= _COLORED


def value_name(value: int) -> str:
    return f"#{value - _COLORED:06x}" if is_color(value) else str(value)


def _values(path: str, max_pixels: int) -> np.ndarray:
    """[height, width]. Transparent pixels are the background, and black on them is then an object."""
    array = stored_mask(path, max_pixels).array
    if array.ndim == 2:
        return array
    if array.shape[2] > 4 or array.dtype != np.uint8:
        raise Unusable(path, "not one number or colour a pixel", f"{array.shape[2]} bands of {array.dtype}")
    bands = array[..., :3] if array.shape[2] > 2 else array[..., :1]
    values = bands[..., 0]
    if not (is_grey := (bands == bands[..., :1]).all(axis=2)).all():
        values = np.where(is_grey, values, pack_colors(bands).astype(np.int64) + _COLORED)
    if array.shape[2] in (2, 4) and not (is_opaque := array[..., -1] > 127).all():
        return np.where(is_opaque, values if values[is_opaque].any() else 1, 0)
    return values


def _runs(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each value but 0, with the starts and ends of its runs down the columns: [runs, 2]."""
    flat = values.T.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [len(flat)]])
    order = np.argsort(flat[edges[:-1]], kind="stable")
    distinct, firsts = np.unique(flat[edges[order]], return_index=True)
    for value, own in zip(distinct.tolist(), np.split(order, firsts[1:]), strict=True):
        if value:
            yield value, np.stack([edges[own], edges[own + 1]], axis=1)


def _regions(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The same for each connected region of a value."""
    for value, _ in _runs(values):
        _, regions = cv2.connectedComponents((values == value).astype(np.uint8))
        yield from ((value, runs) for _, runs in _runs(regions))


def _most_common(classes: np.ndarray, runs: np.ndarray) -> int:
    """Of the values under these runs. The background counts only if there is nothing else."""
    under = np.concatenate([classes[start:end] for start, end in runs.tolist()])
    values, counts = np.unique(under[under != 0], return_counts=True)
    return int(values[counts.argmax()]) if len(values) else 0


@dataclass(frozen=True)
class ObjectsProbe:
    """For `readers.scan`. An object is each value, each connected region of one, or the `whole` foreground."""

    objects: ObjectKind
    max_pixels: int
    max_objects: int
    version: int = 1

    def __call__(self, path: str, class_path: str | None = None) -> dict[str, Any]:
        values = _values(path, self.max_pixels)
        if self.objects == "whole":
            values = values > (127 if values.max() == 255 else 0)  # its edge may be smoothed
        classes = None if class_path is None else _values(class_path, self.max_pixels)
        if classes is not None and classes.shape != values.shape:
            detail = "the instance mask and the class mask must have the same size"
            raise Unusable(path, "another size than its mask of classes", detail)
        flat_classes = None if classes is None else classes.T.ravel()
        found: list[dict[str, Any]] = []
        for value, runs in _regions(values) if self.objects == "regions" else _runs(values):
            if len(found) == self.max_objects:
                raise Unusable(path, "more objects than data.max_objects")
            counts = np.diff(runs.ravel(), prepend=0, append=values.size)
            found.append(
                {
                    "value": int(value),
                    "class": None if flat_classes is None else _most_common(flat_classes, runs),
                    "area": int(counts[1::2].sum()),
                    "counts": masks.compress(counts if counts[-1] else counts[:-1], *values.shape).decode(),
                }
            )
        return {"size": values.shape, "objects": found}
