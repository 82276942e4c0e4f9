"""From the network's outputs to detections in the file's own pixels, with each mask as run lengths."""

from collections.abc import Mapping

import numpy as np

from readers.detection import boxes as geometry
from readers.detection.masks import from_windows
from readers.detection.truth import Detections

_PIXELS_AT_ONCE = 1 << 22


def to_detections(
    outputs: Mapping[str, np.ndarray], size: np.ndarray, file_size: np.ndarray, min_score: float
) -> Detections:
    """`size` and `file_size` are the image's (height, width) in the network and on disk."""
    height, width = file_size.tolist()
    kept = outputs["scores"] > min_score
    boxes = geometry.clip(outputs["boxes"][kept] * np.tile((file_size / size)[::-1], 2), height, width)
    masks: tuple[bytes, ...] = ()
    if "masks" in outputs:
        pairs = zip(outputs["masks"][kept], boxes, strict=True)
        masks = tuple(paste(probabilities, box, height, width) for probabilities, box in pairs)
    return Detections((height, width), boxes, outputs["labels"][kept], outputs["scores"][kept], masks)


def paste(probabilities: np.ndarray, box: np.ndarray, height: int, width: int) -> bytes:
    """Stretched bilinearly over the box and cut at one half, a strip of columns at a time."""
    top, rows = _interpolation(box[1], box[3], len(probabilities), height)
    left, columns = _interpolation(box[0], box[2], len(probabilities), width)
    stretched = rows @ probabilities
    step = max(1, _PIXELS_AT_ONCE // max(len(rows), 1))
    strips = ((top, left + at, (columns[at : at + step] @ stretched.T >= 0.5).T) for at in range(0, len(columns), step))
    return from_windows(strips, height, width)


def _interpolation(start: float, end: float, num_bins: int, length: int) -> tuple[int, np.ndarray]:
    """The first pixel that an interval touches, and the weights [pixels, bins] of all that it does."""
    pixels = np.arange(max(int(start), 0), min(int(np.ceil(end)), length))
    positions = (pixels + 0.5 - start) / max(end - start, 1e-6) * num_bins - 0.5
    return max(int(start), 0), np.maximum(1 - np.abs(positions[:, None] - np.arange(num_bins)), 0).astype(np.float32)
