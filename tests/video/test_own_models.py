"""A user's architecture and task in temporal localisation."""

import numpy as np
import pytest

import zoo
from tests.support import train_resumed
from zoo.config import load_config

STEPWISE = ["model.name=tests.video.own:Stepwise", "data.length=20", "detect.max_candidates=5"]
FEATURES = np.random.default_rng(0).standard_normal((90, 16), np.float32)


def train(*overrides):
    return zoo.train("ctcn", None, ["device=cpu", "data.workers=0", "train.max_steps=1", *overrides], quiet=True)


def test_an_architecture_with_its_own_targets_resumes_and_predicts_alike_from_its_export():
    run = train_resumed("ctcn", *STEPWISE, "data.window=40")
    assert run.summary["data"]["splits"]["train"]["unmatchable_segments"] is None
    expected = run.predict(FEATURES)[0]["detections"]
    assert len(expected) > 5  # so they come from several windows
    run.export("exported")
    found = zoo.load("exported").predict(FEATURES)[0]["detections"]
    assert found == [{**one, "score": pytest.approx(one["score"], rel=1e-4)} for one in expected]


def test_its_targets_reach_the_workers():
    assert train(*STEPWISE, "data.workers=1").summary["weights_sha256"] == train(*STEPWISE).summary["weights_sha256"]


def test_scores_without_classes_get_a_sentence():
    with pytest.raises(
        zoo.InputError, match=r"Classless decoded .* must return \[candidates, 2\] and \[candidates, 4\]"
    ):
        train(*STEPWISE, "model.name=tests.video.own:Classless")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data.length=20"], "C-TCN needs a power of two"),
        (["model.name=tests.video.own:Unrelated"], "not a subclass of LocalisationArchitecture"),
        ([*STEPWISE, "loss.location_weight=1"], "unknown key loss"),
    ],
)
def test_the_settings_are_those_of_the_chosen_architecture(settings, message):
    with pytest.raises(zoo.InputError, match=message):
        load_config("ctcn", settings)


def test_a_subclass_of_the_task_predicts_its_own_way_from_an_export():
    train("task=tests.video.own:FirstOnly", "detect.max_candidates=5").export("exported", inputs=FEATURES)
    assert len(zoo.load("exported").predict(FEATURES)[0]["detections"]) == 1
