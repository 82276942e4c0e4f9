"""Stacked LSTM layers, for the language model and the forecaster."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn


class LSTMLayer(nn.Layer):
    """One fused layer, with dropout on its output.

    Paddle's own stack keeps the random state of its dropout inside the kernel, where no checkpoint reaches it.
    """

    def __init__(self, input_size: int, hidden: int, dropout: float, init_scale: float | None) -> None:
        super().__init__()
        starts = {}
        if init_scale is not None:
            uniform, zero = nn.initializer.Uniform(-init_scale, init_scale), nn.initializer.Constant(0.0)
            starts = {"weight_ih_attr": uniform, "weight_hh_attr": uniform, "bias_ih_attr": zero, "bias_hh_attr": zero}
        self.lstm = nn.LSTM(input_size, hidden, time_major=True, **starts)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[time, rows, input] and two states [rows, hidden] -> [time, rows, hidden] and the last states."""
        x, (hidden, cell) = self.lstm(x, (hidden.unsqueeze(0), cell.unsqueeze(0)))
        return self.dropout(x), hidden.squeeze(0), cell.squeeze(0)


class LSTMStack(nn.LayerList):
    def __init__(
        self, input_size: int, hidden: int, num_layers: int, dropout: float, init_scale: float | None = None
    ) -> None:
        sizes = [input_size, *[hidden] * (num_layers - 1)]
        super().__init__([LSTMLayer(size, hidden, dropout, init_scale) for size in sizes])
        self._hidden = hidden

    def forward(self, x: Tensor, states: Sequence[Tensor] = ()) -> tuple[Tensor, list[Tensor]]:
        """[time, rows, input] -> [time, rows, hidden]. The states are each layer's hidden and cell; none is zeros."""
        states = states or [paddle.zeros([x.shape[1], self._hidden], x.dtype)] * (2 * len(self))
        last = []
        for index, layer in enumerate(self):
            x, hidden, cell = layer(x, states[2 * index], states[2 * index + 1])
            last += [hidden, cell]
        return x, last
