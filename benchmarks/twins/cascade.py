"""Cascade R-CNN from the parts of torchvision's Mask R-CNN, which has no cascade of its own."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import ops
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.roi_heads import RoIHeads

from . import mask_rcnn_heads as heads
from .mask_rcnn import Detector
from .mask_rcnn_heads import Features, Size, Targets


class Stage(TwoMLPHead):
    """Its logits have the background first, and its one box serves all classes."""

    def __init__(self, channels: int, hidden: int, num_classes: int, number: int) -> None:
        super().__init__(channels * 7 * 7, hidden)
        self.cls_score = nn.Linear(hidden, num_classes + 1)
        self.bbox_pred = nn.Linear(hidden, 4)
        nn.init.normal_(self.cls_score.weight, std=0.01)
        nn.init.normal_(self.bbox_pred.weight, std=0.001)
        nn.init.zeros_(self.bbox_pred.bias)
        self.coder = BoxCoder(tuple(number * weight for weight in (10.0, 10.0, 5.0, 5.0)))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = super().forward(x)
        return self.cls_score(x).float(), self.bbox_pred(x).float()


def _relabelled(boxes: Tensor, size: Size, target: dict[str, Tensor], iou: float) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes that are not empty, their objects and their labels."""
    boxes = ops.clip_boxes_to_image(boxes, size)
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)]
    best, matches = ops.box_iou(boxes, target["boxes"]).max(1)
    return boxes, matches, target["labels"][matches] * (best >= iou)


class CascadeDetector(Detector):
    def build(self) -> MaskRCNN:
        model = super().build()
        config = self.config.model
        sizes = (config.fpn_channels, config.box_hidden, len(self.task.description.classes))
        model.roi_heads.box_head = nn.ModuleList(Stage(*sizes, stage + 1) for stage in range(config.num_stages))
        model.roi_heads.box_predictor = None
        return model

    def compiled_methods(self, model: MaskRCNN) -> list[tuple[object, str]]:
        stages = model.roi_heads.box_head
        others = [method for method in super().compiled_methods(model) if method[0] is not stages]
        return [*others, *((stage, "forward") for stage in stages)]

    def roi_loss(
        self, roi_heads: RoIHeads, features: Features, proposals: list[Tensor], sizes: list[Size], targets: Targets
    ) -> Tensor:
        regions, matches, labels, _ = roi_heads.select_training_samples(proposals, targets)
        total = heads.mask_loss(roi_heads, features, regions, matches, labels, sizes, targets)
        for stage, next_iou in zip(roi_heads.box_head, (*self.config.model.later_ious, None), strict=True):
            logits, offsets = stage(roi_heads.box_roi_pool(features, regions, sizes))
            joined = torch.cat(regions)
            true_boxes = torch.cat([target["boxes"][own] for target, own in zip(targets, matches, strict=True)])
            true_offsets = stage.coder.encode_single(true_boxes, joined)
            errors = F.smooth_l1_loss(offsets, true_offsets, reduction="none", beta=self.config.loss.smooth_l1_beta)
            loss = F.cross_entropy(logits, torch.cat(labels)) + (errors.sum(1) * (torch.cat(labels) > 0)).mean()
            total = total + loss / len(roi_heads.box_head)
            if next_iou is not None:
                refined = stage.coder.decode_single(offsets.detach(), joined).split(list(map(len, regions)))
                images = [_relabelled(*image, next_iou) for image in zip(refined, sizes, targets, strict=True)]
                regions, matches, labels = map(list, zip(*images, strict=True))
        return total

    def detect(self, roi_heads: RoIHeads, features: Features, proposals: Tensor, size: Size) -> list[Tensor]:
        probabilities = []
        for stage in roi_heads.box_head:
            logits, offsets = stage(roi_heads.box_roi_pool(features, [proposals], [size]))
            probabilities.append(logits.softmax(1)[:, 1:])
            proposals = ops.clip_boxes_to_image(stage.coder.decode_single(offsets, proposals), size)
        scores, pairs = heads.best_pairs(torch.stack(probabilities).mean(0), self.config.detect)
        num_classes = probabilities[0].shape[1]
        boxes = proposals[pairs // num_classes]
        return heads.after_nms(roi_heads, features, boxes, pairs % num_classes, scores, size, self.config.detect)
