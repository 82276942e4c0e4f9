"""How a classifier's weights, or a whole network's, start a network that has a `backbone`."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from zoo.task import WeightPlan

if TYPE_CHECKING:
    from paddle.nn import Layer

_STATISTICS = ("_mean", "_variance", "running_mean", "running_var")


def plan_for_backbone(model: Layer, names: Collection[str], head: tuple[str, ...]) -> WeightPlan:
    """`head` is what depends on the classes. Group norm takes over BatchNorm's scales and shifts."""
    from paddle.nn import GroupNorm

    is_whole = any(name.startswith("backbone.") for name in names)
    rename = {name: name if is_whole else f"backbone.{name}" for name in names}
    grouped = {path for path, layer in model.named_sublayers() if isinstance(layer, GroupNorm)}
    parts = {name: new_name.rpartition(".") for name, new_name in rename.items()}
    unused = tuple(name for name, (path, _, leaf) in parts.items() if path in grouped and leaf in _STATISTICS)
    if is_whole:
        return WeightPlan(unused=unused, head=head)
    new = tuple(f"{name}." for name, _ in model.named_children() if name != "backbone")
    return WeightPlan(rename, ("fc.", "head.fc.", *unused), new=new)
