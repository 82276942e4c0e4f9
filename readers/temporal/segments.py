"""Labelled spans of time. A span is (start, end), and arrays of them have the shape [..., 2]."""

from dataclasses import dataclass

import numpy as np

IGNORED = -1  # the label of a region that is neither an action nor background
BACKGROUND = -2  # that of a frame outside all segments


@dataclass(frozen=True)
class Segments:
    spans: np.ndarray  # [S, 2] float64
    labels: np.ndarray  # [S] int64: the class from 0, or IGNORED

    @classmethod
    def of(cls, spans: object = (), labels: object = ()) -> "Segments":
        return cls(np.array(spans, np.float64).reshape(-1, 2), np.array(labels, np.int64))

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, chosen: np.ndarray) -> "Segments":
        return Segments(self.spans[chosen], self.labels[chosen])

    def at(self, spans: np.ndarray) -> "Segments":
        return Segments(spans, self.labels)

    def within(self, start: float, end: float) -> "Segments":
        """Clipped to a span, without those that lie outside it."""
        clipped = self.spans.clip(start, end)
        return self.at(clipped).where(lengths(clipped) > 0)

    @property
    def actions(self) -> "Segments":
        return self.where(self.labels != IGNORED)

    @property
    def ignored(self) -> np.ndarray:
        return self.spans[self.labels == IGNORED]

    def ignores(self, spans: np.ndarray) -> np.ndarray:
        """For each span, whether half of it or more lies in one ignored region."""
        return np.asarray((2 * overlap(self.ignored, spans) >= lengths(spans)).any(axis=0))


@dataclass(frozen=True)
class ScoredSegments:
    spans: np.ndarray  # [D, 2]
    labels: np.ndarray  # [D], the class from 0
    scores: np.ndarray  # [D]

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, chosen: np.ndarray) -> "ScoredSegments":
        return ScoredSegments(self.spans[chosen], self.labels[chosen], self.scores[chosen])

    def ranked(self) -> "ScoredSegments":
        return self.where(np.argsort(-self.scores, kind="stable"))

    def first(self, count: int | None) -> "ScoredSegments":
        return self.where(np.arange(len(self))[:count])

    def near_best(self, share: float) -> "ScoredSegments":
        """Those that score at least `share` of the best score."""
        return self.where(self.scores >= share * self.scores.max(initial=0))

    @classmethod
    def join(cls, parts: "list[ScoredSegments]") -> "ScoredSegments":
        return cls(
            np.concatenate([np.zeros((0, 2)), *(part.spans for part in parts)]),
            np.concatenate([np.zeros(0, np.int64), *(part.labels for part in parts)]),
            np.concatenate([np.zeros(0), *(part.scores for part in parts)]),
        )


def lengths(spans: np.ndarray) -> np.ndarray:
    return spans[..., 1] - spans[..., 0]


def centres(spans: np.ndarray) -> np.ndarray:
    return (spans[..., 0] + spans[..., 1]) / 2


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[A, 2] and [B, 2] -> the length that each pair shares, [A, B]"""
    return np.maximum(np.minimum(first[:, 1:], second[:, 1]) - np.maximum(first[:, :1], second[:, 0]), 0)


def tiou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[A, 2] and [B, 2] -> intersection over union, [A, B]"""
    return paired_tiou(first[:, None], second)


def paired_tiou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of spans whose shapes broadcast. [..., 2] and [..., 2] -> [...]"""
    shared = np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])
    hull = np.maximum(first[..., 1], second[..., 1]) - np.minimum(first[..., 0], second[..., 0])
    return np.maximum(shared, 0) / np.maximum(hull, 1e-300)
