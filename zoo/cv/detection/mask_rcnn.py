"""Mask R-CNN and Faster R-CNN as an architecture. `rcnn.py` has the network."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch
from readers.detection import Targets
from zoo.architecture import WeightPlan, outermost_blocks
from zoo.cv.detection import relatives
from zoo.cv.detection.config import MaskRCNNExperiment
from zoo.cv.detection.fpn_architecture import FPNArchitecture
from zoo.cv.weights import plan_for_backbone

if TYPE_CHECKING:
    from paddle.nn import Layer

    from zoo.cv.detection.rcnn import MaskRCNN


class MaskRCNNArchitecture(FPNArchitecture[MaskRCNNExperiment, "MaskRCNN"]):
    config_type = MaskRCNNExperiment
    weight_settings = ("model.first_projection", "model.convention")

    @property
    def class_layers(self) -> tuple[str, ...]:
        """The prefixes of the tensors whose shapes depend on the classes, with a box head's logits first."""
        return ("box_head.logits.", "box_head.offsets.", "mask_head.logits.")

    @classmethod
    def targets(cls, config: MaskRCNNExperiment) -> Targets:
        return config.anchors.targets

    @classmethod
    def has_masks(cls, config: MaskRCNNExperiment) -> bool:
        return config.model.masks

    def build_model(self) -> MaskRCNN:
        from zoo.cv.detection.rcnn import MaskRCNN

        return MaskRCNN(self.config, self.num_classes)

    def plan_weights(self, model: MaskRCNN, names: Collection[str]) -> WeightPlan:
        """The file is a classifier or a whole detector, with or without a mask head."""
        plan = plan_for_backbone(model, names, self.class_layers, relatives.LAYERS)
        if relatives.is_torchvisions(names):
            plan = replace(plan, convert=partial(relatives.from_torchvision, list(names)))
        masks = tuple(name for name in names if plan.rename.get(name, name).startswith("mask_head."))
        if not self.config.model.masks:
            return replace(plan, unused=(*plan.unused, *masks))
        return plan if masks else replace(plan, new=(*plan.new, "mask_head."))

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        logits = head.get(f"{self.class_layers[0]}bias")
        return {} if logits is None else {"model.num_classes": logits.size - 1}

    def heads(self, model: MaskRCNN) -> list[Layer]:
        """The layers that take pooled regions."""
        return [head for head in (model.box_head, model.mask_head) if head is not None]

    def recompute_blocks(self, model: MaskRCNN) -> list[Layer]:
        """The backbone's blocks and the heads."""
        if not hasattr(model, "box_head"):  # a subclass of the task has built another network
            return outermost_blocks(model)
        return [*outermost_blocks(model.backbone), *self.heads(model)]

    def static_layers(self, model: MaskRCNN) -> Mapping[Layer, Sequence[int]]:
        """RoIs are sampled on the host between the FPN and the heads, so the network cannot be one static graph."""
        if not hasattr(model, "box_head"):
            return super().static_layers(model)
        heads = dict.fromkeys(self.heads(model), (0,))
        return dict.fromkeys([*outermost_blocks(model.backbone), model.fpn], (0, 2, 3)) | heads

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        images = len(batch["objects"])
        anchors = batch["anchor_labels"].size
        weights: dict[str, float] = {"objectness": anchors, "rpn_box": anchors, "class": images, "box": images}
        if self.config.model.masks:
            weights["mask"] = sum(len(objects.labels) > 0 for objects in batch["objects"])
        return weights

    def graph_settings(self) -> tuple[str, ...]:
        return tuple(key for key in super().graph_settings() if key != "roi")

    def num_synthetic_objects(self) -> int:
        """Enough to fill the heads."""
        return math.ceil(self.config.roi.per_image * self.config.roi.positive_share)
