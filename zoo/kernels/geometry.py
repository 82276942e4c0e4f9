"""The shapes of one convolution or pooling, and what every way of computing a convolution offers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from zoo.kernels.native import integers
from zoo.kernels.products import Epilogue

Pair = tuple[int, int]


def pair(value: int | Sequence[int]) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


class Window(NamedTuple):
    """A convolution's settings."""

    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1


class Geometry(NamedTuple):
    input: tuple[int, ...]  # [N, H, W, C]
    weight: tuple[int, ...]  # [C', C / groups, taps down, taps across]
    window: Window

    @property
    def taps(self) -> Pair:
        return self.weight[2], self.weight[3]

    @property
    def output(self) -> tuple[int, ...]:
        axes = zip(self.input[1:3], self.taps, *self.window[:3], strict=True)
        sizes = ((size + 2 * pad - gap * (taps - 1) - 1) // stride + 1 for size, taps, stride, pad, gap in axes)
        return self.input[0], *sizes, self.weight[0]

    @property
    def num_pixels(self) -> int:
        """Of the output."""
        return math.prod(self.output[:3])

    @property
    def mirrored(self) -> "Geometry":
        """Without a stride, the convolution that gives the input's gradient. Its padding may come out negative."""
        outputs, inputs, *taps = self.weight
        axes = zip(taps, self.window.dilation, self.window.padding, strict=True)
        down, across = (gap * (count - 1) - padding for count, gap, padding in axes)
        return Geometry(self.output, (inputs, outputs, *taps), Window((1, 1), (down, across), self.window.dilation))

    def struct(self) -> np.ndarray:
        """The `Window` of window.h."""
        down, across = zip(self.input[1:3], self.output[1:3], self.taps, *self.window[:3], strict=True)
        return integers(self.input[0], self.input[3], self.weight[0], self.window.groups, *down, *across)


class Method(Protocol):
    """Maps are contiguous [N, H, W, C]."""

    def prepare(self, weight: np.ndarray, packs: bool) -> Any:
        """The weight as `forward` reads it, for maps of any size. `packs` is for one that serves many calls."""

    def forward(self, x: np.ndarray, prepared: Any, y: np.ndarray, epilogue: Epilogue) -> None: ...

    def input_gradient(self, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None: ...

    def weight_gradient(self, x: np.ndarray, dy: np.ndarray, dw: np.ndarray) -> None: ...
