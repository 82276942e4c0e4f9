"""Runs as each format version stored them, one step long. Never regenerate one: a new version gets a new folder."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import zoo
from tests.support import make_step
from zoo.config import load_config
from zoo.engine.snapshot import Snapshots
from zoo.engine.step import Step
from zoo.runs import checkpoint, weights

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
    parts = {name: part for name, part in step.shared_state().items() if name.startswith(("optimizer", "carry"))}
    parts |= {f"rank.0/{name}": part for name, part in step.rank_state.items()}
    restored = {f"{name}/{key}": value for name, part in parts.items() for key, value in part.state().items()}
    restored |= {"rank/count": 1} if step.rank_state else {}
    stored = load_file(folder / "checkpoints" / "step-00000001" / checkpoint.STATE)
    np.testing.assert_equal(weights.to_arrays(restored), stored)
    assert math.isfinite(step(run.task.synthetic_batch(2, training=True), 1, 1e-4).loss)


@pytest.mark.parametrize(("name", "data"), [("classification", "photos"), ("language", "text")])
def test_a_stored_run_scores_as_it_did_and_resumes_as_if_never_stopped(name, data, monkeypatch):
    """Later losses are not compared: an update magnifies rounding, which differs between processors."""

    def note_then_step(step, batch, index, lr, share):
        fed.setdefault(index, []).append((dict(batch), lr, step.loss_scale and step.loss_scale.value))
        return real(step, batch, index, lr, share)

    fed, real = {}, Step.__call__
    monkeypatch.setattr(Step, "__call__", note_then_step)
    shutil.copytree(HERE / "1" / name, "run")
    stored = json.loads(Path("run/summary.json").read_text())
    scores = zoo.load("run").evaluate(HERE / "1" / data)["metrics"]
    assert {name: scores[name] for name in stored["metrics"]} == pytest.approx(stored["metrics"], rel=1e-4)
    settings = ["train.max_steps=3", "cpu.kernels=false"]  # the stored step drew Paddle's own dropout masks
    whole = zoo.train("run/config.yaml", HERE / "1" / data, settings)
    resumed = zoo.train("run/config.yaml", HERE / "1" / data, settings, resume=True)
    assert whole.history[0]["loss"] == pytest.approx(resumed.history[0]["loss"], rel=1e-2)  # the stored one
    assert [len(fed[index]) for index in range(3)] == [1, 2, 2]
    for index in (1, 2):
        np.testing.assert_equal(*fed[index])
    assert (resumed.summary["steps"], resumed.summary["skipped_steps"]) == (3, {})


def test_a_stored_run_keeps_the_rules_that_it_read_its_data_by():
    first = [
        run for run in RUNS if run.name not in ("image_translation", "matching", "pretraining", "text_classification")
    ]
    assert {(zoo.load(run).config.data.rules, load_config(run).data.rules) for run in first} == {(1, 1)}
    assert load_config("lstm_ptb").data.rules == 3
    Path("code.txt").write_text("def f(x):\n    return x\n" * 60)
    settings = ["data.unit=characters", "model.hidden=8", "train.batch_size=2", "log.visualdl=false", "data.workers=0"]
    zoo.train("lstm_ptb", "code.txt", [*settings, "data.rules=1", "train.max_steps=1"], out="run")
    resumed = zoo.train("lstm_ptb", "code.txt", [*settings, "train.max_steps=2"], out="run", resume=True)
    tokens = sum(split["tokens"] for split in resumed.summary["data"]["splits"].values())
    assert (resumed.summary["steps"], tokens) == (2, 60 * len("def f(x):\nreturn x\n"))
