"""A 1x1 convolution, as a matrix product for each image. Small maps are joined first, to make one wide product."""

import math

import numpy as np

from zoo.kernels.arrays import copy, runs
from zoo.kernels.blas import product
from zoo.kernels.geometry import Geometry
from zoo.kernels.onednn import scratch

_WIDE_PRODUCT = 128
_JOINED_PIXELS = 2048


def _matrix(maps: np.ndarray) -> np.ndarray:
    """[n, C, H, W] -> [C, n * H * W]"""
    maps = maps.swapaxes(0, 1)
    return (maps if maps.flags.c_contiguous else copy(maps, scratch(*maps.shape))).reshape(len(maps), -1)


def _multiply_into(weight: np.ndarray, matrix: np.ndarray, maps: np.ndarray) -> None:
    maps = maps.swapaxes(0, 1)
    result = maps if maps.flags.c_contiguous else scratch(*maps.shape)
    product(weight, matrix, result.reshape(len(result), -1))
    if result is not maps:
        copy(result, maps)


class Pointwise:
    def __init__(self, geometry: Geometry) -> None:
        self._read = np.s_[:, :, :: geometry.stride[0], :: geometry.stride[1]]
        self._is_strided = geometry.stride != (1, 1)
        pixels = math.prod(geometry.output[2:])
        self._parts = runs(geometry.input[0], 1 if pixels >= _WIDE_PRODUCT else _JOINED_PIXELS // pixels)

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        return geometry.taps == (1, 1) and geometry.padding == (0, 0) and geometry.groups == 1

    def forward(self, x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> None:
        for part in self._parts:
            _multiply_into(weight[:, :, 0, 0], _matrix(x[self._read][part]), y[part])

    def backward(
        self, x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray | None, dw: np.ndarray | None
    ) -> None:
        if dx is not None and self._is_strided:
            dx.fill(0)
        for part in self._parts:
            gradient = _matrix(dy[part])
            if dx is not None:
                _multiply_into(weight[:, :, 0, 0].T, gradient, dx[self._read][part])
            if dw is not None:
                product(gradient, _matrix(x[self._read][part]).T, dw[:, :, 0, 0], adds=part.start > 0)
