"""Top-1 and top-5 accuracy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from readers.dataset import Batch
from zoo.exhibits import Confusion
from zoo.task import Metric


def ranking(probabilities: np.ndarray) -> np.ndarray:
    """Classes from the likeliest down. Ties go to the lower index, so a constant model gains nothing."""
    return np.argsort(-probabilities, axis=-1, kind="stable")


class Accuracy(Metric):
    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._counts = np.zeros((3, len(classes)), np.int64)  # samples, top-1 hits and top-5 hits by true class
        self._confusion = Confusion(classes, "images")

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        labels = batch["label"]
        top = ranking(np.stack([p["probabilities"] for p in predictions]))[:, :5]
        hits = top == labels[:, None]
        self._confusion.add(labels, top[:, 0])
        for counts, counted in zip(self._counts, (labels, labels[hits[:, 0]], labels[hits.any(1)]), strict=True):
            counts += np.bincount(counted, minlength=len(self._classes))

    def miss(self, truth: int) -> bool:
        self._counts[0, truth] += 1
        return True

    def merge(self, other: "Accuracy") -> None:
        self._counts += other._counts
        self._confusion.merge(other._confusion)

    def confusion(self) -> Confusion:
        return self._confusion

    def scores(self) -> dict[str, float]:
        num_samples, top1, top5 = self._counts.sum(axis=1).tolist()
        return {"top1": top1 / num_samples, "top5": top5 / num_samples}

    def per_class(self) -> dict[str, dict[str, float | None]]:
        rows = zip(self._classes, *self._counts[:2].tolist(), strict=True)
        return {"top1": {name: hits / count if count else None for name, count, hits in rows}}
