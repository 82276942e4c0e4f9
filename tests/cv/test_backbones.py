"""One interface and one table, for all three tasks."""

import subprocess
import sys

import numpy as np
import paddle
import pytest
import timm
import torchvision
from safetensors.torch import save_file

from tests.support import ROOT, make_step, make_task, weights_of
from zoo.cv.backbone_table import BACKBONES, BackboneEntry, BackboneSpec, build_backbone
from zoo.cv.layers import Norm
from zoo.errors import ConfigError
from zoo.pretrained.loading import load_pretrained

SMALL = ["model.num_classes=3", "data.image_size=64", "optimizer.name=sgd", "optimizer.weight_decay=0"]
OWN = ["model.name=backbone", "model.backbone=tests.cv.networks:TinyBackbone"]


@pytest.fixture(autouse=True)
def one_more_line_in_the_table(monkeypatch):
    monkeypatch.setitem(BACKBONES, "tiny", BackboneEntry("tests.cv.networks:TinyBackbone"))


def classifier(*settings):
    return make_task("resnet18", "model.name=backbone", *SMALL, *settings)


@pytest.mark.parametrize(
    ("config", "settings"),
    [("resnet18", ["model.name=backbone"]), ("deeplabv3p", []), ("mask_rcnn", ["model.backbone_width=1"])],
)
def test_a_new_backbone_serves_every_task(config, settings):
    task = make_task(config, *settings, "model.backbone=tiny", *SMALL, demo=True)
    step = make_step(task, 2)
    before = weights_of(step.model)
    assert step(task.random_batch(2, True, np.random.default_rng(0)), 0, 0.1).skipped is None
    changed = {name for name, array in weights_of(step.model).items() if (array != before[name]).any()}
    assert f"backbone.blocks.{3 if config == 'mask_rcnn' else 4}.0.weight" in changed


@pytest.mark.parametrize("name", list(BACKBONES))
def test_every_backbone_gives_the_stages_that_it_states(name, monkeypatch):
    """Depth changes no shape, so each ResNet has one block a stage here."""
    blocks = sys.modules[BACKBONES["resnet18"].factory().__module__].BLOCKS_PER_STAGE
    for depth in list(blocks):
        monkeypatch.setitem(blocks, depth, (1, 1, 1, 1))
    options = BACKBONES[name].options()
    if "group_width" in options:
        monkeypatch.setitem(BACKBONES[name].arguments, "group_width", 1)
    output_stride = (8, 16, 32)[list(BACKBONES).index(name) % 3]
    spec = BackboneSpec(Norm("group"), output_stride, 1 / 16 if "width" in options else 1, middle_blocks=0)
    backbone = build_backbone(name, spec)
    shapes = [stage.shape for stage in backbone.stages(paddle.zeros([1, 3, 32, 64]))]
    stated = zip(backbone.channels, backbone.strides, strict=True)
    assert shapes == [[1, channels, 32 // stride, 64 // stride] for channels, stride in stated]
    assert (backbone.strides[0], backbone.strides[-1]) == (4, output_stride)
    assert not any(isinstance(layer, paddle.nn.BatchNorm2D | paddle.nn.Linear) for layer in backbone.children())


def test_a_classifier_s_options_reach_its_backbone():
    settings = ["model.backbone_width=0.125", "model.norm=group", "model.frozen_stages=2", "model.dropout=0.25"]
    model = classifier("model.backbone=resnet10", *settings).build_model()
    frozen = {name.partition(".")[0] for name, parameter in model.named_parameters() if parameter.stop_gradient}
    assert frozen == {"conv1", "bn1", "layer1"}
    assert (model.fc.weight.shape, model.dropout.p, type(model.bn1)) == ([64, 3], 0.25, paddle.nn.GroupNorm)


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        ("mask_rcnn", ["model.backbone=tiny"], "tiny has only one width"),
        ("mask_rcnn", ["model.backbone=tiny", "model.backbone_width=1", "model.frozen_stages=1"], "from 1 to 0"),
        ("mask_rcnn", ["model.backbone=xception65", "model.backbone_width=0.0625"], "xception65 has 2 stages; choose"),
        ("deeplabv3p", ["model.backbone=fixed", "model.norm=group"], "fixed does not support `group` normalisation"),
        ("deeplabv3p", ["model.backbone=fixed", "model.norm=batch"], "fixed does not support model.output_stride=16"),
        ("deeplabv3p", ["model.backbone=resnet19"], "expected resnet10, "),
        ("deeplabv3p", [OWN[1], "model.backbone_width=0.5"], "that class, and remove model.backbone_width"),
        ("resnet18", [*OWN, "model.frozen_stages=1"], "TinyBackbone is given only output_stride and norm"),
        ("resnet18", [*OWN, "model.backbone_width=0.5"], "TinyBackbone is given only output_stride and norm"),
    ],
)
def test_what_a_backbone_cannot_do_gets_a_sentence(config, settings, message, monkeypatch):
    fixed = BackboneEntry("tests.cv.networks:TinyBackbone", output_stride=32, norm=Norm())
    monkeypatch.setitem(BACKBONES, "fixed", fixed)
    with pytest.raises(ConfigError, match=message), paddle.LazyGuard():
        make_task(config, *settings, demo=True).build_model()


def test_a_classifier_s_file_starts_a_backbone_with_or_without_its_own_head(tmp_path):
    vgg = torchvision.models.vgg
    features = vgg.make_layers([part if part == "M" else part // 8 for part in vgg.cfgs["A"]], batch_norm=True)
    tensors = {f"features.{name}": tensor for name, tensor in features.state_dict().items()}
    tensors["classifier.0.bias"] = tensors["features.0.bias"].clone()
    residual = timm.models.ResNet(timm.models.resnet.BasicBlock, (1, 1, 1, 1), 3).state_dict()
    for backbone, width, theirs, their_name, our_name in [
        ("vgg11_bn", 0.125, tensors, "features.25.weight", "backbone.features.7.conv.weight"),
        ("resnet10", 1, residual, "fc.bias", "fc.bias"),
    ]:
        save_file(theirs, tmp_path / "model.safetensors")
        task = classifier(f"model.backbone={backbone}", f"model.backbone_width={width}", "model.norm=group")
        model = task.build_model()
        load_pretrained(task, model, str(tmp_path), print)
        np.testing.assert_array_equal(weights_of(model)[our_name], theirs[their_name])


def test_the_table_and_the_architectures_import_without_paddle():
    code = "import sys, zoo.cv.backbone_table, tests.cv.own; sys.exit('paddle' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0
