"""The `model` and `eval` keys of segmentation."""

import numpy as np
import pytest
import torch
from paddle import nn

from tests.settings.probes import (
    demo,
    dropouts,
    inputs_of,
    inputs_seen,
    layers_of,
    losses,
    outline,
    outputs_seen,
    shapes,
)

XCEPTION = "deeplabv3p"
RESNET = "deeplabv3p_resnet50"
NORMS = nn.BatchNorm2D | nn.GroupNorm


def train_once(task, model):
    losses(task, model, task.random_batch(2, True, np.random.default_rng(0)))


@pytest.mark.parametrize(("backbone", "num_convolutions"), [("resnet18", 17 + 3), ("resnet50_vd", 49 + 2 + 4)])
def test_the_backbone_is_the_one_named(backbone, num_convolutions):
    """Besides those of the main path, the shortcuts have some, and the stem of `vd` two more."""
    assert len(layers_of(outline(XCEPTION, f"model.backbone={backbone}").backbone, nn.Conv2D)) == num_convolutions


def test_xceptions_width_and_middle_flow():
    backbone = outline(XCEPTION, "model.xception_width=0.25", "model.xception_middle_blocks=5").backbone
    depthwise = [shape for shape in shapes(backbone, nn.Conv2D) if shape[1] == 1]
    assert len(depthwise) == 3 * (3 + 5 + 2)  # three in each block of the entry, middle and exit flows
    assert shapes(backbone, nn.Conv2D)[-1][:2] == [2048 // 4, 1536 // 4]


def test_the_heads_width_and_classes():
    model = outline(XCEPTION, "model.head_channels=24", "model.num_classes=7")
    assert shapes(model.aspp, nn.Conv2D)[-1] == [24, 5 * 24, 1, 1]
    assert model.classifier.weight.shape == [7, 24, 1, 1]


@pytest.mark.parametrize(("head", "has_biases"), [("reference", False), ("paddleseg", True)])
def test_only_paddlesegs_head_has_biases(head, has_biases):
    decoder = outline(XCEPTION, f"model.head={head}").decoder
    assert {layer.bias is not None for layer in layers_of(decoder, nn.Conv2D)} == {has_biases}


def test_dropout_follows_aspp_which_is_at_the_output_stride():
    task, model = demo(XCEPTION, "model.output_stride=8", "model.dropout=0.3", "data.image_size=[48,64]")
    assert dropouts(task, model) == [(0.3, [2, 32, 48 // 8, 64 // 8])]


def test_multi_grid_multiplies_the_last_stages_dilations():
    last_stage = outline(RESNET, "model.backbone=resnet50", "model.multi_grid=[1,3,5]").backbone.layer4
    wide = [layer for layer in layers_of(last_stage, nn.Conv2D) if layer.weight.shape[2] == 3]
    assert [layer._dilation[0] for layer in wide] == [2 * 1, 2 * 3, 2 * 5]


def test_each_block_of_a_resnet_can_start_as_its_shortcut():
    _, model = demo(RESNET, "model.backbone=resnet18", "model.zero_init_residual=true")
    assert len([layer for layer in layers_of(model, NORMS) if not layer.weight.numpy().any()]) == 8


@pytest.mark.parametrize(
    ("settings", "in_backbone", "in_head"),
    [
        (["model.norm=group"], nn.GroupNorm, nn.GroupNorm),
        (["model.head_norm=group"], nn.BatchNorm2D, nn.GroupNorm),
        (["model.norm=group", "model.head_norm=batch"], nn.GroupNorm, nn.BatchNorm2D),
    ],
)
def test_the_norms_of_backbone_and_head(settings, in_backbone, in_head):
    model = outline(XCEPTION, *settings)
    for part, kind in ((model.backbone, in_backbone), (model.aspp, in_head), (model.decoder, in_head)):
        assert {isinstance(layer, kind) for layer in layers_of(part, NORMS)} == {True}


@pytest.mark.parametrize(("setting", "share"), [("model.norm_momentum=0.25", 0.75), ("model.norm=frozen", 0)])
def test_a_batchs_share_in_the_running_mean(setting, share):
    task, model = demo(XCEPTION, setting)
    norms = layers_of(model, NORMS)
    with inputs_seen(norms[0]) as first, inputs_seen(norms[-1]) as last:
        train_once(task, model)
    np.testing.assert_allclose(norms[0]._mean.numpy(), share * first[0].mean(axis=(0, 2, 3)), atol=1e-4)
    np.testing.assert_allclose(norms[-1]._mean.numpy(), share * last[0].mean(axis=(0, 2, 3)), atol=1e-4)


@pytest.mark.parametrize("align_corners", [False, True])
def test_the_logits_are_resized_as_pytorch_does(align_corners):
    task, model = demo(XCEPTION, f"model.align_corners={align_corners}")
    with outputs_seen(model.classifier) as small, outputs_seen(model) as large:
        train_once(task, model)
    expected = torch.nn.functional.interpolate(
        torch.tensor(small[0].numpy()), (72, 96), mode="bilinear", align_corners=align_corners
    )
    np.testing.assert_allclose(large[0].numpy(), expected, atol=1e-5)


IMAGE = np.random.default_rng(0).integers(256, size=(32, 64, 3), dtype=np.uint8)


def windows_seen(*settings):
    """What the network is shown of `IMAGE`, as pixels."""
    task, model = demo(XCEPTION, "data.mean=[0,0,0]", "data.std=[1,1,1]", *settings)
    model.eval()
    with inputs_seen(model) as seen:
        (labels,) = task.predict(model, inputs_of({"image": IMAGE[None]}))
    assert labels.shape == IMAGE.shape[:2]
    return [np.round(window[0].transpose(1, 2, 0) * 255) for window in seen]


@pytest.mark.parametrize(("overlap", "lefts"), [(0, [0, 32]), (0.75, [0, 8, 16, 24, 32])])
def test_windows_slide_over_the_image(overlap, lefts):
    expected = [IMAGE[:, left : left + 32] for left in lefts]
    np.testing.assert_array_equal(windows_seen("eval.window=32", f"eval.overlap={overlap}"), expected)


def test_flip_also_shows_the_mirrored_image():
    np.testing.assert_array_equal(windows_seen("eval.flip=true"), [IMAGE, IMAGE[:, ::-1]])


@pytest.mark.parametrize(
    ("setting", "sizes"), [("eval.scales=[0.5,1.5]", [(16, 32), (48, 96)]), ("data.short_side=24", [(24, 48)])]
)
def test_the_sizes_that_an_image_is_shown_at(setting, sizes):
    assert [window.shape[:2] for window in windows_seen(setting)] == sizes
