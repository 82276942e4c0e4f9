"""`optimizer.layer_decay`, against timm."""

import numpy as np
import pytest
from paddle import nn

from tests.support import make_step, make_task
from zoo.cv.backbones import resnet
from zoo.engine.optimizer import Optimizer
from zoo.experiment import OptimizerConfig, ParameterGroup

timm = pytest.importorskip("timm")


def rates(model, optimizer):
    """Each parameter's, as one step of SGD at the rate 1 shows it."""
    learning = {path: one for path, one in model.named_parameters() if not one.stop_gradient}
    for parameter in learning.values():
        parameter.set_value(np.zeros(parameter.shape, "float32"))
        parameter.sum().backward()
    optimizer.update(1.0)
    return {path: -one.numpy().flat[0] for path, one in learning.items()}


def rates_of(model, fast=False, layers=(), **settings):
    config = OptimizerConfig(name="sgd", lr=1.0, layer_decay=0.5, **settings)
    return rates(model, Optimizer(model, config, fast, layers=layers))


def timms(name, decay=0.5, **arguments):
    from timm.optim import param_groups_layer_decay

    twin = timm.create_model(name, num_classes=2, **arguments)
    groups = param_groups_layer_decay(twin, layer_decay=decay)
    scales = {parameter: group["lr_scale"] for group in groups for parameter in group["params"]}
    return {path: scales[parameter] for path, parameter in twin.named_parameters()}


@pytest.mark.parametrize(("name", "depth", "vd"), [("resnet18", 18, False), ("resnet50d", 50, True)])
def test_a_resnets_rates_are_timms(name, depth, vd):
    ours = rates_of(resnet(depth, 2, vd=vd, width=0.125), fast=vd)
    assert list(ours.values()) == pytest.approx(list(timms(name, channels=(64, 8, 8, 8)).values()))


def test_a_users_vision_transformer_has_timms_rates():
    model = nn.Layer()
    model.cls_token = model.create_parameter([1, 1, 4])
    model.patch_embed = nn.Conv2D(3, 4, 2)
    model.blocks = nn.LayerList(nn.TransformerEncoderLayer(4, 1, 4) for _ in range(3))
    model.norm = nn.LayerNorm(4)
    model.head = nn.Linear(4, 2)
    ours = rates_of(model)
    theirs = timms("vit_tiny_patch16_224", depth=3, embed_dim=12)
    assert len(shared := ours.keys() & theirs.keys()) > 12
    assert {path: ours[path] for path in shared} == {path: theirs[path] for path in shared}
    assert ours["patch_embed.weight"] == theirs["patch_embed.proj.weight"]


def test_without_blocks_each_layer_counts_with_its_norm_and_groups_multiply():
    model = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2), nn.ReLU(), nn.Linear(2, 2), nn.Linear(2, 2))
    found = rates_of(
        model, groups=(ParameterGroup(match="4.bias", lr_scale=3.0), ParameterGroup(match="0.b*", lr_scale=3.0))
    )
    assert list(found.values()) == [0.25, 0.75, 0.25, 0.25, 0.5, 0.5, 1, 3]
    assert set(rates_of(nn.Linear(2, 2)).values()) == {1}


def test_each_network_of_an_update_has_its_own_head():
    model = nn.LayerDict({name: nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)) for name in ("maker", "critic")})
    found = rates_of(model, layers=("maker",))
    assert (found["maker.0.weight"], found["maker.1.weight"]) == (0.5, 1)


def test_all_outside_a_backbone_learns_at_the_full_rate():
    settings = ["optimizer.name=sgd", "optimizer.layer_decay=0.5", "optimizer.weight_decay=0"]
    step = make_step(make_task("deeplabv3p", *settings, demo=True))
    found = rates(step.model, step.optimizers["main"])
    backbone = [rate for path, rate in found.items() if path.startswith("backbone.")]
    assert backbone == sorted(backbone) and backbone[0] < backbone[-1] == 0.5
    assert {rate for path, rate in found.items() if not path.startswith("backbone.")} == {1}
