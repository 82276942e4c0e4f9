"""Convolution with a 3x3 or 3x1 kernel, by Winograd's minimal filtering (Lavin and Gray, 2016).

Four outputs along an axis take six products instead of twelve, so a 3x3 kernel needs a quarter of the arithmetic.
A band of overlapping tiles is transformed; a matrix product for each position in a tile mixes the channels; and the
results are transformed back. The input's gradient is the same convolution with the kernel mirrored.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from zoo.kernels.arrays import runs
from zoo.kernels.geometry import Geometry
from zoo.kernels.native import call, library, scratch, zeros
from zoo.kernels.products import NOTHING, Epilogue, Packed, flipped, in_bfloat16, packed_size, product

_STEP = 4  # outputs of a tile along an axis
_LINE = 16  # values in a cache line
# With fewer, transforming the tiles or the weights costs more than is saved.
MIN_CHANNELS = 16
_MIN_TILES = 12
_MAX_PRODUCTS = 0.8  # as a share of the direct method's. Tiles reach beyond the edges of a small map
_BAND_VALUES = 1 << 19  # for each thread, so that a band stays in the cache
_BAND_TILES = 192  # but at least so many: each band reads all weights


def _num_tiles(geometry: Geometry) -> int:
    """As `num_tiles` in winograd.h."""
    axes = zip(geometry.output[1:3], geometry.taps, geometry.window.dilation, strict=True)
    counts = (size if taps == 1 else gap * -(-size // (gap * _STEP)) for size, taps, gap in axes)
    return geometry.input[0] * math.prod(counts)


def _num_positions(geometry: Geometry) -> int:
    return math.prod(_STEP + 2 if taps > 1 else 1 for taps in geometry.taps)


def _odd_lines(size: int) -> int:
    """Rows that are a power of two apart would compete for one set of the cache."""
    return (-(-size // _LINE) | 1) * _LINE


def _stack(count: int, rows: int, columns: int) -> np.ndarray:
    """Its rows have room for whole vectors."""
    width = _odd_lines(columns)
    return scratch(count, _odd_lines(rows * width))[:, : rows * width].reshape(count, rows, width)[:, :, :columns]


def _steps(stack: np.ndarray) -> tuple[int, int]:
    return stack.strides[0] // 4, stack.strides[1] // 4


class Winograd:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._struct = geometry.struct()
        self._num_tiles = _num_tiles(geometry)
        self._num_positions = _num_positions(geometry)
        self._zeros = zeros(max(geometry.weight[:2]))

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        window = geometry.window
        if geometry.taps not in ((3, 3), (3, 1)) or window.stride != (1, 1) or window.groups > 1:
            return False
        if min(geometry.mirrored.window.padding) < 0 or min(geometry.weight[:2]) < MIN_CHANNELS:
            return False
        num_tiles = _num_tiles(geometry)
        direct = geometry.num_pixels * math.prod(geometry.taps)
        return num_tiles >= _MIN_TILES and num_tiles * _num_positions(geometry) <= _MAX_PRODUCTS * direct

    @cached_property
    def _mirrored(self) -> "Winograd":
        return Winograd(self._geometry.mirrored)

    def _bands(self) -> Sequence[slice]:
        values = self._num_positions * sum(self._geometry.weight[:2])
        return runs(self._num_tiles, max(library().num_threads() * _BAND_VALUES // values, _BAND_TILES))

    def _gather(self, maps: np.ndarray, is_output: bool, band: slice, room: np.ndarray) -> np.ndarray:
        count = band.stop - band.start
        call("winograd_gather", self._struct, maps, is_output, self._zeros, room, band.start, count, *_steps(room))
        return room[:, :count]

    def _rooms(self, num_tiles: int) -> list[np.ndarray]:
        """For a band's outputs and its inputs."""
        return [_stack(self._num_positions, num_tiles, channels) for channels in self._geometry.weight[:2]]

    def prepare(self, weight: np.ndarray, packs: bool) -> Packed:
        """`weight` may be the mirrored view."""
        outputs, inputs = weight.shape[:2]
        panels = scratch(self._num_positions, _odd_lines(packed_size(inputs, outputs)))
        steps = (weight.strides[0] // 4, weight.strides[1] // 4, 1 if weight.strides[2] > 0 else -1)
        call("winograd_kernels", self._struct, weight, *steps, panels, panels.shape[1])
        return Packed(panels, inputs, outputs)

    def forward(self, x: np.ndarray, prepared: Packed, y: np.ndarray, epilogue: Epilogue) -> None:
        bands = self._bands()
        results, inputs = self._rooms(bands[0].stop)
        for band in bands:
            count = band.stop - band.start
            product(self._gather(x, False, band, inputs), prepared, results[:, :count])
            call("winograd_scatter", self._struct, results, y, band.start, count, *_steps(results), *epilogue)

    def input_gradient(self, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
        mirrored = self._mirrored
        mirrored.forward(dy, mirrored.prepare(weight.swapaxes(0, 1)[:, :, ::-1, ::-1], False), dx, NOTHING)

    def weight_gradient(self, x: np.ndarray, dy: np.ndarray, dw: np.ndarray) -> None:
        bands = self._bands()
        results, inputs = self._rooms(bands[0].stop)
        sums = _stack(self._num_positions, *dw.shape[:2])
        with in_bfloat16(False):  # the transforms magnify rounding
            for band in bands:
                gradients = flipped(self._gather(dy, True, band, results))
                product(gradients, self._gather(x, False, band, inputs), sums, adds=band.start > 0)
        call("winograd_weight_gradient", self._struct, sums, *_steps(sums), dw)
