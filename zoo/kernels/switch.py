"""Whether the fast paths are in use, for the code that is running now."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import paddle
from paddle import Tensor

from zoo.kernels.libraries import obstacle

_IS_ON = ContextVar("fast paths", default=False)
_CAUSES: ContextVar[list[BaseException]] = ContextVar("causes")


@contextmanager
def switched(on: bool) -> Iterator[None]:
    token, causes = _IS_ON.set(on), _CAUSES.set(raised := list[BaseException]())
    try:
        yield
    except OSError:
        if raised:
            raise raised.pop() from None
        raise
    finally:
        _IS_ON.reset(token)
        _CAUSES.reset(causes)


def pass_on(error: BaseException) -> None:
    """Paddle turns whatever a backward pass raises into an OSError. `switched` then raises this in its place."""
    _CAUSES.get([]).append(error)


def is_on() -> bool:
    return _IS_ON.get() and paddle.in_dynamic_mode()


def takes(*tensors: Tensor | None) -> bool:
    """Whether a CPU kernel is to be used for these."""
    return (
        is_on()
        and all(
            t is None or (t.dtype == paddle.float32 and t.place.is_cpu_place() and 0 not in t.shape) for t in tensors
        )
        and obstacle() is None
    )
