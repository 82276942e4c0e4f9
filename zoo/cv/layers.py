"""Layers that the image models share. Shapes are given as [N, C, H, W], but each follows the layout in use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Constant, Normal, Uniform

from zoo.kernels import elementwise, fusion, layout, tracing
from zoo.kernels.switch import takes
from zoo.module import Module, fan_in_uniform
from zoo.runtime.sync_batch_norm import SyncBatchNorm


class BatchNorm(nn.BatchNorm2D, Module):
    """Paddle's, except with a single value per channel, which Paddle would pass through unnormalised.

    One value has no statistics of its own, so it is normalised with the running ones.
    """

    weight: Tensor
    bias: Tensor
    supports_channels_last = True
    _is_frozen = False

    def __init__(self, channels: int, epsilon: float = 1e-5, scale: float = 1.0, momentum: float = 0.9) -> None:
        weight = paddle.ParamAttr(initializer=Constant(scale))
        super().__init__(
            channels, momentum=momentum, epsilon=epsilon, weight_attr=weight, use_global_stats=self._is_frozen or None
        )

    def uses_batch_statistics(self, images: int, pixels: int) -> bool:
        return self.training and images * pixels != 1

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> the same"""
        if self.training and x.shape[0] == layout.sides(x)[0] == layout.sides(x)[1] == 1:
            gain = self.weight * paddle.rsqrt(self._variance + self._epsilon)
            shift = self.bias - self._mean * gain
            shape = layout.shape(1, -1, (1, 1))
            return (x.astype(gain.dtype) * gain.reshape(shape) + shift.reshape(shape)).astype(x.dtype)
        return self._normalised(x, self.training)

    def _normalised(self, x: Tensor, training: bool) -> Tensor:
        tensors = (self._mean, self._variance, self.weight, self.bias)
        return F.batch_norm(x, *tensors, training, self._momentum, self._epsilon, layout.data_format())


class FrozenBatchNorm(BatchNorm):
    """Always normalises with the stored statistics, and never changes them. Scale and shift are still trained."""

    supports_channels_last = True
    _is_frozen = True

    def uses_batch_statistics(self, images: int, pixels: int) -> bool:
        return False

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> the same"""
        return self._normalised(x, False)


class CrossImageBatchNorm(BatchNorm):
    """For inputs that describe the whole image. One image alone is normalised with the running statistics.

    Its own mean would cancel whatever is the same all over the image, and with it that part's gradient.
    """

    supports_channels_last = True

    def uses_batch_statistics(self, images: int, pixels: int) -> bool:
        return self.training and images > 1

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> the same"""
        return self._normalised(x, self.training and x.shape[0] > 1)


@dataclass(frozen=True)
class Norm:
    """Makes a network's normalisation layers. The kinds other than `group` hold the same tensors."""

    kind: Literal["batch", "sync", "frozen", "group"] = "batch"
    epsilon: float = 1e-5
    momentum: float = 0.9  # the old value's share in the running statistics
    max_groups: int = 32
    cross_image: bool = False  # for `batch` and `sync`: see `CrossImageBatchNorm`

    def __call__(self, channels: int, scale: float = 1.0) -> nn.Layer:
        weight = paddle.ParamAttr(initializer=Constant(scale))
        if self.kind == "group":
            groups = max(count for count in range(1, self.max_groups + 1) if channels % count == 0)
            return nn.GroupNorm(groups, channels, self.epsilon, weight_attr=weight)
        if self.kind == "sync":
            synchronised = SyncBatchNorm(channels, self.momentum, self.epsilon, weight_attr=weight)
            synchronised.cross_image = self.cross_image
            return synchronised
        if self.kind == "frozen":
            return FrozenBatchNorm(channels, self.epsilon, scale, self.momentum)
        layer = CrossImageBatchNorm if self.cross_image else BatchNorm
        return layer(channels, self.epsilon, scale, self.momentum)


BATCH_NORM = Norm()


def on_several_ranks() -> bool:
    return paddle.distributed.get_world_size() > 1


def freeze(layer: nn.Layer) -> None:
    for parameter in layer.parameters():
        parameter.stop_gradient = True


def linear(in_features: int, out_features: int) -> nn.Linear:
    """With PyTorch's default initialiser for its weights."""
    return nn.Linear(in_features, out_features, weight_attr=fan_in_uniform(in_features))


def xavier(fan_in: int) -> paddle.ParamAttr:
    """Caffe2's, which detectron2 uses: uniform, by fan-in alone."""
    bound = (3 / fan_in) ** 0.5
    return paddle.ParamAttr(initializer=Uniform(-bound, bound))


def paddle_std(in_channels: int, kernel: int) -> float:
    """Of Paddle's default initialiser: He's by fan-in, which counts all input channels even if there are groups."""
    return float((2 / (in_channels * kernel * kernel)) ** 0.5)


def conv(
    in_channels: int,
    out_channels: int,
    kernel: int,
    stride: int = 1,
    groups: int = 1,
    bias: bool = False,
    dilation: int = 1,
    std: float | None = None,
) -> nn.Conv2D:
    """Padded to keep the size, and unless `std` is given, He-initialised by fan-out as in torchvision."""
    return nn.Conv2D(
        in_channels,
        out_channels,
        kernel,
        stride,
        padding=kernel // 2 * dilation,
        dilation=dilation,
        groups=groups,
        weight_attr=paddle.ParamAttr(initializer=Normal(std=std or (2 / (out_channels * kernel * kernel)) ** 0.5)),
        bias_attr=None if bias else False,
    )


class ConvNorm(Module):
    """A convolution, a normalisation and, unless `relu` is false, a ReLU."""

    supports_channels_last = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int,
        norm: Norm,
        stride: int = 1,
        relu: bool = True,
        bias: bool = False,
        paddle_init: bool = False,
    ) -> None:
        super().__init__()
        std = paddle_std(in_channels, kernel) if paddle_init else None
        self.conv = conv(in_channels, out_channels, kernel, stride, bias=bias, std=std)
        self.bn = norm(out_channels)
        self._relu = relu

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> [N, C', H / stride, W / stride]"""
        return fusion.conv_norm(self.conv, self.bn, x, relu=self._relu)


class SeparableConv(Module):
    """A depthwise 3x3 and a pointwise convolution, each normalised. `relus` says which of them a ReLU follows."""

    supports_channels_last = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        norm: Norm,
        stride: int = 1,
        dilation: int = 1,
        relus: tuple[bool, bool] = (True, True),
        bias: bool = False,
        paddle_init: bool = False,
    ) -> None:
        super().__init__()
        # Each depthwise kernel has nine inputs and nine outputs, however many channels there are.
        depthwise_std = paddle_std(in_channels, 3) if paddle_init else 1 / 3
        self.conv_dw = conv(in_channels, in_channels, 3, stride, in_channels, bias, dilation, depthwise_std)
        self.bn_dw = norm(in_channels)
        pointwise_std = paddle_std(in_channels, 1) if paddle_init else None
        self.conv_pw = conv(in_channels, out_channels, 1, bias=bias, std=pointwise_std)
        self.bn_pw = norm(out_channels)
        self._relus = relus

    def forward(self, x: Tensor, shortcut: Tensor | None = None, relu: bool = False) -> Tensor:
        """[N, C, H, W] -> [N, C', H / stride, W / stride]. `shortcut` is added, and `relu` asks for a last ReLU."""
        x = fusion.conv_norm(self.conv_dw, self.bn_dw, x, relu=self._relus[0])
        return fusion.conv_norm(self.conv_pw, self.bn_pw, x, shortcut, relu or self._relus[1])


def normalise(images: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """[N, H, W, 3] uint8 -> [N, 3, H, W] float32. Images travel as bytes, a quarter of the size."""
    gains = [1 / (255 * s) for s in std]
    offsets = [-m / s for m, s in zip(mean, std, strict=True)]
    pixels = images.astype("float32")
    if layout.is_channels_last() and takes(pixels) and pixels.shape[3:] == [len(gains)]:
        return elementwise.scale_channels(pixels, gains=gains, offsets=offsets)
    mark = tracing.start()
    planes = paddle.unbind(pixels, axis=3)
    tracing.hold([pixels])
    scaled = [paddle.scale(x, gain, offset) for x, gain, offset in zip(planes, gains, offsets, strict=True)]
    maps = paddle.stack(scaled, layout.channel_axis())
    return tracing.as_kernel(mark, maps) if layout.is_channels_last() else maps
