"""A user's network, architecture and task in forecasting."""

import numpy as np
import pytest

import zoo
from tests.series import own
from tests.support import train_resumed
from zoo.runtime.compat import IS_PADDLE_2

WINDOW = np.random.default_rng(0).standard_normal((24, 2))


def train(*overrides):
    return zoo.train("lstm_series", None, ["device=cpu", "train.max_steps=1", *overrides], quiet=True)


def test_a_plain_network_resumes_and_its_export_needs_no_class(monkeypatch):
    run = train_resumed("lstm_series", "model.name=tests.series.own:Linear")
    assert isinstance(run.model, own.Linear)
    (expected,) = run.predict(WINDOW)
    run.export("exported")
    monkeypatch.delattr(own, "Linear")
    (found,) = zoo.load("exported").predict(WINDOW)
    np.testing.assert_allclose(found["forecast"], expected["forecast"], rtol=1e-4)


def test_a_wrong_shape_gets_a_sentence():
    with pytest.raises(
        zoo.InputError, match=r"own:Linear returned the shape \[\d+, 24\]; it must return .*, 12, 2\]\."
    ):
        train("model.name=tests.series.own:Linear", "model.args.flat=true")


@pytest.mark.parametrize(("settings", "hidden"), [([], 64), (["model.hidden=3"], 3)])
def test_a_subclass_of_the_architecture_has_its_keys_and_defaults(settings, hidden):
    run = train("model.name=tests.series.own:AbsoluteError", *settings)
    assert run.model.output.weight.shape[0] == hidden
    assert run.task.loss_weights({"targets": np.zeros(3)}) == {"absolute_error": 3}


@pytest.mark.skipif(IS_PADDLE_2, reason="its `to_static` cannot convert `super()`")
def test_a_subclass_of_the_task_keeps_its_settings_and_its_infer_in_an_export():
    run = train("task=tests.series.own:Damped", "damping.factor=0", "model.hidden=3")
    assert run.metrics["rmse"] == run.metrics["baseline_rmse"]
    run.export("exported")
    assert zoo.load("exported").predict(WINDOW)[0]["forecast"] == [WINDOW[-1].tolist()] * 12
