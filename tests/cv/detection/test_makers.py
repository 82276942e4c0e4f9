"""RetinaNet and Cascade R-CNN against their makers' code, and against the published counts.

PaddleDetection needs Paddle 2.6 and an old NumPy, so `benchmarks/detector_parity.py --record` has stored its results.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch

import zoo
from benchmarks import detector_makers, detector_parity
from benchmarks.detector_parity import TOLERANCES
from benchmarks.relatives import detection_difference
from tests.support import make_task
from zoo.cv.layers import FrozenBatchNorm

TINY = detector_makers.SIZES["tiny"]
RECORDED = detector_parity.recorded()


@pytest.mark.parametrize(
    ("recipe", "count"),
    [("retinanet", 33_786_804), ("retinanet model.p6_from=c5", 37_915_572), ("cascade_rcnn", 69_341_646)],
)
def test_parameter_counts(recipe, count):
    with paddle.LazyGuard():
        model = make_task(*recipe.split()).build_model()
    layers = [layer for layer in model.sublayers() if not isinstance(layer, FrozenBatchNorm)]
    assert sum(math.prod(one.shape) for layer in layers for one in layer.parameters(include_sublayers=False)) == count


@pytest.mark.parametrize("name", ["torchvision RetinaNet", "torchvision RetinaNet v2"])
def test_retinanet_is_torchvisions(name, tmp_path):
    expected = detector_makers.MAKERS[name](TINY, tmp_path)
    assert len(expected["boxes"]) == TINY.detections
    found = detector_parity.differences(name, TINY, tmp_path, expected)
    assert {key: found[key] for key, limit in TOLERANCES.items() if not found[key] <= limit} == {}


@pytest.mark.parametrize("name", [name for name in detector_makers.MAKERS if name.startswith("PaddleDetection")])
def test_paddledetections_weights_give_its_recorded_results(name):
    record = RECORDED[name]
    paddle.save(detector_makers.random_weights(record["shapes"], True), "weights.pdparams")
    found, gradients = detector_parity.ours(name, TINY, Path("weights.pdparams"))
    expected = {key: np.array(values) for key, values in record["outputs"].items()}
    assert max(detector_parity.output_differences(found, expected).values()) < 1e-4
    norms = {key: np.linalg.norm(gradient) for key, gradient in gradients.items() if gradient.any()}
    assert norms == pytest.approx(record["norms"], rel=1e-2)


def test_torchvisions_published_retinanet_loses_its_background_and_its_epsilon():
    size = replace(TINY, num_classes=91)
    theirs = detector_makers.torchvision_retinanet(False, size).eval()
    weights = detector_makers.random_weights({name: x.shape for name, x in theirs.state_dict().items()}, False)
    weights["backbone.body.bn1.running_var"] *= 1e-4  # where an epsilon shows
    weights["backbone.body.bn1.weight"] *= 1e-2
    weights["head.classification_head.cls_logits.bias"][::91] = -99
    theirs.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    for layer in theirs.backbone.modules():
        layer.eps = 0.0
    old_names = {f"conv.{index}.0.": f"conv.{2 * index}." for index in range(4)}
    published = {}
    for name, tensor in theirs.state_dict().items():
        published[next((name.replace(new, old) for new, old in old_names.items() if new in name), name)] = tensor
    torch.save(published, "retinanet.pth")
    config, overrides = detector_parity.recipe("RetinaNet", size)
    del overrides["model.num_classes"]
    ours = zoo.create_model(config, "retinanet.pth", overrides=overrides, quiet=True)
    images = detector_makers.example(size, 1)["images"]
    with paddle.no_grad(), torch.no_grad():
        found = {name: tensor.numpy() for name, tensor in ours(paddle.to_tensor(images)).items()}
        expected = {name: tensor.numpy() for name, tensor in theirs(torch.from_numpy(images))[0].items()}
    assert ours.class_head.output.bias.shape == [9 * 90]
    assert detection_difference(found, {**expected, "labels": expected["labels"] - 1}) < 1e-4
