"""Switching a device's fast paths on while a model runs. The GPU's have never run on a card."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from paddle import nn

from zoo import kernels
from zoo.kernels.passes import SecondOrder
from zoo.runtime import accelerator, compat
from zoo.task import AnyTask

T = TypeVar("T")
_AUTOTUNE = "FLAGS_cudnn_exhaustive_search"
_DETERMINISTIC = ("FLAGS_cudnn_deterministic", "FLAGS_embedding_deterministic")


def on_gpu() -> bool:
    return accelerator.in_use()


def uses_cpu_kernels(task: AnyTask) -> bool:
    cpu = task.config.cpu
    return bool(cpu.tune and cpu.kernels and task.allows_cpu_kernels() and kernels.obstacle() is None)


def is_wanted(task: AnyTask) -> bool:
    return task.config.gpu.tune if on_gpu() else uses_cpu_kernels(task)


def autotunes(task: AnyTask) -> bool:
    """cuDNN times its algorithms anew for every shape, which pays only if shapes recur.

    Paddle refuses to do so when its results must repeat, whether we or the user's environment asked for that.
    """
    gpu = task.config.gpu
    if gpu.deterministic or compat.flag(_DETERMINISTIC[0]):
        return False
    return bool(gpu.tune and (task.has_fixed_shapes if gpu.autotune == "auto" else gpu.autotune))


def _is_all_ours(model: nn.Layer, task: AnyTask) -> bool:
    """Then no code runs that sets a gradient hook or starts a backward pass of its own."""
    kinds = {type(task), type(task.architecture), *map(type, model.sublayers(include_self=True))}
    return all(kind.__module__.partition(".")[0] in ("zoo", "paddle") for kind in kinds)


@contextmanager
def applied_to(model: nn.Layer, task: AnyTask, training: bool, fast: bool = True) -> Iterator[None]:
    single_pass = training and _is_all_ours(model, task)
    flags: list[str] = []
    if on_gpu() and task.config.gpu.deterministic:
        flags += _DETERMINISTIC
    if on_gpu() and training and autotunes(task):
        flags.append(_AUTOTUNE)
    with kernels.tuned(model, fast and is_wanted(task), single_pass=single_pass), compat.flags_on(*flags):
        yield


def run(
    model: nn.Layer,
    task: AnyTask,
    training: bool,
    work: Callable[[], T],
    reset: Callable[[], None] = lambda: None,
    second_order: bool = False,
) -> T:
    """`work()` on the fast paths. If it takes the gradient of a gradient: `reset()`, and again on Paddle's kernels.

    `second_order` says so beforehand. Nothing is remembered, so a step does not depend on the steps before it.
    """
    if not second_order:
        with suppress(SecondOrder), applied_to(model, task, training):
            return work()
        reset()
    with applied_to(model, task, training, fast=False):
        return work()
