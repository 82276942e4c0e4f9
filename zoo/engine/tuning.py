"""Switching a device's fast paths on while a model runs. The GPU's have never run on a card."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

import paddle
from paddle import nn

from zoo import kernels
from zoo.kernels.passes import SecondOrder
from zoo.runtime import compat
from zoo.task import AnyTask

T = TypeVar("T")
_AUTOTUNE = "FLAGS_cudnn_exhaustive_search"


def on_gpu() -> bool:
    return bool(paddle.get_device() != "cpu")


def uses_cpu_kernels(task: AnyTask) -> bool:
    cpu = task.config.cpu
    return bool(cpu.tune and cpu.kernels and task.allows_cpu_kernels() and kernels.obstacle() is None)


def is_wanted(task: AnyTask) -> bool:
    return task.config.gpu.tune if on_gpu() else uses_cpu_kernels(task)


def autotunes(task: AnyTask) -> bool:
    """cuDNN times its algorithms anew for every shape, which pays only if shapes recur."""
    gpu = task.config.gpu
    return bool(gpu.tune and (task.has_fixed_shapes if gpu.autotune == "auto" else gpu.autotune))


def _is_all_ours(model: nn.Layer, task: AnyTask) -> bool:
    """Then no code runs that sets a gradient hook or starts a backward pass of its own."""
    kinds = {type(task), type(task.architecture), *map(type, model.sublayers(include_self=True))}
    return all(kind.__module__.partition(".")[0] in ("zoo", "paddle") for kind in kinds)


@contextmanager
def applied_to(model: nn.Layer, task: AnyTask, training: bool, fast: bool = True) -> Iterator[None]:
    config = task.config
    single_pass = training and _is_all_ours(model, task)
    with kernels.tuned(model, fast and is_wanted(task), single_pass=single_pass), ExitStack() as stack:
        if training and on_gpu() and autotunes(task):
            stack.callback(paddle.set_flags, paddle.get_flags([_AUTOTUNE]))
            paddle.set_flags({_AUTOTUNE: True})
        if training and on_gpu() and config.gpu.tune and config.gpu.channels_last:
            stack.enter_context(compat.channels_last())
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
