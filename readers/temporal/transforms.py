"""C-TCN's augmentation, resampling and windows. Features are [rows, width], and row i spans i..i+1."""

import cv2
import numpy as np

from readers.temporal.segments import IGNORED, Segments, centres, tiou

INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}
_LEAST_BACKGROUND = 5
_MAX_GROWTH = 8
_CROP_TIOUS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
_CROP_TRIES = 100
_WINDOW_TRIES = 4

Labelled = tuple[np.ndarray, Segments]


def random_move(features: np.ndarray, segments: Segments, rng: np.random.Generator) -> Labelled:
    """Splice each segment's rows in ahead of a random background row. Overlapping segments are copied apart.

    A segment takes every row that it touches, and keeps its fractional place within them.
    """
    firsts = np.floor(segments.spans[:, 0]).astype(int)
    stops = np.ceil(segments.spans[:, 1]).astype(int)
    is_background = np.ones(len(features), bool)
    for first, stop in zip(firsts, stops, strict=True):
        is_background[first:stop] = False
    background = np.flatnonzero(is_background)
    sizes = stops - firsts
    if not len(segments) or len(background) < _LEAST_BACKGROUND or sizes.sum() > _MAX_GROWTH * len(features):
        return features, segments
    places = rng.choice(len(background), len(segments), replace=len(segments) > len(background))
    order = np.lexsort((rng.random(len(segments)), places))
    moved_rows = np.concatenate([np.arange(firsts[index], stops[index]) for index in order])
    rows = np.insert(background, np.repeat(places[order], sizes[order]), moved_rows)
    new_firsts = np.empty_like(firsts)
    new_firsts[order] = places[order] + np.cumsum(sizes[order]) - sizes[order]
    return features[rows], segments.at(segments.spans + (new_firsts - firsts)[:, None])


def cut(features: np.ndarray, segments: Segments, first: int, stop: int) -> Labelled:
    """Rows `first` to `stop`, with the actions that are centred in them and any part of an ignored region."""
    middles = centres(segments.spans)
    kept = segments.where((first <= middles) & (middles <= stop) | (segments.labels == IGNORED)).within(first, stop)
    return features[first:stop], kept.at(kept.spans - first)


def random_crop(features: np.ndarray, segments: Segments, min_share: float, rng: np.random.Generator) -> Labelled:
    """The whole, or one of the crops that reach a tIoU with every action. A crop that keeps no action is undone."""
    num_rows = len(features)
    actions = segments.actions
    candidates = [(0, num_rows)]
    for threshold in _CROP_TIOUS:
        sizes = np.maximum((num_rows * rng.uniform(min_share, 1, _CROP_TRIES)).astype(int), 1)
        firsts = rng.integers(np.maximum(num_rows - sizes, 1))
        tries = np.stack([firsts, firsts + sizes], axis=1)
        candidates += tries[tiou(tries, actions.spans).min(axis=1, initial=1) >= threshold][:1].tolist()
    cropped, kept = cut(features, segments, *candidates[rng.integers(len(candidates))])
    return (cropped, kept) if len(kept.actions) or not len(actions) else (features, segments)


def random_window(
    features: np.ndarray, segments: Segments, size: int, rng: np.random.Generator, place: float | None = None
) -> Labelled:
    """`size` rows. One without an action is drawn again a few times, so that training sees enough actions.

    It lies anywhere, or within a quarter of its size of a `place` between 0, the video's start, and 1, its end.
    """
    last = len(features) - size
    if last <= 0:
        return features, segments
    low, high = (0, last) if place is None else (round(place * last),) * 2
    # Starts beyond the ends are clipped, or the first and last rows would hardly ever be seen.
    for first in rng.integers(low - size // 4, high + size // 4 + 1, _WINDOW_TRIES).clip(0, last):
        window, kept = cut(features, segments, first, first + size)
        if len(kept.actions):
            break
    return window, kept


def sliding_windows(num_rows: int, size: int | None, overlap: float) -> np.ndarray:
    """[W, 2] rows of evenly spaced windows that cover a video. A video shorter than `size` is one window."""
    if size is None or num_rows <= size:
        return np.array([[0, num_rows]])
    hop = max(1, int(size * (1 - overlap)))
    firsts = np.linspace(0, num_rows - size, -(-(num_rows - size) // hop) + 1).round().astype(int)
    return np.stack([firsts, firsts + size], axis=1)


def resize(features: np.ndarray, length: int, interpolation: str) -> np.ndarray:
    """Along time only: channels never mix."""
    size = (features.shape[1], length)
    return cv2.resize(np.ascontiguousarray(features), size, interpolation=INTERPOLATIONS[interpolation])
