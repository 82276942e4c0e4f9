"""Sparse updates on the plug-in device."""

import numpy as np
import pytest

from tests.device import card
from tests.device.registry import missing_on_a_gpu
from tests.device.steps import cost_of, on_the_cpu
from tests.engine.tables import LR, assert_two_ranks_equal_one, batch_of, step_of
from tests.support import weights_of


@pytest.mark.parametrize("name", ["sgd", "adagrad", "adam"])
def test_updates_and_their_average_equal_the_cpus(name):
    def trained(device):
        settings = [f"optimizer.name={name}", "optimizer.epsilon=1e-4", "optimizer.clip_norm=0.5", "train.ema=0.9"]
        step = step_of(*settings, micro_batch_size=3, device=device)
        for index in range(3):
            step(batch_of(index), index, LR)
        with step.averaged_weights():
            return step, weights_of(step.model)

    with on_the_cpu():
        _, expected = trained("cpu")
    step, found = trained(card.DEVICE)
    for path, array in expected.items():
        np.testing.assert_allclose(found[path], array, atol=1e-5, err_msg=path)
    counts = cost_of(step, batch_of(3)).counts
    assert missing_on_a_gpu(counts.kernels) == []
    assert counts.waits <= 1


def test_two_cards_give_the_weights_of_one(tmp_path):
    assert_two_ranks_equal_one(card.DEVICE, tmp_path)
