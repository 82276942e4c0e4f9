"""Two ways to compute a dilated 3x3 convolution."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.kernels.arrays import copy, to_channels_first, to_channels_last
from zoo.kernels.geometry import Geometry, Method
from zoo.kernels.onednn import scratch


class Dilated:
    """A convolution dilated by d is a plain one on each of the d x d grids of every d-th pixel."""

    def __init__(self, geometry: Geometry, method_for: Callable[[Geometry], Method]) -> None:
        gap = geometry.dilation[0]
        self._gap = gap
        self._size = tuple(-(-side // gap) for side in geometry.input[2:])
        grids = (gap * gap, geometry.input[1], *self._size)
        self._plain = method_for(replace(geometry, input=grids, padding=(1, 1), dilation=(1, 1)))

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        gap = geometry.dilation[0]
        is_square = geometry.taps == (3, 3) and geometry.padding == geometry.dilation == (gap, gap)
        return gap > 1 and is_square and geometry.stride == (1, 1)

    def forward(self, x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> None:
        for image, result in zip(x, y, strict=True):
            sources = self._split(image)
            grids = self._room(len(result))
            self._plain.forward(sources, weight, grids)
            self._join(grids, result)

    def backward(
        self, x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray | None, dw: np.ndarray | None
    ) -> None:
        for row in range(len(x)):
            grids = None if dx is None else self._room(x.shape[1])
            share = scratch(*dw.shape) if dw is not None and row else dw
            self._plain.backward(self._split(x[row]), weight, self._split(dy[row]), grids, share)
            if dx is not None and grids is not None:
                self._join(grids, dx[row])
            if dw is not None and row:
                dw += share

    def _room(self, channels: int) -> np.ndarray:
        return scratch(self._gap**2, channels, *self._size)

    def _views(self, grids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A padded image of zeros, and views of it and of `grids` that match."""
        height, width = self._size
        gap = self._gap
        channels = grids.shape[1]
        canvas = np.zeros((channels, height * gap, width * gap), np.float32)
        phases = canvas.reshape(channels, height, gap, width, gap).transpose(2, 4, 0, 1, 3)
        return canvas, phases, grids.reshape(phases.shape)

    def _split(self, image: np.ndarray) -> np.ndarray:
        grids = self._room(len(image))
        canvas, phases, target = self._views(grids)
        copy(image, canvas[:, : image.shape[1], : image.shape[2]])
        copy(phases, target)
        return grids

    def _join(self, grids: np.ndarray, image: np.ndarray) -> None:
        canvas, phases, source = self._views(grids)
        copy(source, phases)
        copy(canvas[:, : image.shape[1], : image.shape[2]], image)


class Taps:
    """A depthwise one whose dilation is nearly the map's size, a tap at a time: most of each reads only padding."""

    def __init__(self, geometry: Geometry) -> None:
        gap = geometry.dilation[0]
        sides = geometry.input[2:]
        # A tap's place in the kernel, the pixels that it reads, and those that it writes.
        self._taps: list[tuple[Any, Any, Any]] = []
        for tap in np.ndindex(3, 3):
            shifts = [((index - 1) * gap, side) for index, side in zip(tap, sides, strict=True)]
            if all(abs(shift) < side for shift, side in shifts):
                read, written = ([slice(max(way * by, 0), side + way * by) for by, side in shifts] for way in (1, -1))
                self._taps.append((np.s_[:, 0, tap[0], tap[1]], (0, *read), (0, *written)))

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        is_depthwise = geometry.weight[:2] == (geometry.groups, 1)
        return is_depthwise and Dilated.suits(geometry) and min(geometry.input[2:]) <= 2 * geometry.dilation[0]

    def forward(self, x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> None:
        for row in range(len(x)):
            pixels = to_channels_last(x[row, None])
            result = np.zeros_like(pixels)
            for tap, read, written in self._taps:
                result[written] += pixels[read] * weight[tap].copy()
            to_channels_first(result, y[row, None])

    def backward(
        self, x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray | None, dw: np.ndarray | None
    ) -> None:
        if dx is not None:
            self.forward(dy, weight[:, :, ::-1, ::-1], dx)
        if dw is not None:
            dw.fill(0)
            for row in range(len(x)):
                pixels = to_channels_last(x[row, None])
                gradient = to_channels_last(dy[row, None])
                for tap, read, written in self._taps:
                    dw[tap] += np.einsum("hwc,hwc->c", pixels[read], gradient[written])
