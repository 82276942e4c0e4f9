"""From settings to a network, and its loss."""

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from readers.segmentation import IGNORED
from zoo.cv import layers
from zoo.cv.backbones import Xception, resnet
from zoo.cv.backbones.own import own_backbone
from zoo.cv.segmentation.config import BACKBONES, DeepLabConfig, NormName
from zoo.cv.segmentation.deeplab import DeepLabV3Plus, Head
from zoo.kernels import ops


def build(config: DeepLabConfig, num_classes: int) -> DeepLabV3Plus:
    head = Head(
        config.head_channels,
        _norm(config.head_norm or config.norm, config),
        config.dropout,
        config.align_corners,
        config.head == "paddleseg",
    )
    return DeepLabV3Plus(_backbone(config), num_classes, config.output_stride, head)


def _norm(name: NormName, config: DeepLabConfig) -> layers.Norm:
    synchronised = name == "batch" and config.sync_batch_norm and layers.on_several_gpus()
    return layers.Norm("sync" if synchronised else name, momentum=config.norm_momentum)


def _backbone(config: DeepLabConfig) -> nn.Layer:
    norm, stride = _norm(config.norm, config), config.output_stride
    if config.backbone == "xception65":
        return Xception(stride, norm, config.xception_width, config.xception_middle_blocks)
    if config.backbone in BACKBONES:
        depth, _, vd = config.backbone.removeprefix("resnet").partition("_")
        return resnet(int(depth), 0, 0.0, config.zero_init_residual, bool(vd), stride, config.multi_grid, norm)
    return own_backbone(config.backbone, stride, norm)


def cross_entropy(logits: Tensor, mask: Tensor, class_weights: np.ndarray | None = None) -> Tensor:
    """[N, classes, H, W] and [N, H, W] -> each pixel's loss, [N, H, W], which is 0 where the mask is ignored"""
    weight = None if class_weights is None else paddle.assign(class_weights.astype(np.float32))
    return F.nll_loss(ops.log_softmax_of_maps(logits), mask.astype("int64"), weight, IGNORED, reduction="none")
