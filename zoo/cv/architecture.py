"""What the architectures on images share: their input, and how pretrained weights initialise them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import DescriptionT
from readers.images.settings import ImageDataConfig
from zoo.architecture import Architecture, Inputs, ModelT, Shapes, WeightPlan
from zoo.cv.weights import mobilenet_settings, num_outputs, plan_for_network, resnet_settings
from zoo.errors import ConfigError
from zoo.experiment import Experiment, ExperimentT, NetworkConfig
from zoo.runtime.imports import construct, import_class

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

FREE_SIZE = {"image": {1: "height", 2: "width"}}  # for `Graph.free_axes`


class ImageArchitecture(Architecture[ExperimentT, DescriptionT, ModelT]):
    def images(self, inputs: Inputs) -> Tensor:
        """The batch's pixels as the network takes them."""
        from zoo.cv.layers import normalise

        data = self.config.data
        assert isinstance(data, ImageDataConfig)
        return normalise(inputs["image"], data.mean, data.std)

    def plan_weights(self, model: ModelT, names: Collection[str]) -> WeightPlan:
        return plan_for_network(model, names)

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        return resnet_settings(shapes) | mobilenet_settings(shapes)

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {"model.num_classes": num_outputs(head)}

    def graph_settings(self) -> tuple[str, ...]:
        """What an export has built in: the model, the normalisation, and the sections that this model adds."""
        shared = {*Experiment.model_fields, "loss", "detect"}
        own = [section for section in self.config_type.model_fields if section not in shared]
        return ("model", "data.mean", "data.std", *own)

    def checked_logits(self, logits: Tensor, shape: Sequence[int]) -> Tensor:
        """A network's output as float32, if each image's part has this shape."""
        import paddle

        found = f"a {type(logits).__name__}"
        if paddle.is_tensor(logits):
            if _may_be_equal(logits.shape[1:], shape):
                return logits if logits.dtype == paddle.float32 else logits.astype("float32")
            found = f"logits of shape {list(logits.shape)}"
        sizes = ", ".join(map(str, shape))
        raise ConfigError(f"model.name: {self.config.architecture_name} gave {found}; it must give [images, {sizes}].")


def _may_be_equal(found: Sequence[int], expected: Sequence[int]) -> bool:
    pairs = zip(found, expected, strict=False)
    return len(found) == len(expected) and all(a == b for a, b in pairs if _is_known(a) and _is_known(b))


def _is_known(size: int | Tensor) -> bool:
    """An export's graph has -1, or a tensor, for a size that it does not know yet."""
    return isinstance(size, int) and size >= 0


def own_network(config: NetworkConfig, num_classes: int) -> Layer:
    """The user's plain layer that `model.name` names."""
    from paddle.nn import Layer

    kind = import_class(config.name, Layer, "model.name")
    return construct(kind, config.name, {"num_classes": num_classes}, config.args)


def check_class_weights(weights: Sequence[float], counts: Sequence[int]) -> None:
    """`counts` are each class's images or pixels in the training split."""
    if len(weights) != len(counts):
        raise ConfigError(
            f"loss.class_weights: has {len(weights)} weights for {len(counts)} classes; give one for each, or `auto`."
        )
    if not np.dot(weights, counts):
        raise ConfigError("loss.class_weights: every class of the training data has weight 0; raise at least one.")


def at_half_area(side: int) -> int:
    """160 for 224."""
    return max(1, side * 5 // 7)


def smaller_crop(size: tuple[int, int]) -> dict[str, Any]:
    height, width = map(at_half_area, size)
    return {"data.image_size": height if height == width else [height, width]}
