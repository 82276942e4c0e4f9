"""Settings of the forecasting task."""

from typing import Literal

from pydantic import Field, PositiveInt

from readers.series.settings import SeriesDataConfig
from zoo.experiment import Experiment, ModelConfig


class ForecasterConfig(ModelConfig):
    name: Literal["lstm"] = "lstm"
    hidden: PositiveInt = Field(64, description="Width of every layer.")
    num_layers: PositiveInt = Field(1, description="LSTM layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="On each layer's output.")


class SeriesExperiment(Experiment):
    model: ForecasterConfig = ForecasterConfig()
    data: SeriesDataConfig = SeriesDataConfig()
