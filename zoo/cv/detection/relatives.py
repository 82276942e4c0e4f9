"""The weights of PaddleDetection's and torchvision's Mask R-CNN and Faster R-CNN."""

from collections.abc import Collection

import numpy as np

Arrays = dict[str, np.ndarray]

# Our path for each of their layers, by regular expression.
_PADDLEDETECTION = {
    **{rf"neck\.fpn_inner_res{level + 2}_sum(_lateral)?": f"fpn.laterals.{level}" for level in range(4)},
    **{rf"neck\.fpn_res{level + 2}_sum": f"fpn.outputs.{level}" for level in range(4)},
    r"rpn_head\.rpn_feat\.rpn_conv": "rpn.conv",
    r"rpn_head\.rpn_rois_score": "rpn.logits",
    r"rpn_head\.rpn_rois_delta": "rpn.offsets",
    r"bbox_head\.head\.fc6": "box_head.fc1",
    r"bbox_head\.head\.fc7": "box_head.fc2",
    r"bbox_head\.bbox_score": "box_head.logits",
    r"bbox_head\.bbox_delta": "box_head.offsets",
    **{rf"mask_head\.head\.upsample\.mask_inter_feat_{index + 1}": f"mask_head.convs.{index}" for index in range(9)},
    r"mask_head\.head\.upsample\.conv5_mask": "mask_head.upsample",
    r"mask_head\.mask_fcn_logits": "mask_head.logits",
}
# Version 0.13 wrapped the convolutions, and so added `.0` to their names. The published files are older.
_TORCHVISION = {
    r"backbone\.fpn\.inner_blocks\.(\d)(\.0)?": r"fpn.laterals.\1",
    r"backbone\.fpn\.layer_blocks\.(\d)(\.0)?": r"fpn.outputs.\1",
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
_COCO_OUTPUTS = 91
_EPSILON = 1e-5


def is_torchvisions(names: Collection[str]) -> bool:
    return any(name.endswith("roi_heads.box_predictor.cls_score.weight") for name in names)


def from_torchvision(names: Collection[str], arrays: Arrays) -> Arrays:
    """Its background is the first class, and has offsets and a mask too."""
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


def _without_epsilon(arrays: Arrays) -> Arrays:
    """torchvision runs `COCO_V1` with norms that add nothing to the variance. The scales make up for ours."""
    scales = {}
    for name, variance in arrays.items():
        scale = f"{name.removesuffix('._variance')}.weight"
        if name.endswith("._variance") and scale in arrays and arrays[scale].shape == variance.shape:
            scales[scale] = arrays[scale] * np.sqrt(1 + _EPSILON / variance.astype(np.float64))
    return arrays | scales
