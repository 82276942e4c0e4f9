"""RoIAlign over a whole pyramid at once, as one matrix product for each box."""

from collections.abc import Sequence

import numpy as np

from zoo.kernels.arrays import to_channels_first, to_channels_last
from zoo.kernels.autograd import Gradients, Result, empty, kernel
from zoo.kernels.blas import product
from zoo.kernels.onednn import scratch

# A box's row in the result, its level, the cells that it reads, and their weights: [bins, height] and [bins, width].
Reading = tuple[int, int, tuple[int | slice, ...], np.ndarray, np.ndarray]


def kronecker(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[bins, H] and [bins, W] -> [bins * bins, H * W]"""
    return (rows[:, None, :, None] * columns[:, None]).reshape(len(rows) ** 2, -1)


@kernel
def roi_align(*levels: np.ndarray, readings: Sequence[Reading], count: int, size: int) -> Result:
    """[N, C, H, W] for each level -> [count, C, size, size], which is zero where a row has no reading"""
    shapes = [level.shape for level in levels]
    channels = levels[0].shape[1]
    pooled = empty(count, channels, size, size)
    pooled[sorted(set(range(count)) - {row for row, *_ in readings})] = 0
    # Channels-last, a window is a few long runs instead of one for each row of each channel.
    pixels = {n: to_channels_last(levels[n]) for n in {n for _, n, *_ in readings}}
    for row, level, (image, _, *area), down, across in readings:
        cells = np.ascontiguousarray(pixels[level][(image, *area)]).reshape(-1, channels)
        product(cells.T, kronecker(down, across).T, pooled[row].reshape(channels, -1))

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        totals = [np.zeros((shape[0], *shape[2:], channels), np.float32) for shape in shapes]
        for row, level, (image, _, *area), down, across in readings:
            spread = scratch(down.shape[1] * across.shape[1], channels)
            product(kronecker(down, across).T, dy[row].reshape(channels, -1).T, spread)
            totals[level][(image, *area)] += spread.reshape(down.shape[1], across.shape[1], channels)
        return [to_channels_first(total, empty(*shape)) for total, shape in zip(totals, shapes, strict=True)]

    return pooled, backward
