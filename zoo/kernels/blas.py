"""MKL's matrix and vector routines, on float32 arrays."""

import functools
from ctypes import byref, c_float, c_int, c_size_t
from typing import Any

import numpy as np

from zoo.kernels.libraries import MKL, load
from zoo.kernels.onednn import address

_ROW_MAJOR = 101
_AS_IS = 111
_TRANSPOSED = 112
_ITEM = 4


def _form(array: np.ndarray) -> tuple[int, int]:
    """Whether the matrices in the last two axes are stored transposed, and their leading dimension."""
    rows, columns = array.shape[-2:]
    down, across = array.strides[-2:]
    if across == _ITEM or columns == 1:
        return _AS_IS, down // _ITEM if rows > 1 else columns
    assert down == _ITEM or rows == 1
    return _TRANSPOSED, across // _ITEM


@functools.lru_cache(1024)
def _offsets(stack: tuple[int, ...], shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """Where each matrix starts, in bytes, if the leading axes `shape` are broadcast to `stack`."""
    starts = np.zeros(stack, np.int64)
    for index, stride in zip(np.indices(shape, sparse=True), strides, strict=True):
        starts += index * stride
    return starts.ravel()


def product(a: np.ndarray, b: np.ndarray, out: np.ndarray, adds: bool = False) -> np.ndarray:
    """`out = a @ b`, or with `adds`, `out += a @ b`. Leading axes broadcast, and any of the three may be a view."""
    form_a, lead_a = _form(a)
    form_b, lead_b = _form(b)
    form_out, lead_out = _form(out)
    assert form_out == _AS_IS and (a.shape[-2], a.shape[-1], b.shape[-1]) == (out.shape[-2], b.shape[-2], out.shape[-1])
    sizes = (*out.shape[-2:], a.shape[-1])
    alpha = c_float(1)
    beta = c_float(adds)
    if out.size == sizes[0] * sizes[1]:
        operands = (address(a), lead_a, address(b), lead_b, beta, address(out), lead_out)
        load(MKL).cblas_sgemm(_ROW_MAJOR, form_a, form_b, *sizes, alpha, *operands)
        return out
    starts = [_offsets(out.shape[:-2], m.shape[:-2], m.strides[:-2]) + address(m).value for m in (a, b, out)]
    load(MKL).cblas_sgemm_batch(
        *(_ROW_MAJOR, *map(_one, (form_a, form_b, *sizes)), byref(alpha)),
        *(address(starts[0]), _one(lead_a), address(starts[1]), _one(lead_b), byref(beta)),
        *(address(starts[2]), _one(lead_out), 1, _one(len(starts[0]))),
    )
    return out


def _one(value: int) -> Any:
    return byref(c_int(value))


def flipped(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(-1, -2)


def transpose(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """[N, A, B] -> [N, B, A], both with contiguous rows. It is several times quicker than oneDNN's copy."""
    assert source.shape == flipped(target).shape and _form(source)[0] == _form(target)[0] == _AS_IS
    sizes = [c_size_t(size) for size in source.shape[1:]]
    leads = [c_size_t(_form(m)[1]) for m in (source, target)]
    for one, other in zip(source, target, strict=True):
        load(MKL).MKL_Somatcopy(
            ord("R"), ord("T"), *sizes, c_float(1), address(one), leads[0], address(other), leads[1]
        )
    return target


def sums(matrix: np.ndarray, axis: int, out: np.ndarray) -> np.ndarray:
    """A contiguous matrix, summed over `axis`."""
    ones = np.ones(matrix.shape[axis], np.float32)
    form = _AS_IS if axis else _TRANSPOSED
    operands = (address(matrix), matrix.shape[1], address(ones), 1, c_float(0), address(out), 1)
    load(MKL).cblas_sgemv(_ROW_MAJOR, form, *matrix.shape, c_float(1), *operands)
    return out


def mix(a: float, x: np.ndarray, b: float, y: np.ndarray) -> None:
    """`y = a * x + b * y`, for contiguous arrays"""
    if b == 1:
        load(MKL).cblas_saxpy(x.size, c_float(a), address(x), 1, address(y), 1)
    else:
        load(MKL).cblas_saxpby(x.size, c_float(a), address(x), 1, c_float(b), address(y), 1)


def dot(x: np.ndarray, y: np.ndarray) -> float:
    function = load(MKL).cblas_sdot
    function.restype = c_float
    return float(function(x.size, address(x), 1, address(y), 1))
