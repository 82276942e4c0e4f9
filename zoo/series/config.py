"""The settings that every forecaster shares."""

from readers.series.settings import SeriesDataConfig
from zoo.experiment import Experiment, NetworkConfig


class SeriesExperiment(Experiment):
    model: NetworkConfig
    data: SeriesDataConfig = SeriesDataConfig()
