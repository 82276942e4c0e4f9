"""An embedding table whose rows are summed as they are looked up."""

import math

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from zoo.kernels import tracing
from zoo.kernels.autograd import empty, needs_gradient, tensor_of, view
from zoo.kernels.native import call
from zoo.kernels.switch import takes
from zoo.runtime import compat, layer_internals

MAX_KERNEL_ROWS = 2**31  # the kernels' ids are int32


class EmbeddingBag(nn.Embedding):
    """As PyTorch's with `mode="sum"`. With `sparse=True`, a training step touches only the rows that it looks up."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, sparse: bool = False, weight_attr: paddle.ParamAttr | None = None
    ) -> None:
        super().__init__(num_embeddings, embedding_dim, sparse=sparse, weight_attr=weight_attr)

    def forward(self, x: Tensor) -> Tensor:
        """Ids of [..., length], in which a negative one is padding -> [..., embedding_dim]"""
        ids = _ids_for_kernel(x, self.weight) if takes(self.weight) and not needs_gradient(self.weight) else None
        if ids is not None:
            return sum_bags(self.weight, ids)
        mark = tracing.start()
        is_sparse = self.training and layer_internals.is_sparse(self)
        is_real = (x >= 0).astype(self.weight.dtype).unsqueeze(-1)
        sums = (F.embedding(x.clip(min=0), self.weight, sparse=is_sparse) * is_real).sum(-2)
        return sums if needs_gradient(self.weight) else tracing.as_kernel(mark, sums)


def _ids_for_kernel(x: Tensor, table: Tensor) -> np.ndarray | None:
    """None for those that Paddle must compute or reject."""
    if x.dtype not in (paddle.int32, paddle.int64) or not x.ndim or not all(x.shape):
        return None
    ids = compat.host_view(x)
    return narrow_ids(ids) if ids.max() < table.shape[0] <= MAX_KERNEL_ROWS else None


def narrow_ids(ids: np.ndarray) -> np.ndarray:
    """As the kernels take them."""
    return np.ascontiguousarray(ids if ids.dtype == np.int32 else np.maximum(ids, -1), np.int32)


def sum_bags(table: Tensor, ids: np.ndarray) -> Tensor:
    """It has no gradient."""
    width = table.shape[1]
    sums = empty(*ids.shape[:-1], width)
    call("sum_bags", view(table), width, ids, math.prod(ids.shape[:-1]), ids.shape[-1], sums)
    return tensor_of(sums)
