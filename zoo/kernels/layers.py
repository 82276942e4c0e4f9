"""Paddle's stock layers, run on the fast paths. A user's own model gains from these as ours do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from paddle import Tensor, nn

from zoo.kernels import convolution, dense, norm, ops
from zoo.kernels.geometry import Geometry, pair
from zoo.kernels.switch import switched, takes
from zoo.runtime.patching import has_own_forward, wrapped

Path = Callable[[Any, Tensor], Tensor | None]  # None where the layer's settings or the input's shape do not suit it


def _has_bias_for(layer: Any, outputs: int) -> bool:
    """Or none. The tensors are asked and not the layer's settings, since pruning or tying replaces only them."""
    return layer.bias is None or layer.bias.shape == [outputs]


def _window(layer: Any, x: Tensor) -> dict[str, Any] | None:
    """Paddle itself reports an input of the wrong shape."""
    is_plain = layer._data_format == "NCHW" and layer._padding_mode == "zeros" and x.ndim == 4
    sides = [layer._padding] if isinstance(layer._padding, int) else list(layer._padding)
    if not is_plain or len(sides) > 2 or not all(isinstance(side, int) and side >= 0 for side in sides):
        return None
    if not takes(layer.weight, layer.bias) or layer.weight.ndim != 4 or layer.weight.shape[0] % layer._groups:
        return None
    window = {"stride": layer._stride, "padding": layer._padding, "dilation": layer._dilation}
    return {**{name: pair(value) for name, value in window.items()}, "groups": layer._groups}


def _conv2d(layer: Any, x: Tensor) -> Tensor | None:
    window = _window(layer, x)
    if window is None or min(Geometry(tuple(x.shape), tuple(layer.weight.shape), **window).output) < 1:
        return None
    outputs, width = layer.weight.shape[:2]
    if x.shape[1] != width * layer._groups or not _has_bias_for(layer, outputs):
        return None
    return convolution.conv2d(x, layer.weight, layer.bias, **window)


def _conv2d_transpose(layer: Any, x: Tensor) -> Tensor | None:
    window = _window(layer, x)
    if window is None or pair(layer.output_padding) != (0, 0) or window["padding"] != (0, 0):
        return None
    inputs, width = layer.weight.shape[:2]
    if x.shape[1] != inputs or not _has_bias_for(layer, width * layer._groups):
        return None
    return convolution.conv2d_transpose(x, layer.weight, layer.bias, **window)


def _linear(layer: Any, x: Tensor) -> Tensor | None:
    *inputs, outputs = layer.weight.shape
    suits = x.shape[-1:] == inputs and _has_bias_for(layer, outputs) and takes(layer.weight, layer.bias)
    return dense.linear(x, layer.weight, layer.bias) if suits else None


def _is_affine(layer: Any, shape: list[int]) -> bool:
    return all(tensor is not None and tensor.shape == shape and takes(tensor) for tensor in (layer.weight, layer.bias))


def _layer_norm(layer: Any, x: Tensor) -> Tensor | None:
    suits = _is_affine(layer, x.shape[-1:]) and len(layer._normalized_shape) == 1
    return norm.layer_norm(x, layer.weight, layer.bias, epsilon=layer._epsilon) if suits else None


def _group_norm(layer: Any, x: Tensor) -> Tensor | None:
    if (
        x.ndim != 4
        or layer._data_format != "NCHW"
        or x.shape[1] % layer._num_groups
        or not _is_affine(layer, x.shape[1:2])
    ):
        return None
    return norm.group_norm(x, layer.weight, layer.bias, groups=layer._num_groups, epsilon=layer._epsilon)


def _dropout(layer: Any, x: Tensor) -> Tensor | None:
    if layer.axis is not None or getattr(layer, "inplace", False) or not (layer.training and 0 < layer.p < 1):
        return None
    return ops.dropout(x, layer.p, True, upscale=layer.mode == "upscale_in_train")


# By exact type, since a subclass may compute something else.
_PATHS: dict[type, Path] = {
    nn.Conv2D: _conv2d,
    nn.Conv2DTranspose: _conv2d_transpose,
    nn.Linear: _linear,
    nn.LayerNorm: _layer_norm,
    nn.GroupNorm: _group_norm,
    nn.Dropout: _dropout,
    nn.ReLU: lambda layer, x: ops.relu(x),
}


def _call(layer: nn.Layer, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and takes(*args) and (result := _PATHS[type(layer)](layer, *args)) is not None:
        return result
    return forward(*args, **kwargs)


@contextmanager
def tuned(model: nn.Layer, enabled: bool = True, *, single_pass: bool = False) -> Iterator[None]:
    """Inside the block, the model's stock layers and all of `ops` take the fast paths of the device.

    `single_pass` saves a little time. It promises one plain `backward`: no gradient hook, no `retain_graph` and no
    `paddle.grad`.
    """
    layers = model.sublayers(include_self=True) if enabled else []
    stock = [layer for layer in layers if type(layer) in _PATHS and not has_own_forward(layer)]
    with switched(enabled, single_pass), wrapped(stock, _call):
        yield
