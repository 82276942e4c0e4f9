"""`train.freeze` and `train.freeze_statistics`, against PyTorch and the allocator."""

from functools import partial
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn

import zoo
from tests.support import make_step, make_task, tiny_config, train_tiny, weights_of
from zoo.engine.precision import Precision
from zoo.engine.step import build_model
from zoo.errors import ConfigError
from zoo.memory import probe
from zoo.memory.plan import Planner
from zoo.runtime.freezing import freeze
from zoo.runtime.static import StaticLayers

torch = pytest.importorskip("torch")


def changed_by_a_step(task):
    step = make_step(task)
    before = weights_of(step.model)
    assert not step(task.architecture.random_batch(4, True, np.random.default_rng(0)), 0, 0.1).skipped
    return {path: not np.array_equal(before[path], array) for path, array in weights_of(step.model).items()}


@pytest.mark.parametrize("mode", ["seed=0", "train.recompute=true", "train.to_static=true", "train.micro_batch_size=2"])
def test_only_what_is_named_stays_as_it_is(mode):
    patterns = "train.freeze=['features.[02].*', 'features.3.*.bias']"
    changed = changed_by_a_step(make_task(tiny_config(), mode, patterns, "train.freeze_statistics=['features.4.*']"))
    for path, has_changed in changed.items():
        is_frozen = path.startswith(("features.0.", "features.2.")) or (path[:11], path[-5:]) == (
            "features.3.",
            ".bias",
        )
        keeps_statistics = path.startswith("features.4.") and path.endswith(("_mean", "_variance"))
        assert has_changed != (is_frozen or keeps_statistics), path


class OwnForward(nn.BatchNorm1D):
    def forward(self, x):
        return nn.functional.batch_norm(x, self._mean, self._variance, self.weight, self.bias, self.training)


@pytest.mark.parametrize("kind", [nn.BatchNorm1D, nn.BatchNorm, OwnForward])
@pytest.mark.parametrize(
    ("patterns", "statistics", "is_fixed"),
    [(["1.*"], [], True), (["1.weight", "1.bias"], [], True), ([], ["*"], True), (["1.weight"], [], False)],
)
def test_a_frozen_batch_norm_has_pytorchs_gradients(kind, patterns, statistics, is_fixed):
    rng = np.random.default_rng(0)
    model = nn.Sequential(nn.Linear(3, 3), kind(3))
    twin = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    pairs = dict(zip(model.parameters(), [*twin.parameters(), twin[1].running_mean, twin[1].running_var], strict=True))
    for ours, theirs in pairs.items():
        values = rng.uniform(0.5, 2, ours.shape).astype("float32")
        ours.set_value(values)
        theirs.data = torch.tensor(values.T)
    freeze(model, patterns, statistics)
    model.train()
    twin[1].train(not is_fixed)
    x = rng.normal(size=(5, 3)).astype("float32")
    (model(paddle.to_tensor(x)) ** 3).sum().backward()
    (twin(torch.tensor(x)) ** 3).sum().backward()
    for ours, theirs in pairs.items():
        if ours.stop_gradient:
            assert ours.grad is None
        else:
            np.testing.assert_allclose(ours.grad.numpy().T, theirs.grad, rtol=1e-3, atol=1e-3)
    assert np.array_equal(model[1]._mean.numpy(), twin[1].running_mean) or not is_fixed


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("lstm_ptb", "layers.0.*"), ("lstm_series", "*bias*"), ("transformer_base", "*.weight"), ("ctcn", "*.bias")],
)
def test_other_kinds_of_layer_freeze_in_part(name, pattern):
    task = make_task(name, f"train.freeze=['{pattern}']", "optimizer.layer_decay=0.9", demo=True)
    step = make_step(task)
    before = weights_of(step.model)
    size = 2 * task.count(task.architecture.synthetic_batch(1, True))
    assert not step(task.architecture.random_batch(size, True, np.random.default_rng(0)), 0, 0.1).skipped
    changed = {path for path, array in weights_of(step.model).items() if not np.array_equal(array, before[path])}
    assert changed
    assert not any(Path(path).match(pattern) for path in changed)


def test_frozen_early_layers_keep_nothing_for_a_backward_pass():
    def peak(*overrides):
        return probe.measure_training(make_task(tiny_config(), "data.image_size=96", *overrides), 8, 8, Precision())

    task = make_task(tiny_config(), "train.freeze=['features.*']")
    assert build_model(task).stages(paddle.ones([2, 3, 32, 32]))[-1].stop_gradient
    assert peak("train.freeze=['features.*']") < 0.6 * peak()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.freeze=[features]", r"train.freeze: `features` matches no parameter; .* write `features.\*`"),
        ("train.freeze=[head]", "matches no parameter; the paths look like features.0.* start with features, fc1"),
        ("train.freeze=['*.weight', '*.bias']", "leaves no parameter to train"),
        ("train.freeze_statistics=['fc.*']", "train.freeze_statistics: `fc.*` matches no BatchNorm"),
        ("optimizer.groups=[{match: '*'}, {match: '*.bias'}]", "belongs to earlier groups; move this"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_refused(override, message):
    with pytest.raises(ConfigError, match=message):
        make_step(make_task(tiny_config(), override))


def test_training_says_what_is_frozen_and_estimate_counts_it(photos, capsys):
    settings = ["train.freeze=['features.0.*']", "train.max_steps=1", "model.num_classes=3"]
    run = train_tiny(photos, *settings)
    count = sum(one.size for path, one in weights_of(run.model.features[0]).items() if path[-4:] in ("ight", "bias"))
    total = run.summary["parameters"]
    said = capsys.readouterr().out
    assert f"Frozen: {count:,} of {total:,} parameters, and the statistics of 1 of 8 BatchNorm layers." in said
    assert "model.pretrained is not set" in said
    assert zoo.estimate(tiny_config(), overrides=settings)["parts"]["optimizer_state"] == 4 * (total - count)


@pytest.mark.parametrize(("pattern", "is_told"), [("features.0.*", True), ("*", False)])
def test_micro_batches_are_said_to_matter_only_to_statistics_that_change(pattern, is_told):
    said = []
    task = make_task(tiny_config(), f"train.freeze_statistics=['{pattern}']", "train.micro_batch_size=4")
    Planner(task, False, Precision(), said.append).training(100)
    assert ("BatchNorm sees one micro-batch" in said[-1]) == is_told


class Between(nn.Layer):
    def __init__(self, middle):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.middle = middle

    def forward(self, x):
        return (paddle.utils.flatten(self.middle(self.first(x)))[0] ** 3).sum()


@pytest.mark.parametrize("kind", [partial(nn.InstanceNorm1D, 4), partial(nn.BatchNorm1D, 4), partial(nn.GRU, 4, 4)])
@pytest.mark.parametrize("patterns", [["middle.bias*"], ["first.*", "middle.[ws]*"]])
@pytest.mark.parametrize("to_static", [False, True])
def test_freezing_a_part_of_a_layer_leaves_the_other_gradients_as_they_are(kind, patterns, to_static):
    def gradients(patterns, to_static):
        paddle.seed(0)
        model = Between(kind())
        freeze(model, patterns, [])
        with StaticLayers({model: ()} if to_static else {}).applied():
            model(paddle.randn([3, 4, 4])).backward()
        return {path: one.grad.numpy() for path, one in model.named_parameters() if not one.stop_gradient}

    expected = gradients([], False)
    found = gradients(patterns, to_static)
    assert 0 < len(found) < len(expected)
    for path, gradient in found.items():
        np.testing.assert_allclose(gradient, expected[path], rtol=1e-4, atol=1e-4)
