"""Cascade R-CNN as an architecture. `cascade.py` has the network."""

from __future__ import annotations

from typing import TYPE_CHECKING

from readers.dataset import Batch
from zoo.cv.detection.config import CascadeRCNNExperiment
from zoo.cv.detection.mask_rcnn import MaskRCNNArchitecture

if TYPE_CHECKING:
    from paddle.nn import Layer

    from zoo.cv.detection.cascade import CascadeRCNN
    from zoo.cv.detection.rcnn import MaskRCNN


class CascadeRCNNArchitecture(MaskRCNNArchitecture):
    config_type = CascadeRCNNExperiment  # type: ignore[assignment]  # it has all of the base's keys
    config: CascadeRCNNExperiment

    @property
    def class_layers(self) -> tuple[str, ...]:
        return (*(f"box_head.{stage}.logits." for stage in range(self.config.model.num_stages)), "mask_head.logits.")

    def build_model(self) -> CascadeRCNN:
        from zoo.cv.detection.cascade import CascadeRCNN

        return CascadeRCNN(self.config, self.num_classes)

    def heads(self, model: MaskRCNN) -> list[Layer]:
        stages, *others = super().heads(model)
        return [*stages.children(), *others]

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """The stages' losses are averaged, as in PaddleDetection."""
        weights = super().loss_weights(batch)
        num_stages = self.config.model.num_stages
        for name in ("class", "box"):
            images = weights.pop(name)
            weights |= {f"{name}_{stage + 1}": images * num_stages for stage in range(num_stages)}
        return weights
