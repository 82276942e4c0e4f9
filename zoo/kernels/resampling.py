"""Pooling and resizing of maps."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zoo.kernels.arrays import as_pixels, laid_out, pixel_shape
from zoo.kernels.autograd import Gradients, Result, empty, empty_mask, kernel
from zoo.kernels.geometry import Geometry, Pair, Window
from zoo.kernels.native import address, call

MAX_POOLED_TAPS = 256  # the position of the maximum is stored in one byte
# The weights with which each of `new` cells reads each of `old`, [new, old]
Weights = Callable[[int, int], np.ndarray]


@kernel
def max_pool2d(
    x: np.ndarray, *, taps: Pair, stride: Pair, padding: Pair, channels_last: bool = False, needs_backward: bool = True
) -> Result:
    """With `needs_backward`, it records which input was the maximum."""
    shape = x.shape

    def geometry(pixels: tuple[int, ...]) -> Geometry:
        return Geometry(pixels, (pixels[3], 1, *taps), Window(stride, padding))

    output = geometry(pixel_shape(shape, channels_last)).output
    y = empty(*laid_out(output, channels_last))
    winners = empty_mask(*output) if needs_backward else None
    for images, (source, target) in as_pixels(channels_last, [x], [y]):
        call("max_pool", geometry(source.shape).struct(), source, target, None if winners is None else winners[images])

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        assert winners is not None
        dx = empty(*shape)
        for images, (incoming, target) in as_pixels(channels_last, [dy], [dx]):
            call("max_pool_gradient", geometry(target.shape).struct(), incoming, winners[images], target)
        return (dx,)

    return y, backward


def _interpolated(places: np.ndarray, old: int) -> np.ndarray:
    return np.maximum(1 - np.abs(places.clip(0, old - 1)[:, None] - np.arange(old)), 0)


def bilinear(old: int, new: int) -> np.ndarray:
    return _interpolated((np.arange(new) + 0.5) * old / new - 0.5, old)


def bilinear_between_corners(old: int, new: int) -> np.ndarray:
    return _interpolated(np.arange(new) * (old - 1) / max(new - 1, 1), old)


def nearest(old: int, new: int) -> np.ndarray:
    return _interpolated(np.arange(new) * old // new, old)


def adaptive_mean(old: int, new: int) -> np.ndarray:
    bins = np.arange(new)[:, None]
    inside = (np.arange(old) >= bins * old // new) & (np.arange(old) < -(-(bins + 1) * old // new))
    return np.asarray(inside / inside.sum(axis=1, keepdims=True))


class _Spans(NamedTuple):
    table: np.ndarray  # a `Span` of resampling.h in each row
    weights: np.ndarray  # which they point into

    @classmethod
    def of(cls, matrix: np.ndarray) -> "_Spans":
        is_read = matrix != 0
        firsts = is_read.argmax(axis=1)
        counts = np.where(is_read.any(axis=1), matrix.shape[1] - is_read[:, ::-1].argmax(axis=1) - firsts, 0)
        columns = np.minimum(firsts[:, None] + np.arange(counts.max()), matrix.shape[1] - 1)
        weights = np.ascontiguousarray(np.take_along_axis(matrix, columns, 1), np.float32)
        starts = address(weights) + np.arange(len(matrix)) * weights[0].nbytes
        return cls(np.ascontiguousarray(np.stack([firsts, counts, starts], axis=1), np.int64), weights)


@functools.lru_cache(1024)
def _spans(weights: Weights, old: int, new: int, transposed: bool) -> _Spans:
    return _Spans.of(weights(old, new).T if transposed else weights(old, new))


@kernel
def resample(x: np.ndarray, *, size: Pair, weights: Weights, channels_last: bool = False) -> Result:
    """By the same rule along both axes."""
    images, *sides, channels = pixel_shape(x.shape, channels_last)

    def resampled(maps: np.ndarray, transposed: bool) -> np.ndarray:
        down, across = (_spans(weights, old, new, transposed) for old, new in zip(sides, size, strict=True))
        result = empty(*laid_out((images, len(down.table), len(across.table), channels), channels_last))
        for _, (source, target) in as_pixels(channels_last, [maps], [result]):
            call(
                "resample", source, target, *source.shape, down.table, len(down.table), across.table, len(across.table)
            )
        return result

    return resampled(x, False), lambda wanted, dy: (resampled(dy, True),)
