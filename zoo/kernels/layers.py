"""Runs Paddle's standard layers, in any model, on the optimised kernels and in the current layout."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import paddle
from paddle import Tensor, nn

from zoo.errors import SetupError
from zoo.kernels import ops, packing, paths, tracing
from zoo.kernels.switch import for_gpu, is_on, switched, takes
from zoo.runtime import accelerator, layer_internals, layout
from zoo.runtime.patching import has_own_forward, wrapped

_LSTM_OWN = 5  # its gates and its cells, in sizes of its output
_LSTM_TEMPORARY = 4  # the gates' gradients


def _dropout(layer: nn.Dropout, x: Tensor) -> Tensor | None:
    if layer.axis is not None or getattr(layer, "inplace", False) or not (takes(x) or tracing.is_for_kernels()):
        return None
    return ops.dropout(x, layer.p, layer.training, upscale=layer.mode == "upscale_in_train")


# By exact type, since a subclass may compute something else.
_PATHS: dict[type, Callable[..., Any]] = {
    nn.Conv2D: paths.conv2d,
    nn.Conv2DTranspose: paths.conv2d_transpose,
    nn.Linear: paths.linear,
    nn.Embedding: paths.embedding,
    nn.LayerNorm: paths.layer_norm,
    nn.GroupNorm: paths.map_norm,
    nn.LSTM: paths.lstm,
    nn.Dropout: _dropout,
    nn.ReLU: lambda layer, x: ops.relu(x),
}
# These are told the layout. For the others it does not matter.
_FOR_MAPS = (
    nn.Conv2D,
    nn.Conv2DTranspose,
    nn.BatchNorm2D,
    nn.GroupNorm,
    nn.AvgPool2D,
    nn.MaxPool2D,
    nn.AdaptiveAvgPool2D,
)
_FOR_ANY_LAYOUT = (nn.Linear, nn.ReLU, nn.Identity, nn.Sequential, nn.LayerList, nn.LayerDict)


def declares_channels_last(kind: type) -> bool:
    """Its own class must say so, since a subclass may compute something else."""
    return bool(vars(kind).get("supports_channels_last"))


def supports_channels_last(layers: Sequence[nn.Layer]) -> bool:
    """`layers` are a model and all that it holds. A user's hook or `forward` would expect [N, C, H, W]."""
    return declares_channels_last(type(layers[0])) and all(map(_follows_layout, layers))


def _follows_layout(layer: nn.Layer) -> bool:
    kind = type(layer)
    if kind is nn.Dropout:
        is_known = layer.axis is None
    elif kind in _FOR_MAPS:
        is_known = layer_internals.data_format(layer) == "NCHW"
    else:
        is_known = kind in _FOR_ANY_LAYOUT or declares_channels_last(kind)
    has_foreign_hook = any(
        not str(getattr(hook, "__module__", "")).startswith("zoo.") for hook in layer_internals.hooks(layer)
    )
    return is_known and not has_foreign_hook and not has_own_forward(layer)


def _call(layer: nn.Layer, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    kind = type(layer)
    path = _PATHS.get(kind) or (paths.map_norm if paths.is_batch_norm(layer) else None)
    has_input = bool(args) and len(args) <= (2 if kind is nn.LSTM else 1) and not kwargs
    is_usual = path is not None and has_input and (is_on() or tracing.is_for_kernels()) and paddle.is_tensor(args[0])
    if path and is_usual and (result := path(layer, *args)) is not None:
        return result
    mark = tracing.start()
    if layout.is_channels_last() and kind in _FOR_MAPS:
        forward = layer_internals.channels_last_forward(layer)
    result = forward(*args, **kwargs)
    if mark is not None and is_usual:
        _trace(layer, mark, args[0], result)
    return result


def _trace(layer: nn.Layer, mark: Any, x: Tensor, result: Any) -> None:
    kind = type(layer)
    if kind is nn.LSTM:
        own = _LSTM_OWN + tracing.is_grad_enabled()  # a backward pass also needs the outputs, of which it gives a copy
        if paths.is_plain_lstm(layer):
            tracing.as_kernel(mark, result[0], [x, *layer_internals.lstm_weights(layer)], own, _LSTM_TEMPORARY)
    elif kind is not nn.Dropout and (kind not in (nn.Conv2D, nn.Conv2DTranspose) or paths.window_of(layer)):
        tracing.as_kernel(mark, result, [x, layer.weight])


@contextmanager
def applied(layers: Sequence[nn.Layer], on_cpu: bool, channels_last: bool) -> Iterator[None]:
    """`on_cpu` wraps those of the layers that have a kernel, and `channels_last` those that need to be told."""

    def choose() -> list[nn.Layer]:
        kinds = {*(_PATHS if on_cpu else ()), *(_FOR_MAPS if channels_last else ())}
        if on_cpu and channels_last:
            kinds |= {type(layer) for layer in layers if paths.is_batch_norm(layer)}
        return [layer for layer in layers if type(layer) in kinds and not has_own_forward(layer)]

    stock = packing.kept((*layers[:1], "wrapped", on_cpu, channels_last), choose)
    with layout.channels_last(channels_last), wrapped(stock, _call):
        yield


@contextmanager
def tuned_layers(
    layers: Sequence[nn.Layer],
    enabled: bool,
    single_pass: bool,
    channels_last: bool,
    packed: packing.PackedWeights | None,
) -> Iterator[None]:
    """`tuned`, for a caller that has the model's layers, and has checked them."""
    on_gpu = accelerator.in_use()  # whose stock layers are as fast as they get
    in_layout = applied(layers, enabled and not on_gpu, channels_last)
    with switched(enabled, single_pass), for_gpu(on_gpu), packing.keeping(packed), in_layout:
        yield


@contextmanager
def tuned(
    model: nn.Layer,
    enabled: bool = True,
    *,
    single_pass: bool = False,
    channels_last: bool = False,
    packed: packing.PackedWeights | None = None,
) -> Iterator[None]:
    """Inside the block, the model's stock layers and all of `ops` use the device's optimised kernels.

    `single_pass` saves a little time. It promises one plain `backward`: no gradient hook, no `retain_graph` and no
    `paddle.grad`. With `channels_last`, the model takes and gives maps as [N, H, W, C].
    In the dict `packed`, the kernels keep what they derive from the weights. Empty it when a weight changes.
    """
    layers = layer_internals.all_layers(model) if enabled or channels_last else []
    if channels_last and not supports_channels_last(layers):
        raise SetupError(
            f"{type(model).__name__} has a hook, or a layer whose class does not set supports_channels_last = True; "
            "call tuned() without channels_last."
        )
    with tuned_layers(layers, enabled, single_pass, channels_last, packed):
        yield
