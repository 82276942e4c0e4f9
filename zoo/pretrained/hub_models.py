"""Which of our configs has the network that a hub's config.json describes."""

import re
from collections.abc import Mapping
from typing import Any

from zoo.pretrained.encoder_configs import ENCODERS, encoder_head, is_encoder, saved_class

KNOWN = (
    "timm's resnet18 to resnet152 (also with `d`), resnext50, resnext101, seresnext50, seresnext101, vgg11 to vgg19 "
    "and mobilenetv1; transformers' ResNet; BERT, ERNIE and XLNet text classifiers; and BERT and ERNIE masked "
    "language models"
)
# Our backbone for each of timm's.
_RESNEXTS = {
    "resnext50_32x4d": "resnext50_32x4d",
    "resnext50d_32x4d": "resnext50_vd_32x4d",
    **{f"resnext101_{size}": f"resnext101_{size}" for size in ("32x4d", "32x8d", "32x16d", "32x32d", "64x4d")},
}
_TIMM: dict[str, tuple[str, dict[str, Any]]] = {
    "mobilenetv1_100": ("mobilenet_v1", {"model.relu6": True}),
    "mobilenetv1_100h": ("mobilenet_v1", {"model.relu6": True, "model.backbone": "mobilenet_v1h"}),
    "mobilenetv1_125": ("mobilenet_v1", {"model.relu6": True, "model.backbone_width": 1.25}),
    **{name: ("resnet50", {"model.name": "backbone", "model.backbone": ours}) for name, ours in _RESNEXTS.items()},
    **{f"resnet{depth}": ("resnet18", {"model.depth": depth}) for depth in (18, 34, 50, 101, 152)},
    **{f"resnet{depth}d": ("resnet18", {"model.depth": depth, "model.vd": True}) for depth in (18, 34, 50, 101, 152)},
    **{f"seresnext{depth}_32x4d": (f"se_resnext{depth}", {}) for depth in (50, 101)},
    **{f"vgg{depth}{norm}": (f"vgg{depth}{norm}", {}) for depth in (11, 13, 16, 19) for norm in ("", "_bn")},
}
# By transformers' `layer_type` and `depths`.
_DEPTHS = {
    "basic [2, 2, 2, 2]": 18,
    "basic [3, 4, 6, 3]": 34,
    "bottleneck [3, 4, 6, 3]": 50,
    "bottleneck [3, 4, 23, 3]": 101,
    "bottleneck [3, 8, 36, 3]": 152,
}
_MAX_LENGTH = 512


def _encoder_config(network: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """It reads as long a text as it has positions for. A head for single tokens would pass for a classifier."""
    kind = network["model_type"]
    head = encoder_head(network)
    if kind not in ENCODERS or head == "other":
        return None
    positions = network.get("max_position_embeddings")
    length = min(positions, _MAX_LENGTH) if isinstance(positions, int) and positions > 0 else _MAX_LENGTH
    return "bert_pretrain" if head == "masked_tokens" else kind, {"data.max_length": length}


def network_name(network: Mapping[str, Any]) -> str:
    return str(network.get("architecture") or saved_class(network) or network.get("model_type") or "not stated")


def config_for(network: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """A shipped config's name and its overrides. None if we have no such network."""
    if is_encoder(network):
        return _encoder_config(network)
    if network.get("model_type") == "resnet":
        depth = _DEPTHS.get(f"{network.get('layer_type')} {network.get('depths')}")
        return None if depth is None else ("resnet18", {"model.depth": depth})
    return _TIMM.get(re.sub(r"\..*", "", network_name(network)))
