"""Loading pretrained weights into a whole image model, or into its backbone. It imports without Paddle."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.architecture import Shapes, WeightPlan, foreign_names

if TYPE_CHECKING:
    from paddle.nn import Layer

Arrays = dict[str, np.ndarray]
_STATISTICS = ("_mean", "_variance", "running_mean", "running_var")
_CLASSIFIER_LAYERS = ("fc.", "fc1.", "fc2.", "head.fc.")
_BACKBONE = re.compile(r"backbone\.(?:body\.(?=conv1\.|bn1\.|layer[1-4]\.))?(?!fpn\.)(.*)")  # `body` is torchvision's
_TIMM_MOBILENET = "blocks.3.5.conv_dw.weight"
_FIRST_SHORTCUT = re.compile(r"\b(?:(?:blocks\.0|bb_0_0|res2a)\.short|layer1\.0\.downsample)\b")


def plan_for_network(model: Layer, names: Collection[str]) -> WeightPlan:
    """The file is the whole model. The last layer with parameters counts as the head."""
    last_layer = list(dict(model.named_parameters()))[-1].rpartition(".")[0]
    convert = partial(_from_paddleclas_vgg, model) if _is_paddleclas_vgg(model, names) else None
    return WeightPlan(foreign_names(model, names), head=(f"{last_layer}.",), convert=convert)


def plan_for_backbone(
    model: Layer, names: Collection[str], head: tuple[str, ...], layers: Mapping[str, str] | None = None
) -> WeightPlan:
    """Loads a classifier's file, or a whole model's, into a model with a `backbone`. `head` depends on the classes.

    `layers` gives our path for another library's layers outside the backbone, by regular expression.
    """
    children = dict(model.named_children())
    own = model.state_dict()
    inner = {name: match[1] for name in names if name not in own and (match := _BACKBONE.fullmatch(name))}
    if not any(name.startswith("backbone.") for name in names):
        inner = {name: name for name in names}
    renamed = foreign_names(children.pop("backbone"), inner.values()) if "backbone" in children else {}
    inner = {name: renamed.get(path, path) for name, path in inner.items()}
    rename = {name: _renamed(name, layers or {}) for name in names}
    rename |= {name: f"backbone.{path}" for name, path in inner.items()}
    classifier = tuple(name for name, path in inner.items() if path.startswith(_CLASSIFIER_LAYERS))
    unused = (*classifier, *unused_statistics(model, rename))
    if all(path.startswith("backbone.") for path in rename.values()):
        return WeightPlan(rename, unused, new=tuple(f"{name}." for name in children))
    return WeightPlan(rename, unused, head=head)


def _renamed(name: str, layers: Mapping[str, str]) -> str:
    path, _, leaf = name.rpartition(".")
    for pattern, ours in layers.items():
        if match := re.fullmatch(pattern, path):
            return f"{match.expand(ours)}.{leaf}"
    return name


def unused_statistics(model: Layer, paths: Mapping[str, str]) -> tuple[str, ...]:
    """Group norm takes over only BatchNorm's scales and shifts. `paths` gives the model's name for each in a file."""
    from paddle.nn import GroupNorm

    grouped = {path for path, layer in model.named_sublayers() if isinstance(layer, GroupNorm)}
    parts = {name: path.rpartition(".") for name, path in paths.items()}
    return tuple(name for name, (layer, _, leaf) in parts.items() if layer in grouped and leaf in _STATISTICS)


def _is_paddleclas_vgg(model: Layer, names: Collection[str]) -> bool:
    return "conv_block_1.conv1.weight" in foreign_names(model, names)


def _from_paddleclas_vgg(model: Layer, arrays: Arrays) -> Arrays:
    """Its convolutions have no biases, and its dropout halves the values in evaluation, where ours does nothing."""
    own = model.state_dict()
    biases = {name: np.zeros(own[name].shape, np.float32) for name in own if name.endswith(".conv.bias")}
    return biases | arrays | {name: arrays[name] / 2 for name in ("fc2.weight", "fc.weight") if name in arrays}


def resnet_settings(shapes: Shapes) -> dict[str, Any]:
    """Paddle's libraries give the first block of ResNet-18 and 34 a projection, though its width stays the same."""
    kernels = [shape for name, shape in shapes.items() if len(shape) == 4 and _FIRST_SHORTCUT.search(name)]
    return {"model.first_projection": True} if any(shape[0] == shape[1] for shape in kernels) else {}


def mobilenet_settings(shapes: Shapes) -> dict[str, Any]:
    """timm's MobileNetV1 has ReLU6, and reads pixels from -1 to 1. Only the names tell it from Paddle's."""
    if not any(name.endswith(_TIMM_MOBILENET) for name in shapes):
        return {}
    return {"model.relu6": True, "data.mean": [0.5] * 3, "data.std": [0.5] * 3}


def num_outputs(layer: Mapping[str, np.ndarray]) -> int | None:
    """Of a linear layer in Paddle's layout, or of a convolution, given its arrays."""
    weight = max(layer.values(), key=np.ndim)
    return int(weight.shape[1 if weight.ndim == 2 else 0]) if weight.ndim else None
