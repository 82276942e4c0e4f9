"""The layers of Mask R-CNN (He et al., 2017) on a feature pyramid (Lin et al., 2016), initialised as in detectron2."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Normal, Uniform

from zoo.cv.layers import conv
from zoo.kernels import ops

BOX_POOL, MASK_POOL, MASK_SIZE = 7, 14, 28
BOX_WEIGHTS = (10.0, 10.0, 5.0, 5.0)


def _xavier(fan_in: int) -> paddle.ParamAttr:
    bound = (3 / fan_in) ** 0.5
    return paddle.ParamAttr(initializer=Uniform(-bound, bound))


def _normal(std: float) -> paddle.ParamAttr:
    return paddle.ParamAttr(initializer=Normal(std=std))


class FeaturePyramid(nn.Layer):
    def __init__(self, in_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.laterals = nn.LayerList(nn.Conv2D(width, channels, 1, weight_attr=_xavier(width)) for width in in_channels)
        self.outputs = nn.LayerList(
            nn.Conv2D(channels, channels, 3, padding=1, weight_attr=_xavier(9 * channels)) for _ in in_channels
        )

    def forward(self, stages: Sequence[Tensor]) -> list[Tensor]:
        """Maps at strides 4 to 32 -> five of [N, C, H / stride, W / stride], at strides 4 to 64"""
        merged, pyramid = None, list[Tensor]()
        for stage, lateral, output in reversed(list(zip(stages, self.laterals, self.outputs, strict=True))):
            merged = lateral(stage) if merged is None else lateral(stage) + F.interpolate(merged, scale_factor=2)
            pyramid.insert(0, output(merged))
        return [*pyramid, ops.max_pool2d(pyramid[-1], 1, 2)]


class ProposalHead(nn.Layer):
    def __init__(self, channels: int, num_ratios: int) -> None:
        super().__init__()
        self.conv = conv(channels, channels, 3, bias=True, std=0.01)
        self.logits = conv(channels, num_ratios, 1, bias=True, std=0.01)
        self.offsets = conv(channels, 4 * num_ratios, 1, bias=True, std=0.01)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[N, C, H, W] -> logits [N, ratios, H, W] and offsets [N, ratios * 4, H, W]"""
        x = self.conv(x)
        x = ops.relu(x)
        return self.logits(x).astype("float32"), self.offsets(x).astype("float32")

    def at(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """The same for single cells, from their 3x3 neighbourhoods: [S, C, 3, 3] -> [S, ratios], [S, ratios * 4]"""

        def apply(layer: nn.Conv2D, x: Tensor) -> Tensor:
            return paddle.matmul(x, layer.weight.flatten(1), transpose_y=True) + layer.bias

        hidden = ops.relu(apply(self.conv, patches.flatten(1)))
        return apply(self.logits, hidden).astype("float32"), apply(self.offsets, hidden).astype("float32")


class BoxHead(nn.Layer):
    def __init__(self, channels: int, hidden: int, num_classes: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(channels * BOX_POOL**2, hidden, _xavier(channels * BOX_POOL**2))
        self.fc2 = nn.Linear(hidden, hidden, _xavier(hidden))
        self.logits = nn.Linear(hidden, num_classes + 1, _normal(0.01))
        self.offsets = nn.Linear(hidden, 4 * num_classes, _normal(0.001))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[R, C, 7, 7] -> logits [R, classes + 1], the background last, and offsets [R, classes * 4]"""
        x = ops.relu(self.fc2(ops.relu(self.fc1(x.flatten(1)))))
        return self.logits(x).astype("float32"), self.offsets(x).astype("float32")


class MaskHead(nn.Layer):
    def __init__(self, in_channels: int, channels: int, num_convs: int, num_classes: int) -> None:
        super().__init__()
        widths = [in_channels] + [channels] * (num_convs - 1)
        self.convs = nn.LayerList(conv(width, channels, 3, bias=True) for width in widths)
        self.upsample = nn.Conv2DTranspose(channels, channels, 2, 2, weight_attr=_normal((2 / (4 * channels)) ** 0.5))
        self.logits = conv(channels, num_classes, 1, bias=True, std=0.001)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        """[R, C, 14, 14] and [R] -> logits [R, 28, 28] of each region's own class. No other class's are computed."""
        for layer in (*self.convs, self.upsample):
            x = layer(x)
            x = ops.relu(x)
        weights = paddle.gather(self.logits.weight.flatten(1), labels).unsqueeze(1)
        logits = paddle.bmm(weights, x.flatten(2)).astype("float32").flatten(1)
        return (logits + paddle.gather(self.logits.bias, labels).unsqueeze(1)).reshape([-1, MASK_SIZE, MASK_SIZE])


class MaskRCNN(nn.Layer):
    """Holds the parts. `loss.losses` and `detect.detect` join them for training and for prediction."""

    def __init__(
        self, backbone: nn.Layer, fpn: FeaturePyramid, rpn: ProposalHead, box_head: BoxHead, mask_head: MaskHead | None
    ) -> None:
        super().__init__()
        self.backbone, self.fpn, self.rpn, self.box_head, self.mask_head = backbone, fpn, rpn, box_head, mask_head

    def forward(self, x: Tensor) -> list[Tensor]:
        """Normalised [N, 3, H, W], with sides that are multiples of 32 -> the pyramid"""
        return self.fpn(self.backbone.stages(x))
