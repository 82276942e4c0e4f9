"""Stacked LSTM layers, and the two networks that are made of them: a language model and a forecaster."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.kernels import fusion, ops, tracing
from zoo.module import Module
from zoo.runtime import layer_internals

_HOLD = 50.0  # it saturates a gate, and leaves no subnormal numbers in the gradient


class LSTMLayer(Module):
    """One fused layer, with dropout on its output.

    Paddle's own stack keeps the random state of its dropout inside the kernel, where no checkpoint reaches it.
    """

    def __init__(self, input_size: int, hidden: int, dropout: float, init_scale: float | None) -> None:
        super().__init__()
        weight = None if init_scale is None else nn.initializer.Uniform(-init_scale, init_scale)
        bias = None if init_scale is None else nn.initializer.Constant(0.0)
        self.lstm = nn.LSTM(
            input_size,
            hidden,
            time_major=True,
            weight_ih_attr=weight,
            weight_hh_attr=weight,
            bias_ih_attr=bias,
            bias_hh_attr=bias,
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[time, rows, input] and two states [rows, hidden] -> [time, rows, hidden] and the last states."""
        x, (hidden, cell) = self.lstm(x, (hidden.unsqueeze(0), cell.unsqueeze(0)))
        return self.dropout(x), hidden.squeeze(0), cell.squeeze(0)


def open_forget_gate(hidden: int) -> nn.initializer.Initializer:
    """For the bias of an LSTM's four gates: 1 for the forget gate, and 0 for the others."""
    return nn.initializer.Assign(np.repeat(np.array([0, 1, 0, 0], np.float32), hidden))


def _without_weights(input_size: int, hidden: int) -> nn.LSTM:
    """Paddle's fused LSTM, which is given its weights at each call."""
    lstm = nn.LSTM(1, 1, time_major=True)
    for layer in lstm.sublayers(include_self=True):
        for name, _ in list(layer.named_parameters(include_sublayers=False)):
            if name.startswith(("weight", "bias")):
                delattr(layer, name)
    lstm.input_size = input_size
    lstm.hidden_size = hidden
    return lstm


class PaddedLSTMLayer(Module):
    """One fused layer with one bias for each gate, whose last states are those at each row's own length.

    One more input marks the padding. Its fixed weights shut the input gate and open the forget gate, so the cell passes
    through. That needs no `sequence_length`, which a GPU's kernel reads on the host and our CPU kernel lacks.
    """

    def __init__(self, input_size: int, hidden: int, init_scale: float) -> None:
        super().__init__()
        uniform = nn.initializer.Uniform(-init_scale, init_scale)
        self.input_weight = self.create_parameter([4 * hidden, input_size], default_initializer=uniform)
        self.hidden_weight = self.create_parameter([4 * hidden, hidden], default_initializer=uniform)
        self.bias = self.create_parameter([4 * hidden], is_bias=True, default_initializer=open_forget_gate(hidden))
        self.lstm = _without_weights(input_size + 1, hidden)

    def _weights(self, x: Tensor) -> list[Tensor]:
        """All are copies, since cuDNN's kernel moves those that do not lie side by side."""
        hold = paddle.concat([paddle.full([self.lstm.hidden_size, 1], value) for value in (-_HOLD, _HOLD, 0.0, 0.0)])
        # Paddle 2.6's predictor crashes on a `concat` of a parameter itself.
        of_input, of_hidden, bias = (paddle.assign(one) for one in (self.input_weight, self.hidden_weight, self.bias))
        weights = [ops.concat([of_input, hold], 1), of_hidden, bias, paddle.zeros(bias.shape)]
        if tracing.is_grad_enabled() and not all(tensor.stop_gradient for tensor in (x, *weights)):
            for weight in weights:
                weight.stop_gradient = False  # the kernel's backward pass writes a gradient for each
        return weights

    def forward(self, x: Tensor, is_token: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[time, rows, input] and [time, rows] -> [time, rows, hidden], and the last hidden state and cell.

        Each row starts with a token. The outputs at its padding mean nothing.
        """
        x = ops.concat([x, (~is_token).astype(x.dtype).unsqueeze(2)], 2)
        zeros = paddle.zeros([1, x.shape[1], self.lstm.hidden_size], x.dtype)
        y, (_, cell) = _call_with(self.lstm, self._weights(x), x, zeros)
        last = is_token.astype("int64").sum(axis=0) - 1
        places = last * x.shape[1] + ops.arange(0, x.shape[1], last.dtype)
        return y, paddle.gather(y.flatten(0, 1), places), cell.squeeze(0)


def _call_with(lstm: nn.LSTM, weights: list[Tensor], x: Tensor, zeros: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
    before = layer_internals.lstm_weights(lstm)
    layer_internals.set_lstm_weights(lstm, weights)
    try:
        y, states = lstm(x, (zeros, zeros))
    finally:
        layer_internals.set_lstm_weights(lstm, before)
    return y, states


class LSTMStack(Module, nn.LayerList):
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


class LSTMLanguageModel(Module):
    """That of Zaremba, Sutskever and Vinyals (2014)."""

    def __init__(
        self, vocabulary_size: int, hidden: int, num_layers: int = 2, dropout: float = 0.0, init_scale: float = 0.1
    ) -> None:
        super().__init__()
        uniform = nn.initializer.Uniform(-init_scale, init_scale)
        self.embedding = nn.Embedding(vocabulary_size, hidden, weight_attr=uniform)
        self.dropout = nn.Dropout(dropout)
        self.layers = LSTMStack(hidden, hidden, num_layers, dropout, init_scale)
        self.output = nn.Linear(hidden, vocabulary_size, uniform, uniform)

    def forward(
        self, tokens: Tensor, states: Sequence[Tensor] = (), targets: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """[rows, time] -> logits [rows, time, vocabulary], and the states to go on from.

        With `targets`, their cross-entropy takes the place of the logits, [rows, time].
        """
        x, states = self.layers(self.dropout(self.embedding(tokens.transpose([1, 0]))), states)
        if targets is None:
            return self.output(ops.transpose(x, [1, 0, 2])), states
        x = ops.transpose(x, [1, 0, 2]).flatten(0, 1)
        return fusion.linear_cross_entropy(self.output, x, targets.flatten()).reshape(targets.shape), states


class LSTMForecaster(Module):
    """An LSTM reads a window, and a linear layer gives the whole horizon at once."""

    def __init__(
        self, width: int, horizon: int, num_targets: int, hidden: int = 64, num_layers: int = 1, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.layers = LSTMStack(width, hidden, num_layers, dropout)
        self.output = nn.Linear(hidden, horizon * num_targets)
        self._shape = [horizon, num_targets]

    def forward(self, inputs: Tensor) -> Tensor:
        """[rows, window, width], of any real type -> [rows, horizon, targets]"""
        dtype = self.layers.parameters()[0].dtype
        if inputs.dtype != dtype:
            inputs = inputs.astype(dtype)
        x, _ = self.layers(inputs.transpose([1, 0, 2]))
        return self.output(x[-1]).reshape([-1, *self._shape])
