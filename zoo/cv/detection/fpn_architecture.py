"""What the built-in detectors share as architectures: how their networks are called, and their export."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from zoo.architecture import Inputs, Method, ModelT, Shapes
from zoo.cv.detection import relatives
from zoo.cv.detection.architecture import DetectionArchitecture
from zoo.cv.detection.config import DetectConfig, DetectionExperiment, FPNConfig
from zoo.graphs import Graph

if TYPE_CHECKING:
    from paddle import Tensor

_ConfigT = TypeVar("_ConfigT", bound=DetectionExperiment)


class FPNArchitecture(DetectionArchitecture[_ConfigT, ModelT]):
    """Its network is called as `MaskRCNN.forward` is: it gives the losses of a batch, or one image's detections."""

    _exported_detect: Method | None = None

    @classmethod
    def warnings(cls, config: _ConfigT) -> list[str]:
        assert isinstance(config.model, FPNConfig)
        return config.model.warnings()

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        convention = {"model.convention": "torchvision"} if relatives.is_torchvisions(shapes) else {}
        return super().settings_of_weights(shapes) | convention

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        return model(self.images(inputs), inputs["size"], self.config.detect, inputs.host)

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """For a batch of one image. An export holds `detect` instead, which takes any number."""
        if self._exported_detect is not None:
            return self._exported_detect(model, inputs)
        if len(inputs.host["image"]) != 1:
            raise ValueError("infer takes one image at a time; use predict for a batch")
        found = model(self.images(inputs), inputs["size"], self.config.detect)
        return {name: tensor.unsqueeze(0) for name, tensor in found.items()}

    def detect(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """For any number of images: `detect.max_detections` rows each, however low their scores."""
        from zoo.cv.detection.batching import detect_each

        return detect_each(model, self.images(inputs), inputs["size"], self._without_min_score, self._has_masks)

    # Properties, since Paddle 2.6 would try to convert pydantic's code if `detect` called it.

    @property
    def _without_min_score(self) -> DetectConfig:
        return self.config.detect.model_copy(update={"min_score": 0.0})

    @property
    def _has_masks(self) -> bool:
        return self.has_masks(self.config)

    def graph_settings(self) -> tuple[str, ...]:
        return tuple(key for key in super().graph_settings() if key != "detect.min_score")

    def graphs(self) -> dict[str, Graph]:
        return {"detect": super().graphs()["infer"]}

    def use_graphs(self, graphs: Mapping[str, Method]) -> None:
        super().use_graphs(graphs)
        self._exported_detect = graphs.get("detect")
