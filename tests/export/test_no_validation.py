"""The commands that follow training, for a task without a validation split."""

from pathlib import Path

import pytest

import zoo
from readers.dataset import Data
from tests.engine.toy import Toy
from tests.support import TOY
from zoo.task import Task


class Unscored(Toy):
    score = Task.score
    read_split = Task.read_split
    metric = Task.metric

    @classmethod
    def read(cls, config, path, progress):
        data = super().read(config, path, progress)
        return Data(data.description, {"train": data.splits["train"]})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    settings = [f"task={__name__}:Unscored", "train.max_steps=2", "checkpoint.every_steps=1", "model.recurrent=false"]
    return zoo.train(TOY, None, settings, out=tmp_path_factory.mktemp("unscored"), quiet=True).path


@pytest.fixture
def run(trained):
    return zoo.load(trained, quiet=True)


def test_evaluating_says_what_the_task_lacks(run):
    for evaluate in (run.evaluate, lambda: zoo.report(run, evaluate=True, quiet=True)):
        with pytest.raises(zoo.InputError, match="has no split to evaluate; define `read_split` and `metric`"):
            evaluate()


def test_an_export_asks_for_inputs_and_takes_them(run):
    with pytest.raises(zoo.InputError, match="has no validation split.*use --inputs"):
        run.export("exported")
    run.export("exported", inputs=[0, 1])
    assert zoo.load("exported").predict(0)[0]["y"] == pytest.approx(run.predict(0)[0]["y"], rel=1e-4)


def test_an_average_loads_even_if_the_model_cannot_infer(run, monkeypatch):
    monkeypatch.delattr(Toy, "infer")
    average = zoo.load(zoo.average(run, out="average", quiet=True))
    assert len(average.model.parameters()) == 4
    assert Path("average/report.html").is_file()
    with pytest.raises(zoo.InputError, match="has no method `infer`"):
        average.predict(0)


def test_a_split_that_is_not_returned_is_named(trained, monkeypatch):
    monkeypatch.setattr(Unscored, "read_split", lambda task, *_: Data(task.description, {}))
    with pytest.raises(zoo.InputError, match=r"asked for `val`, but gave the splits \[\]"):
        zoo.load(trained).export("exported")
