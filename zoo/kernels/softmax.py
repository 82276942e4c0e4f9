"""Softmax, and the cross-entropy of its logarithm."""

import math

import numpy as np

from zoo.kernels.arrays import Shape, mapper, runs, scale_rows, to_channels_first, to_channels_last
from zoo.kernels.autograd import Gradients, Result, empty, kernel, returned
from zoo.kernels.onednn import Algorithm, Arg, Pass, Routine, cached, layout, scratch

_PART_VALUES = 1 << 18


@cached
def _routines(algorithm: Algorithm, shape: Shape) -> tuple[Routine, Routine]:
    data = layout(shape)
    forward = Routine("softmax_forward", (Arg.SRC, Arg.DST), Pass.TRAINING, algorithm, data, data, 1)
    roles = (Arg.DST, Arg.DIFF_DST, Arg.DIFF_SRC)
    return forward, Routine("softmax_backward", roles, algorithm, data, data, data, 1, forward.description)


def _softmax(algorithm: Algorithm, x: np.ndarray) -> Result:
    forward, gradient = _routines(algorithm, (math.prod(x.shape[:-1]), x.shape[-1]))
    y = empty(*x.shape)
    forward(x, y)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*y.shape)
        gradient(y, dy, dx)
        return (dx,)

    return y, backward


@kernel
def softmax(x: np.ndarray) -> Result:
    """Over the last axis."""
    return _softmax(Algorithm.SOFTMAX, x)


@kernel
def log_softmax(x: np.ndarray) -> Result:
    """Over the last axis."""
    return _softmax(Algorithm.LOG_SOFTMAX, x)


@kernel
def log_softmax_of_maps(x: np.ndarray) -> Result:
    """Over the channels of [N, C, H, W], a few rows at a time."""
    y = empty(*x.shape)
    bands = runs(x.shape[2], _PART_VALUES // (x.shape[1] * x.shape[3]))
    parts = [np.s_[image : image + 1, :, rows] for image in range(len(x)) for rows in bands]

    def apply(direction: int, target: np.ndarray, *sources: np.ndarray) -> np.ndarray:
        for part in parts:
            pixels = [to_channels_last(maps[part]) for maps in sources]
            result = scratch(*pixels[0].shape)
            routine = _routines(Algorithm.LOG_SOFTMAX, (result[..., 0].size, result.shape[3]))[direction]
            routine(*pixels, result)
            to_channels_first(result, target[part])
        return target

    return apply(0, y, x), lambda wanted, dy: (apply(1, empty(*y.shape), y, dy),)


@kernel
def cross_entropy(logits: np.ndarray, *, labels: np.ndarray) -> Result:
    """[rows, classes] and [rows] -> [rows]"""
    logarithms = _softmax(Algorithm.LOG_SOFTMAX, logits)[0]
    picked = (np.arange(len(labels)), labels)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*logarithms.shape)
        for rows in runs(len(dx), _PART_VALUES // dx.shape[1]):
            mapper(Algorithm.EXP, dx[rows].size)(logarithms[rows], dx[rows])
            scale_rows(dx[None, rows], dy[rows], None, dx[None, rows])
        dx[picked] -= dy
        return (dx,)

    return returned(-logarithms[picked]), backward
