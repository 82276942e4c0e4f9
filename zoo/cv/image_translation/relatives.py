"""The generators that the PyTorch code of CycleGAN's and StarGAN's authors saves, each in a file of its own."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from readers.files import natural_key
from zoo.architecture import WeightPlan

if TYPE_CHECKING:
    from paddle.nn import Layer

_SEQUENTIAL = re.compile(r"(?:model|main)\.[0-9]+\.")
_STATISTICS = ("running_mean", "running_var")


def plan_for_generator(model: Layer, path: str, names: Collection[str]) -> WeightPlan:
    """Such a file numbers its layers, in the order of ours. It initialises only the generator at `path`."""
    if not names or not all(map(_SEQUENTIAL.match, names)):
        return WeightPlan()
    own = [name for name in model.state_dict() if name.startswith(f"{path}.")]
    has_statistics = any(name.endswith("._mean") for name in own)
    # Their instance norms may have running statistics, which they never use.
    unused = () if has_statistics else tuple(name for name in names if name.endswith(_STATISTICS))
    theirs = sorted({name.rpartition(".")[0] for name in names if name not in unused}, key=natural_key)
    layers = dict(zip(theirs, dict.fromkeys(name.rpartition(".")[0] for name in own), strict=False))
    parts = (name.rpartition(".") for name in names)
    rename = {f"{layer}.{leaf}": f"{layers[layer]}.{leaf}" for layer, _, leaf in parts if layer in layers}
    return WeightPlan(rename, unused, new=tuple(f"{name}." for name, _ in model.named_children() if name != path))
