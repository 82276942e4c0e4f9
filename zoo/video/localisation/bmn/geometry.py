"""BMN's map of proposals: each cell's span, sampling weights and training targets, and decoding.

A window has `length` positions. Cell (d, s) of the map spans the positions s to s + d + 1, and is valid if that is
inside the window. The workers use this module, so it needs no Paddle.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from readers.temporal.segments import Segments, lengths, overlap, tiou

if TYPE_CHECKING:
    from scipy import sparse

UNUSED = -1.0  # the target of what the loss leaves out
POSITIVE_TIOU = 0.9
TIOU_BANDS = (0.3, 0.7)

_POINTS_PER_BIN = 3
_CONTEXT = 0.5  # of a proposal's length, on each side
_BOUNDARY_POSITIONS = 3


@functools.cache
def valid_cells(length: int, durations: int) -> tuple[np.ndarray, np.ndarray]:
    """The duration and the start of each, in the map's order."""
    duration, start = np.nonzero(np.arange(durations)[:, None] + np.arange(length) < length)
    return duration, start


def _spans(duration: np.ndarray, start: np.ndarray) -> np.ndarray:
    return np.column_stack([start, start + duration + 1]).astype(np.float64)


@functools.lru_cache(4)
def sampling_matrix(length: int, durations: int, bins: int) -> sparse.csr_array:
    """[valid cells + 1, length * bins]: the weight with which each cell's bins read each position.

    A bin is the mean of three linearly interpolated points. The last row is empty, and stands for all invalid cells.
    """
    from scipy import sparse  # here, since every localisation config and BMN's workers import this module

    duration, start = valid_cells(length, durations)
    margin = (duration + 1) * _CONTEXT
    num_points = bins * _POINTS_PER_BIN
    steps = (duration + 2 * margin) / (num_points - 1)
    points = (start - margin)[:, None] + steps[:, None] * np.arange(num_points)
    points[(points > -1) & (points < 0)] = 0  # the release rounds these towards zero, so they read position 0 in full
    positions = np.floor(points).astype(np.int64)[..., None] + np.arange(2)
    weights = (1 - np.abs(points[..., None] - positions)) / _POINTS_PER_BIN
    is_read = (positions >= 0) & (positions < length) & (weights > 0)
    cell, point, _ = np.nonzero(is_read)
    columns = positions[is_read] * bins + point // _POINTS_PER_BIN
    return sparse.csr_array((weights[is_read], (cell, columns)), shape=(len(start) + 1, length * bins))


def cell_rows(length: int, durations: int) -> np.ndarray:
    """For each cell of the flattened map, its row of `sampling_matrix`."""
    duration, start = valid_cells(length, durations)
    rows = np.full((durations, length), len(start))
    rows[duration, start] = np.arange(len(start))
    return rows.ravel()


@dataclass(frozen=True)
class MapTargets:
    durations: int
    has_classes: bool

    def __call__(self, segments: Segments, length: int) -> dict[str, np.ndarray]:
        """`tious`, [durations, length], has each cell's best tIoU. `boundaries`, [length, 2], is 1 at starts and ends.

        `classes`, [length], is each position's class from 1, or 0 for background. A shorter action overrides a longer.
        """
        actions = segments.actions
        duration, start = valid_cells(length, self.durations)
        cells = _spans(duration, start)
        best = tiou(actions.spans, cells).max(axis=0, initial=0)
        tious = np.full((self.durations, length), UNUSED, np.float32)
        tious[duration, start] = np.where(segments.ignores(cells) & (best <= TIOU_BANDS[1]), UNUSED, best)

        positions = cells[:length]
        background = np.where(segments.ignores(positions), UNUSED, 0)
        regions = actions.spans[..., None] + np.array([-0.5, 0.5]) * _BOUNDARY_POSITIONS
        is_near = [(overlap(regions[:, side], positions) > 0.5).any(axis=0) for side in range(2)]
        boundaries = np.where(is_near, 1, background).T.astype(np.float32)
        targets: dict[str, np.ndarray] = {"tious": tious, "boundaries": boundaries}
        if self.has_classes:
            classes = background.astype(np.int64)
            for index in np.argsort(-lengths(actions.spans), kind="stable"):
                shared = overlap(actions.spans[index, None], positions)[0]
                classes[shared >= min(0.5, shared.max())] = actions.labels[index] + 1
            targets["classes"] = classes
        return targets


def _likely(chances: np.ndarray) -> np.ndarray:
    """Which positions are peaks, or over half of the highest."""
    around = np.pad(chances, 1)
    return np.asarray((chances > chances.max() / 2) | (chances > np.maximum(around[:-2], around[2:])))


def proposals(boundaries: np.ndarray, confidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From [length, 2] and [durations, length, 2] to spans on the grid 0..length and their scores."""
    durations, length, _ = confidence.shape
    starts, ends = boundaries.T
    may_start = _likely(starts)
    may_end = _likely(ends)
    may_start[0] = may_end[-1] = True
    duration, start = valid_cells(length, durations)
    is_proposed = may_start[start] & may_end[start + duration]
    duration, start = duration[is_proposed], start[is_proposed]
    return _spans(duration, start), starts[start] * ends[start + duration] * confidence[duration, start].prod(axis=1)
