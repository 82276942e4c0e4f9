"""The LSTM forecaster."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

from zoo.architecture import WeightPlan
from zoo.experiment import ModelConfig
from zoo.graphs import Graph
from zoo.series.architecture import ForecastArchitecture
from zoo.series.config import SeriesExperiment

if TYPE_CHECKING:
    from zoo.recurrent import LSTMForecaster


class LSTMForecastConfig(ModelConfig):
    name: str = "lstm"
    hidden: PositiveInt = Field(64, description="Hidden size of every LSTM layer.")
    num_layers: PositiveInt = Field(1, description="Number of LSTM layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Dropout rate on each layer's output.")


class LSTMForecastExperiment(SeriesExperiment):
    model: LSTMForecastConfig = LSTMForecastConfig()  # type: ignore[assignment]  # it has no `args`


class LSTMForecastArchitecture(ForecastArchitecture[LSTMForecastExperiment, "LSTMForecaster"]):
    config_type = LSTMForecastExperiment

    def build_model(self) -> LSTMForecaster:
        from zoo.recurrent import LSTMForecaster

        series = self.description
        config = self.config.model
        return LSTMForecaster(
            series.width, series.horizon, len(series.targets), config.hidden, config.num_layers, config.dropout
        )

    def plan_weights(self, model: LSTMForecaster, names: Collection[str]) -> WeightPlan:
        return WeightPlan(head=("output.",))

    def graphs(self) -> dict[str, Graph]:
        """It reads a window of any length."""
        return {"infer": Graph(self.synthetic_batch(2, training=False), {"inputs": {1: "window"}}, settings=("model",))}
