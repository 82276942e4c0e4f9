"""Calling the functions of zoo/native/kernels.cc on NumPy arrays."""

import ctypes
import functools
import math
import re
from collections.abc import Callable
from ctypes import c_double, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from readers.compiling import BuildError, NativeLibrary
from readers.native import library_path
from zoo.native import best_kernels
from zoo.runtime import compat

_ALIGNMENT = 64
_HEADER = object.__basicsize__


class Library:
    def __init__(self, build: NativeLibrary) -> None:
        loaded = ctypes.CDLL(str(library_path(build)))
        self.functions: dict[str, Callable[..., int]] = {}
        for function, parameters in re.findall(r"^KERNEL (\w+)\(([^)]*)\)", build.text, re.MULTILINE):
            self.functions[function] = getattr(loaded, function)
            getattr(loaded, function).argtypes = [_c_type(one.strip()) for one in parameters.split(",")]
        openmp = _openmp()
        self.num_threads: Callable[[], int] = openmp.omp_get_max_threads
        self.functions["use_openmp"](openmp.GOMP_parallel, self.num_threads, openmp.omp_get_thread_num)
        panel = c_int64()
        self.functions["describe"](ctypes.byref(panel))
        self.panel = panel.value  # the columns of a packed matrix's panels


def _c_type(parameter: str) -> Any:
    return c_void_p if "*" in parameter else {"i64": c_int64, "double": c_double}[parameter.split()[0]]


def _openmp() -> ctypes.CDLL:
    """The runtime that Paddle's own kernels use."""
    return ctypes.CDLL(compat.core_library())


@functools.cache
def library() -> Library:
    build = best_kernels()
    assert build is not None
    return Library(build)


def load_failure() -> str | None:
    """Why the library cannot be used, or None."""
    if best_kernels() is None:
        return "the optimised kernels need Linux on an x86-64 processor with AVX2"
    if not hasattr(_openmp(), "GOMP_parallel"):
        return "this build of Paddle has no OpenMP"
    try:
        library()
    except (BuildError, OSError) as error:
        return str(error)
    return None


def address(array: np.ndarray) -> int:
    """In NumPy's C interface it follows the object's header. Asking the array takes as long as a small kernel."""
    return c_size_t.from_address(id(array) + _HEADER).value


def call(name: str, *arguments: Any) -> None:
    """An array is passed as its address, and None as a null pointer."""
    if library().functions[name](*[address(one) if type(one) is np.ndarray else one for one in arguments]):
        raise MemoryError(f"the CPU kernel {name} ran out of memory")


def integers(*values: int) -> np.ndarray:
    """A struct of `i64`."""
    return np.array(values, np.int64)


def scratch(*shape: int) -> np.ndarray:
    """Uninitialised float32, which starts on a cache line."""
    room = np.empty(math.prod(shape) * 4 + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, np.float32, room, -address(room) % _ALIGNMENT)


@functools.lru_cache(64)
def zeros(size: int) -> np.ndarray:
    """For reading only."""
    return np.zeros(size, np.float32)
