"""Labelling an image of any size: sliding windows, several scales and flips, in bounded memory.

The whole image's class probabilities are never held. Each scale keeps only the rows that its current line of
windows covers, and the result is resized and decided a strip at a time.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from readers.images.transforms import resize

Classify = Callable[[np.ndarray], np.ndarray]  # [H, W, 3] uint8 -> probabilities, [classes, H, W] float32
StripCallback = Callable[[tuple[slice, slice], np.ndarray], None]  # a part of the image, and its probabilities

_STRIP_VALUES = 1 << 22


def window_starts(length: int, window: int, overlap: float) -> list[int]:
    """Evenly spaced from edge to edge, so that no window is padded."""
    if length <= window:
        return [0]
    num_steps = math.ceil((length - window) / max(1, int(window * (1 - overlap))))
    return [step * (length - window) // num_steps for step in range(num_steps + 1)]


def _coverage(length: int, window: int, starts: Sequence[int]) -> np.ndarray:
    counts = np.zeros(length, np.float32)
    for start in starts:
        counts[start : start + window] += 1
    return counts


class _Scale:
    """The probabilities of one resized image, averaged over its windows. Rows must be asked for from the top down."""

    def __init__(
        self, image: np.ndarray, classify: Classify, num_classes: int, window: tuple[int, int], overlap: float
    ) -> None:
        self._image = image
        self._classify = classify
        height, width = image.shape[:2]
        self._window = (min(window[0], height), min(window[1], width))
        self._tops = deque(window_starts(height, window[0], overlap))
        self._lefts = window_starts(width, window[1], overlap)
        self._row_counts = _coverage(height, window[0], self._tops)
        self._column_counts = _coverage(width, window[1], self._lefts)
        self._first = 0  # the image row that `_sums` starts at
        self._sums = np.zeros((num_classes, 0, width), np.float32)

    def strip(self, rows: range, height: int, width: int) -> np.ndarray:
        """[classes, rows, width]: these rows of the probabilities, were they resized bilinearly to height x width."""
        last = len(self._image) - 1
        positions = np.clip((np.asarray(rows) + 0.5) * len(self._image) / height - 0.5, 0, last)
        above = positions.astype(np.intp)
        below = np.minimum(above + 1, last)
        share = (positions - above).astype(np.float32)
        while self._tops and self._tops[0] <= below[-1]:
            self._add_windows(self._tops.popleft(), int(above[0]))
        strip = self._rows(above, 1 - share)
        if share.any():
            strip += self._rows(below, share)
        strip /= self._column_counts
        lines = strip.reshape(-1, strip.shape[2])
        return cv2.resize(lines, (width, len(lines)), interpolation=cv2.INTER_LINEAR).reshape(-1, len(rows), width)

    def _rows(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._sums.take(rows - self._first, axis=1) * (weights / self._row_counts[rows])[:, None]

    def _add_windows(self, top: int, needed_from: int) -> None:
        height, width = self._window
        first = min(top, needed_from)
        kept = self._sums[:, first - self._first :]
        self._sums = np.zeros((len(kept), top + height - first, kept.shape[2]), np.float32)
        self._sums[:, : kept.shape[1]] = kept
        self._first = first
        del kept
        for left in self._lefts:
            columns = slice(left, left + width)
            self._sums[:, top - first :, columns] += self._classify(self._image[top : top + height, columns])


def with_flip(classify: Classify) -> Classify:
    return lambda pixels: (classify(pixels) + classify(pixels[:, ::-1])[:, :, ::-1]) / 2


def label_image(
    image: np.ndarray,
    classify: Classify,
    num_classes: int,
    window: tuple[int, int],
    overlap: float = 1 / 3,
    scales: Sequence[float] = (1.0,),
    on_strip: StripCallback | None = None,
) -> np.ndarray:
    """[H, W, 3] uint8 -> the likeliest class of each pixel, [H, W] uint8, or uint16 beyond 256 classes"""
    height, width = image.shape[:2]
    sizes = [(max(1, round(height * scale)), max(1, round(width * scale))) for scale in scales]
    images = [image if size == (height, width) else resize(image, *size) for size in sizes]
    labels = np.empty((height, width), np.uint8 if num_classes <= 256 else np.uint16)
    if width * window[0] <= height * window[1]:
        upright = [_Scale(pixels, classify, num_classes, window, overlap) for pixels in images]
        _fill(labels, upright, num_classes, on_strip)
        return labels

    def on_its_side(pixels: np.ndarray) -> np.ndarray:
        return classify(pixels.swapaxes(0, 1)).swapaxes(1, 2)

    def on_turned_strip(where: tuple[slice, slice], probabilities: np.ndarray) -> None:
        assert on_strip is not None
        on_strip((where[1], where[0]), probabilities.swapaxes(1, 2))

    # A panorama is swept from left to right, which makes a line of windows as short as it can be.
    turned = [_Scale(pixels.swapaxes(0, 1), on_its_side, num_classes, window[::-1], overlap) for pixels in images]
    _fill(labels.T, turned, num_classes, on_turned_strip if on_strip else None)
    return labels


def _fill(labels: np.ndarray, scales: Sequence[_Scale], num_classes: int, on_strip: StripCallback | None) -> None:
    height, width = labels.shape
    step = max(1, _STRIP_VALUES // (num_classes * width))
    for top in range(0, height, step):
        rows = range(top, min(top + step, height))
        total = scales[0].strip(rows, height, width)
        for scale in scales[1:]:
            total += scale.strip(rows, height, width)
        labels[top : top + step] = total.argmax(axis=0)
        if on_strip is not None:
            on_strip(np.s_[top : top + step, :], total / len(scales))
