"""Forecasts drawn: on a time axis for a file, and beside what really followed for the report."""

from typing import TYPE_CHECKING

import numpy as np

from readers.errors import some
from readers.series.clock import to_stamps
from readers.series.description import Series
from readers.series.windows import Scaler, Windows
from zoo.drawing.axis import Axis
from zoo.drawing.colors import ORANGE, to_hex
from zoo.drawing.text import text_style
from zoo.exhibits import BLUE, GREY, INK, Case, Color, Exhibit, Label, Picture, Shape
from zoo.series.architecture import Forecast

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLORS = {"past": INK, "truth": ORANGE, "forecast": BLUE, "baseline": GREY}
_WIDTH = 520
_HEIGHT = 170
_LEFT = 64
_TOP = 8
_BOTTOM = 148
_MAX_POINTS = 200
_MAX_DOTTED = 4
_MAX_PANELS = 12


def _plot(past: np.ndarray, futures: dict[str, np.ndarray]) -> Picture:
    values = np.concatenate([past, *futures.values()])
    horizon = max(map(len, futures.values()), default=0)
    first = min(1 - len(past), 0)
    across = Axis(first, horizon, _LEFT, _WIDTH - 6)
    up = Axis(values.min(), values.max(), _BOTTOM - 4, _TOP)

    def line(heights: np.ndarray, last_step: int, color: Color) -> Shape:
        kept = np.unique(np.linspace(0, len(heights) - 1, _MAX_POINTS).round().astype(int))
        xs = across.place(kept + last_step + 1 - len(heights))
        return Shape(points=np.column_stack([xs, up.place(heights[kept])]).round(1).tolist(), color=color)

    shapes = [Shape(points=[(_LEFT, 0), (_LEFT, _BOTTOM), (_WIDTH, _BOTTOM)], color=GREY)]
    if len(past):
        shapes.append(line(past, 0, _COLORS["past"]))
    for name, future in futures.items():
        shape = line(np.append(past[-1:], future), horizon, _COLORS[name])
        shapes.append(shape)
        if horizon <= _MAX_DOTTED:
            shapes += [Shape.box(x - 2, y - 2, x + 2, y + 2, shape.color, 1) for x, y in shape.points[-horizon:]]
    labels = [
        Label(x=_LEFT - 6, y=up.end, text=f"{up.high:.5g}", anchor="end"),
        Label(x=_LEFT - 6, y=up.start, text=f"{up.low:.5g}", anchor="end"),
        Label(x=_LEFT, y=_BOTTOM + 11, text=f"{first} rows"),
        Label(x=_WIDTH, y=_BOTTOM + 11, text=f"+{horizon}", anchor="end"),
    ]
    return Picture(width=_WIDTH, height=_HEIGHT, shapes=shapes, labels=labels)


def exhibit(case: Case, series: Series) -> Exhibit:
    """Of the column with the largest error."""
    assert isinstance(case.dataset, Windows)
    window = case.dataset.past[case.index]
    truth = case.dataset.future[case.index]
    scaler = Scaler(series)
    baseline = np.broadcast_to(scaler.baseline(window), truth.shape)
    forecast = baseline + case.prediction["change"] * scaler.target_scale
    errors, plain = (np.sqrt(np.square(guess - truth).mean(axis=0)) for guess in (forecast, baseline))
    at = int(errors.argmax())
    past = np.zeros(0) if series.sources is None else window[:, series.sources[at]]
    title = series.targets[at].name
    if len(errors) > 1:
        title += f" (the worst of {len(errors)} columns)"
    futures = {"baseline": baseline[:, at], "truth": truth[:, at], "forecast": forecast[:, at]}
    return Exhibit(
        pictures={title: _plot(past, futures)},
        legend={name: color for name, color in _COLORS.items() if name in futures or len(past)},
        notes={"RMSE": f"{errors[at]:.4g}, and the baseline's {plain[at]:.4g}"},
    )


def exhibit_sample(inputs: np.ndarray, targets: np.ndarray, series: Series) -> Exhibit:
    """Of the first target. The model's values are scaled back, so that its past and its future share an axis."""
    numeric = [at for at, column in enumerate(series.inputs) if column.categories is None]
    target = series.targets[0]
    future = targets[:, 0] * target.change
    notes = {"Shapes": f"inputs {list(inputs.shape)}, targets {list(targets.shape)}"}
    if series.sources is None:  # the target is no input, so it has no past
        column = series.inputs[numeric[0]]
        picture = _plot(inputs[:, 0] * column.deviation + column.mean, {})
        notes[f"Target {target.name}"] = some(f"{value:.5g}" for value in future + target.mean)
        return Exhibit(pictures={f"Input {column.name}": picture}, notes=notes)
    source = series.sources[0]
    past = inputs[:, numeric.index(source)] * series.inputs[source].change
    return Exhibit(
        pictures={f"{target.name}, as the change from its last value": _plot(past, {"truth": future})},
        legend={name: _COLORS[name] for name in ("past", "truth")},
        notes=notes,
    )


def draw_forecast(forecast: Forecast, series: Series, title: str) -> "Figure":
    """A panel for each target of each part, up to a limit that the title tells."""
    from matplotlib.figure import Figure

    parts = forecast.request.parts
    total = len(forecast.values) * len(series.targets)
    count = min(total, _MAX_PANELS)
    figure = Figure(figsize=(10, 1.0 + (2.6 if count == 1 else 1.6) * count), layout="constrained")
    panels = figure.subplots(count, squeeze=False)[:, 0]
    for number, axes in enumerate(panels):
        at, target = divmod(number, len(series.targets))
        _draw_panel(axes, forecast, at, series, target)
        name = series.targets[target].name
        if forecast.request.is_several:
            name = f"{parts[at].name or f'window {at}'}: {name}"
        text, style = text_style(name)
        axes.set_title(text, loc="left", **style)
    if parts[0].times is None:
        panels[-1].set_xlabel("rows after the last")
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    text, style = text_style(title)
    if count < total:
        text += f" (the first {count} of {total:,})"
    figure.suptitle(text, x=0.01, ha="left", **style)
    return figure


def _draw_panel(axes: "Axes", forecast: Forecast, at: int, series: Series, target: int) -> None:
    from matplotlib import dates

    colors = {name: to_hex(color) for name, color in _COLORS.items()}
    clock = forecast.request.clock
    part = forecast.request.parts[at]
    values = forecast.values[at, :, target]
    count = len(part.rows)
    xs = np.arange(1 - count, len(values) + 1)
    if part.times is not None and part.next_times is not None and clock is not None:
        xs = np.concatenate([part.times, part.next_times])
        if clock.is_date:
            xs = to_stamps(xs, clock).tz_localize(None).to_numpy()
            locator = dates.AutoDateLocator()
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axes.locator_params(axis="x", integer=True)
    start = count
    if series.sources is None:
        column = series.targets[target]
        axes.axhline(column.mean, linestyle="--", color=colors["baseline"], label="training mean")
        axes.update_datalim([(0, column.mean - column.deviation), (len(values) + 1, column.mean + column.deviation)])
    else:
        past = part.rows[:, series.sources[target]]
        start = count - 1
        values = np.append(past[-1], values)
        axes.plot(xs[:count], past, color=colors["past"], linewidth=1.2, label="past")
        axes.plot(xs[start:], np.full(len(values), past[-1]), "--", color=colors["baseline"], label="last value")
    size = 3 if len(values) > _MAX_DOTTED else 5
    marked = slice(count - start, None)
    axes.plot(xs[start:], values, "o-", color=colors["forecast"], label="forecast", markersize=size, markevery=marked)
    axes.grid(color="#eeeeee")
