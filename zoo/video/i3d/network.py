"""Inception I3D, computed with 2-D operators.

The frames of all clips lie along the batch axis. A 3-D convolution is then a 2-D one of each frame's neighbours in
time, joined along the channels. That is the same sum, and it has optimised CPU kernels, which Conv3D lacks.
Shapes are given as [N, C, H, W], but each follows the layout in use.
"""

import functools
import math

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.kernels import fusion, layout, ops
from zoo.module import Module
from zoo.runtime.upload import to_tensor

WIDTH = 1024
# The widths of a block's units: b0, b1a, b1b, b2a, b2b and b3b.
BLOCKS = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}
_POOL_BEFORE = {"4b": 3, "5b": 2}  # the side of its window, in time and space


def _same_padding(size: int, window: int, stride: int) -> tuple[int, int]:
    """TensorFlow's SAME: an odd cell goes to the end."""
    total = max((math.ceil(size / stride) - 1) * stride + window - size, 0)
    return total // 2, total - total // 2


def _padded(x: Tensor, window: int, stride: int) -> Tensor:
    """With zeros around each map."""
    for axis in layout.spatial_axes():
        before, after = (
            [paddle.zeros([*x.shape[:axis], count, *x.shape[axis + 1 :]], x.dtype)] if count else []
            for count in _same_padding(x.shape[axis], window, stride)
        )
        if before or after:
            x = ops.concat([*before, x, *after], axis)
    return x


def _neighbours(x: Tensor, num_clips: int, window: int, stride: int) -> list[Tensor]:
    """For each tap of a window in time, the frames that it reads. Those outside their clip are zero."""
    length = x.shape[0] // num_clips
    first = np.arange(0, length, stride) - _same_padding(length, window, stride)[0]
    with_blank = ops.concat([x, paddle.zeros([1, *x.shape[1:]], x.dtype)], 0)
    taps = []
    for times in first + np.arange(window)[:, None]:
        rows = np.where((times >= 0) & (times < length), length * np.arange(num_clips)[:, None] + times, x.shape[0])
        is_each_frame = np.array_equal(times, np.arange(length))
        taps.append(x if is_each_frame else paddle.gather(with_blank, to_tensor(rows.ravel())))
    return taps


def _pool_space(x: Tensor, window: int, stride: int) -> Tensor:
    """Every pool follows a ReLU, so a padding of zeros never wins."""
    if stride == 1:
        return ops.max_pool2d(x, window, 1, window // 2)
    return ops.max_pool2d(_padded(x, window, stride), window, stride)


def _pool(x: Tensor, num_clips: int, window: int, stride: int) -> Tensor:
    return functools.reduce(paddle.maximum, _neighbours(_pool_space(x, window, stride), num_clips, window, stride))


class Unit(Module):
    """A cubic convolution, batch norm and ReLU. The weight is [outputs, time x inputs, height, width]."""

    supports_channels_last = True

    def __init__(self, inputs: int, outputs: int, side: int = 1, stride: int = 1) -> None:
        super().__init__()
        self._side = side
        self._stride = stride
        self.conv = nn.Conv2D(side * inputs, outputs, side, stride, side // 2 if stride == 1 else 0, bias_attr=False)
        self.bn = nn.BatchNorm2D(outputs, momentum=0.99, epsilon=1e-3)

    def forward(self, x: Tensor, num_clips: int) -> Tensor:
        """[clips x frames, inputs, H, W] -> [clips x frames / stride, outputs, H / stride, W / stride]"""
        if self._stride > 1:
            x = _padded(x, self._side, self._stride)
        if self._side > 1:
            x = ops.concat(_neighbours(x, num_clips, self._side, self._stride), layout.channel_axis())
        return fusion.conv_norm(self.conv, self.bn, x, relu=True)


class Inception(Module):
    supports_channels_last = True

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.b0 = Unit(inputs, widths[0])
        self.b1a = Unit(inputs, widths[1])
        self.b1b = Unit(widths[1], widths[2], 3)
        self.b2a = Unit(inputs, widths[3])
        self.b2b = Unit(widths[3], widths[4], 3)
        self.b3b = Unit(inputs, widths[5])
        self.outputs = widths[0] + widths[2] + widths[4] + widths[5]

    def forward(self, x: Tensor, num_clips: int) -> Tensor:
        """[clips x frames, inputs, H, W] -> [clips x frames, outputs, H, W]"""
        branches = [
            self.b0(x, num_clips),
            self.b1b(self.b1a(x, num_clips), num_clips),
            self.b2b(self.b2a(x, num_clips), num_clips),
            self.b3b(_pool(x, num_clips, 3, 1), num_clips),
        ]
        return ops.concat(branches, layout.channel_axis())


class I3D(Module):
    """`channels` is 3 for RGB and 2 for optical flow. A clip needs at least 9 frames."""

    supports_channels_last = True

    def __init__(self, channels: int = 3, num_classes: int = 400) -> None:
        super().__init__()
        self.conv1a = Unit(channels, 64, 7, 2)
        self.conv2b = Unit(64, 64)
        self.conv2c = Unit(64, 192, 3)
        self.mixed = nn.LayerDict()
        inputs = 192
        for name, widths in BLOCKS.items():
            block = Inception(inputs, widths)
            self.mixed[name] = block
            inputs = block.outputs
        self.logits = nn.Linear(WIDTH, num_classes)

    def features(self, clips: Tensor) -> Tensor:
        """[clips, frames, C, H, W] in -1..1 -> [clips, 1024]

        The original's mean over (2, 7, 7), averaged over time. At another size than 224, it is over the whole map.
        """
        num_clips = clips.shape[0]
        x = _pool_space(self.conv1a(clips.flatten(0, 1), num_clips), 3, 2)
        x = _pool_space(self.conv2c(self.conv2b(x, num_clips), num_clips), 3, 2)
        for name, block in self.mixed.items():
            if name in _POOL_BEFORE:
                x = _pool(x, num_clips, _POOL_BEFORE[name], 2)
            x = block(x, num_clips)
        steps = ops.global_mean(x).reshape([num_clips, -1, WIDTH])
        return (steps[:, :-1] + steps[:, 1:]).mean(axis=1) / 2

    def forward(self, clips: Tensor) -> Tensor:
        """[clips, frames, C, H, W] in -1..1 -> logits [clips, classes]"""
        return self.logits(self.features(clips))
