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
from zoo.architecture import Inputs, Method, Shapes, WeightPlan, outermost_blocks
from zoo.cv.detection import relatives
from zoo.cv.detection.architecture import DetectionArchitecture
from zoo.cv.detection.config import DetectConfig, MaskRCNNExperiment
from zoo.cv.weights import plan_for_backbone
from zoo.graphs import Graph

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.cv.detection.rcnn import MaskRCNN

_CLASS_LAYERS = ("box_head.logits.", "box_head.offsets.", "mask_head.logits.")


class MaskRCNNArchitecture(DetectionArchitecture[MaskRCNNExperiment, "MaskRCNN"]):
    config_type = MaskRCNNExperiment
    weight_settings = ("model.first_projection", "model.convention")
    _exported_detect: Method | None = None

    @classmethod
    def targets(cls, config: MaskRCNNExperiment) -> Targets:
        return config.anchors.targets

    @classmethod
    def has_masks(cls, config: MaskRCNNExperiment) -> bool:
        return config.model.masks

    @classmethod
    def warnings(cls, config: MaskRCNNExperiment) -> list[str]:
        return config.model.warnings()

    def build_model(self) -> MaskRCNN:
        from zoo.cv.detection.rcnn import MaskRCNN

        return MaskRCNN(self.config, self.num_classes)

    def plan_weights(self, model: MaskRCNN, names: Collection[str]) -> WeightPlan:
        """The file is a classifier or a whole detector, with or without a mask head."""
        plan = plan_for_backbone(model, names, _CLASS_LAYERS, relatives.LAYERS)
        if relatives.is_torchvisions(names):
            plan = replace(plan, convert=partial(relatives.from_torchvision, list(names)))
        masks = tuple(name for name in names if plan.rename.get(name, name).startswith("mask_head."))
        if not self.config.model.masks:
            return replace(plan, unused=(*plan.unused, *masks))
        return plan if masks else replace(plan, new=(*plan.new, "mask_head."))

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        convention = {"model.convention": "torchvision"} if relatives.is_torchvisions(shapes) else {}
        return super().settings_of_weights(shapes) | convention

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        logits = head.get("box_head.logits.bias")
        return {} if logits is None else {"model.num_classes": logits.size - 1}

    def recompute_blocks(self, model: MaskRCNN) -> list[Layer]:
        """The backbone's blocks and the two heads."""
        if not hasattr(model, "box_head"):  # a subclass of the task has built another network
            return outermost_blocks(model)
        heads = [head for head in (model.box_head, model.mask_head) if head is not None]
        return [*outermost_blocks(model.backbone), *heads]

    def static_layers(self, model: MaskRCNN) -> Mapping[Layer, Sequence[int]]:
        """The host samples regions between the pyramid and the heads, so the whole is no graph."""
        if not hasattr(model, "box_head"):
            return super().static_layers(model)
        heads = {head: (0,) for head in (model.box_head, model.mask_head) if head is not None}
        return dict.fromkeys([*outermost_blocks(model.backbone), model.fpn], (0, 2, 3)) | heads

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        images = len(batch["objects"])
        anchors = batch["anchor_labels"].size
        weights: dict[str, float] = {"objectness": anchors, "rpn_box": anchors, "class": images, "box": images}
        if self.config.model.masks:
            weights["mask"] = sum(len(objects.labels) > 0 for objects in batch["objects"])
        return weights

    def loss(self, model: MaskRCNN, inputs: Inputs) -> dict[str, Tensor]:
        return model(self.images(inputs), inputs["size"], self.config.detect, inputs.host)

    def infer(self, model: MaskRCNN, inputs: Inputs) -> dict[str, Tensor]:
        """For a batch of one image. An export holds `detect` instead, which takes any number."""
        if self._exported_detect is not None:
            return self._exported_detect(model, inputs)
        if len(inputs.host["image"]) != 1:
            raise ValueError("infer takes one image at a time; predict takes a batch")
        found = model(self.images(inputs), inputs["size"], self.config.detect)
        return {name: tensor.unsqueeze(0) for name, tensor in found.items()}

    def detect(self, model: MaskRCNN, inputs: Inputs) -> dict[str, Tensor]:
        """For any number of images: `detect.max_detections` rows each, however low their scores."""
        from zoo.cv.detection.rcnn import detect_each

        return detect_each(model, self.images(inputs), inputs["size"], self._without_min_score)

    @property
    def _without_min_score(self) -> DetectConfig:
        """A property, since Paddle 2.6 would try to convert pydantic's code if `detect` called it."""
        return self.config.detect.model_copy(update={"min_score": 0.0})

    def graph_settings(self) -> tuple[str, ...]:
        return tuple(key for key in super().graph_settings() if key not in ("roi", "detect.min_score"))

    def graphs(self) -> dict[str, Graph]:
        obstacle = "paddle2onnx lacks the operators generate_proposals and nms"
        return {"detect": replace(super().graphs()["infer"], onnx_obstacle=obstacle)}

    def use_graphs(self, graphs: Mapping[str, Method]) -> None:
        super().use_graphs(graphs)
        self._exported_detect = graphs.get("detect")

    def num_synthetic_objects(self) -> int:
        """Enough to fill the heads."""
        return math.ceil(self.config.roi.per_image * self.config.roi.positive_share)
