"""A forecast as JSON values and as a table."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from readers.series.clock import spell
from readers.series.description import Series
from readers.series.inputs import ForecastInput
from zoo.spreadsheet import to_csv


@dataclass(frozen=True)
class Forecast:
    request: ForecastInput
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
