"""A video's actions and its best detections on a timeline, for the report."""

from collections.abc import Sequence

import numpy as np

from readers.temporal.segments import Detections, Segments, overlap, tiou
from zoo.exhibits import BLUE, GREY, INK, Exhibit, Label, Picture, Shape
from zoo.matching import Pairs, pair_up

RULE = "A video with N actions is judged by its N best detections, which match from a tIoU of 0.5."
_WIDTH, _LEFT, _LANE, _AXIS = 560, 150, 20, 20
_MAX_LANES, _MAX_NAME, _MAX_BARS = 24, 22, 300
_IGNORED = (230, 200, 110)


def _best(found: Detections, truth: Segments) -> Detections:
    """Scores differ too much between models for any one threshold."""
    return found.where(np.arange(min(len(found), len(truth.actions))))


def pairs(found: Detections, truth: Segments, num_classes: int) -> Pairs:
    found, actions = _best(found, truth), truth.actions
    excused = overlap(found.spans, truth.ignored).sum(axis=1) > 0
    return pair_up(tiou(found.spans, actions.spans), actions.labels, found.labels, num_classes, excused)


def _name(name: str) -> str:
    """Chinese letters are twice as wide."""
    length = _MAX_NAME if name.isascii() else _MAX_NAME // 2
    return name if len(name) <= length else f"{name[: length - 1]}…"


def exhibit(found: Detections, truth: Segments, duration_s: float, classes: Sequence[str]) -> Exhibit:
    """A lane for each class: the truth is a dark strip, and detections stand on it, as tall as their score."""
    actions, best = truth.actions, _best(found, truth)
    order = [*actions.labels[np.argsort(actions.spans[:, 0])].tolist(), *best.labels.tolist()]
    floors = {label: _LANE * lane for lane, label in enumerate(list(dict.fromkeys(order))[:_MAX_LANES], 1)}
    bottom = _LANE * max(len(floors), 1) + 2

    def bars(spans: np.ndarray) -> list[list[float]]:
        return list((_LEFT + (_WIDTH - _LEFT - 2) * (spans[:_MAX_BARS] / duration_s).clip(0, 1)).tolist())

    shapes = [Shape.box(a, 1, b, bottom, _IGNORED, 0.4) for a, b in bars(truth.ignored)]
    shapes.append(Shape(points=[(_LEFT, 0), (_LEFT, bottom), (_WIDTH, bottom)], color=GREY))
    for (a, b), label in zip(bars(actions.spans), actions.labels.tolist(), strict=False):
        shapes += [Shape.box(a, floors[label] - 3, b, floors[label] - 1, INK, 1)] if label in floors else []
    for (a, b), label, score in zip(bars(best.spans), best.labels.tolist(), best.scores.tolist(), strict=False):
        if label in floors:
            shapes.append(Shape.box(a, floors[label] - 6 - 12 * score, b, floors[label] - 5, BLUE, 0.3))
    labels = [Label(x=_LEFT - 6, y=y - 8, text=_name(classes[label]), anchor="end") for label, y in floors.items()]
    labels += [
        Label(x=_LEFT, y=bottom + 10, text="0"),
        Label(x=_WIDTH, y=bottom + 10, text=f"{duration_s:,.1f} s", anchor="end"),
    ]
    return Exhibit(
        pictures={"": Picture(width=_WIDTH, height=bottom + _AXIS, shapes=shapes, labels=labels)},
        legend={"truth": INK, "detection, as tall as its score": BLUE}
        | ({"ignored": _IGNORED} if len(truth.ignored) else {}),
        notes={"Actions": pairs(found, truth, len(classes)).in_words()},
    )
