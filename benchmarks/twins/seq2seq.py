"""The attention seq2seq from PyTorch's stock layers, as a reference for tests and a baseline for benchmarks."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from readers.dataset import Batch
from zoo.nlp.translation.search import Hypothesis, beam_search

from .transformer import SearchingTwin

PAD = 0
State = list[Tensor]  # the attention's last output, then each layer's hidden state and cell


class TorchSeq2Seq(nn.Module):
    """Each LSTM's second bias stays zero, since the model has one."""

    def __init__(
        self,
        source_vocabulary_size: int,
        target_vocabulary_size: int,
        hidden: int = 512,
        num_layers: int = 2,
        dropout: float = 0.2,
        embedding_dropout: float = 0.0,
        tie_output: bool = False,
        init_scale: float = 0.1,
    ) -> None:
        super().__init__()
        self.source_embedding = nn.Embedding(source_vocabulary_size, hidden)
        self.target_embedding = nn.Embedding(target_vocabulary_size, hidden)
        self.encoder = nn.LSTM(hidden, hidden, num_layers, dropout=dropout if num_layers > 1 else 0)
        self.memory = nn.Linear(hidden, hidden, bias=False)
        self.cells = nn.ModuleList(nn.LSTMCell(hidden if n else 2 * hidden, hidden) for n in range(num_layers))
        self.combine = nn.Linear(2 * hidden, hidden, bias=False)
        self.output = nn.Linear(hidden, target_vocabulary_size, bias=False)
        if tie_output:
            self.output.weight = self.target_embedding.weight
        self.dropout = nn.Dropout(dropout)
        self.embedding_dropout = nn.Dropout(embedding_dropout)
        for name, parameter in self.named_parameters():
            bound = 0 if "bias" in name else init_scale
            nn.init.uniform_(parameter, -bound, bound)
            parameter.requires_grad = "bias_hh" not in name

    def encode(self, source: Tensor, lengths: np.ndarray) -> tuple[Tensor, State]:
        """Only a batch with padding is packed, since the CPU's fused kernel takes no packed sequence."""
        x = self.embedding_dropout(self.source_embedding(source.T))
        if lengths.min() == len(x):
            x, (hiddens, cells) = self.encoder(x)
        else:
            packed, (hiddens, cells) = self.encoder(pack_padded_sequence(x, lengths, enforce_sorted=False))
            x, _ = pad_packed_sequence(packed, total_length=len(x))
        states = [state for pair in zip(hiddens, cells, strict=True) for state in pair]
        return self.memory(self.dropout(x).transpose(0, 1)), [torch.zeros_like(hiddens[0]), *states]

    def step(self, embedded: Tensor, state: State, memory: Tensor, is_padding: Tensor) -> State:
        """A sentence of `memory` may have several rows."""
        x = torch.cat([embedded, state[0]], 1)
        states = []
        for index, layer in enumerate(self.cells):
            hidden, cell = layer(x, (state[1 + 2 * index], state[2 + 2 * index]))
            x = self.dropout(hidden)
            states += [hidden, cell]
        scores = torch.bmm(x.view(len(memory), -1, x.shape[1]), memory.mT)
        context = torch.bmm(scores.masked_fill(is_padding[:, None], -math.inf).softmax(2), memory)
        return [self.combine(torch.cat([context.view_as(x), x], 1)), *states]

    def forward(self, source: Tensor, lengths: np.ndarray, prefix: Tensor) -> Tensor:
        """Logits, [rows, length, vocabulary]."""
        memory, state = self.encode(source, lengths)
        is_padding = source == PAD
        outputs = []
        for embedded in self.embedding_dropout(self.target_embedding(prefix.T)).unbind():
            state = self.step(embedded, state, memory, is_padding)
            outputs.append(state[0])
        return self.output(self.embedding_dropout(torch.stack(outputs, 1)))


def from_paddle(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    """Weights, or their gradients, under the twin's names and in its layout."""
    converted = {
        "source_embedding.weight": arrays["source_embedding.weight"],
        "target_embedding.weight": arrays["target_embedding.weight"],
        "memory.weight": arrays["encoder.memory.weight"].T,
        "combine.weight": arrays["decoder.step.combine.weight"].T,
        "output.weight": arrays.get("output.weight", arrays["target_embedding.weight"]),
    }
    for n in range(sum(name.endswith(".hidden_weight") for name in arrays)):
        bias = arrays[f"encoder.layers.{n}.bias"]
        of_input, of_hidden = np.split(arrays[f"decoder.step.cells.gates.{n}.weight"], 2)
        if n == 0:
            of_input = np.concatenate([arrays["decoder.token_gates.weight"], of_input])
        converted |= {
            f"encoder.weight_ih_l{n}": arrays[f"encoder.layers.{n}.input_weight"],
            f"encoder.weight_hh_l{n}": arrays[f"encoder.layers.{n}.hidden_weight"],
            f"encoder.bias_ih_l{n}": bias,
            f"encoder.bias_hh_l{n}": np.zeros_like(bias),
            f"cells.{n}.weight_ih": of_input.T,
            f"cells.{n}.weight_hh": of_hidden.T,
            f"cells.{n}.bias_ih": arrays[f"decoder.step.cells.gates.{n}.bias"],
            f"cells.{n}.bias_hh": np.zeros_like(bias),
        }
    return {name: torch.from_numpy(np.array(array, order="C")) for name, array in converted.items()}


class _Decoder:
    """The `Decoder` of our beam search."""

    def __init__(self, model: TorchSeq2Seq, source: Tensor, lengths: np.ndarray) -> None:
        self._model = model
        self._memory, self._state = model.encode(source, lengths)
        self._is_padding = source == PAD

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._memory.device)

    def advance(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        embedded = self._model.target_embedding(self._tensor(tokens))
        self._state = self._model.step(embedded, self._state, self._memory, self._is_padding)
        scores = self._model.output(self._state[0]).float().log_softmax(1)
        values, ids = scores.topk(min(count, scores.shape[1]))
        return values.cpu().numpy(), ids.cpu().numpy()

    def keep(self, sentences: np.ndarray, hypotheses: np.ndarray) -> None:
        if len(sentences) < len(self._memory):
            rows = self._tensor(sentences)
            self._memory = self._memory[rows]
            self._is_padding = self._is_padding[rows]
        rows = self._tensor(hypotheses)
        self._state = [part[rows] for part in self._state]


class RecurrentTranslator(SearchingTwin):
    def build(self) -> nn.Module:
        sizes = {"hidden", "num_layers", "dropout", "embedding_dropout", "tie_output", "init_scale"}
        return TorchSeq2Seq(*self.task.description.vocabulary_sizes, **self.config.model.model_dump(include=sizes))

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        source, prefix, target = (self.tensor(batch[name]) for name in ("source", "prefix", "target"))
        logits = model(source, np.count_nonzero(batch["source"] != PAD, axis=1), prefix)
        options = {"ignore_index": PAD, "reduction": "sum", "label_smoothing": self.config.loss.label_smoothing}
        return F.cross_entropy(logits.flatten(0, 1), target.flatten(), **options) / weights["cross_entropy"]

    def translate(self, model: nn.Module, batch: Batch) -> list[Hypothesis]:
        """It uses our beam search, so both frameworks take the same steps."""
        decode = self.config.decode
        lengths = np.count_nonzero(batch["source"] != PAD, axis=1)
        decoder = _Decoder(model, self.tensor(batch["source"]), lengths)
        return beam_search(decoder, lengths + decode.extra_length, decode.beam_size, decode.length_penalty)

    def compiled_methods(self, model: nn.Module) -> list[tuple[object, str]]:
        """One step, since the number of steps varies, and the compiler does not take `nn.LSTM`."""
        return [(model, "step")]
