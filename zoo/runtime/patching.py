"""Changing how some layers run for a while, leaving the model's code, names and tensors as they are."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import paddle
from paddle import Tensor, nn

from zoo.runtime.context import set_to

_Wrapping = tuple[set[nn.Layer], Callable[..., Any]]
_ACTIVE: ContextVar[tuple[_Wrapping, ...]] = ContextVar("wrappers", default=())  # of this thread, innermost first
_RECORDING: ContextVar[tuple[nn.Layer, list[Tensor]] | None] = ContextVar("recording", default=None)
_LOCK = threading.Lock()


class _Dispatcher:
    """Stands in for a layer's `forward` while any thread wraps it, and applies the calling thread's wrappers."""

    def __init__(self, layer: nn.Layer) -> None:
        self._layer = layer
        self._forward = layer.forward
        self.own_forward = vars(layer).get("forward")  # set on the instance, as `to_static` does
        self.num_users = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        forward = self._forward
        for layers, wrapper in _ACTIVE.get():
            if self._layer in layers:
                forward = functools.partial(wrapper, self._layer, forward)
        return forward(*args, **kwargs)


def has_own_forward(layer: nn.Layer) -> bool:
    """Whether something other than `wrapped` has replaced its class's method."""
    forward = vars(layer).get("forward")
    return (forward.own_forward if isinstance(forward, _Dispatcher) else forward) is not None


class Arguments:
    """Those of a call, with holes where its tensors were."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._holes = [isinstance(leaf, Tensor) for leaf in paddle.utils.flatten([args, kwargs])]
        self.others = paddle.utils.map_structure(lambda x: None if isinstance(x, Tensor) else x, [args, kwargs])

    @staticmethod
    def tensors(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        return [leaf for leaf in paddle.utils.flatten([args, kwargs]) if isinstance(leaf, Tensor)]

    def filled(self, tensors: Iterable[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        given = iter(tensors)
        leaves = zip(paddle.utils.flatten(self.others), self._holes, strict=True)
        args, kwargs = paddle.utils.pack_sequence_as(self.others, [next(given) if hole else x for x, hole in leaves])
        return args, kwargs


def _acquire(layer: nn.Layer) -> _Dispatcher:
    if not isinstance(dispatcher := vars(layer).get("forward"), _Dispatcher):
        dispatcher = vars(layer)["forward"] = _Dispatcher(layer)
    dispatcher.num_users += 1
    return dispatcher


def _release(layer: nn.Layer, dispatcher: _Dispatcher) -> None:
    dispatcher.num_users -= 1
    if dispatcher.num_users:
        return
    if dispatcher.own_forward is None:
        del vars(layer)["forward"]
    else:
        vars(layer)["forward"] = dispatcher.own_forward


@contextmanager
def wrapped(layers: Iterable[nn.Layer], wrapper: Callable[..., Any]) -> Iterator[None]:
    """Inside the block and in this thread, calling one of the layers calls `wrapper(layer, forward, *args, ...)`."""
    wrapping = (set(layers), wrapper)
    with _LOCK:
        dispatchers = {layer: _acquire(layer) for layer in wrapping[0]}
    try:
        with set_to(_ACTIVE, (*_ACTIVE.get(), wrapping)):
            yield
    finally:
        with _LOCK:
            for layer, dispatcher in dispatchers.items():
                _release(layer, dispatcher)


class InputRecorder:
    """Notes what a layer is called with. Its hook stays, since another thread may be running the layer."""

    def __init__(self, layer: nn.Layer) -> None:
        self._layer = layer
        layer.register_forward_pre_hook(_record)  # type: ignore[arg-type]  # it gets a tuple

    @contextmanager
    def recording(self) -> Iterator[list[Tensor]]:
        """Gives a list, which gets the first argument of each call inside the block and in this thread."""
        seen: list[Tensor] = []
        with set_to(_RECORDING, (self._layer, seen)):
            yield seen


def _record(layer: nn.Layer, args: tuple[Any, ...]) -> None:
    if (recording := _RECORDING.get()) is not None and recording[0] is layer:
        recording[1].append(args[0])
