"""A task, its architecture and its presenter: who answers, and what a missing piece says."""

from dataclasses import replace

import numpy as np
import pytest

import zoo
from tests.engine.toy import Toy
from tests.support import TOY, make_step, make_task, weights_of
from zoo.architecture import Architecture
from zoo.config import load_config
from zoo.experiment import Experiment, ModelConfig, combined_settings
from zoo.presenter import Presenter
from zoo.task import Task

HERE = "tests.test_parts"
SHORT = ["train.max_steps=2", "log.visualdl=false"]


class Doubling(Architecture):
    def infer(self, model, inputs):
        return 2 * inputs

    def loss(self, model, inputs):
        return self.infer(model, inputs) + 1


class Shouting(Presenter):
    def report(self, prediction):
        return {"word": prediction.upper()}


class Split(Toy):
    architectures = {"doubling": Doubling}
    presenter_type = Shouting
    infer, loss, report = Task.infer, Task.loss, Task.report


class Overriding(Split):
    def infer(self, model, inputs):
        return super().infer(model, inputs) + 100

    def report(self, prediction):
        return {**super().report(prediction), "own": True}


class WrongScore(Toy):
    score = "accuracy"


class WithoutTrain(Toy):
    @classmethod
    def read(cls, config, path, progress):
        data = super().read(config, path, progress)
        return replace(data, splits={"training": data.splits["train"]})


class WithoutMetric(Toy):
    metric = Task.metric


class OnePrediction(Toy):
    def predict(self, model, inputs):
        return super().predict(model, inputs)[:1]


def test_a_tasks_override_reaches_its_parts_and_can_call_theirs():
    plain, overriding = (make_task(TOY, f"task={HERE}:{name}") for name in ("Split", "Overriding"))
    assert (plain.loss(None, 3), plain.architecture.loss(None, 3)) == (7, 7)
    assert (overriding.loss(None, 3), overriding.architecture.loss(None, 3)) == (107, 107)
    assert (plain.presenter.report("a"), overriding.presenter.report("a")) == (
        {"word": "A"},
        {"word": "A", "own": True},
    )


def test_only_a_task_with_a_loss_of_its_own_stays_off_the_fast_paths():
    assert make_task(TOY, f"task={HERE}:Overriding").allows_cpu_kernels()
    assert not make_task(TOY).allows_cpu_kernels()


def test_a_method_assigned_on_a_task_reaches_its_parts():
    task = make_task(TOY, f"task={HERE}:Split")
    task.report = lambda prediction: {"assigned": prediction}  # before the part exists
    plain = task.loss
    task.loss = lambda model, inputs: 3 * plain(model, inputs)
    assert task.architecture.loss(None, 3) == 21
    assert task.presenter.report("a") == {"assigned": "a"}
    assert not task.allows_cpu_kernels()


def test_the_parts_follow_a_tasks_new_config():
    task = make_task("resnet18", "data.image_size=32")
    assert task.synthetic_batch(1, training=False)["image"].shape == (1, 32, 32, 3)
    task.config = make_task("resnet18", "data.image_size=40").config
    assert task.synthetic_batch(1, training=False)["image"].shape == (1, 40, 40, 3)


@pytest.mark.parametrize("part", ["architecture", "presenter"])
def test_an_attribute_with_the_name_of_a_part_gets_a_sentence(part):
    with pytest.raises(zoo.InputError, match=f"Named has an attribute `{part}`"):
        type("Named", (Toy,), {part: "resnet"})
    with pytest.raises(zoo.InputError, match=f"Toy has an attribute `{part}`"):
        setattr(make_task(TOY), part, "resnet")


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("WrongScore", r"is 'accuracy', but the metric gives \['mae', 'scored', 'loss'\]"),
        ("WithoutTrain", "name one of them `train`"),
        ("WithoutMetric", "no method `metric`"),
        ("OnePrediction", "gave 1 predictions for"),
    ],
)
def test_a_broken_task_gets_a_sentence(name, sentence):
    with pytest.raises(zoo.InputError, match=sentence):
        zoo.train(TOY, None, [f"task={HERE}:{name}", *SHORT])


def test_a_tasks_settings_and_an_architectures_combine():
    class Wide(ModelConfig):
        width: int = 3

    class OfModel(Experiment):
        model: Wide = Wide()
        rounds: int = 1

    class OfTask(Experiment):
        rounds: int = 2
        colour: str = "red"

    values = {"task": "any", "train": {"epochs": 1, "batch_size": 1}, "optimizer": {"lr": 1.0}, "model": {"width": 5}}
    config = combined_settings(OfTask, OfModel).model_validate(values)
    assert (config.model.width, config.rounds, config.colour) == (5, 2, "red")
    assert isinstance(config, OfTask) and isinstance(config, OfModel)


def test_parameter_groups_have_their_own_rate_and_decay():
    """Plain SGD moves a weight by rate x (gradient + decay x weight)."""

    def changes(*settings):
        task = make_task(TOY, "optimizer.name=sgd", *settings)
        step = make_step(task)
        before = weights_of(step.model)
        step(task.synthetic_batch(4, True), 0, 0.01)
        return before, {path: now - before[path] for path, now in weights_of(step.model).items()}

    start, plain = changes()
    groups = '[{match: "0.*.bias", lr_scale: 0}, {match: "0.*", lr_scale: 0.5, weight_decay: 3}]'
    _, grouped = changes("optimizer.weight_decay=1", f"optimizer.groups={groups}")
    assert plain["0.0.bias"].any() and not grouped["0.0.bias"].any()
    np.testing.assert_allclose(
        grouped["0.0.weight"], 0.5 * (plain["0.0.weight"] - 0.03 * start["0.0.weight"]), atol=1e-6
    )
    np.testing.assert_allclose(grouped["1.weight"], plain["1.weight"] - 0.01 * start["1.weight"], atol=1e-6)
    with pytest.raises(zoo.InputError, match=r"`head.\*` matches no parameter; the paths look like 0.0.weight"):
        changes('optimizer.groups=[{match: "head.*"}]')


def test_a_run_with_parameter_groups_resumes():
    settings = [*SHORT, 'optimizer.groups=[{match: "1.*", lr_scale: 0.1}]']
    zoo.train(TOY, None, [*settings, "train.stop_step=1"], out="run")
    resumed = zoo.train("run/config.yaml", None, ["train.stop_step=null"], resume=True)
    assert resumed.summary["weights_sha256"] == zoo.train(TOY, None, settings).summary["weights_sha256"]
    assert load_config("run").optimizer.groups[0].lr_scale == 0.1
