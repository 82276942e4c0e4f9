"""The scores of classification with one label and with several. They equal scikit-learn's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from readers.dataset import Batch
from zoo.class_scores import ByClass, by_name, precision_recall_f1, ranking
from zoo.exhibits import Confusion
from zoo.task import Metric

MAX_KEPT = 1 << 26  # probabilities that `eval.auc=auto` keeps: 256 MiB. ImageNet has 50 million
_COLUMNS_AT_ONCE = 32


def _columns(blocks: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Of the blocks of rows joined, without a second copy of them all."""
    for start in range(0, blocks[0].shape[1], _COLUMNS_AT_ONCE):
        yield from np.concatenate([block[:, start : start + _COLUMNS_AT_ONCE] for block in blocks]).T.copy()


def _auc_and_ap(scores: np.ndarray, is_positive: np.ndarray, num_positives: int) -> tuple[float, float]:
    """The area under one class's ROC curve, and its average precision. Positives without a score are never found."""
    if not num_positives:
        return np.nan, np.nan
    positives = np.sort(scores[is_positive])
    negatives = np.sort(scores[~is_positive])
    below = np.searchsorted(negatives, positives, "left")
    not_above = np.searchsorted(negatives, positives, "right")
    auc = (below + not_above).sum() / (2 * num_positives * len(negatives)) if len(negatives) else np.nan
    found = len(positives) - np.searchsorted(positives, positives, "left")
    return auc, (found / (found + len(negatives) - below)).sum() / num_positives


def _macro(by_class: ByClass) -> dict[str, float]:
    return {name: float(np.nanmean(values)) for name, values in by_class.items() if not np.isnan(values).all()}


class Accuracy(Metric):
    """Top-1 and top-5 accuracy, and the macro precision, recall, F1 and one-against-the-rest AUC.

    The AUC needs every probability, and is left out if there are more than `max_kept`.
    """

    def __init__(self, classes: Sequence[str], max_kept: float = MAX_KEPT) -> None:
        self._classes = classes
        self._counts = np.zeros((4, len(classes)), np.int64)  # by class: samples, top-1 hits, top-5 hits, predictions
        self._confusion = Confusion(classes, "images")
        self._max_kept = max_kept
        self._probabilities: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []
        self._auc: np.ndarray | None = None

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        labels = batch["label"]
        probabilities = np.stack([p["probabilities"] for p in predictions])
        top = ranking(probabilities)[:, :5]
        hits = top == labels[:, None]
        self._confusion.add(labels, top[:, 0])
        counted = (labels, labels[hits[:, 0]], labels[hits.any(1)], top[:, 0])
        self._counts += [np.bincount(classes, minlength=len(self._classes)) for classes in counted]
        self._keep([probabilities], [labels.copy()])

    def _keep(self, probabilities: list[np.ndarray], labels: list[np.ndarray]) -> None:
        self._auc = None
        self._probabilities += probabilities
        self._labels += labels
        if self._counts[3].sum() * len(self._classes) > self._max_kept:
            self._probabilities = []
            self._labels = []

    def miss(self, truth: int) -> bool:
        self._counts[0, truth] += 1
        self._auc = None
        return True

    def merge(self, other: "Accuracy") -> None:
        self._counts += other._counts
        self._confusion.merge(other._confusion)
        self._keep(other._probabilities, other._labels)

    def confusion(self) -> Confusion:
        return self._confusion

    def score_names(self) -> Sequence[str] | None:
        if type(self).scores is not Accuracy.scores:
            return None
        return ["top1", "top5", "precision", "recall", "f1", *(["auc"] if self._max_kept else [])]

    def _by_class(self) -> ByClass:
        true, hits, _, predicted = self._counts
        scores = precision_recall_f1(true, predicted, hits)
        if not self._probabilities:
            return scores
        if self._auc is None:
            labels = np.concatenate(self._labels)
            columns = enumerate(_columns(self._probabilities))
            self._auc = np.array([_auc_and_ap(column, labels == at, true[at])[0] for at, column in columns])
        return {**scores, "auc": self._auc}

    def scores(self) -> dict[str, float]:
        num_samples, top1, top5, _ = self._counts.sum(axis=1).tolist()
        return {"top1": top1 / num_samples, "top5": top5 / num_samples, **_macro(self._by_class())}

    def per_class(self) -> dict[str, dict[str, float | None]]:
        true, hits = self._counts[:2]
        top1 = np.where(true > 0, hits / np.maximum(true, 1), np.nan)
        return by_name({"top1": top1, **self._by_class()}, self._classes)


class MultiLabelScores(Metric):
    """`map` and `auc` rank the images of each class. The others count a class as predicted from `threshold` up."""

    def __init__(self, classes: Sequence[str], threshold: float) -> None:
        self._classes = classes
        self._threshold = threshold
        self._counts = np.zeros((3, len(classes)), np.int64)  # by class: positives, predictions, hits
        self._totals = np.zeros(3, np.int64)  # samples, those that are wholly right, wrong decisions
        self._probabilities = [np.zeros((0, len(classes)), np.float32)]
        self._labels = [np.zeros((0, len(classes)), bool)]

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        labels = batch["label"] > 0
        probabilities = np.stack([p["probabilities"] for p in predictions])
        predicted = probabilities >= self._threshold
        is_wrong = predicted != labels
        self._counts += [labels.sum(0), predicted.sum(0), (labels & predicted).sum(0)]
        self._totals += np.array([len(labels), np.count_nonzero(~is_wrong.any(1)), is_wrong.sum()])
        self._probabilities.append(probabilities)
        self._labels.append(labels)

    def miss(self, truth: np.ndarray) -> bool:
        self._counts[0] += truth > 0
        self._totals += [1, 0, len(self._classes)]
        return True

    def merge(self, other: "MultiLabelScores") -> None:
        self._counts += other._counts
        self._totals += other._totals
        self._probabilities += other._probabilities
        self._labels += other._labels

    def score_names(self) -> Sequence[str] | None:
        if type(self).scores is not MultiLabelScores.scores:
            return None
        return ["map", "precision", "recall", "f1", "auc", "micro_f1", "exact_match", "hamming_loss"]

    def _by_class(self) -> ByClass:
        columns = zip(_columns(self._probabilities), _columns(self._labels), self._counts[0], strict=True)
        auc, ap = np.array([_auc_and_ap(*column) for column in columns]).T
        return {"map": ap, **precision_recall_f1(*self._counts), "auc": auc}

    def scores(self) -> dict[str, float]:
        true, predicted, hits = self._counts.sum(axis=1).tolist()
        num_samples, num_exact, num_wrong = self._totals.tolist()
        return {
            "map": 0.0,  # if no image has a label
            **_macro(self._by_class()),
            "micro_f1": 2 * hits / max(true + predicted, 1),
            "exact_match": num_exact / num_samples,
            "hamming_loss": num_wrong / (num_samples * len(self._classes)),
        }

    def per_class(self) -> dict[str, dict[str, float | None]]:
        return by_name(self._by_class(), self._classes)
