"""Enabling a device's optimisations (kernels, memory layout, cuDNN flags) while a model runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from paddle import nn

from zoo import kernels
from zoo.kernels import packing
from zoo.kernels.layers import declares_channels_last, supports_channels_last, tuned_layers
from zoo.kernels.packing import PackedWeights
from zoo.kernels.passes import SecondOrder
from zoo.runtime import accelerator, compat, layer_internals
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


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("zoo", "paddle")


def _is_all_ours(layers: Sequence[nn.Layer], task: AnyTask) -> bool:
    """Then no code runs that sets a gradient hook, starts a backward pass of its own, or changes a weight."""
    return all(map(_is_ours, {type(task), type(task.architecture), *map(type, layers)}))


def wants_channels_last(task: AnyTask, on_gpu: bool) -> bool:
    """Static graphs, and the rounding that imitates half precision, wrap layers that fusion would pass over."""
    config = task.config
    is_tuned = config.gpu.tune and config.gpu.channels_last if on_gpu else uses_cpu_kernels(task)
    is_emulated = config.train.amp_emulate and config.train.amp != "off" and not on_gpu
    kinds = (type(task), type(task.architecture))
    is_known = all(_is_ours(kind) or declares_channels_last(kind) for kind in kinds)
    return is_tuned and is_known and not (config.train.to_static or is_emulated)


def uses_channels_last(layers: Sequence[nn.Layer], task: AnyTask, on_gpu: bool) -> bool:
    """`layers` are the model, and then all that it holds."""
    return bool(layers) and supports_channels_last(layers) and wants_channels_last(task, on_gpu)


@contextmanager
def applied_to(
    model: nn.Layer, task: AnyTask, training: bool, fast: bool = True, packed: PackedWeights | None = None
) -> Iterator[None]:
    """`packed` is for a model whose layers and weights stay as they are from one such block to the next."""

    def survey() -> tuple[list[nn.Layer], bool, bool, bool]:
        layers = layer_internals.all_layers(model)
        is_fast = fast and is_wanted(task)
        return layers, _is_all_ours(layers, task), is_fast, fast and uses_channels_last(layers, task, on_gpu())

    with packing.keeping(packed):
        layers, is_ours, is_fast, channels_last = packing.kept((model, "survey", fast), survey)
    options = (training and is_ours, channels_last, packed if is_ours else None)
    flags: list[str] = []
    if on_gpu() and task.config.gpu.deterministic:
        flags += _DETERMINISTIC
    if on_gpu() and training and autotunes(task):
        flags.append(_AUTOTUNE)
    with tuned_layers(layers, is_fast, *options), compat.flags_on(*flags):
        yield


def run(
    model: nn.Layer,
    task: AnyTask,
    training: bool,
    work: Callable[[], T],
    reset: Callable[[], None] = lambda: None,
    second_order: bool = False,
    packed: PackedWeights | None = None,
) -> T:
    """Run `work()` with the optimised kernels. If it needs second-order gradients, `reset()` and use Paddle's.

    `second_order` says so in advance. Nothing is remembered, so a step does not depend on the steps before it.
    """
    if not second_order:
        with suppress(SecondOrder), applied_to(model, task, training, packed=packed):
            return work()
        reset()
    with applied_to(model, task, training, fast=False):
        return work()
