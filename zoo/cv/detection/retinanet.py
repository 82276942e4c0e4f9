"""RetinaNet as an architecture. `retina.py` has the network."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch
from readers.detection import Targets
from zoo.architecture import Shapes, WeightPlan, outermost_blocks
from zoo.cv.detection import relatives
from zoo.cv.detection.config import RetinaNetExperiment
from zoo.cv.detection.fpn_architecture import FPNArchitecture
from zoo.cv.weights import plan_for_backbone

if TYPE_CHECKING:
    from paddle.nn import Layer

    from zoo.cv.detection.retina import RetinaNet


class RetinaNetArchitecture(FPNArchitecture[RetinaNetExperiment, "RetinaNet"]):
    config_type = RetinaNetExperiment
    weight_settings = ("model.first_projection", "model.convention", "model.p6_from", "model.head_norm")

    @classmethod
    def targets(cls, config: RetinaNetExperiment) -> Targets:
        return config.anchors.dense_targets

    def build_model(self) -> RetinaNet:
        from zoo.cv.detection.retina import RetinaNet

        return RetinaNet(self.config, self.num_classes)

    def plan_weights(self, model: RetinaNet, names: Collection[str]) -> WeightPlan:
        """The file is a classifier or a whole RetinaNet."""
        plan = plan_for_backbone(model, names, ("class_head.output.",), relatives.RETINANET_LAYERS)
        if not relatives.is_torchvisions(names):
            return plan
        convert = partial(relatives.from_torchvisions_retinanet, list(names), self.config.anchors.per_cell)
        return replace(plan, convert=convert)

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        return super().settings_of_weights(shapes) | relatives.retinanet_settings(shapes)

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        logits = head.get("class_head.output.bias")
        return {} if logits is None else {"model.num_classes": logits.size // self.config.anchors.per_cell}

    def recompute_blocks(self, model: RetinaNet) -> list[Layer]:
        """The backbone's blocks and the two heads."""
        return [*outermost_blocks(model.backbone), model.class_head, model.box_head]

    def static_layers(self, model: RetinaNet) -> Mapping[Layer, Sequence[int]]:
        """The loss reads a varying number of targets from the host, so the network cannot be one static graph."""
        return dict.fromkeys([*self.recompute_blocks(model), model.fpn], (0, 2, 3))

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return dict.fromkeys(("class", "box"), sum(len(own.labels) for own in batch["assignment"]))

    def graph_settings(self) -> tuple[str, ...]:
        return (*(key for key in super().graph_settings() if key != "matching"), "detect.per_level")
