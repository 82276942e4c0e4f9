"""Operations that treat each value, or each map, alike; and those that only move values."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor
from paddle.autograd import PyLayer

from zoo.kernels.arrays import as_pixels, clear, copy, pixel_shape
from zoo.kernels.autograd import Gradients, Result, empty, empty_if, kernel, returned, tensor_of, view
from zoo.kernels.native import call, scratch
from zoo.runtime import compat

_LEVELS = 1 << 32  # of the random numbers that dropout draws


class Mask(NamedTuple):
    """A dropout mask, stored as its seeds and generated again whenever it is applied."""

    threshold: int
    factor: float
    seed: int
    other_seed: int

    @classmethod
    def draw(cls, rate: float, upscale: bool = True) -> "Mask":
        """Paddle's random state decides it."""
        seeds = paddle.randint(0, 2**31 - 1, [2]).numpy().tolist()
        return cls(min(round(rate * _LEVELS), _LEVELS - 1), 1 / (1 - rate) if upscale else 1.0, *seeds)

    def apply(self, x: np.ndarray, y: np.ndarray, shortcut: np.ndarray | None = None) -> np.ndarray:
        call("dropout", x, shortcut, y, x.size, *self)
        return y


@kernel
def dropout(x: np.ndarray, shortcut: np.ndarray | None, *, mask: Mask) -> Result:
    """`dropout(x) + shortcut`"""

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        return mask.apply(dy, empty(*dy.shape)) if wanted[0] else None, dy

    return mask.apply(x, empty(*x.shape), shortcut), backward


@kernel
def relu(x: np.ndarray) -> Result:
    y = empty(*x.shape)
    call("activate", x, None, True, y, y.size)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*y.shape)
        call("relu_gradient", y, dy, dx, y.size)
        return (dx,)

    return y, backward


@kernel
def relu6(x: np.ndarray) -> Result:
    y = empty(*x.shape)
    call("relu6", x, y, y.size)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*y.shape)
        call("relu6_gradient", y, dy, dx, y.size)
        return (dx,)

    return y, backward


def _leaked(x: np.ndarray, signs: np.ndarray, slope: float) -> np.ndarray:
    y = empty(*x.shape)
    call("leak", x, signs, slope, y, y.size)
    return y


@kernel
def leaky_relu(x: np.ndarray, *, slope: float) -> Result:
    """`slope` is not negative, so the result has the input's signs."""
    y = _leaked(x, x, slope)
    return y, lambda wanted, dy: (_leaked(dy, y, slope),)


@kernel
def leaky_relu_gradient(gradient: np.ndarray, result: np.ndarray, *, slope: float) -> Result:
    """`result` is the leaky ReLU's, and gets no gradient."""
    return _leaked(gradient, result, slope), lambda wanted, dy: (_leaked(dy, result, slope), None)


@kernel
def gelu(x: np.ndarray, *, approximate: bool) -> Result:
    y = empty(*x.shape)
    call("gelu", x, y, y.size, approximate)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*x.shape)
        call("gelu_gradient", x, dy, dx, x.size, approximate)
        return (dx,)

    return y, backward


def _sizes(pixels: np.ndarray) -> tuple[int, int, int]:
    return len(pixels), pixels.shape[1] * pixels.shape[2], pixels.shape[3]


@kernel
def gate(
    x: np.ndarray, gains: np.ndarray, shortcut: np.ndarray | None, *, channels_last: bool = False, relu: bool = False
) -> Result:
    """`relu(x * gains + shortcut)`, with gains of [N, C]"""
    y = empty(*x.shape)
    for images, (source, added, target) in as_pixels(channels_last, [x, shortcut], [y]):
        call("affine", source, target, *_sizes(source), gains[images], None, added, relu)
    activated = y if relu else None

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty_if(wanted[0], x)
        d_gains = empty(*gains.shape)
        d_shortcut = empty_if(wanted[2], x)
        for images, maps in as_pixels(channels_last, [dy, activated, x], [d_shortcut, dx]):
            sums = scratch(2, *gains[images].shape)
            call("affine_gradient", *maps[:3], gains[images], *maps[3:], sums, *_sizes(maps[0]))
            d_gains[images] = sums[1]
        return dx, d_gains, d_shortcut

    return y, backward


@kernel
def global_mean(x: np.ndarray, *, channels_last: bool = False) -> Result:
    shape = x.shape
    count, height, width, channels = pixel_shape(shape, channels_last)
    means = empty(count, channels)
    for images, (source,) in as_pixels(channels_last, [x], []):
        sums = scratch(2, len(source), channels)
        call("affine_gradient", source, None, None, None, None, None, sums, *_sizes(source))
        np.divide(sums[0], height * width, out=means[images])

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*shape)
        shares = dy / (height * width)
        for images, (target,) in as_pixels(channels_last, [], [dx]):
            call("affine", None, target, *_sizes(target), None, shares[images], None, False)
        return (dx,)

    return means, backward


@kernel
def mean_row(matrix: np.ndarray) -> Result:
    shape = matrix.shape
    sums = scratch(2, shape[1])
    call("affine_gradient", matrix, None, None, None, None, None, sums, 1, *shape)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        return (copy(np.broadcast_to(dy / shape[0], shape), empty(*shape)),)

    return returned(sums[0] / shape[0]), backward


@kernel
def scale_channels(x: np.ndarray, *, gains: list[float], offsets: list[float]) -> Result:
    """Channels-last, for few channels. Whole rows are then the vectors."""
    width = x.shape[2] * x.shape[3]
    gain, offset = (np.tile(np.array(values, np.float32), x.shape[2]) for values in (gains, offsets))

    def scaled(source: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        target = empty(*source.shape)
        call("affine", source, target, 1, source.size // width, width, gain, bias, None, False)
        return target

    return scaled(x, offset), lambda wanted, dy: (scaled(dy, None),)


@kernel
def transpose(x: np.ndarray, *, axes: list[int]) -> Result:
    def permuted(values: np.ndarray, order: list[int]) -> np.ndarray:
        moved = values.transpose(order)
        return copy(moved, empty(*moved.shape))

    return permuted(x, axes), lambda wanted, dy: (permuted(dy, sorted(range(len(axes)), key=axes.__getitem__)),)


@kernel
def rows(x: np.ndarray, *, part: slice) -> Result:
    """A copy of `x[part]`. The gradient of Paddle's slice is slow."""
    shape = x.shape

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = clear(empty(*shape))
        copy(dy, dx[part])
        return (dx,)

    return copy(x[part], empty(*x[part].shape)), backward


@kernel
def concat(*parts: np.ndarray, axis: int) -> Result:
    ends = list(itertools.accumulate(part.shape[axis] for part in parts))
    places = [(*[slice(None)] * axis, slice(start, end)) for start, end in itertools.pairwise([0, *ends])]
    y = empty(*parts[0].shape[:axis], ends[-1], *parts[0].shape[axis + 1 :])
    for part, place in zip(parts, places, strict=True):
        copy(part, y[place])

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        pairs = zip(places, wanted, strict=True)
        return [copy(dy[place], empty(*dy[place].shape)) if is_wanted else None for place, is_wanted in pairs]

    return y, backward


class Fork(PyLayer):
    """Two views of a tensor, whose gradients are added up on all threads. It allows one plain backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        return compat.reshape_to_same(x), compat.reshape_to_same(x)

    @staticmethod
    def backward(ctx: Any, first: Tensor, second: Tensor) -> Tensor:
        total = view(first)
        call("activate", total, view(second), False, total, total.size)
        return tensor_of(total).detach()
