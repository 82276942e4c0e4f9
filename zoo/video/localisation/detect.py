"""From candidates to detections in seconds: NMS, soft-NMS, and merging windows."""

import numpy as np

from readers.temporal.segments import ScoredSegments, centres, lengths, tiou
from zoo.video.localisation.config import SegmentNMSConfig

_SAME_TIOU = 0.5


def hard_nms(spans: np.ndarray, scores: np.ndarray, max_tiou: float) -> np.ndarray:
    """The indices that are kept, best first."""
    left = np.argsort(-scores, kind="stable")
    kept = []
    while len(left):
        kept.append(left[0])
        left = left[1:][tiou(spans[left[:1]], spans[left[1:]])[0] <= max_tiou]
    return np.array(kept, np.int64)


def soft_nms(spans: np.ndarray, scores: np.ndarray, sigma: float, min_score: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices that are kept, best first, and their lowered scores. Only the first may be under `min_score`."""
    left = np.arange(len(scores))
    scores = scores.astype(np.float64)
    kept = []
    while len(left):
        best = left[scores[left].argmax()]
        kept.append(best)
        left = left[left != best]
        fit = tiou(spans[best, None], spans[left])[0]
        scores[left] *= np.exp(-fit * fit / sigma)
        left = left[scores[left] >= min_score]
    return np.array(kept, np.int64), scores[kept]


def detect(spans: np.ndarray, scores: np.ndarray, config: SegmentNMSConfig) -> ScoredSegments:
    """A window's candidates, [K, 2], and their scores, [K, classes] -> its detections."""
    rows, labels = np.nonzero(scores > config.min_score)
    candidates = ScoredSegments(spans[rows], labels, scores[rows, labels]).ranked()
    candidates = candidates.where(np.arange(len(candidates))[: config.max_candidates])
    found = []
    for label in np.unique(candidates.labels):
        own = candidates.where(candidates.labels == label)
        own = own.where(hard_nms(own.spans, own.scores, config.nms_tiou))
        kept, lowered = soft_nms(own.spans, own.scores, config.soft_nms_sigma, config.soft_nms_min_score)
        found.append(ScoredSegments(own.spans[kept], own.labels[kept], lowered))
    return ScoredSegments.join(found)


def merge_windows(found: list[ScoredSegments], windows_s: np.ndarray, duration_s: float) -> ScoredSegments:
    """One video's detections in seconds, best first, from those of each of its windows.

    A window's edge cuts actions short, so a window gives up what is centred in the outer third of its overlap with
    a neighbour. Of an action that both then report, the better detection stays.
    """
    margins = (windows_s[:-1, 1] - windows_s[1:, 0]) / 3
    zones = zip([-np.inf, *(windows_s[1:, 0] + margins)], [*(windows_s[:-1, 1] - margins), np.inf], strict=True)
    placed = []
    for part, (start, end), (low, high) in zip(found, windows_s, zones, strict=True):
        spans = (start + part.spans * (end - start)).clip(0, duration_s)
        is_own = (low <= centres(spans)) & (centres(spans) <= high) & (lengths(spans) > 0)
        placed.append(ScoredSegments(spans, part.labels, part.scores).where(is_own))
    kept = [np.ones(len(part), bool) for part in placed]
    reach = np.searchsorted(windows_s[:, 0], windows_s[:, 1])  # the first window that begins after each one's end
    for first, one in enumerate(placed):
        for second in range(first + 1, min(max(reach[first], first + 2), len(placed))):
            _drop_doubles(one, placed[second], kept[first], kept[second])
    return ScoredSegments.join([part.where(own) for part, own in zip(placed, kept, strict=True)]).ranked()


def _drop_doubles(one: ScoredSegments, other: ScoredSegments, one_kept: np.ndarray, other_kept: np.ndarray) -> None:
    for label in np.intersect1d(one.labels, other.labels):
        ours = np.flatnonzero(one.labels == label)
        theirs = np.flatnonzero(other.labels == label)
        same = tiou(one.spans[ours], other.spans[theirs]) > _SAME_TIOU
        wins = one.scores[ours, None] >= other.scores[theirs]
        one_kept[ours[(same & ~wins).any(axis=1)]] = False
        other_kept[theirs[(same & wins).any(axis=0)]] = False
