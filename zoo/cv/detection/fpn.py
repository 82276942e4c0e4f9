"""A detector's backbone and its neck, the feature pyramid network (Lin et al., 2016)."""

from collections.abc import Sequence

from paddle import Tensor, nn

from zoo.cv.backbone_table import BackboneSpec, build_backbone
from zoo.cv.backbones.base import Backbone, strides_of
from zoo.cv.detection.config import FPNConfig
from zoo.cv.layers import FrozenBatchNorm, Norm, freeze, xavier
from zoo.kernels import fusion, ops
from zoo.module import Module

# A frozen norm that was never loaded normalises nothing, and each block would double the variance.
_RESIDUAL_SCALE = 0.25


def detector_backbone(config: FPNConfig, strides: Sequence[int]) -> Backbone:
    """A backbone with stages at these strides. A frozen BatchNorm's scale and shift are not trained either."""
    spec = BackboneSpec(
        Norm(config.norm, max_groups=max(1, round(32 * config.backbone_width))),
        width=config.backbone_width,
        frozen_stages=config.frozen_stages,
        needed_strides=strides,
        first_projection=config.first_projection,
        relu6=config.relu6,
        residual_scale=_RESIDUAL_SCALE,
    )
    backbone = build_backbone(config.backbone, spec)
    for layer in backbone.sublayers():
        if isinstance(layer, FrozenBatchNorm):
            freeze(layer)
    return backbone


def require_one_image(images: Tensor) -> None:
    if images.shape[0] != 1:
        raise ValueError(f"a detector predicts on one image at a time, but got {images.shape[0]}; call it in a loop")


class FPN(Module):
    """Reads the backbone's stages at `strides`, of which each is twice the one before."""

    supports_channels_last = True

    def __init__(self, backbone: Backbone, strides: Sequence[int], channels: int) -> None:
        super().__init__()
        self._stages = [strides_of(backbone).index(stride) for stride in strides]
        widths = [backbone.channels[stage] for stage in self._stages]
        self.laterals = nn.LayerList(nn.Conv2D(width, channels, 1, weight_attr=xavier(width)) for width in widths)
        self.outputs = nn.LayerList(
            nn.Conv2D(channels, channels, 3, padding=1, weight_attr=xavier(9 * channels)) for _ in widths
        )

    def forward(self, stages: Sequence[Tensor]) -> list[Tensor]:
        """All of the backbone's stages -> [N, channels, H / stride, W / stride] for each of `strides`"""
        merged = None
        pyramid = list[Tensor]()  # Paddle 2.6 cannot export a function with an annotated variable
        for index, lateral, output in reversed(list(zip(self._stages, self.laterals, self.outputs, strict=True))):
            if merged is None:
                merged = lateral(stages[index])
            else:
                merged = ops.upsample_nearest(merged, 2)  # which frees the coarser map before the sum
                merged = fusion.conv_norm(lateral, None, stages[index], merged)
            pyramid.insert(0, output(merged))
        return pyramid
