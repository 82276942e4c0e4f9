"""The C interface of the oneDNN library that Paddle ships and loads, but uses only in static programs.

Its routines work on the memory of NumPy arrays, on the same OpenMP threads as Paddle's own kernels.
"""

import ctypes
import functools
import math
import mmap
import threading
from collections.abc import Callable, Sequence
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

from zoo.kernels.libraries import ONEDNN, load, openmp_runtimes

T = TypeVar("T")
_CODE_BYTES = 4 << 20

_DATA_TYPES = {np.dtype(np.float32): 3, np.dtype(np.uint8): 6}
_CPU = 1
_IN_ORDER = 1
_ANY_FORMAT = 1
_OWN_SCRATCHPAD = 1
_QUERY_ARGUMENT = 255
_OUT_OF_MEMORY = 1
_ALIGNMENT = 64
_MAX_CACHED = 1024
_caches: list[Any] = []  # of the functions that `cached` wraps


class Arg(IntEnum):
    SRC = 1
    SRC_1 = 2
    DST = 17
    WEIGHTS = 33
    BIAS = 41
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = 52
    WORKSPACE = 64
    SCRATCHPAD = 80
    DIFF_SRC = 129
    DIFF_DST = 145
    DIFF_WEIGHTS = 161
    DIFF_BIAS = 169
    DIFF_SCALE = 255
    DIFF_SHIFT = 256
    PLUS = 32768 + 2  # the second source of the first operation that follows a routine


class Pass(IntEnum):
    TRAINING = 64
    INFERENCE = 96
    BACKWARD = 128


class Algorithm(IntEnum):
    DIRECT_CONVOLUTION = 0x1
    LINEAR = 0x26
    EXP = 0x2A
    RELU = 0x100  # the form whose backward pass reads the output
    MAX_POOL = 0x1FF
    ADD = 0x1FFF0
    MULTIPLY = 0x1FFF1
    SOFTMAX = 0x30000
    LOG_SOFTMAX = 0x30001


@functools.cache
def library() -> ctypes.CDLL:
    loaded = load(ONEDNN)
    loaded.dnnl_memory_desc_get_size.restype = c_size_t
    loaded.dnnl_primitive_desc_query_md.restype = c_void_p
    return loaded


def call(name: str, *arguments: Any) -> None:
    status = getattr(library(), f"dnnl_{name}")(*arguments)
    if status == _OUT_OF_MEMORY:
        raise MemoryError(f"oneDNN's {name} ran out of memory")
    if status:
        raise RuntimeError(f"oneDNN's {name} failed with status {status}; set cpu.kernels=false to do without it.")


def _require_room_for_code() -> None:
    """oneDNN compiles each routine into fresh pages. If it cannot get them, it crashes or never compiles again."""
    try:
        mmap.mmap(-1, _CODE_BYTES).close()
    except OSError as error:
        raise MemoryError("no memory is left for oneDNN's code") from error


class Handle:
    """An object of the library's, freed with this one."""

    def __init__(self, kind: str, maker: str, *arguments: Any) -> None:
        self._as_parameter_ = c_void_p()
        self._destroy = getattr(library(), f"dnnl_{kind}_destroy")
        call(maker, byref(self._as_parameter_), *arguments)

    def __del__(self) -> None:
        if self._as_parameter_:
            self._destroy(self._as_parameter_)


@functools.cache
def _engine() -> c_void_p:
    engine = c_void_p()
    call("engine_create", byref(engine), _CPU, c_size_t(0))
    return engine


@functools.cache
def _stream() -> c_void_p:
    stream = c_void_p()
    call("stream_create", byref(stream), _engine(), _IN_ORDER)
    return stream


def dims(values: Sequence[int]) -> Any:
    return (c_int64 * 12)(*values)


def layout(shape: Sequence[int], strides: Sequence[int] | None = None, dtype: Any = np.float32) -> Handle:
    """`strides` are in bytes, as NumPy's are. Without them, the array is contiguous."""
    dtype = np.dtype(dtype)
    steps = None if strides is None else dims([stride // dtype.itemsize for stride in strides])
    return Handle("memory_desc", "memory_desc_create_with_strides", len(shape), dims(shape), _DATA_TYPES[dtype], steps)


def any_layout(shape: Sequence[int]) -> Handle:
    """Leaves the layout to the routine."""
    float32 = _DATA_TYPES[np.dtype(np.float32)]
    return Handle("memory_desc", "memory_desc_create_with_tag", len(shape), dims(shape), float32, _ANY_FORMAT)


def same_layout(first: Handle, second: Handle) -> bool:
    return bool(library().dnnl_memory_desc_equal(first, second))


def address(array: np.ndarray) -> c_void_p:
    """In NumPy's C interface it follows the object's header. Asking the array takes as long as a small kernel."""
    return c_void_p(c_size_t.from_address(id(array) + object.__basicsize__).value)


def scratch(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Uninitialised, and starting on a cache line."""
    room = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, room, -(address(room).value or 0) % _ALIGNMENT)


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class Routine:
    """Machine code for one operation at one shape. It is called with an array for each of `roles`, in order.

    `arguments` are those of the library's `dnnl_<name>_primitive_desc_create`, between the engine and the attributes.
    An array of the layout `plus`, which is passed last, is added to the result. That is multiplied by `factor`, and
    with `adds` is added to what the destination holds.
    """

    def __init__(
        self,
        name: str,
        roles: Sequence[Arg],
        *arguments: Any,
        factor: float = 1.0,
        plus: Handle | None = None,
        adds: bool = False,
    ) -> None:
        _require_room_for_code()
        attributes = Handle("primitive_attr", "primitive_attr_create")
        after = Handle("post_ops", "post_ops_create")
        if plus is not None:
            call("post_ops_append_binary", after, Algorithm.ADD, plus)
            roles = [*roles, Arg.PLUS]
        if factor != 1:
            call("post_ops_append_eltwise", after, Algorithm.LINEAR, c_float(factor), c_float(0))
        if adds:
            call("post_ops_append_sum", after, c_float(1), 0, 0)
        call("primitive_attr_set_post_ops", attributes, after)
        call("primitive_attr_set_scratchpad_mode", attributes, _OWN_SCRATCHPAD)
        passed = [c_float(value) if isinstance(value, float) else value for value in arguments]
        passed = [passed[0], _engine(), passed[1], _engine()] if name == "reorder" else [_engine(), *passed]
        self.description = Handle("primitive_desc", f"{name}_primitive_desc_create", *passed, attributes)
        self._primitive = Handle("primitive", "primitive_create", self.description)
        self._sizes: dict[Arg, int] = {}
        self._scratchpad_bytes = self.num_bytes(Arg.SCRATCHPAD)
        roles = [*roles, Arg.SCRATCHPAD] if self._scratchpad_bytes else roles
        self._memories = [Handle("memory", "memory_create", self.layout(role), _engine(), None) for role in roles]
        pairs = zip(roles, self._memories, strict=True)
        self._arguments = (_Argument * len(roles))(*(_Argument(role, memory._as_parameter_) for role, memory in pairs))

    def layout(self, role: Arg) -> Handle:
        found = library().dnnl_primitive_desc_query_md(self.description, _QUERY_ARGUMENT, role)
        return Handle("memory_desc", "memory_desc_clone", c_void_p(found))

    def num_bytes(self, role: Arg) -> int:
        if role not in self._sizes:
            self._sizes[role] = int(library().dnnl_memory_desc_get_size(self.layout(role)))
        return self._sizes[role]

    def room(self, role: Arg) -> np.ndarray:
        """Scratch memory for one of the arguments."""
        return scratch(self.num_bytes(role), dtype=np.uint8)

    def __call__(self, *arrays: np.ndarray) -> None:
        if self._scratchpad_bytes:
            arrays = (*arrays, scratch(self._scratchpad_bytes, dtype=np.uint8))
        point = library().dnnl_memory_set_data_handle
        for memory, array in zip(self._memories, arrays, strict=True):
            point(memory._as_parameter_, address(array))
        call("primitive_execute", self._primitive, _stream(), len(arrays), self._arguments)


def reorder(source: Handle, target: Handle, adds: bool = False) -> Routine:
    return Routine("reorder", (Arg.SRC, Arg.DST), source, target, adds=adds)


def _num_threads() -> tuple[int, ...]:
    return tuple(runtime.omp_get_max_threads() for runtime in openmp_runtimes())


def cached(build: Callable[..., T]) -> Callable[..., T]:
    """For functions that make routines, which serve one calling thread and one number of OpenMP threads."""

    @functools.lru_cache(_MAX_CACHED)
    def find(thread: int, counts: tuple[int, ...], *arguments: Any) -> T:
        return build(*arguments)

    _caches.append(find)
    return functools.wraps(build)(lambda *arguments: find(threading.get_ident(), _num_threads(), *arguments))


def free_routines() -> None:
    """Free the machine code of every shape met so far. The library has a cache of its own, which also holds it."""
    if not any(cache.cache_info().misses for cache in _caches):
        return  # the library may be absent
    for cache in _caches:
        cache.cache_clear()
    capacity = c_int()
    call("get_primitive_cache_capacity", byref(capacity))
    call("set_primitive_cache_capacity", 0)
    call("set_primitive_cache_capacity", capacity)
