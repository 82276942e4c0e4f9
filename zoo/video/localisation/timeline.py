"""A picture of one video's detections against its truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from readers.temporal.segments import Segments, lengths
from zoo.drawing.fonts import text_style
from zoo.video.localisation.metric import Prediction

_TRUTH, _FOUND, _IGNORED = "#444444", "#1f8fe0", "#f3e3b3"
_SHOWN_SHARE = 0.25  # of the best score
_MAX_SHOWN, _MAX_EXTRA_CLASSES = 300, 8


def _bars(axes: Axes, spans: np.ndarray, bottoms: np.ndarray, heights: Any, **style: Any) -> None:
    axes.bar(spans[:, 0], heights, lengths(spans), bottoms, align="edge", linewidth=0.6, **style)


def draw_timeline(prediction: Prediction, classes: Sequence[str], title: str) -> Figure:
    """A lane for each class: the truth is a dark strip, and detections stand on it, as tall as their score."""
    segments = prediction.truth.segments if prediction.truth else Segments.of()
    actions, found = segments.actions, prediction.detections
    found = found.where(np.flatnonzero(found.scores >= _SHOWN_SHARE * found.scores.max(initial=0))[:_MAX_SHOWN])
    true = list(dict.fromkeys(actions.labels[np.argsort(actions.spans[:, 0])].tolist()))
    extra = [label for label in dict.fromkeys(found.labels.tolist()) if label not in true]
    lanes = [*true, *extra[: _MAX_EXTRA_CLASSES if true else 3 * _MAX_EXTRA_CLASSES]][::-1]
    found = found.where(np.isin(found.labels, lanes))
    floors = np.zeros(len(classes))
    floors[lanes] = np.arange(len(lanes))

    figure = Figure(figsize=(11, 1.4 + 0.42 * min(max(len(lanes), 1), 100)), layout="constrained")
    axes = figure.subplots()
    for start, end in segments.ignored:
        axes.axvspan(start, end, color=_IGNORED, zorder=0)
    _bars(axes, actions.spans, floors[actions.labels] + 0.04, 0.18, color=_TRUTH, edgecolor="white")
    _bars(axes, found.spans, floors[found.labels] + 0.25, 0.7 * found.scores, color=(_FOUND, 0.35), edgecolor=_FOUND)
    axes.set(xlim=(0, prediction.duration_s), ylim=(0, max(len(lanes), 1)), xlabel="seconds")
    axes.set_yticks(np.arange(len(lanes)) + 0.5, [""] * len(lanes))
    axes.tick_params(axis="y", length=0)
    for lane, label in enumerate(lanes):
        text, style = text_style(classes[label])
        axes.text(-0.008, lane + 0.5, text, ha="right", va="center", transform=axes.get_yaxis_transform(), **style)
        axes.axhline(lane, color="#dddddd", linewidth=0.6, zorder=0)
    text, style = text_style(title)
    axes.set_title(text, loc="left", **style)
    keys = [Patch(facecolor=(_FOUND, 0.35), edgecolor=_FOUND, label="detection, as tall as its score")]
    keys += [Patch(color=_TRUTH, label="truth")] * bool(len(actions))
    keys += [Patch(color=_IGNORED, label="ignored")] * bool(len(segments.ignored))
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    return figure
