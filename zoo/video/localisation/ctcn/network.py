"""C-TCN (Li et al., 2019), as PaddlePaddle/models 1.8 released it for ActivityNet, and its multibox loss.

Feature maps are [N, channels, time, concepts], or have their channels last. Every convolution has a kernel of (k, 1),
so all concepts share its filters, and only each head's last layer mixes them.
"""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from readers.temporal.anchors import ANCHORS_PER_CELL, BACKGROUND, level_strides
from zoo.kernels import fusion, layout, ops
from zoo.module import Module, fan_in_uniform

_STAGE_WIDTHS = (64, 128, 256, 512)
_EXPANSION = 4
_OFFSET_BOUND = 5.0


def _conv(in_channels: int, out_channels: int, kernel: int, stride: int = 1, bias: bool = True) -> nn.Conv2D:
    return nn.Conv2D(
        in_channels,
        out_channels,
        (kernel, 1),
        (stride, 1),
        (kernel // 2, 0),
        weight_attr=fan_in_uniform(in_channels * kernel),
        bias_attr=None if bias else False,
    )


class TemporalConvNorm(Module):
    supports_channels_last = True

    def __init__(self, in_channels: int, out_channels: int, kernel: int, stride: int = 1, relu: bool = True) -> None:
        super().__init__()
        self.conv = _conv(in_channels, out_channels, kernel, stride, bias=False)
        self.norm = nn.BatchNorm2D(out_channels)
        self._relu = relu

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """With `shortcut`, it also ends a block: that is added, and a ReLU follows."""
        return fusion.conv_norm(self.conv, self.norm, x, shortcut, self._relu or shortcut is not None)


class TemporalBottleneck(Module):
    supports_channels_last = True

    def __init__(self, in_channels: int, width: int, stride: int, is_first: bool) -> None:
        super().__init__()
        self.reduce = TemporalConvNorm(in_channels, width, 1)
        self.temporal = TemporalConvNorm(width, width, 3, stride)
        self.expand = TemporalConvNorm(width, width * _EXPANSION, 1, relu=False)
        self.shortcut = TemporalConvNorm(in_channels, width * _EXPANSION, 1, stride, relu=False) if is_first else None

    def forward(self, x: Tensor) -> Tensor:
        x, y = ops.fork(x)
        y = self.temporal(self.reduce(y))
        shortcut = x if self.shortcut is None else self.shortcut(x)
        if layout.is_channels_last():
            return self.expand(y, shortcut)
        y = self.expand(y)  # as a user's hook on it expects
        y = y + shortcut
        return ops.relu(y)


class TemporalPyramid(Module):
    supports_channels_last = True

    def __init__(self, in_channels: Sequence[int], channels: int, num_levels: int) -> None:
        super().__init__()
        self.laterals = nn.LayerList(_conv(count, channels, 1) for count in in_channels)
        self.smoothing = nn.LayerList(_conv(channels, channels, 3) for _ in in_channels[:-1])
        extra_inputs = [in_channels[-1], *[channels] * (num_levels - len(in_channels) - 1)]
        self.extra = nn.LayerList(_conv(count, channels, 3, 2) for count in extra_inputs)

    def forward(self, stages: Sequence[Tensor]) -> list[Tensor]:
        """C2..C5 -> P2 and up, each half as long as the one before"""
        merged = self.laterals[-1](stages[-1])
        levels = [merged]
        for index in reversed(range(len(self.smoothing))):
            merged = ops.resize_bilinear(merged, layout.sides(stages[index]), align_corners=True)
            merged = fusion.conv_norm(self.laterals[index], None, stages[index], merged)
            levels.insert(0, self.smoothing[index](merged))
        for index, conv in enumerate(self.extra):
            levels.append(conv(ops.relu(levels[-1]) if index else stages[-1]))
        return levels


class LevelEncoder(Module):
    """The part of a head that runs once for each level."""

    supports_channels_last = True

    def __init__(self, in_channels: int, channels: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout, mode="downscale_in_infer")
        self.conv = _conv(in_channels, channels, 3)

    def forward(self, level: Tensor) -> Tensor:
        """[N, in_channels, T, concepts] -> [N, T, channels * concepts]"""
        axes = [0, 1, 3, 2] if layout.is_channels_last() else [0, 2, 1, 3]
        return ops.transpose(self.conv(self.dropout(level)), axes).flatten(2)


class AnchorHead(Module):
    """The release ends in a (1, concepts) convolution on each level, and so makes that layer's gradient, 1.2 GB
    at the reference size, once for each. Joining the levels first gives the same output from one matrix product.
    """

    supports_channels_last = True

    def __init__(self, in_channels: int, channels: int, concepts: int, num_outputs: int, dropout: float) -> None:
        super().__init__()
        self.encoder = LevelEncoder(in_channels, channels, dropout)
        self.mix = nn.Linear(channels * concepts, ANCHORS_PER_CELL * num_outputs, fan_in_uniform(channels * concepts))
        self._num_outputs = num_outputs

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """-> [N, anchors, outputs], by level, then time, then anchor"""
        cells = self.mix(ops.concat([self.encoder(level) for level in levels], axis=1))
        return cells.reshape([0, cells.shape[1] * ANCHORS_PER_CELL, self._num_outputs])


class CTCN(Module):
    supports_channels_last = True

    def __init__(
        self,
        feature_width: int = 402,
        num_classes: int = 200,
        length: int = 512,
        concepts: int | None = None,
        width: float = 1.0,
        depth: Sequence[int] = (3, 4, 6, 3),
        dropout: float = 0.5,
    ) -> None:
        """`num_classes` leaves out the background, which is output 0."""
        super().__init__()

        def scaled(channels: int) -> int:
            return max(1, round(channels * width))

        self.projection = (
            None if concepts is None else nn.Linear(feature_width, concepts, fan_in_uniform(feature_width))
        )
        self.stem = nn.Sequential(TemporalConvNorm(1, scaled(32), 7, 2), TemporalConvNorm(scaled(32), scaled(64), 7, 2))
        self.stages = nn.LayerList()
        channels = [scaled(64)]
        for stage, (num_blocks, inner) in enumerate(zip(depth, map(scaled, _STAGE_WIDTHS), strict=True)):
            first = TemporalBottleneck(channels[-1], inner, 2 if stage else 1, is_first=True)
            rest = (TemporalBottleneck(inner * _EXPANSION, inner, 1, is_first=False) for _ in range(num_blocks - 1))
            self.stages.append(nn.Sequential(first, *rest))
            channels.append(inner * _EXPANSION)
        self.pyramid = TemporalPyramid(channels[1:], scaled(512), len(level_strides(length)))
        self.location = AnchorHead(scaled(512), scaled(256), concepts or feature_width, 2, dropout)
        self.classes = AnchorHead(scaled(512), scaled(512), concepts or feature_width, num_classes + 1, dropout)

    def blocks(self) -> list[nn.Layer]:
        """For gradient checkpointing. The heads are left out, since the backward pass begins with them."""
        return [self.stem, *(block for stage in self.stages for block in stage.children()), self.pyramid]

    def _stage_outputs(self, features: Tensor) -> list[Tensor]:
        if self.projection is not None:
            features = self.projection(features)
        outputs = [self.stem(features.unsqueeze(layout.channel_axis()))]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        return outputs[1:]

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """[N, length, feature_width] -> offsets [N, anchors, 2] and logits [N, anchors, 1 + classes], in float32"""
        levels = self.pyramid(self._stage_outputs(features))
        offsets = paddle.scale(F.sigmoid(self.location(levels).astype("float32")), 2 * _OFFSET_BOUND, -_OFFSET_BOUND)
        return offsets, self.classes(levels).astype("float32")


def location_loss(offsets: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
    """Smooth L1 over the positives. [N, A, 2], [N, A, 2] and [N, A] -> []"""
    errors = F.smooth_l1_loss(offsets, targets, reduction="none").sum(axis=2)
    return (errors * (labels > BACKGROUND).astype("float32")).sum()


def class_loss(logits: Tensor, labels: Tensor, negatives_per_positive: int) -> Tensor:
    """Cross-entropy over the positives and each video's hardest background. [N, A, K] and [N, A] -> []

    A video without positives, which the release drops, mines as if it had one.
    """
    picked = paddle.maximum(labels, paddle.zeros_like(labels)).unsqueeze(2)
    losses = -paddle.take_along_axis(ops.log_softmax(logits), picked, axis=2, broadcast=False).squeeze(2)
    positive = (labels > BACKGROUND).astype("float32")
    background = (labels == BACKGROUND).astype("float32")
    hardness = losses.detach() * background + (background - 1)  # all else ranks below the easiest background
    ranks = paddle.argsort(paddle.argsort(hardness, axis=1, descending=True), axis=1).astype("float32")
    quota = negatives_per_positive * positive.sum(axis=1, keepdim=True).clip(min=1)
    return (losses * (positive + background * (ranks < quota).astype("float32"))).sum()
