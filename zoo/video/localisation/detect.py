"""From candidates to detections in seconds: NMS, soft-NMS, and merging windows."""

import numpy as np

from readers.temporal.segments import ScoredSegments, centres, lengths
from zoo.video.localisation.config import SegmentNMSConfig
from zoo.video.localisation.nms import close_pairs, hard_nms, soft_nms

_SAME_TIOU = 0.5


def detect(spans: np.ndarray, scores: np.ndarray, config: SegmentNMSConfig) -> ScoredSegments:
    """A window's candidates, [K, 2], and their scores, [K, classes] -> its detections, by class and then score."""
    rows, labels = np.nonzero(scores > config.min_score)
    chosen = np.argsort(-scores[rows, labels], kind="stable")[: config.max_candidates]
    chosen = chosen[hard_nms(spans, rows[chosen], labels[chosen], config.nms_tiou)]
    rows, labels = rows[chosen], labels[chosen]
    kept, lowered = soft_nms(
        spans[rows],
        scores[rows, labels],
        config.soft_nms_sigma,
        config.soft_nms_min_score,
        labels,
        config.soft_nms_from,
        config.max_detections,
    )
    found = ScoredSegments(spans[rows[kept]].astype(np.float64), labels[kept], lowered)
    return found.where(np.argsort(found.labels, kind="stable"))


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
    joined = ScoredSegments.join(placed)
    windows = np.repeat(np.arange(len(placed)), [len(part) for part in placed])
    return joined.where(~_duplicates(joined, windows)).ranked()


def _duplicates(found: ScoredSegments, windows: np.ndarray) -> np.ndarray:
    """Which detections another window has a better one for. Of two equal ones, the earlier window's stays."""
    is_duplicate = np.zeros(len(found), bool)
    if not windows.any():
        return is_duplicate
    for label in np.unique(found.labels):
        own = np.flatnonzero(found.labels == label)
        pairs = own[np.sort(close_pairs(found.spans[own], _SAME_TIOU), axis=0)]
        earlier, later = pairs[:, windows[pairs[0]] != windows[pairs[1]]]
        is_duplicate[np.where(found.scores[earlier] >= found.scores[later], later, earlier)] = True
    return is_duplicate
