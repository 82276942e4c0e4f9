"""What an operator written in Python must know of the backward pass that reaches it, and how it reports an error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

from zoo.errors import SetupError
from zoo.runtime.context import set_to

_IS_SINGLE = ContextVar("single pass", default=False)
_CAUSES: ContextVar[list[BaseException]] = ContextVar("causes")


class SecondOrder(SetupError):
    """A kernel was asked for a second derivative. The engine then repeats the step on Paddle's kernels."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The optimised CPU kernel for {name} has no second derivative, which create_graph=True needs; "
            "run this model outside zoo.kernels.tuned."
        )


class BackwardPass(NamedTuple):
    retain_graph: bool
    create_graph: bool
    is_partial: bool  # `paddle.grad`, which must leave every `.grad` as it is


def running_pass() -> BackwardPass:
    """From inside one. Paddle tells its callbacks nothing, so this reads the arguments of the call that started it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith("paddle.") and "retain_graph" in frame.f_code.co_varnames:
            given = frame.f_locals
            create_graph = bool(given.get("create_graph"))
            return BackwardPass(bool(given["retain_graph"]) or create_graph, create_graph, "only_inputs" in given)
        frame = frame.f_back
    return BackwardPass(retain_graph=True, create_graph=False, is_partial=False)


@contextmanager
def differentiating(single_pass: bool) -> Iterator[None]:
    """`single_pass` promises that what is recorded inside gets one plain `backward` and no hook."""
    raised: list[BaseException] = []
    try:
        with set_to(_IS_SINGLE, single_pass), set_to(_CAUSES, raised):
            yield
    except OSError:
        if raised:
            raise raised.pop() from None
        raise


def is_single_pass() -> bool:
    return _IS_SINGLE.get()


def pass_on(error: BaseException) -> None:
    """Paddle turns whatever a backward pass raises into an OSError. `differentiating` raises this in its place."""
    _CAUSES.get([]).append(error)
