"""The anchors of a feature pyramid and their training targets. These need no network, so data workers compute them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from readers.dataset import Sample
from readers.detection import boxes as geometry
from readers.detection.dataset import padded
from readers.detection.sampling import CROWD_SHARE, Objects, balanced

STRIDES = (4, 8, 16, 32, 64)
UNUSED = -1  # the label of a padding row

_Window = tuple[int, tuple[slice, slice], np.ndarray]
_TIE = 1 - 1e-9  # anchors of equal area that hold a box whole differ only by rounding


def grid_shapes(height: int, width: int, strides: Sequence[int] = STRIDES) -> list[tuple[int, int]]:
    """The height and width of each level's feature map, for an image of this size."""
    return [(-(-padded(height) // stride), -(-padded(width) // stride)) for stride in strides]


@dataclass(frozen=True)
class Assignment:
    """The targets of an image's anchors. An anchor that is neither positive nor ignored is background."""

    positives: np.ndarray  # [P, 4]: level, row, column, and which of the cell's anchors
    labels: np.ndarray  # [P]
    offsets: np.ndarray  # [P, 4]
    ignored: np.ndarray  # [I, 4], as `positives`


@dataclass(frozen=True)
class Anchors:
    sizes: tuple[float, ...] = (32, 64, 128, 256, 512)  # one for each level
    ratios: tuple[float, ...] = (0.5, 1, 2)  # height over width
    positive_iou: float = 0.7
    negative_iou: float = 0.3
    per_image: int = 256
    positive_share: float = 0.5
    rounded: bool = False  # as torchvision's: to whole pixels, and with strides that are worked out from the maps
    strides: tuple[int, ...] = STRIDES
    scales_per_octave: int = 1  # a level has this many sizes, from its own up to twice that

    @property
    def per_cell(self) -> int:
        return len(self.ratios) * self.scales_per_octave

    @cached_property
    def _sizes(self) -> np.ndarray:
        """[levels, scales]"""
        sizes = np.multiply.outer(self.sizes, 2 ** (np.arange(self.scales_per_octave) / self.scales_per_octave))
        if self.rounded:
            sizes[:, 1:] = np.floor(sizes[:, 1:])
        return sizes

    @cached_property
    def shapes(self) -> np.ndarray:
        """[levels, per_cell, 4]: the anchors of the first cell. Each next cell's lie a stride further.

        They are ordered by scale and then by ratio, or if `rounded` the other way round.
        """
        half = np.multiply.outer(self._sizes, np.power.outer(np.array(self.ratios, float), [-0.5, 0.5])) / 2
        shapes = np.concatenate([-half, half], axis=3)
        if self.rounded:
            shapes = shapes.round().swapaxes(1, 2)
        return shapes.reshape(len(self.sizes), -1, 4)

    @cached_property
    def _areas(self) -> np.ndarray:
        """[levels, per_cell]"""
        if self.rounded:
            return 4 * self.shapes[:, :, 2:].prod(axis=2)
        return np.square(self._sizes).repeat(len(self.ratios), axis=1)

    def _grids(self, height: int, width: int) -> list[tuple[int, int, int]]:
        return [(*shape, self.per_cell) for shape in grid_shapes(height, width, self.strides)]

    def _strides(self, grids: list[tuple[int, int, int]]) -> np.ndarray:
        """[levels, 2]: across and down. The cells of the coarsest levels may reach beyond the padded image."""
        cells = np.array(grids)[:, 1::-1]
        return cells[0] * self.strides[0] // cells if self.rounded else np.array([self.strides] * 2).T

    def targets(self, objects: Objects, height: int, width: int, rng: np.random.Generator) -> Sample:
        """`per_image` rows each of `anchor_cells` (level, row, column, ratio), `anchor_labels` and `anchor_offsets`."""
        grids = self._grids(height, width)
        is_positive, is_negative, matches = self._match(objects, grids)
        positives, negatives = balanced(is_positive, is_negative, self.per_image, self.positive_share, rng)
        chosen = np.concatenate([positives, negatives])
        cells = np.zeros((self.per_image, 4), np.int32)
        offsets = np.zeros((self.per_image, 4), np.float32)
        labels = np.full(self.per_image, UNUSED, np.int8)
        cells[: len(chosen)] = _cells(chosen, grids)
        labels[: len(chosen)] = is_positive[chosen]
        offsets[: len(positives)] = self._encode(objects.boxes[matches[positives]], cells[: len(positives)], grids)
        return {"anchor_cells": cells, "anchor_labels": labels, "anchor_offsets": offsets}

    def dense_targets(self, objects: Objects, height: int, width: int, rng: np.random.Generator) -> Sample:
        """For a one-stage detector, which samples nothing: the image's `assignment`."""
        grids = self._grids(height, width)
        is_positive, is_negative, matches = self._match(objects, grids)
        positives = _cells(np.flatnonzero(is_positive), grids)
        ignored = _cells(np.flatnonzero(~is_positive & ~is_negative), grids)
        offsets = self._encode(objects.boxes[matches[is_positive]], positives, grids)
        return {"assignment": Assignment(positives, objects.labels[matches[is_positive]], offsets, ignored)}

    def _encode(self, boxes: np.ndarray, cells: np.ndarray, grids: list[tuple[int, int, int]]) -> np.ndarray:
        levels, rows, columns, shapes = cells.T
        centres = np.tile(np.stack([columns, rows], axis=1) * self._strides(grids)[levels], 2)
        return geometry.encode(boxes, self.shapes[levels, shapes] + centres).astype(np.float32)

    def _match(self, objects: Objects, grids: list[tuple[int, int, int]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For every anchor: whether it is positive, whether it is negative, and the index of its object.

        Each object is compared only with the anchors that can reach it, so the full IoU matrix is never built.
        """
        best, matches, forced, crowded = ([np.zeros(g, kind) for g in grids] for kind in (float, np.int32, bool, bool))
        for index, (box, area) in enumerate(zip(objects.boxes, geometry.areas(objects.boxes), strict=True)):
            overlaps = [
                (level, window, shared / (area + self._areas[level] - shared))
                for level, window, shared in self._intersections(box, grids)
            ]
            highest = max((overlap.max() for _, _, overlap in overlaps), default=0.0)
            if highest <= 0:
                continue
            for level, window, overlap in overlaps:
                matches[level][window][overlap * _TIE > best[level][window]] = index
                np.maximum(best[level][window], overlap, out=best[level][window])
                forced[level][window] |= overlap >= highest * _TIE
        for crowd in objects.crowds:
            for level, window, shared in self._intersections(crowd, grids):
                crowded[level][window] |= shared >= CROWD_SHARE * self._areas[level]
        is_positive = (_flat(best) >= self.positive_iou) | _flat(forced)
        return is_positive, (_flat(best) < self.negative_iou) & ~is_positive & ~_flat(crowded), _flat(matches)

    def _intersections(self, box: np.ndarray, grids: list[tuple[int, int, int]]) -> Iterator[_Window]:
        """For each level, the rows and columns whose anchors can touch a box, and the areas that they share."""
        for level, (strides, shapes, grid) in enumerate(
            zip(self._strides(grids).tolist(), self.shapes, grids, strict=True)
        ):
            windows = []
            lengths = []
            for axis, num_cells in ((1, grid[0]), (0, grid[1])):
                stride = strides[axis]
                low = box[axis]
                high = box[axis + 2]
                half = shapes[:, axis + 2]
                reach = half.max()
                windows.append(slice(max(0, int((low - reach) / stride)), int((high + reach) / stride) + 1))
                centres = np.arange(num_cells)[windows[-1], None] * stride
                lengths.append(np.maximum(np.minimum(high, centres + half) - np.maximum(low, centres - half), 0))
            if (shared := lengths[0][:, None] * lengths[1]).size:
                yield level, (windows[0], windows[1]), shared


def _cells(anchors: np.ndarray, grids: list[tuple[int, int, int]]) -> np.ndarray:
    """Anchors that are counted through all levels -> [anchors, 4]: level, row, column, and which of the cell's"""
    firsts = np.cumsum([0, *np.prod(grids, axis=1)])
    levels = firsts.searchsorted(anchors, side="right") - 1
    places, shapes = np.divmod(anchors - firsts[levels], grids[0][2])
    rows, columns = np.divmod(places, np.array(grids)[levels, 1])
    return np.stack([levels, rows, columns, shapes], axis=1).astype(np.int32)


def anchor_numbers(cells: np.ndarray, grids: Sequence[Sequence[int]]) -> np.ndarray:
    """The inverse of `_cells`, for a batch's feature maps, which may be larger than the image's own."""
    levels, rows, columns, shapes = cells.astype(np.int64).T
    firsts = np.cumsum([0, *np.prod(grids, axis=1)])
    return firsts[levels] + (rows * np.array(grids)[levels, 1] + columns) * grids[0][2] + shapes


def _flat(levels: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([level.ravel() for level in levels])
