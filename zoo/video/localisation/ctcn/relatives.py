"""The weights of the original C-TCN, whose layers Paddle 1.x numbered in the order in which they were made."""

from collections.abc import Collection, Sequence

from zoo.architecture import WeightPlan

_NORM = {"w_0": "weight", "b_0": "bias", "w_1": "_mean", "w_2": "_variance"}
_CONV = {"w_0": "weight", "b_0": "bias"}
_HEADS = {"loc_pred_conv1": "location.encoder.conv", "loc_pred_conv2": "location.mix"}
_HEADS |= {"cls_pred_conv1": "classes.encoder.conv", "cls_pred_conv2": "classes.mix"}
_PYRAMID = (
    *(f"pyramid.extra.{index}" for index in range(4)),
    *(f"pyramid.laterals.{index}" for index in (3, 2, 1, 0)),
    *(f"pyramid.smoothing.{index}" for index in (2, 1, 0)),
)


def _original_names(depth: Sequence[int]) -> dict[str, str]:
    units = ["stem.0", "stem.1"]
    for stage, num_blocks in enumerate(depth):
        for block in range(num_blocks):
            parts = ("reduce", "temporal", "expand", *(() if block else ("shortcut",)))
            units += [f"stages.{stage}.{block}.{part}" for part in parts]
    names = {}
    for number, unit in enumerate(units):
        names[f"conv2d_{number}.w_0"] = f"{unit}.conv.weight"
        names |= {f"batch_norm_{number}.{theirs}": f"{unit}.norm.{ours}" for theirs, ours in _NORM.items()}
    for number, layer in enumerate(_PYRAMID, len(units)):
        names |= {f"conv2d_{number}.{theirs}": f"{layer}.{ours}" for theirs, ours in _CONV.items()}
    for theirs, ours in _HEADS.items():
        names |= {f"{theirs}_weights": f"{ours}.weight", f"{theirs}_bias": f"{ours}.bias"}
    return names


def plan_ctcn(names: Collection[str], depth: Sequence[int]) -> WeightPlan:
    """For our own file, for what `fluid.save` pickles, or for `save_params`, which sorts the names and drops them."""
    rename = _original_names(depth)
    if set(names) == set(map(str, range(len(rename)))):
        rename = {str(position): rename[name] for position, name in enumerate(sorted(rename))}
    return WeightPlan(rename, head=("classes.mix.",))
