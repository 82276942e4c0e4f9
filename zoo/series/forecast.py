"""A forecast as JSON values, as a table and as a picture."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.series.clock import spell, to_stamps
from readers.series.description import Series
from readers.series.inputs import Recent, Request
from zoo.drawing.fonts import text_style
from zoo.spreadsheet import to_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PAST, _FORECAST, _BASELINE = "#444444", "#1f8fe0", "#999999"
_MAX_PANELS = 12


@dataclass(frozen=True)
class Forecast:
    request: Request
    values: np.ndarray  # [series or windows, horizon, targets], in the data's units

    def times(self) -> list[Any] | None:
        """For each part, those of its forecast."""
        clock, times = self.request.clock, [part.next_times for part in self.request.parts]
        if clock is None or times[0] is None:
            return None
        return [spell(own, clock) for own in times if own is not None]

    def names(self) -> list[str] | None:
        return [part.name for part in self.request.parts if part.name] or None


def to_json(forecast: Forecast, series: Series) -> dict[str, Any]:
    """`forecast` is [horizon, columns], behind an axis of series or of windows if the input has one."""
    found = {"series": forecast.names(), "times": forecast.times(), "forecast": forecast.values.tolist()}
    return {
        "columns": [column.name for column in series.targets],
        **{key: value if forecast.request.is_several else value[0] for key, value in found.items() if value},
        "findings": forecast.request.notes,
    }


def write_table(forecast: Forecast, series: Series, path: Path) -> None:
    names, times, is_several = forecast.names(), forecast.times(), forecast.request.is_several
    heads = ["series" if names else "window"] * is_several + ["time" if times else "steps_ahead"]
    lines = (
        [*[names[at] if names else at] * is_several, times[at][lead] if times else lead + 1, *row]
        for at, rows in enumerate(forecast.values)
        for lead, row in enumerate(rows.tolist())
    )
    path.write_bytes(to_csv(chain([[*heads, *(column.name for column in series.targets)]], lines)))


def draw_forecast(forecast: Forecast, series: Series, title: str) -> "Figure":
    """A panel for each target of each part, up to a limit that the title tells."""
    from matplotlib.figure import Figure

    parts, total = forecast.request.parts, len(forecast.values) * len(series.targets)
    count = min(total, _MAX_PANELS)
    figure = Figure(figsize=(10, 1.0 + (2.6 if count == 1 else 1.6) * count), layout="constrained")
    panels = figure.subplots(count, squeeze=False)[:, 0]
    for number, axes in enumerate(panels):
        at, target = divmod(number, len(series.targets))
        _draw_panel(axes, forecast, parts[at], forecast.values[at, :, target], series, target)
        part = f"{parts[at].name or f'window {at}'}: " * forecast.request.is_several
        text, style = text_style(part + series.targets[target].name)
        axes.set_title(text, loc="left", **style)
    if parts[0].times is None:
        panels[-1].set_xlabel("rows after the last")
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    text, style = text_style(title)
    figure.suptitle(text + f" (the first {count} of {total:,})" * (count < total), x=0.01, ha="left", **style)
    return figure


def _draw_panel(
    axes: "Axes", forecast: Forecast, part: Recent, values: np.ndarray, series: Series, target: int
) -> None:
    from matplotlib import dates

    clock, count = forecast.request.clock, len(part.rows)
    xs: Any = np.arange(1 - count, len(values) + 1)
    if part.times is not None and part.next_times is not None and clock is not None:
        xs = np.concatenate([part.times, part.next_times])
        if clock.is_date:
            xs = to_stamps(xs, clock).tz_localize(None).to_numpy()
            axes.xaxis.set_major_locator(locator := dates.AutoDateLocator())
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axes.locator_params(axis="x", integer=True)
    column, start = series.targets[target], count
    if series.sources is None:
        axes.axhline(column.mean, linestyle="--", color=_BASELINE, label="training mean")
        axes.update_datalim([(0, column.mean - column.deviation), (len(values) + 1, column.mean + column.deviation)])
    else:
        past = part.rows[:, series.sources[target]]
        start, values = count - 1, np.append(past[-1], values)
        axes.plot(xs[:count], past, color=_PAST, linewidth=1.2, label="past")
        axes.plot(xs[start:], np.full(len(values), past[-1]), "--", color=_BASELINE, label="last value")
    marks: dict[str, Any] = {
        "marker": "o",
        "markersize": 3 if len(values) > 4 else 5,
        "markevery": slice(count - start, None),
    }
    axes.plot(xs[start:], values, color=_FORECAST, label="forecast", **marks)
    axes.grid(color="#eeeeee")
