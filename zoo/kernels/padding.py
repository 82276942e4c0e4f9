"""Padding maps with their own mirror image."""

import itertools

import numpy as np

from zoo.kernels.arrays import copy, laid_out, pixel_shape
from zoo.kernels.autograd import Gradients, Result, empty, kernel

_Place = tuple[slice, ...]


def _regions(shape: tuple[int, ...], width: int, channels_last: bool) -> list[tuple[_Place, _Place]]:
    """The nine parts of the padded maps, each with the part of the maps that it shows. The middle comes first."""

    def along(size: int) -> list[tuple[slice, slice]]:
        end = size - 2 - width
        return [
            (slice(width, width + size), slice(None)),
            (slice(width), slice(width, 0, -1)),
            (slice(width + size, None), slice(size - 2, end if end >= 0 else None, -1)),
        ]

    _, height, across, _ = pixel_shape(shape, channels_last)
    before = (slice(None),) * (1 if channels_last else 2)
    pairs = itertools.product(along(height), along(across))
    return [((*before, rows[0], columns[0]), (*before, rows[1], columns[1])) for rows, columns in pairs]


@kernel
def reflection_pad(x: np.ndarray, *, width: int, channels_last: bool = False) -> Result:
    shape = x.shape
    count, height, across, channels = pixel_shape(shape, channels_last)
    (middle, _), *borders = _regions(shape, width, channels_last)
    y = empty(*laid_out((count, height + 2 * width, across + 2 * width, channels), channels_last))
    copy(x, y[middle])
    for border, source in borders:
        y[border] = x[source]

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = copy(dy[middle], empty(*shape))
        with np.errstate(all="ignore"):
            for border, source in borders:
                dx[source] += dy[border]
        return (dx,)

    return y, backward
