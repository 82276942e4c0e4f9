"""A window, its forecast and what really followed, for the report."""

import numpy as np

from readers.series.description import Series
from readers.series.windows import Scaler, Windows
from zoo.exhibits import BLUE, GREY, INK, Case, Color, Exhibit, Label, Picture, Shape

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 170, 64, 514, 8, 148
_MAX_POINTS, _MAX_DOTTED = 200, 4
_TRUTH = (224, 123, 26)


def _plot(past: np.ndarray, futures: dict[Color, np.ndarray]) -> Picture:
    values, horizon = np.concatenate([past, *futures.values()]), len(futures[BLUE])
    low, high, first = values.min(), values.max(), min(1 - len(past), 0)

    def place(steps: np.ndarray, heights: np.ndarray) -> list[tuple[float, float]]:
        kept = np.unique(np.linspace(0, len(steps) - 1, _MAX_POINTS).round().astype(int))
        xs = _LEFT + (_RIGHT - _LEFT) * (steps[kept] - first) / (horizon - first)
        ys = _BOTTOM - 4 - (_BOTTOM - 4 - _TOP) * (heights[kept] - low) / ((high - low) or 1)
        return list(zip(xs.round(1).tolist(), ys.round(1).tolist(), strict=True))

    shapes = [Shape(points=[(_LEFT, 0), (_LEFT, _BOTTOM), (_WIDTH, _BOTTOM)], color=GREY)]
    shapes += [Shape(points=place(np.arange(first, 1), past), color=INK)] if len(past) else []
    for color, future in futures.items():
        joined = np.append(past[-1:], future)
        points = place(np.arange(horizon + 1 - len(joined), horizon + 1), joined)
        dots = points[-horizon:] if horizon <= _MAX_DOTTED else []
        shapes += [
            Shape(points=points, color=color),
            *(Shape.box(x - 2, y - 2, x + 2, y + 2, color, 1) for x, y in dots),
        ]
    labels = [
        Label(x=_LEFT - 6, y=_TOP, text=f"{high:.5g}", anchor="end"),
        Label(x=_LEFT - 6, y=_BOTTOM - 4, text=f"{low:.5g}", anchor="end"),
        Label(x=_LEFT, y=_BOTTOM + 11, text=f"{first} rows"),
        Label(x=_WIDTH, y=_BOTTOM + 11, text=f"+{horizon}", anchor="end"),
    ]
    return Picture(width=_WIDTH, height=_HEIGHT, shapes=shapes, labels=labels)


def exhibit(case: Case, series: Series) -> Exhibit:
    """Of the column with the largest error."""
    assert isinstance(case.dataset, Windows)
    window, truth, scaler = case.dataset.past[case.index], case.dataset.future[case.index], Scaler(series)
    baseline = np.broadcast_to(scaler.baseline(window), truth.shape)
    forecast = baseline + case.prediction["change"] * scaler.target_scale
    errors, plain = (np.sqrt(np.square(guess - truth).mean(axis=0)) for guess in (forecast, baseline))
    at = int(errors.argmax())
    past = np.zeros(0) if series.sources is None else window[:, series.sources[at]]
    title = series.targets[at].name + f" (the worst of {len(errors)} columns)" * (len(errors) > 1)
    return Exhibit(
        pictures={title: _plot(past, {GREY: baseline[:, at], _TRUTH: truth[:, at], BLUE: forecast[:, at]})},
        legend=({"past": INK} if len(past) else {}) | {"truth": _TRUTH, "forecast": BLUE, "baseline": GREY},
        notes={"RMSE": f"{errors[at]:.4g}, and the baseline's {plain[at]:.4g}"},
    )
