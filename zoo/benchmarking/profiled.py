"""Training steps under Paddle's profiler."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any
from unittest import mock

import paddle
from paddle import profiler

from zoo.benchmarking.steps import Training
from zoo.errors import SetupError
from zoo.runtime import compat


class ProfiledTraining(Training):
    def record(self, steps: int, path: str) -> float:
        """Writes a Chrome trace, and returns the seconds that the steps took."""
        if compat.IS_PADDLE_2 and paddle.is_compiled_with_cuda() and not self.on_gpu:
            raise SetupError("The profiler of Paddle 2.6's GPU build needs a card; use one, or the CPU build.")
        targets = [profiler.ProfilerTarget.CPU, *[profiler.ProfilerTarget.GPU] * self.on_gpu]
        with ExitStack() as stack:
            for kind in set(_descendants(paddle.autograd.PyLayer)):
                if "forward" in vars(kind):  # Paddle names only their backward pass
                    named = _named(kind.__name__, kind.forward)
                    stack.enter_context(mock.patch.object(kind, "forward", staticmethod(named)))
            optimizer = self.trainer_step.optimizer
            for method in ("gradient_norm", "prepare", "update"):  # on the fast paths they call no operator
                named = _named(f"optimizer.{method}", getattr(optimizer, method))
                stack.enter_context(mock.patch.object(optimizer, method, named))
            with profiler.Profiler(targets=targets, on_trace_ready=lambda done: done.export(path, "json")):
                return self.run(steps).seconds


def _descendants(kind: Any) -> Iterator[Any]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def _named(name: str, forward: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with profiler.RecordEvent(name):
            return forward(*args, **kwargs)

    return call
