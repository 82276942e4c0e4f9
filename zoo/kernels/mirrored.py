"""A large kernel with few outputs, such as a generator's 7x7 to RGB, as the gradient of the mirrored convolution.

That unfolds the narrow output instead of the wide input, and its matrix products have many columns instead of three.
"""

import math

import numpy as np

from zoo.kernels.epilogues import apply_in_place
from zoo.kernels.geometry import Geometry
from zoo.kernels.native import scratch
from zoo.kernels.products import NOTHING, Epilogue
from zoo.kernels.unfolded import Unfolded

_MIN_TAPS = 16
_MIN_NARROWING = 4  # inputs for each output channel


def _mirrored(weight: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(weight.swapaxes(0, 1)[:, :, ::-1, ::-1])


class Mirrored:
    def __init__(self, geometry: Geometry) -> None:
        self._other = Unfolded(geometry.mirrored)

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        window = geometry.window
        outputs, inputs = geometry.weight[:2]
        if window.stride != (1, 1) or window.groups > 1 or min(geometry.mirrored.window.padding) < 0:
            return False
        keeps_size = math.prod(geometry.input[:3]) <= 2 * geometry.num_pixels  # its work goes by the input's pixels
        return keeps_size and math.prod(geometry.taps) >= _MIN_TAPS and inputs >= _MIN_NARROWING * outputs

    def prepare(self, weight: np.ndarray, packs: bool) -> np.ndarray:
        return _mirrored(weight)

    def forward(self, x: np.ndarray, prepared: np.ndarray, y: np.ndarray, epilogue: Epilogue) -> None:
        self._other.input_gradient(prepared, x, y)
        apply_in_place(epilogue, y, channels_last=True)

    def input_gradient(self, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
        self._other.forward(dy, self._other.prepare(_mirrored(weight), False), dx, NOTHING)

    def weight_gradient(self, x: np.ndarray, dy: np.ndarray, dw: np.ndarray) -> None:
        other = scratch(*dw.swapaxes(0, 1).shape)
        self._other.weight_gradient(dy, x, other)
        dw[...] = _mirrored(other)
