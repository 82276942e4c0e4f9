"""A convolution dilated by d is a plain one on each of the d x d grids of every d-th pixel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zoo.kernels.arrays import copy
from zoo.kernels.geometry import Geometry, Method
from zoo.kernels.onednn import scratch


class Dilated:
    def __init__(self, geometry: Geometry, method_for: Callable[[Geometry], Method]) -> None:
        self._gap = gap = geometry.dilation[0]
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
            self._plain.forward(self._split(image), weight, grids := self._room(len(result)))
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
        (height, width), gap, channels = self._size, self._gap, grids.shape[1]
        canvas = np.zeros((channels, height * gap, width * gap), np.float32)
        phases = canvas.reshape(channels, height, gap, width, gap).transpose(2, 4, 0, 1, 3)
        return canvas, phases, grids.reshape(phases.shape)

    def _split(self, image: np.ndarray) -> np.ndarray:
        canvas, phases, target = self._views(grids := self._room(len(image)))
        copy(image, canvas[:, : image.shape[1], : image.shape[2]])
        copy(phases, target)
        return grids

    def _join(self, grids: np.ndarray, image: np.ndarray) -> None:
        canvas, phases, source = self._views(grids)
        copy(source, phases)
        copy(canvas[:, : image.shape[1], : image.shape[2]], image)
