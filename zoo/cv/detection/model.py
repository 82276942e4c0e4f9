"""From settings to a network."""

from paddle import nn

from zoo.cv.backbones import resnet
from zoo.cv.backbones.own import own_backbone
from zoo.cv.detection.config import BACKBONES, MaskRCNNConfig
from zoo.cv.detection.pooling import NUM_REGION_LEVELS
from zoo.cv.detection.rcnn import BoxHead, FeaturePyramid, MaskHead, MaskRCNN, ProposalHead
from zoo.cv.layers import FrozenBatchNorm, Norm
from zoo.errors import ConfigError

# A frozen norm that was never loaded normalises nothing, and each block would double the variance.
_RESIDUAL_SCALE = 0.25


def build(config: MaskRCNNConfig, num_classes: int) -> MaskRCNN:
    backbone, channels = _backbone(config), config.fpn_channels
    for layer in backbone.sublayers():
        if isinstance(layer, FrozenBatchNorm):
            _freeze(layer)
    return MaskRCNN(
        backbone,
        FeaturePyramid(backbone.channels, channels),
        ProposalHead(channels, len(config.anchor_ratios)),
        BoxHead(channels, config.box_hidden, num_classes),
        MaskHead(channels, config.mask_channels, config.mask_convs, num_classes) if config.masks else None,
    )


def _backbone(config: MaskRCNNConfig) -> nn.Layer:
    norm = Norm(config.norm, max_groups=max(1, round(32 * config.backbone_width)))
    if config.backbone not in BACKBONES:
        own = own_backbone(config.backbone, 32, norm)
        if len(own.channels) != NUM_REGION_LEVELS:
            raise ConfigError(
                f"model.backbone: {config.backbone} has {len(own.channels)} stages; give it four, at strides 4 to 32."
            )
        return own
    depth, _, vd = config.backbone.removeprefix("resnet").partition("_")
    net = resnet(int(depth), 0, vd=bool(vd), norm=norm, width=config.backbone_width, residual_scale=_RESIDUAL_SCALE)
    parts = [(net.conv1, net.bn1), (net.layer1,), (net.layer2,), (net.layer3,), (net.layer4,)]
    for layer in (layer for part in parts[: config.frozen_stages] for layer in part):
        _freeze(layer)
    return net


def _freeze(layer: nn.Layer) -> None:
    for parameter in layer.parameters():
        parameter.stop_gradient = True
