"""Summing sparse gradients over the ranks. Each sends only the rows that it has."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor

from zoo.distributed.channel import Channel
from zoo.kernels.rows import SparseGradient
from zoo.runtime import compat


def all_reduce_rows(channel: Channel, gradients: Sequence[SparseGradient]) -> None:
    """Every rank adds the ranks' rows in one order, and so gets the same bits."""
    if not gradients:
        return
    own_counts = [0 if (rows := gradient.rows()) is None else rows.ids.shape[0] for gradient in gradients]
    gathered = _all_gather(channel, paddle.to_tensor(np.array(own_counts, np.int64)))
    counts = np.reshape(channel.read(gathered), (channel.ranks.size, -1))
    for gradient, by_rank in zip(gradients, counts.T.tolist(), strict=True):
        if any(by_rank):
            _sum_over_ranks(channel, gradient, by_rank)


def _all_gather(channel: Channel, own: Tensor) -> Tensor:
    gathered = paddle.empty([channel.ranks.size * own.shape[0]], own.dtype)
    channel.all_gather(gathered, own)
    return gathered


def _padded(tensor: Tensor | None, size: int, dtype: paddle.dtype) -> Tensor:
    """As a vector of this size."""
    pieces = [] if tensor is None else [compat.flat_view(tensor)]
    if gap := size - sum(piece.shape[0] for piece in pieces):
        pieces.append(paddle.zeros([gap], dtype))
    return paddle.concat(pieces)


def _sum_over_ranks(channel: Channel, gradient: SparseGradient, counts: Sequence[int]) -> None:
    most = max(counts)
    width = gradient.table.shape[1]
    own_ids, own_values = gradient.rows() or (None, None)
    ids = _all_gather(channel, _padded(own_ids, most, paddle.int64))
    values = _all_gather(channel, _padded(own_values, most * width, paddle.float32))
    del own_ids, own_values
    gradient.clear()
    channel.wait()
    for rank, count in enumerate(counts):
        if count:
            start = rank * most
            gradient.add(
                compat.piece_view(ids, start, [count]), compat.piece_view(values, start * width, [count, width])
            )
    gradient.rows()  # which frees what was gathered
