"""Comparing two sets of detections of the same images, whose order may differ where scores are almost equal."""

import numpy as np

from zoo.graphs import Arrays

_SAME_BOX = 0.01  # as a share of the largest coordinate
_TIE = 1e-3
_UNMATCHED_ONE_IN = 20


def difference(trained: Arrays, exported: Arrays) -> dict[str, float]:
    """The largest differences between paired detections, in scores, masks, and boxes as a share of their extent.

    Rounding can change NMS or which row is the last, so one detection in twenty may lack a partner, as may those
    that tie with the last. If more do, `labels` is the share of them.
    """
    if any(trained[name].shape != exported[name].shape or not np.isfinite(exported[name]).all() for name in trained):
        return dict.fromkeys(trained, np.inf)
    images = [
        [{name: values[row] for name, values in side.items()} for side in (trained, exported)]
        for row in range(len(trained["scores"]))
    ]
    found = [_one_way(*pair) for ours, theirs in images for pair in ((ours, theirs), (theirs, ours))]
    return {name: max(one[name] for one in found) for name in trained}


def _one_way(ours: Arrays, theirs: Arrays) -> dict[str, float]:
    extent = max(float(ours["boxes"].max()), 1.0)
    distances = np.abs(ours["boxes"][:, None] - theirs["boxes"]).max(axis=2) / extent
    distances[ours["labels"][:, None] != theirs["labels"]] = np.inf
    partners = distances.argmin(axis=1)
    is_real = ours["scores"] > 0
    is_paired = is_real & (distances.min(axis=1) <= _SAME_BOX)
    is_lost = is_real & ~is_paired
    if is_paired.any():
        is_lost &= ours["scores"] > ours["scores"].min() * (1 + _TIE)
    found = {
        name: float(np.abs(values[is_paired] - theirs[name][partners[is_paired]]).max(initial=0))
        for name, values in ours.items()
    }
    lost = float(is_lost.sum() / is_real.sum()) if is_lost.sum() > is_real.sum() // _UNMATCHED_ONE_IN else 0.0
    return {**found, "boxes": found["boxes"] / extent, "labels": lost}
