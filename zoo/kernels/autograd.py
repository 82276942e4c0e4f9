"""Making a function of NumPy arrays an operation that Paddle differentiates, without copying."""

import functools
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import paddle
from paddle import Tensor
from paddle.autograd import PyLayer
from paddle.profiler import RecordEvent

from zoo.errors import SetupError
from zoo.kernels import packing, tracing
from zoo.kernels.passes import SecondOrder, is_single_pass, pass_on, running_pass
from zoo.runtime import compat

Gradients = Sequence[np.ndarray | None]
Backward = Callable[..., Gradients]
Result = tuple[Any, Backward]
Reuse = Literal["result", "gradient"] | None  # what a kernel may write over its first input, which nothing else reads


class _Memory:
    """Lends a tensor's memory to NumPy, and keeps it alive for as long as any array needs it."""

    def __init__(self, tensor: Tensor, typestr: str = "<f4") -> None:
        self.tensor = tensor
        self.version = tensor.inplace_version
        self.__array_interface__ = {
            "shape": tuple(tensor.shape),
            "typestr": typestr,
            "data": (tensor.data_ptr(), False),
            "version": 3,
        }


def view(tensor: Tensor) -> np.ndarray:
    """Of a float32 tensor on the CPU. It is a copy only if the tensor is not contiguous."""
    packed = packing.current()
    if packed is not None and id(tensor) in packed:
        kept: np.ndarray = packed[id(tensor)]
        return kept
    is_contiguous = tensor.is_contiguous()
    array = np.asarray(_Memory(tensor if is_contiguous else tensor.detach().contiguous()))
    if packed is not None and is_contiguous and compat.is_parameter(tensor):
        packed[id(tensor)] = array  # which keeps the tensor, and so its id
    return array


def gradient_of(tensor: Tensor) -> Tensor:
    gradient = tensor.grad
    if gradient is None:
        raise ValueError(f"{tensor.name} has no gradient")
    return gradient


def empty(*shape: int) -> np.ndarray:
    """Memory from Paddle's allocator, which a kernel can return."""
    return np.asarray(_Memory(compat.empty_on_cpu(shape, paddle.float32)))


def empty_mask(*shape: int) -> np.ndarray:
    return np.asarray(_Memory(compat.empty_on_cpu(shape, paddle.uint8), "|u1"))


def empty_if(wanted: bool, like: np.ndarray) -> np.ndarray | None:
    """Room for the gradient of `like`."""
    return empty(*like.shape) if wanted else None


def returned(values: np.ndarray) -> np.ndarray:
    """A small result of NumPy's, in memory that a kernel can return."""
    result = empty(*values.shape)
    result[...] = values
    return result


def tensor_of(array: Any) -> Tensor:
    """For an array that `empty` made."""
    return array.base.tensor


def leading_part(array: np.ndarray, *shape: int) -> np.ndarray:
    """The first values of an array that `empty` made, as another that a kernel can return."""
    return np.asarray(_Memory(compat.piece_view(compat.flat_view(tensor_of(array)), 0, shape)))


def _tensor(array: Any) -> Tensor:
    """A new handle, so that the graph does not come to hold itself through what a kernel saved."""
    return tensor_of(array).detach()


class _Call:
    """One run of a kernel, and what it keeps for the backward pass."""

    def __init__(self, name: str, tensors: Sequence[Tensor | None]) -> None:
        self._name = name
        self._wanted = [None if tensor is None else not tensor.stop_gradient for tensor in tensors]
        self._backward: Backward | None = None
        self._touched: list[Any] = []  # weak references to the memory that it read and wrote

    def forward(self, function: Callable[..., Result], tensors: Sequence[Tensor | None]) -> Tensor:
        arrays = [None if tensor is None else view(tensor) for tensor in tensors]
        with RecordEvent(self._name):
            result, self._backward = function(*arrays)
        self._touched = [weakref.ref(array.base) for array in (*arrays, result) if array is not None]
        return _tensor(result)

    def _was_changed(self) -> bool:
        memories = (reference() for reference in self._touched)
        return any(kept is not None and kept.tensor.inplace_version != kept.version for kept in memories)

    def backward(self, incoming: Tensor, retain_graph: bool = False, create_graph: bool = False) -> list[Tensor | None]:
        """A gradient, or None, for each tensor that was given."""
        backward = self._backward
        if not retain_graph:
            self._backward = None
        try:
            if create_graph:
                raise SecondOrder(self._name)
            if backward is None:
                raise SetupError(
                    f"An earlier backward pass freed the saved tensors of {self._name}; pass it retain_graph=True."
                )
            if self._was_changed():
                raise SetupError(
                    f"A tensor that the gradient of {self._name} needs was modified in place; modify a copy instead."
                )
            found = zip(backward(self._wanted, view(incoming)), self._wanted, strict=True)
            return [_tensor(gradient) if wanted else None for gradient, wanted in found if wanted is not None]
        except (SetupError, KeyboardInterrupt) as error:
            pass_on(error)
            raise


def hookable(tensor: Tensor) -> Tensor:
    """A view with a node of its own in the graph, for a user's hooks."""
    return compat.reshape_to_same(tensor)


def _attach(call: _Call, result: Tensor, tensors: Sequence[Tensor]) -> Tensor:
    """Joins a result to the graph by Paddle's own operators, so that hooks, `retain_graph` and `paddle.grad` work.

    A `PyLayer` would drop what a hook returns, and crash in a second pass. So the graph gets a view of each input and
    the sum of these views. Their memory is swapped for one number, which makes the sum and its gradient free. A hook
    on the sum computes the real gradients, and a hook on each view hands its own over.
    """
    pending: dict[int, Tensor | None] = {}
    zero = compat.zero_on_cpu()
    views = []

    def compute(incoming: Tensor) -> Tensor:
        current = running_pass()
        pending.update(enumerate(call.backward(incoming, current.retain_graph, current.create_graph)))
        return zero

    def hand_over(position: int, _: Tensor) -> Tensor | None:
        return pending.pop(position)

    for position, tensor in enumerate(tensors):
        if not tensor.stop_gradient:
            views.append(hookable(tensor))
            compat.hook_gradient(views[-1], functools.partial(hand_over, position))
            compat.share_memory(zero, views[-1])
    joined = compat.add_all(views)
    compat.share_memory(result, joined)
    compat.hook_gradient(joined, compute)
    return hookable(joined)


def needs_gradient(*tensors: Tensor | None) -> bool:
    return tracing.is_grad_enabled() and not all(tensor is None or tensor.stop_gradient for tensor in tensors)


def kernel(function: Callable[..., Result]) -> Any:
    """`function(*arrays, **options)` returns an array made by `empty`, and `backward(wanted, gradient)`.

    That returns a gradient for each array, or None where `wanted` is false. What it refers to is all that is kept for
    the backward pass, and is freed as soon as it has run. The result takes tensors, or None, in place of the arrays,
    and has the function as `__wrapped__`.
    """
    name = function.__name__

    def forward(ctx: Any, call: _Call, bound: Callable[..., Result], *tensors: Tensor | None) -> Tensor:
        ctx.call = call
        return call.forward(bound, tensors)

    def backward(ctx: Any, incoming: Tensor) -> Any:
        return tuple(ctx.call.backward(incoming))

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    layer: type[PyLayer] = types.new_class(name, (PyLayer,), exec_body=lambda body: body.update(members))

    @functools.wraps(function)
    def apply(*tensors: Tensor | None, **options: Any) -> Any:
        if not needs_gradient(*tensors):
            with RecordEvent(name):
                result, _ = function(*[None if tensor is None else view(tensor) for tensor in tensors], **options)
            return tensor_of(result)
        call = _Call(name, tensors)
        bound = functools.partial(function, **options)
        if is_single_pass():
            return layer.apply(call, bound, *tensors)  # about 0.1 ms quicker
        return _attach(call, call.forward(bound, tensors), [tensor for tensor in tensors if tensor is not None])

    return apply
