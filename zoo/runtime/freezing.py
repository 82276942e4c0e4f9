"""Freezing a model's parameters, and its BatchNorm layers' statistics, by patterns for their paths."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle
from paddle import Tensor, nn

from zoo.errors import ConfigError
from zoo.runtime import layer_internals
from zoo.runtime.patterns import matching

_RECURRENT = (nn.LSTM, nn.GRU, nn.SimpleRNN)
_INSTANCE_NORMS = (nn.InstanceNorm1D, nn.InstanceNorm2D, nn.InstanceNorm3D)


def batch_norms(model: nn.Layer) -> dict[str, nn.Layer]:
    """By the path of their running mean. Paddle's kinds of BatchNorm have no common base."""
    return {
        f"{path}._mean".removeprefix("."): layer
        for path, layer in model.named_sublayers(include_self=True)
        if {"_mean", "_variance"} <= dict(layer.named_parameters(include_sublayers=False)).keys()
    }


def freeze(model: nn.Layer, patterns: Sequence[str], statistics_patterns: Sequence[str]) -> None:
    """A frozen parameter asks for no gradient, so Paddle records nothing before the first trainable one."""
    if not (patterns or statistics_patterns):
        return
    parameters = dict(model.named_parameters())
    norms = batch_norms(model)
    frozen = matching(patterns, parameters, "train.freeze")
    chosen = matching(statistics_patterns, norms, "train.freeze_statistics", "BatchNorm layer's statistics")
    for path in frozen:
        parameters[path].stop_gradient = True
    if frozen and all(parameter.stop_gradient for parameter in parameters.values()):
        raise ConfigError(
            "train.freeze leaves no parameter to train; narrow its patterns, so that at least the head is trained."
        )
    for path, layer in norms.items():
        prefix = path.removesuffix("_mean")
        if path in chosen or path in frozen or {f"{prefix}weight", f"{prefix}bias"} <= frozen:
            layer_internals.freeze_statistics(layer)
            _around_calls(layer, _leave_training_mode)
    if frozen:
        _complete_gradients(model)


def _complete_gradients(model: nn.Layer) -> None:
    """Some of Paddle's kernels cannot leave a gradient out. They get stand-ins, whose gradients are dropped."""
    for layer in model.sublayers(include_self=True):
        if isinstance(layer, _RECURRENT) and layer.could_use_cudnn:
            _complete_recurrent_gradients(layer)
        elif isinstance(layer, _INSTANCE_NORMS) and layer.scale is not None:
            _complete_norm_gradients(layer, ("scale", "bias"))
        if isinstance(layer, (*_INSTANCE_NORMS, nn.GroupNorm)):
            _complete_input_gradient(layer)
    for layer in batch_norms(model).values():
        if layer.weight is not None and layer.bias is not None:
            _complete_norm_gradients(layer, ("weight", "bias"))


def _around_calls(layer: nn.Layer, before: Callable[..., Any], after: Callable[..., Any] | None = None) -> None:
    layer.register_forward_pre_hook(paddle.jit.not_to_static(before))
    if after is not None:
        layer.register_forward_post_hook(paddle.jit.not_to_static(after))


def _leave_training_mode(layer: nn.Layer, _: Any) -> None:
    """Before every call, since `model.train()` reaches all layers. `eval()` would also switch Paddle's tracer."""
    layer.training = False


def all_or_no_gradients(tensors: Sequence[Tensor]) -> list[Tensor]:
    """For a kernel that computes the gradients of all of these or of none: a frozen one gets a stand-in."""
    trainable = next((tensor for tensor in tensors if not tensor.stop_gradient), None)
    if trainable is None:
        return list(tensors)
    return [_stand_in(tensor, trainable) if tensor.stop_gradient else tensor for tensor in tensors]


def _stand_in(tensor: Tensor, trainable: Tensor) -> Tensor:
    if not paddle.in_dynamic_mode():  # a graph has only the gradients that lead to something trainable
        return paddle.add(tensor, paddle.cast(paddle.sum(paddle.scale(trainable, 0.0)), tensor.dtype))
    tensor = tensor.detach()
    tensor.stop_gradient = False
    return tensor


def _complete_norm_gradients(layer: nn.Layer, names: Sequence[str]) -> None:
    """BatchNorm fails if only one of its parameters is trained. InstanceNorm then gives it no gradient."""
    parameters = [getattr(layer, name) for name in names]
    if len({parameter.stop_gradient for parameter in parameters}) == 1:
        return

    def before(layer: nn.Layer, _: Any) -> None:
        vars(layer).update(zip(names, all_or_no_gradients(parameters), strict=True))

    def after(layer: nn.Layer, *_: Any) -> None:
        for name in names:
            vars(layer).pop(name)

    _around_calls(layer, before, after)


def _complete_input_gradient(layer: nn.Layer) -> None:
    """InstanceNorm, and GroupNorm in Paddle 2.6, fail if they are trained and all layers before them are frozen."""
    trainable = [parameter for parameter in layer.parameters() if not parameter.stop_gradient]

    def before(_: nn.Layer, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(all_or_no_gradients([*inputs, *trainable])[: len(inputs)])

    if trainable:
        _around_calls(layer, before)


def _complete_recurrent_gradients(layer: nn.Layer) -> None:
    """The kernel's backward pass writes a gradient for every weight."""
    weights = layer_internals.lstm_weights(layer)
    if not any(weight.stop_gradient for weight in weights):
        return

    def before(layer: nn.Layer, inputs: Any) -> None:
        given = [one for one in paddle.utils.flatten(inputs) if hasattr(one, "stop_gradient") and not one.stop_gradient]
        layer_internals.set_lstm_weights(layer, all_or_no_gradients([*weights, *given])[: len(weights)])

    def after(layer: nn.Layer, *_: Any) -> None:
        layer_internals.set_lstm_weights(layer, weights)

    _around_calls(layer, before, after)
