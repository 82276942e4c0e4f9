"""C-TCN as an architecture: its settings, its anchors' targets, its loss and its decoding."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from readers.dataset import Batch
from readers.settings import Config, FromList
from readers.temporal import Actions, Targets, anchors
from readers.temporal.survey import AnchorFit
from zoo.architecture import Inputs, WeightPlan
from zoo.video.localisation.architecture import I3D_WIDTH, LocalisationArchitecture
from zoo.video.localisation.config import LocalisationExperiment, LocaliserConfig
from zoo.video.localisation.ctcn.relatives import plan_ctcn

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.video.localisation.ctcn.network import CTCN

_PUBLISHED_WIDTH = 402  # its features are class scores
_WIDE = 1024
_CLASS_CHANNELS = 512


class CTCNConfig(LocaliserConfig):
    name: str = "ctcn"
    concepts: PositiveInt | None = Field(
        None,
        description="Project the features to this many dimensions (concepts). "
        "Unset: every feature dimension is a concept.",
    )
    width: PositiveFloat = Field(1.0, description="Width multiplier for the channels of every convolution.")
    depth: Annotated[tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt], FromList] = Field(
        (3, 4, 6, 3), description="Number of bottleneck blocks in each of the four stages."
    )
    dropout: float = Field(0.5, ge=0, lt=1, description="Dropout rate before each head.")


class MultiboxLossConfig(Config):
    location_weight: NonNegativeFloat = Field(
        2.0, description="Weight of the location loss, relative to the classification loss."
    )
    negatives_per_positive: PositiveInt = Field(
        3, description="Hard negative mining: background anchors for each positive anchor of a video."
    )


class CTCNExperiment(LocalisationExperiment):
    model: CTCNConfig = CTCNConfig()  # type: ignore[assignment]  # it has no `args`
    loss: MultiboxLossConfig = MultiboxLossConfig()

    @model_validator(mode="after")
    def _length_suits_the_pyramid(self) -> CTCNExperiment:
        anchors.check_length(self.data.length)
        return self


class CTCNArchitecture(LocalisationArchitecture[CTCNExperiment, "CTCN"]):
    config_type = CTCNExperiment
    min_length = anchors.MIN_LENGTH

    @classmethod
    def targets(cls, config: CTCNExperiment) -> Targets:
        return anchors.anchor_targets

    @classmethod
    def anchor_fit(cls, config: CTCNExperiment) -> AnchorFit:
        return anchors.best_fit

    @classmethod
    def advice(cls, config: CTCNExperiment, actions: Actions) -> list[str]:
        width = actions.feature_width
        if config.model.concepts is not None or width < _WIDE:
            return []
        return [
            f"C-TCN uses all {width} feature dimensions as concepts, which takes {width / _PUBLISHED_WIDTH:.1f} times "
            "the memory of the published model; the config ctcn_i3d projects them to fewer (model.concepts)."
        ]

    @classmethod
    def reference_width(cls, config: CTCNExperiment) -> int:
        return _PUBLISHED_WIDTH if config.model.concepts is None else I3D_WIDTH

    def build_model(self) -> CTCN:
        from zoo.video.localisation.ctcn.network import CTCN

        actions = self.description
        config = self.config.model
        return CTCN(
            actions.feature_width,
            len(actions.classes),
            self.config.data.length,
            concepts=config.concepts,
            width=config.width,
            depth=config.depth,
            dropout=config.dropout,
        )

    def plan_weights(self, model: CTCN, names: Collection[str]) -> WeightPlan:
        return plan_ctcn(names, self.config.model.depth)

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """The projection shows the features' width. Without one, the head does."""
        config = self.config.model
        weight = max(head.values(), key=np.ndim)
        sizes = {"model.num_classes": weight.shape[-1] // anchors.ANCHORS_PER_CELL - 1}
        if config.concepts is None:
            sizes["data.feature_width"] = len(weight) // max(1, round(_CLASS_CHANNELS * config.width))
        elif "projection.weight" in arrays:
            sizes["data.feature_width"] = len(arrays["projection.weight"])
        return sizes

    def recompute_blocks(self, model: CTCN) -> list[Layer]:
        return model.blocks()

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return dict.fromkeys(("location", "class"), float(np.count_nonzero(batch["labels"] > anchors.BACKGROUND)))

    def loss(self, model: CTCN, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.video.localisation.ctcn.network import class_loss, location_loss

        config = self.config.loss
        offsets, logits = model(inputs["features"])
        return {
            "location": config.location_weight * location_loss(offsets, inputs["offsets"], inputs["labels"]),
            "class": class_loss(logits, inputs["labels"], config.negatives_per_positive),
        }

    def infer(self, model: CTCN, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.kernels import ops

        offsets, logits = model(inputs["features"])
        return {"offsets": offsets, "probabilities": ops.softmax(logits)}

    def decode(self, outputs: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        length = self.config.data.length
        spans = anchors.decode(anchors.anchor_spans(length), outputs["offsets"]) / length
        return spans, outputs["probabilities"][:, 1:]

    def export_files(self) -> dict[str, bytes]:
        return {"anchors.json": json.dumps(anchors.anchor_spans(self.config.data.length).tolist()).encode()}
