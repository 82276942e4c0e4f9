"""`train.ema`, against timm, and through the commands that use its weights."""

import subprocess
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn
from safetensors.numpy import load_file

import zoo
from tests.support import TOY, command, make_step, make_task, tiny_config, train_tiny, wait_until, weights_of
from zoo.runs import weights
from zoo.runs.checkpoint import STATE, WEIGHTS
from zoo.runs.ema import MovingAverage
from zoo.runs.history import read_history
from zoo.runtime import fused

torch = pytest.importorskip("torch")
EMA = "train.ema=0.8"


def stored(run, name):
    return load_file(run.path / run.summary["checkpoint"] / name)


@pytest.mark.parametrize("fast", [True, False])
def test_the_average_is_timms(fast, monkeypatch):
    from timm.utils import ModelEmaV3

    monkeypatch.setattr(fused, "BUCKET_VALUES", 7)  # so that some tensors are alone, and others are joined
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1D(3), nn.LSTM(1, 1))
    model.register_buffer("scalar", paddle.zeros([], "float64"))
    model.register_buffer("counter", paddle.zeros([1], "int64"))
    model.register_buffer("empty", paddle.zeros([0]))
    tensors = weights.named_tensors(model)
    twin = torch.nn.Module()
    for number, array in enumerate(weights_of(model).values()):
        twin.register_buffer(f"tensor{number}", torch.tensor(array))
    ours = MovingAverage(model, 0.8, fast)
    theirs = ModelEmaV3(twin, 0.8, use_warmup=True)
    rng = np.random.default_rng(0)
    for step in range(1, 20):  # the warm-up ends at step 12
        for tensor, buffer in zip(tensors.values(), twin.buffers(), strict=True):
            buffer.copy_(torch.tensor(rng.normal(0, 9, buffer.shape)))
            if buffer.numel():
                tensor.set_value(buffer.numpy().copy())
        ours.update()
        theirs.update(twin, step)
        with pytest.raises(KeyError), ours.applied(), ours.applied():
            averages = weights_of(model)
            raise KeyError
        for average, expected in zip(averages.values(), theirs.module.buffers(), strict=True):
            np.testing.assert_allclose(average, expected, atol=1e-5)
        assert all(map(np.array_equal, weights_of(model).values(), twin.buffers()))


def test_a_skipped_step_is_not_averaged():
    task = make_task(TOY, EMA, "model.recurrent=false")
    step = make_step(task)
    batch = task.architecture.random_batch(8, True, np.random.default_rng(0))
    for index in range(2):
        step(batch, index, 0.1)
    before = weights.sha256(weights.to_arrays(step.saved_weights()))
    assert before != weights.sha256(weights_of(step.model))
    assert step(batch | {"x": batch["x"] * np.nan}, 2, 0.1).skipped
    assert (weights.sha256(weights.to_arrays(step.saved_weights())), step.ema.state()["count"]) == (before, 2)


def test_the_average_is_scored_and_saved_and_training_is_unchanged():
    plain = zoo.train(TOY, quiet=True)
    run = zoo.train(TOY, None, [EMA], quiet=True)
    state = stored(run, STATE)
    for path, raw in stored(plain, WEIGHTS).items():
        assert np.array_equal(state[f"ema/raw/{path}"], raw)
        assert not np.array_equal(weights_of(run.model)[path], raw)
    assert run.evaluate()["metrics"] == run.metrics != plain.metrics


def test_statistics_are_averaged_and_frozen_tensors_are_not(photos):
    settings = [EMA, "train.freeze=['features.0.*']", "optimizer.layer_decay=0.7", "train.epochs=2"]
    whole = train_tiny(photos, *settings, "model.num_classes=3")
    raw = {key.removeprefix("ema/raw/"): array for key, array in stored(whole, STATE).items() if "ema/raw/" in key}
    saved = stored(whole, WEIGHTS)
    assert raw.keys() == {path for path in saved if not path.startswith("features.0.")}
    assert not any(np.array_equal(raw[path], saved[path]) for path in raw if path.endswith("_variance"))
    estimated = zoo.estimate(tiny_config(), overrides=[*settings, "model.num_classes=3"])["parts"]
    assert estimated["averaged_weights"] == sum(array.nbytes for array in raw.values())
    for stop in (1, 6, "null"):
        parts = train_tiny(photos, *settings, f"train.stop_step={stop}", out="parts", resume=True)
    assert parts.summary["weights_sha256"] == whole.summary["weights_sha256"]


def test_a_killed_run_with_skipped_steps_resumes_exactly():
    settings = [EMA, "optimizer.name=adagrad", "data.poisoned=[5]", "train.epochs=20", "eval.every_epochs=4"]
    with subprocess.Popen(command("train", "-c", TOY, "--out", "run", "-o", *settings)) as process:
        wait_until(lambda: len(read_history(Path("run"))) > 15 or process.poll() is not None)
        process.kill()
    resumed = zoo.train("run/config.yaml", resume=True, quiet=True)
    whole = zoo.train(TOY, None, settings, quiet=True)
    assert resumed.summary["skipped_steps"] == whole.summary["skipped_steps"] != {}
    for name in (WEIGHTS, STATE):
        assert weights.sha256(stored(resumed, name)) == weights.sha256(stored(whole, name))


def test_a_model_without_a_trace_counts_its_average():
    parts = zoo.estimate(TOY, overrides=["model.fault=reads_values", EMA])["parts"]
    assert parts["averaged_weights"] == parts["weights"]


def test_the_best_checkpoint_is_the_best_average_by_the_chosen_score():
    run = zoo.train(TOY, None, [EMA, "eval.score=loss"], quiet=True)
    best = run.summary["best"]
    assert best["loss"] == min(record["val_loss"] for record in run.history if record.get("split") == "val")
    assert zoo.load(run.path / best["checkpoint"], quiet=True).evaluate()["metrics"]["loss"] == best["loss"]
