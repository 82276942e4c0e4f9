"""MobileNetV1 (Howard et al., 2017), initialised as in PaddleClas."""

import paddle
from paddle import Tensor, nn
from paddle.nn.initializer import Normal

from zoo.cv.backbones.base import FOUR_STRIDES, Backbone
from zoo.cv.backbones.relatives import mobilenet_layers
from zoo.cv.layers import BATCH_NORM, Norm, conv, paddle_std
from zoo.kernels import fusion, ops
from zoo.module import Module

_STEM_CHANNELS = 32
# For each stage, its blocks' outputs and strides.
_STAGES = (
    ((64, 1), (128, 2), (128, 1)),
    ((256, 2), (256, 1)),
    ((512, 2), *[(512, 1)] * 5),
    ((1024, 2), (1024, 1)),
)


class _Unit(Module):
    """A convolution that starts from He's initialiser by fan-in, a normalisation, and a ReLU or a ReLU6."""

    supports_channels_last = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int,
        norm: Norm,
        relu6: bool,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        std = paddle_std(in_channels // groups, kernel)
        self.conv = conv(in_channels, out_channels, kernel, stride, groups, dilation=dilation, std=std)
        self.bn = norm(out_channels)
        self._relu6 = relu6

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> [N, C', H / stride, W / stride]"""
        x = fusion.conv_norm(self.conv, self.bn, x, relu=not self._relu6)
        return ops.relu6(x) if self._relu6 else x


class MobileNetBlock(Module):
    """A depthwise 3x3 convolution, which carries the stride and the dilation, and a pointwise one."""

    supports_channels_last = True

    def __init__(
        self, in_channels: int, out_channels: int, stride: int, dilation: int, norm: Norm, relu6: bool
    ) -> None:
        super().__init__()
        self.depthwise = _Unit(in_channels, in_channels, 3, norm, relu6, stride, in_channels, dilation)
        self.pointwise = _Unit(in_channels, out_channels, 1, norm, relu6)

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> [N, C', H / stride, W / stride]"""
        return self.pointwise(self.depthwise(x))


class MobileNetV1(Backbone):
    """A stem and 13 blocks in four stages. `num_classes=0` leaves the head out, for use through `stages`.

    `width` multiplies all channels. A stride that would pass `output_stride` dilates the later blocks instead.
    Paddle's libraries have ReLU, and timm has `relu6`. `head_conv` is the 1x1 layer that timm's `mobilenetv1_100h`
    has ahead of its pooling.
    """

    supports_channels_last = True
    layer1: nn.Sequential
    layer2: nn.Sequential
    layer3: nn.Sequential
    layer4: nn.Sequential

    def __init__(
        self,
        num_classes: int = 1000,
        width: float = 1.0,
        dropout: float = 0.0,
        output_stride: int = 32,
        norm: Norm = BATCH_NORM,
        relu6: bool = False,
        head_conv: bool = False,
    ) -> None:
        super().__init__()
        self.channels = tuple(int(stage[-1][0] * width) for stage in _STAGES)
        self.strides = tuple(min(stride, output_stride) for stride in FOUR_STRIDES)
        channels = int(_STEM_CHANNELS * width)
        self.stem = _Unit(3, channels, 3, norm, relu6, stride=2)
        reduction = 2  # as it would be with every stride taken
        for number, stage in enumerate(_STAGES, 1):
            blocks = []
            for full_channels, stride in stage:
                dilation = max(1, reduction // output_stride)
                reduction *= stride
                taken = stride if reduction <= output_stride else 1
                blocks.append(MobileNetBlock(channels, int(full_channels * width), taken, dilation, norm, relu6))
                channels = int(full_channels * width)
            self.add_sublayer(f"layer{number}", nn.Sequential(*blocks))
        self.fc1 = _Unit(channels, channels, 1, norm, relu6) if head_conv and num_classes else None
        self.dropout = nn.Dropout(dropout)
        he_normal = paddle.ParamAttr(initializer=Normal(std=paddle_std(channels, 1)))
        self.fc = nn.Linear(channels, num_classes, weight_attr=he_normal) if num_classes else None

    def stages(self, x: Tensor) -> list[Tensor]:
        """[N, 3, H, W] -> the four stages' outputs, at strides 4, 8, 16 and 32, or `output_stride` if less"""
        x = self.stem(x)
        outputs = []
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = stage(x)
            outputs.append(x)
        return outputs

    def freezable_stages(self) -> list[list[nn.Layer]]:
        return [[self.stem], [self.layer1], [self.layer2], [self.layer3], [self.layer4]]

    def forward(self, x: Tensor) -> Tensor:
        """[N, 3, H, W] -> logits [N, classes], or without a head the pooled features"""
        x = self.stages(x)[-1]
        x = ops.global_mean(x if self.fc1 is None else self.fc1(x))
        return x if self.fc is None else self.fc(self.dropout(x))

    def foreign_layers(self) -> dict[str, str]:
        """Our path for each layer of PaddleClas's, PaddleDetection's, paddle.vision's and timm's."""
        return mobilenet_layers([path for path, layer in self.named_sublayers() if isinstance(layer, MobileNetBlock)])
