"""COCO's precision curves of boxes and masks. hotcoco computes them, and gives the numbers of pycocotools."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from readers.detection import boxes as geometry
from readers.detection import masks
from readers.detection.truth import ANY_CLASS, Detections, Truth

ScoredImage = tuple[Truth, Detections]


class _Objects:
    """Those of all images, true or detected, in one table."""

    def __init__(self, owners: Sequence[Truth] | Sequence[Detections]) -> None:
        self._sizes = [owner.size for owner in owners]
        self._masks = [mask for owner in owners for mask in owner.masks]
        self.images = np.repeat(np.arange(len(owners)), [len(owner.labels) for owner in owners])
        self.labels = np.concatenate([owner.labels for owner in owners])
        self.boxes_xywh = geometry.to_xywh(np.concatenate([owner.boxes for owner in owners]).astype(np.float64))

    def run_lengths(self, rows: np.ndarray) -> list[Any]:
        assert len(self._masks) == len(self.labels)
        pairs = zip(rows.tolist(), self.images[rows].tolist(), strict=True)
        return [masks.to_rle(self._masks[row], *self._sizes[image]) for row, image in pairs]


def precision_curves(images: Sequence[ScoredImage], kind: str, max_detections: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each class that has objects, with its [IoU thresholds, recalls, ranges of area]; -1 for a range without any.

    `kind` is `box` or `mask`. Of equal scores, the earlier image's comes first. One class at a time bounds the memory.
    """
    import hotcoco

    if not images:
        return
    truths = [truth for truth, _ in images]
    true = _Objects(truths)
    found = _Objects([own for _, own in images])
    areas = np.concatenate([truth.areas for truth in truths])
    is_crowd = np.concatenate([truth.is_crowd for truth in truths])
    scores = np.concatenate([own.scores for _, own in images])
    results = np.column_stack([found.images, found.boxes_xywh, scores, found.labels])
    sizes = [{"id": number, "height": truth.size[0], "width": truth.size[1]} for number, truth in enumerate(truths)]
    for label in np.unique(true.labels[~is_crowd]).tolist():
        rows = np.flatnonzero((true.labels == label) | (true.labels == ANY_CLASS))
        found_rows = np.flatnonzero(found.labels == label)
        annotations = hotcoco.COCO.from_arrays(
            [sizes[number] for number in np.union1d(true.images[rows], found.images[found_rows]).tolist()],
            [{"id": label, "name": str(label)}],
            true.images[rows],
            np.full(len(rows), label),
            true.boxes_xywh[rows],
            area=areas[rows],
            iscrowd=is_crowd[rows],
            segmentation=true.run_lengths(rows) if kind == "mask" else None,
        )
        run_lengths = found.run_lengths(found_rows) if kind == "mask" else None
        detections = annotations.load_res(results[found_rows], segmentation=run_lengths)
        if run_lengths:  # a detection's area is otherwise its box's
            detections.update_anns(ids=np.arange(len(run_lengths)) + 1, area=hotcoco.mask.area(run_lengths))
        evaluation = hotcoco.COCOeval(annotations, detections, "bbox" if kind == "box" else "segm")
        evaluation.params.max_dets = [max_detections]
        evaluation.evaluate()
        evaluation.accumulate()
        assert evaluation.eval is not None
        yield label, np.asarray(evaluation.eval["precision"])[:, :, 0, :, 0]
