"""The functions that models call in place of Paddle's. Each is Paddle's own, unless a fast path is switched on."""

import functools
import logging
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F

from zoo.kernels import elementwise, resampling
from zoo.kernels import softmax as softmaxes
from zoo.kernels.geometry import pair
from zoo.kernels.switch import is_for_card, is_for_half, is_on, takes
from zoo.runtime import accelerator, compat
from zoo.runtime.upload import to_tensor

_MAX_DENSE_SIDE = 512  # a resize by matrix products does work in proportion to the shorter length
_FUSED_ATTENTION_CAPABILITY = (8, 0)
_TENSOR_CORE_MULTIPLE = 8
_log = logging.getLogger(__name__)


def _takes_maps(x: Tensor) -> bool:
    """The kernels trust their shapes, so any that they were not written for is Paddle's to compute or refuse."""
    return takes(x) and x.ndim == 4


def arange(start: int, stop: int, dtype: paddle.dtype) -> Tensor:
    """Paddle's may wait for a card, to hand it the bounds."""
    if is_for_card() and paddle.in_dynamic_mode():
        return to_tensor(np.arange(start, stop)).astype(dtype)
    return paddle.arange(start, stop, dtype=dtype)


def relu(x: Tensor) -> Tensor:
    return elementwise.relu(x) if takes(x) else F.relu(x)


def dropout(x: Tensor, rate: float, training: bool, upscale: bool = True) -> Tensor:
    """Without `upscale`, the values are scaled down in evaluation instead."""
    if not rate or (upscale and not training):
        return x  # Paddle's would copy it
    if takes(x) and training and rate < 1:
        seed = paddle.randint(0, 2**31 - 1, [2]).tolist()  # so that Paddle's random state decides the mask
        return elementwise.dropout(x, rate=rate, upscale=upscale, seed=seed)
    return F.dropout(x, rate, training=training, mode="upscale_in_train" if upscale else "downscale_in_infer")


def gate(x: Tensor, gains: Tensor) -> Tensor:
    """[N, C, H, W] times [N, C]"""
    suits = _takes_maps(x) and takes(gains) and gains.shape == x.shape[:2]
    return elementwise.gate(x, gains) if suits else x * gains.unsqueeze([2, 3])


def global_mean(x: Tensor) -> Tensor:
    """[N, C, H, W] -> [N, C]"""
    if is_for_card():
        return F.adaptive_avg_pool2d(x, 1).flatten(1)  # under AMP, `mean` would first copy the maps to float32
    # On a CPU, the backward pass of a mean over two axes is far slower than over one.
    return elementwise.global_mean(x) if _takes_maps(x) else x.flatten(2).mean(axis=2)


def dot_with_rows(x: Tensor, table: Tensor) -> Tensor:
    """[N, width] and [rows, width] -> [N, rows]. Tensor cores reach their speed only if 8 divides every side."""
    rows, width = table.shape
    if not is_for_half() or rows % _TENSOR_CORE_MULTIPLE == 0:
        return paddle.matmul(x, table, transpose_y=True)
    filled = paddle.concat([table, paddle.zeros([-rows % _TENSOR_CORE_MULTIPLE, width], table.dtype)])
    return paddle.matmul(x, filled, transpose_y=True)[:, :rows]


def mean_row(matrix: Tensor) -> Tensor:
    return elementwise.mean_row(matrix) if takes(matrix) and matrix.ndim == 2 else matrix.mean(axis=0)


def transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Paddle's is a view, which the CPU then copies an element at a time."""
    suits = takes(x) and sorted(axes) == list(range(x.ndim))
    return elementwise.transpose(x, axes=list(axes)) if suits else x.transpose(list(axes))


def _sides(value: int | Sequence[int]) -> int | list[int]:
    return value if isinstance(value, int) else list(value)


def max_pool2d(x: Tensor, window: int | Sequence[int], stride: int | Sequence[int], padding: int = 0) -> Tensor:
    if _takes_maps(x) and all(size + 2 * padding >= side for size, side in zip(x.shape[2:], pair(window), strict=True)):
        return resampling.max_pool2d(x, window=pair(window), stride=pair(stride), padding=pair(padding))
    return F.max_pool2d(x, _sides(window), _sides(stride), padding)


def resize_bilinear(x: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    if _takes_maps(x) and all(
        old == new or 1 < min(old, new) <= _MAX_DENSE_SIDE for old, new in zip(x.shape[2:], size, strict=True)
    ):
        return resampling.resize_bilinear(x, size=pair(size), align_corners=align_corners)
    return F.interpolate(x, list(size), mode="bilinear", align_corners=align_corners)


def softmax(x: Tensor) -> Tensor:
    """Over the last axis."""
    return softmaxes.softmax(x) if takes(x) and x.ndim else F.softmax(x)


def log_softmax(x: Tensor) -> Tensor:
    """Over the last axis. Paddle's CPU kernel takes time quadratic in its length."""
    return softmaxes.log_softmax(x) if takes(x) and x.ndim else F.log_softmax(x)


def log_softmax_of_maps(x: Tensor) -> Tensor:
    """Over the channels of [N, C, H, W]."""
    return softmaxes.log_softmax_of_maps(x) if _takes_maps(x) else F.log_softmax(x, axis=1)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """[rows, classes] and [rows] -> [rows]"""
    if takes(logits) and logits.ndim == 2 and labels.shape == logits.shape[:1]:
        classes = labels.numpy()
        if 0 <= classes.min() <= classes.max() < logits.shape[1]:  # Paddle ignores -100, and refuses the others
            return softmaxes.cross_entropy(logits, labels=classes)
    return F.cross_entropy(logits, labels.unsqueeze(1), reduction="none").squeeze(1)


def attention(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, rate: float, training: bool) -> Tensor:
    """All are [rows, heads, length, width], and `mask` is added to the scores. `rate` is of the weights' dropout."""
    if is_on() and _can_fuse(query):
        return fused_attention(query, keys, values, mask, rate, training)
    scores = paddle.matmul(query * query.shape[3] ** -0.5, keys, transpose_y=True)
    if mask is not None:
        scores = scores + mask
    return paddle.matmul(dropout(softmax(scores), rate, training), values)


def _can_fuse(query: Tensor) -> bool:
    """Paddle's FlashAttention is for half precision on Ampere and newer cards."""
    return (
        query.place.is_gpu_place()
        and not compat.IS_PADDLE_2
        and query.dtype in (paddle.float16, paddle.bfloat16)
        and query.shape[3] in (32, 64, 128)
        and fused_attention_works(paddle.get_device(), query.dtype, query.shape[3])
    )


@functools.cache
def fused_attention_works(device: str, dtype: paddle.dtype, width: int) -> bool:
    """Paddle chooses FlashAttention by the card alone, even in builds without it, such as those for Windows."""
    if (accelerator.properties().capability or (0, 0)) < _FUSED_ATTENTION_CAPABILITY:
        return False
    ones = paddle.ones([1, 1, 8, width], dtype)
    try:
        for mask in (None, paddle.zeros([8, 8])):
            if not np.allclose(fused_attention(ones, ones, ones, mask, 0.0, False).astype("float32").numpy(), 1, 0.02):
                raise ValueError("a wrong result")
    except (OSError, RuntimeError, ValueError) as error:
        if compat.is_out_of_memory(error):
            raise
        _log.warning("Fused attention fails on %s (%s), so the plain one is used.", device, compat.error_summary(error))
        return False
    return True


def fused_attention(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, rate: float, training: bool
) -> Tensor:
    if mask is not None:
        mask = mask.astype(query.dtype).expand([query.shape[0], 1, query.shape[2], keys.shape[2]])
    query, keys, values = (x.transpose([0, 2, 1, 3]) for x in (query, keys, values))  # tokens ahead of heads
    return F.scaled_dot_product_attention(query, keys, values, mask, rate, training=training).transpose([0, 2, 1, 3])
