"""Runs as each format version stored them, one step long. Never regenerate one: a new version gets a new folder."""

import json
import math
import shutil
from pathlib import Path

import pytest

import zoo
from tests.support import make_step
from zoo.config import load_config
from zoo.engine import checkpoint, weights
from zoo.engine.snapshot import Snapshots

HERE = Path(__file__).parent
RUNS = sorted(path.parent for path in HERE.glob("*/*/summary.json"))


def test_the_current_version_has_its_runs():
    assert (HERE / str(checkpoint.FORMAT_VERSION) / "classification") in RUNS


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_stored_run_opens_whole_and_takes_another_step(folder):
    run = zoo.load(folder)
    assert load_config(folder / "config.yaml").model == run.config.model
    assert weights.sha256(weights.to_arrays(weights.named_tensors(run.model))) == run.summary["weights_sha256"]
    assert run.history[-1][run.task.score] == run.metrics[run.task.score]
    step = make_step(run.task)
    snapshots = Snapshots(Path("unused"), step, None, {})
    snapshots.restore(checkpoint.find(folder, None, print, (checkpoint.WEIGHTS, checkpoint.STATE)))
    assert snapshots.progress.step == 1
    assert math.isfinite(step(run.task.synthetic_batch(2, training=True), 1, 1e-4).loss)


@pytest.mark.parametrize(("name", "data"), [("classification", "photos"), ("language", "text")])
def test_a_stored_run_scores_as_it_did_and_resumes_as_if_never_stopped(name, data):
    shutil.copytree(HERE / "1" / name, "run")
    stored = json.loads(Path("run/summary.json").read_text())
    assert zoo.load("run").evaluate(HERE / "1" / data)["metrics"] == pytest.approx(stored["metrics"], rel=1e-4)
    settings = ["train.max_steps=3", "cpu.kernels=false"]  # the stored step drew Paddle's own dropout masks
    whole = zoo.train("run/config.yaml", HERE / "1" / data, settings)
    resumed = zoo.train("run/config.yaml", HERE / "1" / data, settings, resume=True)
    losses = [[record["loss"] for record in run.history if "loss" in record] for run in (resumed, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-2)
    assert resumed.summary["steps"] == 3
