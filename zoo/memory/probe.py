"""Measuring real steps with the allocator of the device in use."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import nn

from zoo.engine import tuning
from zoo.engine.evaluate import Predictor
from zoo.engine.microbatch import MicroBatches
from zoo.engine.precision import Precision
from zoo.engine.step import Step, build_model
from zoo.engine.upload import to_tensor
from zoo.errors import SetupError
from zoo.runs import weights
from zoo.runtime import compat
from zoo.task import AnyTask, Inputs

_NUM_STEPS = 2
_HARMLESS_LR = 1e-8


@dataclass(frozen=True)
class Measured:
    training_bytes: int
    evaluation_bytes: int  # without the optimiser's state


@contextmanager
def _as_asked() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not compat.is_out_of_memory(error):
            raise
        raise _too_large() from None


def _too_large() -> SetupError:
    return SetupError("Out of memory while measuring; measure a smaller batch with -o train.batch_size=N.")


def _refuse_to_halve(message: str) -> None:
    raise _too_large()


def measure(task: AnyTask, batch_size: int, micro_batch_size: int, precision: Precision) -> Measured:
    """Peak bytes of tensors over the trainer's own step, and over one batch of evaluation."""
    gc.collect()
    before = compat.allocated_bytes()
    micro_batches = MicroBatches(task, micro_batch_size, _refuse_to_halve)
    with _as_asked():
        model = build_model(task)
        compat.reset_peak_bytes()
        list(
            Predictor(task, model, micro_batches).run(
                [task.architecture.synthetic_batch(micro_batch_size, training=False)]
            )
        )
        evaluation_bytes = compat.peak_bytes() - before
        step = Step(task, model, micro_batches, precision)
        # Every micro-batch after the second costs what the second does.
        batch = task.architecture.synthetic_batch(
            micro_batch_size * (1 + (micro_batch_size < batch_size)), training=True
        )
        compat.reset_peak_bytes()
        for index in range(_NUM_STEPS):
            step(batch, index, _HARMLESS_LR)
    return Measured(compat.peak_bytes() - before, evaluation_bytes)


@dataclass(frozen=True)
class Line:
    weight_bytes: int
    trainable_bytes: int
    bytes_per_unit: float
    other_bytes: int


def fit_line(task: AnyTask, training: bool, precision: Precision) -> Line:
    """Peak memory as a line through two small batches, for a model that cannot be traced.

    At such sizes the peak is often that of the update, which hides the slope, so the forward pass gives one too.
    """
    unit = task.count(task.architecture.synthetic_batch(1, training))
    sizes = (2 * unit, 4 * unit)
    with _as_asked():
        model = build_model(task)
        tensors = list(weights.named_tensors(model).values())
        model.train() if training else model.eval()
        (small_forward, small), (large_forward, large) = (
            _peaks(task, model, size, training, precision) for size in sizes
        )
    slope = max(large_forward - small_forward, large - small) / (sizes[1] - sizes[0])
    num_bytes = [(int(np.prod(tensor.shape)) * tensor.element_size(), tensor.stop_gradient) for tensor in tensors]
    trainable = sum(count for count, frozen in num_bytes if not frozen)
    return Line(sum(count for count, _ in num_bytes), trainable, slope, max(int(large - slope * sizes[1]), 0))


def _peaks(task: AnyTask, model: nn.Layer, size: int, training: bool, precision: Precision) -> tuple[int, int]:
    """Above what was there before: by the end of the forward pass, and by the end of the backward one."""
    batch = task.architecture.synthetic_batch(size, training)

    def one_pass() -> tuple[int, int]:
        before = compat.allocated_bytes()
        compat.reset_peak_bytes()
        with paddle.set_grad_enabled(training), precision.applied_to(model):
            inputs = Inputs(batch, to_tensor)
            outputs = task.architecture.loss(model, inputs) if training else task.architecture.infer(model, inputs)
            forward = compat.peak_bytes() - before
            if training:
                paddle.autograd.backward([sum(outputs.values())])
        return forward, compat.peak_bytes() - before

    if training:  # so that the next pass finds the gradients in place, as a later micro-batch does
        tuning.run(model, task, training, one_pass)
    return tuning.run(model, task, training, one_pass)
