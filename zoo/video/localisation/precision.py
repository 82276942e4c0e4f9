"""Average precision of one class, by the rules of ActivityNet's evaluator or of THUMOS14's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from readers.temporal.segments import overlap, tiou


class ClassInVideo(NamedTuple):
    """One class in one video."""

    spans: np.ndarray  # [D, 2], best first
    scores: np.ndarray  # [D]
    truth: np.ndarray  # [S, 2]
    ignored: np.ndarray  # [I, 2]


def activitynet_ap(cases: Sequence[ClassInVideo], thresholds: Sequence[float]) -> np.ndarray:
    """In order of score, a detection claims the best free truth that reaches the threshold. Precision is interpolated.

    These rules know no ignored regions. The evaluator reverses an ascending sort, so the later of equal scores leads.
    """
    cases = [_reordered(case, np.argsort(case.scores, kind="stable")[::-1]) for case in reversed(cases)]
    hits = np.concatenate([_claims(tiou(case.spans, case.truth), thresholds) for case in cases], axis=1)
    hits = hits[:, np.argsort(-np.concatenate([case.scores for case in cases]), kind="stable")]
    precision = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return (envelope * hits).sum(axis=1) / sum(len(case.truth) for case in cases)


def _reordered(case: ClassInVideo, order: np.ndarray) -> ClassInVideo:
    return case._replace(spans=case.spans[order], scores=case.scores[order])


def _claims(fit: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """[D, S] -> which detections are hits, [thresholds, D]"""
    hits = np.zeros((len(thresholds), len(fit)), bool)
    for row, threshold in enumerate(thresholds):
        free = np.ones(fit.shape[1], bool)
        for detection in np.flatnonzero((fit >= threshold).any(axis=1)):
            best = (fit[detection] * free).argmax()
            if free[best] and fit[detection, best] >= threshold:
                hits[row, detection] = True
                free[best] = False
    return hits


def thumos_ap(cases: Sequence[ClassInVideo], thresholds: Sequence[float]) -> np.ndarray:
    """Each truth in turn takes the free detection that fits it best, if that exceeds the threshold.

    A miss that touches an ignored region is dropped. Precision is not interpolated. The earlier of equal scores leads.
    """
    fits = [tiou(case.truth, case.spans) for case in cases]
    scores = np.concatenate([case.scores for case in cases])
    excused = np.concatenate([overlap(case.ignored, case.spans).any(axis=0) for case in cases])
    sums = []
    for threshold in thresholds:
        hits = np.concatenate([_taken(fit, threshold) for fit in fits])
        counted = hits | ~excused
        hits = hits[counted][np.argsort(-scores[counted], kind="stable")]
        sums.append((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].sum())
    return np.array(sums) / sum(len(case.truth) for case in cases)


def _taken(fit: np.ndarray, threshold: float) -> np.ndarray:
    """[S, D] -> which detections are hits, [D]"""
    taken = np.zeros(fit.shape[1], bool)
    for row in fit[(fit > threshold).any(axis=1)]:
        best = (row * ~taken).argmax()
        taken[best] |= row[best] > threshold
    return taken
