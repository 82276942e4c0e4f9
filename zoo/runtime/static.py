"""Running layers as static graphs in training, through `paddle.jit.to_static`, and leaving them as they are."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import paddle
from paddle import Tensor, nn

from readers.errors import InputError
from zoo.errors import ConfigError
from zoo.runtime import compat
from zoo.runtime.patching import Arguments, wrapped

_IN_ORDER = "FLAGS_new_executor_sequential_run"  # else parallel branches draw their random numbers in any order


class _Call(nn.Layer):
    """A layer's `forward` as a function of its tensors alone.

    Paddle's rewriting of the source makes sizes that are left open into tensors. It also fails on some plain Python,
    so where no size is open the code is traced as it is written.
    """

    def __init__(self, forward: Callable[..., Any], arguments: Arguments, is_rewritten: bool) -> None:
        super().__init__()
        self._forward = forward if is_rewritten else _as_written(forward)
        self._filled = _as_written(arguments.filled)

    def forward(self, tensors: list[Tensor]) -> Any:
        args, kwargs = self._filled(tensors)
        return self._forward(*args, **kwargs)


def _as_written(function: Callable[..., Any]) -> Callable[..., Any]:
    @paddle.jit.not_to_static
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return call


@contextmanager
def _methods_kept(layer: nn.Layer) -> Iterator[None]:
    """Paddle puts its rewritten `forward` on each layer that it meets."""
    before = {one: vars(one).get("forward") for one in layer.sublayers(include_self=True)}
    try:
        yield
    finally:
        for one, forward in before.items():
            vars(one).pop("forward", None)
            if forward is not None:
                vars(one)["forward"] = forward


class StaticLayers:
    def __init__(self, free_axes: Mapping[nn.Layer, Sequence[int]], remedy: str = "set train.to_static=false") -> None:
        """Each layer with the axes of its inputs that its graph leaves open."""
        self._free_axes = free_axes
        self._remedy = remedy
        self._parameters = {layer: layer.parameters() for layer in free_axes}
        self._graphs: dict[Hashable, Callable[[list[Tensor]], Any]] = {}

    @property
    def num_graphs(self) -> int:
        return len(self._graphs)

    def applied(self) -> AbstractContextManager[None]:
        return wrapped(self._free_axes, self._call)

    def _call(self, layer: nn.Layer, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not paddle.in_dynamic_mode():  # it is a part of another graph
            return forward(*args, **kwargs)
        tensors = Arguments.tensors(args, kwargs)
        arguments = Arguments(args, kwargs)
        specs = [self._spec(layer, tensor) for tensor in tensors]
        frozen = tuple(one.stop_gradient for one in self._parameters[layer])  # as by another update's turn
        key = (layer, frozen, repr(arguments.others), *((spec.shape, spec.dtype, spec.stop_gradient) for spec in specs))
        if key in self._graphs:
            return self._graphs[key](tensors)
        graph = paddle.jit.to_static(_Call(forward, arguments, bool(self._free_axes[layer])), [specs], full_graph=True)
        try:
            with _methods_kept(layer), compat.converting_python(), compat.quietly(), compat.flags_on(_IN_ORDER):
                result = graph(tensors)
        except Exception as error:  # Paddle raises all sorts at code that it cannot follow
            if isinstance(error, InputError) or compat.is_out_of_memory(error):
                raise
            raise ConfigError(
                f"Paddle's to_static failed on {type(layer).__name__} ({compat.error_summary(error)}); {self._remedy}."
            ) from error
        self._graphs[key] = graph
        return result

    def _spec(self, layer: nn.Layer, tensor: Tensor) -> paddle.static.InputSpec:
        shape = [-1 if axis in self._free_axes[layer] else size for axis, size in enumerate(tensor.shape)]
        return paddle.static.InputSpec(shape, tensor.dtype, stop_gradient=tensor.stop_gradient)
