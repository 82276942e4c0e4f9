"""Freezing, layer-wise decay, averaged weights, Adagrad and segmentation's other losses, on the plug-in device."""

import numpy as np
import pytest

from tests.device.registry import missing_on_a_gpu
from tests.device.steps import card_step, card_task, cost_of, random_batch
from tests.support import weights_of

SETTINGS = {
    "deeplabv3p": [
        *("model.norm=batch", "train.freeze=['backbone.stem.*', 'decoder.*.bias']", "optimizer.name=adamw"),
        *("train.freeze_statistics=['backbone.*']", "loss.dice=1", "loss.class_weights=auto"),
        *("loss.ohem_threshold=0.7", "loss.ohem_min_kept=100"),
    ],
    "lstm_ptb": ["train.freeze=['layers.0.*']", "optimizer.name=adagrad"],
}


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_they_run_in_half_precision_on_a_gpus_kernels(name, level):
    shared = ["train.amp=fp16", f"train.amp_level={level}", "train.ema=0.9", "optimizer.layer_decay=0.8"]
    task = card_task(name, *shared, *SETTINGS[name])
    batch = random_batch(task, 2)
    step = card_step(task, 2)
    assert step(batch, 0, 1e-3).skipped is None
    first = weights_of(step.model)
    cost = cost_of(step, batch)
    assert missing_on_a_gpu(cost.counts.kernels) == []
    assert cost.counts.waits <= 1
    second = weights_of(step.model)
    with step.ema.applied():
        averages = weights_of(step.model)
    for path, average in averages.items():
        np.testing.assert_allclose(average, first[path] + 2 ** (-2 / 3) * (second[path] - first[path]), atol=1e-5)
    assert all(map(np.array_equal, weights_of(step.model).values(), second.values()))


def test_the_average_takes_a_few_calls_however_many_tensors_there_are():
    def calls(*overrides):
        task = card_task("deeplabv3p", *overrides)
        batch = random_batch(task, 2)
        step = card_step(task, 2)
        step(batch, 0, 1e-3)
        return cost_of(step, batch).bookkeeping

    assert 0 < calls("train.ema=0.9") - calls() <= 4
