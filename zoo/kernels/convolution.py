"""Convolutions on [N, C, H, W], each by the method that is quickest for its shapes."""

import functools
from typing import Any

import numpy as np

from zoo.kernels.arrays import row_sums, shift_rows
from zoo.kernels.autograd import Gradients, Result, empty, empty_if, kernel, returned
from zoo.kernels.dilated import Dilated, Taps
from zoo.kernels.direct import Direct
from zoo.kernels.geometry import Geometry, Method
from zoo.kernels.pointwise import Pointwise
from zoo.kernels.winograd import Winograd


@functools.lru_cache(1024)
def method_for(geometry: Geometry) -> Method:
    if Pointwise.suits(geometry):
        return Pointwise(geometry)
    if Taps.suits(geometry):
        return Taps(geometry)
    if Dilated.suits(geometry):
        return Dilated(geometry, method_for)
    return Winograd(geometry) if Winograd.suits(geometry) else Direct(geometry)


def _bias_gradient(dy: np.ndarray) -> np.ndarray:
    return returned(row_sums(dy).sum(axis=0))


@kernel
def conv2d(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, **window: Any) -> Result:
    """`window` is the stride, padding, dilation and groups."""
    geometry = Geometry(x.shape, weight.shape, **window)
    method = method_for(geometry)
    y = empty(*geometry.output)
    method.forward(x, weight, y)
    if bias is not None:
        shift_rows(y, bias, y)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty_if(wanted[0], x)
        dw = empty_if(wanted[1], weight)
        method.backward(x, weight, dy, dx, dw)
        return dx, dw, _bias_gradient(dy) if wanted[2] else None

    return y, backward


@kernel
def conv2d_transpose(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, **window: Any) -> Result:
    """The convolution's backward pass is this one's forward pass."""
    axes = zip(x.shape[2:], weight.shape[2:], window["stride"], window["padding"], window["dilation"], strict=True)
    sizes = ((size - 1) * stride - 2 * pad + gap * (taps - 1) + 1 for size, taps, stride, pad, gap in axes)
    y = empty(len(x), weight.shape[1] * window["groups"], *sizes)
    method = method_for(Geometry(y.shape, weight.shape, **window))
    method.backward(y, weight, x, y, None)
    if bias is not None:
        shift_rows(y, bias, y)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty_if(wanted[0], x)
        dw = empty_if(wanted[1], weight)
        if dx is not None:
            method.forward(dy, weight, dx)
        method.backward(dy, weight, x, None, dw)
        return dx, dw, _bias_gradient(dy) if wanted[2] else None

    return y, backward
