"""The `model` and `loss` keys of classification, and the normalisation that all image tasks share."""

import numpy as np
import pytest
import timm
import torch
from paddle import nn

from tests.settings.probes import (
    demo,
    dropouts,
    inputs_of,
    inputs_seen,
    layers_of,
    losses,
    num_parameters,
    outline,
    outputs_seen,
    shapes,
)
from tests.support import make_task


@pytest.mark.parametrize("depth", [11, 19])
def test_vggs_depth_counts_its_layers_with_weights(depth):
    assert len(layers_of(outline("vgg16", f"model.depth={depth}"), nn.Conv2D | nn.Linear)) == depth


@pytest.mark.parametrize(("config", "depth"), [("resnet18", 34), ("se_resnext50", 101)])
def test_a_residual_networks_depth_counts_the_layers_of_its_main_path(config, depth):
    layers = outline(config, f"model.depth={depth}").named_sublayers()
    paths = [path for path, layer in layers if isinstance(layer, nn.Conv2D | nn.Linear)]
    assert len([path for path in paths if ".downsample." not in path and ".se." not in path]) == depth


@pytest.mark.parametrize(("name", "count"), [("resnet", 25_557_032), ("se_resnext", 27_559_896)])
def test_the_name_chooses_the_published_network(name, count):
    assert num_parameters(outline("vgg16", f"model.name={name}")) == count


def test_vggs_widths():
    settings = ["model.width=0.5", "model.hidden=24", "model.pool_size=3", "model.num_classes=7"]
    model = outline("vgg16", *settings)
    assert sorted({shape[0] for shape in shapes(model, nn.Conv2D)}) == [32, 64, 128, 256]
    assert shapes(model, nn.Linear) == [[256 * 3 * 3, 24], [24, 24], [24, 7]]


@pytest.mark.parametrize("wanted", [False, True])
def test_vggs_norms_and_biases(wanted):
    model = outline("vgg16", f"model.batch_norm={wanted}", f"model.conv_bias={wanted}")
    assert len(layers_of(model, nn.BatchNorm2D)) == (13 if wanted else 0)
    assert {layer.bias is not None for layer in layers_of(model, nn.Conv2D)} == {wanted}


def test_se_resnexts_groups_double_in_width_with_each_stage():
    model = outline("se_resnext50", "model.group_width=2")
    grouped = [shape for shape in shapes(model, nn.Conv2D) if shape[2] == 3]
    assert sorted({(shape[0] // shape[1], shape[1]) for shape in grouped}) == [(32, 2), (32, 4), (32, 8), (32, 16)]


def test_vgg_drops_units_of_both_hidden_layers():
    assert dropouts(*demo("vgg16", "model.dropout=0.3", "model.hidden=24")) == [(0.3, [2, 24])] * 2


@pytest.mark.parametrize(
    ("settings", "num_blocks", "width"),
    [(["resnet18"], 8, 512), (["se_resnext50", "model.group_width=1"], 16, 2048)],
    ids=["resnet", "se_resnext"],
)
def test_a_residual_network_drops_its_features_and_starts_as_its_shortcuts(settings, num_blocks, width):
    task, model = demo(*settings, "model.dropout=0.3", "model.zero_init_residual=true", "data.image_size=32")
    assert dropouts(task, model) == [(0.3, [2, width])]
    silent = [layer for layer in layers_of(model, nn.BatchNorm2D) if not layer.weight.numpy().any()]
    assert len(silent) == num_blocks


def test_any_backbone_classifies_at_its_width_with_its_norm_and_dropout():
    settings = ["name=backbone", "backbone=resnet34", "backbone_width=0.25", "norm=group", "dropout=0.3"]
    task, model = demo("resnet18", *(f"model.{setting}" for setting in settings))
    convolutions = shapes(model, nn.Conv2D)
    assert len(convolutions) == len(layers_of(model, nn.GroupNorm)) == 33 + 3  # with those of the shortcuts
    assert sorted({shape[0] for shape in convolutions}) == [16, 32, 64, 128]
    assert dropouts(task, model) == [(0.3, [2, 128])]


def test_the_stem_and_the_first_stages_of_a_backbone_are_frozen():
    model = outline("resnet18", "model.name=backbone", "model.backbone=resnet18", "model.frozen_stages=3")
    learning = {layer.weight.shape[0] for layer in layers_of(model, nn.Conv2D) if not layer.weight.stop_gradient}
    assert learning == {256, 512}


def test_label_smoothing_is_pytorchs():
    task, model = demo("vgg16", "loss.label_smoothing=0.3", "model.num_classes=5")
    batch = task.random_batch(4, True, np.random.default_rng(0))
    with outputs_seen(model) as logits:
        (ours,) = losses(task, model, batch).values()
    expected = torch.nn.functional.cross_entropy(
        torch.tensor(logits[0].numpy()), torch.tensor(batch["label"]), label_smoothing=0.3, reduction="sum"
    )
    assert ours == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("config", ["vgg16", "deeplabv3p", "mask_rcnn"])
def test_pixels_are_normalised_by_channel(config):
    task, model = demo(config, "data.mean=[0.1,0.2,0.3]", "data.std=[0.5,1,2]")
    batch = task.synthetic_batch(1, training=False)
    model.eval()
    with inputs_seen(layers_of(model, nn.Conv2D)[0]) as seen:
        task.infer(model, inputs_of(batch))
    expected = (batch["image"] / 255 - [0.1, 0.2, 0.3]) / [0.5, 1, 2]
    np.testing.assert_allclose(seen[0].transpose(0, 2, 3, 1), expected, atol=1e-6)


def test_resnet_vd_has_the_parameters_of_timms_resnet_d():
    with torch.device("meta"):
        expected = sum(parameter.numel() for parameter in timm.create_model("resnet50d").parameters())
    assert num_parameters(outline("resnet50", "model.vd=true")) == expected


def test_batches_for_evaluation_and_export_have_the_evaluations_size():
    task = make_task("resnet18", "data.image_size=28", "data.eval_size=[42,49]")
    assert task.synthetic_batch(1, training=True)["image"].shape == (1, 28, 28, 3)
    assert task.graphs()["infer"].example["image"].shape == (2, 42, 49, 3)
    assert task.smaller_input() == {"data.image_size": 20, "data.eval_size": [30, 35]}
