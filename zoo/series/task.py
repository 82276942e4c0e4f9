"""Forecasting as a task."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from readers.dataset import Data, Dataset
from readers.scan import Progress
from readers.series.demo import write_demo
from readers.series.description import Column, Series
from readers.series.inputs import ForecastInputs
from readers.series.read import read_split, read_training_data, store
from zoo.errors import ConfigError
from zoo.series.architecture import ForecastNetworkArchitecture
from zoo.series.config import SeriesExperiment
from zoo.series.lstm import LSTMForecastArchitecture
from zoo.series.metric import ForecastErrors
from zoo.series.presenter import ForecastPresenter
from zoo.task import Task

_REFERENCE_COLUMNS = 7  # as in ETTh1


class Forecasting(Task[SeriesExperiment, Series]):
    config_type = SeriesExperiment
    description_type = Series
    architectures: ClassVar = {"lstm": LSTMForecastArchitecture}
    network_architecture = ForecastNetworkArchitecture
    presenter_type = ForecastPresenter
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

    def metric(self) -> ForecastErrors:
        return ForecastErrors(self.description)

    def score_remarks(self, scores: Mapping[str, float]) -> list[str]:
        """Judged by the MAE if that picks the best checkpoint, and otherwise by the RMSE."""
        name = "mae" if self.score_in_use.name == "mae" else "rmse"
        own = scores.get(name)
        baseline = scores.get(f"baseline_{name}")
        if own is None or baseline is None or own < baseline:
            return []
        rule = "predicting the training mean" if self.description.sources is None else "repeating the last value"
        return [
            f"Warning: the model is no better than the baseline of {rule} ({name} {own:.4g} against {baseline:.4g}). "
            "Try more rows, another data.window or other data.features; some series cannot be predicted any better."
        ]
