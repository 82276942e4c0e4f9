"""Any convolution, by oneDNN. A part at a time is copied to its layout, and stays in the cache."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from zoo.kernels import onednn
from zoo.kernels.arrays import runs
from zoo.kernels.geometry import Geometry
from zoo.kernels.onednn import Algorithm, Arg, Pass, Routine, any_layout, cached, dims, layout, scratch

_PART_VALUES = 1 << 19
_LANES = 16


class _Adapted:
    """A routine that reads two plain arrays and writes a third, whatever layouts it works in."""

    def __init__(self, name: str, shapes: dict[Arg, tuple[int, ...]], *arguments: object) -> None:
        self.routine = Routine(name, list(shapes), *arguments)
        self._roles = list(shapes)
        self._reorders: list[Routine | None] = []
        for position, (role, shape) in enumerate(shapes.items()):
            plain = layout(shape)
            inner = self.routine.layout(role)
            if onednn.same_layout(plain, inner):
                self._reorders.append(None)
            else:
                self._reorders.append(onednn.reorder(plain, inner) if position < 2 else onednn.reorder(inner, plain))

    def arranged(self, position: int, array: np.ndarray) -> np.ndarray:
        if (reorder := self._reorders[position]) is None:
            return array
        inner = self.routine.room(self._roles[position])
        reorder(array, inner)
        return inner

    def __call__(self, arranged: np.ndarray, second: np.ndarray, result: np.ndarray) -> np.ndarray:
        second = self.arranged(1, second)
        if (reorder := self._reorders[2]) is None:
            self.routine(arranged, second, result)
        else:
            inner = self.routine.room(self._roles[2])
            self.routine(arranged, second, inner)
            reorder(inner, result)
        return result


@cached
def _routine(geometry: Geometry, result: Arg) -> _Adapted:
    groups = geometry.groups
    x = geometry.input
    y = geometry.output
    w = geometry.weight if groups == 1 else (groups, geometry.weight[0] // groups, *geometry.weight[1:])
    gaps = [dilation - 1 for dilation in geometry.dilation]
    start = (Algorithm.DIRECT_CONVOLUTION, any_layout(x), any_layout(w))
    end = (any_layout(y), dims(geometry.stride), dims(gaps), dims(geometry.padding), dims(geometry.padding))
    if result == Arg.DST:
        shapes = {Arg.SRC: x, Arg.WEIGHTS: w, result: y}
        return _Adapted("convolution_forward", shapes, Pass.TRAINING, *start, None, *end)
    hint = _routine(geometry, Arg.DST).routine.description
    if result == Arg.DIFF_SRC:
        return _Adapted("convolution_backward_data", {Arg.DIFF_DST: y, Arg.WEIGHTS: w, result: x}, *start, *end, hint)
    return _Adapted("convolution_backward_weights", {Arg.DIFF_DST: y, Arg.SRC: x, result: w}, *start, None, *end, hint)


@cached
def _share_gradient(first: Geometry, second: Geometry) -> bool:
    """Whether the two halves of the backward pass want the incoming gradient in one layout."""
    pair = _routine(first, Arg.DIFF_SRC), _routine(second, Arg.DIFF_WEIGHTS)
    return onednn.same_layout(*(adapted.routine.layout(Arg.DIFF_DST) for adapted in pair))


def _widened(geometry: Geometry) -> Geometry:
    """With neighbouring groups joined, if they are narrow: oneDNN's weight gradient is then several times quicker."""
    channels, width, *taps = geometry.weight
    if width in (2, 4) and geometry.groups % (_LANES // width) == 0:
        return replace(geometry, weight=(channels, _LANES, *taps), groups=geometry.groups * width // _LANES)
    return geometry


class Direct:
    def __init__(self, geometry: Geometry) -> None:
        self._parts = list(self._cut(geometry))

    @staticmethod
    def _cut(whole: Geometry) -> Iterator[tuple[slice, slice, slice, Geometry]]:
        """Images, input channels and output channels: either several whole images, or some groups of one."""
        per_image = max(math.prod(whole.input[1:]), math.prod(whole.output[1:]))
        widths = (whole.weight[1], whole.weight[0] // whole.groups)
        unit = _LANES // math.gcd(_LANES, widths[0])  # groups that fill the lanes
        # The weights are copied for every part, so they must be a small share of it.
        num_values = max(_PART_VALUES, 8 * math.prod(whole.weight))
        num_groups = max(num_values * whole.groups // per_image // unit, 1) * unit
        for images in runs(whole.input[0], num_values // per_image):
            for first in range(0, whole.groups, num_groups):
                count = min(num_groups, whole.groups - first)
                ins, outs = (slice(first * width, (first + count) * width) for width in widths)
                shape = (images.stop - images.start, count * widths[0], *whole.input[2:])
                weight = (count * widths[1], *whole.weight[1:])
                yield images, ins, outs, replace(whole, input=shape, weight=weight, groups=count)

    def forward(self, x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> None:
        for images, ins, outs, geometry in self._parts:
            routine = _routine(geometry, Arg.DST)
            routine(routine.arranged(0, x[images, ins]), weight[outs], y[images, outs])

    def backward(
        self, x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray | None, dw: np.ndarray | None
    ) -> None:
        for images, ins, outs, geometry in self._parts:
            gradient = None
            wide = _widened(geometry)
            if dx is not None:
                routine = _routine(geometry, Arg.DIFF_SRC)
                gradient = routine.arranged(0, dy[images, outs])
                routine(gradient, weight[outs], dx[images, ins])
            if dw is not None:
                routine = _routine(wide, Arg.DIFF_WEIGHTS)
                if gradient is None or not _share_gradient(geometry, wide):
                    gradient = routine.arranged(0, dy[images, outs])
                count = geometry.groups // wide.groups
                blocks = routine(gradient, x[images, ins], scratch(*wide.weight))
                blocks = blocks.reshape(wide.groups, count, -1, count, *geometry.weight[1:])
                share = np.einsum("gkokihw->gkoihw", blocks).reshape(geometry.weight)  # the blocks on the diagonal
                dw[outs] = dw[outs] + share if images.start else share
