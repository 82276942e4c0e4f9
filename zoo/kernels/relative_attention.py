"""XLNet's attention, whose scores have a term for the content, one for the distance and one for the segments."""

from typing import NamedTuple

import numpy as np
import paddle
from numpy.lib.stride_tricks import as_strided
from paddle import Tensor

from zoo.kernels import ops, tracing
from zoo.kernels.arrays import clear
from zoo.kernels.autograd import Gradients, Result, empty, kernel, returned, view
from zoo.kernels.elementwise import Mask
from zoo.kernels.products import flipped, product
from zoo.kernels.softmax import biased_softmax, weighted_values, weighted_values_gradients
from zoo.kernels.switch import takes


class RelativeTerms(NamedTuple):
    """What one layer has learned besides its projections."""

    positions: Tensor  # [1, heads, 2 * length, width]: the keys of the distances from `length` down to 1 - `length`
    content_bias: Tensor  # [heads, width], like the next three. A bias is added to the query for its term
    position_bias: Tensor
    segment_bias: Tensor
    # The key for another segment less that for the query's own. A softmax sees only this difference.
    segment_gap: Tensor


def relative_attention(
    query: Tensor, keys: Tensor, values: Tensor, terms: RelativeTerms, apart: Tensor, mask: Tensor, rate: float
) -> Tensor:
    """The first three are [rows, heads, length, width]. `rate` is of the weights' dropout.

    `apart`, [rows, 1, length, length], is 1 where two tokens are in different segments. `mask` is added to the scores.
    """
    if takes(query, keys, values, *terms, apart, mask) and rate < 1:
        dropped = Mask.draw(rate) if rate else None
        return _attention(query, keys, values, *terms, apart=view(apart), bias=view(mask), mask=dropped)
    mark = tracing.start()
    length, width = query.shape[2:]
    weights = ops.softmax(_scores(query, keys, terms, apart) * width**-0.5 + mask)
    y = paddle.matmul(ops.dropout(weights, rate, True), values)
    tracing.hold([query, keys, values])
    if mark is None:
        return y
    return tracing.as_kernel(mark, y, [query, keys, values, terms.positions], length / width, 3 * length / width)


def _scores(query: Tensor, keys: Tensor, terms: RelativeTerms, apart: Tensor) -> Tensor:
    rows, heads, length, _ = query.shape
    wide = paddle.matmul(query + terms.position_bias.unsqueeze(1), terms.positions, transpose_y=True)
    # As `_aligned` does it.
    wide = wide.reshape([rows, heads, 2 * length * length])[:, :, length:].reshape(
        [rows, heads, length, 2 * length - 1]
    )
    scores = wide[:, :, :, :length] + paddle.matmul(query + terms.content_bias.unsqueeze(1), keys, transpose_y=True)
    tracing.hold([wide])
    del wide
    return scores + paddle.matmul(query + terms.segment_bias.unsqueeze(1), terms.segment_gap.unsqueeze([0, 3])) * apart


def _aligned(by_distance: np.ndarray) -> np.ndarray:
    """A view of [..., length, 2 * length], in which query i meets key j at their distance, i - j."""
    length = by_distance.shape[-2]
    *leading, down, across = by_distance.strides
    return as_strided(by_distance[..., length:], (*by_distance.shape[:-1], length), (*leading, down - across, across))


@kernel
def _attention(
    query: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    positions: np.ndarray,
    content_bias: np.ndarray,
    position_bias: np.ndarray,
    segment_bias: np.ndarray,
    segment_gap: np.ndarray,
    *,
    apart: np.ndarray,
    bias: np.ndarray,
    mask: Mask | None,
) -> Result:
    rows, heads, length, width = query.shape
    wide = (rows, heads, length, 2 * length)

    def biased(added: np.ndarray) -> np.ndarray:
        return np.add(query, added[:, None], out=empty(*query.shape))

    weights = product(biased(content_bias), flipped(keys), empty(rows, heads, length, length))
    weights += _aligned(product(biased(position_bias), flipped(positions), empty(*wide)))
    weights += np.multiply(biased(segment_bias) @ segment_gap[:, :, None], apart, out=empty(*weights.shape))
    biased_softmax(weights, width**-0.5, bias)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        d_scores, d_values = weighted_values_gradients(weights, values, mask, dy, width**-0.5)
        d_keys = product(flipped(d_scores), biased(content_bias), empty(*keys.shape))
        d_wide = clear(empty(*wide))
        _aligned(d_wide)[...] = d_scores
        d_positions = product(flipped(d_wide), biased(position_bias), empty(rows, *positions.shape[1:]))
        d_positions = returned(d_positions.sum(axis=0, keepdims=True))
        d_query = product(d_wide, positions, empty(*query.shape))
        del d_wide
        d_position_bias = d_query.sum(axis=(0, 2))
        d_content = product(d_scores, keys, empty(*query.shape))
        d_content_bias = d_content.sum(axis=(0, 2))
        d_query += d_content
        d_segments = np.einsum("rhij,rij->rhi", d_scores, apart[:, 0])
        d_query += np.multiply(d_segments[..., None], segment_gap[:, None], out=d_content)
        d_segment_bias = d_segments.sum(axis=(0, 2))[:, None] * segment_gap
        d_gap = np.einsum("rhi,rhid->hd", d_segments, biased(segment_bias))
        small = (d_content_bias, d_position_bias, d_segment_bias, d_gap)
        return d_query, d_keys, d_values, d_positions, *map(returned, small)

    return weighted_values(weights, values, mask), backward
