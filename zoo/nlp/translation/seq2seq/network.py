"""LSTMs with global attention and input feeding (Luong, Pham and Manning, 2015), as in PaddlePaddle/models 1.8.

Unlike the paper's, the context averages the projected memory, and the attention's output has no tanh.
"""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from readers.translation.tokenizers import PAD
from zoo.kernels import ops, tracing
from zoo.kernels.attention_decoder import attention_decoder, memory_use
from zoo.kernels.autograd import view
from zoo.kernels.elementwise import Mask
from zoo.kernels.switch import may_fuse, takes
from zoo.module import Module
from zoo.nlp.layers import BLOCKED
from zoo.recurrent import PaddedLSTMLayer, open_forget_gate
from zoo.runtime import layer_internals
from zoo.runtime.patching import has_own_forward


def _linear(inputs: int, outputs: int, init_scale: float, bias: nn.initializer.Initializer | bool = False) -> nn.Linear:
    return nn.Linear(inputs, outputs, nn.initializer.Uniform(-init_scale, init_scale), bias)


class LSTMEncoder(Module):
    def __init__(self, width: int, num_layers: int, dropout: float, init_scale: float) -> None:
        super().__init__()
        self.layers = nn.LayerList(PaddedLSTMLayer(width, width, init_scale) for _ in range(num_layers))
        self.memory = _linear(width, width, init_scale)
        self._dropout = dropout

    def forward(self, x: Tensor, is_token: Tensor) -> list[Tensor]:
        """[length, rows, width] and [length, rows] -> the memory, [rows, length, width], then the last states.

        Those are each layer's hidden state and cell, [rows, width].
        """
        states = []
        for layer in self.layers:
            x, hidden, cell = layer(x, is_token)
            x = ops.dropout(x, self._dropout, self.training)
            states += [hidden, cell]
        return [self.memory(ops.transpose(x, [1, 0, 2])), *states]


class StackedCells(Module):
    """One step of all the decoder's LSTM layers."""

    def __init__(self, width: int, num_layers: int, dropout: float, init_scale: float) -> None:
        super().__init__()
        # From a layer's input and hidden state to its gates: input, forget, candidate and output.
        self.gates = nn.LayerList(
            _linear(2 * width, 4 * width, init_scale, open_forget_gate(width)) for _ in range(num_layers)
        )
        self.dropout = dropout

    def forward(self, token_gates: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        """As `DecoderStep`, but the last layer's output comes first."""
        x = state[0]
        states = []
        for index, layer in enumerate(self.gates.children()):
            gates = layer(paddle.concat([x, state[1 + 2 * index]], axis=1))
            if index == 0:
                gates = gates + token_gates
            entering, forget, candidate, leaving = paddle.split(gates, 4, axis=1)
            cell = F.sigmoid(forget) * state[2 + 2 * index] + F.sigmoid(entering) * paddle.tanh(candidate)
            hidden = F.sigmoid(leaving) * paddle.tanh(cell)
            x = ops.dropout(hidden, self.dropout, self.training)
            states += [hidden, cell]
        return [x, *states]


class DecoderStep(Module):
    """One token. Its state is the attention's last output, then each layer's hidden state and cell, [rows, width]."""

    def __init__(self, width: int, num_layers: int, dropout: float, init_scale: float) -> None:
        super().__init__()
        self.cells = StackedCells(width, num_layers, dropout, init_scale)
        self.combine = _linear(2 * width, width, init_scale)

    def forward(self, token_gates: Tensor, state: Sequence[Tensor], memory: Tensor, mask: Tensor) -> list[Tensor]:
        """`token_gates`, [rows, 4 * width], is the token's part of the first layer's gates. Returns the next state.

        `memory` is [sentences, length, width] and `mask` [sentences, 1, length]. A sentence may have several rows.
        """
        x, *states = self.cells(token_gates, state)
        width = x.shape[1]
        scores = paddle.matmul(x.reshape([memory.shape[0], -1, width]), memory, transpose_y=True)
        context = paddle.matmul(ops.softmax(scores + mask), memory).reshape([-1, width])
        return [self.combine(paddle.concat([context, x], axis=1)), *states]


_FUSED_LAYERS = (nn.Linear, nn.LayerList, StackedCells, DecoderStep)


class AttentionDecoder(Module):
    """All steps of teacher forcing. With the optimised CPU kernels, they run as one kernel."""

    def __init__(self, width: int, num_layers: int, dropout: float, init_scale: float) -> None:
        super().__init__()
        self.token_gates = _linear(width, 4 * width, init_scale)
        self.step = DecoderStep(width, num_layers, dropout, init_scale)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor, states: Sequence[Tensor]) -> Tensor:
        """Embeddings, [length, rows, width] -> the attention's outputs, of that shape"""
        if takes(x, memory, mask, *states) and self._can_fuse():
            return self._fused(x, memory, mask, states)
        if tracing.is_for_kernels() and self._can_fuse():
            return self._traced(x, memory, states)
        state = [paddle.zeros_like(states[0]), *states]
        outputs = []
        for token_gates in paddle.unbind(self.token_gates(x)):
            state = self.step(token_gates, state, memory, mask)
            outputs.append(state[0])
        return paddle.stack(outputs)

    def _can_fuse(self) -> bool:
        """The kernel calls no layer, so none may be a user's or have a user's hook."""
        return may_fuse() and all(
            type(layer) in _FUSED_LAYERS and not (layer_internals.hooks(layer) or has_own_forward(layer))
            for layer in self.sublayers()
        )

    def _traced(self, x: Tensor, memory: Tensor, states: Sequence[Tensor]) -> Tensor:
        """For a trace, which has no values: the kernel's inputs, result and products, over all steps at once.

        Paddle takes time in the square of the steps to differentiate the loop.
        """
        mark = tracing.start()
        steps, rows, width = x.shape
        y = self.token_gates(x)
        for gates in self.step.cells.gates:
            y = gates(y[:, :, : 2 * width])
        y = y[:, :, :width].reshape([rows, steps, width])
        y = paddle.matmul(paddle.matmul(y, memory, transpose_y=True), memory)
        y = sum(states, self.step.combine(y.tile([1, 1, 2])).reshape(x.shape))
        has_dropout = bool(self.training and self.step.cells.dropout)
        sizes = memory_use(steps, len(states) // 2, memory.shape[1] / width, has_dropout)
        return tracing.as_kernel(mark, y, [x, memory, y], *sizes)

    def _fused(self, x: Tensor, memory: Tensor, mask: Tensor, states: Sequence[Tensor]) -> Tensor:
        cells = self.step.cells
        rate = cells.dropout if self.training else 0
        layers = [
            tensor
            for index, gates in enumerate(cells.gates)
            for tensor in (gates.weight, gates.bias, states[2 * index], states[2 * index + 1])
        ]
        dropouts = [Mask.draw(rate) if rate else None for _ in cells.gates]
        weights = self.token_gates.weight, self.step.combine.weight
        y: Tensor = attention_decoder(x, memory, *weights, *layers, padding=view(mask), dropouts=dropouts)
        return y


class Seq2Seq(Module):
    """`PAD` also starts a target, so its embedding is learned."""

    def __init__(
        self,
        source_vocabulary_size: int,
        target_vocabulary_size: int,
        width: int = 512,
        num_layers: int = 2,
        dropout: float = 0.2,
        embedding_dropout: float = 0.0,
        tie_output: bool = False,
        init_scale: float = 0.1,
    ) -> None:
        super().__init__()
        uniform = nn.initializer.Uniform(-init_scale, init_scale)
        self.source_embedding = nn.Embedding(source_vocabulary_size, width, weight_attr=uniform)
        self.target_embedding = nn.Embedding(target_vocabulary_size, width, weight_attr=uniform)
        self.encoder = LSTMEncoder(width, num_layers, dropout, init_scale)
        self.decoder = AttentionDecoder(width, num_layers, dropout, init_scale)
        self.output = None if tie_output else nn.Embedding(target_vocabulary_size, width, weight_attr=uniform)
        self._embedding_dropout = embedding_dropout

    @property
    def output_embedding(self) -> Tensor:
        """[target vocabulary, width]"""
        return (self.target_embedding if self.output is None else self.output).weight

    def _dropped(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self._embedding_dropout, self.training)

    def source_mask(self, source: Tensor) -> Tensor:
        """[rows, length] -> [rows, 1, length], to add to the attention's scores"""
        return (source == PAD).astype(self.output_embedding.dtype).unsqueeze(1) * BLOCKED

    def encode(self, source: Tensor) -> list[Tensor]:
        """[rows, length] -> what `LSTMEncoder` gives"""
        ids = source.transpose([1, 0])
        encoded: list[Tensor] = self.encoder(self._dropped(self.source_embedding(ids)), ids != PAD)
        return encoded

    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        """`prefix` is the target behind a start token, [rows, length]. Returns states, [length * rows, width]."""
        memory, *states = self.encode(source)
        x = self._dropped(self.target_embedding(prefix.transpose([1, 0])))
        return self._dropped(self.decoder(x, memory, self.source_mask(source), states).flatten(0, 1))

    def logits(self, states: Tensor) -> Tensor:
        """From [tokens, width] to [tokens, target vocabulary], in the weights' precision."""
        return ops.dot_with_rows(states, self.output_embedding).astype(self.output_embedding.dtype)
