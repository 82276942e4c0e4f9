"""The segmentation models: what all of them share, DeepLabv3+, and the one that runs a user's plain network."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.dataset import Batch, repeat_sample
from readers.segmentation import IGNORED, PixelClasses
from zoo.architecture import Inputs, ModelT, WeightPlan
from zoo.cv.architecture import FREE_SIZE, ImageArchitecture, own_network, plan_for_backbone, smaller_crop
from zoo.cv.segmentation.config import DeepLabExperiment, SegmentationExperiment
from zoo.cv.segmentation.windows import label_image, with_flip
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.graphs import Graph

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.cv.segmentation.deeplab import DeepLabV3Plus

_ConfigT = TypeVar("_ConfigT", bound=SegmentationExperiment)


class SegmentationArchitecture(ImageArchitecture[_ConfigT, PixelClasses, ModelT]):
    """A prediction is the class number of each pixel, [H, W], at the image's own size.

    A subclass needs only `build_model`, for a network from normalised [N, 3, H, W] images of any size to logits
    [N, classes, H, W].
    """

    config_type: ClassVar[type[Experiment]] = SegmentationExperiment

    @property
    def num_classes(self) -> int:
        return len(self.description.classes)

    @cached_property
    def class_weights(self) -> np.ndarray | None:
        return class_weights(self.config, self.description)

    def logits(self, model: ModelT, inputs: Inputs) -> Tensor:
        images = self.images(inputs)
        shape = [self.num_classes, *images.shape[2:]]
        return self.checked_logits(model(images), shape)

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """The pixels that are not ignored, each counted with its class's weight."""
        if self.class_weights is None:
            return {"cross_entropy": sum(int(np.count_nonzero(mask != IGNORED)) for mask in batch["mask"])}
        weights = np.append(self.class_weights, 0.0)  # IGNORED is the last index
        return {"cross_entropy": sum(float(weights[mask].sum()) for mask in batch["mask"])}

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        losses = pixel_cross_entropy(self.logits(model, inputs), inputs["mask"], self.class_weights)
        return {"cross_entropy": losses.sum()}

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """One pass over images that are no larger than a window: probabilities [N, classes, H, W]."""
        from paddle.nn.functional import softmax

        return {"probabilities": softmax(self.logits(model, inputs), axis=1)}

    def predict(self, model: ModelT, inputs: Inputs) -> list[np.ndarray]:
        return [self.label(model, image) for image in inputs.host["image"]]

    def label(self, model: ModelT, image: np.ndarray) -> np.ndarray:
        """[H, W, 3] uint8 -> class numbers [H, W], with the windows, scales and flips of the `eval` settings."""
        config = self.config
        classify = partial(self._classify, model)
        return label_image(
            image,
            with_flip(classify) if config.eval.flip else classify,
            self.num_classes,
            config.window,
            config.eval.overlap,
            [scale * config.data.shrinkage(*image.shape[:2]) for scale in config.eval.scales],
        )

    def _classify(self, model: ModelT, pixels: np.ndarray) -> np.ndarray:
        (outputs,) = self.infer_arrays(model, {"image": np.ascontiguousarray(pixels[None])})
        return outputs["probabilities"]

    def graphs(self) -> dict[str, Graph]:
        example = {"image": np.zeros((2, 64, 64, 3), np.uint8)}
        return {"infer": Graph(example, FREE_SIZE, settings=self.graph_settings())}

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """In evaluation the device sees one window at a time, however many images a batch has."""
        shape = self.config.data.size if training else self.config.window
        rng = np.random.default_rng(0)
        mask = rng.integers(self.num_classes, size=shape, dtype=np.int16)
        image = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
        return repeat_sample({"image": image, "mask": mask}, size if training else 1)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        mask = partial(rng.integers, self.num_classes, dtype=np.int16)
        return {"image": partial(rng.integers, 256, dtype=np.uint8), "mask": mask}

    def smaller_input(self) -> dict[str, Any]:
        return smaller_crop(self.config.data.size)


def class_weights(config: SegmentationExperiment, description: PixelClasses) -> np.ndarray | None:
    weights = config.loss.class_weights
    counts = np.array(description.pixel_counts, np.float64)
    if weights is None:
        return None
    if weights == "auto":  # ENet's rule (Paszke et al., 2016), which keeps them between 1.4 and 51
        return np.asarray(1 / np.log(1.02 + counts / counts.sum()))
    if len(weights) != len(counts):
        raise ConfigError(
            f"loss.class_weights: has {len(weights)} weights for {len(counts)} classes; give one for each, or `auto`."
        )
    if not counts @ weights:
        raise ConfigError("loss.class_weights: every class of the training masks has weight 0; raise one.")
    return np.array(weights)


def pixel_cross_entropy(logits: Tensor, mask: Tensor, weights: np.ndarray | None = None) -> Tensor:
    """[N, classes, H, W] and [N, H, W] -> each pixel's loss, [N, H, W], which is 0 where the mask is ignored"""
    import paddle
    from paddle.nn.functional import nll_loss

    from zoo.kernels import ops

    weight = None if weights is None else paddle.assign(weights.astype(np.float32))
    return nll_loss(ops.log_softmax_of_maps(logits), mask.astype("int64"), weight, IGNORED, reduction="none")


class DeepLabArchitecture(SegmentationArchitecture[DeepLabExperiment, "DeepLabV3Plus"]):
    config_type = DeepLabExperiment

    def build_model(self) -> DeepLabV3Plus:
        from zoo.cv.segmentation.deeplab import build_deeplab

        return build_deeplab(self.config.model, self.num_classes)

    def plan_weights(self, model: DeepLabV3Plus, names: Collection[str]) -> WeightPlan:
        return plan_for_backbone(model, names, head=("classifier.",))


class OwnSegmenter(SegmentationArchitecture[SegmentationExperiment, "Layer"]):
    """A user's `paddle.nn.Layer`, made from `num_classes` and `model.args`."""

    def build_model(self) -> Layer:
        return own_network(self.config.model, self.num_classes)
