"""Paddle's stock layers, run on the fast paths. A user's own model gains from these as ours do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from paddle import Tensor, nn

from zoo.kernels import convolution, dense, norm, ops
from zoo.kernels.geometry import Geometry, pair
from zoo.kernels.switch import for_card, switched, takes
from zoo.runtime import accelerator, compat
from zoo.runtime.patching import has_own_forward, wrapped

# It gives None where the layer's settings or the input's shape do not suit it.
_FastPath = Callable[[Any, Tensor], Tensor | None]


def _has_bias_for(layer: nn.Conv2D | nn.Conv2DTranspose | nn.Linear, outputs: int) -> bool:
    """Or none. The tensors are asked and not the layer's settings, since pruning or tying replaces only them."""
    return layer.bias is None or layer.bias.shape == [outputs]


def _window(layer: nn.Conv2D | nn.Conv2DTranspose, x: Tensor) -> dict[str, Any] | None:
    """Paddle itself reports an input of the wrong shape."""
    settings = compat.convolution_settings(layer)
    is_plain = settings.data_format == "NCHW" and settings.padding_mode == "zeros" and x.ndim == 4
    sides = [settings.padding] if isinstance(settings.padding, int) else list(settings.padding)
    if not is_plain or len(sides) > 2 or not all(isinstance(side, int) and side >= 0 for side in sides):
        return None
    if not takes(layer.weight, layer.bias) or layer.weight.ndim != 4 or layer.weight.shape[0] % settings.groups:
        return None
    return {
        "stride": pair(settings.stride),
        "padding": pair(settings.padding),
        "dilation": pair(settings.dilation),
        "groups": settings.groups,
    }


def _conv2d(layer: nn.Conv2D, x: Tensor) -> Tensor | None:
    window = _window(layer, x)
    if window is None or min(Geometry(tuple(x.shape), tuple(layer.weight.shape), **window).output) < 1:
        return None
    outputs, width = layer.weight.shape[:2]
    if x.shape[1] != width * window["groups"] or not _has_bias_for(layer, outputs):
        return None
    return convolution.conv2d(x, layer.weight, layer.bias, **window)


def _conv2d_transpose(layer: nn.Conv2DTranspose, x: Tensor) -> Tensor | None:
    window = _window(layer, x)
    if window is None or layer.output_padding not in (0, (0, 0), [0, 0]) or window["padding"] != (0, 0):
        return None
    inputs, width = layer.weight.shape[:2]
    if x.shape[1] != inputs or not _has_bias_for(layer, width * window["groups"]):
        return None
    return convolution.conv2d_transpose(x, layer.weight, layer.bias, **window)


def _linear(layer: nn.Linear, x: Tensor) -> Tensor | None:
    *inputs, outputs = layer.weight.shape
    suits = x.shape[-1:] == inputs and _has_bias_for(layer, outputs) and takes(layer.weight, layer.bias)
    return dense.linear(x, layer.weight, layer.bias) if suits else None


def _is_affine(layer: nn.LayerNorm | nn.GroupNorm, shape: list[int]) -> bool:
    return all(tensor is not None and tensor.shape == shape and takes(tensor) for tensor in (layer.weight, layer.bias))


def _layer_norm(layer: nn.LayerNorm, x: Tensor) -> Tensor | None:
    shape, epsilon = compat.layer_norm_settings(layer)
    suits = _is_affine(layer, x.shape[-1:]) and len(shape) == 1
    return norm.layer_norm(x, layer.weight, layer.bias, epsilon=epsilon) if suits else None


def _group_norm(layer: nn.GroupNorm, x: Tensor) -> Tensor | None:
    groups, epsilon, data_format = compat.group_norm_settings(layer)
    if x.ndim != 4 or data_format != "NCHW" or x.shape[1] % groups or not _is_affine(layer, x.shape[1:2]):
        return None
    return norm.group_norm(x, layer.weight, layer.bias, groups=groups, epsilon=epsilon)


def _dropout(layer: nn.Dropout, x: Tensor) -> Tensor | None:
    if layer.axis is not None or getattr(layer, "inplace", False) or not (layer.training and 0 < layer.p < 1):
        return None
    return ops.dropout(x, layer.p, True, upscale=layer.mode == "upscale_in_train")


# By exact type, since a subclass may compute something else.
_PATHS: dict[type, _FastPath] = {
    nn.Conv2D: _conv2d,
    nn.Conv2DTranspose: _conv2d_transpose,
    nn.Linear: _linear,
    nn.LayerNorm: _layer_norm,
    nn.GroupNorm: _group_norm,
    nn.Dropout: _dropout,
    nn.ReLU: lambda layer, x: ops.relu(x),
}


def _call(layer: nn.Layer, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and takes(*args):
        result = _PATHS[type(layer)](layer, *args)
        if result is not None:
            return result
    return forward(*args, **kwargs)


@contextmanager
def tuned(model: nn.Layer, enabled: bool = True, *, single_pass: bool = False) -> Iterator[None]:
    """Inside the block, the model's stock layers and all of `ops` take the fast paths of the device.

    `single_pass` saves a little time. It promises one plain `backward`: no gradient hook, no `retain_graph` and no
    `paddle.grad`.
    """
    on_card = accelerator.in_use()  # whose stock layers are as fast as they get
    layers = model.sublayers(include_self=True) if enabled and not on_card else []
    stock = [layer for layer in layers if type(layer) in _PATHS and not has_own_forward(layer)]
    with switched(enabled, single_pass), for_card(on_card), wrapped(stock, _call):
        yield
