"""Files that are lost or replaced after a run has checked them, in every task that reads a file for each sample."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import at_step, tiny_config, train_tiny, write_class_folders, write_image
from zoo.cli import main
from zoo.config import load_config
from zoo.families import task_type

QUICK = ["device=cpu", "data.workers=0", "log.visualdl=false", "train.batch_size=4", "eval.every_epochs=99"]
FAMILIES = {"deeplabv3p": "masks/train/*", "mask_rcnn": "images/train/*", "ctcn": "features/*"}


def replace_content(path):
    """With other values of the same shape."""
    if path.suffix == ".npy":
        np.save(path, np.load(path)[::-1])
    else:
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path)


def write_list(root):
    for split in ("train", "val"):
        lines = [f"{path.relative_to(root)} {path.parent.name}\n" for path in sorted(root.glob(f"{split}/*/*"))]
        (root / f"{split}.txt").write_text("".join(lines))


FAULTS = {"deleted": Path.unlink, "emptied": lambda path: path.write_bytes(b""), "replaced": replace_content}


@pytest.mark.parametrize(
    ("layout", "fault"), [*(("folders", fault) for fault in FAULTS), ("lists", "deleted"), ("held out", "deleted")]
)
def test_a_run_resumes_without_a_lost_file_as_if_it_had_not_stopped(photos, layout, fault, monkeypatch):
    def copy(name):
        root = shutil.copytree(photos / "train" if layout == "held out" else photos, Path(name).absolute())
        if layout == "lists":
            write_list(root)
        config = load_config(tiny_config(), None, root)
        return root, Path(task_type(config.task).read(config, root, None).splits["train"].dataset.name(3))

    runs = []
    for name, stop in (("whole", 99), ("parts", 8)):
        root, victim = copy(f"{name} data")
        with monkeypatch.context() as patch:
            at_step(patch, 2, lambda victim=victim: FAULTS[fault](victim))
            runs.append(train_tiny(root, f"train.max_steps={stop}", out=name))
    resumed = train_tiny(root, out="parts", resume=True)
    assert list(resumed.summary["skipped_samples"]["train"]) == [str(victim)]
    assert resumed.summary["weights_sha256"] == runs[0].summary["weights_sha256"]
    assert resumed.evaluate()["metrics"] == resumed.metrics
    assert "repeating it gives other weights" in Path("parts/report.html").read_text()


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_notices_a_replaced_file_and_resumes_without_a_lost_one(name, monkeypatch):
    root = zoo.sample(name, "data")
    demo = load_config(name, [*QUICK, "train.epochs=1"], demo=True).model_dump(mode="json")
    config = load_config(name, demo, root)
    task = task_type(config.task)(config, (data := task_type(config.task).read(config, root, None)).description)
    dataset = data.splits["train"].dataset
    sample = Path(dataset.name(task.order(dataset, training=True).indices(0, 2)[0]))
    victim = next(path for path in root.glob(FAMILIES[name]) if path.stem == sample.stem)
    monkeypatch.setattr("zoo.engine.evaluate.Predictor._own_steps", lambda self, count: range(1))

    def train(**settings):
        return zoo.train(name, root, demo | {"train.max_steps": 3} | settings, out="run", resume=True, quiet=True)

    at_step(monkeypatch, 0, lambda: replace_content(victim))
    with pytest.raises(zoo.InputError, match=rf"{victim.name}: changed since the run checked it.*data.strict"):
        train(**{"data.strict": True})
    assert zoo.load("run").summary["steps"] == 2
    victim.unlink()
    resumed = train().summary
    assert (resumed["status"], list(resumed["skipped_samples"]["train"])) == ("finished", [str(sample.absolute())])


def test_a_strict_run_notices_other_content_but_not_a_touch(photos, monkeypatch):
    victim = shutil.copytree(photos, Path("data")) / "train/red/3.png"
    with monkeypatch.context() as patch, pytest.raises(zoo.InputError, match="3.png: changed since.*data.strict"):
        at_step(patch, 1, lambda: [path.touch() for path in Path("data").rglob("*.png")])
        at_step(patch, 4, lambda: write_image(victim, 99))
        train_tiny("data", "data.strict=true", out="run")
    assert zoo.load("run").summary["steps"] > 4
    shutil.copy(photos / "train/red/3.png", victim)
    resumed = train_tiny("data", "data.strict=true", out="run", resume=True)
    assert resumed.summary["weights_sha256"] == train_tiny(photos).summary["weights_sha256"]


def test_the_advice_to_raise_the_limit_works():
    root = write_class_folders(Path("data"), {"a": 20, "b": 20, "c": 5})
    train_tiny(root, "train.max_steps=1", out="run")
    shutil.rmtree(root / "c")
    for path in sorted(root.glob("a/*"))[:12]:
        path.unlink()
    with pytest.raises(zoo.InputError, match=r"1\d train samples became unreadable.*raise data.max_skipped from 0.05"):
        train_tiny(root, out="run", resume=True)
    with pytest.raises(zoo.InputError, match="missing file. data.strict allows no skipped data"):
        train_tiny(root, "data.max_skipped=0.6", "data.strict=true", out="run", resume=True)
    moved = root.rename("moved")
    summary = train_tiny(moved, "data.max_skipped=0.6", out="run", resume=True).summary
    assert summary["status"] == "finished" and sum(map(len, summary["skipped_samples"].values())) == 17
    assert zoo.load("run").evaluate()["evaluated_samples"] == summary["evaluated_samples"]
    assert summary["evaluated_samples"]["total"] == 9 > summary["evaluated_samples"]["read"]


def test_a_renamed_file_is_no_loss_and_a_new_one_is_refused(photos):
    root = shutil.copytree(photos, Path("data"))
    train_tiny(root, "train.max_steps=1", out="run")
    (root / "train/red/9.png").rename(root / "train/red/99.png")
    assert train_tiny(root, "train.max_steps=2", out="run", resume=True).summary["skipped_samples"] == {}
    (root / "train/red/1.png").unlink()
    write_image(root / "train/red/new.png")
    with pytest.raises(zoo.InputError, match="train data differs.*gone or unusable: .*1.png.*; new: .*new.png"):
        train_tiny(root, out="run", resume=True)


def test_two_ranks_resume_without_a_lost_file(photos):
    root = shutil.copytree(photos, Path("data"))
    train_tiny(root, "train.max_steps=1", out="run")
    (root / "train/red/3.png").unlink()
    summary = train_tiny(root, "train.epochs=2", out="run", resume=True, nproc=2, quiet=True).summary
    assert (summary["status"], len(summary["skipped_samples"]["train"])) == ("finished", 1)


@pytest.mark.parametrize("in_a_file", [True, False])
def test_running_out_of_memory_in_a_check_is_a_sentence(photos, in_a_file, monkeypatch, capsys):
    target = "readers.images.decode.ImageDecoder.decode" if in_a_file else "readers.classification.read.find_layout"
    monkeypatch.setattr(target, lambda *arguments: np.empty(1 << 50))
    assert main(["check", "-c", "vgg16", "--data", str(photos)]) == 2
    place = photos / "train/blue/0.png" if in_a_file else photos
    assert capsys.readouterr().err.startswith(f"{place}: memory ran out while it was checked; free some memory")
