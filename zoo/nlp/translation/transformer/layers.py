"""The Transformer's decoder layer. Its parts, and the encoder's layer, are in `zoo.nlp.layers`."""

from dataclasses import dataclass

import paddle
from paddle import Tensor

from zoo.module import Module
from zoo.nlp.layers import Attention, Context, FeedForward, LayerSpec, Residual


@dataclass
class LayerCache:
    """What a decoder layer remembers between steps: a row per sentence of `source`, a row per hypothesis of `past`."""

    source: Context
    past: Context | None = None

    def extend(self, new: Context) -> Context:
        if self.past is None:
            self.past = new
        else:
            self.past.keys = paddle.concat([self.past.keys, new.keys], axis=2)
            self.past.values = paddle.concat([self.past.values, new.values], axis=2)
        return self.past


class DecoderLayer(Module):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.attention = Attention(spec)
        self.around_attention = Residual(spec)
        self.cross_attention = Attention(spec)
        self.around_cross_attention = Residual(spec)
        self.ffn = FeedForward(spec)
        self.around_ffn = Residual(spec)

    def forward(self, x: Tensor, causal_mask: Tensor, memory: Tensor, source_mask: Tensor) -> Tensor:
        """Whole sentences: `x` is [rows * length, width], and `memory` the encoder's output."""
        rows = source_mask.shape[0]
        y = self.around_attention.branch(x)
        x = self.around_attention(x, self.attention(y, self.attention.context(y, rows), causal_mask))
        return self._read_source(x, self.cross_attention.context(memory, rows), source_mask)

    def step(self, x: Tensor, cache: LayerCache, source_mask: Tensor) -> Tensor:
        """One token of each hypothesis: `x` is [rows * beam, width].

        A sentence's hypotheses are so many queries to its source, whose keys and values are thus held only once.
        """
        y = self.around_attention.branch(x)
        x = self.around_attention(x, self.attention(y, cache.extend(self.attention.context(y, x.shape[0])), None))
        return self._read_source(x, cache.source, source_mask)

    def _read_source(self, x: Tensor, source: Context, mask: Tensor) -> Tensor:
        x = self.around_cross_attention(x, self.cross_attention(self.around_cross_attention.branch(x), source, mask))
        return self.around_ffn(x, self.ffn(self.around_ffn.branch(x)))
