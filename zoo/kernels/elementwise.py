"""Operations that treat each value, or each map, alike."""

import numpy as np

from zoo.kernels.arrays import combine, copy, mapper, row_dots, row_sums, scale_rows
from zoo.kernels.autograd import Gradients, Result, empty, empty_mask, kernel, returned
from zoo.kernels.blas import sums
from zoo.kernels.onednn import Algorithm, Arg, Routine, cached, layout, scratch

_LEVELS = 1 << 16  # of the random numbers that dropout draws
_DRAWN_AT_ONCE = 1 << 18


@cached
def _relu_gradient(size: int) -> Routine:
    flat = layout((size,))
    roles = (Arg.DST, Arg.DIFF_DST, Arg.DIFF_SRC)
    hint = mapper(Algorithm.RELU, size).description
    return Routine("eltwise_backward", roles, Algorithm.RELU, flat, flat, flat, 0.0, 0.0, hint)


@kernel
def relu(x: np.ndarray) -> Result:
    y = empty(*x.shape)
    mapper(Algorithm.RELU, x.size)(x, y)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*y.shape)
        _relu_gradient(y.size)(y, dy, dx)
        return (dx,)

    return y, backward


@kernel
def dropout(x: np.ndarray, *, rate: float, upscale: bool, seed: list[int]) -> Result:
    """The rate is rounded to a multiple of 2^-16."""
    threshold = min(round(rate * _LEVELS), _LEVELS - 1)
    bits = np.random.SFC64(seed)
    mask = empty_mask(*x.shape)
    kept = mask.view(bool).ravel()
    factor = _LEVELS / (_LEVELS - threshold) if upscale else 1.0
    for start in range(0, kept.size, _DRAWN_AT_ONCE):
        part = kept[start : start + _DRAWN_AT_ONCE]
        np.greater_equal(bits.random_raw(-(-part.size // 4)).view(np.uint16)[: part.size], threshold, out=part)

    def masked(values: np.ndarray) -> np.ndarray:
        return combine(Algorithm.MULTIPLY, values, mask, empty(*mask.shape), factor)

    return masked(x), lambda wanted, dy: (masked(dy),)


@kernel
def gate(x: np.ndarray, gains: np.ndarray) -> Result:
    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        return scale_rows(dy, gains, None, empty(*x.shape)), returned(row_dots(x, dy))

    return scale_rows(x, gains, None, empty(*x.shape)), backward


@kernel
def global_mean(x: np.ndarray) -> Result:
    shape = x.shape
    length = x[0, 0].size

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*shape)
        dx[...] = (dy / length)[:, :, None, None]
        return (dx,)

    return returned(row_sums(x) / length), backward


@kernel
def mean_row(matrix: np.ndarray) -> Result:
    shape = matrix.shape

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*shape)
        dx[...] = dy / shape[0]
        return (dx,)

    return returned(sums(matrix, 0, scratch(shape[1])) / shape[0]), backward


@kernel
def transpose(x: np.ndarray, *, axes: list[int]) -> Result:
    def permuted(values: np.ndarray, order: list[int]) -> np.ndarray:
        moved = values.transpose(order)
        return copy(moved, empty(*moved.shape))

    return permuted(x, axes), lambda wanted, dy: (permuted(dy, np.argsort(axes).tolist()),)
