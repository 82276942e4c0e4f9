"""Forecasting as a task."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, Data, Dataset, repeat_sample
from readers.errors import some
from readers.scan import Progress
from readers.series.demo import write_demo
from readers.series.description import Column, Series
from readers.series.inputs import ForecastInputs
from readers.series.read import read_split, read_training_data, store
from readers.series.windows import Scaler
from zoo.errors import ConfigError
from zoo.exhibits import Case, Exhibit
from zoo.graphs import Graph
from zoo.series.config import SeriesExperiment
from zoo.series.forecast import Forecast, to_json, write_table
from zoo.series.metric import ForecastErrors
from zoo.series.pictures import draw_forecast, exhibit
from zoo.task import Inputs, Task, WeightPlan

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

_REFERENCE_COLUMNS = 7  # as in ETTh1


class Forecasting(Task[SeriesExperiment, Series]):
    config_type = SeriesExperiment
    description_type = Series
    score = "rmse"
    higher_is_better = False
    unit = "windows"
    sample_name = "a made-up town's hourly demand for electricity"

    def __init__(self, config: SeriesExperiment, description: Series) -> None:
        if config.data.horizon not in (None, description.horizon):
            raise ConfigError(
                f"data.horizon is {config.data.horizon}, but the model forecasts {description.horizon} rows; "
                "remove the override, or train for that horizon."
            )
        super().__init__(config, description)

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def store(cls, value: Any, folder: Path) -> Path:
        return store(value, folder)

    @classmethod
    def read(cls, config: SeriesExperiment, path: Path, progress: Progress | None) -> Data[Series]:
        return read_training_data(path, config.data)

    @classmethod
    def reference_description(cls, config: SeriesExperiment) -> Series:
        data = config.data
        count = len(data.target) if data.target else _REFERENCE_COLUMNS
        columns = tuple(Column(name=str(at)) for at in range(max(count, _REFERENCE_COLUMNS)))
        return Series(
            inputs=columns,
            targets=columns[:count],
            sources=tuple(range(count)),
            horizon=data.horizon or 1,
            levels=data.levels,
        )

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Series]:
        return read_split(path, split, self.description, self.config.data)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return ForecastInputs(inputs, self.description, self.config.data)

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        series, rng = self.description, np.random.default_rng(0)
        sample = {
            "inputs": rng.standard_normal((series.window or self.config.data.window, series.width), np.float32),
            "targets": rng.standard_normal((series.horizon, len(series.targets)), np.float32),
        }
        return repeat_sample(sample, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        return dict.fromkeys(("inputs", "targets"), rng.standard_normal)

    def smaller_input(self) -> dict[str, Any]:
        window = self.config.data.window
        return {"data.window": window // 2} if window > 1 and self.description.window is None else {}

    def build_model(self) -> Layer:
        from zoo.series.model import Forecaster

        series, config = self.description, self.config.model
        return Forecaster(
            series.width, series.horizon, len(series.targets), config.hidden, config.num_layers, config.dropout
        )

    def plan_weights(self, model: Layer, names: Collection[str]) -> WeightPlan:
        return WeightPlan(head=("output.",))

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {"squared_error": batch["targets"].size}

    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        return {"squared_error": (self.infer(model, inputs)["change"] - inputs["targets"]).square().sum()}

    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        return {"change": model(inputs["inputs"]).astype("float32")}

    def predict(self, model: Layer, inputs: Inputs) -> Sequence[Any]:
        """However many windows a request has, the model sees no more at a time than it did in training."""
        if "request" not in inputs:
            return super().predict(model, inputs)
        config, scaler, forecasts = self.config, Scaler(self.description), []
        window = self.description.window or config.data.window
        size = config.train.batch_size if config.train.micro_batch_size == "auto" else config.train.micro_batch_size
        for request in inputs.host["request"]:
            windows, changes = [part.rows[-window:] for part in request.parts], []
            for start in range(0, len(windows), size):
                batch = {"inputs": np.stack([scaler.inputs(rows) for rows in windows[start : start + size]])}
                changes += [one["change"] for one in self.infer_arrays(model, batch)]
            baselines = np.stack([scaler.baseline(rows) for rows in windows])
            forecasts.append(Forecast(request, baselines[:, None] + np.stack(changes) * scaler.target_scale))
        return forecasts

    def graphs(self) -> dict[str, Graph]:
        return {"infer": Graph(self.synthetic_batch(2, training=False), {"inputs": {1: "window"}}, settings=("model",))}

    def metric(self) -> ForecastErrors:
        return ForecastErrors(self.description)

    def report(self, prediction: Any) -> dict[str, Any]:
        if isinstance(prediction, Forecast):
            return to_json(prediction, self.description)
        departure = prediction["change"] * Scaler(self.description).target_scale
        return {"columns": [column.name for column in self.description.targets], "change": departure.tolist()}

    def headline(self, report: Mapping[str, Any]) -> str:
        """The end of the first forecast."""
        values = np.array(report["forecast"])
        times, first = np.array(report.get("times", [])), values.reshape(-1, *values.shape[-2:])[0]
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

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        if not isinstance(prediction, Forecast):
            return []
        picture, table = Path(f"{stem}.png"), Path(f"{stem}.csv")
        draw_forecast(prediction, self.description, Path(inputs.name(index)).name).savefig(picture)
        write_table(prediction, self.description, table)
        return [picture, table]
