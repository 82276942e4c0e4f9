"""Layers that the image models share."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Constant, Normal


class BatchNorm(nn.BatchNorm2D):
    """Paddle's, except with a single value per channel, which Paddle would pass through unnormalised.

    One value has no statistics of its own, so it is normalised with the running ones.
    """

    def __init__(self, channels: int, epsilon: float = 1e-5, scale: float = 1.0) -> None:
        super().__init__(channels, epsilon=epsilon, weight_attr=paddle.ParamAttr(initializer=Constant(scale)))

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> the same"""
        if self.training and x.shape[0] == x.shape[2] == x.shape[3] == 1:
            gain = self.weight * paddle.rsqrt(self._variance + self._epsilon)
            shift = self.bias - self._mean * gain
            return (x.astype(gain.dtype) * gain.reshape([1, -1, 1, 1]) + shift.reshape([1, -1, 1, 1])).astype(x.dtype)
        return F.batch_norm(
            x, self._mean, self._variance, self.weight, self.bias, self.training, self._momentum, self._epsilon
        )


def conv(
    in_channels: int, out_channels: int, kernel: int, stride: int = 1, groups: int = 1, bias: bool = False
) -> nn.Conv2D:
    """Padded to keep the size, and He-initialised by fan-out as in torchvision."""
    std = (2 / (out_channels * kernel * kernel)) ** 0.5
    return nn.Conv2D(
        in_channels,
        out_channels,
        kernel,
        stride,
        padding=kernel // 2,
        groups=groups,
        weight_attr=paddle.ParamAttr(initializer=Normal(std=std)),
        bias_attr=None if bias else False,
    )


def normalise(images: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """[N, H, W, 3] uint8 -> [N, 3, H, W] float32. Images travel as bytes, a quarter of the size."""
    planes = paddle.unbind(images.astype("float32"), axis=3)
    return paddle.stack([paddle.scale(x, 1 / (255 * s), -m / s) for x, m, s in zip(planes, mean, std, strict=True)], 1)
