"""A stack of LSTM layers that attends to a memory and is fed its own output, over all steps of teacher forcing.

Only what depends on the step before goes step by step. Each weight's gradient is one product over all steps.
"""

from collections.abc import Sequence

import numpy as np

from zoo.kernels.arrays import clear, copy
from zoo.kernels.autograd import Gradients, Result, empty, kernel
from zoo.kernels.elementwise import Mask
from zoo.kernels.epilogues import epilogue_gradients
from zoo.kernels.native import call
from zoo.kernels.products import Epilogue, flipped, pack, product, rows_of


def memory_use(steps: int, num_layers: int, length_per_width: float, has_dropout: bool) -> tuple[float, float]:
    """What `attention_decoder` keeps for its backward pass, and what that needs besides, in sizes of its result."""
    by_layer = 4 + 2 * (steps + 1) / steps + has_dropout  # gates, hidden states and cells, and outputs
    return num_layers * by_layer + 1 + length_per_width, 4 * num_layers + 1


class _Layer:
    """One LSTM layer. `weight` is [2 * width, 4 * width]: the rows for its input, then those for its hidden state."""

    def __init__(
        self, steps: int, weight: np.ndarray, hidden: np.ndarray, cell: np.ndarray, dropout: Mask | None
    ) -> None:
        rows, width = hidden.shape
        self._sides = rows, width
        self.input_weight = weight[:width]
        self.hidden_weight = weight[width:]
        self._dropout = dropout
        self.gates = empty(steps, rows, 4 * width)
        self._hiddens = empty(steps + 1, rows, width)
        self._cells = empty(steps + 1, rows, width)
        self._hiddens[0] = hidden
        self._cells[0] = cell
        self.outputs = self._hiddens[1:] if dropout is None else empty(steps, rows, width)

    def _drop(self, step: int, x: np.ndarray, y: np.ndarray) -> None:
        """A step has its part of one mask over all steps."""
        if self._dropout is not None:
            self._dropout._replace(seed=self._dropout.seed + step * x.size).apply(x, y)

    def advance(self, step: int, recurrent: np.ndarray) -> np.ndarray:
        """The step's gates hold their input's part and the bias. `recurrent` is the packed `hidden_weight`."""
        hidden = self._hiddens[step + 1]
        call("lstm", self.gates[step], recurrent, self._hiddens[step], self._cells[step], hidden, 1, *self._sides)
        self._drop(step, hidden, self.outputs[step])
        return self.outputs[step]

    def backward_step(self, step: int, recurrent: np.ndarray, dy: np.ndarray, gradients: Sequence[np.ndarray]) -> None:
        """Fills the step's part of the gates' gradient, and takes those of the two states a step back."""
        d_gates, *d_states = gradients
        self._drop(step, dy, dy)
        arrays = self.gates[step], recurrent, self._cells[step], dy, d_gates[step]
        call("lstm_gradient", *arrays, *d_states, 1, *self._sides)

    def weight_gradients(self, inputs: np.ndarray, d_gates: np.ndarray) -> list[np.ndarray | None]:
        """Of the weight and the bias. `inputs` are those of the last steps, and were zero before."""
        width = self._sides[1]
        d_weight = empty(2 * width, 4 * width)
        if len(inputs):
            product(rows_of(inputs).T, rows_of(d_gates[-len(inputs) :]), d_weight[:width])
        else:
            clear(d_weight[:width])
        product(rows_of(self._hiddens[:-1]).T, rows_of(d_gates), d_weight[width:])
        return [d_weight, epilogue_gradients(rows_of(d_gates), None, None, True, False)[1]]


class _Attention:
    """`weight` is [2 * width, width]: the rows for the context, then those for the query."""

    def __init__(self, queries: np.ndarray, memory: np.ndarray, weight: np.ndarray) -> None:
        steps, rows, width = queries.shape
        self._queries = queries
        self._memory = memory
        self.halves = weight[:width], weight[width:]
        self.scores = empty(steps, rows, memory.shape[1])  # after the softmax
        self._contexts = empty(steps, rows, width)

    def context(self, step: int, padding: np.ndarray) -> np.ndarray:
        scores = self.scores[step]
        product(self._queries[step][:, None], flipped(self._memory), scores[:, None])
        call("softmax", scores, scores, 1, 1, *scores.shape, 1.0, padding, 0, 0, scores.shape[1])
        product(scores[:, None], self._memory, self._contexts[step][:, None])
        return self._contexts[step]

    def backward_step(self, step: int, d_context: np.ndarray, d_scores: np.ndarray, d_query: np.ndarray) -> None:
        """Fills `d_scores`, and adds to `d_query`."""
        product(d_context[:, None], flipped(self._memory), d_scores[:, None])
        call("softmax_gradient", self.scores[step], d_scores, d_scores, *d_scores.shape, 1.0)
        product(d_scores[:, None], self._memory, d_query[:, None], adds=True)

    def memory_gradient(self, d_contexts: np.ndarray, d_scores: np.ndarray) -> np.ndarray:
        d_memory = product(self.scores.transpose(1, 2, 0), d_contexts.swapaxes(0, 1), empty(*self._memory.shape))
        return product(d_scores.transpose(1, 2, 0), self._queries.swapaxes(0, 1), d_memory, adds=True)

    def weight_gradient(self, dy: np.ndarray) -> np.ndarray:
        width = dy.shape[2]
        d_weight = empty(2 * width, width)
        product(rows_of(self._contexts).T, rows_of(dy), d_weight[:width])
        product(rows_of(self._queries).T, rows_of(dy), d_weight[width:])
        return d_weight


def _forward(
    layers: Sequence[_Layer], biases: Sequence[np.ndarray], attention: _Attention, padding: np.ndarray, y: np.ndarray
) -> None:
    inward = [pack(layer.input_weight) for layer in layers]
    recurrent = [pack(layer.hidden_weight).panels for layer in layers]
    of_context, of_query = map(pack, attention.halves)
    for step in range(len(y)):
        if step:
            product(y[step - 1], inward[0], layers[0].gates[step], adds=True)
        x = layers[0].advance(step, recurrent[0])
        for index in range(1, len(layers)):
            product(x, inward[index], layers[index].gates[step], epilogue=Epilogue(bias=biases[index]))
            x = layers[index].advance(step, recurrent[index])
        product(attention.context(step, padding), of_context, y[step])
        product(x, of_query, y[step], adds=True)


def _backward(
    layers: Sequence[_Layer], attention: _Attention, dy: np.ndarray
) -> tuple[np.ndarray, list[list[np.ndarray]]]:
    """The gradient of the memory; and for each layer, those of its gates, its first hidden state and its first cell.

    `dy` gains what comes back from each output's use as the next input.
    """
    sides = dy.shape[1:]
    inward = [pack(layer.input_weight.T) for layer in layers]
    recurrent = [pack(layer.hidden_weight.T).panels for layer in layers]
    to_context, to_query = (pack(half.T) for half in attention.halves)
    gradients = [[empty(*layer.gates.shape), clear(empty(*sides)), clear(empty(*sides))] for layer in layers]
    d_contexts = empty(*dy.shape)
    d_scores = empty(*attention.scores.shape)
    dx = empty(*sides)
    for step in reversed(range(len(dy))):
        product(dy[step], to_context, d_contexts[step])
        attention.backward_step(step, d_contexts[step], d_scores[step], product(dy[step], to_query, dx))
        for index in reversed(range(len(layers))):
            layers[index].backward_step(step, recurrent[index], dx, gradients[index])
            d_gates = gradients[index][0][step]
            if index:
                product(d_gates, inward[index], dx)
            elif step:
                product(d_gates, inward[0], dy[step - 1], adds=True)
    return attention.memory_gradient(d_contexts, d_scores), gradients


@kernel
def attention_decoder(
    x: np.ndarray,
    memory: np.ndarray,
    token_weight: np.ndarray,
    output_weight: np.ndarray,
    *by_layer: np.ndarray,
    padding: np.ndarray,
    dropouts: Sequence[Mask | None],
) -> Result:
    """[steps, rows, width] and [rows, length, width] -> [steps, rows, width]

    `by_layer` has four arrays for each layer: its weight, its bias, its first hidden state and its first cell.
    `padding`, [rows, 1, length], is added to the attention's scores.
    """
    weights, biases, hiddens, cells = (by_layer[start::4] for start in range(4))
    layers = [_Layer(len(x), *parts) for parts in zip(weights, hiddens, cells, dropouts, strict=True)]
    attention = _Attention(layers[-1].outputs, memory, output_weight)
    y = empty(*x.shape)
    product(rows_of(x), token_weight, rows_of(layers[0].gates), epilogue=Epilogue(bias=biases[0]))
    _forward(layers, biases, attention, padding, y)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dy = copy(dy, empty(*dy.shape))
        d_memory, gradients = _backward(layers, attention, dy)
        d_first_gates = rows_of(gradients[0][0])
        dx = empty(*x.shape)
        product(d_first_gates, token_weight.T, rows_of(dx))
        d_token_weight = product(rows_of(x).T, d_first_gates, empty(*token_weight.shape))
        found: list[np.ndarray | None] = [dx, d_memory, d_token_weight, attention.weight_gradient(dy)]
        inputs = y[:-1]
        for layer, (d_gates, *d_states) in zip(layers, gradients, strict=True):
            found += [*layer.weight_gradients(inputs, d_gates), *d_states]
            inputs = layer.outputs
        return found

    return y, backward
