"""The CPU's kernel for each of Paddle's stock layers. Each gives None where the layer or its input does not suit it.

The tensors are asked for their shapes, and not the layer's settings, since pruning or tying replaces only them.
Paddle itself reports an input of the wrong shape.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.kernels import convolution, dense, elementwise, excitation, norm, ops, packing, recurrent, softmax, tracing
from zoo.kernels.arrays import Shape
from zoo.kernels.autograd import needs_gradient, view
from zoo.kernels.elementwise import Mask
from zoo.kernels.geometry import Pair, Window, pair
from zoo.kernels.switch import takes
from zoo.runtime import layer_internals
from zoo.runtime.layout import channel_axis, is_channels_last


def _plain_pair(padding: Any) -> Pair | None:
    """None for Paddle's other ways to give a padding, such as "SAME" or a number for each of the four edges."""
    is_plain = isinstance(padding, int) or (len(padding) == 2 and all(isinstance(side, int) for side in padding))
    return pair(padding) if is_plain else None


def window_of(layer: nn.Layer) -> Window | None:
    settings = layer_internals.convolution_settings(layer)
    padding = _plain_pair(settings.padding)
    if settings.data_format != "NCHW" or settings.padding_mode != "zeros" or padding is None or min(padding) < 0:
        return None
    return Window(pair(settings.stride), padding, pair(settings.dilation), settings.groups)


def _has_size(bias: Tensor | None, outputs: int) -> bool:
    return bias is None or bias.shape == [outputs]


class _Bound(NamedTuple):
    """A kernel with all its arguments but the input."""

    kernel: Any
    tensors: tuple[Tensor | None, ...]
    options: dict[str, Any]


def _bound_convolution(layer: nn.Layer, folded: nn.Layer | None) -> tuple[_Bound, Shape] | None:
    """With the shape of its weight."""
    window = window_of(layer)
    weight = layer.weight
    bias = layer.bias
    kernel = tuple(weight.shape)
    if window is None or not takes(weight, bias):
        return None
    if len(kernel) != 4 or kernel[0] % window.groups or not _has_size(bias, kernel[0]):
        return None
    options = {"window": window, "channels_last": is_channels_last(), "key": layer}
    if folded is not None:
        options["folded"] = _folded(folded, bias)
    return _Bound(convolution.conv2d, (weight, bias if folded is None else None), options), kernel


def _convolution(layer: nn.Layer, x: Tensor, folded: nn.Layer | None) -> tuple[_Bound, Shape] | None:
    """With the shape of its output."""
    if not takes(x):
        return None
    last = is_channels_last()
    found = packing.kept((layer, folded, last), functools.partial(_bound_convolution, layer, folded))
    shape = tuple(x.shape)
    if found is None or len(shape) != 4:
        return None
    bound, kernel = found
    window = bound.options["window"]
    output = convolution.output_shape(shape, kernel, window, last)
    return (bound, output) if shape[channel_axis()] == kernel[1] * window.groups and min(output) > 0 else None


def _is_shortcut(shortcut: Tensor | None, shape: Shape) -> bool:
    return shortcut is None or (takes(shortcut) and tuple(shortcut.shape) == shape)


def conv2d(
    layer: nn.Layer, x: Tensor, shortcut: Tensor | None = None, relu: bool = False, folded: nn.Layer | None = None
) -> Tensor | None:
    """`folded` is a batch norm that follows, for which `can_fold` holds."""
    found = _convolution(layer, x, folded)
    if found is None or not _is_shortcut(shortcut, found[1]):
        return None
    return convolution.conv2d(x, *found[0].tensors, shortcut, relu=relu, **found[0].options)


def _chained(first: _Bound, x: Tensor, then: Callable[..., Any], *others: Tensor | None) -> Tensor:
    needs_backward = paddle.is_grad_enabled()
    return convolution.conv2d_norm(
        x, *first.tensors, *others, norm=then, needs_backward=needs_backward, **first.options
    )


def conv2d_norm(layer: nn.Layer, norm_layer: nn.Layer, x: Tensor, shortcut: Tensor | None, relu: bool) -> Tensor | None:
    found = _convolution(layer, x, None)
    bound = found and _norm(norm_layer, found[1], shortcut)
    if found is None or bound is None:
        return None
    return _chained(
        found[0], x, functools.partial(bound.kernel.__wrapped__, relu=relu, **bound.options), *bound.tensors
    )


def _excitation_weights(reduce: nn.Layer, expand: nn.Layer, channels: int) -> tuple[Tensor, ...] | None:
    weights = reduce.weight, reduce.bias, expand.weight, expand.bias
    hidden = weights[0].shape[-1]
    shapes = [[channels, hidden], [hidden], [hidden, channels], [channels]]
    return weights if [one is not None and one.shape for one in weights] == shapes and takes(*weights) else None


def conv2d_excite(
    layer: nn.Layer, norm_layer: nn.Layer, reduce: nn.Layer, expand: nn.Layer, x: Tensor, shortcut: Tensor
) -> Tensor | None:
    """For a batch norm that is folded, or that uses the batch's statistics."""
    is_folded = can_fold(layer, norm_layer)
    found = _convolution(layer, x, norm_layer if is_folded else None)
    if found is None or not _is_shortcut(shortcut, found[1]):
        return None
    weights = packing.kept((reduce, expand), functools.partial(_excitation_weights, reduce, expand, found[1][3]))
    if weights is None:
        return None
    if is_folded:
        return _chained(found[0], x, excitation.excite, None, None, shortcut, *weights)
    bound = _norm(norm_layer, found[1], shortcut)
    if bound is None or bound.kernel is not norm.batch_norm:
        return None
    return _chained(found[0], x, functools.partial(excitation.excite, **bound.options), *bound.tensors, *weights)


def _folded(layer: nn.Layer, bias: Tensor | None) -> tuple[np.ndarray, np.ndarray]:
    parts = layer_internals.batch_norm_parts(layer)
    mean = view(parts.mean) if bias is None else view(parts.mean) - view(bias)
    return norm.folded(view(layer.weight), view(layer.bias), mean, view(parts.variance), parts.epsilon)


def _output_padding(layer: nn.Layer, window: Window) -> Pair | None:
    extra = _plain_pair(layer.output_padding)
    is_valid = extra and all(0 <= side < stride for side, stride in zip(extra, window.stride, strict=True))
    return extra if is_valid else None


def conv2d_transpose(layer: nn.Conv2DTranspose, x: Tensor, relu: bool = False) -> Tensor | None:
    window = window_of(layer)
    extra = window and _output_padding(layer, window)
    if window is None or extra is None:
        return None
    if not takes(x, layer.weight, layer.bias) or x.ndim != 4 or layer.weight.ndim != 4:
        return None
    inputs, width = layer.weight.shape[:2]
    if x.shape[channel_axis()] != inputs or inputs % window.groups or not _has_size(layer.bias, width * window.groups):
        return None
    last = is_channels_last()
    if min(convolution.transposed_shape(tuple(x.shape), tuple(layer.weight.shape), window, extra, last)) < 1:
        return None
    options = {"window": window, "channels_last": last, "relu": relu, "output_padding": extra}
    return convolution.conv2d_transpose(x, layer.weight, layer.bias, **options)


def linear(layer: nn.Layer, x: Tensor, relu: bool = False, rate: float = 0.0) -> Tensor | None:
    """`rate` is that of a dropout after the ReLU."""
    weight = layer.weight
    bias = layer.bias
    *inputs, outputs = weight.shape
    if not takes(x, weight, bias) or x.shape[-1:] != inputs or not _has_size(bias, outputs):
        return None
    return dense.linear(x, weight, bias, relu=relu, mask=Mask.draw(rate) if rate else None, key=layer)


def linear_cross_entropy(layer: nn.Layer, x: Tensor, labels: Tensor) -> Tensor | None:
    *inputs, outputs = layer.weight.shape
    if not takes(x, layer.weight, layer.bias) or x.shape[1:] != inputs or not _has_size(layer.bias, outputs):
        return None
    classes = ops.classes_for_kernel(labels, x.shape[0], outputs)
    if classes is None:
        return None
    return softmax.linear_cross_entropy(x, layer.weight, layer.bias, labels=classes, key=layer)


def embedding(layer: nn.Embedding, ids: Tensor) -> Tensor | None:
    padding_id, is_plain = layer_internals.embedding_settings(layer)
    if not (is_plain and takes(layer.weight) and layer.weight.ndim == 2 and ids.dtype in (paddle.int32, paddle.int64)):
        return None
    rows = layer.weight.shape[0]
    values = np.array(ids.numpy(), np.int64, order="C")
    if not values.size or not values.ndim or values.min() < 0 or values.max() >= rows:
        return None
    return dense.embedding(layer.weight, ids=values, padding_id=-1 if padding_id is None else padding_id % rows)


def _is_affine(tensors: Sequence[Tensor | None], size: int) -> bool:
    return all(tensor is not None and tensor.shape == [size] for tensor in tensors) and takes(*tensors)


def layer_norm(layer: nn.LayerNorm, x: Tensor) -> Tensor | None:
    shape, epsilon = layer_internals.layer_norm_settings(layer)
    tensors = (layer.weight, layer.bias)
    suits = x.ndim > 0 and len(shape) == 1 and takes(x) and _is_affine(tensors, x.shape[-1])
    return norm.layer_norm(x, *tensors, epsilon=epsilon) if suits else None


def map_norm(layer: nn.Layer, x: Tensor, shortcut: Tensor | None = None, relu: bool = False) -> Tensor | None:
    """For a layer of which `is_map_norm` holds."""
    bound = _norm(layer, tuple(x.shape), shortcut) if takes(x) and x.ndim == 4 else None
    return None if bound is None else bound.kernel(x, *bound.tensors, relu=relu, **bound.options)


def _norm(layer: nn.Layer, shape: Shape, shortcut: Tensor | None) -> _Bound | None:
    tensors = (layer.weight, layer.bias, shortcut)
    channels = shape[channel_axis()]
    if not (_is_affine(tensors[:2], channels) and _is_shortcut(shortcut, shape)):
        return None
    if type(layer) is not nn.GroupNorm:
        return _batch_norm(layer, shape, tensors)
    groups, epsilon, data_format = layer_internals.group_norm_settings(layer)
    if data_format != "NCHW" or channels % groups:
        return None
    return _Bound(norm.group_norm, tensors, {"groups": groups, "epsilon": epsilon, "channels_last": is_channels_last()})


def is_map_norm(layer: nn.Layer | None) -> bool:
    return type(layer) is nn.GroupNorm or is_batch_norm(layer)


def is_batch_norm(layer: nn.Layer | None) -> bool:
    """Paddle's, or a subclass that differs only in when it `uses_batch_statistics(images, pixels)`."""
    return type(layer) is nn.BatchNorm2D or "uses_batch_statistics" in vars(type(layer))


def can_fold(convolution: nn.Layer, layer: nn.Layer | None) -> bool:
    """Whether the norm is a constant gain and bias for now."""
    if layer is None or not is_batch_norm(layer) or not layer_internals.uses_stored_statistics(layer):
        return False

    def fits() -> bool:
        return all(one is not None and one.shape == convolution.weight.shape[:1] for one in (layer.weight, layer.bias))

    learning = (layer.weight, layer.bias, convolution.bias) if tracing.is_grad_enabled() else ()
    return not needs_gradient(*learning) and packing.kept((convolution, layer), fits)


def _uses_batch_statistics(layer: nn.Layer, shape: Sequence[int]) -> bool:
    """Of a batch norm, on channels-last maps."""
    if layer_internals.uses_stored_statistics(layer):
        return False
    return type(layer) is nn.BatchNorm2D or bool(layer.uses_batch_statistics(shape[0], shape[1] * shape[2]))


def _batch_norm(layer: nn.Layer, shape: Shape, tensors: tuple[Tensor | None, ...]) -> _Bound | None:
    """Only for channels-last. For the other layout Paddle's is quicker than two copies."""
    parts = layer_internals.batch_norm_parts(layer)
    if not (is_channels_last() and _is_affine((parts.mean, parts.variance), shape[3])):
        return None
    options = {"running": (view(parts.mean), view(parts.variance)), "epsilon": parts.epsilon}
    if not _uses_batch_statistics(layer, shape):
        return _Bound(norm.fixed_batch_norm, tensors, options)
    if shape[:3] == (1, 1, 1) or not layer.training:  # Paddle passes the first through, and has a flag for the other
        return None
    return _Bound(norm.batch_norm, tensors, options | {"momentum": parts.momentum})


def is_plain_lstm(layer: nn.Layer) -> bool:
    """One layer and one direction, with biases."""
    return (
        len(layer_internals.lstm_weights(layer)) == 4 and layer.could_use_cudnn and not getattr(layer, "proj_size", 0)
    )


def lstm(layer: nn.LSTM, x: Tensor, states: Any = None) -> tuple[Tensor, tuple[Tensor, Tensor]] | None:
    weights = layer_internals.lstm_weights(layer)
    if not is_plain_lstm(layer) or x.ndim != 3 or not takes(x, *weights):
        return None
    width = layer.hidden_size
    shapes = [[4 * width, x.shape[2]], [4 * width, width], [4 * width], [4 * width]]
    state = [1, x.shape[1 if layer.time_major else 0], width]
    states = [paddle.zeros(state)] * 2 if states is None else states
    if [one.shape for one in (*weights, *states)] != [*shapes, state, state] or not takes(*states):
        return None
    packed = recurrent.lstm(x if layer.time_major else _swapped(x), *states, *weights, key=layer)
    y = elementwise.rows(packed, part=np.s_[:-1])
    states = packed[-2:-1].clone(), packed[-1:].clone()  # a view would keep all of it
    return y if layer.time_major else _swapped(y), states


def _swapped(x: Tensor) -> Tensor:
    return elementwise.transpose(x, axes=[1, 0, 2])
