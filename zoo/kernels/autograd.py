"""Making a function of NumPy arrays an operation that Paddle differentiates, without copying."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from paddle.profiler import RecordEvent

from zoo.errors import SetupError
from zoo.kernels.switch import pass_on

Gradients = Sequence[np.ndarray | None]
Backward = Callable[..., Gradients]
Result = tuple[Any, Backward]

_CPU = paddle.CPUPlace()


class _Memory:
    """Lends a tensor's memory to NumPy, and keeps it alive for as long as any array needs it."""

    def __init__(self, tensor: Tensor, typestr: str = "<f4") -> None:
        self.tensor, self.version = tensor, tensor.inplace_version
        self.__array_interface__ = {
            "shape": tuple(tensor.shape),
            "typestr": typestr,
            "data": (tensor.data_ptr(), False),
            "version": 3,
        }


def view(tensor: Tensor) -> np.ndarray:
    """Of a float32 tensor on the CPU. It is a copy only if the tensor is not contiguous."""
    return np.asarray(_Memory(tensor if tensor.is_contiguous() else tensor.detach().contiguous()))


def empty(*shape: int) -> np.ndarray:
    """Memory from Paddle's allocator, which a kernel can return."""
    return np.asarray(_Memory(paddle._C_ops.empty(shape, paddle.float32, _CPU)))


def empty_mask(*shape: int) -> np.ndarray:
    return np.asarray(_Memory(paddle._C_ops.empty(shape, paddle.uint8, _CPU), "|u1"))


def returned(values: np.ndarray) -> np.ndarray:
    """A small result of NumPy's, in memory that a kernel can return."""
    result = empty(*values.shape)
    result[...] = values
    return result


def _tensor(array: Any) -> Tensor:
    """A new handle, so that the graph does not come to hold itself through what a kernel saved."""
    return array.base.tensor.detach()


def kernel(function: Callable[..., Result]) -> Callable[..., Any]:
    """`function(*arrays, **options)` returns an array made by `empty`, and `backward(wanted, gradient)`.

    That returns a gradient for each array, or None where `wanted` is false. What it refers to is all that is kept for
    the backward pass, and is freed as soon as it has run. The result takes tensors, or None, in place of the arrays.
    """
    name = function.__name__

    def run(tensors: Sequence[Tensor | None], options: dict[str, Any]) -> tuple[Any, Backward, list[Any]]:
        arrays = [None if tensor is None else view(tensor) for tensor in tensors]
        with RecordEvent(name):
            result, backward = function(*arrays, **options)
        return _tensor(result), backward, [weakref.ref(array.base) for array in (*arrays, result) if array is not None]

    def forward(ctx: Any, options: dict[str, Any], *tensors: Tensor | None) -> Any:
        ctx.wanted = [None if tensor is None else not tensor.stop_gradient for tensor in tensors]
        result, ctx.differentiate, ctx.touched = run(tensors, options)
        return result

    def backward(ctx: Any, incoming: Tensor) -> Any:
        differentiate, ctx.differentiate = ctx.differentiate, None
        try:
            if any((kept := ref()) and kept.tensor.inplace_version != kept.version for ref in ctx.touched):
                raise SetupError(f"The model changed in place a tensor that {name}'s gradient needs; change a copy.")
            found = zip(differentiate(ctx.wanted, view(incoming)), ctx.wanted, strict=True)
            return tuple(_tensor(gradient) if wanted else None for gradient, wanted in found if wanted is not None)
        except (SetupError, KeyboardInterrupt) as error:
            pass_on(error)
            raise

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    layer = type(paddle.autograd.PyLayer)(name, (paddle.autograd.PyLayer,), members)

    @functools.wraps(function)
    def apply(*tensors: Tensor | None, **options: Any) -> Any:
        if paddle.is_grad_enabled() and any(tensor is not None and not tensor.stop_gradient for tensor in tensors):
            return layer.apply(options, *tensors)
        return run(tensors, options)[0]

    return apply
