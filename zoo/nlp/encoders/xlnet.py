"""XLNet (Yang et al., 2019) as it is fine-tuned: one stream of attention, and no memory.

The original pads on the left. It knows only distances between tokens, so padding on the right gives the same states.
"""

import math

import paddle
from paddle import Tensor, nn

from zoo.kernels import ops, tracing
from zoo.kernels.relative_attention import RelativeTerms, relative_attention
from zoo.module import Module
from zoo.nlp.encoders.config import XLNetConfig
from zoo.nlp.layers import FeedForward, LayerSpec, Residual, by_head, by_token, padding_mask


def distance_codes(length: int, width: int, dtype: paddle.dtype) -> Tensor:
    """[2 * length, width], for the distances from `length` down to 1 - `length`: sines, and then cosines."""
    rates = paddle.exp(ops.arange(0, width // 2, dtype) * (-2 * math.log(1e4) / width))
    angles = -ops.arange(-length, length, dtype).unsqueeze(1) * rates
    return paddle.concat([paddle.sin(angles), paddle.cos(angles)], axis=1)


class RelativeAttention(Module):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.spec = spec
        self.query, self.key, self.value, self.position, self.out = (
            nn.Linear(spec.width, spec.width, spec.weights(), False) for _ in range(5)
        )
        # They are flat, so that weight decay leaves them alone as it does other biases.
        self.content_bias, self.position_bias, self.segment_bias = (
            self.create_parameter([spec.width], spec.weights()) for _ in range(3)
        )
        self.segment_keys = self.create_parameter([2, spec.width], spec.weights())  # the same segment, and another

    def forward(self, x: Tensor, distances: Tensor, apart: Tensor, mask: Tensor) -> Tensor:
        heads = self.spec.heads
        query, keys, values = (by_head(layer(x), mask.shape[0], heads) for layer in (self.query, self.key, self.value))
        same, other = paddle.unbind(self.segment_keys)
        vectors = (self.content_bias, self.position_bias, self.segment_bias, other - same)
        terms = RelativeTerms(by_head(self.position(distances), 1, heads), *(v.reshape([heads, -1]) for v in vectors))
        rate = self.spec.attention_dropout if self.training else 0.0
        return self.out(by_token(relative_attention(query, keys, values, terms, apart, mask, rate), x.shape))


class XLNetLayer(Module):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.attention = RelativeAttention(spec)
        self.around_attention = Residual(spec)
        self.ffn = FeedForward(spec)
        self.around_ffn = Residual(spec)

    def forward(self, x: Tensor, distances: Tensor, apart: Tensor, mask: Tensor) -> Tensor:
        """`x` is [rows * length, width]. For the others, see `relative_attention`."""
        attended = self.around_attention(x, self.attention(x, distances, apart, mask))
        result = self.around_ffn(attended, self.ffn(attended))
        tracing.hold([x])
        return result


class XLNet(Module):
    """`ids`, `segments` and `mask` are int64, [rows, length]."""

    def __init__(self, spec: LayerSpec, num_layers: int = 12, vocabulary_size: int = 32000) -> None:
        super().__init__()
        self.spec = spec
        self.words = nn.Embedding(vocabulary_size, spec.width, weight_attr=spec.weights())
        self.layers = nn.LayerList(XLNetLayer(spec) for _ in range(num_layers))

    @classmethod
    def of(cls, config: XLNetConfig, num_tokens: int) -> "XLNet":
        """`num_tokens` is the size of the data's vocabulary."""
        return cls(config.layer_spec(config.dropout), config.layers, max(config.vocabulary_size, num_tokens))

    def _dropout(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.spec.dropout, self.training)

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor, summary_only: bool = False) -> Tensor:
        """Every token's state, [rows * length, width]; or only that of the last, which is <cls>, [rows, width]."""
        rows, length = ids.shape
        dtype = self.words.weight.dtype
        distances = self._dropout(distance_codes(length, self.spec.width, dtype))
        apart = (segments.unsqueeze([1, 3]) != segments.unsqueeze([1, 2])).astype(dtype)
        scores = padding_mask(mask, dtype)
        x = self._dropout(self.words(ids.flatten()))
        for layer in self.layers:
            x = layer(x, distances, apart, scores)
        if summary_only:
            x = paddle.gather(x, ops.arange(0, rows, paddle.int64) * length + mask.sum(axis=1) - 1)
        return self._dropout(x)
