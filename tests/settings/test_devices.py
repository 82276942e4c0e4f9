"""The `cpu` keys. Those of `gpu` are tested on the plug-in device."""

import pytest

import zoo
from tests.support import TOY, kernels_taken, train_tiny
from zoo.runtime import compat


@pytest.mark.parametrize(
    ("setting", "is_fast"), [("seed=0", True), ("cpu.kernels=false", False), ("cpu.tune=false", False)]
)
def test_the_fast_paths_are_taken_unless_switched_off(photos, setting, is_fast):
    with kernels_taken() as taken:
        train_tiny(photos, "train.max_steps=1", setting)
    assert ("conv2d" in taken) == is_fast


def test_paddle_is_given_the_threads(monkeypatch):
    counts = []
    monkeypatch.setattr(compat, "set_num_threads", counts.append)
    zoo.train(TOY, None, ["train.max_steps=1", "cpu.threads=3"], quiet=True)
    assert set(counts) == {3}
