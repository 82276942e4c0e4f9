"""Runs what it can of the code for cards on the CPU, and prints what it found."""

import json
import sys

import numpy as np

import zoo

zoo.prepare("cpu", threads=1)

import paddle  # noqa: E402

from zoo.config import load_config  # noqa: E402
from zoo.engine.microbatch import MicroBatches  # noqa: E402
from zoo.engine.optimizer import Optimizer  # noqa: E402
from zoo.engine.precision import Precision  # noqa: E402
from zoo.engine.step import Step, build_model  # noqa: E402
from zoo.experiment import OptimizerConfig  # noqa: E402
from zoo.families import task_type  # noqa: E402
from zoo.memory.estimator import Estimator, Setup  # noqa: E402
from zoo.runtime import accelerator, compat  # noqa: E402
from zoo.runtime.half_weights import HalfWeights  # noqa: E402


def task_of(name, *overrides):
    config = load_config(name, ["device=cpu", "cpu.kernels=false", *overrides], demo=True)
    kind = task_type(config.task)
    return kind(config, kind.reference_description(config))


def estimates(name):
    task = task_of(name)
    estimator, size = Estimator(task), 16 * task.count(task.synthetic_batch(1, True))
    precisions = [Precision(), Precision("fp16"), Precision("fp16", level="O2")]
    found = [estimator.training(size, Setup(task.config.optimizer, True, one)).tensor_bytes for one in precisions]
    assert estimator.untraceable is None, estimator.untraceable
    return found


def eager_and_static_losses(name):
    losses = []
    for to_static in (False, True):
        task = task_of(name, f"train.to_static={to_static}")
        size = 2 * task.count(task.synthetic_batch(1, True))
        step = Step(task, build_model(task), MicroBatches(task, size, print), Precision())
        batch = task.architecture.random_batch(size, True, np.random.default_rng(0))
        losses.append([step(batch, index, 1e-4).loss for index in range(2)])
    return losses


def fused_and_plain_weights(name):
    found = []
    for fused in (True, False):
        paddle.seed(0)
        layer = paddle.nn.Linear(3, 2)
        optimizer = Optimizer(layer, OptimizerConfig(name=name, lr=1, weight_decay=0.1, clip_norm=0.5), fused=fused)
        for rate in (0.1, 0.2, 0.3):
            layer(paddle.ones([2, 3])).square().sum().backward()
            optimizer.prepare(float(optimizer.gradient_norm().numpy()) / 8, 8)
            optimizer.update(rate)
            optimizer.drop_gradients()
        found.append(layer.weight.numpy().ravel().tolist())
    return found


def gradients_through_half_weights():
    layer = paddle.nn.Linear(1, 2)
    halves = HalfWeights([(layer, "weight"), (layer, "bias")], paddle.float16)
    for _ in range(2):
        with halves.applied():
            assert layer.weight.dtype == paddle.float16
            (3 * layer.weight.astype("float32").sum() + layer.bias.astype("float32").sum()).backward()
            halves.finish_backward()
    return [layer.weight.grad.numpy().ravel().tolist(), layer.bias.grad.numpy().tolist()]


def flags():
    names = ["FLAGS_cudnn_deterministic", "FLAGS_embedding_deterministic", "FLAGS_cudnn_exhaustive_search"]
    with compat.flags_on(*names):
        inside = [bool(compat.flag(name)) for name in names]
    return [inside, [bool(compat.flag(name)) for name in names]]


names = sys.argv[1:]
found = {
    "estimates": {name: estimates(name) for name in names},
    "static": {name: eager_and_static_losses(name) for name in names},
    "fused": {name: fused_and_plain_weights(name) for name in ("momentum", "adam", "adamw")},
    "half_weights": gradients_through_half_weights(),
    "flags": flags(),
    "architectures": accelerator.compiled_architectures(),
    "kinds": accelerator.kinds(),
}
print(json.dumps(found))
