"""Matrix products."""

import numpy as np

from zoo.kernels.arrays import combine
from zoo.kernels.autograd import Gradients, Result, empty, empty_if, kernel
from zoo.kernels.blas import product, sums
from zoo.kernels.onednn import Algorithm


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, array.shape[-1])


@kernel
def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> Result:
    y = empty(*x.shape[:-1], weight.shape[1])
    rows = product(_rows(x), weight, _rows(y))
    if bias is not None:
        combine(Algorithm.ADD, rows, bias[None], rows)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty_if(wanted[0], x)
        dy = _rows(dy)
        if dx is not None:
            product(dy, weight.T, _rows(dx))
        dw = product(_rows(x).T, dy, empty(*weight.shape)) if wanted[1] else None
        return dx, dw, sums(dy, 0, empty(dy.shape[1])) if wanted[2] else None

    return y, backward
