"""The `optimizer` and `schedule` keys: whole runs against PyTorch's optimisers and schedules."""

import numpy as np
import pytest
import torch
from torch.optim import SGD, Adam, AdamW, RMSprop, lr_scheduler

import zoo
from tests.engine.rows import Rows
from tests.settings.line import START
from tests.support import TOY

NUM_ROWS = 24
NUM_STEPS = 6
LR = 0.05


def trained(*settings):
    """The weights and then the bias, after steps that each see all rows."""
    whole_batches = [f"train.batch_size={NUM_ROWS}", f"train.epochs={NUM_STEPS}", f"eval.every_epochs={NUM_STEPS}"]
    line = ["task=tests.settings.line:Line", f"optimizer.lr={LR}", "schedule.name=constant", *whole_batches]
    run = zoo.train(TOY, None, [*line, *(f"optimizer.{setting}" for setting in settings)], quiet=True)
    return np.append(run.model.weight.numpy(), run.model.bias.numpy())


def trained_by_pytorch(make_optimizer, before_step=lambda parameters: None):
    rows = [Rows(NUM_ROWS).load(index, None) for index in range(NUM_ROWS)]
    x = torch.tensor(np.array([row["x"] for row in rows], np.float32))
    y = torch.tensor(np.array([row["y"] for row in rows], np.float32))
    weight = torch.tensor(START, requires_grad=True)
    bias = torch.tensor([0.5], requires_grad=True)
    optimizer = make_optimizer([weight, bias])
    for _ in range(NUM_STEPS):
        optimizer.zero_grad()
        (x @ weight + bias - y).square().mean().backward()
        before_step([weight, bias])
        optimizer.step()
    return np.append(weight.detach().numpy(), bias.detach().numpy())


RULES = {
    "name=momentum momentum=0.5": (SGD, {"momentum": 0.5}),
    "name=momentum nesterov=true": (SGD, {"momentum": 0.9, "nesterov": True}),
    "name=rmsprop rho=0.5 momentum=0.3 epsilon=1e-20": (RMSprop, {"alpha": 0.5, "momentum": 0.3, "eps": 0}),
    "name=adam betas=[0.5,0.7] epsilon=0.1": (Adam, {"betas": (0.5, 0.7), "eps": 0.1}),
    "name=adamw betas=[0.5,0.7] epsilon=0.1 weight_decay=1": (
        AdamW,
        {"betas": (0.5, 0.7), "eps": 0.1, "weight_decay": 1},
    ),
    "name=sgd weight_decay=1": (SGD, {"weight_decay": 1}),
}


@pytest.mark.parametrize("settings", RULES)
def test_the_rule_is_pytorchs(settings):
    kind, options = RULES[settings]
    expected = trained_by_pytorch(lambda parameters: kind(parameters, LR, **options))
    np.testing.assert_allclose(trained(*settings.split()), expected, atol=1e-5)


def test_rmsprop_has_its_epsilon_inside_the_root():
    """PyTorch's has it outside, so the rule is written out."""
    mean_squares = [0, 0]

    def divide(parameters):
        for index, parameter in enumerate(parameters):
            mean_squares[index] = 0.9 * mean_squares[index] + 0.1 * parameter.grad**2
            parameter.grad /= (mean_squares[index] + 4).sqrt()

    expected = trained_by_pytorch(lambda parameters: SGD(parameters, LR), divide)
    np.testing.assert_allclose(trained("name=rmsprop", "momentum=0", "epsilon=4"), expected, atol=1e-5)


def test_the_bias_can_be_spared_the_decay():
    def spare_the_bias(parameters):
        weight, bias = parameters
        return SGD([{"params": [weight], "weight_decay": 1}, {"params": [bias]}], LR)

    ours = trained("name=sgd", "weight_decay=1", "decay_norm_and_bias=false")
    np.testing.assert_allclose(ours, trained_by_pytorch(spare_the_bias), atol=1e-5)


def test_a_group_has_its_own_rate_and_decay():
    def in_groups(parameters):
        weight, bias = parameters
        return SGD([{"params": [weight], "weight_decay": 1}, {"params": [bias], "lr": 3 * LR, "weight_decay": 2}], LR)

    ours = trained("name=sgd", "weight_decay=1", "groups=[{match: bias, lr_scale: 3, weight_decay: 2}]")
    np.testing.assert_allclose(ours, trained_by_pytorch(in_groups), atol=1e-5)


@pytest.mark.parametrize(
    ("key", "clip"), [("clip_norm", torch.nn.utils.clip_grad_norm_), ("clip_value", torch.nn.utils.clip_grad_value_)]
)
def test_clipping_is_pytorchs(key, clip):
    expected = trained_by_pytorch(lambda parameters: SGD(parameters, LR), lambda parameters: clip(parameters, 0.5))
    np.testing.assert_allclose(trained("name=sgd", f"{key}=0.5"), expected, atol=1e-5)


def rates(settings):
    """Of a run of four epochs of three steps, as shares of the peak."""
    overrides = ["eval.every_epochs=4", *(f"schedule.{setting}" for setting in settings.split())]
    history = zoo.train(TOY, None, overrides, quiet=True).history
    return [record["lr"] / 0.01 for record in history if "lr" in record]


SCHEDULES = {
    "name=cosine end_lr=0.002": (lr_scheduler.CosineAnnealingLR, {"T_max": 12, "eta_min": 0.2}),
    "name=polynomial power=2": (lr_scheduler.PolynomialLR, {"total_iters": 12, "power": 2}),
    "name=piecewise milestones=[1,3] gamma=0.5": (lr_scheduler.MultiStepLR, {"milestones": [3, 9], "gamma": 0.5}),
    "name=piecewise milestones=[1,3] unit=steps": (lr_scheduler.MultiStepLR, {"milestones": [1, 3]}),
    "name=piecewise milestones=[0.25,0.7] unit=shares": (lr_scheduler.MultiStepLR, {"milestones": [3, 9]}),
    "name=exponential hold=2 gamma=0.5": (lr_scheduler.MultiStepLR, {"milestones": [6, 9], "gamma": 0.5}),
}


@pytest.mark.parametrize("settings", SCHEDULES)
def test_the_schedule_is_pytorchs(settings):
    kind, options = SCHEDULES[settings]
    optimizer = SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = kind(optimizer, **options)
    expected = []
    for _ in range(12):
        expected += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    assert rates(settings) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "first"),
    [
        ("name=polynomial power=1 decay_start=0.25 unit=shares", [1, 1, 1, 1, 8 / 9, 7 / 9]),
        ("name=cosine warmup=2 decay_start=6 unit=steps", [0.5, 1, 1, 1, 1, 1, 1, 0.9330, 0.75]),
        ("name=constant warmup=1", [1 / 3, 2 / 3, 1, 1]),
        ("name=constant warmup=4 warmup_unit=steps warmup_from=0.2", [0.4, 0.6, 0.8, 1, 1]),
        ("name=noam unit=steps warmup=1 model_width=16", [1 / 4, 2**-0.5 / 4, 3**-0.5 / 4]),
    ],
)
def test_the_first_rates_follow_the_formula(settings, first):
    assert rates(settings)[: len(first)] == pytest.approx(first, rel=1e-4)
