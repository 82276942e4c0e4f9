"""Softmax, the cross-entropy of its logarithm, and attention."""

from collections.abc import Hashable

import numpy as np

from zoo.kernels.arrays import as_pixels
from zoo.kernels.autograd import Gradients, Result, empty, empty_if, kernel, leading_part, returned
from zoo.kernels.dense import for_product
from zoo.kernels.elementwise import Mask
from zoo.kernels.native import call
from zoo.kernels.products import Epilogue, flipped, product


def _sizes(x: np.ndarray) -> tuple[int, int]:
    return x.size // x.shape[-1], x.shape[-1]


@kernel
def softmax(x: np.ndarray) -> Result:
    """Over the last axis."""
    y = empty(*x.shape)
    call("softmax", x, y, 1, 1, *_sizes(x), 1.0, None, 0, 0, 0)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*y.shape)
        call("softmax_gradient", y, dy, dx, *_sizes(y), 1.0)
        return (dx,)

    return y, backward


@kernel
def log_softmax(x: np.ndarray, *, channels_last: bool = True) -> Result:
    """Over the last axis, or else over the channels of [N, C, H, W]."""
    y = empty(*x.shape)
    for _, maps in as_pixels(channels_last, [x], [y]):
        call("log_softmax", *maps, *_sizes(maps[0]))

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*y.shape)
        for _, maps in as_pixels(channels_last, [y, dy], [dx]):
            call("log_softmax_gradient", *maps, *_sizes(maps[0]))
        return (dx,)

    return y, backward


@kernel
def cross_entropy(logits: np.ndarray, *, labels: np.ndarray, needs_backward: bool = True) -> Result:
    """[rows, classes] and int64 [rows] -> [rows]."""
    losses = empty(len(logits))
    slopes = empty_if(needs_backward, logits)
    gains = np.empty(len(logits), np.float32)
    call("cross_entropy", logits, labels, 0.0, losses, slopes, gains, *logits.shape)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        assert slopes is not None
        dx = empty(*slopes.shape)
        call("scale_rows", slopes, gains * dy, dx, *dx.shape)
        return (dx,)

    return losses, backward


@kernel
def linear_cross_entropy(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None,
    *,
    labels: np.ndarray,
    smoothing: float = 0.0,
    transposed: bool = False,
    key: Hashable = None,
) -> Result:
    """That of the logits `x @ weight + bias`, with `weight.T` if it is `transposed`. [rows, width] -> [rows]

    The logits turn into their own gradient where they lie, but for a factor for each row. The backward pass applies
    those to the small matrices, so it reads the large one only in its two products.
    """
    matrix = weight.T if transposed else weight
    (count, width), classes = x.shape, matrix.shape[1]
    slopes = product(x, for_product(matrix, count, key), empty(count, classes), epilogue=Epilogue(bias=bias))
    losses = empty(count)
    gains = np.empty(count, np.float32)
    call("cross_entropy", slopes, labels, smoothing, losses, slopes, gains, count, classes)

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        factors = gains * dy
        dx = empty_if(wanted[0], x)
        if dx is not None:
            call("scale_rows", product(slopes, matrix.T, dx), factors, dx, count, width)
        if not (wanted[1] or wanted[2]):
            return dx, None, None
        scaled = empty(count, width + 1)  # a bias is the weight of one more input, which is 1
        np.multiply(x, factors[:, None], out=scaled[:, :width])
        scaled[:, width] = factors
        if transposed:
            d_bias = returned(product(factors[None], slopes, empty(1, classes))[0]) if wanted[2] else None
            return dx, product(slopes.T, scaled[:, :width], empty(*weight.shape)), d_bias
        both = product(scaled.T, slopes, empty(width + 1, classes))
        return dx, leading_part(both, *weight.shape), returned(both[width])

    return losses, backward


def biased_softmax(scores: np.ndarray, scale: float, bias: np.ndarray | None) -> np.ndarray:
    """`softmax(scores * scale + bias)` in place, for [rows, heads, queries, length]"""
    steps = [0, 0, 0]
    if bias is not None:
        steps += [stride // 4 * (size > 1) for size, stride in zip(bias.shape[:-1], bias.strides, strict=False)]
    call("softmax", scores, scores, *scores.shape, scale, bias, *steps[-3:])
    return scores


def attention_weights(query: np.ndarray, keys: np.ndarray, bias: np.ndarray | None, out: np.ndarray) -> np.ndarray:
    """`softmax(query @ keys.T / sqrt(width) + bias)`, for [rows, heads, length, width]"""
    return biased_softmax(product(query, flipped(keys), out), query.shape[3] ** -0.5, bias)


def weighted_values(weights: np.ndarray, values: np.ndarray, mask: Mask | None) -> np.ndarray:
    """`weights @ values`, after the dropout of `mask`."""
    return product(_dropped(weights, mask), values, empty(*weights.shape[:3], values.shape[3]))


def weighted_values_gradients(
    weights: np.ndarray, values: np.ndarray, mask: Mask | None, dy: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of the scores, which `biased_softmax` made the weights from with `scale`, and of the values."""
    d_values = product(flipped(_dropped(weights, mask)), dy, empty(*values.shape))
    d_scores = product(dy, flipped(values), empty(*weights.shape))
    if mask is not None:
        mask.apply(d_scores, d_scores)
    call("softmax_gradient", weights, d_scores, d_scores, *_sizes(weights), scale)
    return d_scores, d_values


def _dropped(weights: np.ndarray, mask: Mask | None) -> np.ndarray:
    return weights if mask is None else mask.apply(weights, empty(*weights.shape))


@kernel
def attention(
    query: np.ndarray, keys: np.ndarray, values: np.ndarray, *, bias: np.ndarray | None, mask: Mask | None
) -> Result:
    """All are [rows, heads, length, width]. `bias` is broadcast to the scores, and `mask` is their dropout's."""
    weights = attention_weights(query, keys, bias, empty(*query.shape[:3], keys.shape[2]))

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        d_scores, d_values = weighted_values_gradients(weights, values, mask, dy, query.shape[3] ** -0.5)
        d_query = product(d_scores, keys, empty(*query.shape))
        return d_query, product(flipped(d_scores), query, empty(*keys.shape)), d_values

    return weighted_values(weights, values, mask), backward
