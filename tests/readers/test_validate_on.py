"""`data.validate_on`, for each kind of data that has splits on disk, and for series, which are cut by time."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.support import TOY, train_tiny
from zoo.config import load_config
from zoo.data import evaluation_data, example_data, training_data
from zoo.families import task_type
from zoo.runtime.console import Console

QUIET = Console(quiet=True)
SHORT = ["device=cpu", "data.workers=0", "log.visualdl=false", "train.max_steps=1"]


def read(name, path, validate_on, *overrides):
    """The task, and its training data."""
    config = load_config(name, [f"data.validate_on={validate_on}", *overrides], path, demo=True)
    with training_data(config, QUIET) as data:
        return task_type(config.task)(config, data.description), data


def scored(task, split):
    with evaluation_data(task, split, QUIET) as data:
        return data.splits[split]


def prints(data):
    return {name: split.fingerprint for name, split in data.splits.items()}


def rename_val_to_test(folder):
    if (annotations := folder / "annotations.json").exists():
        annotations.write_text(annotations.read_text().replace('"validation"', '"testing"'))
    for path in folder.glob("*test.*"):
        path.unlink()
    for path in sorted(folder.rglob("*val*"), reverse=True):
        path.rename(path.with_name(path.name.replace("valid", "val").replace("val", "test")))


@pytest.mark.parametrize("name", ["small/deeplabv3p", "mask_rcnn", "ctcn", "small/transformer", "lstm_ptb"])
def test_all_of_train_trains_and_the_test_split_stands_in_for_val(name):
    folder = zoo.sample(name, "data")
    usual = prints(read(name, folder, "val")[1])
    rename_val_to_test(folder)
    task, data = read(name, folder, "test")
    assert prints(data) == usual
    assert sum("scored on the test split" in line for line in data.lines()) == 1
    assert scored(task, "val").fingerprint == usual["val"]
    task, data = read(name, folder, "none")
    assert prints(data) == {"train": usual["train"]}
    assert scored(task, "test").fingerprint == usual["val"]
    with example_data(task, QUIET) as dataset:
        assert len(dataset) == len(data.splits["train"].dataset)


@pytest.mark.parametrize("name", ["small/deeplabv3p", "mask_rcnn", "ctcn", "small/transformer", "lstm_ptb"])
def test_data_without_a_test_split_is_refused(name):
    folder = zoo.sample(name, "data")
    for path in folder.glob("*test.*"):
        path.unlink()
    with pytest.raises(zoo.InputError, match=r"has no test split, but data\.validate_on is test"):
        read(name, folder, "test")


def test_images_that_all_trained_are_not_scored_as_validation(photos):
    run = train_tiny(photos / "train", "train.max_steps=1", "data.validate_on=none", quiet=True)
    with pytest.raises(zoo.InputError, match="has no split"):
        run.evaluate()
    assert run.evaluate(split="train")["samples"] == 30


def test_a_lone_corpus_that_trained_whole_is_no_validation_split():
    Path("pairs.tsv").write_text("".join(f"the cat {n} sat\tdie Katze {n} sass\n" for n in range(30)))
    task, data = read("small/transformer", "pairs.tsv", "none")
    assert len(data.splits["train"].dataset) == len(scored(task, "train").dataset) == 30
    with pytest.raises(zoo.InputError, match=r"no split val.* This run had no validation split"):
        scored(task, "val")


def test_a_run_without_validation_is_never_scored_on_its_training_data_by_accident():
    Path("text.txt").write_text("the cat sat on the mat\n" * 60)
    settings = [*SHORT, "data.validate_on=none", "model.hidden=8", "eval.score=loss"]
    run = zoo.train("lstm_ptb", "text.txt", settings, out="run", quiet=True)
    assert (run.metrics, run.summary["best"], run.summary["data"]["splits"]["train"]["tokens"]) == ({}, None, 420)
    with pytest.raises(zoo.InputError, match="has no split val, and the run trained on all of it"):
        run.evaluate()
    assert run.evaluate(split="train")["tokens"] == 420
    Path("other.txt").write_text("the mat sat\n")
    assert run.evaluate("other.txt")["tokens"] == 4
    assert zoo.report(run, quiet=True).is_file()


def test_a_tables_validation_rows_train_and_its_test_rows_stay():
    Path("t.csv").write_text("value\n" + "".join(f"{np.sin(n):.3f}\n" for n in range(100)))
    small = ["data.window=4", "data.horizon=1"]
    test = scored(read("lstm_series", "t.csv", "val", *small)[0], "test").fingerprint
    task, data = read("lstm_series", "t.csv", "test", *small)
    assert (len(data.splits["train"].dataset), prints(data)["val"]) == (81, test)
    assert scored(task, "val").fingerprint == test
    task, data = read("lstm_series", "t.csv", "none", *small)
    assert ([len(split.dataset) for split in data.splits.values()], scored(task, "test").fingerprint) == ([81], test)
    with pytest.raises(zoo.InputError, match="no rows were held out"):
        scored(task, "val")
    assert len(read("lstm_series", "t.csv", "none", *small, "data.test_fraction=0")[1].splits["train"].dataset) == 96
    with pytest.raises(zoo.InputError, match=r"raise data\.test_fraction"):
        read("lstm_series", "t.csv", "test", "data.test_fraction=0")


@pytest.mark.parametrize(
    ("validate_on", "test_fraction", "sizes"),
    [("val", 0.15, [70, 15]), ("test", 0.15, [85, 15]), ("none", 0.15, [85]), ("none", 0, [100])],
)
def test_arrays_are_cut_likewise(validate_on, test_fraction, sizes):
    rng = np.random.default_rng(0)
    np.savez("a.npz", X=rng.normal(size=(100, 4, 1)), Y=rng.normal(size=100))
    _, data = read("lstm_series", "a.npz", validate_on, f"data.test_fraction={test_fraction}", "data.horizon=1")
    assert [len(split.dataset) for split in data.splits.values()] == sizes


def test_a_task_of_ones_own_need_not_know_of_the_setting():
    asked = "task=tests.engine.losses:WithTestSplit"
    assert prints(read(TOY, None, "test", asked)[1]) == {"train": "a", "val": "test"}
    assert prints(read(TOY, None, "none", asked)[1]) == {"train": "a"}
