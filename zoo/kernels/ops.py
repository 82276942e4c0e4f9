"""The functions that models call in place of Paddle's. Each is Paddle's own, unless the optimised kernels are on.

Maps are [N, C, H, W], or [N, H, W, C] while the layout is channels-last.

Exports convert this code with `to_static`, which evaluates the condition of an inner `if` that returns before the outer
one. So none is nested.
"""

import functools
import logging
import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F

from zoo.kernels import dense, elementwise, norm, resampling, tracing
from zoo.kernels import softmax as softmaxes
from zoo.kernels.autograd import needs_gradient, view
from zoo.kernels.elementwise import Mask
from zoo.kernels.geometry import Pair, pair
from zoo.kernels.padding import reflection_pad as reflected
from zoo.kernels.passes import is_single_pass
from zoo.kernels.switch import is_for_gpu, is_for_half, is_on, takes
from zoo.runtime import accelerator, compat, layout
from zoo.runtime.layout import is_channels_last
from zoo.runtime.upload import to_tensor

_FUSED_ATTENTION_CAPABILITY = (8, 0)
_TENSOR_CORE_MULTIPLE = 8
_MIN_FORKED_VALUES = 1 << 19  # a smaller sum takes less time than the call
_log = logging.getLogger(__name__)


def _takes_maps(x: Tensor) -> bool:
    """The kernels trust their shapes, so any that they were not written for is left to Paddle to compute or reject."""
    return takes(x) and x.ndim == 4


def arange(start: int, stop: int, dtype: paddle.dtype) -> Tensor:
    """Paddle's may wait for a GPU, to hand it the bounds."""
    if is_for_gpu() and paddle.in_dynamic_mode():
        return to_tensor(np.arange(start, stop)).astype(dtype)
    return paddle.arange(start, stop, dtype=dtype)


def fork(x: Tensor) -> tuple[Tensor, Tensor]:
    """`x` twice, for two branches. Paddle would add up their gradients on one thread."""
    if takes(x) and is_single_pass() and needs_gradient(x) and math.prod(x.shape) >= _MIN_FORKED_VALUES:
        first, second = elementwise.Fork.apply(x)
        return first, second
    return x, x


def relu(x: Tensor) -> Tensor:
    if takes(x):
        return elementwise.relu(x)
    mark = tracing.start()
    y = F.relu(x)
    return tracing.as_kernel(mark, y, [y])


def relu6(x: Tensor) -> Tensor:
    if takes(x):
        return elementwise.relu6(x)
    mark = tracing.start()
    y = F.relu6(x)
    return tracing.as_kernel(mark, y, [y])


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    if takes(x) and slope >= 0:
        return elementwise.leaky_relu(x, slope=slope)
    mark = tracing.start()
    y = F.leaky_relu(x, slope)
    return tracing.as_kernel(mark, y, [y])


def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    """`approximate` is the form with tanh."""
    if takes(x):
        return elementwise.gelu(x, approximate=approximate)
    mark = tracing.start()
    return tracing.as_kernel(mark, F.gelu(x, approximate), [x])


def dropout(x: Tensor, rate: float, training: bool, upscale: bool = True, shortcut: Tensor | None = None) -> Tensor:
    """Without `upscale`, the values are scaled down in evaluation instead. `shortcut` is added to the result."""
    if not rate or (upscale and not training):
        return x if shortcut is None else shortcut + x  # Paddle's would copy it
    if takes(x, shortcut) and rate < 1 and (shortcut is None or shortcut.shape == x.shape):
        return elementwise.dropout(x, shortcut, mask=Mask.draw(rate, upscale) if training else Mask(0, 1 - rate, 0, 0))
    mark = tracing.start()
    y = F.dropout(x, rate, training=training, mode="upscale_in_train" if upscale else "downscale_in_infer")
    return tracing.as_kernel(mark, y if shortcut is None else shortcut + y)


def gate(x: Tensor, gains: Tensor, shortcut: Tensor | None = None, relu: bool = False) -> Tensor:
    """`relu(x * gains + shortcut)`, for maps and gains of [N, C]"""
    suits = _takes_maps(x) and takes(gains, shortcut) and gains.shape == [x.shape[0], x.shape[layout.channel_axis()]]
    if suits and (shortcut is None or shortcut.shape == x.shape):
        return elementwise.gate(x, gains, shortcut, channels_last=is_channels_last(), relu=relu)
    mark = tracing.start()
    y = x * gains.unsqueeze(layout.spatial_axes())
    y = y if shortcut is None else y + shortcut
    y = F.relu(y) if relu else y
    return tracing.as_kernel(mark, y, [x, gains, y if relu else None])


def _scales_and_shifts(affine: Sequence[Tensor], channels: int, dtype: paddle.dtype) -> tuple[Tensor, Tensor]:
    return (affine[0], affine[1]) if affine else (paddle.ones([channels], dtype), paddle.zeros([channels], dtype))


def instance_norm(
    x: Tensor, affine: Sequence[Tensor], epsilon: float, shortcut: Tensor | None = None, relu: bool = False
) -> Tensor:
    """`relu(norm(x) + shortcut)`, with each map's own statistics. `affine` is empty, or the scales and the shifts.

    On a GPU it is a group norm, which takes either layout and keeps half precision.
    """
    channels = x.shape[layout.channel_axis()]
    suits = _takes_maps(x) and takes(shortcut, *affine) and all(one.shape == [channels] for one in affine)
    if suits and (shortcut is None or shortcut.shape == x.shape):
        options = {"groups": channels, "epsilon": epsilon, "channels_last": is_channels_last(), "relu": relu}
        return norm.group_norm(x, *_scales_and_shifts(affine, channels, x.dtype), shortcut, **options)
    mark = tracing.start()
    if is_for_gpu():
        y = compat.group_norm(
            x, *_scales_and_shifts(affine, channels, x.dtype), channels, epsilon, layout.data_format()
        )
    else:
        scale, shift = affine or (None, None)
        y = from_channels_first(F.instance_norm(to_channels_first(x), weight=scale, bias=shift, eps=epsilon))
    y = y if shortcut is None else y + shortcut
    y = F.relu(y) if relu else y
    return tracing.as_kernel(mark, y, [x, y if relu and shortcut is not None else None])


def reflection_pad(x: Tensor, width: int) -> Tensor:
    """On all four sides of the maps. The edge itself is not repeated."""
    if _takes_maps(x) and 0 < width < min(layout.sides(x)):
        return reflected(x, width=width, channels_last=is_channels_last())
    mark = tracing.start()
    return tracing.as_kernel(mark, F.pad(x, [width] * 4, "reflect", data_format=layout.data_format()))


def global_mean(x: Tensor) -> Tensor:
    """Maps -> [N, C]"""
    if _takes_maps(x):
        return elementwise.global_mean(x, channels_last=is_channels_last())
    mark = tracing.start()
    if is_for_gpu() or is_channels_last():  # under AMP, `mean` would first copy the maps to float32
        return tracing.as_kernel(mark, F.adaptive_avg_pool2d(x, 1, layout.data_format()).flatten(1))
    # On a CPU, the backward pass of a mean over two axes is far slower than over one.
    return tracing.as_kernel(mark, x.flatten(2).mean(axis=2))


def dot_with_rows(x: Tensor, table: Tensor) -> Tensor:
    """[N, width] and [rows, width] -> [N, rows]. Tensor cores reach their speed only if 8 divides every side."""
    rows, width = table.shape
    if takes(x, table) and x.shape[1:] == [width]:
        return dense.dot_with_rows(x, table)
    if not is_for_half() or rows % _TENSOR_CORE_MULTIPLE == 0:
        return paddle.matmul(x, table, transpose_y=True)
    filled = paddle.concat([table, paddle.zeros([-rows % _TENSOR_CORE_MULTIPLE, width], table.dtype)])
    return paddle.matmul(x, filled, transpose_y=True)[:, :rows]


def mean_row(matrix: Tensor) -> Tensor:
    return elementwise.mean_row(matrix) if takes(matrix) and matrix.ndim == 2 else matrix.mean(axis=0)


def transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Paddle's is a view, which the CPU then copies an element at a time."""
    if not (takes(x) and sorted(axes) == list(range(x.ndim))):
        return x.transpose(list(axes))
    shape = x.shape
    moved = [axis for axis in axes if shape[axis] > 1]
    if moved == sorted(moved) and not paddle.is_grad_enabled():  # no value changes its place
        return x.reshape([shape[axis] for axis in axes])
    return elementwise.transpose(x, axes=list(axes))


def to_channels_first(x: Tensor) -> Tensor:
    """Maps -> [N, C, H, W]"""
    return transpose(x, [0, 3, 1, 2]) if is_channels_last() else x


def from_channels_first(x: Tensor) -> Tensor:
    """[N, C, H, W] -> maps"""
    return transpose(x, [0, 2, 3, 1]) if is_channels_last() else x


def _can_join(parts: Sequence[Tensor], axis: int) -> bool:
    others = {(*part.shape[:axis], *part.shape[axis + 1 :]) for part in parts}
    return len(others) == 1 and all(0 <= axis < part.ndim for part in parts)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    if takes(*parts) and _can_join(parts, axis):
        return elementwise.concat(*parts, axis=axis)
    mark = tracing.start()
    return tracing.as_kernel(mark, paddle.concat(list(parts), axis))


def _sides(value: int | Sequence[int]) -> int | list[int]:
    return value if isinstance(value, int) else list(value)


def _can_pool(x: Tensor, taps: Pair, stride: Pair, padding: int) -> bool:
    fits = all(0 <= padding < side <= size + 2 * padding for size, side in zip(layout.sides(x), taps, strict=True))
    return fits and min(stride) > 0 and taps[0] * taps[1] <= resampling.MAX_POOLED_TAPS


def max_pool2d(x: Tensor, window: int | Sequence[int], stride: int | Sequence[int], padding: int = 0) -> Tensor:
    if _takes_maps(x) and _can_pool(x, pair(window), pair(stride), padding):
        options = {"stride": pair(stride), "padding": pair(padding), "channels_last": is_channels_last()}
        return resampling.max_pool2d(x, taps=pair(window), needs_backward=needs_gradient(x), **options)
    mark = tracing.start()
    y = F.max_pool2d(x, _sides(window), _sides(stride), padding, data_format=layout.data_format())
    return tracing.as_kernel(mark, y, own=0.25 * tracing.is_grad_enabled())  # a byte for each result


def _resampled(x: Tensor, size: Sequence[int], weights: resampling.Weights) -> Tensor:
    return resampling.resample(x, size=pair(size), weights=weights, channels_last=is_channels_last())


def resize_bilinear(x: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    if _takes_maps(x) and all(old == new or new > 1 for old, new in zip(layout.sides(x), size, strict=True)):
        return _resampled(x, size, resampling.bilinear_between_corners if align_corners else resampling.bilinear)
    mark = tracing.start()
    y = F.interpolate(x, list(size), mode="bilinear", align_corners=align_corners, data_format=layout.data_format())
    return tracing.as_kernel(mark, y)


def upsample_nearest(x: Tensor, factor: int) -> Tensor:
    if _takes_maps(x):
        return _resampled(x, [side * factor for side in layout.sides(x)], resampling.nearest)
    mark = tracing.start()
    return tracing.as_kernel(mark, F.interpolate(x, scale_factor=factor, data_format=layout.data_format()))


def adaptive_avg_pool2d(x: Tensor, side: int) -> Tensor:
    if _takes_maps(x):
        return _resampled(x, (side, side), resampling.adaptive_mean)
    mark = tracing.start()
    return tracing.as_kernel(mark, F.adaptive_avg_pool2d(x, side, layout.data_format()))


def expand_pixel(x: Tensor, size: Sequence[int]) -> Tensor:
    """Maps of 1x1 -> those of `size`"""
    if _takes_maps(x) and list(layout.sides(x)) == [1, 1]:
        return _resampled(x, size, resampling.nearest)
    return x.expand(layout.shape(-1, -1, size))


def softmax(x: Tensor) -> Tensor:
    """Over the last axis."""
    return softmaxes.softmax(x) if takes(x) and x.ndim else F.softmax(x)


def softmax_of_maps(x: Tensor) -> Tensor:
    """Over the channels."""
    return softmax(x) if is_channels_last() else F.softmax(x, axis=1)


def log_softmax(x: Tensor) -> Tensor:
    """Over the last axis. Paddle's CPU kernel takes time quadratic in its length."""
    return softmaxes.log_softmax(x) if takes(x) and x.ndim else F.log_softmax(x)


def log_softmax_of_maps(x: Tensor) -> Tensor:
    """Over the channels."""
    if _takes_maps(x):
        return softmaxes.log_softmax(x, channels_last=is_channels_last())
    return F.log_softmax(x, axis=layout.channel_axis())


def classes_for_kernel(labels: Tensor, rows: int, num_classes: int) -> np.ndarray | None:
    """None unless there is a class for each row. Paddle ignores -100, and rejects any other invalid label."""
    if labels.shape != [rows] or labels.dtype not in (paddle.int32, paddle.int64):
        return None
    classes = np.ascontiguousarray(labels.numpy(), np.int64)
    return classes if 0 <= classes.min() <= classes.max() < num_classes else None


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """[rows, classes] and [rows] -> [rows]"""
    classes = classes_for_kernel(labels, *logits.shape) if takes(logits) and logits.ndim == 2 else None
    if classes is not None:
        return softmaxes.cross_entropy(logits, labels=classes, needs_backward=needs_gradient(logits))
    mark = tracing.start()
    losses = F.cross_entropy(logits, labels.unsqueeze(1), reduction="none").squeeze(1)
    return losses if mark is None else tracing.as_kernel(mark, losses, own=logits.shape[-1] * tracing.is_grad_enabled())


def attention(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, rate: float, training: bool) -> Tensor:
    """All are [rows, heads, length, width], and `mask` is added to the scores. `rate` is of the weights' dropout."""
    if is_on() and _can_fuse(query):
        return fused_attention(query, keys, values, mask, rate, training)
    if takes(query, keys, values, mask) and rate < 1 and _suits_kernel(query.shape, keys.shape, values.shape, mask):
        dropped = Mask.draw(rate) if rate and training else None
        return softmaxes.attention(query, keys, values, bias=None if mask is None else view(mask), mask=dropped)
    mark = tracing.start()
    scores = paddle.matmul(query * query.shape[3] ** -0.5, keys, transpose_y=True)
    if mask is not None:
        scores = scores + mask
    y = paddle.matmul(dropout(softmax(scores), rate, training), values)
    if mark is None:
        return y
    tracing.hold([query, keys, values, None if tracing.is_for_kernels() else scores])
    weights = keys.shape[2] / values.shape[3]
    return tracing.as_kernel(mark, y, [query, keys, values], own=weights, temporary=weights)


def _suits_kernel(query: list[int], keys: list[int], values: list[int], mask: Tensor | None) -> bool:
    if not (len(query) == len(keys) == len(values) == 4 and query[:2] == keys[:2]):
        return False
    if mask is not None:
        pairs = zip(reversed(mask.shape[:-1]), reversed(query[:3]), strict=False)
        is_broadcast = mask.ndim <= 4 and mask.shape[-1:] == keys[2:3] and all(own in (1, full) for own, full in pairs)
        if not is_broadcast or needs_gradient(mask):
            return False
    return keys[:3] == values[:3] and query[3] == keys[3]


def _can_fuse(query: Tensor) -> bool:
    """Paddle's FlashAttention is for half precision on Ampere and newer GPUs."""
    return (
        query.place.is_gpu_place()
        and not compat.IS_PADDLE_2
        and query.dtype in (paddle.float16, paddle.bfloat16)
        and query.shape[3] in (32, 64, 128)
        and fused_attention_works(paddle.get_device(), query.dtype, query.shape[3])
    )


@functools.cache
def fused_attention_works(device: str, dtype: paddle.dtype, width: int) -> bool:
    """Paddle chooses FlashAttention by the GPU alone, even in builds without it, such as those for Windows."""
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
        _log.warning(
            "Fused attention fails on %s (%s), so plain attention is used.", device, compat.error_summary(error)
        )
        return False
    return True


def fused_attention(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, rate: float, training: bool
) -> Tensor:
    if mask is not None:
        mask = mask.astype(query.dtype).expand([query.shape[0], 1, query.shape[2], keys.shape[2]])
    query, keys, values = (x.transpose([0, 2, 1, 3]) for x in (query, keys, values))  # tokens ahead of heads
    return F.scaled_dot_product_attention(query, keys, values, mask, rate, training=training).transpose([0, 2, 1, 3])
