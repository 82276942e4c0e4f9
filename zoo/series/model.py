"""An LSTM that reads a window, and a linear layer that gives the whole horizon at once."""

from paddle import Tensor, nn

from zoo.recurrent import LSTMStack


class Forecaster(nn.Layer):
    def __init__(
        self, width: int, horizon: int, num_targets: int, hidden: int = 64, num_layers: int = 1, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.layers = LSTMStack(width, hidden, num_layers, dropout)
        self.output = nn.Linear(hidden, horizon * num_targets)
        self._shape = [horizon, num_targets]

    def forward(self, inputs: Tensor) -> Tensor:
        """[rows, window, width], of any real type -> [rows, horizon, targets]"""
        if inputs.dtype != self.output.weight.dtype:
            inputs = inputs.astype(self.output.weight.dtype)
        x, _ = self.layers(inputs.transpose([1, 0, 2]))
        return self.output(x[-1]).reshape([-1, *self._shape])
