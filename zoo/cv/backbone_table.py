"""The backbones by `model.backbone`, for classification, segmentation and detection. It imports without Paddle."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import AfterValidator, Field

from readers.settings import IMPORT_PATH
from zoo.errors import ConfigError
from zoo.runtime.imports import import_class

if TYPE_CHECKING:
    from zoo.cv.backbones.base import Backbone
    from zoo.cv.layers import Norm


class BackboneEntry:
    """A class or function that makes a `Backbone`, and the arguments that are fixed under this name."""

    def __init__(self, path: str, **arguments: object) -> None:
        self.path = path
        self.arguments = arguments

    def factory(self) -> Callable[..., Backbone]:
        return pkgutil.resolve_name(self.path)

    def options(self) -> set[str]:
        """The arguments that it leaves to a `BackboneSpec`."""
        return set(inspect.signature(self.factory()).parameters) - set(self.arguments)


_RESNET = "zoo.cv.backbones:resnet"
_RESNET_DEPTHS = (10, 18, 34, 50, 101, 152)
# Depth, groups, and the width of a group. Depth 14 is for demos, as ResNet-10 is.
_RESNEXTS = [(14, 32, 4), *((depth, groups, 4) for depth in (50, 101, 152) for groups in (32, 64))]
_WIDE_RESNEXTS = [(101, 32, 8), (101, 32, 16), (101, 32, 32)]


def _resnexts(sizes: Sequence[tuple[int, int, int]], vd: bool) -> dict[str, BackboneEntry]:
    variant = "_vd" if vd else ""
    return {
        f"resnext{depth}{variant}_{groups}x{group_width}d": BackboneEntry(
            "zoo.cv.backbones:resnext", depth=depth, groups=groups, group_width=group_width, vd=vd
        )
        for depth, groups, group_width in sizes
    }


BACKBONES = {
    **{f"resnet{depth}": BackboneEntry(_RESNET, depth=depth) for depth in _RESNET_DEPTHS},
    **{f"resnet{depth}_vd": BackboneEntry(_RESNET, depth=depth, vd=True) for depth in _RESNET_DEPTHS},
    **_resnexts([*_RESNEXTS, *_WIDE_RESNEXTS], vd=False),
    **_resnexts(_RESNEXTS, vd=True),
    **{f"se_resnext{depth}": BackboneEntry("zoo.cv.backbones:se_resnext", depth=depth) for depth in (50, 101, 152)},
    **{
        f"vgg{depth}_bn": BackboneEntry("zoo.cv.backbones:VGG", depth=depth, batch_norm=True, num_classes=0)
        for depth in (11, 13, 16, 19)
    },
    "xception65": BackboneEntry("zoo.cv.backbones:Xception"),
    "mobilenet_v1": BackboneEntry("zoo.cv.backbones:MobileNetV1"),
    "mobilenet_v1h": BackboneEntry("zoo.cv.backbones:MobileNetV1", head_conv=True),
}


def _known_backbone(name: str) -> str:
    if name not in BACKBONES and not IMPORT_PATH.fullmatch(name):
        raise ValueError(f"expected {', '.join(BACKBONES)}, or your own package.module:Class")
    return name


BackboneName = Annotated[str, AfterValidator(_known_backbone)]
FirstProjection = Annotated[
    bool, Field(description="Give the first block of ResNet-18 or 34 a 1x1 shortcut, as Paddle's weights need.")
]
Relu6 = Annotated[bool, Field(description="Use ReLU6 instead of ReLU in MobileNet, as timm's weights need.")]


@dataclass(frozen=True)
class BackboneSpec:
    """What a model asks of its backbone. An entry of the table is passed the fields that it has arguments for."""

    # A backbone that cannot honour one of these is an error.
    norm: Norm
    output_stride: int = 32
    width: float = 1.0  # multiplies the channels
    frozen_stages: int = 0  # counted along `Backbone.freezable_stages`
    needed_strides: Sequence[int] = ()  # of the stages that the model reads
    # For the backbone's own classifier head. With 0 classes it has none.
    num_classes: int = 0
    dropout: float = 0.0
    # These describe one family, and mean nothing to the others.
    multi_grid: Sequence[int] = (1, 1, 1)
    zero_init_residual: bool = False
    residual_scale: float = 1.0
    first_projection: bool = False
    middle_blocks: int = 16
    relu6: bool = False


def has_own_classifier(name: str) -> bool:
    return name in BACKBONES and "num_classes" in BACKBONES[name].options()


def refuse_for_own_backbone(name: str, changed: Mapping[str, bool]) -> None:
    """`changed` says of each setting whether it has left its default.

    Not in `build_backbone`: a detector's config may inherit these keys, and must still take a user's backbone.
    """
    if name not in BACKBONES and any(changed.values()):
        raise ConfigError(
            f"model.backbone: {name} is given only output_stride and norm; set its width or freeze it inside that "
            f"class, and remove {' and '.join(changed)}."
        )


def build_backbone(name: str, spec: BackboneSpec) -> Backbone:
    """From the table, or a user's `package.module:Class`, which gets only `output_stride` and `norm`."""
    if name not in BACKBONES:
        backbone = _own_backbone(name, spec)
        _check_strides(name, backbone, spec.needed_strides)
        return backbone
    entry = BACKBONES[name]
    options = entry.options()
    _check_options(name, options, spec)
    given = {option: value for option, value in vars(spec).items() if option in options}
    backbone = entry.factory()(**entry.arguments, **given)
    _check_strides(name, backbone, spec.needed_strides)
    _freeze_stages(name, backbone, spec.frozen_stages)
    return backbone


def _own_backbone(path: str, spec: BackboneSpec) -> Backbone:
    from paddle.nn import Layer

    own: Callable[..., Layer] = import_class(path, Layer, "model.backbone")
    try:
        inspect.signature(own).bind(output_stride=spec.output_stride, norm=spec.norm)
    except TypeError as error:
        raise ConfigError(f"model.backbone: {path} must take output_stride and norm ({error}).") from None
    backbone = own(output_stride=spec.output_stride, norm=spec.norm)
    if not (hasattr(backbone, "stages") and len(getattr(backbone, "channels", ())) > 1):
        raise ConfigError(
            f"model.backbone: give {path} a method `stages` that returns two or more feature maps, and an attribute "
            "`channels` with their channel counts."
        )
    return cast("Backbone", backbone)  # it need not be a subclass


def _check_options(name: str, options: set[str], spec: BackboneSpec) -> None:
    if spec.width != 1 and "width" not in options:
        raise ConfigError(f"model.backbone: {name} has only one width; set model.backbone_width=1.")
    if spec.norm.kind != "batch" and "norm" not in options:
        raise ConfigError(
            f"model.backbone: {name} does not support `{spec.norm.kind}` normalisation; choose another backbone."
        )
    if spec.output_stride != 32 and "output_stride" not in options:
        raise ConfigError(
            f"model.backbone: {name} does not support model.output_stride={spec.output_stride}; choose another "
            "backbone."
        )


def _check_strides(name: str, backbone: Backbone, needed: Sequence[int]) -> None:
    from zoo.cv.backbones.base import strides_of

    if set(needed) <= set(strides_of(backbone)):
        return
    remedy = "choose another backbone" if name in BACKBONES else "give it four stages, at strides 4 to 32"
    raise ConfigError(
        f"model.backbone: this model needs feature maps at the strides {', '.join(map(str, needed))}, but {name} has "
        f"{len(backbone.channels)} stages; {remedy}."
    )


def _freeze_stages(name: str, backbone: Backbone, count: int) -> None:
    from zoo.cv.layers import freeze

    stages = backbone.freezable_stages()
    if count > len(stages):
        raise ConfigError(
            f"model.backbone: {name} has {len(stages)} stages that can be frozen; lower model.frozen_stages from "
            f"{count} to {len(stages)}."
        )
    for layers in stages[:count]:
        for layer in layers:
            freeze(layer)
