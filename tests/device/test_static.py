"""`train.to_static`, on the card and on the CPU."""

from contextlib import nullcontext

import numpy as np
import pytest
from paddle import nn

import zoo
from tests.device.steps import card_step, card_task, on_the_cpu, random_batch
from tests.support import TOY, relative_error, weights_of
from zoo.doctor.verify import families
from zoo.engine.precision import choose_precision
from zoo.errors import ConfigError, SetupError
from zoo.runtime import compat

LIGHT = [name for name in families() if name not in ("se_resnext50", "deeplabv3p_resnet50")]  # others have their layers


def update_of(name, *settings):
    task = card_task(name, "optimizer.name=sgd", *settings)
    step = card_step(task, 2)
    before = weights_of(step.model)
    result = step(random_batch(task, 2), 0, 1.0)
    return step, result.loss, np.concatenate([(x - before[path]).ravel() for path, x in weights_of(step.model).items()])


@pytest.mark.parametrize("name", LIGHT)
@pytest.mark.parametrize("device", ["card", "cpu"])
def test_a_static_step_equals_the_eager_one(name, device):
    with on_the_cpu() if device == "cpu" else nullcontext():
        _, loss, update = update_of(name, "cpu.kernels=false")
        step, static_loss, static_update = update_of(name, "cpu.kernels=false", "train.to_static=true")
    assert step._passes[0].static.num_graphs > 0
    assert static_loss == pytest.approx(loss, rel=1e-5)
    assert relative_error(static_update, update) < 1e-3
    assert not any("forward" in vars(layer) for layer in step.model.sublayers(include_self=True))


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_under_amp_and_with_shapes_that_vary_it_stays_one_graph(level):
    losses = []
    for to_static in (False, True):
        task = card_task(
            "transformer_base", "train.amp=fp16", f"train.amp_level={level}", f"train.to_static={to_static}"
        )
        step, losses = card_step(task, 4), [*losses, []]
        for index, (rows, length) in enumerate([(2, 24), (3, 9), (1, 1)]):
            batch = {name: np.array(ids[:, :length]) for name, ids in random_batch(task, rows).items()}
            losses[-1].append(step(batch, index, 1e-3).loss)
    assert step._passes[0].static.num_graphs == 1
    assert losses[1] == pytest.approx(losses[0], rel=2e-3)


@pytest.mark.parametrize("device", ["npu", "cpu"])
def test_a_static_run_evaluates_resumes_and_exports(device):
    def train(out, steps):
        settings = [f"device={device}", "train.to_static=true", "data.workers=0", f"train.stop_step={steps}"]
        return zoo.train("lstm_ptb", None, settings, out=out, resume=True, quiet=True)

    train("parts", 1)
    run = train("parts", 3)
    assert run.summary["weights_sha256"] == train("whole", 3).summary["weights_sha256"]
    assert run.export("exported")["format"] == "paddle"


def test_paddle_2_gets_static_graphs_only_in_fp16_at_level_o1(monkeypatch):
    def precision(*settings):
        return choose_precision(card_task("lstm_series", "train.to_static=true", *settings).config.train, True).name

    assert precision("train.amp=auto") == "bf16"
    monkeypatch.setattr(compat, "IS_PADDLE_2", True)
    assert precision("train.amp=auto") == "fp16"
    for settings in (["train.amp=bf16"], ["train.amp=fp16", "train.amp_level=O2"]):
        with pytest.raises(SetupError, match="only in fp16 at level O1"):
            precision(*settings)


def test_what_cannot_be_a_graph_is_refused_in_one_sentence(monkeypatch):
    with pytest.raises(ConfigError, match="train.to_static and train.recompute"):
        zoo.train(TOY, None, ["train.to_static=true", "train.recompute=true"])
    monkeypatch.setattr(nn.Tanh, "forward", lambda self, x: x * float(x.numpy().max()))
    with pytest.raises(ConfigError, match=r"to_static failed on Sequential \(.*\); set train.to_static=false"):
        zoo.train(TOY, None, ["train.to_static=true", "device=npu"])
    monkeypatch.setattr("tests.engine.toy.Toy.has_fixed_shapes", False)
    with pytest.raises(ConfigError, match="this task's batches vary"):
        zoo.train(TOY, None, ["train.to_static=true"])
