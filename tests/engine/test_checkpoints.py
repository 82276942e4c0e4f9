"""Checkpoints and pretrained weights that are damaged, foreign or of another shape."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import zoo
from readers.errors import InputError
from tests.support import TOY, make_task, train_tiny, weights_of, write_class_folders
from zoo.pretrained.loading import load_pretrained
from zoo.runs import checkpoint


def toy(*overrides, **arguments):
    return zoo.train(TOY, overrides=overrides, **arguments)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.find(b'"step": ') + 8 if path.suffix == ".json" else -20] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit, Path.unlink])
@pytest.mark.parametrize("name", ["model.safetensors", "state.safetensors", "checkpoint.json"])
def test_a_damaged_checkpoint_is_passed_over_unless_it_is_named(damage, name, capsys):
    toy("train.max_steps=6", out="run")
    newest = Path("run/checkpoints/step-00000006")
    damage(newest / name)
    with pytest.raises(InputError, match=f"step-00000006 is damaged: {name}"):
        toy(resume=newest)
    resumed = toy(out="run", resume=True)
    assert "using step-00000003 instead" in capsys.readouterr().out
    assert resumed.summary["weights_sha256"] == toy().summary["weights_sha256"]
    assert [record["step"] for record in resumed.history if "loss" in record] == list(range(1, 13))


def test_a_failed_save_leaves_the_last_good_checkpoint(monkeypatch):
    toy("train.max_steps=3", out="run")

    def full_disk(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save_file", full_disk)
        with pytest.raises(InputError, match="No space left"):
            toy(out="run", resume=True)
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["step-00000003"]
    assert toy(out="run", resume=True).summary["status"] == "finished"


def test_an_older_checkpoint_branches_into_a_new_run():
    whole = toy(out="run")
    branch = toy(resume="run/checkpoints/step-00000009/model")
    assert branch.path != whole.path
    assert branch.summary["weights_sha256"] == whole.summary["weights_sha256"]


def test_a_newer_format_is_refused():
    found = checkpoint.find(toy("train.max_steps=1", out="run").path, None, print)
    checkpoint.Checkpoints(Path("run")).amend(found.manifest.model_copy(update={"format_version": 99}))
    with pytest.raises(InputError, match="format version 99.*upgrade"):
        zoo.load("run")


@pytest.mark.parametrize(
    ("classes", "head_is_kept"), [(["red", "green", "blue"], True), (["x", "y", "z"], False), (["x", "y"], False)]
)
def test_fine_tuning_a_run_keeps_the_head_only_for_the_same_classes(photos, classes, head_is_kept, capsys):
    source = train_tiny(photos)
    data = write_class_folders(Path("new"), dict.fromkeys(classes, 5))
    tuned = train_tiny(data, f"model.pretrained={source.path}", "optimizer.lr=1e-30", "train.max_steps=1", "seed=1")
    before, after = weights_of(source.model), weights_of(tuned.model)
    np.testing.assert_array_equal(after["fc2.weight"], before["fc2.weight"])
    assert np.array_equal(after["fc.weight"], before["fc.weight"]) == head_is_kept
    assert ("differ: fc.\n" in capsys.readouterr().out) != head_is_kept


def test_evaluation_refuses_another_shape(photos):
    run = train_tiny(photos, "train.max_steps=1")
    with pytest.raises(InputError, match=r"tensors matched.*fc1.weight \[32, 32\] for \[32, 16\]"):
        zoo.load(run.path, ["model.hidden=16"]).evaluate()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("w.safetensors", lambda w: w.pop("fc1.bias"), r"53 of 54 tensors matched, with 1 missing \(fc1.bias\)"),
        ("w.safetensors", lambda w: w.update(extra=np.ones(1)), r"1 not in the model \(extra\)"),
        ("w.safetensors", lambda w: w.update({"fc1.bias": np.ones(3)}), r"fc1.bias \[3\] for \[256\]"),
        ("w.safetensors", lambda w: w["fc2.bias"].fill(np.nan), "NaN or infinite values in fc2.bias"),
        ("w.safetensors", lambda w: Path("w.safetensors").read_bytes()[:-5], "truncated or damaged"),
        ("w.safetensors", lambda w: b"<html>Sign in</html>", "a web page"),
        ("w.pdparams", lambda w: pickle.dumps(Trap()), "nothing was run"),
        ("w.pth", lambda w: pickle.dumps(Trap()), "nothing was run"),
        ("w.pdiparams", lambda w: bytes(64), "inference export"),
    ],
)
def test_unfit_weights_are_refused_and_change_nothing(name, change, message):
    task = make_task("vgg11", demo=True)
    model = task.build_model()
    before = weights_of(model)
    save_file(weights_of(task.build_model()), name)
    arrays = load_file(name)
    content = change(arrays)
    Path(name).write_bytes(content) if isinstance(content, bytes) else save_file(arrays, name)
    with pytest.raises(InputError, match=message):
        load_pretrained(task, model, name, print)
    assert all(np.array_equal(array, before[key]) for key, array in weights_of(model).items())
    assert not Path("ran").exists()


def test_bfloat16_weights_are_widened():
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file as save_torch

    task = make_task("vgg11", demo=True)
    model = task.build_model()
    halves = {key: torch.from_numpy(array).bfloat16() for key, array in weights_of(task.build_model()).items()}
    save_torch(halves, "w.safetensors")
    load_pretrained(task, model, "w.safetensors", print)
    np.testing.assert_array_equal(model.fc1.weight.numpy(), halves["fc1.weight"].float())
