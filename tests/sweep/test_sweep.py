"""`zoo sweep`, against single runs of `train`."""

import gc
import json
import shlex
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.support import TOY, at_step, command, tiny_config, wait_until, write_class_folders, write_image
from zoo.cli import main
from zoo.engine.step import Step
from zoo.training.grid import combinations, folder_name

SHORT = {"train.epochs": 1}
TEXT = st.text(st.sampled_from("ab ,[]{}:'\"\\=/猫"), max_size=6)
VALUE = st.recursive(st.none() | st.booleans() | st.integers(-99, 99) | TEXT, lambda inner: st.lists(inner, max_size=3))


def sweep(*arguments):
    return main(["sweep", "-c", str(TOY), "--out", "grid", "-o", "train.epochs=1", *arguments])


def hashes(folder="grid"):
    summaries = Path(folder).glob("*/summary.json")
    return {path.parent.name: json.loads(path.read_bytes())["weights_sha256"] for path in summaries}


def written(folder="grid"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("*/**/*") if path.is_file()}


@given(st.lists(VALUE, min_size=1, max_size=4), st.sampled_from([",", ", "]))
def test_any_values_can_be_listed(values, comma):
    text = comma.join(json.dumps(value, ensure_ascii=False) for value in values)
    assert combinations([f"key={text}"], {}, 1) == [{"key": value} for value in values]


def test_plain_values_mean_what_they_do_to_an_override():
    found = combinations(["a=1e-3,off,pkg.mod:Class,it's,'x,y',*.bias"], {}, 1)
    assert [one["a"] for one in found] == [0.001, "off", "pkg.mod:Class", "it's", "x,y", "*.bias"]


@given(st.dictionaries(st.text(max_size=40), VALUE | st.text(max_size=300), max_size=6))
def test_a_folders_name_is_short_and_needs_no_quotes(values):
    name = folder_name(values | {"seed": 7})
    assert shlex.quote(name) == name == Path(name).name
    assert name.endswith("seed=7")
    assert len(name) <= 120


def test_each_run_is_that_of_train_and_more_can_be_added(capsys):
    assert sweep("--over", "optimizer.lr=0.01,1e-3", "optimizer.betas=[0.5,0.9]", "--json") == 0
    assert [run["settings"] for run in json.loads(capsys.readouterr().out)["runs"]] == [
        {"optimizer.lr": 0.001},
        {"optimizer.lr": 0.01},
    ]
    before = written()
    respelt = ["optimizer.betas=[.5, .9]", "optimizer.lr=0.001,0.010,0.01", "train.batch_size=8"]
    assert sweep("--seeds", "2", "--over", *respelt, "-o", "log.every_steps=2") == 0
    assert before.items() < written().items()
    assert len(hashes()) == 4
    alone = zoo.train(TOY, None, SHORT | {"optimizer.lr": 0.001, "optimizer.betas": [0.5, 0.9], "seed": 1}, quiet=True)
    name = "optimizer.betas=0.5-0.9_optimizer.lr=0.001_train.batch_size=8_seed=1"
    assert hashes()[name] == alone.summary["weights_sha256"]
    assert len(set(hashes().values())) == 4
    assert capsys.readouterr().out.count("2 seeds") == 2
    assert Path("grid/compare.html").is_file()


def test_values_with_one_name_get_folders_of_their_own():
    zoo.sweep(TOY, None, SHORT, out="grid", over={"model.pretrained_needed": ["a/b", "A:B"]}, quiet=True)
    assert set(hashes()) == {"model.pretrained_needed=a-b_seed=0", "model.pretrained_needed=A-B_seed=0_2"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--over", "optimizer.lr=0.1,-1"], "With optimizer.lr=-1: "),
        (["--over", "optimizer.lrr=0.1"], "optimizer.lr?"),
        (["--over", "train.recompute=false,true", "train.to_static=false,true"], "cannot be combined"),
        (["--over", "optimizer.lr=0.1,"], "expected key=a,b"),
        (["--over", "optimizer.lr"], "expected key=a,b"),
        (["--over", "optimizer.betas=[0.1,0.2"], "not valid YAML"),
        (["--over", "seed=1", "seed=2"], "twice"),
        (["--over", "train.epochs=1,2"], "keep one"),
        (["--over", "seed=1,2", "--seeds", "2"], "keep one"),
        (["--over", "model.pretrained=absent.pth"], "absent.pth does not exist"),
        (["--seeds", "0"], "1 or more"),
        (["--seeds", "99999999999"], "the most is"),
        (["--nproc", "0"], "--nproc is 0"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(arguments, message, capsys):
    assert sweep(*arguments) == 2
    assert message in capsys.readouterr().err
    assert not Path("grid").exists()


def test_another_recipe_another_sweep_and_other_files_are_refused(capsys):
    assert sweep("--over", "optimizer.lr=0.01") == 0
    before = written()
    assert sweep("--over", "optimizer.lr=0.02", "-o", "optimizer.weight_decay=0.1") == 2
    assert "optimizer.weight_decay was 0.0, now 0.1" in capsys.readouterr().err
    with FileLock("grid/.lock"):
        assert sweep("--over", "optimizer.lr=0.02") == 2
    assert "Another sweep" in capsys.readouterr().err
    assert written() == before
    Path("grid/sweep.json").write_text("[")
    assert sweep() == 2
    Path("grid/sweep.json").unlink()
    assert sweep() == 2
    assert [line.split()[1:4] for line in capsys.readouterr().err.splitlines()] == [
        ["is", "damaged;", "restore"],
        ["is", "not", "empty"],
    ]


def test_data_is_checked_first_and_may_move_but_not_change(tmp_path):
    def run(data, **arguments):
        return zoo.sweep(tiny_config(), data, {"train.max_steps": 1}, out="grid", quiet=True, **arguments)

    write_class_folders(tmp_path / "photos", {"a": 5, "b": 5})
    with pytest.raises(zoo.InputError, match=r"With data\.path=nowhere"):
        run(None, over={"data.path": ["photos", "nowhere"]})
    assert not Path("grid").exists()
    run("photos")
    Path("photos").rename("moved")
    assert len(run("moved")["runs"]) == 1
    write_image("moved/a/0.png", seed=99)
    with pytest.raises(zoo.InputError, match="other data"):
        run("moved", seeds=2)


def test_a_diverged_run_is_recorded_and_no_model_outlives_its_run(monkeypatch, capsys):
    real, models, alive = Step.__init__, [], []

    def init(self, task, model, *rest):
        alive.append(sum(earlier() is not None for earlier in models))
        models.append(weakref.ref(model))
        real(self, task, model, *rest)

    monkeypatch.setattr(Step, "__init__", init)
    assert sweep("--over", "optimizer.lr=1e30") == 3
    gc.disable()
    try:
        result = zoo.sweep(TOY, None, SHORT, out="grid", over={"optimizer.lr": [1e30, 1e29, 0.1, 0.01]})
    finally:
        gc.enable()
    assert alive == [0] * 4
    assert [run["status"] for run in result["runs"]] == ["finished", "finished", "diverged", "diverged"]
    assert "Diverged" in result["runs"][-1]["cause"]
    assert "(diverged earlier)" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_whole_sweep(monkeypatch, capsys):
    at_step(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGINT))
    assert sweep("--seeds", "2") == 130
    assert "same command again" in capsys.readouterr().err
    assert list(hashes()) == ["seed=0"]


def test_a_killed_sweep_goes_on_to_the_same_weights(capsys):
    arguments = ["-c", str(TOY), "--seeds", "3", "-o", "train.epochs=12", "eval.every_epochs=2", "--out"]
    with subprocess.Popen(command("sweep", *arguments, "killed"), stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: any(Path("killed/seed=1/checkpoints").glob("step-*")))
        process.kill()
    first = {path: time for path, time in written("killed").items() if "seed=0" in path.parts}
    assert main(["sweep", *arguments, "killed"]) == 0
    assert "Resuming from step" in capsys.readouterr().out
    assert first.items() < written("killed").items()
    for seed in (1, 2):
        whole = zoo.train(TOY, None, {"train.epochs": 12, "eval.every_epochs": 12, "seed": seed}, quiet=True)
        assert hashes("killed")[f"seed={seed}"] == whole.summary["weights_sha256"]


@pytest.mark.skipif(sys.platform != "linux", reason="ranks need Linux")
def test_ranks_share_each_run():
    assert sweep("--nproc", "2") == 0
    assert zoo.load("grid/seed=0").summary["ranks"] == 2


def test_runs_with_another_score_or_without_validation(capsys):
    assert sweep("--over", "eval.score=mae,loss", "data.validate_on=val,none", "--json") == 0
    printed = capsys.readouterr()
    means = [set(group["mean"]) & {"best mae", "best loss"} for group in json.loads(printed.out)["groups"]]
    assert means == [set(), {"best loss"}, set(), {"best mae"}]
    assert "training loss" in printed.err
    assert "Without validation" in printed.err


def test_settings_come_with_the_weights_unless_they_are_swept(photos):
    short = {"train.max_steps": 1}
    first = zoo.train(tiny_config(), photos, short | {"data.mean": [0.25] * 3, "data.std": [0.5] * 3}, quiet=True)
    settings = short | {"model.pretrained": first.path}
    for seeds in (1, 2):
        over = {"data.std": [[0.125] * 3]}
        runs = zoo.sweep(tiny_config(), photos, settings, out="grid", over=over, seeds=seeds, quiet=True)["runs"]
    data = zoo.load(runs[1]["path"]).config.data
    assert (list(data.mean), list(data.std)) == ([0.25] * 3, [0.125] * 3)
