"""Pascal VOC's average precision of boxes at an IoU of 0.5: VOC2007's at 11 recalls, and the area of later years.

The devkit adds a pixel to each side of a box, since it counts pixels. Our boxes lie on the pixels' edges, so their
plain IoU is that same number.
"""

from collections.abc import Sequence

import numpy as np

from readers.detection import boxes as geometry
from readers.detection.truth import ANY_CLASS, Detections, Truth

VOC_SCORES = ("voc_map", "voc07_map")

_MIN_IOU = 0.5
_RECALLS = np.arange(0, 1.1, 0.1)  # with the rounding that published figures have: the fourth is just above 0.3
_PAIRS_AT_ONCE = 1 << 20


def _match(truth: Truth, found: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Which detections are hits, and which count at all.

    Unlike COCO's, a detection goes to the object that it overlaps most, even if that one is taken. On a difficult
    object, which we hold as a crowd, it does not count.
    """
    is_hit = np.zeros(len(found.labels), bool)
    if not len(truth.labels) or not len(found.labels):
        return is_hit, ~is_hit
    nearest = np.zeros(len(found.labels), np.int64)
    is_close = is_hit.copy()
    order = np.argsort(-found.scores, kind="stable")
    for rows in np.array_split(order, 1 + len(order) * len(truth.labels) // _PAIRS_AT_ONCE):
        is_same = (truth.labels == found.labels[rows, None]) | (truth.labels == ANY_CLASS)
        overlaps = geometry.iou(found.boxes[rows, None], truth.boxes) * is_same
        nearest[rows] = overlaps.argmax(axis=1)
        is_close[rows] = overlaps.max(axis=1) > _MIN_IOU
    claims = order[is_close[order]]
    is_hit[claims[np.unique(nearest[claims], return_index=True)[1]]] = True
    return is_hit, ~(is_close & truth.is_crowd[nearest])


def voc_scores(images: Sequence[tuple[Truth, Detections]]) -> dict[str, dict[int, float]]:
    """Each of `VOC_SCORES` by class, for the classes that have objects."""
    scores: dict[str, dict[int, float]] = {name: {} for name in VOC_SCORES}
    if not images:
        return scores
    is_hit, is_counted = map(np.concatenate, zip(*(_match(*image) for image in images), strict=True))
    order = np.argsort(-np.concatenate([found.scores for _, found in images]), kind="stable")
    order = order[is_counted[order]]
    labels = np.concatenate([found.labels for _, found in images])[order]
    objects = np.concatenate([truth.labels[~truth.is_crowd] for truth, _ in images])
    for label, count in zip(*np.unique(objects, return_counts=True), strict=True):
        hits = is_hit[order[labels == label]]
        precision = hits.cumsum() / np.arange(1, len(hits) + 1)
        envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
        scores["voc_map"][int(label)] = float(envelope[:-1][hits].sum() / count)
        scores["voc07_map"][int(label)] = float(envelope[np.searchsorted(hits.cumsum() / count, _RECALLS)].mean())
    return scores
