"""Pooling and resizing of [N, C, H, W]."""

import functools

import numpy as np

from zoo.kernels.arrays import Shape
from zoo.kernels.autograd import Gradients, Result, empty, empty_mask, kernel
from zoo.kernels.blas import dot, product
from zoo.kernels.geometry import Geometry, Pair
from zoo.kernels.onednn import Algorithm, Arg, Pass, Routine, cached, dims, layout, scratch


@cached
def _pooling(source: Shape, target: Shape, window: Pair, stride: Pair, padding: Pair) -> tuple[Routine, Routine]:
    geometry = (dims(stride), dims(window), dims((0, 0)), dims(padding), dims(padding))
    settings = (Algorithm.MAX_POOL, layout(source), layout(target), *geometry)
    forward = Routine("pooling_forward", (Arg.SRC, Arg.WORKSPACE, Arg.DST), Pass.TRAINING, *settings)
    roles = (Arg.DIFF_DST, Arg.WORKSPACE, Arg.DIFF_SRC)
    return forward, Routine("pooling_backward", roles, *settings, forward.description)


@kernel
def max_pool2d(x: np.ndarray, *, window: Pair, stride: Pair, padding: Pair) -> Result:
    y = empty(*Geometry(x.shape, (x.shape[1], 1, *window), stride, padding, (1, 1), x.shape[1]).output)
    shape = x.shape
    forward, gradient = _pooling(x.shape, y.shape, window, stride, padding)
    winners = empty_mask(forward.num_bytes(Arg.WORKSPACE))
    forward(x, winners, y)
    for image, pooled in zip(x, y, strict=True):
        if np.isnan(dot(image, image)):  # oneDNN would pass over it
            pooled.fill(np.nan)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*shape)
        gradient(dy, winners, dx)
        return (dx,)

    return y, backward


@functools.lru_cache(64)
def _interpolation(old: int, new: int, align_corners: bool) -> np.ndarray:
    """[new, old]"""
    cells = np.arange(new)
    places = cells * (old - 1) / max(new - 1, 1) if align_corners else (cells + 0.5) * old / new - 0.5
    return np.maximum(1 - np.abs(places.clip(0, old - 1)[:, None] - np.arange(old)), 0).astype(np.float32)


def _stretched(x: np.ndarray, down: np.ndarray, across: np.ndarray | None) -> np.ndarray:
    """`down @ x @ across.T`, with the product across on the lower of the two maps."""
    y = empty(*x.shape[:2], len(down), x.shape[3] if across is None else len(across))
    for source, target in zip(x, y, strict=True):
        if across is None:
            product(down, source, target)
        elif len(down) > source.shape[1]:
            wide = product(source.reshape(-1, x.shape[3]), across.T, scratch(source[..., 0].size, len(across)))
            product(down, wide.reshape(*source.shape[:2], -1), target)
        else:
            low = product(down, source, scratch(len(source), len(down), x.shape[3]))
            product(low.reshape(-1, x.shape[3]), across.T, target.reshape(-1, len(across)))
    return y


@kernel
def resize_bilinear(x: np.ndarray, *, size: Pair, align_corners: bool) -> Result:
    """As a matrix product along each axis."""
    down = _interpolation(x.shape[2], size[0], align_corners)
    across = None if size[1] == x.shape[3] else _interpolation(x.shape[3], size[1], align_corners)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        return (_stretched(dy, down.T, None if across is None else across.T),)

    return _stretched(x, down, across), backward
