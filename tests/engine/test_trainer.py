import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import zoo
from readers.errors import InputError
from tests.support import TOY, command, tiny_config, train_tiny, wait_until, write_image
from zoo.runs.history import read_history


def digest(run):
    return run.summary["weights_sha256"]


def curve(history):
    return [(record["step"], record["loss"], record["lr"]) for record in history if "split" not in record]


def test_the_seed_alone_decides_the_weights(photos):
    digests = [digest(train_tiny(photos, f"data.workers={workers}")) for workers in (0, 1, 3)]
    assert len(set(digests)) == 1
    assert digest(train_tiny(photos, "seed=1")) != digests[0]


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "rmsprop", "adagrad", "adam", "adamw"])
def test_resuming_twice_mid_epoch_gives_the_same_run(photos, optimizer):
    settings = [f"optimizer.name={optimizer}", "optimizer.lr=0.001", "schedule.warmup=1"]
    whole = train_tiny(photos, *settings)
    for stop in (2, 7, "null"):
        parts = train_tiny(photos, *settings, f"train.max_steps={stop}", out="运行/parts", resume=True)
    assert (digest(parts), parts.metrics, curve(parts.history)) == (digest(whole), whole.metrics, curve(whole.history))


LONG = ["train.epochs=15"]


@pytest.fixture(scope="module")
def whole(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return zoo.train(tiny_config(folder), photos, [*LONG, "data.cache=false"], out=folder / "run")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGKILL"])
def test_a_real_signal_loses_nothing(photos, whole, name):
    settings = [*LONG, "checkpoint.every_steps=3"]
    arguments = command(
        "train", "-c", tiny_config(), "--data", photos, "--out", "run", "-o", *settings, "data.workers=1"
    )
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(read_history(Path("run"))) > 6 or process.poll() is not None)
        process.send_signal(getattr(signal, name))
        message = process.stderr.read()
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["status"] == "interrupted"
    if name != "SIGKILL":
        assert process.returncode == 128 + getattr(signal, name)
        assert message == f"Stopped by {name}. Step {summary['steps']} is saved in run; add --resume to continue.\n"
    resumed = zoo.train("run/config.yaml", resume=True)
    assert (digest(resumed), curve(resumed.history)) == (digest(whole), curve(whole.history))
    assert [r for r in resumed.history if "split" in r] == [r for r in whole.history if "split" in r]


def test_it_learns_and_the_stored_config_repeats_the_run(photos):
    run = train_tiny(photos, "train.epochs=25", "optimizer.name=adam", "optimizer.lr=0.003", "eval.every_epochs=25")
    assert run.metrics["top1"] == 1.0
    assert digest(zoo.train(run.path / "config.yaml")) == digest(run)


def test_a_run_is_never_overwritten(photos):
    first, second = (train_tiny(photos, "train.max_steps=1") for _ in range(2))
    assert [first.path.name, second.path.name] == ["tiny", "tiny-2"]
    with pytest.raises(InputError, match="already holds a run"):
        train_tiny(photos, out=first.path)
    write_image("mine/a.png")
    with pytest.raises(InputError, match="not empty"):
        train_tiny(photos, out="mine", resume=True)
    assert train_tiny(photos, resume=True).path == second.path


def test_a_refused_run_leaves_no_folder():
    with pytest.raises(InputError, match="no such folder"):
        train_tiny("absent", out="run")
    assert not Path("run").exists()


def test_a_resume_with_another_recipe_or_data_lists_the_differences(photos):
    shutil.copytree(photos, "data")
    train_tiny("data", "train.max_steps=1", out="run")
    write_image("data/train/red/0.png", seed=99)
    with pytest.raises(
        InputError, match="train data differs .*same names.*; train.batch_size was 8, now 4.*pretrained"
    ):
        train_tiny("data", "train.batch_size=4", out="run", resume=True)
    Path("data/val/red/1.png").rename("data/val/red/new.png")
    Path("data/val/blue/2.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"9 samples, now 8; gone or unusable: \S*2.png, \S*1.png; new: \S*new.png"):
        train_tiny("data", out="run", resume=True)
    assert train_tiny(photos, out="run", resume=True).summary["steps"] == 12  # the same data, elsewhere


def test_early_stopping_counts_across_a_resume_and_keeps_the_best(capsys):
    settings = ["eval.patience=2", "eval.min_delta=100", "train.epochs=9", "checkpoint.keep=1", "optimizer.lr=0.5"]
    zoo.train(TOY, overrides=[*settings, "train.max_steps=7"], out="run")
    run = zoo.train(TOY, overrides=settings, out="run", resume=True)
    assert (run.summary["steps"], run.summary["status"]) == (9, "finished")
    best = min((record for record in run.history if "split" in record), key=lambda record: record["mae"])
    assert run.summary["best"]["step"] == best["step"] != 9
    assert f"use the best step, {best['step']}," in capsys.readouterr().out
    assert zoo.load("run").evaluate()["metrics"]["mae"] == best["mae"]
    assert zoo.load("run/checkpoints/latest").evaluate()["metrics"] == run.metrics
    assert len(list(Path("run/checkpoints").iterdir())) == 2


def test_recurrent_state_survives_micro_batches_and_a_resume_and_all_are_scored_once():
    whole = zoo.train(TOY)
    zoo.train(TOY, overrides=["train.max_steps=4"], out="parts")
    assert digest(zoo.train(TOY, out="parts", resume=True)) == digest(whole)
    cut = zoo.train(TOY, overrides=["train.micro_batch_size=3"])
    assert cut.metrics == pytest.approx(whole.metrics, rel=1e-3)
    assert cut.metrics["scored"] == 11
    assert whole.history[0]["loss"] == pytest.approx(whole.history[0]["loss/fit"] + whole.history[0]["loss/size"])


def test_visualdl_has_each_step_once_after_a_resume():
    from visualdl import LogReader

    for stop in (4, 12):
        run = zoo.train(TOY, overrides=["log.visualdl=true", f"train.max_steps={stop}"], out="run", resume=True)
    (log,) = Path("run/visualdl").iterdir()
    points = LogReader(file_path=str(log)).get_data("scalar", "train/loss")
    assert [point.id for point in points] == list(range(1, 13))
    assert [point.value for point in points] == pytest.approx([loss for _, loss, _ in curve(run.history)])


def test_a_users_own_classifier(photos):
    run = train_tiny(photos, "model.name=tests.engine.toy:Linear", "model.args.grid=1", "optimizer.lr=0.5")
    assert run.summary["parameters"] == 12
    assert zoo.load(run.path).predict(photos / "val/blue/0.png")[0]["label"] == "blue"
    with pytest.raises(InputError, match="model.args.*size"):
        train_tiny(photos, "model.name=tests.engine.toy:Linear", "model.args.size=1")
