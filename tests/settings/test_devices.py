"""The `cpu` and `gpu` keys. A card is only pretended, so this shows what is asked of Paddle and not what it gains."""

import paddle
import pytest

import zoo
from tests.support import TOY, kernels_taken, make_task, train_tiny
from zoo.engine import tuning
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


@pytest.mark.parametrize(
    ("settings", "searches", "is_channels_last"),
    [
        ([], True, False),
        (["gpu.autotune=false"], False, False),
        (["gpu.channels_last=true"], True, True),
        (["gpu.channels_last=true", "gpu.tune=false"], False, False),
    ],
)
def test_the_levers_that_a_step_on_a_card_pulls(settings, searches, is_channels_last, monkeypatch):
    task = make_task(TOY, "train.amp=bf16", *settings)
    model = task.build_model()
    flags = {}
    monkeypatch.setattr(paddle, "get_device", lambda: "gpu:0")
    monkeypatch.setattr(paddle, "get_flags", lambda names: dict.fromkeys(names, False))
    monkeypatch.setattr(paddle, "set_flags", flags.update)
    layouts = []
    monkeypatch.setattr(paddle.base.core, "enable_layout_autotune", lambda: layouts.append("NHWC"))
    with tuning.applied_to(model, task, training=True):
        assert flags.get("FLAGS_cudnn_exhaustive_search", False) == searches
        assert bool(layouts) == is_channels_last
