"""What other libraries call the layers of our backbones. Each function gives our path for each of theirs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from paddle import nn


@dataclass(frozen=True)
class _Place:
    """The position of a residual block. All count from 0."""

    stage: int
    index: int
    number: int  # counted through all stages
    stage_length: int


@dataclass(frozen=True)
class _ResNetNames:
    """A unit is a convolution with its norm."""

    conv: str
    norm: str
    stem: str
    deep_stem: Sequence[str]
    block: Callable[[_Place], str]
    units: Sequence[str]
    shortcuts: Sequence[str]
    classifier: str


def _paddledet_block(place: _Place) -> str:
    stage = f"res{place.stage + 2}"
    is_long = place.stage == 2 and place.stage_length > 10
    return f"{stage}.{stage}" + (f"b{place.index}" if is_long and place.index else chr(ord("a") + place.index))


def _transformers(prefix: str) -> _ResNetNames:
    return _ResNetNames(
        conv="convolution",
        norm="normalization",
        stem=f"{prefix}embedder.embedder",
        deep_stem=(),
        block=lambda place: f"{prefix}encoder.stages.{place.stage}.layers.{place.index}",
        units=("layer.0", "layer.1", "layer.2"),
        shortcuts=("shortcut",),
        classifier="classifier.1",
    )


_PADDLECLAS = _ResNetNames(
    conv="conv",
    norm="bn",
    stem="stem.0",
    deep_stem=("stem.0", "stem.1", "stem.2"),
    block=lambda place: f"blocks.{place.number}",
    units=("conv0", "conv1", "conv2"),
    shortcuts=("short",),
    classifier="fc",
)
# PaddleClas has these too, for ResNeXt and SE-ResNeXt, and in its files from before version 2.2.
_PADDLESEG = _ResNetNames(
    conv="_conv",
    norm="_batch_norm",
    stem="conv",
    deep_stem=("conv1_1", "conv1_2", "conv1_3"),
    block=lambda place: f"bb_{place.stage}_{place.index}",
    units=("conv0", "conv1", "conv2"),
    shortcuts=("short",),
    classifier="out",
)
_PADDLEDETECTION = _ResNetNames(
    conv="conv",
    norm="norm",
    stem="conv1.conv1",
    deep_stem=("conv1.conv1_1", "conv1.conv1_2", "conv1.conv1_3"),
    block=_paddledet_block,
    units=("branch2a", "branch2b", "branch2c"),
    shortcuts=("short", "short.conv"),  # the second follows a pooling
    classifier="fc",
)
_PADDLECLAS_WSL = _ResNetNames(
    conv="_conv",
    norm="_bn",
    stem="_conv_stem",
    deep_stem=(),
    block=lambda place: f"_conv{place.stage + 1}_{place.index}",
    units=("_conv0", "_conv1", "_conv2"),
    shortcuts=("_short._conv",),
    classifier="_out",
)
_RESNETS = (
    _PADDLECLAS,
    _PADDLECLAS_WSL,
    _PADDLESEG,
    _PADDLEDETECTION,
    replace(_PADDLEDETECTION, stem="conv1.res_conv1"),  # its ResNeXt
    _transformers(""),
    _transformers("resnet."),
)
# MobileNetV1's 13 blocks, as PaddleDetection and paddle.vision number them, and as timm does.
_PADDLE_BLOCKS = ("2_1", "2_2", "3_1", "3_2", "4_1", "4_2", "5_1", "5_2", "5_3", "5_4", "5_5", "5_6", "6")
_TIMM_BLOCKS = ("0.0", "1.0", "1.1", "2.0", "2.1", "3.0", "3.1", "3.2", "3.3", "3.4", "3.5", "4.0", "4.1")


def resnet_layers(stages: Sequence[nn.Sequential], has_deep_stem: bool) -> dict[str, str]:
    """For PaddleClas, PaddleSeg, PaddleDetection and transformers. The others have our names."""
    paths = {}
    for names in _RESNETS:
        # By their unit: our convolution and norm.
        units = {names.stem: ("conv1", "bn1")}
        if has_deep_stem:
            ours = (("conv1.0", "conv1.1"), ("conv1.3", "conv1.4"), ("conv1.6", "bn1"))
            units = dict(zip(names.deep_stem, ours, strict=False))
        blocks = [
            (stage, index, block) for stage, part in enumerate(stages) for index, block in enumerate(part.children())
        ]
        for number, (stage, index, block) in enumerate(blocks):
            theirs = names.block(_Place(stage, index, number, len(stages[stage])))
            own = f"layer{stage + 1}.{index}"
            for position, unit in enumerate(names.units, 1):
                units[f"{theirs}.{unit}"] = (f"{own}.conv{position}", f"{own}.bn{position}")
            is_pooled = len(getattr(block, "downsample", None) or ()) == 3
            for unit in names.shortcuts:
                units[f"{theirs}.{unit}"] = (f"{own}.downsample.{int(is_pooled)}", f"{own}.downsample.{is_pooled + 1}")
            paths[f"{theirs}.scale.squeeze"] = f"{own}.se.fc1"
            paths[f"{theirs}.scale.excitation"] = f"{own}.se.fc2"
        for unit, (conv, norm) in units.items():
            paths[f"{unit}.{names.conv}"] = conv
            paths[f"{unit}.{names.norm}"] = norm
        paths[names.classifier] = "fc"
    return paths


def mobilenet_layers(blocks: Sequence[str]) -> dict[str, str]:
    """For PaddleClas, PaddleDetection, paddle.vision and timm. `blocks` are the paths of ours."""
    # Our unit, by their convolution and norm.
    units = {
        ("conv.conv", "conv.bn"): "stem",  # PaddleClas
        ("conv1._conv", "conv1._batch_norm"): "stem",  # PaddleDetection, and PaddleClas before version 2.2
        ("conv1.0", "conv1.1"): "stem",  # paddle.vision
        ("conv_stem", "bn1"): "stem",  # timm
        ("conv_head", "bn2"): "fc1",
    }
    for number, (own, paddle_block, timm_block) in enumerate(zip(blocks, _PADDLE_BLOCKS, _TIMM_BLOCKS, strict=True)):
        for kind, timm_conv, timm_norm in (("depthwise", "conv_dw", "bn1"), ("pointwise", "conv_pw", "bn2")):
            counted = f"blocks.{number}.{kind}_conv"
            named = f"conv{paddle_block}._{kind}_conv"
            theirs = [
                (f"{counted}.conv", f"{counted}.bn"),
                (f"{named}._conv", f"{named}._batch_norm"),
                (f"{named}.0", f"{named}.1"),
                (f"blocks.{timm_block}.{timm_conv}", f"blocks.{timm_block}.{timm_norm}"),
            ]
            units |= dict.fromkeys(theirs, f"{own}.{kind}")
    paths = {"classifier": "fc", "out": "fc"}
    for (conv, norm), unit in units.items():
        paths[conv] = f"{unit}.conv"
        paths[norm] = f"{unit}.bn"
    return paths


def xception_layers(num_blocks: int) -> dict[str, str]:
    """For the `Xception65_deeplab` of PaddleClas and PaddleSeg."""
    blocks = [
        *(f"xception_65/entry_flow/block{number}" for number in (1, 2, 3)),
        *(f"xception_65/middle_flow/block{number}" for number in range(1, num_blocks - 4)),
        *("_exit_flow_1", "_exit_flow_2"),
    ]
    units = {"_conv1": "stem.0", "_conv2": "stem.1"}
    paths = {"_fc": "fc"}
    for index, block in enumerate(blocks):
        units[f"{block}._short"] = f"blocks.{index}.shortcut"
        for number in (1, 2, 3):
            for theirs, ours in (("_conv1", "conv_dw"), ("_bn1", "bn_dw"), ("_conv2", "conv_pw"), ("_bn2", "bn_pw")):
                paths[f"{block}._conv{number}.{theirs}"] = f"blocks.{index}.stack.conv{number}.{ours}"
    for theirs, ours in units.items():
        paths[f"{theirs}._conv"] = f"{ours}.conv"
        paths[f"{theirs}._bn"] = f"{ours}.bn"
    return paths
