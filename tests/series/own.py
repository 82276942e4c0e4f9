"""A user's forecasters."""

from paddle import nn

from readers.settings import Config
from zoo.series.lstm import LSTMForecastArchitecture
from zoo.series.task import Forecasting


class Linear(nn.Layer):
    def __init__(self, window, width, horizon, num_targets, flat=False):
        super().__init__()
        self.linear = nn.Linear(window * width, horizon * num_targets)
        self.sizes = [horizon * num_targets] if flat else [horizon, num_targets]

    def forward(self, windows):
        return self.linear(windows.flatten(1)).reshape([-1, *self.sizes])


class AbsoluteError(LSTMForecastArchitecture):
    def loss_weights(self, batch):
        return {"absolute_error": batch["targets"].size}

    def loss(self, model, inputs):
        return {"absolute_error": (self.infer(model, inputs)["change"] - inputs["targets"]).abs().sum()}


class DampingConfig(Config):
    factor: float = 0.5


class DampedExperiment(Forecasting.config_type):
    damping: DampingConfig = DampingConfig()


class Damped(Forecasting):
    config_type = DampedExperiment

    def infer(self, model, inputs):
        return {"change": self.config.damping.factor * super().infer(model, inputs)["change"]}
