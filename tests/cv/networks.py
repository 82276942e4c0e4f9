"""Tiny networks, as a user would write them."""

import paddle
from paddle import nn
from paddle.nn import functional as F

from zoo.cv.backbones.base import Backbone


class Pixels(nn.Layer):
    """Images to each pixel's logits, unless it has a `fault`."""

    def __init__(self, num_classes, hidden=4, fault=None):
        super().__init__()
        self.first = nn.Conv2D(3, hidden, 1, stride=2 if fault == "small" else 1)
        self.last = nn.Conv2D(hidden, num_classes, 1)
        self.fault = fault

    def forward(self, x):
        logits = self.last(F.relu(self.first(x)))
        return [logits] if self.fault == "list" else logits


class Colours(Pixels):
    """Images to logits."""

    def forward(self, x):
        return super().forward(x).mean(axis=[2, 3])


class Cells(nn.Layer):
    """For each cell of a grid: the classes' logits, and the logarithms of a box's half width and height."""

    def __init__(self, num_classes, stride):
        super().__init__()
        self.head = nn.Conv2D(3, num_classes + 2, 1)
        self.stride = stride

    def forward(self, x):
        return self.head(F.avg_pool2d(x, self.stride))

    def best(self, x, count):
        maps = self(x)
        rows, columns = ((paddle.ones_like(maps[:, 0]).cumsum(axis) - 0.5).flatten(1) for axis in (1, 2))
        maps = maps.flatten(2)
        scores, cells = paddle.topk(F.sigmoid(maps[:, :-2]).max(axis=1), count)

        def chosen(values):
            return paddle.take_along_axis(values, cells, axis=1, broadcast=False)

        centres = paddle.stack([chosen(columns), chosen(rows)], axis=2) * self.stride
        half = paddle.stack([chosen(maps[:, -2]), chosen(maps[:, -1])], axis=2).exp()
        boxes = paddle.concat([centres - half, centres + half], axis=2)
        return {"boxes": boxes, "labels": chosen(maps[:, :-2].argmax(axis=1)), "scores": scores}


class TinyBackbone(Backbone):
    """It has one width, no classifier, and a stage more than a detector reads."""

    def __init__(self, output_stride, norm):
        super().__init__()
        self.channels = (4, 5, 6, 7, 8)
        self.strides = tuple(min(4 << stage, output_stride if output_stride < 32 else 64) for stage in range(5))
        self.blocks = nn.LayerList([nn.Sequential(nn.Conv2D(3, width, 1), norm(width)) for width in self.channels])

    def stages(self, x):
        pairs = zip(self.blocks, self.strides, strict=True)
        return [block(F.avg_pool2d(x, stride, ceil_mode=True)) for block, stride in pairs]
