"""Curves by step, as SVG, and which of a run's history to draw."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from zoo.drawing.axis import Axis
from zoo.drawing.colors import ORANGE
from zoo.exhibits import BLUE, Color
from zoo.reporting.markup import render
from zoo.runs.history import VAL_LOSS, Record

Points = Sequence[tuple[float, float]]

COLORS = (
    *(BLUE, ORANGE, (27, 153, 109), (196, 62, 120), (124, 92, 204), (122, 128, 138)),
    *((23, 178, 200), (140, 86, 52), (178, 176, 24), (214, 39, 40), (24, 44, 96), (240, 140, 200)),
)
_MAX_LINES = 6  # in a chart of one run
_ACROSS = (50, 344)  # where the lines lie in chart.html's view box
_UP = (176, 8)
_MAX_POINTS = 300
_MAX_MARKED = 30
_MAX_SCORE_CHARTS = 6
_MAX_LOGGED_CHARTS = 24
_LOG_FROM = 100  # the ratio of the largest value to the smallest


@dataclass(frozen=True)
class Curve:
    name: str
    color: Color
    points: np.ndarray  # [N, 2]: the step and a finite value
    bounds: np.ndarray | None = None  # [N, 2]: the minimum and maximum of the values averaged into each point
    is_dashed: bool = False


@dataclass
class _Line:
    curve: Curve
    places: list[list[float]]
    band: list[list[float]]
    marked: list[list[float]]  # the step and the value at each place, if they are few


def _line(curve: Curve, across: Axis, up: Axis) -> _Line:
    """A long curve is averaged in bins. A band from each bin's minimum to its maximum keeps spikes visible."""
    points = curve.points
    places = np.column_stack([across.place(points[:, 0]), up.place(points[:, 1])])
    marked = points.tolist() if len(points) <= _MAX_MARKED else []
    if len(points) <= _MAX_POINTS and curve.bounds is None:
        return _Line(curve, places.tolist(), [], marked)
    edges = places[:, 1:] if curve.bounds is None else up.place(curve.bounds)
    starts = np.linspace(0, len(points), min(len(points), _MAX_POINTS), endpoint=False).astype(int)
    means = np.add.reduceat(places, starts) / np.diff(starts, append=len(points))[:, None]
    least = np.column_stack([means[:, 0], np.minimum.reduceat(edges.min(axis=1), starts)])
    most = np.column_stack([means[:, 0], np.maximum.reduceat(edges.max(axis=1), starts)])
    return _Line(curve, means.tolist(), [*least.tolist(), *most[::-1].tolist()], marked)


def _vertical(values: np.ndarray, from_zero: bool) -> Axis:
    low = float(values.min())
    high = float(values.max())
    from_zero = from_zero or 0 <= low == high
    is_log = not from_zero and low > 0 and high > _LOG_FROM * low
    if is_log:
        low = math.log10(low)
        high = math.log10(high)
    elif from_zero:
        low = min(low, 0.0)
    margin = max(0.06 * (high - low), 0.005 * abs(high), 1e-30) if high or low else 1.0
    return Axis(low - margin if is_log or low < 0 else max(low - margin, 0), high + margin, *_UP, is_log)


def _tick(value: float) -> str:
    if not 1e-3 <= abs(value) < 1e9:
        return f"{value:.2g}"
    if abs(value) >= 1e6:
        return f"{value / 1e6:.4g}M"
    return f"{value / 1e3:.4g}k" if abs(value) >= 1e4 else f"{value:.4g}"


def _ticks(axis: Axis, least_step: float = 0.0) -> list[tuple[float, str]]:
    values = axis.ticks(least_step)
    return list(zip(axis.place(values).round(1).tolist(), map(_tick, values), strict=True))


def finite(points: Points) -> np.ndarray:
    array = np.array(points, np.float64).reshape(-1, 2)
    return array[np.isfinite(array[:, 1])]


def chart(title: str, lines: Mapping[str, Points], from_zero: bool = False) -> Markup:
    """Empty if there is nothing to draw."""
    drawn = [(name, array) for name, points in lines.items() if len(array := finite(points))]
    curves = [Curve(name, color, points) for (name, points), color in zip(drawn, COLORS, strict=False)]
    return overlay(title, curves[:_MAX_LINES], from_zero, has_legend=len(lines) > 1)


def overlay(title: str, curves: Sequence[Curve], from_zero: bool = False, has_legend: bool = False) -> Markup:
    if not curves:
        return Markup()
    values = [curve.points[:, 1] if curve.bounds is None else curve.bounds.ravel() for curve in curves]
    across = Axis(0, max(1, *(curve.points[:, 0].max() for curve in curves)), *_ACROSS)
    up = _vertical(np.concatenate(values), from_zero)
    return render(
        "chart.html",
        title=title,
        across=across,
        up=up,
        rules=_ticks(up),
        steps=_ticks(across, least_step=1),
        lines=[_line(curve, across, up) for curve in curves],
        keys=[(curve.name, curve.color) for curve in curves] if has_legend else None,
    )


def points_of(records: Sequence[Record], name: str) -> Points:
    return [(record["step"], record[name]) for record in records if name in record]


def training_records(history: Sequence[Record]) -> list[Record]:
    return [record for record in history if "split" not in record]


def evaluation_records(history: Sequence[Record]) -> list[Record]:
    return [record for record in history if "split" in record]


def score_names(record: Record) -> list[str]:
    """The metrics in an evaluation's record, without the validation loss."""
    return [name for name in record if name not in ("step", "epoch", "split", VAL_LOSS)]


def _under(records: Sequence[Record], prefix: str) -> dict[str, Points]:
    """The values named `prefix/...`, on whichever lines have them."""
    names = dict.fromkeys(name for record in records for name in record)
    return {name.partition("/")[2]: points_of(records, name) for name in names if name.startswith(f"{prefix}/")}


def _score_charts(records: Sequence[Record], preferred: Iterable[str]) -> Iterator[Markup]:
    """Scores share a chart if one is named after the other, as `baseline_rmse` is; or if all are fractions."""
    by_first: dict[str, list[str]] = {}
    names = score_names(records[-1])
    for name in dict.fromkeys((*preferred, *names)):
        if name in names:
            first = next((first for first in by_first if name.endswith(f"_{first}")), name)
            by_first.setdefault(first, []).append(name)
    groups = list(by_first.values())
    others = [name for group in groups[1:] for name in group]
    if len(groups) > 2 and all(0 <= record.get(name, 0) <= 1 for record in records for name in others):
        groups = [groups[0], others]
    for group in groups[:_MAX_SCORE_CHARTS]:
        is_one = all(name.endswith(group[0]) for name in group)
        title = f"Validation {group[0]}" if is_one else "Other validation scores"
        yield chart(title, {name: points_of(records, name) for name in group})


def curves(history: Sequence[Record], preferred_scores: Iterable[str]) -> Markup:
    steps = training_records(history)
    scored = evaluation_records(history)
    losses = {"training": points_of(steps, "loss")}
    if validation := points_of(scored, VAL_LOSS):
        losses["validation"] = validation
    charts = [chart("Loss" if validation else "Training loss", losses)]
    if scored:
        charts += _score_charts(scored, preferred_scores)
    terms = list(_under(steps, "loss").items())
    if terms:
        for share in np.array_split(range(len(terms)), math.ceil(len(terms) / _MAX_LINES)):
            charts.append(chart("Terms of the loss", dict(terms[at] for at in share)))
    for name, points in list(_under(steps, "log").items())[:_MAX_LOGGED_CHARTS]:
        charts.append(chart(f"Logged {name}", {name: points}))
    # With several optimisers, each update has a line of its own.
    for title, name in (("Learning rate", "lr"), ("Gradient norm", "gradient_norm")):
        charts.append(chart(title, _under(steps, name) or {name: points_of(steps, name)}, from_zero=name == "lr"))
    charts.append(chart("Loss scale", {"loss_scale": points_of(steps, "loss_scale")}))
    return render("charts.html", charts=charts)
