"""Synchronised BatchNorm: the statistics are those of the samples on all ranks.

Each layer all-reduces two sums for each channel in the forward pass, and two in the backward pass. All these messages
have one length. So a rank that has no samples, has run out of memory or has finished its micro-batches can answer with
zeros, without knowing where the others are, until no rank sends anything else.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from zoo.distributed.channel import Channel
from zoo.errors import ConfigError
from zoo.kernels.passes import pass_on, running_pass
from zoo.runtime import accelerator, compat, layer_internals
from zoo.runtime.sync_batch_norm import SyncBatchNorm

# A message starts with 1, the number of its layer and pass, and that number's square. From their sums every rank can
# tell how many ranks are at work, and whether they are all at the same place.
_HEADER = 3
_MAX_VIEWS = 32


class BatchNormGroup:
    def __init__(self, channel: Channel, layers: Sequence[SyncBatchNorm]) -> None:
        self._channel = channel
        self._numbers = {layer: 2 * position for position, layer in enumerate(layers)}
        # A sum of squares needs twice the digits. Not every other device can all-reduce doubles.
        self._dtype = paddle.float64 if accelerator.kind() in ("cpu", "gpu") else paddle.float32
        numbers = np.arange(2 * len(layers), dtype=np.float32)
        self._headers = paddle.to_tensor(np.stack([numbers**0, numbers, numbers**2], 1).ravel()).astype(self._dtype)
        widest = max(layer_internals.batch_norm_parts(layer).mean.shape[0] for layer in layers)
        self._zeros = paddle.zeros([_HEADER + 1 + 2 * widest], self._dtype)
        self._received: list[Tensor] = []  # headers

    def normalise(self, layer: SyncBatchNorm, x: Tensor) -> Tensor:
        parts = layer_internals.batch_norm_parts(layer)
        with paddle.no_grad(), paddle.amp.auto_cast(False):
            mean, variance, share = self._statistics(layer, x)
            for running, now in ((parts.mean, mean), (parts.variance, variance)):
                paddle.assign(running.lerp(now, 1 - parts.momentum), running)
        scale = layer.weight
        shift = layer.bias
        if paddle.is_grad_enabled() and not x.stop_gradient:
            correction = partial(self._correction, layer, mean, variance, share)
            x, scale, shift = _ThroughStatistics.apply(correction, x, scale, shift)
        return layer.normalise(x, mean, variance, scale, shift)

    def drain(self) -> None:
        """After this rank's last pass: answers the others until theirs are over too."""
        while True:
            header, _ = self._all_reduce(self._zeros.clone())
            num_working, *_ = self._channel.read(header)
            if not num_working:
                return

    def check(self) -> None:
        """After `drain`. Every rank has had the same headers, and so comes to the same conclusion."""
        headers = np.reshape(self._channel.read(paddle.concat(self._received)), (-1, _HEADER))
        self._received = []
        counts, sums, squares = headers.T
        if (counts * squares != sums**2).any():
            raise ConfigError(
                "The ranks ran their synchronised BatchNorm layers in different orders. Call every such layer for "
                "every micro-batch, whatever its data, or use plain BatchNorm."
            )

    def _all_reduce(self, message: Tensor) -> tuple[Tensor, Tensor]:
        """The summed header, and what follows it."""
        if len(self._received) > _MAX_VIEWS:  # each keeps a whole message alive
            self._received = [paddle.concat(self._received)]
        self._channel.all_reduce(message)
        self._channel.join()
        self._received.append(compat.piece_view(message, 0, [_HEADER]))
        return self._received[-1], compat.piece_view(message, _HEADER, [message.shape[0] - _HEADER])

    def _sum_over_ranks(self, number: int, vectors: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """How many ranks took part, and the sum of each vector."""
        sizes = [vector.shape[0] for vector in vectors]
        pieces = [compat.piece_view(self._headers, number * _HEADER, [_HEADER]), *vectors]
        if room := self._zeros.shape[0] - _HEADER - sum(sizes):
            pieces.append(compat.piece_view(self._zeros, 0, [room]))
        header, body = self._all_reduce(paddle.concat(pieces))
        sums = [compat.piece_view(body, sum(sizes[:position]), [size]) for position, size in enumerate(sizes)]
        return compat.piece_view(header, 0, [1]), sums

    def _statistics(self, layer: SyncBatchNorm, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean, the variance, and one value's share in them."""
        parts = layer_internals.batch_norm_parts(layer)
        dtype = parts.mean.dtype
        own_mean, own_variance = (one.astype(self._dtype) for one in _moments(x.detach(), parts))
        own_count = math.prod(x.shape) // own_mean.shape[0]
        own_sums = [own_mean * own_count, (own_variance + own_mean.square()) * own_count]
        own_sums.append(paddle.full([1], own_count, self._dtype))
        num_ranks, (total, squares, count) = self._sum_over_ranks(self._numbers[layer], own_sums)
        mean = total / count
        variance = (squares / count - mean.square()).clip(min=0).astype(dtype)
        mean = mean.astype(dtype)
        share = count.reciprocal().astype(dtype)
        if not layer.lacks_statistics(x):
            return mean, variance, share
        has_other_ranks = (num_ranks > 1).astype(dtype)
        return (
            parts.mean.lerp(mean, has_other_ranks),
            parts.variance.lerp(variance, has_other_ranks),
            share * has_other_ranks,
        )

    def _correction(
        self,
        layer: SyncBatchNorm,
        mean: Tensor,
        variance: Tensor,
        share: Tensor,
        x: Tensor,
        scale_gradient: Tensor,
        shift_gradient: Tensor,
    ) -> Tensor:
        """The part of x's gradient that passes through the mean and the variance. It is linear in the normalised x."""
        own_sums = [gradient.astype(self._dtype) for gradient in (scale_gradient, shift_gradient)]
        _, sums = self._sum_over_ranks(self._numbers[layer] + 1, own_sums)
        factor = -share * layer.weight * paddle.rsqrt(variance + layer_internals.batch_norm_parts(layer).epsilon)
        slope, offset = (factor * one.astype(factor.dtype) for one in sums)
        return layer.normalise(x, mean, variance, slope, offset)


def _moments(x: Tensor, parts: layer_internals.BatchNormParts) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance. The variance is taken around the mean, so that no digits cancel."""
    channels = parts.mean.shape[0]
    if parts.is_channels_last:
        maps = x.reshape([x.shape[0], -1, channels])
        axis = 1
    else:
        maps = x.reshape([x.shape[0], channels, -1])
        axis = 2
    maps = maps.astype(parts.mean.dtype)
    mean = maps.mean(axis, keepdim=True).mean(0, keepdim=True)
    deviations = maps - mean
    del maps
    return compat.flat_view(mean), deviations.multiply_(deviations).mean(axis).mean(0)


class _ThroughStatistics(paddle.autograd.PyLayer):
    """Hands its tensors on to a BatchNorm with fixed statistics, and completes the gradient that comes back for x.

    The two sums that this needs are the gradients of the scale and the shift, which Paddle's kernel has just computed.
    """

    @staticmethod
    def forward(ctx: Any, correction: Callable[..., Tensor], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.correction = correction
        ctx.x = tensors[0].detach()
        ctx.constant = [tensor.stop_gradient for tensor in tensors]
        return tuple(map(compat.reshape_to_same, tensors))  # the tensors themselves would count as changed in place

    @staticmethod
    def backward(ctx: Any, x_gradient: Tensor, *gradients: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        try:
            if any(running_pass()):  # a PyLayer crashes in a second pass
                raise ConfigError(
                    "Synchronised BatchNorm does not work with paddle.grad or retain_graph=True, which this model or "
                    "its loss uses; use plain BatchNorm."
                )
            x = vars(ctx).pop("x")
            with paddle.no_grad():
                completed = ctx.correction(x, *gradients).add_(x_gradient)
        except BaseException as error:
            pass_on(error)
            raise
        pairs = zip((completed, *gradients), ctx.constant, strict=True)
        return tuple(None if constant else gradient for gradient, constant in pairs)
