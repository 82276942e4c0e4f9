"""Steps on the plug-in device, and what they cost. The tests and benchmarks/device_steps.py share them."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np
import paddle

from tests.device import card
from tests.support import make_task
from zoo.engine.microbatch import MicroBatches
from zoo.engine.passes import UpdatePass
from zoo.engine.precision import choose_precision
from zoo.engine.step import Step, build_model

LOW_SCALE = "train.loss_scale=128"  # so that no first step overflows


def card_task(name, *overrides, demo=True):
    whole = ["model.discriminator_norm=instance"] if name == "stgan" else []  # a layer that its demo leaves out
    return make_task(name, f"device={card.DEVICE}", LOW_SCALE, *whole, *overrides, demo=demo)


def units(task, num_samples):
    return num_samples * task.count(task.synthetic_batch(1, training=True))


def random_batch(task, num_samples, seed=0):
    return task.architecture.random_batch(units(task, num_samples), True, np.random.default_rng(seed))


def card_step(task, num_samples, say=print):
    """On the device in use, with micro-batches of so many samples."""
    precision = choose_precision(task.config.train, paddle.get_device() != "cpu")
    return Step(task, build_model(task), MicroBatches(task, units(task, num_samples), say), precision)


@dataclass
class Cost:
    counts: card.Counts
    bookkeeping: int  # the calls outside the forward and the backward pass


def cost_of(step, batch, index=1):
    """Of a step, which should not be the first: that one also sets things up."""
    in_passes = []

    def counting(method):
        def call(*args, **kwargs):
            before = card.state().num_calls + card.state().num_copies
            try:
                return method(*args, **kwargs)
            finally:
                in_passes.append(card.state().num_calls + card.state().num_copies - before)

        return mock.patch.object(UpdatePass, method.__name__, call)

    with counting(UpdatePass.forward), counting(UpdatePass.backward), card.counted() as counts:
        result = step(batch, index, 1e-3)
    assert result.skipped is None
    return Cost(counts, counts.calls - sum(in_passes))


@contextmanager
def on_the_cpu():
    paddle.set_device("cpu")
    try:
        yield
    finally:
        paddle.set_device(card.DEVICE)
