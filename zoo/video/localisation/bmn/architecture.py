"""BMN as an architecture: its settings, the weights of its loss terms, and its decoding."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from readers.dataset import Batch
from readers.settings import Config
from readers.temporal import Actions, Targets
from readers.temporal.segments import ScoredSegments
from zoo.architecture import Inputs, WeightPlan
from zoo.video.localisation.architecture import LocalisationArchitecture
from zoo.video.localisation.bmn import geometry
from zoo.video.localisation.bmn.relatives import plan_bmn
from zoo.video.localisation.config import LocalisationExperiment, LocaliserConfig
from zoo.video.localisation.detect import detect

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.video.localisation.bmn.network import BMN

_PUBLISHED_WIDTH = 400
_MAX_MATRIX_VALUES = 1 << 30


class BMNConfig(LocaliserConfig):
    name: str = "bmn"
    width: PositiveFloat = Field(1.0, description="Width multiplier for the channels of every convolution.")
    max_duration: PositiveInt | None = Field(
        None, description="The longest proposal, in time steps. Unset: `data.length`."
    )
    bins: Annotated[int, Field(ge=2)] = Field(
        32, description="Number of sample points for each proposal in the boundary-matching layer."
    )
    classifier: bool = Field(
        False, description="Add a head that classifies each time step, which gives each proposal a class."
    )


class BMNLossConfig(Config):
    regression_weight: NonNegativeFloat = Field(
        10.0, description="Weight of the loss that regresses each proposal's tIoU."
    )


class BMNExperiment(LocalisationExperiment):
    model: BMNConfig = BMNConfig()  # type: ignore[assignment]  # it has no `args`
    loss: BMNLossConfig = BMNLossConfig()

    @property
    def durations(self) -> int:
        return min(self.model.max_duration or self.data.length, self.data.length)

    @model_validator(mode="after")
    def _map_is_affordable(self) -> BMNExperiment:
        if self.durations * self.data.length**2 * self.model.bins > _MAX_MATRIX_VALUES:
            raise ValueError(
                f"BMN's confidence map of {self.durations} durations by {self.data.length} starts is too large to "
                "sample; lower data.length (the published one is 100) or model.max_duration, and set data.window for "
                "long videos"
            )
        return self


class BMNArchitecture(LocalisationArchitecture[BMNExperiment, "BMN"]):
    config_type = BMNExperiment
    min_length = 16

    @classmethod
    def has_classes(cls, config: BMNExperiment) -> bool:
        return config.model.classifier

    @classmethod
    def targets(cls, config: BMNExperiment) -> Targets:
        return geometry.MapTargets(config.durations, config.model.classifier)

    @classmethod
    def advice(cls, config: BMNExperiment, actions: Actions) -> list[str]:
        if config.model.classifier or config.metric.class_scores is not None:
            return []
        return ["BMN's proposals have no classes; for mAP, set model.classifier=true or metric.class_scores."]

    @classmethod
    def reference_width(cls, config: BMNExperiment) -> int:
        return _PUBLISHED_WIDTH

    def build_model(self) -> BMN:
        from zoo.video.localisation.bmn.network import BMN

        config = self.config
        return BMN(
            self.description.feature_width,
            config.data.length,
            config.durations,
            config.model.bins,
            config.model.width,
            len(self.description.classes) if config.model.classifier else None,
        )

    def plan_weights(self, model: BMN, names: Collection[str]) -> WeightPlan:
        return plan_bmn(names)

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {"model.num_classes": min(head.values(), key=np.ndim).size - 1}

    def recompute_blocks(self, model: BMN) -> list[Layer]:
        """The peak is inside the sampling's backward pass, so no choice saves memory. This one costs the least."""
        return [model.confidence]

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """A balanced log loss is half its mean over the positives and half that over the negatives.

        The release regresses on all cells of high tIoU and on as many, drawn at random, of medium and of low. Here
        each band has a third of the term, which is what that draw gives on average. An empty group adds nothing.
        """
        starts, ends = np.moveaxis(batch["boundaries"], 2, 0)
        tious = batch["tious"]
        used = np.count_nonzero(tious >= 0)
        medium, high, positive = (np.count_nonzero(tious > x) for x in (*geometry.TIOU_BANDS, geometry.POSITIVE_TIOU))
        weights = {
            "start": 2 * np.count_nonzero(starts == 1),
            "not_start": 2 * np.count_nonzero(starts == 0),
            "end": 2 * np.count_nonzero(ends == 1),
            "not_end": 2 * np.count_nonzero(ends == 0),
            "proposal": 2 * positive,
            "not_proposal": 2 * (used - positive),
            "low_tiou": 3 * (used - medium),
            "medium_tiou": 3 * (medium - high),
            "high_tiou": 3 * high,
        }
        if self.config.model.classifier:
            weights["class"] = np.count_nonzero(batch["classes"] >= 0)
        return {name: float(weight) for name, weight in weights.items()}

    def loss(self, model: BMN, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.video.localisation.bmn.network import boundary_losses, class_loss, confidence_losses

        logits = model(inputs["features"])
        terms = boundary_losses(logits["boundaries"], inputs["boundaries"])
        terms |= confidence_losses(logits["confidence"], inputs["tious"], self.config.loss.regression_weight)
        if "classes" in logits:
            terms["class"] = class_loss(logits["classes"], inputs["classes"])
        return terms

    def infer(self, model: BMN, inputs: Inputs) -> dict[str, Tensor]:
        from paddle.nn import functional as F

        from zoo.kernels import ops

        logits = model(inputs["features"])
        outputs = {"boundaries": F.sigmoid(logits["boundaries"]), "confidence": F.sigmoid(logits["confidence"])}
        if "classes" in logits:
            outputs["probabilities"] = ops.softmax(logits["classes"])
        return outputs

    def decode(self, outputs: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Without classes, which `detect_window` adds after NMS."""
        spans, scores = geometry.proposals(outputs["boundaries"], outputs["confidence"])
        return spans / self.config.data.length, scores[:, None]

    def detect_window(self, outputs: Mapping[str, np.ndarray]) -> ScoredSegments:
        """A proposal gets the class with the highest mean probability over its steps, which also scales its score."""
        found = detect(*self.decode(outputs), self.config.detect)
        if not self.config.model.classifier:
            return found
        first, stop = (found.spans * self.config.data.length).round().astype(np.int64).T
        sums = np.pad(outputs["probabilities"][:, 1:], ((1, 0), (0, 0))).cumsum(axis=0, dtype=np.float64)
        means = (sums[stop] - sums[first]) / (stop - first)[:, None]
        return ScoredSegments(found.spans, means.argmax(axis=1), found.scores * means.max(axis=1)).ranked()
