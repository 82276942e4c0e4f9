"""Which of our configs has the network that a hub's config.json describes."""

import re
from collections.abc import Mapping
from typing import Any

KNOWN = "timm's resnet18 to resnet152, their `d` forms, seresnext50 and 101, vgg11 to vgg19, and transformers' ResNet"
_TIMM = {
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


def network_name(network: Mapping[str, Any]) -> str:
    return str(network.get("architecture") or network.get("model_type") or "not stated")


def config_for(network: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """A shipped config's name and its overrides. None if we have no such network."""
    if network.get("model_type") == "resnet":
        depth = _DEPTHS.get(f"{network.get('layer_type')} {network.get('depths')}")
        return None if depth is None else ("resnet18", {"model.depth": depth})
    return _TIMM.get(re.sub(r"\..*", "", network_name(network)))
