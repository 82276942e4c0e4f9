"""RetinaNet as an architecture, and its settings. `retina.py` has the network."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from readers.dataset import Batch
from readers.detection import Anchors, Targets
from readers.settings import Config, Fraction, FromList
from zoo.architecture import Shapes, WeightPlan, outermost_blocks
from zoo.cv.detection import relatives
from zoo.cv.detection.config import AnchorRatios, BoxLossConfig, DetectConfig, DetectionExperiment, FPNConfig, Share
from zoo.cv.detection.fpn_architecture import FPNArchitecture
from zoo.cv.weights import plan_for_backbone

if TYPE_CHECKING:
    from paddle.nn import Layer

    from zoo.cv.detection.retina import RetinaNet

STRIDES = (8, 16, 32, 64, 128)


class RetinaNetConfig(FPNConfig):
    name: str = "retinanet"
    p6_from: Literal["p5", "c5"] = Field(
        "p5", description="What the map at stride 64 is made of: the pyramid's at 32, or the backbone's."
    )
    head_convs: PositiveInt = Field(4, description="3x3 layers in each of the two heads, ahead of its output.")
    head_norm: Literal["none", "group"] = Field("none", description="Follows each of them. `group` learns sooner.")
    anchor_sizes: Annotated[tuple[PositiveFloat, ...], FromList] = Field(
        (32.0, 64.0, 128.0, 256.0, 512.0), min_length=5, max_length=5, description="At strides 8, 16, 32, 64 and 128."
    )
    anchor_scales: PositiveInt = Field(3, description="Sizes at each stride, from its own up to twice that.")
    anchor_ratios: AnchorRatios = (0.5, 1.0, 2.0)
    convention: Literal["detectron2", "torchvision"] = Field(
        "detectron2", description="Whose anchors to use. PaddleDetection's are detectron2's."
    )


class MatchingConfig(Config):
    positive_iou: Share = Field(0.5, description="An anchor is positive from this IoU, or as an object's best.")
    negative_iou: Share = Field(0.4, description="An anchor is background below this IoU. Those between are ignored.")

    @model_validator(mode="after")
    def _ordered(self) -> MatchingConfig:
        if self.negative_iou > self.positive_iou:
            raise ValueError("matching.negative_iou must not be above matching.positive_iou")
        return self


class FocalLossConfig(BoxLossConfig):
    alpha: Fraction = Field(0.25, description="The weight of positives in the focal loss. Negatives get the rest.")
    gamma: NonNegativeFloat = Field(2.0, description="How much less easy anchors count; 0 is plain cross-entropy.")


class DenseDetectConfig(DetectConfig):
    per_level: PositiveInt = Field(1000, description="Best pairs of an anchor and a class taken from each level.")


class RetinaNetExperiment(DetectionExperiment):
    model: RetinaNetConfig = RetinaNetConfig()  # type: ignore[assignment]  # it has no `args`
    matching: MatchingConfig = MatchingConfig()
    loss: FocalLossConfig = FocalLossConfig()
    detect: DenseDetectConfig = DenseDetectConfig()

    @property
    def anchors(self) -> Anchors:
        return Anchors(
            sizes=self.model.anchor_sizes,
            ratios=self.model.anchor_ratios,
            positive_iou=self.matching.positive_iou,
            negative_iou=self.matching.negative_iou,
            rounded=self.model.convention == "torchvision",
            strides=STRIDES,
            scales_per_octave=self.model.anchor_scales,
        )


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
        """The loss reads targets of any number from the host, so the whole is no graph."""
        return dict.fromkeys([*self.recompute_blocks(model), model.fpn], (0, 2, 3))

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return dict.fromkeys(("class", "box"), sum(len(own.labels) for own in batch["assignment"]))

    def graph_settings(self) -> tuple[str, ...]:
        return (*(key for key in super().graph_settings() if key != "matching"), "detect.per_level")
