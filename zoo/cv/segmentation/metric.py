"""Intersection over union, Dice and pixel accuracy, from pixel counts over the whole split."""

from collections.abc import Sequence

import numpy as np

from readers.dataset import Batch
from readers.segmentation import IGNORED
from readers.segmentation.masks import pieces
from zoo.exhibits import Confusion
from zoo.task import Metric


class IoU(Metric):
    """A class that no mask holds is unscored. Predicting it still costs the true class its pixels."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._counts = np.zeros((3, len(classes)), np.int64)  # true, predicted and correct pixels by class
        self._confusion = Confusion(classes, "pixels")

    def update(self, predictions: Sequence[np.ndarray], batch: Batch) -> None:
        for prediction, mask in zip(predictions, batch["mask"], strict=True):
            assert prediction.shape == mask.shape
            for predicted, true in zip(pieces(prediction), pieces(mask), strict=True):
                valid = true != IGNORED
                counted = (true[valid], predicted[valid], true[true == predicted])
                self._confusion.add(*counted[:2])
                self._counts += [np.bincount(values, minlength=len(self._classes)) for values in counted]

    def miss(self, truth: dict[int, int]) -> bool:
        """`truth` is the mask's pixels by class."""
        for label, count in truth.items():
            self._counts[0, label] += count
        return True

    def merge(self, other: "IoU") -> None:
        self._counts += other._counts
        self._confusion.merge(other._confusion)

    def confusion(self) -> Confusion:
        return self._confusion

    def score_names(self) -> list[str]:
        return ["miou", "pixel_accuracy", "dice"]

    def scores(self) -> dict[str, float]:
        means = {}
        for name, by_class in IoU.per_class(self).items():  # a subclass may show other columns
            scored = [value for value in by_class.values() if value is not None]
            means[name] = sum(scored) / len(scored)
        true, _, correct = self._counts.sum(axis=1).tolist()
        return {"miou": means["iou"], "pixel_accuracy": correct / true, "dice": means["dice"]}

    def per_class(self) -> dict[str, dict[str, float | None]]:
        rows = list(zip(self._classes, *self._counts.tolist(), strict=True))
        return {
            "iou": {name: both / (true + given - both) if true else None for name, true, given, both in rows},
            "dice": {name: 2 * both / (true + given) if true else None for name, true, given, both in rows},
        }
