"""The forecaster: its PyTorch twin, its scores in the data's units, and its forecasts."""

import csv
from pathlib import Path

import numpy as np
import paddle
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import mean_absolute_error, mean_squared_error

import zoo
from tests.support import make_task, relative_error, weights_of
from zoo.engine.passes import weighted_losses
from zoo.runs.weights import named_tensors
from zoo.task import Inputs

QUICK = ["device=cpu", "log.visualdl=false", "model.hidden=16"]


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """A run on the built-in data, and that data."""
    folder = tmp_path_factory.mktemp("town")
    run = zoo.train("lstm_series", overrides=[*QUICK, "train.epochs=3"], out=folder / "run", quiet=True)
    return run, pd.read_csv(zoo.sample("lstm_series", folder / "data") / "town.csv", parse_dates=["time"])


def test_loss_and_gradients_match_the_twin():
    pytest.importorskip("torch").set_num_threads(1)
    from benchmarks.twins.lstm import ForecasterTwin, from_zoo

    task = make_task("lstm_series", "model.hidden=8", "model.num_layers=2", "model.dropout=0", "data.horizon=3")
    model, rng = task.build_model(), np.random.default_rng(0)
    twin = ForecasterTwin(task.description.width, 3, 7, 8, 2)
    twin.load_state_dict(from_zoo(weights_of(model)))
    batch = {key: rng.standard_normal(a.shape, np.float32) for key, a in task.synthetic_batch(5, True).items()}
    ours = weighted_losses(task, model, Inputs(batch, paddle.to_tensor), task.loss_weights(batch))["squared_error"]
    theirs = twin.loss(batch)
    ours.backward()
    theirs.backward()
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-6)
    gradients = from_zoo({name: p.grad.numpy() for name, p in named_tensors(model).items()})
    for name, parameter in twin.named_parameters():
        assert relative_error(gradients[name].numpy(), parameter.grad.numpy()) < 1e-5, name


def test_scores_are_those_of_the_forecasts_in_the_units_of_the_data(town):
    run, frame = town
    rows = frame[["demand", "temperature"]].to_numpy()
    spans = np.stack([rows[first - 24 : first + 12] for first in range(1680 - 252, 1680 - 11)])
    truth, last = spans[:, 24:].reshape(-1, 2), spans[:, [23] * 12].reshape(-1, 2)
    forecast = np.reshape(run.predict(spans[:, :24])[0]["forecast"], (-1, 2))
    report = run.evaluate(split="test")
    for prefix, guess in (("", forecast), ("baseline_", last)):
        assert report["metrics"][f"{prefix}rmse"] == pytest.approx(mean_squared_error(truth, guess) ** 0.5, rel=1e-5)
        assert report["metrics"][f"{prefix}mae"] == pytest.approx(mean_absolute_error(truth, guess), rel=1e-5)
    assert report["per_class"]["mae"]["temperature"] == pytest.approx(np.abs(truth - forecast)[:, 1].mean(), rel=1e-5)
    assert report["metrics"]["rmse"] < 0.5 * report["metrics"]["baseline_rmse"]


def test_a_file_a_frame_and_an_array_give_one_forecast_past_the_end(town):
    run, frame = town
    frame.iloc[:-60:-1, ::-1].to_csv("recent.csv", sep=";", decimal=",", index=False)
    (report,) = run.predict("recent.csv", out="out")
    others = run.predict(frame.set_index("time").tail(30), frame[["demand", "temperature"]].to_numpy())
    assert [other["forecast"] for other in others] == [report["forecast"]] * 2
    assert report["times"] == [f"2024-05-13 {hour:02}:00:00" for hour in range(12)]
    with pytest.raises(zoo.InputError, match="data.horizon is 48, but the model forecasts 12 rows"):
        zoo.load(run, ["data.horizon=48"]).predict("recent.csv")
    picture, table = report["pictures"]
    assert Image.open(picture).width == 1000
    np.testing.assert_allclose(pd.read_csv(table)[report["columns"]], report["forecast"])


def test_float64_arrays_from_python_train_with_a_last_batch_of_one():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2980, 20, 6)) + 1e9  # in float32, all of these would be one number
    y = 50 * (x[:, -1, 0] - x[:, -2, 3])

    def train(data, steps):
        overrides = [*QUICK, "train.batch_size=139", "optimizer.lr=0.03", f"train.max_steps={steps}"]
        return zoo.train("lstm_series", data, overrides, out="run", resume=True, quiet=True)

    assert train((x, y), 16).summary["data"]["splits"]["train"]["samples"] % 139 == 1
    run = train({"X": x, "Y": y}, 48)
    assert run.metrics["rmse"] < 0.4 * run.metrics["baseline_rmse"]
    errors = np.ravel(run.predict(x[-7:])[0]["forecast"]) - y[-7:]
    assert run.evaluate((x[-7:], y[-7:]))["metrics"]["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-5)
    with pytest.raises(zoo.InputError, match=r"shape \[20, 5\].*6 columns"):
        run.predict(x[0, :, :5])
    with pytest.raises(zoo.InputError, match="data is a tuple, but this task reads files"):
        zoo.check("lstm_ptb", (x, y))


def test_each_series_of_a_frame_gets_its_own_forecast_and_names_stay_text():
    days = pd.date_range("2020-01-01", periods=40)
    shops = {"=1+1": 10.0, "$x$": 5000.0}
    frame = pd.concat(pd.DataFrame({"shop": s, "sales": level + days.day_of_week}, days) for s, level in shops.items())
    overrides = [*QUICK, "data.series_id=shop", "data.window=7", "train.epochs=1"]
    (report,) = zoo.train("lstm_series", frame, overrides, quiet=True).predict(frame, out="out")
    assert (report["series"], report["times"]) == (["$x$", "=1+1"], [["2020-02-10"]] * 2)
    np.testing.assert_allclose(np.ravel(report["forecast"]), [5003, 13], atol=10)
    rows = csv.reader(Path(report["pictures"][1]).read_text(encoding="utf-8").splitlines())
    assert [row[0] for row in rows] == ["series", "$x$", "'=1+1"]
