"""Hard and soft non-maximum suppression of spans, for all classes at once."""

import numpy as np

from readers.temporal.segments import lengths, paired_tiou, tiou

_SLACK = 1 + 1e-9  # for rounding
_TRIED_AT_ONCE = 128


def close_pairs(spans: np.ndarray, min_tiou: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices of all pairs whose tIoU is over `min_tiou`, each pair once.

    The later of two such spans starts within the first `1 - min_tiou` of the earlier, so only those are compared.
    """
    order = np.argsort(spans[:, 0], kind="stable")
    starts = spans[order, 0]
    positions = np.arange(len(order))
    reach = np.searchsorted(starts, starts + (_SLACK - min_tiou) * lengths(spans[order]), side="right")
    counts = np.maximum(reach - positions - 1, 0)
    earlier = np.repeat(positions, counts)
    later = earlier + 1 + np.arange(len(earlier)) - np.repeat(np.cumsum(counts) - counts, counts)
    first, second = order[earlier], order[later]
    is_close = paired_tiou(spans[first], spans[second]) > min_tiou
    return first[is_close], second[is_close]


def hard_nms(spans: np.ndarray, rows: np.ndarray, labels: np.ndarray, max_tiou: float) -> np.ndarray:
    """Which candidates stay. They are given best first, each as a row of `spans` and a class.

    A candidate is kept once no better one that overlaps it remains, so each round settles all of those together.
    """
    is_removed = np.zeros(len(rows), bool)
    if max_tiou >= 1 or not len(rows):
        return ~is_removed
    used, places = np.unique(rows, return_inverse=True)
    ranks = np.full((len(used), labels.max() + 1), -1, np.int32)
    ranks[places, labels] = np.arange(len(rows))
    first, second = (ranks[side].ravel() for side in close_pairs(spans[used], max_tiou))
    better, worse = np.minimum(first, second), np.maximum(first, second)
    is_open = better >= 0
    while is_open.any():
        better, worse = better[is_open], worse[is_open]
        is_threatened = np.zeros(len(rows), bool)
        is_threatened[worse] = True
        is_removed[worse[~is_threatened[better]]] = True
        is_open = ~(is_removed[better] | is_removed[worse])
    return ~is_removed


class _Remaining:
    """Soft-NMS's candidates, in a row for each class. One that is gone has a score of minus infinity."""

    def __init__(self, indices: np.ndarray, spans: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> None:
        """All are of the candidates, which within a class must keep their order."""
        order = np.argsort(labels, kind="stable")
        counts = np.unique(labels, return_counts=True)[1]
        self.width = int(counts.max(initial=0))
        is_filled = np.arange(self.width) < counts[:, None]
        self.size = len(indices)
        self.indices = np.zeros(is_filled.shape, np.int64)
        self.indices[is_filled] = indices[order]
        self.spans = np.zeros((*is_filled.shape, 2))
        self.spans[is_filled] = spans[order]
        self.starts, self.ends = np.moveaxis(self.spans, 2, 0).copy()
        self.scores = np.full(is_filled.shape, -np.inf)
        self.scores[is_filled] = scores[order]

    def compacted(self) -> "_Remaining":
        at = np.nonzero(self.scores > -np.inf)
        if 3 * len(at[0]) > 2 * self.size:
            return self
        return _Remaining(self.indices[at], self.spans[at], self.scores[at], at[0])

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Their rows and columns, best first."""
        scores = self.scores.ravel()
        least = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
        chosen = np.flatnonzero((scores >= least) & (scores > -np.inf))
        return np.divmod(chosen[np.argsort(-scores[chosen], kind="stable")[:count]], self.width)

    def lower(self, rows: np.ndarray, picks: np.ndarray, spared: np.ndarray, sigma: float) -> None:
        """Decay the scores of class `rows[i]` whose tIoU with the span `picks[i]` is over `spared[i]`."""
        is_near = (self.starts[rows] < picks[:, 1:]) & (self.ends[rows] > picks[:, :1])
        pick, column = np.divmod(np.flatnonzero(is_near), self.width)
        cells = rows[pick] * self.width + column
        fit = paired_tiou(picks.take(pick, axis=0), self.spans.reshape(-1, 2).take(cells, axis=0))
        penalties = np.bincount(cells, fit * fit * (fit > spared[pick]), self.scores.size)
        scores = self.scores.ravel()
        lowered = np.flatnonzero((penalties > 0) & (scores > -np.inf))
        scores[lowered] *= np.exp(penalties[lowered] / -sigma)


def soft_nms(
    spans: np.ndarray,
    scores: np.ndarray,
    sigma: float,
    min_score: float,
    labels: np.ndarray | None = None,
    from_tiou: tuple[float, float] = (0.0, 0.0),
    limit: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The indices that are kept, best first, and their lowered scores. Only a class's first may be under `min_score`.

    A pick lowers what overlaps it by more than `from_tiou`, which goes from its first value for an empty span to its
    second for a span of length 1. Scores only fall, so a candidate that overlaps no better one of its class has its
    last score already. Each round picks all such among the best, which gives what picking one at a time gives.
    """
    labels = np.zeros(len(scores), np.int64) if labels is None else labels
    others = np.flatnonzero(scores >= min_score)
    weak = np.flatnonzero(~np.isin(labels, labels[others]))
    weak = weak[np.argsort(-scores[weak], kind="stable")]
    kept = weak[np.unique(labels[weak], return_index=True)[1]]
    lowered = scores[kept].astype(np.float64)
    left = _Remaining(others, spans[others], scores[others], labels[others])
    while left.size:
        rows, columns = left.best(min(_TRIED_AT_ONCE, limit or _TRIED_AT_ONCE))
        tried = left.spans[rows, columns]
        spared = from_tiou[0] + (from_tiou[1] - from_tiou[0]) * lengths(tried)
        competing = (rows[:, None] == rows) & (tiou(tried, tried) > np.minimum(spared[:, None], spared))
        is_picked = ~np.tril(competing, -1).any(axis=1)
        picked = rows[is_picked], columns[is_picked]
        kept = np.append(kept, left.indices[picked])
        lowered = np.append(lowered, left.scores[picked])
        left.scores[picked] = -np.inf
        left.lower(picked[0], tried[is_picked], spared[is_picked], sigma)
        to_beat = np.partition(lowered, -limit)[-limit] if limit is not None and len(lowered) >= limit else min_score
        left.scores[left.scores < max(to_beat, min_score)] = -np.inf
        left = left.compacted()
    order = np.lexsort((kept, labels[kept], -lowered))[:limit]
    return kept[order], lowered[order]
