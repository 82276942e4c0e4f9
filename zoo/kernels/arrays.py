"""Copies and element-wise arithmetic on float32 arrays, on all threads."""

import itertools
from collections.abc import Sequence

import numpy as np

from zoo.kernels import onednn
from zoo.kernels.blas import sums, transpose
from zoo.kernels.onednn import Algorithm, Arg, Pass, Routine, cached, layout, scratch

Shape = tuple[int, ...]

_PART_VALUES = 1 << 19


@cached
def _copier(shape: Shape, source: Shape, target: Shape, adds: bool) -> Routine | None:
    """None for views that oneDNN refuses, such as every second column of an odd number."""
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    for strides in (source, target):
        nested = itertools.pairwise(sorted(axes, key=strides.__getitem__))
        if not axes or any(strides[inner] * shape[inner] > strides[outer] for inner, outer in nested):
            return None
    sizes = [shape[axis] for axis in axes]
    before, after = (layout(sizes, [strides[axis] for axis in axes]) for strides in (source, target))
    return onednn.reorder(before, after, adds)


def copy(source: np.ndarray, target: np.ndarray, adds: bool = False) -> np.ndarray:
    """Between any two views of one shape whose elements do not overlap."""
    assert source.shape == target.shape
    if source.size and (routine := _copier(source.shape, source.strides, target.strides, adds)):
        routine(source, target)
    else:
        target[...] = target + source if adds else source
    return target


def to_channels_last(maps: np.ndarray, pixels: np.ndarray | None = None) -> np.ndarray:
    """Rows of [N, C, H, W] -> any view of [N, H, W, C], or else new scratch memory"""
    if pixels is None:
        pixels = scratch(len(maps), *maps.shape[2:], maps.shape[1])
    compact = pixels if pixels[0].flags.c_contiguous else scratch(*pixels.shape)
    transpose(maps.reshape(*maps.shape[:2], -1), compact.reshape(len(maps), -1, maps.shape[1]))
    return pixels if compact is pixels else copy(compact, pixels)


def to_channels_first(pixels: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Any view of [N, H, W, C] -> rows of [N, C, H, W]"""
    compact = pixels if pixels[0].flags.c_contiguous else copy(pixels, scratch(*pixels.shape))
    transpose(compact.reshape(len(maps), -1, maps.shape[1]), maps.reshape(*maps.shape[:2], -1))
    return maps


@cached
def _combiner(algorithm: Algorithm, shape: Shape, other: Shape, dtype: np.dtype, factor: float) -> Routine:
    layouts = (layout(shape), layout(other, dtype=dtype), layout(shape))
    return Routine("binary", (Arg.SRC, Arg.SRC_1, Arg.DST), algorithm, *layouts, factor=factor)


def combine(algorithm: Algorithm, x: np.ndarray, other: np.ndarray, out: np.ndarray, factor: float = 1.0) -> np.ndarray:
    """`out = (x + other) * factor`, or the same with a product. All are contiguous, and `out` may be `x`.

    `other` has the shape of `x`, or is one row, [1, columns].
    """
    shapes = ((x.size,), (x.size,)) if x.shape == other.shape else (x.shape, other.shape)
    _combiner(algorithm, *shapes, other.dtype, factor)(x, other, out)
    return out


@cached
def _row_routine(algorithm: Algorithm, shape: Shape, has_offsets: bool, adds: bool) -> Routine:
    roles = (Arg.SRC, Arg.SRC_1, Arg.DST)
    values = layout((1, shape[1], 1))
    layouts = (layout(shape), values, layout(shape))
    return Routine("binary", roles, algorithm, *layouts, plus=values if has_offsets else None, adds=adds)


def _as_rows(maps: np.ndarray, values: np.ndarray) -> Shape:
    length = maps[0, 0].size
    return maps.size // (values.size * length), values.size, length


def scale_rows(
    maps: np.ndarray, gains: np.ndarray, offsets: np.ndarray | None, out: np.ndarray, adds: bool = False
) -> np.ndarray:
    """`maps * gains + offsets`, for [N, C, ...] and values that are [C], or [N, C]. `out` may be `maps`."""
    assert offsets is None or offsets.shape == gains.shape
    values = [np.ascontiguousarray(array, np.float32) for array in (gains, offsets) if array is not None]
    shape = _as_rows(maps, gains)
    if shape[2] == 1:  # oneDNN would add the first offset to every channel
        result = maps.reshape(shape[:2]) * values[0].ravel() + (0 if offsets is None else values[1].ravel())
        return copy(result.reshape(out.shape), out, adds)
    _row_routine(Algorithm.MULTIPLY, shape, offsets is not None, adds)(maps, values[0], out, *values[1:])
    return out


def shift_rows(maps: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> np.ndarray:
    _row_routine(Algorithm.ADD, _as_rows(maps, offsets), False, False)(maps, offsets, out)
    return out


def row_sums(maps: np.ndarray) -> np.ndarray:
    """[N, C, ...] -> [N, C]"""
    return sums(maps.reshape(-1, maps[0, 0].size), 1, scratch(*maps.shape[:2]))


def row_dots(maps: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[N, C, ...] twice -> [N, C]"""
    result = scratch(*maps.shape[:2])
    first = maps.reshape(result.size, -1)
    second = others.reshape(result.size, -1)
    for part in runs(result.size, _PART_VALUES // first.shape[1]):
        products = combine(Algorithm.MULTIPLY, first[part], second[part], scratch(*first[part].shape))
        sums(products, 1, result.ravel()[part])
    return result


@cached
def mapper(algorithm: Algorithm, size: int) -> Routine:
    """Applies a function to each element. Call it with the source and the target."""
    flat = layout((size,))
    return Routine("eltwise_forward", (Arg.SRC, Arg.DST), Pass.TRAINING, algorithm, flat, flat, 0.0, 0.0)


def runs(count: int, limit: int) -> Sequence[slice]:
    """`range(count)` in the fewest even parts of at most `limit`, or of one."""
    size = -(-count // -(-count // max(limit, 1)))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
