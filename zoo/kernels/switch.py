"""Whether the optimised kernels are in use, for the code that is running now."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import paddle
from paddle import Tensor

from zoo.kernels import packing
from zoo.kernels.passes import differentiating
from zoo.kernels.selftest import obstacle
from zoo.runtime.context import set_to

_FLOAT32 = paddle.float32
_IS_ON = ContextVar("optimised CPU kernels", default=False)
_IS_FOR_GPU = ContextVar("for a GPU", default=False)
_IS_FOR_HALF = ContextVar("for half precision", default=False)
_IS_FOR_ONNX = ContextVar("for ONNX", default=False)
_MAY_FUSE = ContextVar("fusion", default=True)


@contextmanager
def switched(on: bool, single_pass: bool = False) -> Iterator[None]:
    with set_to(_IS_ON, on), differentiating(single_pass):
        yield


def is_on() -> bool:
    return _IS_ON.get() and paddle.in_dynamic_mode()


def for_gpu(on: bool) -> AbstractContextManager[None]:
    """Make models choose the operators that suit a GPU. Unlike `switched`, this also applies in static mode."""
    return set_to(_IS_FOR_GPU, on)


def is_for_gpu() -> bool:
    return _IS_FOR_GPU.get()


def for_half(on: bool) -> AbstractContextManager[None]:
    """Make models choose the operators that suit half precision."""
    return set_to(_IS_FOR_HALF, on)


def is_for_half() -> bool:
    return _IS_FOR_HALF.get()


def for_onnx(on: bool) -> AbstractContextManager[None]:
    """Make models choose the operators that paddle2onnx can convert."""
    return set_to(_IS_FOR_ONNX, on)


def is_for_onnx() -> bool:
    return _IS_FOR_ONNX.get()


def unfused() -> AbstractContextManager[None]:
    """Have every layer called, for code that wraps them."""
    return set_to(_MAY_FUSE, False)


def may_fuse() -> bool:
    return _MAY_FUSE.get()


def takes(*tensors: Tensor | None) -> bool:
    """Whether the optimised CPU kernels are on and accept these tensors: non-empty float32 on the CPU."""
    if not is_on():
        return False
    known = packing.current() or ()  # has the ids of weights that a kernel has taken
    for tensor in tensors:
        if (
            tensor is not None
            and id(tensor) not in known
            and not (tensor.dtype == _FLOAT32 and tensor.place.is_cpu_place() and all(tensor.shape))
        ):
            return False
    return obstacle() is None
