"""The network of Mask R-CNN (He et al., 2017), and without its mask head of Faster R-CNN."""

from __future__ import annotations

import paddle
from paddle import Tensor, nn

from readers.dataset import Batch
from zoo.cv.backbones.base import FOUR_STRIDES
from zoo.cv.detection.config import DetectConfig, MaskRCNNConfig, MaskRCNNExperiment
from zoo.cv.detection.fpn import FPN, detector_backbone, require_one_image
from zoo.cv.detection.roi_heads import BoxHead, MaskHead, RoIHeads
from zoo.cv.detection.rpn import RPN
from zoo.kernels import layout, ops
from zoo.kernels.switch import is_for_half
from zoo.module import Module


class MaskRCNN(Module):
    supports_channels_last = True

    def __init__(self, config: MaskRCNNExperiment, num_classes: int) -> None:
        super().__init__()
        model = config.model
        channels = model.fpn_channels
        self.backbone = detector_backbone(model, FOUR_STRIDES)
        self.fpn = FPN(self.backbone, FOUR_STRIDES, channels)
        self.rpn = RPN(channels, config.anchors, config.rpn, config.loss.smooth_l1_beta)
        self.box_head = self.make_box_head(model, num_classes)
        self.mask_head = MaskHead(channels, model.mask_channels, model.mask_convs, num_classes) if model.masks else None
        is_aligned = model.convention == "detectron2"
        self.roi_heads = RoIHeads(self.box_head, self.mask_head, config.roi, config.loss.smooth_l1_beta, is_aligned)
        self._selection = config.detect

    def make_box_head(self, config: MaskRCNNConfig, num_classes: int) -> nn.Layer:
        return BoxHead(config.fpn_channels, config.box_hidden, num_classes)

    def forward(
        self,
        images: Tensor,
        sizes: Tensor | None = None,
        selection: DetectConfig | None = None,
        targets: Batch | None = None,
    ) -> dict[str, Tensor]:
        """Normalised [N, 3, H, W], padded to multiples of 32, and their heights and widths before that, [N, 2].

        With `targets`, it gives the losses. Without, it takes one image and gives `boxes` [D, 4] in the network's
        pixels, `labels`, `scores`, and `masks`, which are probabilities [D, 28, 28] over each box. The best come
        first, and rows that do not score above `selection.min_score` are padding. By default the images count as
        unpadded, and the selection is the config's.
        """
        if sizes is None:
            sizes = paddle.to_tensor([layout.sides(images)] * images.shape[0], "float32")
        if selection is None:
            selection = self._selection
        pyramid = self.pyramid(self.backbone.stages(images))
        if targets is None:
            require_one_image(images)
            return self.roi_heads.detect(pyramid, self.rpn.propose(pyramid, sizes), sizes, selection)
        proposals = self.rpn.propose_to_host(pyramid, sizes)
        if is_for_half():  # RoIAlign has only float32, and would cast each map and its gradient for each of three uses
            pyramid = [level.astype("float32") for level in pyramid]
        rpn_losses = self.rpn.losses(pyramid, targets, proposals)
        return rpn_losses | self.roi_heads.losses(pyramid, proposals, list(targets["objects"]))

    def pyramid(self, stages: list[Tensor]) -> list[Tensor]:
        """The FPN's maps at strides 4 to 32, and one at 64 that only the RPN reads."""
        levels = self.fpn(stages)
        return [*levels, ops.max_pool2d(levels[-1], 1, 2)]
