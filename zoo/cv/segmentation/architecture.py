"""The segmentation models: what all of them share, DeepLabv3+, and the one that runs a user's plain network."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.dataset import Batch, repeat_sample
from readers.images.transforms import resize
from readers.segmentation import PixelClasses
from readers.segmentation.augment import resize_mask
from zoo.architecture import Inputs, LossSum, ModelT, Shapes, WeightPlan, add_losses
from zoo.cv.architecture import FREE_SIZE, ImageArchitecture, check_class_weights, own_network, smaller_crop
from zoo.cv.segmentation.config import DeepLabExperiment, SegmentationExperiment
from zoo.cv.segmentation.losses import ImageLoss, PixelLoss
from zoo.cv.segmentation.relatives import PADDLESEG_LAYERS, paddleseg_settings
from zoo.cv.segmentation.windows import StripCallback, label_image, window_starts, with_flip
from zoo.cv.weights import plan_for_backbone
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
        from zoo.kernels import layout

        images = self.images(inputs)
        shape = layout.shape(0, self.num_classes, layout.sides(images))[1:]
        return self.checked_logits(model(images), shape)

    @cached_property
    def _pixel_loss(self) -> PixelLoss:
        return PixelLoss(self.config.loss, self.num_classes, self.class_weights)

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return self._pixel_loss.weights(batch["mask"])

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        return self._pixel_loss.terms(self.logits(model, inputs), inputs["mask"])

    def predict_with_loss(self, model: ModelT, inputs: Inputs) -> tuple[Sequence[Any], dict[str, LossSum]]:
        """The loss of the very probabilities that decide the labels, at the mask's size."""
        replaced = ("loss", "loss_weights", "updates", "predict", "label", "validation_loss")
        if not self.inherits(SegmentationArchitecture, *replaced):
            return super().predict_with_loss(model, inputs)
        predictions = []
        sums = []
        for image, mask in zip(inputs.host["image"], inputs.host["mask"], strict=True):
            loss = ImageLoss(self._pixel_loss, mask)
            predictions.append(self._label(model, image, loss.add))
            sums.append(loss.sums())
        return predictions, add_losses(sums)

    def validation_loss(self, model: ModelT, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        """For a `loss` of a subclass's own: a second pass, a window at a time, at the scale of training."""
        pairs = zip(inputs.host["image"], inputs.host["mask"], strict=True)
        windows = (window for image, mask in pairs for window in self._windows(image, mask))
        return add_losses(self.loss_sums(model, inputs.with_host(window)) for window in windows)

    def _windows(self, image: np.ndarray, mask: np.ndarray) -> Iterator[Batch]:
        scale = self.config.data.shrinkage(*mask.shape)
        height, width = (max(1, round(side * scale)) for side in mask.shape)
        whole = {"image": resize(image, height, width), "mask": resize_mask(mask, height, width)}
        rows, columns = self.config.window
        for top, left in product(window_starts(height, rows, 0), window_starts(width, columns, 0)):
            yield {key: array[None, top : top + rows, left : left + columns].copy() for key, array in whole.items()}

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """One pass over images that are no larger than a window: probabilities [N, classes, H, W]."""
        from zoo.kernels import ops

        return {"probabilities": ops.to_channels_first(ops.softmax_of_maps(self.logits(model, inputs)))}

    def predict(self, model: ModelT, inputs: Inputs) -> list[np.ndarray]:
        return [self.label(model, image) for image in inputs.host["image"]]

    def label(self, model: ModelT, image: np.ndarray) -> np.ndarray:
        """[H, W, 3] uint8 -> class numbers [H, W], with the windows, scales and flips of the `eval` settings."""
        return self._label(model, image)

    def _label(self, model: ModelT, image: np.ndarray, on_strip: StripCallback | None = None) -> np.ndarray:
        config = self.config
        classify = partial(self._classify, model)
        return label_image(
            image,
            with_flip(classify) if config.eval.flip else classify,
            self.num_classes,
            config.window,
            config.eval.overlap,
            [scale * config.data.shrinkage(*image.shape[:2]) for scale in config.eval.scales],
            on_strip,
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
    check_class_weights(weights, description.pixel_counts)
    return np.array(weights)


class DeepLabArchitecture(SegmentationArchitecture[DeepLabExperiment, "DeepLabV3Plus"]):
    config_type = DeepLabExperiment
    weight_settings = ("model.first_projection", "model.head", "model.align_corners")

    def build_model(self) -> DeepLabV3Plus:
        from zoo.cv.segmentation.deeplab import build_deeplab

        return build_deeplab(self.config.model, self.num_classes)

    def plan_weights(self, model: DeepLabV3Plus, names: Collection[str]) -> WeightPlan:
        return plan_for_backbone(model, names, ("classifier.",), PADDLESEG_LAYERS)

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        return super().settings_of_weights(shapes) | paddleseg_settings(shapes)


class OwnSegmenter(SegmentationArchitecture[SegmentationExperiment, "Layer"]):
    """A user's `paddle.nn.Layer`, made from `num_classes` and `model.args`."""

    def build_model(self) -> Layer:
        return own_network(self.config.model, self.num_classes)
