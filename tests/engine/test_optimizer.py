"""Optimisers and schedules against PyTorch's."""

import numpy as np
import paddle
import pytest

from zoo.config import load_config
from zoo.engine.optimizer import Optimizer
from zoo.engine.schedule import Schedule
from zoo.experiment import OptimizerConfig

torch = pytest.importorskip("torch")

TWINS = {
    "sgd": ({}, torch.optim.SGD, {}),
    "momentum": ({}, torch.optim.SGD, {"momentum": 0.9}),
    "nesterov": ({"name": "momentum", "nesterov": True}, torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
    "rmsprop": ({"epsilon": 1e-20}, torch.optim.RMSprop, {"alpha": 0.9, "momentum": 0.9, "eps": 0}),
    "adagrad": ({"epsilon": 0.01}, torch.optim.Adagrad, {"eps": 0.01}),
    "adam": ({}, torch.optim.Adam, {}),
    "adamw": ({}, torch.optim.AdamW, {}),
}


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("extra", [{}, {"clip_norm": 0.5, "decay_norm_and_bias": False}, {"clip_value": 0.3}])
def test_updates_equal_pytorchs(name, extra):
    settings, twin_type, twin_settings = TWINS[name]
    config = OptimizerConfig(**{"name": name, "lr": 1.0, "weight_decay": 0.1, **settings, **extra})
    paddle.seed(1)
    layer = paddle.nn.Linear(3, 2)
    optimizer = Optimizer(layer, config)
    weight, bias = (torch.tensor(p.numpy(), requires_grad=True) for p in (layer.weight, layer.bias))
    groups = [{"params": [weight]}, {"params": [bias], "weight_decay": 0.1 * config.decay_norm_and_bias}]
    twin = twin_type(groups, lr=0.05, weight_decay=0.1, **twin_settings)
    for x in np.random.default_rng(0).normal(size=(5, 4, 3)).astype("float32"):
        (8 * (layer(paddle.to_tensor(x)) - 1).square().mean()).backward()  # with a loss scale of 8
        optimizer.prepare(optimizer.gradient_norm().item() / 8, 8)
        optimizer.update(0.05)
        optimizer.drop_gradients()
        (torch.from_numpy(x) @ weight + bias - 1).square().mean().backward()
        torch.nn.utils.clip_grad_norm_([weight, bias], config.clip_norm or 1e9)
        torch.nn.utils.clip_grad_value_([weight, bias], config.clip_value or 1e9)
        twin.step()
        twin.zero_grad()
    np.testing.assert_allclose(layer.weight.numpy(), weight.detach(), atol=1e-5)
    np.testing.assert_allclose(layer.bias.numpy(), bias.detach(), atol=1e-5)


def rates(*overrides):
    schedule = Schedule(load_config("vgg16", ["train.epochs=4", "optimizer.lr=2", *overrides]), steps_per_epoch=5)
    return [schedule(step) for step in range(schedule.last_step)]


@pytest.mark.parametrize(
    ("overrides", "twin_name", "twin_settings"),
    [
        (["schedule.end_lr=0.1"], "CosineAnnealingLR", {"T_max": 20, "eta_min": 0.1}),
        (["schedule.name=polynomial"], "PolynomialLR", {"total_iters": 20, "power": 0.9}),
        (["schedule.name=piecewise", "schedule.milestones=[1,3]"], "MultiStepLR", {"milestones": [5, 15]}),
    ],
)
def test_schedules_equal_pytorchs(overrides, twin_name, twin_settings):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=2)
    twin = getattr(torch.optim.lr_scheduler, twin_name)(optimizer, **twin_settings)
    for rate in rates(*overrides):
        assert rate == pytest.approx(twin.get_last_lr()[0])
        optimizer.step()
        twin.step()


def test_noam_equals_paddles_from_its_first_step():
    twin = paddle.optimizer.lr.NoamDecay(512, 6, learning_rate=2)
    for rate in rates("schedule.name=noam", "schedule.unit=steps", "schedule.warmup=6"):
        twin.step()
        assert rate == pytest.approx(twin())


def test_warm_up_is_linear_and_max_steps_only_cuts_the_schedule():
    assert rates("schedule.warmup=1")[:6] == pytest.approx([0.4, 0.8, 1.2, 1.6, 2, 2])
    assert rates("train.max_steps=7") == rates()[:7]
    assert rates("train.epochs=null", "train.max_steps=20") == rates()
