"""BERT (Devlin et al., 2019). ERNIE is the same network, with ReLU in version 1.0 and a task embedding in 3.0."""

import paddle
from paddle import Tensor, nn

from zoo.kernels import ops
from zoo.module import Module
from zoo.nlp.encoders.config import BertConfig
from zoo.nlp.layers import EncoderLayer, LayerSpec, padding_mask


class Bert(Module):
    """It has no pooler, which belongs to a head. `ids`, `segments` and `mask` are int64, [rows, length]."""

    def __init__(
        self,
        spec: LayerSpec,
        num_layers: int = 12,
        vocabulary_size: int = 30522,
        num_positions: int = 512,
        num_segments: int = 2,
        num_task_types: int = 0,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.words = nn.Embedding(vocabulary_size, spec.width, weight_attr=spec.weights())
        self.positions = nn.Embedding(num_positions, spec.width, weight_attr=spec.weights())
        self.segments = nn.Embedding(num_segments, spec.width, weight_attr=spec.weights())
        self.task_types = (
            nn.Embedding(num_task_types, spec.width, weight_attr=spec.weights()) if num_task_types else None
        )
        self.norm = nn.LayerNorm(spec.width, spec.norm_epsilon)
        self.layers = nn.LayerList(EncoderLayer(spec) for _ in range(num_layers))

    @classmethod
    def of(cls, config: BertConfig, num_tokens: int) -> "Bert":
        """`num_tokens` is the size of the data's vocabulary."""
        sizes = (max(config.vocabulary_size, num_tokens), config.positions, config.segments, config.task_types)
        return cls(config.layer_spec(), config.layers, *sizes)

    def _embed(self, ids: Tensor, segments: Tensor) -> Tensor:
        zeros = paddle.zeros_like(ids)
        places = zeros + ops.arange(0, ids.shape[1], paddle.int64)
        x = self.words(ids.flatten()) + self.positions(places.flatten()) + self.segments(segments.flatten())
        if self.task_types is not None:
            x = x + self.task_types(zeros.flatten())
        return ops.dropout(self.norm(x), self.spec.dropout, self.training)

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor, summary_only: bool = False) -> Tensor:
        """Every token's state, [rows * length, width]; or only that of [CLS], [rows, width].

        For that, the last layer need not compute the other tokens.
        """
        scores = padding_mask(mask, self.words.weight.dtype)
        x = self._embed(ids, segments)
        for number, layer in enumerate(self.layers, 1):
            x = layer(x, scores, summary_only and number == len(self.layers))
        return x
