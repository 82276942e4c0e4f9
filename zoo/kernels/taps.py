"""A depthwise convolution whose dilation is nearly the map's size, a tap at a time: most of each reads only padding."""

from typing import Any

import numpy as np

from zoo.kernels.arrays import to_channels_first, to_channels_last
from zoo.kernels.dilated import Dilated
from zoo.kernels.geometry import Geometry


class Taps:
    def __init__(self, geometry: Geometry) -> None:
        gap, sides = geometry.dilation[0], geometry.input[2:]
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
            result = np.zeros_like(pixels := to_channels_last(x[row, None]))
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
                pixels, gradient = to_channels_last(x[row, None]), to_channels_last(dy[row, None])
                for tap, read, written in self._taps:
                    dw[tap] += np.einsum("hwc,hwc->c", pixels[read], gradient[written])
