"""Curves by step, as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from zoo.exhibits import BLUE
from zoo.reporting.markup import legend, rgb, tag

Points = Sequence[tuple[float, float]]

_COLORS = (BLUE, (224, 123, 26), (27, 153, 109), (196, 62, 120), (124, 92, 204), (122, 128, 138))
MAX_LINES = len(_COLORS)
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 200, 50, 344, 8, 176
_MAX_POINTS, _MAX_MARKED = 300, 30
_LOG_FROM = 100  # the ratio of the largest value to the smallest


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float  # in the drawing
    end: float
    is_log: bool = False

    def place(self, values: np.ndarray) -> np.ndarray:
        scaled = np.log10(values) if self.is_log else values
        return self.start + (scaled - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, least: float = 0.0) -> np.ndarray:
        rough = (self.high - self.low) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = max(next(m * power for m in (1, 2, 5, 10) if m * power >= rough), least, float(self.is_log))
        ticks = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        return 10.0**ticks if self.is_log else ticks


def _vertical(values: np.ndarray, from_zero: bool) -> _Axis:
    low, high = float(values.min()), float(values.max())
    from_zero = from_zero or 0 <= low == high
    is_log = not from_zero and low > 0 and high > _LOG_FROM * low
    if is_log:
        low, high = math.log10(low), math.log10(high)
    low = min(low, 0.0) if from_zero else low
    margin = max(0.06 * (high - low), 0.005 * abs(high), 1e-30) if high or low else 1.0
    return _Axis(low - margin if is_log or low < 0 else max(low - margin, 0), high + margin, _BOTTOM, _TOP, is_log)


def _tick(value: float) -> str:
    for size, suffix in ((1e9, ""), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.4g}{suffix}" if suffix else f"{value:.2g}"
    return f"{value:.2g}" if abs(value) < 1e-3 else f"{value:.4g}"


def _path(xs: np.ndarray, ys: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))


def _line(points: np.ndarray, across: _Axis, up: _Axis, color: str) -> list[Markup]:
    """A long one is averaged in stretches, over a band from their least to their most, so that no spike is lost."""
    xs, ys, parts = across.place(points[:, 0]), up.place(points[:, 1]), []
    if len(points) > _MAX_POINTS:
        starts = np.linspace(0, len(points), _MAX_POINTS, endpoint=False).astype(int)
        least, most = np.minimum.reduceat(ys, starts), np.maximum.reduceat(ys, starts)
        xs, ys = (np.add.reduceat(values, starts) / np.diff(starts, append=len(points)) for values in (xs, ys))
        band = _path(np.append(xs, xs[::-1]), np.append(least, most[::-1]))
        parts.append(tag("polygon", points=band, fill=color, stroke=color, opacity=0.25))
    parts.append(tag("polyline", points=_path(xs, ys), stroke=color))
    for (step, value), x, y in zip(points, xs, ys, strict=True) if len(points) <= _MAX_MARKED else ():
        hint = tag("title", f"step {step:,.0f}: {value:.5g}")
        parts.append(tag("circle", hint, cx=f"{x:.1f}", cy=f"{y:.1f}", r=2.5, fill=color))
    return parts


def chart(title: str, lines: Mapping[str, Points], from_zero: bool = False) -> Markup | None:
    """None if there is nothing to draw."""
    arrays = {name: np.array(points, np.float64).reshape(-1, 2) for name, points in lines.items()}
    finite = ((name, points[np.isfinite(points[:, 1])]) for name, points in arrays.items())
    drawn = [(name, points) for name, points in finite if len(points)][:MAX_LINES]
    if not drawn:
        return None
    everything = np.concatenate([points for _, points in drawn])
    across, up = _Axis(0, max(everything[:, 0].max(), 1), _LEFT, _RIGHT), _vertical(everything[:, 1], from_zero)
    parts = []
    for value, y in zip(up.ticks(), up.place(up.ticks()).round(1), strict=True):
        parts += [
            tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y),
            tag("text", _tick(value), x=_LEFT - 6, y=y, dy=4, text_anchor="end"),
        ]
    for value, x in zip(across.ticks(1), across.place(across.ticks(1)).round(1), strict=True):
        parts.append(tag("text", _tick(value) if value else "step 0", x=x, y=_BOTTOM + 17, text_anchor="middle"))
    colored = list(zip(drawn, _COLORS, strict=False))
    for (_, points), color in reversed(colored):
        parts += _line(points, across, up, rgb(color))
    return tag(
        "figure",
        tag("figcaption", title, tag("small", " log scale") if up.is_log else None),
        tag("svg", parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title),
        legend((name, color) for (name, _), color in colored) if len(lines) > 1 else None,
        class_="chart",
    )
