"""A user's network, architecture or subclass of a task, in each task on images."""

import json
from pathlib import Path

import numpy as np
import paddle
import pytest

import zoo
from tests.cv import networks
from tests.readers.detection import files as coco
from tests.readers.segmentation.pairs import write_set
from tests.support import make_task, weights_of, write_class_folders, write_image
from zoo.config import load_config, plain_yaml
from zoo.errors import ConfigError
from zoo.task import Inputs

OWN = "tests.cv.own"
NETWORKS = "tests.cv.networks"
QUICK = {
    "device": "cpu",
    "data": {"image_size": 32, "workers": 0},
    "train": {"max_steps": 2, "batch_size": 2, "micro_batch_size": 2},
    "optimizer": {"lr": 0.01},
    "log": {"visualdl": False},
}
WRITERS = {
    "classification": lambda: write_class_folders(Path("data"), {"red": 5, "green": 5}),
    "segmentation": lambda: write_set(Path("data")),
    "detection": coco.write,
}


def recipe(task, model, **sections):
    Path("recipe.yaml").write_text(plain_yaml.dump({"task": task, "model": model, **QUICK, **sections}))
    return "recipe.yaml"


def predicted(model):
    """As JSON, with numbers that allow for the difference between an export and its run."""
    (report,) = model.predict("photo.png")
    return json.loads(json.dumps(report), parse_float=lambda text: pytest.approx(float(text), abs=1e-3))


def run_on_made_up_batch(task, method, training=True):
    paddle.seed(0)
    model = task.architecture.build_model()
    batch = task.architecture.random_batch(2, training, np.random.default_rng(0))
    return model, getattr(task.architecture, method)(model, Inputs(batch, paddle.to_tensor))


@pytest.mark.parametrize(
    ("task", "model"),
    [
        ("classification", {"name": f"{NETWORKS}:Colours", "args": {"hidden": 5}}),
        ("classification", {"name": f"{OWN}:ColourClassifier", "args": {"hidden": 5}}),
        ("segmentation", {"name": f"{NETWORKS}:Pixels", "args": {"hidden": 5}}),
        ("segmentation", {"name": f"{OWN}:PixelSegmenter", "args": {"hidden": 5}}),
        ("detection", {"name": f"{OWN}:GridDetector"}),
    ],
    ids=lambda value: value["name"].partition(":")[2] if isinstance(value, dict) else value,
)
def test_it_trains_resumes_predicts_and_exports(task, model):
    WRITERS[task]()
    config = recipe(task, model)
    whole = zoo.train(config, "data", out="whole", quiet=True)
    half = weights_of(zoo.train(config, "data", ["train.stop_step=1"], out="run", quiet=True).model)
    resumed = zoo.train(config, "data", out="run", resume=True, quiet=True)
    weights = weights_of(resumed.model)
    np.testing.assert_equal(weights, weights_of(whole.model))
    assert any((weights[name] != half[name]).any() for name in weights)
    assert task == "detection" or len(weights["first.bias"]) == 5
    zoo.export("run", out="export", quiet=True)
    write_image("photo.png", size=(40, 48))
    assert zoo.load("export", quiet=True).predict("photo.png") == [predicted(resumed)]


def test_a_detector_of_your_own_has_its_own_sections_and_needs_no_masks():
    content = coco.document()
    for record in content["annotations"]:
        del record["segmentation"]
    coco.write(content, content)
    config = load_config("mask_rcnn", {"model.name": f"{OWN}:GridDetector", "grid.stride": 8}, demo=True)
    assert config.grid.stride == 8
    assert {"rpn", "roi", "loss"}.isdisjoint(config.model_dump())
    task = make_task("mask_rcnn", f"model.name={OWN}:GridDetector", demo=True)
    dataset = task.read(config, Path("data"), None).splits["train"].dataset
    assert set(dataset.load(0, np.random.default_rng(0))) == {"image", "size", "objects", "cell", "label", "log_half"}


def test_a_subclass_of_a_built_in_model_has_its_keys_and_defaults():
    narrow = {"depth": 11, "width": 0.05, "hidden": 8, "num_classes": 3}
    task = make_task(recipe("classification", {"name": f"{OWN}:OwnVGG", **narrow}))
    model, terms = run_on_made_up_batch(task, "loss")
    assert (len(model.features), terms["cross_entropy"].item()) == (8, 0)
    assert make_task(recipe("classification", {"name": f"{OWN}:OwnVGG"})).architecture.config.model.depth == 16
    with pytest.raises(ConfigError, match=r"model.args: does not suit \S+OwnVGG"):
        make_task(recipe("classification", {"name": f"{OWN}:OwnVGG", "args": {"depth": 11}})).build_model()


@pytest.mark.parametrize(
    ("task", "name"), [("classification", "vgg"), ("segmentation", "deeplabv3p"), ("detection", "mask_rcnn")]
)
def test_a_config_without_a_name_gets_the_default_model(task, name):
    assert load_config(recipe(task, {"num_classes": 3})).model.name == name


@pytest.mark.parametrize(
    ("task", "model", "method", "message"),
    [
        ("classification", {"name": f"{NETWORKS}:Pixels"}, "loss", r"\[2, 3, 32, 32\]; it must give \[images, 3\]"),
        ("segmentation", {"name": f"{NETWORKS}:Colours"}, "loss", r"\[2, 3\]; it must give \[images, 3, 32, 32\]"),
        ("segmentation", {"name": f"{NETWORKS}:Pixels", "args": {"fault": "small"}}, "loss", r"\[2, 3, 16, 16\]"),
        ("segmentation", {"name": f"{NETWORKS}:Pixels", "args": {"fault": "list"}}, "predict", "gave a list"),
        ("segmentation", {"name": f"{NETWORKS}:Pixels", "args": {"depth": 1}}, "loss", "must take num_classes"),
        ("detection", {"name": f"{NETWORKS}:Cells"}, "loss", "not a subclass of Architecture"),
        ("detection", {"name": f"{OWN}:PixelSegmenter"}, "loss", "not a subclass of DetectionArchitecture"),
        ("detection", {"name": f"{OWN}:LabelFreeDetector"}, "predict", r"gave boxes \[3, 4\], scores \[3\] for"),
    ],
)
def test_a_class_that_breaks_the_contract_gets_a_sentence(task, model, method, message):
    with pytest.raises(ConfigError, match=message):
        run_on_made_up_batch(make_task(recipe(task, {**model, "num_classes": 3})), method, method == "loss")


@pytest.mark.parametrize(
    ("config", "subclass"),
    [("vgg16", "ScaledClassification"), ("deeplabv3p", "ScaledSegmentation"), ("mask_rcnn", "ScaledDetection")],
)
def test_a_subclass_of_a_task_overrides_its_model_s_methods(config, subclass):
    settings = ["model.num_classes=3", "data.image_size=32"]
    doubled = [2 * std for std in load_config(config, demo=True).data.std]
    _, expected = run_on_made_up_batch(make_task(config, *settings, f"data.std={doubled}", demo=True), "loss")
    task = make_task(config, *settings, f"task={OWN}:{subclass}", demo=True)
    model, terms = run_on_made_up_batch(task, "loss")
    assert {name: 2 * term.item() for name, term in terms.items()} == pytest.approx(
        {name: term.item() for name, term in expected.items()}, rel=1e-5
    )
    assert model.is_ours and len(task.architecture.recompute_blocks(model)) == 1


def test_an_override_of_build_model_reaches_your_own_network():
    task = make_task(recipe(f"{OWN}:ScaledClassification", {"name": f"{NETWORKS}:Colours"}))
    model = task.architecture.build_model()
    assert isinstance(model, networks.Colours) and model.is_ours


def test_an_override_of_infer_runs_on_an_export_of_mask_rcnn():
    task = make_task("mask_rcnn", f"task={OWN}:BestOnly", "model.masks=false", demo=True)
    found = {"boxes": [[[1.0, 1, 9, 9], [2, 2, 8, 8]]], "labels": [[0, 1]], "scores": [[0.9, 0.8]]}
    task.use_graphs({"detect": lambda model, inputs: {name: paddle.to_tensor(rows) for name, rows in found.items()}})
    (detections,) = task.architecture.predict(None, Inputs(task.synthetic_batch(1, False), paddle.to_tensor))
    assert detections.scores.tolist() == pytest.approx([0.9])


def test_a_read_of_your_own_gives_mask_rcnn_its_targets():
    coco.write()
    samples = []
    for name in ("detection", f"{OWN}:OwnReading"):
        task = make_task("mask_rcnn", f"task={name}", "data.workers=0", demo=True)
        dataset = task.read(task.config, Path("data"), None).splits["train"].dataset
        samples.append(dataset.load(0, np.random.default_rng(0)))
    np.testing.assert_array_equal(*(sample["anchor_cells"] for sample in samples))
