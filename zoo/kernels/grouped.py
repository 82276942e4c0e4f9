"""Depthwise convolutions, and those with narrow groups, computed directly."""

import numpy as np

from zoo.kernels.geometry import Geometry
from zoo.kernels.native import call, scratch, zeros
from zoo.kernels.products import NOTHING, Epilogue

_WIDTHS = (1, 2, 4, 8, 16, 32, 48, 64)
_MAX_TAPS = 49
_WIDEST_VECTOR = 16


class Grouped:
    def __init__(self, geometry: Geometry) -> None:
        self._struct = geometry.struct()
        self._zeros = zeros(max(geometry.input[2], geometry.output[2]) * geometry.input[3])

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        channels, width, down, across = geometry.weight
        groups = geometry.window.groups
        return groups > 1 and channels == width * groups and width in _WIDTHS and down * across <= _MAX_TAPS

    def _arranged(self, weight: np.ndarray, transposed: bool) -> np.ndarray:
        arranged = scratch(len(weight) + _WIDEST_VECTOR, weight[0].size)
        call("grouped_weights", self._struct, weight, transposed, arranged)
        return arranged

    def prepare(self, weight: np.ndarray, packs: bool) -> np.ndarray:
        return self._arranged(weight, False)

    def forward(self, x: np.ndarray, prepared: np.ndarray, y: np.ndarray, epilogue: Epilogue) -> None:
        call("grouped", self._struct, False, x, self._zeros, prepared, y, *epilogue)

    def input_gradient(self, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
        call("grouped", self._struct, True, dy, self._zeros, self._arranged(weight, True), dx, *NOTHING)

    def weight_gradient(self, x: np.ndarray, dy: np.ndarray, dw: np.ndarray) -> None:
        call("grouped_weight_gradient", self._struct, x, self._zeros, dy, dw)
