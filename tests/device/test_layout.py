"""`gpu.channels_last` on the plug-in device: Paddle's own operators, told that maps are [N, H, W, C]."""

from unittest import mock

import numpy as np
import paddle
import pytest

from tests.device.registry import missing_on_a_gpu
from tests.device.steps import card_step, card_task, cost_of, random_batch, units
from tests.support import relative_error, weights_of
from zoo.engine import tuning
from zoo.memory import probe
from zoo.memory.estimator import Estimator, Setup
from zoo.runtime.upload import to_tensor
from zoo.task import Inputs

STILL = {  # without dropout on maps, whose mask depends on the layout
    "vgg16": "",
    "se_resnext50": "model.zero_init_residual=true",
    "deeplabv3p": "model.dropout=0 loss.dice=1 data.image_size=49 eval.window=49",
    "deeplabv3p_resnet50": "model.dropout=0",
    "mobilenet_v1": "",
    "mask_rcnn": "",
    "cascade_rcnn": "",
    "retinanet": "",
    "ctcn": "model.dropout=0",
    "bmn": "",
}


@pytest.mark.parametrize("name", STILL)
def test_channels_last_gives_the_same_step_and_outputs(name):
    found = []
    for last in (True, False):
        task = card_task(name, f"gpu.channels_last={last}", "optimizer.name=sgd", *STILL[name].split())
        step = card_step(task, 2)
        before = weights_of(step.model)
        step.model.eval()
        inputs = Inputs(task.architecture.random_batch(1, False, np.random.default_rng(0)), to_tensor)
        with paddle.no_grad(), tuning.applied_to(step.model, task, training=False):
            outputs = {key: value.numpy() for key, value in task.architecture.infer(step.model, inputs).items()}
        with mock.patch.object(paddle._C_ops, "conv2d", wraps=paddle._C_ops.conv2d) as conv2d:
            result = step(random_batch(task, 2), 0, 1.0)
        assert {call.args[-1] for call in conv2d.call_args_list} == {"NHWC" if last else "NCHW"}
        changes = [(array - before[key]).ravel() for key, array in weights_of(step.model).items()]
        found.append((result.losses, np.concatenate(changes), outputs))
    (losses, changes, outputs), expected = found
    assert losses == pytest.approx(expected[0], rel=1e-4)
    assert np.linalg.norm(changes - expected[1]) < 0.01 * np.linalg.norm(expected[1])
    for key, values in outputs.items():
        assert key in ("boxes", "labels", "masks") or relative_error(values, expected[2][key]) < 1e-4, key


@pytest.mark.parametrize("name", STILL)
def test_in_half_precision_it_has_a_gpus_kernels_and_an_estimate(name):
    task = card_task(name, "gpu.channels_last=true", "train.amp=fp16")
    step, batch = card_step(task, 2), random_batch(task, 2)
    step(batch, 0, 0.0)
    assert missing_on_a_gpu(cost_of(step, batch).counts.kernels) == []
    setup = Setup(task.config.optimizer, True, step.precision)
    del step
    size = units(task, 2)
    predicted = Estimator(task).training(size, setup).tensor_bytes
    assert -0.05 <= predicted / probe.measure_training(task, size, size, setup.precision) - 1 <= 0.1
