"""Measuring real steps with the allocator of the device in use."""

import gc
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import paddle
from paddle import Tensor, nn

from zoo.architecture import Update
from zoo.engine import tuning
from zoo.engine.evaluate import Predictor
from zoo.engine.microbatch import MicroBatches, units_per_sample
from zoo.engine.passes import UpdatePass
from zoo.engine.precision import Precision
from zoo.engine.step import Step, build_model
from zoo.errors import SetupError
from zoo.runs import weights
from zoo.runs.ema import averaged_tensors
from zoo.runtime import accelerator, compat
from zoo.runtime.upload import to_tensor
from zoo.task import AnyTask, Inputs

_NUM_STEPS = 2
_HARMLESS_LR = 1e-8


@dataclass(frozen=True)
class Measured:
    training_bytes: int
    evaluation_bytes: int  # without the optimiser's state


@contextmanager
def _reporting_out_of_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not compat.is_out_of_memory(error):
            raise
        raise _too_large() from None


def _too_large() -> SetupError:
    return SetupError("Out of memory while measuring; measure a smaller batch with -o train.batch_size=N.")


def _fail_instead_of_halving(message: str) -> None:
    raise _too_large()


def measure(task: AnyTask, batch_size: int, micro_batch_size: int, precision: Precision) -> Measured:
    """Peak bytes of tensors over the trainer's own step, and over one batch of evaluation."""
    evaluation_bytes = _measure_evaluation(task, micro_batch_size)  # the lower one first: Paddle 2.6 keeps its peak
    return Measured(measure_training(task, batch_size, micro_batch_size, precision), evaluation_bytes)


def _measure_evaluation(task: AnyTask, size: int) -> int:
    gc.collect()
    before = accelerator.allocated_bytes()
    with _reporting_out_of_memory():
        predictor = Predictor(task, build_model(task), MicroBatches(task, size, _fail_instead_of_halving))
        accelerator.reset_peak_bytes()
        list(predictor.run([task.architecture.synthetic_batch(size, training=False)]))
    return accelerator.peak_bytes() - before


def measure_training(task: AnyTask, batch_size: int, micro_batch_size: int, precision: Precision) -> int:
    gc.collect()
    before = accelerator.allocated_bytes()
    with _reporting_out_of_memory():
        step = Step(task, build_model(task), MicroBatches(task, micro_batch_size, _fail_instead_of_halving), precision)
        # Every micro-batch after the second costs what the second does.
        size = micro_batch_size * (2 if micro_batch_size < batch_size else 1)
        size = max(size, batch_size) if step.sparse_tables else size  # but their gradients grow with each
        batch = task.architecture.synthetic_batch(size, training=True)
        accelerator.reset_peak_bytes()
        period = math.lcm(*(update.every for update in step.updates))
        for count in range(1, _NUM_STEPS + 1):
            step(batch, count * period - 1, _HARMLESS_LR)  # a step in which every update is due
    return accelerator.peak_bytes() - before


@dataclass(frozen=True)
class Line:
    weight_bytes: int
    trainable_bytes: int
    dense_bytes: int  # of the trainable parameters that get a whole gradient
    averaged_bytes: int
    bytes_per_unit: float
    other_bytes: int


def fit_line(task: AnyTask, update: Update | None, precision: Precision) -> Line:
    """Peak memory of an update, or else of evaluation, as a line through two small batches. It needs no trace.

    At such sizes the peak is often that of the optimiser, which hides the slope, so the forward pass gives one too.
    """
    training = update is not None
    unit = units_per_sample(task, training)
    small_size = 2 * unit
    large_size = 4 * unit
    with _reporting_out_of_memory():
        model = build_model(task)
        if training:
            model.train()
        else:
            model.eval()
        update_pass = None if update is None else UpdatePass(task, model, update, precision)
        small_forward, small = _peaks(task, model, update_pass, small_size)
        large_forward, large = _peaks(task, model, update_pass, large_size)
    slope = max(large_forward - small_forward, large - small) / (large_size - small_size)
    trainable = update_pass.parameters if update_pass else {}
    sparse = update_pass.tables.gradients if update_pass else {}
    return Line(
        weight_bytes=_num_bytes(weights.named_tensors(model)),
        trainable_bytes=_num_bytes(trainable),
        dense_bytes=_num_bytes({path: one for path, one in trainable.items() if path not in sparse}),
        averaged_bytes=_num_bytes(averaged_tensors(model)) if task.config.train.ema else 0,
        bytes_per_unit=slope,
        other_bytes=max(int(large - slope * large_size), 0),
    )


def _num_bytes(tensors: Mapping[str, Tensor]) -> int:
    return sum(math.prod(tensor.shape) * tensor.element_size() for tensor in tensors.values())


def _peaks(task: AnyTask, model: nn.Layer, update_pass: UpdatePass | None, size: int) -> tuple[int, int]:
    """Above what was there before: by the end of the forward pass, and by the end of the backward one."""
    batch = task.architecture.synthetic_batch(size, update_pass is not None)

    def one_pass() -> tuple[int, int]:
        before = accelerator.allocated_bytes()
        accelerator.reset_peak_bytes()
        inputs = Inputs(batch, to_tensor)
        if update_pass is None:
            with paddle.no_grad():
                task.architecture.infer(model, inputs)
            forward = accelerator.peak_bytes()
        else:
            with update_pass.applied():
                terms = update_pass.forward(inputs, task.architecture.loss_weights(batch))
                forward = accelerator.peak_bytes()
                update_pass.backward(terms)
            for gradient in update_pass.tables.gradients.values():
                gradient.rows()
                gradient.clear()
        return forward - before, accelerator.peak_bytes() - before

    if update_pass is None:
        return tuning.run(model, task, False, one_pass)
    measure_pass = partial(tuning.run, model, task, True, one_pass, second_order=update_pass.update.second_order)
    measure_pass()  # so that the next pass finds the gradients in place, as a later micro-batch does
    return measure_pass()
