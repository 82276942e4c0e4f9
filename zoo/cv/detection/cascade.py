"""The network of Cascade R-CNN (Cai and Vasconcelos, 2017): each box head refines the boxes of the one before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from readers.detection import boxes as geometry
from readers.detection.sampling import Objects, label_regions
from zoo.cv.detection.boxes import clip_to_image, decode, nan_unless_finite, upload_rows
from zoo.cv.detection.config import CascadeRCNNConfig, CascadeRCNNExperiment, DetectConfig, MaskRCNNConfig
from zoo.cv.detection.pooling import pool_known
from zoo.cv.detection.rcnn import MaskRCNN
from zoo.cv.detection.roi_heads import BOX_POOL, BOX_WEIGHTS, BoxHead, RoIHeads, Sampled, box_losses, select
from zoo.cv.detection.rpn import Proposals


def _coding_weights(stage: int) -> list[float]:
    """A later stage has less to correct, so its offsets are magnified more."""
    return [weight * (stage + 1) for weight in BOX_WEIGHTS]


@dataclass(frozen=True)
class CascadeHeads(RoIHeads):
    box_head: nn.LayerList  # one for each stage
    later_ious: Sequence[float] = ()

    def _run_stage(self, stage: int, pyramid: list[Tensor], crops: Tensor) -> tuple[Tensor, Tensor]:
        """It empties `pyramid` first, unless a later stage or the mask head still has to read it."""
        if self.mask_head is None and stage == len(self.later_ious):
            pyramid.clear()
        return self.box_head[stage](crops)

    def _detect_boxes(
        self, pyramid: list[Tensor], proposals: Proposals[Tensor], size: Tensor, config: DetectConfig
    ) -> dict[str, Tensor]:
        """The scores are the mean of the stages', and the boxes are the last stage's."""
        (regions,) = proposals.boxes
        last = len(self.later_ious)
        nan_flag = proposals.nan_flag
        probabilities = list[Tensor]()
        for stage in range(last + 1):
            logits, offsets = self._run_stage(stage, pyramid, self._pool(pyramid, regions))
            probabilities.append(F.softmax(logits))
            nan_flag = nan_flag + nan_unless_finite(logits, offsets)
            if stage < last:
                regions = clip_to_image(decode(offsets, regions, _coding_weights(stage)), size)
        mean = sum(probabilities[1:], probabilities[0])[:, :-1] / len(probabilities)
        scores, boxes, labels = select(mean, offsets, regions, _coding_weights(last), size, config)
        return {"boxes": boxes, "labels": labels, "scores": scores + nan_flag}

    def _box_losses(self, pyramid: list[Tensor], objects: list[Objects], sampled: list[Sampled]) -> dict[str, Tensor]:
        terms = dict[str, Tensor]()
        for stage in range(len(self.later_ious) + 1):
            regions = [boxes for boxes, _ in sampled]
            logits, offsets = self._run_stage(
                stage, pyramid, pool_known(pyramid, regions, BOX_POOL, aligned=self.aligned)
            )
            losses = box_losses(logits, offsets, objects, sampled, _coding_weights(stage), self.smooth_l1_beta)
            terms |= {f"{name}_{stage + 1}": loss for name, loss in losses.items()}
            if stage < len(self.later_ious) and paddle.in_dynamic_mode():  # a memory trace reuses the regions
                sampled = self._next_regions(stage, offsets, regions, objects)
        return terms

    def _next_regions(
        self, stage: int, offsets: Tensor, regions: list[np.ndarray], objects: list[Objects]
    ) -> list[Sampled]:
        """The boxes that a stage predicts, without their gradient, and labelled by the next stage's IoU."""
        refined = decode(offsets.detach(), upload_rows(regions), _coding_weights(stage)).numpy()
        sampled = []
        for boxes, own in zip(np.split(refined, np.cumsum(list(map(len, regions))))[:-1], objects, strict=True):
            clipped = geometry.clip(boxes, *own.size)
            has_area = (geometry.sides(clipped) > 0).all(axis=1)
            sampled.append(label_regions(clipped[has_area], own, self.later_ious[stage]))
        return sampled


class CascadeRCNN(MaskRCNN):
    supports_channels_last = True

    def __init__(self, config: CascadeRCNNExperiment, num_classes: int) -> None:
        super().__init__(config, num_classes)
        self.roi_heads = CascadeHeads(**vars(self.roi_heads), later_ious=config.model.later_ious)

    def make_box_head(self, config: MaskRCNNConfig, num_classes: int) -> nn.Layer:
        assert isinstance(config, CascadeRCNNConfig)
        return nn.LayerList(
            BoxHead(config.fpn_channels, config.box_hidden, num_classes, class_agnostic=True)
            for _ in range(config.num_stages)
        )
