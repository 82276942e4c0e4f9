"""A label for each frame from detections, and the scores of action segmentation: accuracy, edit score and F1@k.

The scores follow Lea et al. (2017), as MS-TCN's `eval.py` computes them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from readers.dataset import Batch
from readers.temporal.segments import BACKGROUND, IGNORED, ScoredSegments, Segments, tiou
from readers.temporal.truth import ActionClasses, Frames
from zoo.task import Metric

_F1_TIOUS = {"f1_10": 0.1, "f1_25": 0.25, "f1_50": 0.5}
FRAME_SCORES = ("accuracy", "edit", *_F1_TIOUS)


def true_labels(segments: Segments, frames: Frames) -> np.ndarray:
    labels = np.full(frames.count, BACKGROUND)
    for (first, stop), label in zip(frames.of(segments.spans).tolist(), segments.labels.tolist(), strict=True):
        labels[first:stop] = label
    return labels


def predicted_labels(found: ScoredSegments, frames: Frames, min_share: float, fills_gaps: bool) -> np.ndarray:
    """Best first, a detection takes its free frames, unless better ones have over half of its frames.

    One that scores under `min_share` of the best takes none. With `fills_gaps`, the rest take their nearest label.
    """
    labels = np.full(frames.count, BACKGROUND)
    found = found.near_best(min_share)
    for (first, stop), label in zip(frames.of(found.spans).tolist(), found.labels.tolist(), strict=True):
        is_free = labels[first:stop] == BACKGROUND
        if 2 * np.count_nonzero(is_free) >= stop - first:
            labels[first:stop][is_free] = label
    taken = np.flatnonzero(labels != BACKGROUND)
    if fills_gaps and len(taken):
        return labels[taken[np.searchsorted((taken[1:] + taken[:-1]) / 2, np.arange(frames.count))]]
    return labels


def _runs(labels: np.ndarray) -> Segments:
    """Without those of background."""
    edges = np.flatnonzero(np.diff(labels, prepend=BACKGROUND - 1, append=BACKGROUND - 1))
    runs = Segments.of(np.column_stack([edges[:-1], edges[1:]]), labels[edges[:-1]])
    return runs.where(runs.labels != BACKGROUND)


def _edit_score(first: np.ndarray, second: np.ndarray) -> float:
    """1 less the Levenshtein distance as a share of the longer sequence."""
    positions = np.arange(len(second) + 1)
    distances = positions
    for count, label in enumerate(first.tolist(), 1):
        without_insertions = np.append(count, np.minimum(distances[1:] + 1, distances[:-1] + (second != label)))
        distances = np.minimum.accumulate(without_insertions - positions) + positions
    return float(1 - distances[-1] / max(len(first), len(second), 1))


def _num_hits(found: Segments, truth: Segments) -> np.ndarray:
    """By threshold. A run may claim only the true one of its class that it fits best."""
    if not len(truth):
        return np.zeros(len(_F1_TIOUS))
    fit = tiou(found.spans, truth.spans) * (found.labels[:, None] == truth.labels)
    return np.array([len(set(fit.argmax(axis=1)[fit.max(axis=1) >= least])) for least in _F1_TIOUS.values()])


class FrameScores(Metric):
    """Accuracy and F1 count over all videos, and the edit score is their mean. Ignored frames are cut out."""

    def __init__(self) -> None:
        self._num_right = 0
        self._num_frames = 0
        self._num_runs = 0  # predicted and true
        self._hits = np.zeros(len(_F1_TIOUS))
        self._edits: list[float] = []

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        """Each is a video's predicted labels and its true ones."""
        for predicted, true in predictions:
            is_scored = true != IGNORED
            found = _runs(predicted[is_scored])
            truth = _runs(true[is_scored])
            self._num_right += int((is_scored & (predicted == true)).sum())
            self._num_frames += int(is_scored.sum())
            self._num_runs += len(found) + len(truth)
            self._hits += _num_hits(found, truth)
            self._edits.append(_edit_score(truth.labels, found.labels))

    def miss(self, truth: Sequence[int]) -> bool:
        self._num_frames += truth.num_frames if isinstance(truth, ActionClasses) else 0
        self._num_runs += len(truth)
        self._edits.append(0.0)
        return True

    def merge(self, other: "FrameScores") -> None:
        self._num_right += other._num_right
        self._num_frames += other._num_frames
        self._num_runs += other._num_runs
        self._hits += other._hits
        self._edits += other._edits

    def scores(self) -> dict[str, float]:
        accuracy = self._num_right / max(self._num_frames, 1)
        f1 = (2 * self._hits / max(self._num_runs, 1)).tolist()
        return dict(zip(FRAME_SCORES, [accuracy, float(np.mean(self._edits)), *f1], strict=True))
