"""MobileNetV1 and ResNeXt in each task: their sizes, their relatives' results, and the settings that weights bring."""

import json
from pathlib import Path

import numpy as np
import paddle
import pytest

import zoo
from benchmarks.mask_rcnn_parity import TOLERANCES, compare
from benchmarks.relatives_makers import saved_by_torch
from tests.support import make_task, relative_error, weights_of
from zoo.config import load_config, set_keys
from zoo.cv.backbone_table import BACKBONES
from zoo.cv.backbones import MobileNetV1
from zoo.cv.layers import FrozenBatchNorm
from zoo.pretrained.hub_models import config_for
from zoo.pretrained.loading import from_torch
from zoo.pretrained.settings import kept_on_resuming
from zoo.runs.weights import assign, count_parameters, named_tensors

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
IMAGES = 4 * np.random.default_rng(0).standard_normal((2, 3, 40, 56), np.float32)  # so that values pass 6
NARROW = "model.backbone_width=0.25"


@pytest.fixture(autouse=True)
def one_torch_thread():
    torch.set_num_threads(1)


def timm_mobilenet(width=0.25, **options):
    """timm has no names for the narrow ones."""
    model = timm.models.efficientnet._gen_mobilenet_v1("mobilenetv1_100", width, num_classes=5, **options)
    return saved_by_torch(model, Path("timm"), np.random.default_rng(0), is_plain=True)


def logits_of(model):
    with paddle.no_grad(), torch.no_grad():
        logits = model((torch.from_numpy if isinstance(model, torch.nn.Module) else paddle.to_tensor)(IMAGES)).numpy()
    assert relative_error(*logits) > 0.01, "the image does not reach the logits"
    return logits


@pytest.mark.parametrize(
    ("config", "overrides", "expected"),
    [
        ("mobilenet_v1", [], 4_231_976),
        ("mask_rcnn_x101", [], 102_110_800),
        ("mask_rcnn", ["model.backbone=resnet101_vd"], 63_302_224),
        ("mask_rcnn", ["model.backbone=resnext101_32x8d"], 107_427_760),
    ],
)
def test_parameter_counts_without_frozen_norms(config, overrides, expected):
    with paddle.LazyGuard():
        model = make_task(config, *overrides).build_model()
    frozen = sum(2 * layer.weight.shape[0] for layer in model.sublayers() if isinstance(layer, FrozenBatchNorm))
    assert count_parameters(model) - frozen == expected


def test_mobilenet_starts_from_hes_initialiser_by_fan_in():
    weights = weights_of(MobileNetV1(num_classes=50, width=0.5))
    for name, fan_in in {"layer4.1.depthwise.conv": 9, "layer4.0.pointwise.conv": 256, "fc": 512}.items():
        assert weights[f"{name}.weight"].std() == pytest.approx((2 / fan_in) ** 0.5, rel=0.06)


@pytest.mark.parametrize("config", ["mobilenet_v1", "deeplabv3p", "mask_rcnn"])
def test_width_and_relu6_reach_the_backbone_of_each_task(config):
    for relu6 in (False, True):
        settings = ["model.backbone=mobilenet_v1", "model.backbone_width=0.0625", f"model.relu6={relu6}"]
        model = make_task(config, *settings, "model.norm=frozen", demo=True).build_model()
        maps = getattr(model, "backbone", model).stem(paddle.to_tensor(100 * IMAGES))
        assert (maps.shape[1], maps.max().item() == 6) == (2, relu6)


def test_a_dilated_mobilenet_is_timms():
    theirs = timm_mobilenet(output_stride=8)
    settings = ["model.backbone=mobilenet_v1", NARROW, "model.output_stride=8", "model.norm=batch"]
    ours = zoo.create_model("deeplabv3p", "timm.pth", overrides=[*settings, "model.head_channels=8"], quiet=True)
    with torch.no_grad():
        expected = theirs.forward_features(torch.from_numpy(IMAGES)).numpy()
    assert relative_error(ours.backbone.stages(paddle.to_tensor(IMAGES))[-1].numpy(), expected) < 1e-5


def test_timms_mobilenet_brings_relu6_and_its_normalisation(capsys):
    expected = logits_of(timm_mobilenet())
    ours = zoo.create_model("mobilenet_v1", "timm.pth", overrides=[NARROW])
    assert relative_error(logits_of(ours), expected) < 1e-5
    assert ours.zoo_config.data.mean == ours.zoo_config.data.std == (0.5, 0.5, 0.5)
    plain = zoo.create_model("mobilenet_v1", "timm.pth", overrides=[NARROW, "model.relu6=false"])
    assert relative_error(logits_of(plain), expected) > 1e-3
    assert "has model.relu6=True, but the config says False" in "".join(capsys.readouterr())


def test_relu6_goes_with_our_own_weights_into_another_task_and_stays_on_resuming():
    timm_mobilenet()
    zoo.convert("timm.pth", "mobilenet_v1", "converted", overrides=[NARROW], quiet=True)
    settings = ["model.backbone=mobilenet_v1", NARROW, "model.head_channels=8", "model.pretrained=converted"]
    config = zoo.create_model("deeplabv3p", overrides=settings, quiet=True).zoo_config
    assert config.model.relu6
    again = load_config("deeplabv3p", settings)
    assert kept_on_resuming(config.model_dump(mode="json"), again, set_keys("deeplabv3p", settings))["model.relu6"]


def test_a_hubs_mobilenet_with_a_convolution_in_its_head_needs_no_config():
    from safetensors.torch import save_file

    theirs = timm_mobilenet(1.0, head_conv=True)
    save_file(theirs.state_dict(), "model.safetensors")
    Path("config.json").write_text(json.dumps({"architecture": "mobilenetv1_100h"}))
    assert relative_error(logits_of(zoo.create_model(Path.cwd(), quiet=True)), logits_of(theirs)) < 1e-5


@pytest.mark.parametrize("name", timm.list_models(["mobilenetv1_*", "resnext[0-9]*d"]))
def test_each_of_timms_names_has_a_config(name):
    recipe, overrides = config_for({"architecture": name})
    model = load_config(recipe, overrides).model
    assert model.backbone in BACKBONES and model.relu6 == name.startswith("mobilenet")


@pytest.mark.filterwarnings("ignore:__array__ implementation")  # of pycocotools under NumPy 2
def test_mask_rcnn_on_resnext_agrees_with_torchvisions():
    widths = {"fpn_channels": 8, "box_hidden": 16, "mask_channels": 8, "mask_convs": 1}
    overrides = {
        "model": {"backbone": "resnext14_32x4d", "num_classes": 3, "anchor_sizes": [8, 16, 32, 64, 96], **widths},
        "data": {"image_size": 56, "max_size": 64},
        "rpn": {"anchors_per_image": 64, "train_per_level": 100, "train_proposals": 40, "test_proposals": 20},
        "roi.per_image": 16,
        "detect.max_detections": 10,
    }
    errors = compare(overrides, [(56, 64)])
    assert {name: error for name, error in errors.items() if not error <= TOLERANCES[name]} == {}


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ("mobilenet_v1", [NARROW, "model.relu6=true", "model.frozen_stages=2"]),
        ("mobilenet_v1", ["model.backbone=resnext14_vd_32x4d"]),
        ("deeplabv3p", ["model.backbone=mobilenet_v1", NARROW, "model.head_channels=8", "model.output_stride=8"]),
    ],
)
def test_a_twin_is_the_same_network(config, settings):
    from benchmarks.twins import classifier, deeplab

    task = make_task(config, *settings, "model.num_classes=3", "model.norm=batch")
    build = deeplab.DeepLab if config == "deeplabv3p" else classifier.classifier
    twin = saved_by_torch(build(task.config.model, 3), None, np.random.default_rng(0), "resnext" not in settings[0])
    model = task.build_model()
    arrays = {name: tensor.numpy() for name, tensor in twin.state_dict().items() if "num_batches" not in name}
    assign(named_tensors(model), from_torch(arrays, model), "the twin", "")
    model.eval()
    assert relative_error(logits_of(model), logits_of(twin)) < 1e-4
    learning = {name for name, parameter in model.named_parameters() if not parameter.stop_gradient}
    assert learning == {name for name, parameter in twin.named_parameters() if parameter.requires_grad}
