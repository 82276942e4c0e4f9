"""What Paddle's layers keep private: their settings, hooks and children."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from paddle import Tensor, nn

from zoo.runtime import layout


class ConvolutionSettings(NamedTuple):
    stride: Sequence[int]
    padding: int | Sequence[int]
    dilation: Sequence[int]
    groups: int
    padding_mode: str
    data_format: str


def convolution_settings(layer: nn.Layer) -> ConvolutionSettings:
    """`padding` is as it was given, and so may also be a word or a list of pairs."""
    return ConvolutionSettings(
        layer._stride, layer._padding, layer._dilation, layer._groups, layer._padding_mode, layer._data_format
    )


def data_format(layer: nn.Layer) -> str:
    """Of a convolution, a norm or a pooling."""
    return str(vars(layer).get("_data_format") or layer.data_format)


def channels_last_forward(layer: nn.Layer) -> Callable[..., Any]:
    """The `forward` of such a layer, had it been made for NHWC. The layer stays as it is, for other threads."""
    clone = object.__new__(type(layer))
    vars(clone).update(vars(layer), _data_format="NHWC", data_format="NHWC", _channel_dim=3)
    return functools.partial(type(layer).forward, clone)


def hooks(layer: nn.Layer) -> list[Callable[..., Any]]:
    """Those that run before and after its `forward`."""
    return [*layer._forward_pre_hooks.values(), *layer._forward_post_hooks.values()]


def all_layers(model: nn.Layer) -> list[nn.Layer]:
    """`sublayers(include_self=True)` in another order, and without making their paths, which takes most of its time."""
    if not isinstance(model, nn.Layer):
        return list(model.sublayers(include_self=True))
    layers = [model]
    seen = {None, model}
    for layer in layers:
        for child in layer._sub_layers.values():
            if child not in seen:
                seen.add(child)
                layers.append(child)
    return layers


def embedding_settings(layer: nn.Layer) -> tuple[int | None, bool]:
    """Its padding id, and whether it is a plain table with a dense gradient."""
    return layer._padding_idx, not (is_sparse(layer) or rescales_rows(layer))


def is_sparse(layer: nn.Layer) -> bool:
    """Whether it is a table that asks for a sparse gradient."""
    return isinstance(layer, nn.Embedding) and bool(layer._sparse)


def rescales_rows(layer: nn.Layer) -> bool:
    """Whether a table limits its rows' norms, or scales their gradients."""
    return any(vars(layer).get(option) for option in ("_max_norm", "_scale_grad_by_freq"))


@contextmanager
def with_dense_gradients(layers: Sequence[nn.Layer]) -> Iterator[None]:
    """For tables of which `is_sparse` holds."""
    for layer in layers:
        vars(layer)["_sparse"] = False
    try:
        yield
    finally:
        for layer in layers:
            vars(layer)["_sparse"] = True


def layer_norm_settings(layer: nn.LayerNorm) -> tuple[Sequence[int], float]:
    """The shape that it normalises over, and its epsilon."""
    return layer._normalized_shape, layer._epsilon


def group_norm_settings(layer: nn.Layer) -> tuple[int, float, str]:
    """Its number of groups, its epsilon, and its data format."""
    return layer._num_groups, layer._epsilon, layer._data_format


def is_depthwise(layer: nn.Layer) -> bool:
    """Whether the layer takes Paddle's own kernel for depthwise convolutions."""
    return isinstance(layer, nn.Conv2D) and layer._op_type == "depthwise_conv2d"


@contextmanager
def depthwise_as_grouped(layers: Sequence[nn.Layer]) -> Iterator[None]:
    """These depthwise layers take the operator of any other convolution, which on a GPU is cuDNN's."""
    for layer in layers:
        vars(layer)["_op_type"] = "conv2d"
    try:
        yield
    finally:
        for layer in layers:
            vars(layer)["_op_type"] = "depthwise_conv2d"


def lstm_weights(layer: nn.Layer) -> list[Tensor]:
    """The list that the fused kernel reads, in place of the layer's attributes."""
    return list(layer._all_weights)


def set_lstm_weights(layer: nn.Layer, weights: list[Tensor]) -> None:
    vars(layer)["_all_weights"] = weights


class BatchNormParts(NamedTuple):
    mean: Tensor
    variance: Tensor
    momentum: float
    epsilon: float
    is_channels_last: bool


def batch_norm_parts(layer: nn.Layer) -> BatchNormParts:
    is_channels_last = layer._data_format[1] != "C" or layout.is_channels_last()
    return BatchNormParts(layer._mean, layer._variance, layer._momentum, layer._epsilon, is_channels_last)


def uses_stored_statistics(layer: nn.Layer) -> bool:
    """Whether a BatchNorm does so now, whatever its input."""
    setting = layer._use_global_stats
    return not layer.training if setting is None else bool(setting)


def frozen_statistics(layer: nn.Layer) -> list[Tensor]:
    """Those of a BatchNorm that was made with `use_global_stats=True`, which never changes them."""
    return [layer._mean, layer._variance] if getattr(layer, "_use_global_stats", None) else []


def freeze_statistics(layer: nn.Layer) -> None:
    vars(layer)["_use_global_stats"] = True
