"""The weights of PaddleSeg's DeepLabV3P."""

from typing import Any

from zoo.architecture import Shapes

# Our path for each of its units of a convolution and a norm, by regular expression.
_PLAIN = {
    r"head\.aspp\.aspp_blocks\.0": "aspp.branches.0",
    r"head\.aspp\.global_avg_pool\.1": "aspp.pooled",
    r"head\.aspp\.conv_bn_relu": "aspp.project",
    r"head\.decoder\.conv_bn_relu1": "decoder.tap",
}
_SEPARABLE = {
    r"head\.aspp\.aspp_blocks\.([1-3])": r"aspp.branches.\1",
    r"head\.decoder\.conv_bn_relu2": "decoder.fuse.0",
    r"head\.decoder\.conv_bn_relu3": "decoder.fuse.1",
}
_PARTS = {"_conv": "conv", "_batch_norm": "bn"}
_HALVES = {"depthwise_conv": "dw", "piontwise_conv": "pw"}  # spelt so in PaddleSeg

PADDLESEG_LAYERS = {
    **{rf"{unit}\.{part}": f"{ours}.{own}" for unit, ours in _PLAIN.items() for part, own in _PARTS.items()},
    **{
        rf"{unit}\.{half}\.{part}": f"{ours}.{own}_{suffix}"
        for unit, ours in _SEPARABLE.items()
        for half, suffix in _HALVES.items()
        for part, own in _PARTS.items()
    },
    r"head\.decoder\.conv": "classifier",
}


def paddleseg_settings(shapes: Shapes) -> dict[str, Any]:
    """Its defaults, which all its published DeepLabV3P have. No tensor shows the output stride."""
    if not any("piontwise_conv" in name for name in shapes):
        return {}
    return {"model.head": "paddleseg", "model.align_corners": False, "data.mean": [0.5] * 3, "data.std": [0.5] * 3}
