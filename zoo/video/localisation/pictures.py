"""A video's actions and its detections on a timeline: small for the report, and large for a file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from readers.temporal.segments import ScoredSegments, Segments
from zoo.drawing.axis import Axis
from zoo.drawing.colors import class_color
from zoo.drawing.text import shortened
from zoo.exhibits import BLUE, GREY, INK, Color, Exhibit, Label, Picture, Shape, encode_photo
from zoo.video.localisation.matching import judged, pairs

_IGNORED = (230, 200, 110)
_SHOWN_SHARE = 0.25  # of the best score
_MAX_DETECTIONS = 300
_MAX_EXTRA_CLASSES = 8
_FEATURES_HEIGHT = 96


@dataclass(frozen=True)
class _Layout:
    width: int
    left: int  # the room for the names of the classes
    lane: int  # its height
    max_lanes: int
    max_actions: int | None
    has_ticks: bool


_SMALL = _Layout(width=560, left=150, lane=20, max_lanes=24, max_actions=300, has_ticks=False)
_LARGE = _Layout(width=1100, left=220, lane=40, max_lanes=100, max_actions=None, has_ticks=True)


def exhibit(found: ScoredSegments, truth: Segments, duration_s: float, classes: Sequence[str]) -> Exhibit:
    return Exhibit(
        pictures={"": _picture(judged(found, truth), truth, duration_s, classes, _SMALL)},
        legend=_legend(truth),
        notes={"Actions": pairs(found, truth, len(classes)).in_words()},
    )


def exhibit_sample(features: np.ndarray, actions: Segments, classes: Sequence[str]) -> Exhibit:
    """Features [length, width] in grey, with time across, above a lane for each class of the actions."""
    labels = actions.labels.tolist()
    lanes = list(dict.fromkeys(labels))[: _SMALL.max_lanes]
    height = _FEATURES_HEIGHT + _SMALL.lane * len(lanes)
    pixels = np.full((height, _SMALL.width, 3), 255, np.uint8)
    low, high = np.percentile(features, [1, 99])
    grey = Image.fromarray((255 * ((features.T - low) / ((high - low) or 1)).clip(0, 1)).astype(np.uint8))
    pixels[:_FEATURES_HEIGHT] = np.asarray(grey.resize((_SMALL.width, _FEATURES_HEIGHT), Image.Resampling.BOX))[
        ..., None
    ]
    time = Axis(0, len(features), 0, _SMALL.width)
    shapes = []
    for (start, end), label in zip(time.place(actions.spans[: _SMALL.max_actions]).tolist(), labels, strict=False):
        if label in lanes:
            top = _FEATURES_HEIGHT + _SMALL.lane * lanes.index(label)
            shapes.append(Shape.box(start, top + 4, end, top + _SMALL.lane - 2, class_color(label), 0.6))
    return Exhibit(
        pictures={"": Picture(width=_SMALL.width, height=height, photo=encode_photo(pixels), shapes=shapes)},
        legend={classes[label]: class_color(label) for label in lanes},
        notes={"Features": f"{features.shape[0]:,} positions across, {features.shape[1]:,} channels down"},
    )


def timeline(found: ScoredSegments, truth: Segments, duration_s: float, classes: Sequence[str], title: str) -> Exhibit:
    """With the detections that come near the best, and only a few classes that the truth lacks."""
    found = found.near_best(_SHOWN_SHARE)
    true = truth.actions.labels.tolist()
    extra = [label for label in dict.fromkeys(found.labels.tolist()) if label not in true]
    num_extra = _MAX_EXTRA_CLASSES if true else 3 * _MAX_EXTRA_CLASSES
    found = found.where(~np.isin(found.labels, extra[num_extra:]))
    return Exhibit(pictures={title: _picture(found, truth, duration_s, classes, _LARGE)}, legend=_legend(truth))


def _legend(truth: Segments) -> dict[str, Color]:
    legend = {"truth": INK} if len(truth.actions) else {}
    legend["detection, as tall as its score"] = BLUE
    if len(truth.ignored):
        legend["ignored"] = _IGNORED
    return legend


def _picture(
    found: ScoredSegments, truth: Segments, duration_s: float, classes: Sequence[str], layout: _Layout
) -> Picture:
    """A lane for each class: the truth is a dark strip, and detections stand on it, as tall as their score."""
    actions = truth.actions
    lanes = list(dict.fromkeys([*actions.labels[np.argsort(actions.spans[:, 0])].tolist(), *found.labels.tolist()]))
    floors = {label: layout.lane * lane for lane, label in enumerate(lanes[: layout.max_lanes], 1)}
    bottom = layout.lane * max(len(floors), 1) + 2
    strip = layout.lane * 0.15
    time = Axis(0, duration_s, layout.left, layout.width - 2)

    def bars(spans: np.ndarray, limit: int | None) -> list[list[float]]:
        return list(time.place(spans[:limit].clip(0, duration_s)).tolist())

    shapes = [Shape.box(a, 1, b, bottom, _IGNORED, 0.4) for a, b in bars(truth.ignored, layout.max_actions)]
    shapes.append(Shape(points=[(layout.left, 0), (layout.left, bottom), (layout.width, bottom)], color=GREY))
    for (a, b), label in zip(bars(actions.spans, layout.max_actions), actions.labels, strict=False):
        if label in floors:
            shapes.append(Shape.box(a, floors[label] - strip, b, floors[label] - 1, INK, 1))
    for (a, b), label, score in zip(bars(found.spans, _MAX_DETECTIONS), found.labels, found.scores, strict=False):
        if label in floors:
            base = floors[label] - strip - 2
            shapes.append(Shape.box(a, base - 1 - 0.6 * layout.lane * score, b, base, BLUE, 0.3))
    labels = []
    for label, floor in floors.items():
        name = _fitted(classes[label], layout.left)
        labels.append(Label(x=layout.left - 6, y=floor - 0.4 * layout.lane, text=name, anchor="end"))
    labels.append(Label(x=layout.left, y=bottom + 10, text="0"))
    labels.append(Label(x=layout.width, y=bottom + 10, text=f"{duration_s:,.1f} s", anchor="end"))
    if layout.has_ticks:
        for seconds, x in zip(time.ticks(), time.place(time.ticks()), strict=True):
            if 0 < seconds < 0.9 * duration_s:  # the ends have their labels
                shapes.append(Shape(points=[(x, bottom), (x, bottom + 3)], color=GREY))
                labels.append(Label(x=x, y=bottom + 10, text=f"{seconds:,g}", anchor="middle"))
    return Picture(width=layout.width, height=bottom + 20, shapes=shapes, labels=labels)


def _fitted(name: str, width: int) -> str:
    """Chinese letters are twice as wide."""
    letter_width = 6.8 if name.isascii() else 13.6
    return shortened(name, int(width / letter_width))
