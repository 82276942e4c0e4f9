"""Group and layer normalisation. Paddle's batch norm is as quick as these would be."""

import numpy as np

from zoo.kernels.arrays import Shape, row_dots, row_sums, scale_rows
from zoo.kernels.autograd import Gradients, Result, empty, kernel, returned
from zoo.kernels.onednn import Arg, Pass, Routine, cached, layout, scratch

_SCALE_AND_SHIFT = 6
_STATISTICS = (Arg.SRC, Arg.MEAN, Arg.VARIANCE)


@cached
def _standardiser(shape: Shape, epsilon: float) -> Routine:
    settings = (Pass.TRAINING, layout(shape), layout(shape), layout(shape[:1]), epsilon, 0)
    return Routine("layer_normalization_forward", (*_STATISTICS, Arg.DST), *settings)


@cached
def _layer_routines(shape: Shape, epsilon: float) -> tuple[Routine, Routine]:
    data = layout(shape)
    end = (layout(shape[:1]), epsilon, _SCALE_AND_SHIFT)
    roles = [*_STATISTICS, Arg.SCALE, Arg.SHIFT, Arg.DST]
    forward = Routine("layer_normalization_forward", roles, Pass.TRAINING, data, data, *end)
    roles = [*roles[:-1], Arg.DIFF_DST, Arg.DIFF_SRC, Arg.DIFF_SCALE, Arg.DIFF_SHIFT]
    settings = (Pass.BACKWARD, data, data, data, *end, forward.description)
    return forward, Routine("layer_normalization_backward", roles, *settings)


@kernel
def layer_norm(x: np.ndarray, scale: np.ndarray, shift: np.ndarray, *, epsilon: float) -> Result:
    statistics = scratch(2, x.size // scale.size)
    routines = _layer_routines((statistics.shape[1], scale.size), float(epsilon))
    y = empty(*x.shape)
    routines[0](x, *statistics, scale, shift, y)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        gradients = empty(*x.shape), empty(*scale.shape), empty(*scale.shape)
        routines[1](x, *statistics, scale, shift, dy, *gradients)
        return gradients

    return y, backward


@kernel
def group_norm(x: np.ndarray, scale: np.ndarray, shift: np.ndarray, *, groups: int, epsilon: float) -> Result:
    """oneDNN's own has no quick backward pass. Its layer norm standardises the groups; the rest is done map by map."""
    statistics = scratch(2, len(x), groups)
    y = empty(*x.shape)
    _standardiser((len(x) * groups, x[0].size // groups), float(epsilon))(x, *statistics, y)
    width = x.shape[1] // groups
    mean = statistics[0].repeat(width, axis=1)
    inverse = ((statistics[1] + epsilon) ** -0.5).repeat(width, axis=1)

    def group_means(sums: np.ndarray) -> np.ndarray:
        return sums.reshape(len(x), groups, width).mean(axis=2).repeat(width, axis=1) / x[0, 0].size

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        totals = row_sums(dy)
        moments = (row_dots(x, dy) - mean * totals) * inverse
        slope = -group_means(scale * moments) * inverse**2
        dx = scale_rows(x, slope, -group_means(scale * totals) * inverse - slope * mean, empty(*x.shape))
        scale_rows(dy, scale * inverse, None, dx, adds=True)
        return dx, returned(moments.sum(axis=0)), returned(totals.sum(axis=0))

    return scale_rows(y, scale, shift, y), backward
