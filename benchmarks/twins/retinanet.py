"""torchvision's RetinaNet, with the sizes and thresholds of one of our configs, and only the arithmetic that ours does.

Its own `forward` matches the anchors inside the step, and makes a table of targets as large as the logits.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import ops
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.retinanet import RetinaNet, RetinaNetHead
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from readers.dataset import Batch
from readers.detection.anchors import anchor_numbers, grid_shapes
from zoo.cv.detection.config import RETINANET_STRIDES

from .backbones import detector_body
from .mask_rcnn_heads import best_pairs
from .twin import Twin, no_twin

_TORCHVISIONS_CONVS = 4


class _Anchors(nn.Module):
    """Ours, which are neither rounded nor in torchvision's order."""

    def __init__(self, shapes: np.ndarray) -> None:
        super().__init__()
        self._shapes = torch.tensor(shapes, dtype=torch.float32)

    def forward(self, images: ImageList, maps: list[Tensor]) -> list[Tensor]:
        """[anchors, 4] for each level"""
        levels = []
        for level, stride, shapes in zip(maps, RETINANET_STRIDES, self._shapes.to(images.tensors.device), strict=True):
            lines = (torch.arange(side, device=level.device) * stride for side in level.shape[2:])
            y, x = torch.meshgrid(*lines, indexing="ij")
            levels.append((torch.stack([x, y, x, y], dim=2).view(-1, 1, 4) + shapes).view(-1, 4))
        return levels


def _as_negatives(logits: Tensor, gamma: float) -> Tensor:
    return logits.sigmoid() ** gamma * F.softplus(logits)


class DenseDetector(Twin):
    """It takes the scaled, padded images and the matched anchors from our reader."""

    has_images = True

    def build(self) -> RetinaNet:
        config = self.config.model
        anchors = self.config.anchors
        if config.head_convs > _TORCHVISIONS_CONVS or anchors.rounded:
            raise no_twin("model.convention=torchvision, or model.head_convs above 4")
        width = config.fpn_channels
        num_classes = len(self.task.description.classes)
        body = detector_body(config, RETINANET_STRIDES[0])
        extra = LastLevelP6P7(body.channels[-1] if config.p6_from == "c5" else width, width)
        norm = partial(nn.GroupNorm, max(1, width // 8)) if config.head_norm == "group" else None
        head = RetinaNetHead(width, anchors.per_cell, num_classes, norm)
        for tower in head.children():
            del tower.conv[config.head_convs :]
        model = RetinaNet(BackboneWithFPN(*body, width, extra), num_classes, head=head)
        model.anchor_generator = _Anchors(anchors.shapes)
        return model

    def compiled_methods(self, model: RetinaNet) -> list[tuple[object, str]]:
        """The number of positives varies, so only what does not depend on it is compiled."""
        return [(model.backbone, "forward"), (model.head, "forward"), (self, "negatives_loss")]

    def prepare(self, batch: Batch) -> dict[str, Any]:
        prepared = {"image": batch["image"], "sizes": [(int(height), int(width)) for height, width in batch["size"]]}
        if "assignment" not in batch:
            return prepared
        grids = [
            (*shape, self.config.anchors.per_cell)
            for shape in grid_shapes(*batch["image"].shape[1:3], RETINANET_STRIDES)
        ]
        assignments = batch["assignment"]
        is_counted = np.ones((len(assignments), sum(map(math.prod, grids))), np.float32)
        for row, own in zip(is_counted, assignments, strict=True):
            row[anchor_numbers(own.ignored, grids)] = 0
        targets = {
            "is_counted": is_counted,
            "images": np.repeat(np.arange(len(assignments)), [len(own.labels) for own in assignments]),
            "anchors": np.concatenate([anchor_numbers(own.positives, grids) for own in assignments]),
            "labels": np.concatenate([own.labels for own in assignments]),
            "offsets": np.concatenate([own.offsets for own in assignments]),
        }
        return prepared | {"targets": targets}

    def negatives_loss(self, logits: Tensor, is_counted: Tensor) -> Tensor:
        return (_as_negatives(logits, self.config.loss.gamma).sum(2) * is_counted).sum()

    def loss(self, model: RetinaNet, batch: Any, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        config = self.config.loss
        targets = {name: self.tensor(array) for name, array in batch["targets"].items()}
        outputs = model.head(list(model.backbone(self.images(batch["image"])).values()))
        logits = outputs["cls_logits"].float()
        own = logits[targets["images"], targets["anchors"], targets["labels"]]
        negatives = self.negatives_loss(logits, targets["is_counted"]) - _as_negatives(own, config.gamma).sum()
        total = config.alpha * _as_negatives(-own, config.gamma).sum() + (1 - config.alpha) * negatives
        offsets = outputs["bbox_regression"][targets["images"], targets["anchors"]].float()
        total = total + F.smooth_l1_loss(offsets, targets["offsets"], reduction="sum", beta=config.smooth_l1_beta)
        return total / max(weights["class"], 1)

    def infer(self, model: RetinaNet, batch: Any) -> list[Tensor]:
        """One image's boxes, labels and scores."""
        config = self.config.detect
        images = ImageList(self.images(batch["image"]), batch["sizes"])
        maps = list(model.backbone(images.tensors).values())
        outputs = model.head(maps)
        anchors = model.anchor_generator(images, maps)
        counts = list(map(len, anchors))
        levels = (outputs[name][0].float().split(counts) for name in ("cls_logits", "bbox_regression"))
        found = [self._candidates(model, *level) for level in zip(*levels, anchors, strict=True)]
        boxes, labels, scores = map(torch.cat, zip(*found, strict=True))
        scores, rows = best_pairs(scores, config)
        boxes = ops.clip_boxes_to_image(boxes[rows], images.image_sizes[0])
        kept = ops.batched_nms(boxes, scores, labels[rows], config.nms_iou)[: config.max_detections]
        return [boxes[kept], labels[rows][kept], scores[kept]]

    def _candidates(self, model: RetinaNet, logits: Tensor, offsets: Tensor, anchors: Tensor) -> list[Tensor]:
        count = self.config.detect.per_level
        rows = logits.amax(1).topk(min(count, len(logits))).indices
        best, pairs = logits[rows].flatten().topk(min(count, logits[rows].numel()))
        rows = rows[pairs // logits.shape[1]]
        return [model.box_coder.decode_single(offsets[rows], anchors[rows]), pairs % logits.shape[1], best.sigmoid()]
