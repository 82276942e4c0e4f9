"""A forecast as JSON values, as a line, as a table and as a picture."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.errors import some
from readers.series.description import Series
from readers.series.windows import Scaler
from zoo.exhibits import Case, Exhibit
from zoo.presenter import Presenter
from zoo.series.architecture import Forecast
from zoo.series.config import SeriesExperiment
from zoo.series.pictures import draw_forecast, exhibit, exhibit_sample
from zoo.spreadsheet import to_csv


class ForecastPresenter(Presenter[SeriesExperiment, Series]):
    def report(self, prediction: Forecast | Mapping[str, np.ndarray]) -> dict[str, Any]:
        """`forecast` is [horizon, columns], behind an axis of series or of windows if the input has one."""
        columns = [column.name for column in self.description.targets]
        if not isinstance(prediction, Forecast):
            departure = prediction["change"] * Scaler(self.description).target_scale
            return {"columns": columns, "change": departure.tolist()}
        found = {"series": prediction.names(), "times": prediction.times(), "forecast": prediction.values.tolist()}
        return {
            "columns": columns,
            **{key: value if prediction.request.is_several else value[0] for key, value in found.items() if value},
            "findings": prediction.request.notes,
        }

    def headline(self, report: Mapping[str, Any]) -> str:
        """The end of the first forecast."""
        values = np.array(report["forecast"])
        times = np.array(report.get("times", []))
        first = values.reshape(-1, *values.shape[-2:])[0]
        when = f"at {times.flat[len(first) - 1]}" if times.size else f"at step +{len(first)}"
        which = f"{len(values):,} forecasts; {report.get('series', ['the first'])[0]} " if values.ndim == 3 else ""
        shown = some(f"{name} {value:.6g}" for name, value in zip(report["columns"], first[-1], strict=True))
        return "\n  ".join([f"{which}{when}: {shown}", *report["findings"]])

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> np.ndarray:
        errors = np.stack([one["change"] for one in predictions]) - batch["targets"]
        return np.square(errors * [column.change for column in self.description.targets]).mean(axis=(1, 2))

    def num_alike(self) -> int:
        """A table's windows overlap, so one surprise spoils many forecasts."""
        series = self.description
        return self.config.data.window + series.horizon if series.kind == "table" else 1

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self.description)

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        return exhibit_sample(sample["inputs"], sample["targets"], self.description)

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        if not isinstance(prediction, Forecast):
            return []
        picture = Path(f"{stem}.png")
        draw_forecast(prediction, self.description, Path(inputs.name(index)).name).savefig(picture)
        table = Path(f"{stem}.csv")
        table.write_bytes(to_csv(self._table(prediction)))
        return [picture, table]

    def _table(self, forecast: Forecast) -> Iterator[list[Any]]:
        """The first column, which tells the parts apart, is left out where the input has only one."""
        names = forecast.names()
        times = forecast.times()
        start = 0 if forecast.request.is_several else 1
        heads = ["series" if names else "window", "time" if times else "steps_ahead"]
        yield [*heads[start:], *(column.name for column in self.description.targets)]
        for at, rows in enumerate(forecast.values):
            part = names[at] if names else at
            for lead, row in enumerate(rows.tolist()):
                time = times[at][lead] if times else lead + 1
                yield [part, time, *row][start:]
