"""The weights of PaddleDetection's and torchvision's detectors."""

from collections.abc import Collection, Mapping

import numpy as np

Arrays = dict[str, np.ndarray]


def _paddledetection_fpn(first: int) -> dict[str, str]:
    """Its layers are named after ResNet's stages, 2 to 5."""
    stages = range(first, 6)
    laterals = {rf"neck\.fpn_inner_res{stage}_sum(_lateral)?": f"fpn.laterals.{stage - first}" for stage in stages}
    return laterals | {rf"neck\.fpn_res{stage}_sum": f"fpn.outputs.{stage - first}" for stage in stages}


def _retinanet_head(ours: str, paddle_name: str, torch_name: str, torch_output: str) -> dict[str, str]:
    theirs = rf"head\.{torch_name}_head"
    return {
        rf"head\.conv_feat\.fcos_head_{paddle_name}_tower_conv_(\d+)\.conv": rf"{ours}.convs.\1",
        rf"head\.retina_{paddle_name}": f"{ours}.output",
        **{rf"{theirs}\.conv\.{2 * index}": f"{ours}.convs.{index}" for index in range(4)},
        rf"{theirs}\.conv\.(\d+)\.0": rf"{ours}.convs.\1",
        rf"{theirs}\.conv\.(\d+)\.1": rf"{ours}.norms.\1",
        rf"{theirs}\.{torch_output}": f"{ours}.output",
    }


# Our path for each of their layers, by regular expression.
_PADDLEDETECTION = {
    **_paddledetection_fpn(2),
    r"rpn_head\.rpn_feat\.rpn_conv": "rpn.conv",
    r"rpn_head\.rpn_rois_score": "rpn.logits",
    r"rpn_head\.rpn_rois_delta": "rpn.offsets",
    r"bbox_head\.head\.fc6": "box_head.fc1",
    r"bbox_head\.head\.fc7": "box_head.fc2",
    r"bbox_head\.bbox_score": "box_head.logits",
    r"bbox_head\.bbox_delta": "box_head.offsets",
    r"bbox_head\.head\.(\d+)\.fc6": r"box_head.\1.fc1",
    r"bbox_head\.head\.(\d+)\.fc7": r"box_head.\1.fc2",
    r"bbox_head\.bbox_score_stage(\d+)": r"box_head.\1.logits",
    r"bbox_head\.bbox_delta_stage(\d+)": r"box_head.\1.offsets",
    **{rf"mask_head\.head\.upsample\.mask_inter_feat_{index + 1}": f"mask_head.convs.{index}" for index in range(9)},
    r"mask_head\.head\.upsample\.conv5_mask": "mask_head.upsample",
    r"mask_head\.mask_fcn_logits": "mask_head.logits",
}
# Version 0.13 wrapped the convolutions, and so added `.0` to their names. The published files are older.
_TORCHVISION_FPN = {
    r"backbone\.fpn\.inner_blocks\.(\d)(\.0)?": r"fpn.laterals.\1",
    r"backbone\.fpn\.layer_blocks\.(\d)(\.0)?": r"fpn.outputs.\1",
}
_TORCHVISION = {
    **_TORCHVISION_FPN,
    r"rpn\.head\.conv(\.0\.0)?": "rpn.conv",
    r"rpn\.head\.cls_logits": "rpn.logits",
    r"rpn\.head\.bbox_pred": "rpn.offsets",
    r"roi_heads\.box_head\.fc6": "box_head.fc1",
    r"roi_heads\.box_head\.fc7": "box_head.fc2",
    r"roi_heads\.box_predictor\.cls_score": "box_head.logits",
    r"roi_heads\.box_predictor\.bbox_pred": "box_head.offsets",
    r"roi_heads\.mask_head\.(\d+)\.0": r"mask_head.convs.\1",
    **{rf"roi_heads\.mask_head\.mask_fcn{index + 1}": f"mask_head.convs.{index}" for index in range(9)},
    r"roi_heads\.mask_predictor\.conv5_mask": "mask_head.upsample",
    r"roi_heads\.mask_predictor\.mask_fcn_logits": "mask_head.logits",
}
LAYERS = _PADDLEDETECTION | _TORCHVISION
RETINANET_LAYERS = {
    **_paddledetection_fpn(3),
    **_TORCHVISION_FPN,
    r"neck\.fpn_([67])": r"p\1",
    r"backbone\.fpn\.extra_blocks\.p([67])": r"p\1",
    **_retinanet_head("class_head", "cls", "classification", "cls_logits"),
    **_retinanet_head("box_head", "reg", "regression", "bbox_reg"),
}
_COCO_OUTPUTS = 91
_EPSILON = 1e-5


def is_torchvisions(names: Collection[str]) -> bool:
    classifiers = ("roi_heads.box_predictor.cls_score.weight", "head.classification_head.cls_logits.weight")
    return any(name.endswith(classifiers) for name in names)


def retinanet_settings(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, str]:
    """What sets apart the form of torchvision's `retinanet_resnet50_fpn_v2`, and of detectron2's P6."""
    settings = {}
    for name, shape in shapes.items():
        if name.endswith(("extra_blocks.p6.weight", "neck.fpn_6.weight")) and len(set(shape[:2])) > 1:
            settings["model.p6_from"] = "c5"
        if name.endswith("head.classification_head.conv.0.1.weight"):
            settings["model.head_norm"] = "group"
    return settings


def from_torchvision(names: Collection[str], arrays: Arrays) -> Arrays:
    """In torchvision the background is the first class, and has box offsets and a mask too."""
    converted = dict(arrays)
    for leaf in ("weight", "bias"):
        if (logits := arrays.get(f"box_head.logits.{leaf}")) is not None:
            converted[f"box_head.logits.{leaf}"] = np.roll(logits, -1, axis=-1)
        if (offsets := arrays.get(f"box_head.offsets.{leaf}")) is not None:
            converted[f"box_head.offsets.{leaf}"] = offsets[..., 4:]
        if (masks := arrays.get(f"mask_head.logits.{leaf}")) is not None:
            converted[f"mask_head.logits.{leaf}"] = masks[1:]
    is_published = "rpn.head.conv.weight" in names and np.size(arrays.get("box_head.logits.bias", ())) == _COCO_OUTPUTS
    return _without_epsilon(converted) if is_published else converted


def from_torchvisions_retinanet(names: Collection[str], anchors_per_cell: int, arrays: Arrays) -> Arrays:
    """Each output is a class of its own. Only of COCO's 91 is the first known to be the unused background."""
    if np.size(arrays.get("class_head.output.bias", ())) != _COCO_OUTPUTS * anchors_per_cell:
        return arrays
    is_class = np.arange(_COCO_OUTPUTS * anchors_per_cell) % _COCO_OUTPUTS > 0
    converted = arrays | {
        name: array[is_class] for name, array in arrays.items() if name.startswith("class_head.output.")
    }
    return _without_epsilon(converted) if "head.classification_head.conv.0.weight" in names else converted


def _without_epsilon(arrays: Arrays) -> Arrays:
    """torchvision runs `COCO_V1` with a BatchNorm epsilon of 0. The scales are adjusted to cancel our epsilon."""
    scales = {}
    for name, variance in arrays.items():
        scale = f"{name.removesuffix('._variance')}.weight"
        if name.endswith("._variance") and scale in arrays and arrays[scale].shape == variance.shape:
            scales[scale] = arrays[scale] * np.sqrt(1 + _EPSILON / variance.astype(np.float64))
    return arrays | scales
