"""C-TCN's anchors: where they lie, which segment each one learns, and the offsets between the two."""

import functools

import numpy as np

from readers.temporal.segments import IGNORED, Segments, centres, lengths, tiou

ANCHORS_PER_CELL = 7
MATCH_TIOU = 0.5
BACKGROUND = 0
MIN_LENGTH = 64

_FIRST_STRIDE = 4
_RATIOS = (1.0, 0.9, 1.1, 0.8, 1.2, 0.7, 1.3)
_TOP_RATIOS = (1.0, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65)
_CENTRE_UNIT = 0.1
_LENGTH_UNIT = 0.2
_LEAST_TIOU = 1e-6


def check_length(length: int) -> None:
    """The pyramid halves the length down to a single cell."""
    if length < MIN_LENGTH or length & (length - 1):
        raise ValueError(
            f"data.length is {length}, but C-TCN needs a power of two, at least {MIN_LENGTH}; "
            "data.window may be any number of rows"
        )


def level_strides(length: int) -> list[int]:
    """Of the pyramid's levels, up to the one that has a single cell."""
    return [_FIRST_STRIDE << level for level in range((length // _FIRST_STRIDE).bit_length())]


@functools.cache
def anchor_spans(length: int) -> np.ndarray:
    """[A, 2] on the grid 0..length, ordered by level, then time, then ratio. They are not clipped."""
    levels = []
    for stride in level_strides(length):
        middles = (np.arange(length // stride)[:, None] + 0.5) * stride
        halves = np.array(_RATIOS if stride < length else _TOP_RATIOS) * stride / 2
        levels.append(np.stack([middles - halves, middles + halves], axis=-1).reshape(-1, 2))
    spans = np.concatenate(levels)
    spans.flags.writeable = False
    return spans


def match(anchors: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each anchor the index of its span, or -1.

    The best remaining pairs are joined one to one; then every other anchor takes a span that it fits well.
    """
    if not len(spans):
        return np.full(len(anchors), -1)
    fit = tiou(spans, anchors)
    matched = np.where(fit.max(axis=0) >= MATCH_TIOU, fit.argmax(axis=0), -1)
    favourite = fit.argmax(axis=1)
    best = fit.max(axis=1)
    while best[span := best.argmax()] >= _LEAST_TIOU:
        anchor = favourite[span]
        matched[anchor] = span
        fit[span] = 0
        fit[:, anchor] = 0
        competing = np.flatnonzero((favourite == anchor) & (best > 0))
        favourite[competing] = fit[competing].argmax(axis=1)
        best[competing] = fit[competing].max(axis=1)
    return matched


def encode(anchors: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The length's offset is linear, not logarithmic as in image detectors."""
    shift = (centres(spans) - centres(anchors)) / lengths(anchors) / _CENTRE_UNIT
    return np.stack([shift, (lengths(spans) / lengths(anchors) - 1) / _LENGTH_UNIT], axis=-1)


def decode(anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    middles = centres(anchors) + _CENTRE_UNIT * offsets[..., 0] * lengths(anchors)
    halves = lengths(anchors) * (1 + _LENGTH_UNIT * offsets[..., 1]) / 2
    return np.stack([middles - halves, middles + halves], axis=-1)


def targets(segments: Segments, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Each anchor's label (the class from 1, BACKGROUND or IGNORED), [A], and its offsets, [A, 2].

    An anchor that matches nothing is ignored if half of it or more lies in an ignored region.
    """
    anchors = anchor_spans(length)
    actions = segments.actions
    matched = match(anchors, actions.spans)
    positive = matched >= 0
    labels = np.full(len(anchors), BACKGROUND, np.int64)
    labels[segments.ignores(anchors)] = IGNORED
    labels[positive] = actions.labels[matched[positive]] + 1
    offsets = np.zeros((len(anchors), 2), np.float32)
    offsets[positive] = encode(anchors[positive], actions.spans[matched[positive]])
    return labels, offsets


def anchor_targets(segments: Segments, length: int) -> dict[str, np.ndarray]:
    """`targets`, as parts of a training sample."""
    labels, offsets = targets(segments, length)
    return {"labels": labels, "offsets": offsets}


def best_fit(spans: np.ndarray, windows: np.ndarray, length: int) -> np.ndarray:
    """Each span's highest tIoU with an anchor of the window that is centred nearest to it."""
    middles = centres(windows)
    nearest = windows[np.searchsorted((middles[1:] + middles[:-1]) / 2, centres(spans))]
    on_grid = (spans - nearest[:, :1]) * length / lengths(nearest)[:, None]
    return tiou(on_grid, anchor_spans(length)).max(axis=1)
