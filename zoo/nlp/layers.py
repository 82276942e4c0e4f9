"""Attention and the encoder layer, which the Transformer and BERT share.

Tokens travel flattened, as [rows * length, width]: Paddle differentiates a product with a 3-D input row by row,
which is several times slower.
"""

from dataclasses import dataclass

import paddle
from paddle import Tensor, nn

from zoo.kernels import fusion, ops, tracing
from zoo.module import Module
from zoo.runtime import compat

BLOCKED = -1e4  # added to a score, it leaves a weight of exactly zero, and is finite in float16
_SWAP = (0, 2, 1, 3)  # tokens with heads


@dataclass(frozen=True)
class LayerSpec:
    """What all layers of a Transformer have in common."""

    width: int = 512
    ffn_width: int = 2048
    heads: int = 8
    pre_norm: bool = True
    attention_bias: bool = True
    ffn_bias: bool = True
    dropout: float = 0.1
    attention_dropout: float = 0.1
    ffn_dropout: float = 0.1
    activation: str = "relu"  # or gelu, or gelu_tanh
    norm_epsilon: float = 1e-5
    init_std: float | None = None  # of a truncated normal distribution. None: Xavier's

    def weights(self) -> paddle.ParamAttr | None:
        """The initialiser of a weight matrix."""
        return paddle.ParamAttr(initializer=compat.truncated_normal(self.init_std)) if self.init_std else None


def activate(x: Tensor, name: str) -> Tensor:
    return ops.relu(x) if name == "relu" else ops.gelu(x, approximate=name == "gelu_tanh")


def by_head(x: Tensor, rows: int, heads: int) -> Tensor:
    """[rows * length, width] -> [rows, heads, length, width / heads]"""
    return ops.transpose(x.reshape([rows, x.shape[0] // rows, heads, x.shape[1] // heads]), _SWAP)


def by_token(x: Tensor, shape: list[int]) -> Tensor:
    """The reverse, to the `shape` that `by_head` was given."""
    return ops.transpose(x, _SWAP).reshape(shape)


def padding_mask(mask: Tensor, dtype: paddle.dtype) -> Tensor:
    """From [rows, length], with 0 for padding, to what is added to the scores, [rows, 1, 1, length]."""
    return (mask == 0).astype(dtype).unsqueeze([1, 2]) * BLOCKED


def first_tokens(x: Tensor, rows: int) -> Tensor:
    """[rows * length, width] -> [rows, width]"""
    return paddle.gather(x, ops.arange(0, rows, paddle.int64) * (x.shape[0] // rows))


@dataclass
class Context:
    """What attention looks at. Both are [rows, heads, length, width / heads], and are replaced one at a time."""

    keys: Tensor
    values: Tensor

    def keep(self, rows: Tensor) -> None:
        self.keys = paddle.gather(self.keys, rows)
        self.values = paddle.gather(self.values, rows)


class Attention(Module):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.spec = spec
        # The keys' bias moves all of a query's scores alike. Its gradient is rounding noise, which Adam would magnify.
        self.query, self.key, self.value, self.out = (
            nn.Linear(
                spec.width, spec.width, spec.weights(), spec.attention_bias and paddle.ParamAttr(trainable=is_trained)
            )
            for is_trained in (True, False, True, True)
        )

    def context(self, x: Tensor, rows: int) -> Context:
        return Context(by_head(self.key(x), rows, self.spec.heads), by_head(self.value(x), rows, self.spec.heads))

    def forward(self, x: Tensor, context: Context, mask: Tensor | None) -> Tensor:
        """`x` is [rows * queries, width]. `mask` is added to the scores, which are [rows, heads, queries, length]."""
        query = by_head(self.query(x), context.keys.shape[0], self.spec.heads)
        rate = self.spec.attention_dropout
        query = ops.attention(query, context.keys, context.values, mask, rate, self.training)
        return self.out(by_token(query, x.shape))


class FeedForward(Module):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.spec = spec
        self.expand = nn.Linear(spec.width, spec.ffn_width, spec.weights(), None if spec.ffn_bias else False)
        self.reduce = nn.Linear(spec.ffn_width, spec.width, spec.weights(), None if spec.ffn_bias else False)

    def forward(self, x: Tensor) -> Tensor:
        rate = self.spec.ffn_dropout
        if self.spec.activation == "relu":
            return self.reduce(fusion.linear_relu(self.expand, x, rate, self.training))
        return self.reduce(ops.dropout(activate(self.expand(x), self.spec.activation), rate, self.training))


class Residual(Module):
    """The residual connection around a sub-layer, with pre-norm or post-norm."""

    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.spec = spec
        self.norm = nn.LayerNorm(spec.width, spec.norm_epsilon)

    def branch(self, x: Tensor) -> Tensor:
        """The sub-layer's input."""
        return self.norm(x) if self.spec.pre_norm else x

    def forward(self, x: Tensor, output: Tensor) -> Tensor:
        x = ops.dropout(output, self.spec.dropout, self.training, shortcut=x)
        return x if self.spec.pre_norm else self.norm(x)


class EncoderLayer(Module):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.attention = Attention(spec)
        self.around_attention = Residual(spec)
        self.ffn = FeedForward(spec)
        self.around_ffn = Residual(spec)

    def forward(self, x: Tensor, mask: Tensor, first_only: bool = False) -> Tensor:
        """`x` is [rows * length, width], and `mask` [rows, 1, 1, length]. `first_only` gives only [rows, width]."""
        rows = mask.shape[0]
        y = self.around_attention.branch(x)
        queries = first_tokens(y, rows) if first_only else y
        shortcut = first_tokens(x, rows) if first_only else x
        attended = self.around_attention(shortcut, self.attention(queries, self.attention.context(y, rows), mask))
        result = self.around_ffn(attended, self.ffn(self.around_ffn.branch(attended)))
        tracing.hold([x, y])
        return result
