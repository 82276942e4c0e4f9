"""The scores of a detector: COCO's average precision of boxes and masks, and Pascal VOC's of boxes."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from readers.dataset import Batch
from readers.detection import boxes as geometry
from readers.detection.results import to_records
from readers.detection.truth import ANY_CLASS, Detections, Id, Truth, id_order
from zoo.cv.detection.coco_ap import ScoredImage, precision_curves
from zoo.cv.detection.voc_ap import VOC_SCORES, voc_scores
from zoo.exhibits import Confusion
from zoo.matching import MIN_OVERLAP, Pairs, pair_up
from zoo.task import Metric

COCO_MAX_DETECTIONS = 100
# For each score, its IoU thresholds and its range of areas among COCO's.
_SCORES = {
    "ap": (slice(None), 0),
    "ap50": (slice(0, 1), 0),
    "ap75": (slice(5, 6), 0),
    "ap_small": (slice(None), 1),
    "ap_medium": (slice(None), 2),
    "ap_large": (slice(None), 3),
}
_BY_CLASS = ("ap", "ap50")


class CocoAP(Metric):
    """`box_ap`, `box_ap50`, ..., and the same for `mask`. A class or a size without objects is left out.

    `with_voc` adds `voc_map` and `voc07_map`.
    """

    def __init__(
        self,
        classes: Sequence[str],
        with_masks: bool,
        max_detections: int = COCO_MAX_DETECTIONS,
        min_score: float = 0.5,
        with_voc: bool = False,
    ) -> None:
        self._with_voc = with_voc
        self._min_score = min_score
        self._classes = classes
        self._kinds = ("box", "mask") if with_masks else ("box",)
        self._max_detections = max(max_detections, COCO_MAX_DETECTIONS)
        self._images: list[ScoredImage] = []
        self._category_ids: Sequence[Id | None] = ()
        self._computed: dict[str, dict[int, float]] | None = None

    def update(self, predictions: Sequence[Detections], batch: Batch) -> None:
        self.add(list(zip(batch["truth"], predictions, strict=True)), batch["category_ids"][0])

    def add(self, images: Sequence[ScoredImage], category_ids: Sequence[Id | None]) -> None:
        self._images += images
        self._category_ids = category_ids or self._category_ids
        self._computed = None

    def miss(self, truth: Truth) -> bool:
        self.add([(truth, Detections.none(truth.size))], ())
        return True

    def merge(self, other: "CocoAP") -> None:
        self.add(other._images, other._category_ids)

    def _by_class(self) -> dict[str, dict[int, float]]:
        if self._computed is None:
            images = sorted(self._images, key=lambda image: id_order(image[0].image_id))
            computed: dict[str, dict[int, float]] = {f"{kind}_{name}": {} for kind in self._kinds for name in _SCORES}
            for kind in self._kinds:
                for label, precision in precision_curves(images, kind, self._max_detections):
                    for name, (thresholds, size) in _SCORES.items():
                        if precision[0, 0, size] >= 0:
                            computed[f"{kind}_{name}"][label] = float(precision[thresholds, :, size].mean())
            self._computed = computed | (voc_scores(images) if self._with_voc else {})
        return self._computed

    def score_names(self) -> list[str]:
        """VOC's metrics are always listed, since choosing one in eval.score turns them on."""
        return [*(f"{kind}_{name}" for kind in self._kinds for name in _SCORES), *VOC_SCORES]

    def scores(self) -> dict[str, float]:
        """Empty for a split without objects, such as a challenge's test set."""
        return {name: float(np.mean(list(values.values()))) for name, values in self._by_class().items() if values}

    def per_class(self) -> dict[str, dict[str, float | None]]:
        keys = [*(f"{kind}_{name}" for kind in self._kinds for name in _BY_CLASS), *VOC_SCORES]
        tables = {key: self._by_class().get(key) for key in keys}
        return {
            key: {name: table.get(label) for label, name in enumerate(self._classes)}
            for key, table in tables.items()
            if table
        }

    def confusion(self) -> Confusion:
        rule = (
            f"Only detections with a score of at least {self._min_score:g} (detect.draw_score) count. A match needs a "
            "box IoU of 0.5."
        )
        confusion = Confusion(self._classes, "objects", rule, has_nothing=True)
        for truth, found in self._images:
            paired = pairs(truth, found, len(self._classes), self._min_score)
            confusion.add(paired.true, paired.predicted)
        return confusion

    def write(self, folder: Path) -> list[Path]:
        """COCO's result JSON. A class that has no id in the scored file is left out."""
        path = folder / "results.json"
        results = (
            json.dumps({"image_id": truth.image_id, **record})
            for truth, found in self._images
            for record in to_records(found, self._category_ids)
            if record["category_id"] is not None
        )
        with path.open("w", encoding="utf-8") as file:
            file.write("[")
            for position, result in enumerate(results):
                file.write(f",\n{result}" if position else result)
            file.write("]\n")
        return [path]


def pairs(truth: Truth, found: Detections, num_classes: int, min_score: float) -> Pairs:
    """Matches detections with objects. A detection inside a crowd of its class is not a false positive."""
    order = np.argsort(-found.scores, kind="stable")[: np.count_nonzero(found.scores >= min_score)]
    boxes = found.boxes[order, None]
    labels = found.labels[order]
    crowd = truth.is_crowd
    inside = geometry.intersection(boxes, truth.boxes[crowd]) >= MIN_OVERLAP * geometry.areas(boxes)
    inside &= (truth.labels[crowd] == labels[:, None]) | (truth.labels[crowd] == ANY_CLASS)
    overlap = geometry.iou(boxes, truth.boxes[~crowd])
    return pair_up(overlap, truth.labels[~crowd], labels, num_classes, inside.any(axis=1))
