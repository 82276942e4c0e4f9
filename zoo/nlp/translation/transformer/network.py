"""The Transformer (Vaswani et al., 2017), with the embedding and positions of PaddleNLP's."""

import math

import paddle
from paddle import Tensor, nn

from readers.translation.tokenizers import PAD
from zoo.kernels import ops
from zoo.module import Module
from zoo.nlp.layers import BLOCKED, EncoderLayer, LayerSpec
from zoo.nlp.translation.transformer.layers import DecoderLayer


def sinusoids(start: int, length: int, width: int, dtype: paddle.dtype) -> Tensor:
    """[length, width]: the first half of the channels are sines, and the rest cosines."""
    rates = paddle.exp(ops.arange(0, width // 2, dtype) * (-math.log(1e4) / max(width // 2 - 1, 1)))
    angles = ops.arange(start, start + length, dtype).unsqueeze(1) * rates
    return paddle.concat([paddle.sin(angles), paddle.cos(angles)], axis=1)


class Transformer(Module):
    """Source and target share one vocabulary, in which `PAD` also starts a sentence.

    With `share_embeddings`, one matrix embeds both and scores the output. Without, there are three.
    """

    def __init__(
        self,
        vocabulary_size: int,
        spec: LayerSpec,
        encoder_layers: int = 6,
        decoder_layers: int = 6,
        share_embeddings: bool = True,
    ) -> None:
        super().__init__()
        self.spec = spec
        normal = nn.initializer.Normal(std=spec.width**-0.5)
        self.embeddings = nn.LayerList(
            nn.Embedding(vocabulary_size, spec.width, PAD, weight_attr=paddle.ParamAttr(initializer=normal))
            for _ in range(1 if share_embeddings else 3)
        )
        self.encoder = nn.LayerList(EncoderLayer(spec) for _ in range(encoder_layers))
        self.encoder_norm = nn.LayerNorm(spec.width) if spec.pre_norm else nn.Identity()
        self.decoder = nn.LayerList(DecoderLayer(spec) for _ in range(decoder_layers))
        self.decoder_norm = nn.LayerNorm(spec.width) if spec.pre_norm else nn.Identity()

    @property
    def output_embedding(self) -> Tensor:
        """[vocabulary, width]"""
        return self.embeddings[-1].weight

    def _embed(self, ids: Tensor, table: nn.Layer, start: int) -> Tensor:
        rows, length = ids.shape
        width = self.spec.width
        positions = sinusoids(start, length, width, table.weight.dtype).flatten()
        x = table(ids).reshape([rows, length * width]) * width**0.5 + positions
        return ops.dropout(x.reshape([rows * length, width]), self.spec.dropout, self.training)

    def embed_target(self, ids: Tensor, start: int = 0) -> Tensor:
        """From [rows, length], at the positions from `start`, to [rows * length, width]."""
        return self._embed(ids, self.embeddings[len(self.embeddings) // 2], start)

    def source_mask(self, source: Tensor) -> Tensor:
        return (source == PAD).astype(self.output_embedding.dtype).unsqueeze([1, 2]) * BLOCKED

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """From [rows, length] to the memory, [rows * length, width], and its mask, [rows, 1, 1, length]."""
        mask = self.source_mask(source)
        x = self._embed(source, self.embeddings[0], 0)
        for layer in self.encoder:
            x = layer(x, mask)
        return self.encoder_norm(x), mask

    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        """`prefix` is the target behind a start token, [rows, length]. Returns states, [rows * length, width]."""
        memory, source_mask = self.encode(source)
        causal_mask = paddle.triu(paddle.full([prefix.shape[1]] * 2, BLOCKED, source_mask.dtype), 1)
        x = self.embed_target(prefix)
        for layer in self.decoder:
            x = layer(x, causal_mask, memory, source_mask)
        return self.decoder_norm(x)

    def logits(self, states: Tensor) -> Tensor:
        """From [tokens, width] to [tokens, vocabulary], in the weights' precision."""
        return ops.dot_with_rows(states, self.output_embedding).astype(self.output_embedding.dtype)
