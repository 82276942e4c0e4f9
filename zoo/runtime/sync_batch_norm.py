"""The synchronised BatchNorm layer. The trainer tells it how to reach the other ranks.

Paddle's own has no CPU kernel, weighs the ranks equally whatever their rows, and on Paddle 3 communicates only if its
device has been given a communication context.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from typing import Literal

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from zoo.errors import ConfigError
from zoo.runtime import layer_internals
from zoo.runtime.context import set_to
from zoo.runtime.freezing import all_or_no_gradients

Normalise = Callable[["SyncBatchNorm", Tensor], Tensor]
_OVER_RANKS: ContextVar[Normalise | None] = ContextVar("synchronised BatchNorm", default=None)


class SyncBatchNorm(nn.SyncBatchNorm):
    """Outside `synchronised`, as in evaluation or a memory trace, it is a plain BatchNorm."""

    weight: Tensor
    bias: Tensor
    supports_channels_last = True
    cross_image = False  # its input describes whole images, so one image has no statistics of its own

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, ...] or, with channels last, [N, ..., C] -> the same"""
        over_ranks = _OVER_RANKS.get()
        if over_ranks is None or not self.training:
            parts = layer_internals.batch_norm_parts(self)
            training = self.training and not self.lacks_statistics(x)
            return self.normalise(x, parts.mean, parts.variance, self.weight, self.bias, training)
        if not paddle.in_dynamic_mode():
            raise ConfigError(
                "Synchronised BatchNorm cannot be part of a static graph; "
                "train without to_static, or use plain BatchNorm."
            )
        return over_ranks(self, x)

    def lacks_statistics(self, x: Tensor) -> bool:
        """Whether `x` is too small for batch statistics, so that the running statistics must be used."""
        sides = x.shape[1:-1] if layer_internals.batch_norm_parts(self).is_channels_last else x.shape[2:]
        return x.shape[0] == 1 and (self.cross_image or math.prod(sides) == 1)

    def normalise(
        self, x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor, shift: Tensor, training: bool = False
    ) -> Tensor:
        """By Paddle's plain kernel."""
        parts = layer_internals.batch_norm_parts(self)
        if paddle.in_dynamic_mode():
            scale, shift = all_or_no_gradients([scale, shift])
        layout: Literal["NHWC", "NCHW"] = "NHWC" if parts.is_channels_last else "NCHW"
        return F.batch_norm(x, mean, variance, scale, shift, training, parts.momentum, parts.epsilon, layout)


def synchronised(over_ranks: Normalise) -> AbstractContextManager[None]:
    return set_to(_OVER_RANKS, over_ranks)


@cache
def _on_our_base(kind: type) -> type:
    """A subclass keeps its own code, and its `super().forward` becomes ours."""
    if kind is nn.SyncBatchNorm:
        return SyncBatchNorm
    return type(kind.__name__, (kind, SyncBatchNorm), {"__module__": kind.__module__})


def replace_sync_batch_norm(model: nn.Layer) -> nn.Layer:
    """Turns each `nn.SyncBatchNorm` of the model into ours, in place. Its tensors and their paths stay."""
    for layer in model.sublayers(include_self=True):
        if isinstance(layer, nn.SyncBatchNorm) and not isinstance(layer, SyncBatchNorm):
            kind: type = type(layer)
            object.__setattr__(layer, "__class__", _on_our_base(kind))
    return model
