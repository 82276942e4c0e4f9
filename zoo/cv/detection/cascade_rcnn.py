"""Cascade R-CNN as an architecture, and its settings. `cascade.py` has the network."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from readers.dataset import Batch
from readers.settings import FromList
from zoo.cv.detection.config import MaskRCNNConfig, MaskRCNNExperiment, Share
from zoo.cv.detection.mask_rcnn import MaskRCNNArchitecture

if TYPE_CHECKING:
    from zoo.cv.detection.cascade import CascadeRCNN


class CascadeRCNNConfig(MaskRCNNConfig):
    name: str = "cascade_rcnn"
    masks: bool = Field(False, description="True adds a mask head, which learns from the first stage's regions.")
    later_ious: Annotated[tuple[Share, ...], FromList] = Field(
        (0.6, 0.7), min_length=1, description="Adds a stage for each, in place of the first one's `roi.positive_iou`."
    )

    @property
    def num_stages(self) -> int:
        return 1 + len(self.later_ious)


class CascadeRCNNExperiment(MaskRCNNExperiment):
    model: CascadeRCNNConfig = CascadeRCNNConfig()


class CascadeRCNNArchitecture(MaskRCNNArchitecture):
    config_type = CascadeRCNNExperiment
    config: CascadeRCNNExperiment

    @property
    def class_layers(self) -> tuple[str, ...]:
        return (*(f"box_head.{stage}.logits." for stage in range(self.config.model.num_stages)), "mask_head.logits.")

    def build_model(self) -> CascadeRCNN:
        from zoo.cv.detection.cascade import CascadeRCNN

        return CascadeRCNN(self.config, self.num_classes)

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """The stages' losses are averaged, as in PaddleDetection."""
        weights = super().loss_weights(batch)
        num_stages = self.config.model.num_stages
        for name in ("class", "box"):
            images = weights.pop(name)
            weights |= {f"{name}_{stage + 1}": images * num_stages for stage in range(num_stages)}
        return weights
