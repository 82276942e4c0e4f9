"""RoIAlign's arithmetic on the host. It is separable: a box's bins are `rows @ window @ columns.T`."""

from collections.abc import Iterator

import numpy as np

_BOXES_AT_ONCE = 64


def axis_weights(
    starts: np.ndarray, ends: np.ndarray, num_bins: int, length: int, samples: int | None = None
) -> Iterator[tuple[int, np.ndarray]]:
    """For each interval on an axis of `length` cells: its window's first cell, and weights [bins, window's cells].

    A bin averages as many evenly spaced, linearly interpolated samples as it is cells long, rounded up, unless
    `samples` says how many. Cell centres lie at 0.5, 1.5, ..., and a sample more than half a cell beyond the edge
    counts as zero.
    """
    for at in range(0, len(starts), _BOXES_AT_ONCE):
        start, end = (edge[at : at + _BOXES_AT_ONCE, None, None].astype(np.float64) for edge in (starts, ends))
        step = (end - start) / num_bins
        num_samples = np.maximum(np.ceil(step), 1) if samples is None else np.full_like(step, samples)
        sample = np.arange(int(num_samples.max()))
        bins = np.arange(num_bins)[:, None]
        position = start - 0.5 + step * (bins + np.minimum(sample + 0.5, num_samples - 0.5) / num_samples)
        weight = ((sample < num_samples) & (position >= -1) & (position <= length)) / num_samples
        position = position.clip(0, length - 1)
        below = position.astype(np.int64)
        first = below[:, 0, 0]
        last = np.minimum(np.ceil(position[:, -1, -1]).astype(np.int64), length - 1)
        shape = (len(start), num_bins, int((last - first).max()) + 2)
        cells = ((np.arange(shape[0])[:, None, None] * num_bins + bins) * shape[2] + below - below[:, :1, :1]).ravel()
        above = weight * (position - below)
        size = int(np.prod(shape))
        summed = np.bincount(cells, (weight - above).ravel(), size) + np.bincount(cells + 1, above.ravel(), size)
        for weights, low, high in zip(summed.astype(np.float32).reshape(shape), first, last, strict=True):
            yield int(low), weights[:, : high - low + 1]


def align_runs(runs: list[np.ndarray], boxes: np.ndarray, size: int, height: int, width: int) -> np.ndarray:
    """RoIAlign of one mask for each box, [boxes, size, size], from its column runs and without its bitmap."""
    aligned = np.zeros((len(boxes), size, size), np.float32)
    down = axis_weights(boxes[:, 1], boxes[:, 3], size, height)
    across = axis_weights(boxes[:, 0], boxes[:, 2], size, width)
    for result, own, (top, rows), (left, columns) in zip(aligned, runs, down, across, strict=True):
        inside = own[slice(*own[:, 0].searchsorted([left, left + columns.shape[1]]))]
        totals = np.zeros((rows.shape[1] + 1, size), np.float32)
        rows.T.cumsum(axis=0, out=totals[1:])
        limits = (inside[:, 1:] - top).clip(0, rows.shape[1])
        result[:] = (columns[:, inside[:, 0] - left] @ (totals[limits[:, 1]] - totals[limits[:, 0]])).T
    return aligned.clip(0, 1)
