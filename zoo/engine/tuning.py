"""Switching a device's fast paths on while a model runs. The GPU's have never run on a card."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import paddle
from paddle import nn

from zoo import kernels
from zoo.engine import compat
from zoo.task import Task

_AUTOTUNE = "FLAGS_cudnn_exhaustive_search"


def on_gpu() -> bool:
    return bool(paddle.get_device() != "cpu")


def uses_cpu_kernels(task: Task[Any, Any]) -> bool:
    cpu = task.config.cpu
    return bool(cpu.tune and cpu.kernels and task.allows_cpu_kernels() and kernels.obstacle() is None)


def is_wanted(task: Task[Any, Any]) -> bool:
    return task.config.gpu.tune if on_gpu() else uses_cpu_kernels(task)


def autotunes(task: Task[Any, Any]) -> bool:
    """cuDNN times its algorithms anew for every shape, which pays only if shapes recur."""
    gpu = task.config.gpu
    return bool(gpu.tune and (task.has_fixed_shapes if gpu.autotune == "auto" else gpu.autotune))


@contextmanager
def applied_to(model: nn.Layer, task: Task[Any, Any], training: bool) -> Iterator[None]:
    config = task.config
    with kernels.tuned(model, is_wanted(task)), ExitStack() as stack:
        if training and on_gpu() and autotunes(task):
            stack.callback(paddle.set_flags, paddle.get_flags([_AUTOTUNE]))
            paddle.set_flags({_AUTOTUNE: True})
        if training and on_gpu() and config.gpu.tune and config.gpu.channels_last:
            stack.enter_context(compat.channels_last())
        yield
