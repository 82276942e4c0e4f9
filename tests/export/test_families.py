"""Every family's export against its run, through all that `predict` and `eval` do."""

import json
import pickletools
import re
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.export.support import DATA, SHORTER, STORED, need_onnx
from tests.support import ROOT, write_image
from zoo.cv.detection.agreement import difference
from zoo.cv.detection.mask_rcnn import MaskRCNNArchitecture
from zoo.families import TASKS, task_type
from zoo.graphs import Graph

CASES = [(task, form) for task in TASKS for form in ("paddle", "onnx")]


def inputs_of(task):
    rng = np.random.default_rng(0)
    if task in ("language", "translation"):
        return ["one two three", "the dog sees a small red bird", "five"]
    if task in ("text_classification", "pretraining"):
        return ["The film is [MASK].", "To me the old [MASK] was not good at all.", "[MASK]"]
    if task == "matching":
        return [("red shoes", "shoes in red"), ("a lamp", "the old oak table for sale")]
    if task == "series":
        zoo.sample("lstm_series", "sample")
        return ["sample"]
    if task == "localisation":
        return [rng.standard_normal((rows, 16), np.float32) for rows in (40, 90)]
    return [rng.integers(256, size=(*size, 3), dtype=np.uint8) for size in ((41, 77), (90, 50), (33, 33))]


def leaves(value):
    if isinstance(value, dict):
        return [leaf for key, item in value.items() for leaf in (key, *leaves(item))]
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


@pytest.mark.parametrize(("task", "form"), CASES)
def test_an_export_predicts_like_its_run_without_the_model(task, form, exported, monkeypatch):
    inputs, folder = inputs_of(task), exported(task, form)
    expected = zoo.load(STORED / task, SHORTER.get(task), quiet=True).predict(inputs)
    monkeypatch.setattr(task_type(task), "build_model", None)
    found = zoo.load(folder, quiet=True).predict(inputs)
    assert all(report.get("detections", True) for report in expected)
    if task == "localisation":  # an untrained model's scores nearly tie, and rounding reorders the many low ones
        expected, found = ([report["detections"][:3] for report in side] for side in (expected, found))
    slack = 3e-3 if task == "segmentation" else 1e-4  # likewise a few pixels' classes
    close = [pytest.approx(x, rel=1e-3, abs=slack) if isinstance(x, float) else x for x in leaves(expected)]
    assert leaves(found) == close


@pytest.mark.parametrize("task", ["language", "series"])
def test_an_export_scores_like_its_run(task, exported):
    stored = json.loads((STORED / task / "summary.json").read_text())["metrics"]
    loaded = zoo.load(exported(task), ["train.micro_batch_size=3"], quiet=True)
    assert loaded.evaluate(DATA.get(task))["metrics"] == pytest.approx(stored, rel=1e-4)
    assert loaded.metrics == stored


@pytest.mark.parametrize("task", TASKS)
def test_an_export_holds_no_pickle_and_no_code_and_was_checked_at_other_sizes(task, exported):
    manifest = json.loads((exported(task) / "export.json").read_text())
    assert {file.name for file in exported(task).iterdir()} == {"export.json", "README.md", *manifest["files"]}
    for file in exported(task).iterdir():
        assert b"forward" not in file.read_bytes() or file.name.endswith((".model", "tokens.json", "tokenizer.json"))
        with pytest.raises(ValueError):
            list(pickletools.genops(file.read_bytes()))
    for sizes in manifest["check"]["sizes"].values():
        assert sizes["batch"] == [1, 3]
        assert all(low < high for low, high in sizes.values())


def test_a_graph_with_a_known_obstacle_refuses_onnx(monkeypatch, tmp_path):
    graphs = {"detect": Graph({}, onnx_obstacle="paddle2onnx lacks an operator")}
    monkeypatch.setattr(MaskRCNNArchitecture, "graphs", lambda self: graphs)
    with pytest.raises(
        zoo.InputError, match="cannot be exported to ONNX, since paddle2onnx lacks .*; use --format paddle"
    ):
        zoo.export(STORED / "detection", "out", "onnx")
    assert not (tmp_path / "out").exists()


def test_detection_takes_a_new_least_score(exported):
    image = inputs_of("detection")[0]
    scores = [one["score"] for one in zoo.load(exported("detection")).predict(image)[0]["detections"]]
    fewer = zoo.load(exported("detection"), {"detect.min_score": (scores[2] + scores[3]) / 2}).predict(image)
    assert [one["score"] for one in fewer[0]["detections"]] == scores[:3]


def test_detections_agree_in_any_order_but_not_when_changed():
    rng = np.random.default_rng(0)
    ours = {
        "boxes": rng.uniform(0, 500, (1, 40, 4)),
        "labels": rng.integers(3, size=(1, 40)),
        "scores": np.linspace(0.9, 0.1, 40)[None],
        "masks": rng.random((1, 40, 2, 2)),
    }

    def worst(**changed):
        return max(difference(ours, {**ours, **changed}).values())

    def moved(count):
        return ours["boxes"] + 100 * (np.arange(40) < count)[:, None]

    assert worst(**{name: values[:, ::-1] for name, values in ours.items()}) == 0
    assert worst(boxes=moved(2)) == 0
    assert worst(boxes=moved(3)) == pytest.approx(3 / 40)
    assert worst(boxes=ours["boxes"] + 1) == pytest.approx(1 / ours["boxes"].max())
    assert worst(scores=ours["scores"] * 0.9) == pytest.approx(0.09)
    assert worst(masks=ours["masks"] + 0.2) == pytest.approx(0.2)
    assert worst(labels=ours["labels"] + 1) > 0.9
    assert worst(scores=ours["scores"] * 0) > 0.5
    assert worst(masks=ours["masks"] * np.nan) == np.inf


@pytest.mark.parametrize("name", ["paddle-2.6", "paddle-3.3", "onnx"])
def test_stored_exports_score_as_they_did_or_say_why_not(name):
    """Never regenerate them: a new format version gets a new folder."""
    from zoo.runtime.compat import IS_PADDLE_2

    loaded = zoo.load(ROOT / "tests" / "formats" / "exports" / "1" / name, quiet=True)
    if name == "onnx":
        need_onnx()
    if name == "paddle-3.3" and IS_PADDLE_2:
        with pytest.raises(zoo.InputError, match=r"exported with Paddle 3.3.1, and Paddle 2.* cannot run"):
            loaded.evaluate()
    else:
        assert loaded.evaluate()["metrics"] == pytest.approx(loaded.metrics, rel=1e-4)


def run_snippet(heading, folder, replaced=("", "")):
    page = (ROOT / "docs/guides/export.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page[page.index(f"### {heading}") :], re.DOTALL)[1]
    assert not re.search(r"(import|from) (zoo|readers)", code) and replaced[0] in code
    if not Path("exported").exists():
        Path("exported").symlink_to(folder)
    names = {}
    exec(code.replace(*replaced), names)
    return names


@pytest.mark.parametrize("image_size", [32, [24, 40]])
def test_the_manual_classifies_with_paddle_alone(exported, image_size):
    run, folder = zoo.load(STORED / "classification", {"data.image_size": image_size}), Path("out").absolute()
    if image_size == 32:
        folder = exported("classification")
    else:
        run.export(folder, inputs=DATA["classification"] / "val")
    for size in [(60, 90), (8, 8), (20, 11), (36, 36), (37, 200), (28, 47), (301, 40), (1, 1)]:
        write_image("photo.jpg", size=size)
        names, (expected,) = run_snippet("An image", folder), run.predict("photo.jpg")
        assert np.array_equal(names["image"], run.task.read_inputs(["photo.jpg"]).load(0, None)["image"]), size
        assert names["label"] == expected["label"]
        assert names["probabilities"].max() == pytest.approx(expected["score"], abs=1e-5)


@pytest.mark.parametrize("size", [(60, 90), (200, 47), (64, 64)])
def test_the_manual_detects_with_onnx_runtime_alone(exported, size):
    from pycocotools.mask import decode

    write_image("photo.jpg", size=size)
    found = run_snippet("Objects", exported("detection", "onnx"))["detections"]
    expected = zoo.load(STORED / "detection").predict("photo.jpg")[0]["detections"]
    assert [one["label"] for one in found] == [one["label"] for one in expected] != []
    for ours, theirs in zip(found, expected, strict=True):
        left, top, width, height = theirs["bbox"]
        assert ours["score"] == pytest.approx(theirs["score"], abs=1e-4)
        assert ours["box"] == pytest.approx([left, top, left + width, top + height], abs=0.02)
        assert (ours["mask"] != decode(theirs["segmentation"])).sum() <= 1 + width * height / 100


def test_the_manual_continues_a_text_with_onnx_runtime_alone(exported):
    names = run_snippet("A text", exported("language", "onnx"))
    greedy = {"generate": {"top_k": 1, "length": 10, "allow_unknown": True}}
    (expected,) = zoo.load(STORED / "language", greedy).predict("one two")
    assert names["words"] == expected["text"].replace("\n", " <eos> ").split()


@pytest.mark.parametrize("text", ["the dog sees a bird", " The  old\u00a0cat, 猫 and a Ba\u0308r. "])
def test_the_manual_translates_with_onnx_runtime_alone(exported, text):
    names = run_snippet("A translation", exported("translation", "onnx"), ("the dog sees a bird", text))
    run = zoo.load(STORED / "translation", {"decode": {"beam_size": 1, "extra_length": 50}, "data.max_length": 99})
    assert names["source"].tolist() == [run.task.read_inputs([text]).load(0, None)["source"].tolist()]
    assert names["translation"] == run.predict(text)[0]["translation"] != ""
