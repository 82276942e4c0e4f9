"""The optimisers' arithmetic, on all threads and a cache's worth at a time, so that memory is read only once."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from paddle import Tensor

from zoo.kernels.autograd import gradient_of, view
from zoo.kernels.blas import dot, mix

_PART_VALUES = 1 << 17


def _parts(*tensors: Tensor) -> Iterator[list[np.ndarray]]:
    arrays = [view(tensor).ravel() for tensor in tensors]
    for start in range(0, arrays[0].size, _PART_VALUES):
        yield [array[start : start + _PART_VALUES] for array in arrays]


def norm(tensors: Sequence[Tensor]) -> float:
    return math.sqrt(sum(dot(part, part) for tensor in tensors for (part,) in _parts(tensor)))


def descend(parameter: Tensor, lr: float) -> None:
    mix(-lr, view(gradient_of(parameter)), 1, view(parameter))


def move_towards(average: Tensor, target: Tensor, share: float) -> None:
    """By a share of the difference. In float32, a decay and one minus it would not add up to 1."""
    for values, wanted in _parts(average, target):
        mix(share, wanted - values, 1, values)


def descend_with_momentum(parameter: Tensor, velocity: Tensor, lr: float, momentum: float, decay: float) -> None:
    for weights, gradient, speed in _parts(parameter, gradient_of(parameter), velocity):
        mix(1, gradient, momentum, speed)
        if decay:
            mix(decay, weights, 1, speed)
        mix(-lr, speed, 1, weights)
