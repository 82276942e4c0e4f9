"""What classifiers of images and of text both compute from their decisions."""

from collections.abc import Sequence

import numpy as np

ByClass = dict[str, np.ndarray]  # NaN where a class is unscored


def ranking(probabilities: np.ndarray) -> np.ndarray:
    """Classes from the likeliest down. Ties go to the lower index, so a constant model gains nothing."""
    return np.argsort(-probabilities, axis=-1, kind="stable")


def precision_recall_f1(true: np.ndarray, predicted: np.ndarray, hits: np.ndarray) -> ByClass:
    """From counts by class. A class that is neither present nor predicted is unscored. Otherwise 0 / 0 is 0."""
    scores = {
        "precision": hits / np.maximum(predicted, 1),
        "recall": hits / np.maximum(true, 1),
        "f1": 2 * hits / np.maximum(true + predicted, 1),
    }
    return {name: np.where(true + predicted > 0, values, np.nan) for name, values in scores.items()}


def by_name(by_class: ByClass, classes: Sequence[str]) -> dict[str, dict[str, float | None]]:
    return {
        score: {name: None if np.isnan(value) else value for name, value in zip(classes, values.tolist(), strict=True)}
        for score, values in by_class.items()
    }


def loss_of_mistakes(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's cross-entropy if its likeliest class is wrong, and else 0."""
    true = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    return -np.log(true.clip(1e-300)) * (probabilities.argmax(axis=1) != labels)
