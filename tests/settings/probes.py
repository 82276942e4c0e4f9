"""Ways to see what a setting does to a model or to data, without knowing how either is put together."""

import math
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import paddle

from tests.support import make_task
from zoo.config import load_config
from zoo.families import task_type
from zoo.task import Inputs


def demo(config, *settings):
    """A demo's task and its model, which starts from the same weights every time."""
    task = make_task(config, *settings, demo=True)
    paddle.seed(0)
    return task, task.build_model()


def outline(config, *settings):
    """A demo's model whose weights have shapes, but no values and no memory."""
    with paddle.LazyGuard():
        return make_task(config, *settings, demo=True).build_model()


def read(config, path, *settings):
    experiment = load_config(config, ["data.workers=0", *settings], demo=True)
    return task_type(experiment.task).read(experiment, Path(path), None)


def draws(data, count, split="train"):
    """So many versions of the split's first sample."""
    return [data.splits[split].dataset.load(0, np.random.default_rng(seed)) for seed in range(count)]


def sizes(data):
    return {name: len(split.dataset) for name, split in data.splits.items()}


def names(data, split):
    dataset = data.splits[split].dataset
    return [Path(dataset.name(index)).stem for index in range(len(dataset))]


def inputs_of(batch):
    copies = {name: np.array(array) for name, array in batch.items()}
    return Inputs(copies, paddle.to_tensor)


def losses(task, model, batch):
    with paddle.no_grad():
        return {name: term.item() for name, term in task.loss(model, inputs_of(batch)).items()}


def layers_of(model, kind):
    return [layer for layer in model.sublayers() if isinstance(layer, kind)]


def shapes(model, kind):
    return [layer.weight.shape for layer in layers_of(model, kind)]


def num_parameters(model):
    return sum(math.prod(parameter.shape) for parameter in model.parameters() if not parameter.stop_gradient)


def fill(layer, weight, bias):
    layer.weight.set_value(paddle.full_like(layer.weight, weight))
    layer.bias.set_value(paddle.full_like(layer.bias, bias))


@contextmanager
def inputs_seen(layer):
    """Gives a list, which gets the layer's first argument at each call."""
    seen = []
    hook = layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0].numpy()))
    try:
        yield seen
    finally:
        hook.remove()


@contextmanager
def outputs_seen(layer):
    seen = []
    hook = layer.register_forward_post_hook(lambda _, arguments, output: seen.append(output))
    try:
        yield seen
    finally:
        hook.remove()


def dropouts(task, model, size=2):
    """The rate and the shape of each dropout that computing the loss applies."""
    applied = []

    def record(x, p=0.5, axis=None, training=True, *rest, **options):
        if training and p:
            applied.append((p, x.shape))
        return x

    with mock.patch("paddle.nn.functional.dropout", record):
        losses(task, model, task.synthetic_batch(size, training=True))
    return applied
