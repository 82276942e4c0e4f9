"""Other libraries' files: outputs against those that are installed, and the recorded names of all.

`benchmarks/relatives.py --keep-names` records a file's names and shapes, and where each went, once its outputs match.
The original C-TCN's were recorded in the same way from its code on Paddle 1.8.
"""

import re

import numpy as np
import paddle
import pytest
from paddle import nn
from safetensors.numpy import save_file

import zoo
from benchmarks import relatives, relatives_makers
from readers.detection.anchors import grid_shapes
from readers.detection.sampling import Objects
from tests.support import make_task, relative_error, weights_of
from zoo.cv.detection.pooling import pool
from zoo.kernels.switch import switched
from zoo.pretrained.loading import load_pretrained

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
RECORDED = relatives.recorded()
NARROW = ["model.backbone=resnet18", "model.fpn_channels=16", "rpn.test_proposals=50", "detect.max_detections=20"]


@pytest.mark.parametrize("name", RECORDED)
def test_each_recorded_tensor_goes_where_it_went_when_the_outputs_matched(name):
    shapes = {key: tuple(shape) for key, (shape, _) in RECORDED[name].items()}
    assert relatives.our_names(name, shapes) == {key: ours for key, (_, ours) in RECORDED[name].items()}


def test_the_original_ctcns_nameless_tensors_are_known_by_their_order():
    recorded = [entry for _, entry in sorted(RECORDED[relatives.CTCN].items())]
    shapes = {str(position): tuple(shape) for position, (shape, _) in enumerate(recorded)}
    assert list(relatives.our_names(relatives.CTCN, shapes).values()) == [ours for _, ours in recorded]


@pytest.mark.parametrize("name", ["paddle.vision resnet18", "timm resnet18"])
def test_a_classifiers_outputs_match(name, tmp_path):
    theirs = relatives_makers.MAKERS[name](tmp_path / "weights", np.random.default_rng(0))
    assert relatives.difference(name, next(tmp_path.glob("weights*")), theirs) < 1e-4


def test_paddleclas_vgg_has_no_biases_and_its_dropout_halves_in_evaluation():
    layers = {
        f"conv_block_{stage + 1}.conv{number}": 0 for stage, n in enumerate((1, 1, 2, 2, 2)) for number in (1, 2)[:n]
    }
    small = ["model.width=0.0625", "model.hidden=16", "model.pool_size=1"]
    source = zoo.create_model("vgg11", num_classes=4, overrides=small)
    arrays = {f"{name}.weight": unit.conv.weight for name, unit in zip(layers, source.features, strict=True)}
    for name, layer in {"fc1": source.fc1, "fc2": source.fc2, "fc3": source.fc}.items():
        layer.bias.set_value(paddle.rand(layer.bias.shape) / 100)
        arrays |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
    paddle.save(arrays, "VGG11.pdparams")
    source.dropout = nn.Dropout(0.5, mode="downscale_in_infer")
    source.eval()
    images = paddle.randn([2, 3, 32, 32])
    ours = zoo.create_model("vgg11", "VGG11.pdparams", overrides=small)
    assert relative_error(ours(images).numpy(), source(images).numpy()) < 1e-5


def torchvision_detector(num_classes):
    from torchvision.models.detection import MaskRCNN
    from torchvision.models.detection.backbone_utils import BackboneWithFPN

    body = torchvision.models.resnet18(norm_layer=torchvision.ops.FrozenBatchNorm2d)
    backbone = BackboneWithFPN(body, {f"layer{n + 1}": str(n) for n in range(4)}, [64, 128, 256, 512], 16)
    model = MaskRCNN(
        backbone, num_classes, rpn_post_nms_top_n_test=50, box_detections_per_img=20, box_score_thresh=0.01
    )
    return relatives_makers.saved_by_torch(model, None, np.random.default_rng(1))


def as_published(name):
    """As torchvision named it before version 0.13, whose loader still takes that."""
    name = re.sub(r"(fpn\.\w+_blocks\.\d)\.0\.", r"\1.", name).replace("rpn.head.conv.0.0", "rpn.head.conv")
    return re.sub(r"mask_head\.(\d)\.0", lambda match: f"mask_head.mask_fcn{int(match[1]) + 1}", name)


@pytest.mark.parametrize("is_published", [False, True])
def test_torchvisions_mask_rcnn_gives_the_same_detections(is_published):
    theirs = torchvision_detector(91 if is_published else 4)
    tensors = dict(theirs.state_dict())
    if is_published:
        tensors["backbone.body.bn1.running_var"] *= 1e-4  # where an epsilon shows
        tensors["backbone.body.bn1.weight"] *= 1e-2
        tensors = {as_published(name): tensor for name, tensor in tensors.items()}
        theirs.load_state_dict(tensors)
        torchvision.models.detection._utils.overwrite_eps(theirs, 0.0)
    torch.save(tensors, "maskrcnn.pth")
    images = np.random.default_rng(0).standard_normal((1, 3, 96, 160), np.float32)
    ours = zoo.create_model("mask_rcnn", "maskrcnn.pth", overrides=[*NARROW, "detect.min_score=0.01"])
    with paddle.no_grad():
        found = {name: tensor.numpy() for name, tensor in ours(paddle.to_tensor(images)).items()}
    assert ours.zoo_config.model.convention == "torchvision" and len(found["boxes"]) == 20
    assert relatives.detection_difference(found, relatives_makers.detections_of(theirs, images)) < 1e-4


@pytest.mark.parametrize("size", [(160, 224), (256, 416)])
def test_torchvisions_anchors_are_those_of_the_network_and_of_the_targets(size):
    from torchvision.models.detection.faster_rcnn import _default_anchorgen
    from torchvision.models.detection.image_list import ImageList

    maps = [torch.zeros(1, 16, *shape) for shape in grid_shapes(*size)]
    (expected,) = _default_anchorgen()(ImageList(torch.zeros(1, 3, *size), [size]), maps)
    task = make_task("faster_rcnn", *NARROW, "model.convention=torchvision")
    levels, _ = task.build_model().rpn._levels([paddle.to_tensor(one.numpy()) for one in maps])
    np.testing.assert_allclose(np.concatenate([x.anchors.numpy().reshape(-1, 4) for x in levels]), expected, atol=1e-3)
    boxes = expected[[7, -2]].numpy().astype(float)
    objects = Objects(boxes, np.zeros(2, np.int64), boxes[:0], [], size)
    targets = task.config.anchors.targets(objects, *size, np.random.default_rng(0))
    is_positive = targets["anchor_labels"] == 1
    exact = targets["anchor_cells"][is_positive & (np.abs(targets["anchor_offsets"]).max(axis=1) < 1e-6)]
    assert exact.tolist() == [[0, 0, 2, 1], [4, maps[4].shape[2] - 1, maps[4].shape[3] - 1, 1]]


@pytest.mark.parametrize("is_fast", [False, True])
def test_unaligned_pooling_is_torchvisions(is_fast):
    rng = np.random.default_rng(0)
    maps = [rng.standard_normal((1, 3, 512 // stride, 640 // stride), np.float32) for stride in (4, 8, 16, 32)]
    corners = rng.uniform(0, 120, (40, 2))
    boxes = np.c_[corners, corners + np.geomspace(0.5, 560, 40)[:, None]].astype(np.float32)
    theirs = torchvision.ops.MultiScaleRoIAlign(list("0123"), 7, 2)
    expected = theirs(dict(zip("0123", map(torch.from_numpy, maps), strict=True)), [torch.tensor(boxes)], [(512, 640)])
    with switched(is_fast):
        found = pool(
            list(map(paddle.to_tensor, maps)), paddle.to_tensor(boxes), paddle.to_tensor([40], "int32"), 7, False
        )
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-4)


class Renamed(nn.Layer):
    def __init__(self):
        super().__init__()
        self.module = nn.Linear(3, 2)

    def foreign_layers(self):
        return {"encoder.0": "module"}


@pytest.mark.parametrize("config", ["vgg16", "lstm_series"])
@pytest.mark.parametrize("layer", ["encoder.0", "module", "module._orig_mod.encoder.0", "model.module.encoder.0"])
def test_a_users_class_gives_its_own_map_and_wrappers_are_taken_off(config, layer):
    expected = weights_of(Renamed())
    save_file({name.replace("module", layer): array for name, array in expected.items()}, "w.safetensors")
    model = Renamed()
    said = []
    load_pretrained(make_task(config), model, "w.safetensors", said.append)
    np.testing.assert_equal(weights_of(model), expected)
    assert any("Prefixes removed" in line for line in said) == layer.endswith(".encoder.0")
