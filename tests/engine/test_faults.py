"""Bad numbers, samples that go bad, a full disk and a contested folder, on one process."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import zoo
from readers.errors import InputError
from tests.support import TOY, make_step, make_task, train_tiny
from zoo.distributed.exchange import Share
from zoo.runs.checkpoint import Checkpoints

EVERY_SAMPLE = list(range(24))


def toy(*overrides, **arguments):
    return zoo.train(TOY, overrides=overrides, **arguments)


def summary(folder="run"):
    return json.loads(Path(folder, "summary.json").read_text())


def test_an_isolated_nan_or_explosion_is_skipped_and_counted(capsys):
    poisoned, huge = toy("data.poisoned=[5]"), toy("data.huge=[5]")
    assert (poisoned.summary["status"], poisoned.summary["skipped_steps"]) == ("finished", {"non-finite": 4})
    assert huge.summary["skipped_steps"] == {"exploding": 4}
    assert huge.summary["weights_sha256"] == poisoned.summary["weights_sha256"]
    assert "sample 5" in huge.summary["last_bad_step"]["samples"]
    output = capsys.readouterr().out
    assert "is skipped: fit is nan" in output
    assert "over train.explosion_factor=1000" in output
    assert toy("data.huge=[5]", "train.explosion_factor=null").summary["skipped_steps"] == {}


def test_the_yardstick_of_an_explosion_survives_a_resume():
    whole = toy("data.huge=[5]")
    for stop in (3, 6, 9, 12):
        parts = toy("data.huge=[5]", f"train.max_steps={stop}", out="run", resume=True)
    assert parts.summary["weights_sha256"] == whole.summary["weights_sha256"]


@pytest.mark.parametrize("stop", ["train.max_bad_steps=4", "train.max_steps=2"])
def test_persistent_nans_end_the_run(stop):
    with pytest.raises(zoo.Diverged, match=r"at step \d.*fit is nan.*on sample \d.*optimizer.lr"):
        toy(f"data.poisoned={EVERY_SAMPLE}", stop, out="run")
    assert summary()["status"] == "diverged"


@pytest.mark.parametrize("saving", ["checkpoint.every_steps=1", "eval.every_steps=1", "train.max_steps=1", "seed=0"])
def test_weights_that_an_update_ruins_reach_no_checkpoint(saving):
    with pytest.raises(zoo.Diverged, match=r"at step 1: after its update, fit is \S+e\+\d+.*on sample"):
        toy("optimizer.name=sgd", "optimizer.lr=1e4", saving, out="run")
    assert Checkpoints(Path("run")).steps() == []
    assert (summary()["status"], summary()["best"]) == ("diverged", None)


def test_saving_often_changes_nothing(photos):
    often, seldom = train_tiny(photos, "checkpoint.every_steps=1"), train_tiny(photos, "eval.every_epochs=9")
    assert often.summary["weights_sha256"] == seldom.summary["weights_sha256"]


@pytest.fixture
def spoiled_photos(photos, monkeypatch):
    """A copy, of which a training and a validation file are emptied at step 5."""
    from zoo.engine.step import Step

    def spoil_then_step(step, batch, index, *rest):
        for victim in ("data/train/red/3.png", "data/val/blue/1.png") if index == 4 else ():
            Path(victim).write_bytes(b"")
        return real(step, batch, index, *rest)

    shutil.copytree(photos, "data")
    real = Step.__call__
    monkeypatch.setattr(Step, "__call__", spoil_then_step)
    return "data"


def test_files_that_go_bad_are_named_and_skipped(spoiled_photos, capsys):
    run = train_tiny(spoiled_photos, "data.augment.mixup=0")
    assert run.summary["status"] == "finished"
    assert {split: list(map(Path, names)) for split, names in run.summary["skipped_samples"].items()} == {
        "train": [Path("data/train/red/3.png").resolve()],
        "val": [Path("data/val/blue/1.png").resolve()],
    }
    assert capsys.readouterr().out.count("3.png: empty file") == 1
    assert run.summary["evaluated_samples"] == {"total": 9, "read": 8, "missed": 1}


def test_a_strict_run_stops_for_a_bad_file_and_loses_nothing(spoiled_photos, photos):
    with pytest.raises(InputError, match="png: empty file.*data.strict"):
        train_tiny(spoiled_photos, "data.strict=true", out="run")
    assert zoo.load("run").summary["steps"] > 4
    resumed = train_tiny(photos, out="run", resume=True)
    assert resumed.summary["weights_sha256"] == train_tiny(photos).summary["weights_sha256"]


def test_too_many_bad_samples_stop_the_run():
    with pytest.raises(InputError, match=r"1\d train samples became unreadable.*cut short.*data.max_skipped"):
        toy(f"data.unreadable={EVERY_SAMPLE[:12]}", out="run")
    assert summary()["checkpoint"] is not None


def test_a_batch_with_no_readable_sample_is_a_skipped_step():
    run = toy("data.unreadable=[3]", "train.batch_size=1", "train.epochs=1")
    assert (run.summary["steps"], run.summary["skipped_steps"]) == (24, {"no readable sample": 1})


def test_a_skipped_row_leaves_the_others_their_own_state():
    task = make_task(TOY)
    batch = {
        name: np.stack([array[0], array[0] * 2, array[0] * 3]) for name, array in task.synthetic_batch(1, 1).items()
    }
    whole, holed = make_step(task), make_step(task)
    for step in (whole, holed):
        step(batch, 0, 0.0)
    whole(batch, 1, 0.0)
    rows = np.array([0, 2])
    rest = {name: array[rows] for name, array in batch.items()}
    holed(rest, 1, 0.0, Share(rows, 3, 1.0, task.loss_weights(rest)))
    np.testing.assert_allclose(holed.carry["y"].numpy(), whole.carry["y"].numpy() * [[1], [0], [1]], rtol=1e-5)


@pytest.mark.parametrize(("fault", "cause"), [("lethal", "exited with status 9"), ("stalling", "no answer within 2 s")])
def test_a_sample_that_crashes_every_worker_is_named_and_skipped(fault, cause):
    settings = ["train.epochs=2", "train.batch_size=1" if fault == "stalling" else "train.batch_size=8"]
    run = toy(f"data.{fault}=[7]", "data.workers=1", f"data.timeout_s={2 if fault == 'stalling' else 60}", *settings)
    assert cause in run.summary["skipped_samples"]["train"]["sample 7"]
    assert run.summary["weights_sha256"] == toy("data.unreadable=[7]", *settings).summary["weights_sha256"]


def test_two_runs_cannot_write_one_folder():
    toy("train.max_steps=1", out="run")
    with FileLock("run/.lock"), pytest.raises(InputError, match="Another process is training in run"):
        toy(out="run", resume=True)


_FILL_THE_DISK = """
import os, shutil, sys, zoo
def train(*overrides):
    return zoo.train(sys.argv[1], overrides=["log.visualdl=true", *overrides], out="disk/run", resume=True, quiet=True)
for room_kb in (0, 4, 8, 12, 16, 24, 32, 40):
    shutil.rmtree("disk/run", ignore_errors=True)
    train("train.max_steps=3")
    with open("disk/filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage("disk").free - (room_kb << 10))
    try:
        train("checkpoint.keep=9")
    except zoo.InputError as error:
        print(error)
    os.remove("disk/filler")
    print(train().summary["weights_sha256"])
"""


def test_a_really_full_disk_leaves_the_last_good_checkpoint():
    Path("disk").mkdir()
    private = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m none disk && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this system lets no user mount a small disk")
    done = subprocess.run([*private, sys.executable, "-c", _FILL_THE_DISK, TOY], capture_output=True, timeout=200)
    lines = done.stdout.decode().splitlines()
    assert (done.returncode, b"Traceback" in done.stderr) == (0, False), done.stderr.decode()
    assert all("No space left on device" in line for line in lines[::2])
    assert lines[1::2] == [toy().summary["weights_sha256"]] * 8
