"""The detectors that have no stored run. `export` compares each with its model, in other batches and sizes too."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import zoo
from tests.export.support import converting_here
from tests.settings.probes import demo
from tests.support import weights_of
from zoo.config import plain_yaml


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "form"),
    [
        ("retinanet", "paddle"),
        ("retinanet model.convention=torchvision", "onnx"),
        ("cascade_rcnn", "paddle"),
        ("cascade_mask_rcnn model.convention=torchvision", "onnx"),
        ("faster_rcnn rpn.test_per_level=1 rpn.test_proposals=1 detect.max_detections=1 model.num_classes=1", "onnx"),
    ],
)
def test_an_export_detects_what_its_model_does(recipe, form, monkeypatch):
    name, *settings = recipe.split()
    task, model = demo(name, "model.num_classes=3", "detect.min_score=0.005", *settings)
    rng = np.random.default_rng(0)
    # At their first values, scores would tie and no box would move.
    weights = {
        key: array + rng.normal(0, 0.02, array.shape).astype(np.float32) for key, array in weights_of(model).items()
    }
    save_file(weights, "weights.safetensors")
    Path("demo.yaml").write_text(plain_yaml.dump(task.config.model_dump(mode="json")))
    zoo.convert("weights.safetensors", "demo.yaml", "run", quiet=True)
    if form == "onnx":
        converting_here(monkeypatch)
    images = [rng.integers(256, size=(*size, 3), dtype=np.uint8) for size in ((41, 77), (90, 50), (300, 9))]
    check = zoo.export("run", "out", form, inputs=images, quiet=True)["check"]
    assert check["sizes"]["detect"]["batch"] == [1, 3]
    expected, found = (zoo.load(folder, quiet=True).predict(images[0])[0]["detections"] for folder in ("run", "out"))
    assert [one["label"] for one in found] == [one["label"] for one in expected] != []
    np.testing.assert_allclose([one["bbox"] for one in found], [one["bbox"] for one in expected], atol=0.02)
