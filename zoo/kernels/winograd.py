"""Convolution with kernels of 3 or 1 taps a side, by Winograd's minimal filtering (Lavin and Gray, 2016).

Four outputs along an axis take six products instead of twelve, so a 3x3 kernel needs a quarter of the arithmetic.
A band of the image is cut into overlapping tiles; one matrix product transforms them, one for each position in a tile
mixes the channels, and one transforms back. The backward pass is the transpose of each of these steps.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zoo.kernels.arrays import copy, runs, to_channels_first, to_channels_last
from zoo.kernels.blas import flipped, product
from zoo.kernels.geometry import Geometry
from zoo.kernels.libraries import in_shares
from zoo.kernels.onednn import scratch

_STEP = 4  # outputs of a tile along an axis
_LINE = 16  # values in a cache line
_POINTS = (0.0, 0.625, -0.625, 1.5, -1.5)  # and infinity. The usual 0, ±1, ±2 round several times worse
# With fewer, transforming the tiles or the weights costs more than is saved.
_MIN_CHANNELS = 32
_MIN_TILES = 24
_BAND_TILES = 256  # enough rows for a quick product
_BAND_VALUES = 1 << 19  # or if more fit in the cache, so many


def _one_axis(taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Toom-Cook: `outputs @ ((kernel @ g) * (tile @ d))` correlates `d` with `g`."""
    if taps == 1:
        return np.ones((1, 1)), np.ones((1, 1)), np.ones((1, 1))

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])

    return np.linalg.inv(powers(_STEP + taps - 1)).T, powers(taps), powers(_STEP).T


@functools.cache
def _transforms(taps: tuple[int, int]) -> list[np.ndarray]:
    """For a tile, for a kernel, and back to the outputs."""
    return [np.kron(*pair).astype(np.float32, order="C") for pair in zip(*map(_one_axis, taps), strict=True)]


_Seam = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class _Band:
    images: slice
    rows: slice  # of tiles


class Winograd:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._steps = [_STEP if taps > 1 else 1 for taps in geometry.taps]
        self._sides = [step + taps - 1 for step, taps in zip(self._steps, geometry.taps, strict=True)]
        self._counts = [-(-size // step) for size, step in zip(geometry.output[2:], self._steps, strict=True)]
        self._to_tile, self._to_kernel, self._to_outputs = _transforms(geometry.taps)

    @classmethod
    def suits(cls, geometry: Geometry) -> bool:
        if geometry.taps not in ((3, 3), (3, 1)) or not geometry.is_plain or max(geometry.padding) > 1:
            return False
        num_tiles = geometry.input[0] * int(np.prod(cls(geometry)._counts))
        return min(geometry.weight[:2]) >= _MIN_CHANNELS and num_tiles >= _MIN_TILES

    def forward(self, x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> None:
        kernels = flipped(self._kernels(weight))

        def work(bands: Sequence[_Band]) -> None:
            for band in bands:
                tiles = self._tiles(x, band)
                mixed = product(tiles, kernels, _stack(len(tiles), tiles.shape[1], len(weight)))
                pixels = self._canvas(band, self._steps, len(weight))
                self._scatter(_apply(self._to_outputs, mixed), pixels, self._steps)
                to_channels_first(*reversed(self._overlap(y, band, pixels, (0, 0))))

        in_shares(work, list(self._bands()))

    def backward(
        self, x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray | None, dw: np.ndarray | None
    ) -> None:
        kernels = None if dx is None else self._kernels(weight)

        def work(bands: Sequence[_Band]) -> tuple[np.ndarray | None, list[_Seam]]:
            totals = None if dw is None else _stack(len(self._to_tile), *weight.shape[:2])
            seams = []
            for number, band in enumerate(bands):
                mixed = _apply(self._to_outputs.T, self._gather(dy, band, self._steps, (0, 0)))
                if totals is not None:
                    product(flipped(mixed), self._tiles(x, band), totals, adds=number > 0)
                if dx is not None and kernels is not None:
                    tiles = product(mixed, kernels, _stack(len(mixed), mixed.shape[1], x.shape[1]))
                    seams.append(self._write_band(_apply(self._to_tile.T, tiles), band, dx))
                    if number:  # the band above is this thread's, and done
                        _sew(*seams.pop())
            return totals, seams

        for number, (totals, seams) in enumerate(in_shares(work, list(self._bands()))):
            for seam in seams:
                _sew(*seam)
            if dw is not None and totals is not None:
                by_kernel = totals.reshape(len(totals), -1).T
                product(by_kernel, self._to_kernel, dw.reshape(len(by_kernel), -1), adds=number > 0)

    def _kernels(self, weight: np.ndarray) -> np.ndarray:
        """-> [positions, out, in]"""
        kernels = _stack(len(self._to_kernel), *weight.shape[:2])
        product(self._to_kernel, weight.reshape(kernels[0].size, -1).T, kernels.reshape(len(kernels), -1))
        return kernels

    def _tiles(self, x: np.ndarray, band: _Band) -> np.ndarray:
        return _apply(self._to_tile, self._gather(x, band, self._sides, self._geometry.padding))

    def _bands(self) -> Iterator[_Band]:
        down, across = self._counts
        channels = max(self._geometry.weight[:2])
        num_tiles = max(_BAND_TILES, _BAND_VALUES // (len(self._to_tile) * channels))
        for images in runs(self._geometry.input[0], num_tiles // (down * across)):
            for rows in runs(down, -(-num_tiles // across)):
                yield _Band(images, rows)

    def _canvas(self, band: _Band, sides: list[int], channels: int) -> np.ndarray:
        """[images, height, width, channels], as large as the band's tiles if they have these sides."""
        counts = (band.rows.stop - band.rows.start, self._counts[1])
        size = [(count - 1) * step + side for count, step, side in zip(counts, self._steps, sides, strict=True)]
        return scratch(band.images.stop - band.images.start, *size, channels)

    def _overlap(
        self, maps: np.ndarray, band: _Band, canvas: np.ndarray, padding: tuple[int, int], clear: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pixels that are both in `maps` and on the canvas, as a view of each. `clear` zeroes the rest."""
        first = band.rows.start * self._steps[0] - padding[0]
        left = padding[1]
        inside = maps[band.images, :, max(first, 0) : first + canvas.shape[1]]
        top = max(-first, 0)
        height, width = inside.shape[2:]
        if clear:
            canvas[:, :top] = canvas[:, top + height :] = canvas[:, :, :left] = canvas[:, :, left + width :] = 0
        return inside, canvas[:, top : top + height, left : left + width]

    def _pieces(self, canvas: np.ndarray, tiles: np.ndarray, sides: list[int]) -> Iterator[tuple[np.ndarray, ...]]:
        """Matching views of both. Tiles overlap, so each is cut in up to four, and like pieces do not."""
        down, across = self._steps
        image, row, column, channel = canvas.strides
        shape = (*sides, len(canvas), -1, self._counts[1], canvas.shape[3])
        tiles = tiles.reshape(shape)
        on_canvas = as_strided(canvas, tiles.shape, (row, column, image, row * down, column * across, channel))
        for top, left in itertools.product(range(0, sides[0], down), range(0, sides[1], across)):
            piece = np.s_[top : top + down, left : left + across]
            yield on_canvas[piece], tiles[piece]

    def _gather(self, maps: np.ndarray, band: _Band, sides: list[int], padding: tuple[int, int]) -> np.ndarray:
        """-> [positions, tiles, channels]"""
        canvas = self._canvas(band, sides, maps.shape[1])
        to_channels_last(*self._overlap(maps, band, canvas, padding, clear=True))
        num_tiles = len(canvas) * (band.rows.stop - band.rows.start) * self._counts[1]
        tiles = _stack(sides[0] * sides[1], num_tiles, maps.shape[1])
        for source, target in self._pieces(canvas, tiles, sides):
            copy(source, target)
        return tiles

    def _scatter(self, tiles: np.ndarray, canvas: np.ndarray, sides: list[int]) -> None:
        if sides != self._steps:
            height, width = canvas.shape[1:3]
            canvas[:, height - sides[0] + self._steps[0] :] = canvas[:, :, width - sides[1] + self._steps[1] :] = 0
        for number, (target, source) in enumerate(self._pieces(canvas, tiles, sides)):
            copy(source, target, adds=number > 0)

    def _write_band(self, tiles: np.ndarray, band: _Band, dx: np.ndarray) -> _Seam:
        """But for the rows that the band above writes too, which are returned."""
        canvas = self._canvas(band, self._sides, dx.shape[1])
        self._scatter(tiles, canvas, self._sides)
        target, source = self._overlap(dx, band, canvas, self._geometry.padding)
        shared = self._sides[0] - self._steps[0] if band.rows.start else 0
        if shared < target.shape[2]:
            to_channels_first(source[:, shared:], target[:, :, shared:])
        return source[:, :shared], target[:, :, :shared]


def _sew(pixels: np.ndarray, maps: np.ndarray) -> None:
    if maps.size:
        copy(to_channels_first(pixels, scratch(*maps.shape)), maps, adds=True)


def _stack(count: int, rows: int, columns: int) -> np.ndarray:
    """Matrices an odd number of cache lines apart. At a power of two, they would compete for one set of the cache."""
    size = rows * columns
    return scratch(count, (-(-size // _LINE) | 1) * _LINE)[:, :size].reshape(count, rows, columns)


def _apply(transform: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Along the first of three axes."""
    result = _stack(len(transform), *values.shape[1:])
    product(transform, values.reshape(len(values), -1), result.reshape(len(result), -1))
    return result
