"""Exporting a user's own code, what is refused, and what a refusal leaves behind."""

import json
import shutil
import sys
from pathlib import Path

import paddle
import pytest

import zoo
from tests.export.support import DATA, STORED, converting_here, need_onnx
from tests.scores import without_loss
from tests.support import TOY
from zoo.cli import main
from zoo.errors import SetupError
from zoo.runtime import compat

ONE_STEP = {
    "data": {"image_size": 32, "workers": 0},
    "train": {"max_steps": 1, "batch_size": 4},
    "optimizer.lr": 1e-4,
    "log.visualdl": False,
}


def own_run(name, out="run"):
    task = "tests.engine.toy:Toy" if name == "Toy" else f"tests.export.own:{name}"
    return zoo.train(TOY, overrides={"task": task, "train.max_steps": 1}, out=out, quiet=True)


def test_a_task_of_your_own_exports_with_its_state():
    run = own_run("Toy")
    Path("out").mkdir()
    report = run.export("out")
    assert list(report["graphs"]["infer"]["inputs"]) == ["x", "state_y"]
    assert zoo.load("out").evaluate()["metrics"] == pytest.approx(without_loss(run.metrics))
    with pytest.raises(zoo.InputError, match="-o model.recurrent: .* has the value True built in"):
        zoo.load("out", ["model.recurrent=false"]).predict(1)


def test_a_classifier_of_your_own_needs_no_code_once_exported(photos, monkeypatch, capfd):
    shutil.copy(Path(__file__).with_name("own.py"), "my_nets.py")
    settings = {**ONE_STEP, "model.name": "my_nets:Flat"}
    monkeypatch.setattr(sys, "path", sys.path[:])
    expected = zoo.train("resnet18", photos, settings, out="run", quiet=True).predict(photos / "val" / "red")
    capfd.readouterr()
    assert main(["export", "run", "--out", "out", "--json"]) == 0
    report = json.loads(capfd.readouterr().out)
    assert report["check"]["samples"] == 8
    assert report["file_bytes"] == {file.name: file.stat().st_size for file in Path("out").iterdir()}
    shutil.rmtree("run")
    Path("my_nets.py").unlink()
    del sys.modules["my_nets"]
    assert main(["predict", "out", str(photos / "val" / "red"), "--out", "pictures", "--json"]) == 0
    found = json.loads(capfd.readouterr().out)["predictions"]
    assert [one["score"] for one in found] == pytest.approx([one["score"] for one in expected], abs=1e-5)
    assert main(["eval", "out"]) == 0
    assert "Step 1 on val: top1" in capfd.readouterr().out
    assert "my_nets" not in sys.modules


def test_the_wrong_roi_align_of_onnx_is_refused(monkeypatch):
    converting_here(monkeypatch)
    run = own_run("Regions")
    assert run.export("paddle")["check"]["largest_difference"] < 1e-5
    with pytest.raises(zoo.InputError, match=r"rejected.*at batch 3, its `y` differs .*; use --format paddle"):
        run.export("new/onnx", "onnx")
    assert not Path("new").exists()
    Path("mine").mkdir()
    with pytest.raises(zoo.InputError, match="at batch 3, its `y` differs"):  # with one sample, too
        run.export("mine", "onnx", inputs=[0])
    assert list(Path("mine").iterdir()) == []


def test_what_the_converter_gets_wrong_is_repaired(photos):
    need_onnx()
    run = zoo.train("resnet18", photos, {**ONE_STEP, "model.name": "tests.export.own:Awkward"}, quiet=True)
    assert run.export("out", "onnx")["check"]["largest_difference"] < 1e-4


@pytest.mark.parametrize("form", ["paddle", "onnx"])
def test_the_gpu_builds_own_linear_operator_stays_out(form, monkeypatch):
    flag = "FLAGS_use_legacy_linear"
    if flag not in paddle.base.framework._global_flags():
        pytest.skip("only Paddle 3.3.1 and later have `linear_v2`")
    if form == "onnx":
        converting_here(monkeypatch)
    run = own_run("Toy")
    monkeypatch.setattr(paddle, "is_compiled_with_cuda", lambda: sys._getframe(1).f_code.co_name == "linear")
    spec = paddle.static.InputSpec([2, 4])
    paddle.jit.save(paddle.jit.to_static(paddle.nn.Linear(4, 3), [spec], full_graph=True), "plain")
    assert b"linear_v2" in Path("plain.json").read_bytes()
    assert run.export("out", form)["check"]["largest_difference"] < 1e-5
    assert not any(b"linear_v2" in file.read_bytes() for file in Path("out").iterdir())
    assert paddle.get_flags(flag) == {flag: False}


def test_a_fault_around_the_conversion_is_not_blamed_on_the_model(monkeypatch):
    def moved():
        raise ImportError("Paddle has moved it")

    monkeypatch.setattr(compat, "conversion_records", moved)
    with pytest.raises(ImportError, match="Paddle has moved it"):
        own_run("Toy").export("out")


def test_the_converter_may_abort():
    need_onnx()
    with pytest.raises(zoo.InputError, match=r"cannot convert this model \(an operator is not supported\); use"):
        own_run("Suppresses").export("out", "onnx")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("CountsRows", "at batch 1, its `y` differs from the trained model's by 1 "),
        ("StartsFromOne", "start any inputs.carry from zeros"),
        ("ReadsValues", r"cannot turn `infer` into a graph at .*own.py, line \d+ \(.*Error: .*\); do not use"),
        ("Bypasses", "uses the model outside the methods that are exported"),
    ],
)
def test_code_that_no_graph_can_hold_is_refused(name, message):
    run = own_run(name)
    with pytest.raises(zoo.InputError, match=message):
        run.export("out")
    assert not Path("out").exists()
    assert not any(compat.conversion_records())
    assert run.evaluate()["metrics"] == pytest.approx(run.metrics)


def test_nothing_of_the_users_is_replaced(exported):
    Path("folder").mkdir()
    for file in ("file", "folder/infer.json"):
        Path(file).write_text("mine")
    Path("link").symlink_to("nowhere")
    for out in ("file", "folder", "link", "file/below", "", exported("series"), STORED / "series"):
        with pytest.raises(zoo.InputError, match="choose a new or empty folder|Could not write|--out is empty"):
            zoo.export(STORED / "series", out)
    assert [path.read_text() for path in (Path("file"), *Path("folder").iterdir())] == ["mine", "mine"]


def test_an_interrupted_export_leaves_nothing_and_a_killed_one_does_not_block(monkeypatch):
    from zoo.exporting import write

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(write, "check", interrupt)
        assert main(["export", str(STORED / "series"), "--out", "a/b"]) == 130
    assert not Path("a").exists()
    Path("a/.export-partial-1").mkdir(parents=True)
    assert main(["export", str(STORED / "series"), "--out", "a"]) == 0


def test_without_the_data_it_asks_for_samples(capfd):
    assert main(["export", str(STORED / "language"), "--out", "out"]) == 2
    assert "/srv/text does not exist, and an export is always compared" in capfd.readouterr().err
    assert not Path("out").exists()
    assert main(["export", str(STORED / "language"), "--out", "out", "--inputs", "one two"]) == 0
    assert "on 1 of the real samples" in capfd.readouterr().out


def test_an_export_says_what_it_cannot_do(exported):
    folder = exported("classification")
    with pytest.raises(zoo.InputError, match="is an export"):
        zoo.report(folder)
    loaded = zoo.load(folder / "export.json")
    for attempt in (lambda: loaded.model, loaded.plot, lambda: zoo.export(folder, "again")):
        with pytest.raises(zoo.InputError, match="is an export, which holds no"):
            attempt()
    with pytest.raises(zoo.InputError, match="holds no other checkpoints"):
        zoo.load(folder, checkpoint="best")
    for override in ("data.mean=[0,0,0]", "data.image_size=64", "model.dropout=0.3"):
        with pytest.raises(zoo.InputError, match="built in; export the run again with this override"):
            zoo.load(folder, [override]).predict(DATA["classification"] / "val")
    with pytest.raises(zoo.InputError, match="expected paddle or onnx"):
        zoo.export(STORED / "series", "out", "tflite")


def test_damage_and_other_versions_get_one_sentence(exported):
    from zoo.exporting.manifest import Export
    from zoo.runs.storage import file_sha256

    for number, file in enumerate(sorted(set(exported("series").iterdir()) - {exported("series") / "README.md"})):
        copy = shutil.copytree(exported("series"), Path(f"cut{number}"))
        (copy / file.name).write_bytes(file.read_bytes()[:-5])
        with pytest.raises(zoo.InputError, match=f"is damaged: {file.name} .*; copy or export it again"):
            zoo.load(copy)
    export = Export.open(shutil.copytree(exported("series"), Path("later")))
    program = export.folder / export.manifest.graphs["infer"].files[0]
    program.write_bytes(program.read_bytes().replace(b"transpose", b"new_thing"))
    export.manifest.files[program.name], export.manifest.versions["paddle"] = file_sha256(program), "4.0.0"
    export.save()
    with pytest.raises(zoo.InputError, match=r"^[^\n]*exported with Paddle 4.0.0, and Paddle .* cannot run[^\n]*$"):
        zoo.load("later").evaluate()
    export.manifest.format_version += 1
    export.save()
    with pytest.raises(zoo.InputError, match="has format version 2, and this paddle-zoo reads up to 1; upgrade"):
        zoo.load("later")


def test_a_missing_onnx_package_names_the_extra(monkeypatch):
    need_onnx()
    monkeypatch.setitem(sys.modules, "paddle2onnx", None)
    with pytest.raises(SetupError, match=r"Exporting to ONNX needs paddle2onnx, .*pip install \"\.\[onnx\]\""):
        zoo.export(STORED / "series", "out", "onnx")
