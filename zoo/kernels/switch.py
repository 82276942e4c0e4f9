"""Whether the fast paths are in use, for the code that is running now."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import paddle
from paddle import Tensor

from zoo.kernels.passes import differentiating
from zoo.kernels.selftest import obstacle

_IS_ON = ContextVar("fast paths", default=False)
_IS_FOR_CARD = ContextVar("for a card", default=False)


@contextmanager
def switched(on: bool, single_pass: bool = False) -> Iterator[None]:
    token = _IS_ON.set(on)
    try:
        with differentiating(single_pass):
            yield
    finally:
        _IS_ON.reset(token)


def is_on() -> bool:
    return _IS_ON.get() and paddle.in_dynamic_mode()


@contextmanager
def for_card(on: bool) -> Iterator[None]:
    """Have models take the forms that suit a card. Unlike the fast paths, this also holds in static mode."""
    token = _IS_FOR_CARD.set(on)
    try:
        yield
    finally:
        _IS_FOR_CARD.reset(token)


def is_for_card() -> bool:
    return _IS_FOR_CARD.get()


def takes(*tensors: Tensor | None) -> bool:
    """Whether a CPU kernel is to be used for these."""
    return (
        is_on()
        and all(
            t is None or (t.dtype == paddle.float32 and t.place.is_cpu_place() and 0 not in t.shape) for t in tensors
        )
        and obstacle() is None
    )
