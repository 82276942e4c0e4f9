"""DeepLabv3+ (Chen et al., 2018), as plain Paddle layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from paddle import Tensor, nn

from zoo.cv.backbone_table import BackboneSpec, build_backbone, refuse_for_own_backbone
from zoo.cv.backbones.base import Backbone
from zoo.cv.layers import BATCH_NORM, ConvNorm, Norm, SeparableConv, conv, on_several_ranks, paddle_std
from zoo.cv.segmentation.config import DeepLabConfig, NormName
from zoo.kernels import layout, ops
from zoo.module import Module

_RATES_AT_STRIDE_16 = (6, 12, 18)
_TAP_CHANNELS = 48
_MIN_POOLED_GROUP = 8


@dataclass(frozen=True)
class HeadSpec:
    """How ASPP and the decoder are built.

    PaddleSeg's head keeps its convolutions' biases, has no ReLU after a depthwise convolution, joins the pooled
    branch last instead of first, and starts every convolution from Paddle's default initialiser.
    """

    channels: int = 256
    norm: Norm = BATCH_NORM
    dropout: float = 0.1
    align_corners: bool = True
    paddleseg: bool = False

    def pointwise(self, in_channels: int, out_channels: int) -> nn.Layer:
        return ConvNorm(in_channels, out_channels, 1, self.norm, bias=self.paddleseg, paddle_init=self.paddleseg)

    def separable(self, in_channels: int, dilation: int = 1) -> nn.Layer:
        relus = (not self.paddleseg, True)
        return SeparableConv(in_channels, self.channels, self.norm, 1, dilation, relus, self.paddleseg, self.paddleseg)

    def resize(self, x: Tensor, size: Sequence[int]) -> Tensor:
        return ops.resize_bilinear(x, size, self.align_corners)


class ASPP(Module):
    """Atrous spatial pyramid pooling: the features seen at four dilations and as a whole."""

    supports_channels_last = True

    def __init__(self, in_channels: int, rates: Sequence[int], head: HeadSpec) -> None:
        super().__init__()
        self._pooled_last = head.paddleseg
        # The pooled branch is the same all over an image, so statistics of one channel of one image would cancel it.
        max_groups = max(1, min(head.norm.max_groups, head.channels // _MIN_POOLED_GROUP))
        wide = replace(head.norm, max_groups=max_groups, cross_image=True)
        self.pooled = ConvNorm(in_channels, head.channels, 1, wide, paddle_init=head.paddleseg)
        self.branches = nn.LayerList(
            [head.pointwise(in_channels, head.channels), *(head.separable(in_channels, rate) for rate in rates)]
        )
        self.project = replace(head, norm=wide).pointwise((len(rates) + 2) * head.channels, head.channels)
        self.dropout = nn.Dropout(head.dropout)

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> [N, channels, H, W]"""
        return self.dropout(self.project(self._joined(x)))

    def _joined(self, x: Tensor) -> Tensor:
        pooled = ops.expand_pixel(self.pooled(ops.adaptive_avg_pool2d(x, 1)), layout.sides(x))
        branches = [branch(x) for branch in self.branches]
        return ops.concat([*branches, pooled] if self._pooled_last else [pooled, *branches], layout.channel_axis())


class DeepLabDecoder(Module):
    supports_channels_last = True

    def __init__(self, tap_channels: int, head: HeadSpec) -> None:
        super().__init__()
        self._head = head
        self.tap = head.pointwise(tap_channels, _TAP_CHANNELS)
        self.fuse = nn.Sequential(head.separable(head.channels + _TAP_CHANNELS), head.separable(head.channels))

    def forward(self, context: Tensor, tapped: Tensor) -> Tensor:
        """[N, channels, h, w] and [N, C, H, W] -> [N, channels, H, W]"""
        return self.fuse(
            ops.concat([self._head.resize(context, layout.sides(tapped)), self.tap(tapped)], layout.channel_axis())
        )


class DeepLabV3Plus(Module):
    """The decoder taps the backbone's first stage, and ASPP reads the last, which is at `output_stride`."""

    supports_channels_last = True

    def __init__(
        self, backbone: Backbone, num_classes: int, output_stride: int = 16, head: HeadSpec | None = None
    ) -> None:
        super().__init__()
        head = head or HeadSpec()
        self._head = head
        self.backbone = backbone
        self.aspp = ASPP(backbone.channels[-1], [rate * 16 // output_stride for rate in _RATES_AT_STRIDE_16], head)
        self.decoder = DeepLabDecoder(backbone.channels[0], head)
        std = paddle_std(head.channels, 1) if head.paddleseg else 0.01
        self.classifier = conv(head.channels, num_classes, 1, bias=True, std=std)

    def forward(self, x: Tensor) -> Tensor:
        """Normalised [N, 3, H, W] -> float32 logits [N, classes, H, W]"""
        return self._head.resize(self.classifier(self._features(x)).astype("float32"), layout.sides(x))

    def _features(self, x: Tensor) -> Tensor:
        tapped, x = itemgetter(0, -1)(self.backbone.stages(x))
        x = self.aspp(x)
        return self.decoder(x, tapped)


def build_deeplab(config: DeepLabConfig, num_classes: int) -> DeepLabV3Plus:
    refuse_for_own_backbone(config.backbone, {"model.backbone_width": config.backbone_width != 1})
    spec = BackboneSpec(
        _norm(config.norm, config),
        output_stride=config.output_stride,
        width=config.backbone_width * (config.xception_width if config.backbone == "xception65" else 1.0),
        multi_grid=config.multi_grid,
        zero_init_residual=config.zero_init_residual,
        first_projection=config.first_projection,
        middle_blocks=config.xception_middle_blocks,
        relu6=config.relu6,
    )
    head = HeadSpec(
        config.head_channels,
        _norm(config.head_norm or config.norm, config),
        config.dropout,
        config.align_corners,
        config.head == "paddleseg",
    )
    return DeepLabV3Plus(build_backbone(config.backbone, spec), num_classes, config.output_stride, head)


def _norm(name: NormName, config: DeepLabConfig) -> Norm:
    synchronised = name == "batch" and config.sync_batch_norm and on_several_ranks()
    return Norm("sync" if synchronised else name, momentum=config.norm_momentum)
