"""The scores of GLUE: accuracy, F1 and Matthews' correlation for classes; Pearson's and Spearman's for numbers."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch
from readers.strings import as_cell
from zoo.class_scores import by_name, precision_recall_f1
from zoo.exhibits import Confusion
from zoo.task import Metric


class _ByRow(Metric):
    """It keeps each row's label and prediction."""

    def __init__(self) -> None:
        self._rows: list[tuple[int, Any, Any]] = []  # the line in the file, the label and the prediction

    def _add(self, predicted: Sequence[Any], batch: Batch) -> None:
        lines = batch["line"].tolist() if "line" in batch else [0] * len(predicted)
        self._rows += zip(lines, batch["label"].tolist(), predicted, strict=True)

    def merge(self, other: "_ByRow") -> None:
        self._rows += other._rows

    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        """In the order of the data, so that rounding does not depend on the batches."""
        _, true, predicted = zip(*sorted(self._rows), strict=True)
        return np.array(true), np.array(predicted)

    def _cell(self, value: Any) -> str:
        return f"{value:.7g}"

    def write(self, folder: Path) -> list[Path]:
        path = folder / "predictions.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["line", "label", "prediction"])
            writer.writerows(
                (line, self._cell(true), self._cell(predicted)) for line, true, predicted in sorted(self._rows)
            )
        return [path]


class ClassScores(_ByRow):
    """`f1` is that of the class `positive`; or without one, as `macro_f1`, the mean over the classes."""

    def __init__(self, classes: Sequence[str], positive: int | None) -> None:
        super().__init__()
        self._classes = classes
        self._positive = positive

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        self._add([int(one["probabilities"].argmax()) for one in predictions], batch)

    def _cell(self, value: int) -> str:
        name = self._classes[value]
        return name if name.removeprefix("-").isdecimal() else as_cell(name)

    def _counts(self) -> np.ndarray:
        """By class: labels, predictions and hits."""
        true, predicted = self._columns()
        counted = (true, predicted, true[true == predicted])
        return np.array([np.bincount(classes, minlength=len(self._classes)) for classes in counted], np.float64)

    def score_names(self) -> list[str]:
        return ["accuracy", "f1", "macro_f1", "mcc"]

    def scores(self) -> dict[str, float]:
        true, predicted, hits = self._counts()
        total = true.sum()
        f1 = precision_recall_f1(true, predicted, hits)["f1"]
        macro = float(np.nanmean(f1))
        denominator = np.sqrt((total**2 - true @ true) * (total**2 - predicted @ predicted))
        return {
            "accuracy": float(hits.sum() / total),
            "f1": macro if self._positive is None else float(np.nan_to_num(f1[self._positive])),
            "macro_f1": macro,
            "mcc": float((hits.sum() * total - true @ predicted) / denominator) if denominator else 0.0,
        }

    def per_class(self) -> dict[str, dict[str, float | None]]:
        return by_name(precision_recall_f1(*self._counts()), self._classes)

    def confusion(self) -> Confusion:
        confusion = Confusion(self._classes, "texts")
        confusion.add(*self._columns())
        return confusion


class NumberScores(_ByRow):
    """A correlation is 0 if either side is constant."""

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        self._add([one["value"].item() for one in predictions], batch)

    def score_names(self) -> list[str]:
        return ["pearson", "spearman", "rmse", "mae"]

    def scores(self) -> dict[str, float]:
        from scipy.stats import rankdata

        true, predicted = self._columns()
        return {
            "pearson": _correlation(true, predicted),
            "spearman": _correlation(rankdata(true), rankdata(predicted)),
            "rmse": float(np.sqrt(np.mean((predicted - true) ** 2))),
            "mae": float(np.mean(np.abs(predicted - true))),
        }


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0
