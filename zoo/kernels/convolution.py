"""Convolutions, each by the method that is quickest for its shapes."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from zoo.kernels import packing
from zoo.kernels.arrays import COPIED_VALUES, Shape, as_pixels, laid_out, pixel_shape
from zoo.kernels.autograd import Gradients, Result, empty, empty_if, kernel
from zoo.kernels.epilogues import apply_in_place, epilogue_gradients
from zoo.kernels.geometry import Geometry, Method, Pair, Window
from zoo.kernels.grouped import Grouped
from zoo.kernels.mirrored import Mirrored
from zoo.kernels.native import scratch
from zoo.kernels.passes import is_single_pass, running_pass
from zoo.kernels.pointwise import Pointwise
from zoo.kernels.products import NOTHING, Epilogue, product
from zoo.kernels.unfolded import Unfolded
from zoo.kernels.winograd import Winograd

_MIN_PLANAR_PIXELS = 96  # smaller maps are joined, to make one wide product


@functools.lru_cache(4096)
def method_for(geometry: Geometry) -> Method:
    if Pointwise.suits(geometry):
        return Pointwise()
    if Grouped.suits(geometry):
        return Grouped(geometry)
    if Mirrored.suits(geometry):
        return Mirrored(geometry)
    return Winograd(geometry) if Winograd.suits(geometry) else Unfolded(geometry)


@functools.lru_cache(4096)
def output_shape(x: Shape, weight: Shape, window: Window, channels_last: bool) -> Shape:
    return laid_out(Geometry(pixel_shape(x, channels_last), weight, window).output, channels_last)


def transposed_shape(x: Shape, weight: Shape, window: Window, output_padding: Pair, channels_last: bool) -> Shape:
    images, *sides, _ = pixel_shape(x, channels_last)
    axes = zip(sides, weight[2:], *window[:3], output_padding, strict=True)
    sizes = ((size - 1) * step - 2 * pad + gap * (taps - 1) + 1 + more for size, taps, step, pad, gap, more in axes)
    return laid_out((images, *sizes, weight[1] * window.groups), channels_last)


def copied_values(num_weights: int) -> int:
    """Of channels-first maps, at a time. Each run of images prepares the weights anew."""
    return max(COPIED_VALUES, 8 * num_weights)


def _planes(maps: np.ndarray) -> np.ndarray:
    """[N, C, H, W] -> [N, C, H * W]"""
    return maps.reshape(*maps.shape[:2], -1)


class _Convolution:
    """On maps in either layout. An epilogue's shortcut needs channels-last."""

    def __init__(self, weight: np.ndarray, window: Window, channels_last: bool) -> None:
        self._weight = weight
        self._window = window
        self._channels_last = channels_last
        self._values = copied_values(weight.size)

    def _method(self, x: np.ndarray) -> Method:
        return method_for(Geometry(x.shape, self._weight.shape, self._window))

    def _is_planar(self, y: np.ndarray) -> bool:
        """Whether it is a matrix product for each channels-first image, which then needs no copy."""
        is_pointwise = not self._channels_last and Pointwise.suits(Geometry((), self._weight.shape, self._window))
        return is_pointwise and y[0, 0].size >= _MIN_PLANAR_PIXELS

    def _planar_backward(
        self, x: np.ndarray | None, dy: np.ndarray, dx: np.ndarray | None, dw: np.ndarray | None
    ) -> None:
        if dx is not None:
            product(self._weight[:, :, 0, 0].T, _planes(dy), _planes(dx))
        if x is not None and dw is not None:
            for image, (gradient, source) in enumerate(zip(_planes(dy), _planes(x), strict=True)):
                product(gradient, source.T, dw[:, :, 0, 0], adds=image > 0)

    def forward(self, x: np.ndarray, y: np.ndarray, epilogue: Epilogue, key: Hashable = None) -> None:
        if epilogue.is_empty and self._is_planar(y):
            product(self._weight[:, :, 0, 0], _planes(x), _planes(y))
            return
        packs = key is not None and packing.is_keeping()
        for _, (source, target) in as_pixels(self._channels_last, [x], [y], self._values):
            method = self._method(source)
            prepare = functools.partial(method.prepare, self._weight, packs)
            prepared = packing.kept((key, type(method)), prepare) if packs else prepare()
            method.forward(source, prepared, target, epilogue)

    def backward(self, x: np.ndarray | None, dy: np.ndarray, dx: np.ndarray | None, dw: np.ndarray | None) -> None:
        """Fills those of `dx` and `dw` that are given. `x` is needed only for `dw`."""
        if self._is_planar(dy):
            self._planar_backward(x, dy, dx, dw)
            return
        if dx is None and dw is None:
            return
        parts = as_pixels(self._channels_last, [None if dw is None else x, dy], [dx], self._values)
        for images, (source, gradient, target) in parts:
            method = self._method(source if target is None else target)
            if dw is not None and images.start:
                method.weight_gradient(source, gradient, share := scratch(*dw.shape))
                dw += share
            elif dw is not None:
                method.weight_gradient(source, gradient, dw)
            if target is not None:
                method.input_gradient(self._weight, gradient, target)


@kernel
def conv2d(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None,
    shortcut: np.ndarray | None,
    *,
    window: Window,
    channels_last: bool = False,
    folded: tuple[np.ndarray, np.ndarray] | None = None,
    relu: bool = False,
    key: Hashable = None,
) -> Result:
    """`folded` is a constant gain and bias, in place of `bias`. Under `key`, the packed weights may be kept."""
    gain, shift = folded or (None, bias)
    convolution = _Convolution(weight, window, channels_last)
    y = empty(*output_shape(x.shape, weight.shape, window, channels_last))
    convolution.forward(x, y, Epilogue(gain, shift, shortcut, relu), key)
    activated = y if relu else None

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dy, d_bias, d_shortcut = epilogue_gradients(dy, activated, gain, wanted[2], wanted[3], channels_last)
        dx = empty_if(wanted[0], x)
        dw = empty_if(wanted[1], weight)
        convolution.backward(x, dy, dx, dw)
        return dx, dw, d_bias, d_shortcut

    return y, backward


@kernel
def conv2d_norm(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None,
    *others: np.ndarray | None,
    norm: Callable[..., Result],
    needs_backward: bool,
    **options: Any,
) -> Result:
    """`norm(conv2d(x, weight, bias, **options), *others)`. It overwrites the convolution's private result."""
    inner, convolution_backward = conv2d.__wrapped__(x, weight, bias, None, **options)
    y, norm_backward = norm(inner, *others, reuse="gradient" if needs_backward else "result")
    is_single = is_single_pass()

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        spare = inner.copy() if not is_single and running_pass().retain_graph else None
        _, *d_others = norm_backward([True, *wanted[3:]], dy)
        gradients = convolution_backward([*wanted[:3], False], inner)[:3]
        if spare is not None:
            inner[...] = spare
        return *gradients, *d_others

    return y, backward


@kernel
def conv2d_transpose(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None,
    *,
    window: Window,
    channels_last: bool = False,
    relu: bool = False,
    output_padding: Pair = (0, 0),
) -> Result:
    """The convolution's backward pass is this one's forward pass. `output_padding` is less than the stride."""
    y = empty(*transposed_shape(x.shape, weight.shape, window, output_padding, channels_last))
    convolution = _Convolution(weight, window, channels_last)
    convolution.backward(None, x, y, None)
    apply_in_place(Epilogue(bias=bias, relu=relu), y, channels_last)
    activated = y if relu else None

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dy, d_bias, _ = epilogue_gradients(dy, activated, None, wanted[2], False, channels_last)
        dx = empty_if(wanted[0], x)
        dw = empty_if(wanted[1], weight)
        if dx is not None:
            convolution.forward(dy, dx, NOTHING)
        convolution.backward(dy, x, None, dw)
        return dx, dw, d_bias

    return y, backward
