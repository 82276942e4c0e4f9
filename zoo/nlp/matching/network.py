"""PyramidDNN: a text is the sum of the embeddings of its terms and of their hashed n-grams."""

import math

import paddle
from paddle import Tensor, nn

from zoo.architecture import widened
from zoo.kernels.bags import EmbeddingBag
from zoo.module import Module
from zoo.nlp.matching.config import PyramidConfig

_EPSILON = 1e-12  # of a squared length


def _uniform(limit: float) -> paddle.ParamAttr:
    return paddle.ParamAttr(initializer=nn.initializer.Uniform(-limit, limit))


class Projection(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        limit = math.sqrt(6) / width
        self.linear = nn.Linear(width, width, _uniform(limit), _uniform(limit))

    def forward(self, sums: Tensor) -> Tensor:
        return self.linear(nn.functional.softsign(sums))


class PyramidDNN(Module):
    def __init__(self, config: PyramidConfig) -> None:
        super().__init__()
        width = config.width
        limit = config.table_range or math.sqrt(6 / (width * config.term_rows))
        self.width = width
        self.term_table = EmbeddingBag(config.term_rows, width, config.sparse, _uniform(limit))
        self.ngram_table = EmbeddingBag(config.ngram_rows, width // config.hashes, config.sparse, _uniform(limit))
        self.projections = nn.LayerList([Projection(width) for _ in range(1 if config.symmetric else 2)])

    def forward(self, terms: Tensor, ngrams: Tensor, is_query: bool) -> Tensor:
        """[..., length] and [..., hashes, n-grams], padded with -1 -> vectors of length 1, [texts, width]"""
        sums = self.term_table(terms).reshape([-1, self.width]) + self.ngram_table(ngrams).reshape([-1, self.width])
        vectors = widened(self.projections[0 if is_query else -1](sums))
        return vectors * paddle.rsqrt(vectors.square().sum(1, keepdim=True) + _EPSILON)
