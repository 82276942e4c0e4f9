"""Semantic segmentation as a task."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, Data, Dataset, repeat_sample
from readers.order import Order, Sequential
from readers.scan import Progress
from readers.segmentation import IGNORED, PixelClasses, read_split, read_training_data
from readers.segmentation.colors import distinct_colors
from readers.segmentation.dataset import SegmentationInputs
from readers.segmentation.masks import count_values
from readers.segmentation.scenes import write_scenes
from zoo.cv.pretrained import plan_for_backbone
from zoo.cv.segmentation.config import SegmentationExperiment
from zoo.cv.segmentation.metric import IoU
from zoo.cv.segmentation.pictures import exhibit, mask_image, overlay, wrong_share
from zoo.cv.segmentation.windows import label_image, with_flip
from zoo.cv.task import ImageTask, smaller_crop
from zoo.errors import ConfigError
from zoo.exhibits import Case, Exhibit
from zoo.graphs import Graph
from zoo.task import Inputs, WeightPlan

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

_CITYSCAPES_CLASSES = 19
_NUM_IN_HEADLINE = 4


class Segmentation(ImageTask[SegmentationExperiment, PixelClasses]):
    """A prediction is the class number of each pixel, at the image's own size."""

    config_type = SegmentationExperiment
    description_type = PixelClasses
    score = "miou"
    sample_name = "generated street scenes"

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_scenes(folder)

    @classmethod
    def read(cls, config: SegmentationExperiment, path: Path, progress: Progress | None) -> Data[PixelClasses]:
        data = read_training_data(path, config.data, progress, config.model.num_classes)
        _class_weights(config, data.description)  # so that `check` refuses them too
        return data

    @classmethod
    def reference_description(cls, config: SegmentationExperiment) -> PixelClasses:
        weights = config.loss.class_weights
        count = config.model.num_classes or (len(weights) if isinstance(weights, tuple) else _CITYSCAPES_CLASSES)
        names = tuple(map(str, range(count)))
        return PixelClasses(classes=names, colors=distinct_colors(count), pixel_counts=(1,) * count)

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[PixelClasses]:
        return read_split(path, split, self.description, self.config.data, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return SegmentationInputs(inputs, self.config.data.decoder())

    def order(self, dataset: Dataset, training: bool) -> Order:
        if training:
            return super().order(dataset, training)
        return Sequential(len(dataset), self.config.eval.batch_size or 1)  # whole images, which may be huge

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """In evaluation the device sees one window at a time, however many images a batch has."""
        shape, rng = self.config.data.size if training else self.config.window, np.random.default_rng(0)
        mask = rng.integers(len(self.description.classes), size=shape, dtype=np.int16)
        image = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
        return repeat_sample({"image": image, "mask": mask}, size if training else 1)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        mask = partial(rng.integers, len(self.description.classes), dtype=np.int16)
        return {"image": partial(rng.integers, 256, dtype=np.uint8), "mask": mask}

    def smaller_input(self) -> dict[str, Any]:
        return smaller_crop(self.config.data.size)

    def build_model(self) -> Layer:
        from zoo.cv.segmentation.model import build

        return build(self.config.model, len(self.description.classes))

    def plan_weights(self, model: Layer, names: Collection[str]) -> WeightPlan:
        return plan_for_backbone(model, names, head=("classifier.",))

    @cached_property
    def class_weights(self) -> np.ndarray | None:
        return _class_weights(self.config, self.description)

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """The pixels that are not ignored, each counted with its class's weight."""
        if self.class_weights is None:
            return {"cross_entropy": sum(int(np.count_nonzero(mask != IGNORED)) for mask in batch["mask"])}
        weights = np.append(self.class_weights, 0.0)  # IGNORED is the last index
        return {"cross_entropy": sum(float(weights[mask].sum()) for mask in batch["mask"])}

    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.cv.segmentation.model import cross_entropy

        return {"cross_entropy": cross_entropy(model(self.images(inputs)), inputs["mask"], self.class_weights).sum()}

    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        """One pass over images that are no larger than a window: probabilities [N, classes, H, W]."""
        from paddle.nn.functional import softmax

        return {"probabilities": softmax(model(self.images(inputs)), axis=1)}

    def predict(self, model: Layer, inputs: Inputs) -> list[np.ndarray]:
        return [self.label(model, image) for image in inputs.host["image"]]

    def label(self, model: Layer, image: np.ndarray) -> np.ndarray:
        """[H, W, 3] uint8 -> class numbers [H, W], with the windows, scales and flips of the `eval` settings."""
        config, classify = self.config, partial(self._classify, model)
        return label_image(
            image,
            with_flip(classify) if config.eval.flip else classify,
            len(self.description.classes),
            config.window,
            config.eval.overlap,
            [scale * config.data.shrinkage(*image.shape[:2]) for scale in config.eval.scales],
        )

    def _classify(self, model: Layer, pixels: np.ndarray) -> np.ndarray:
        (outputs,) = self.infer_arrays(model, {"image": np.ascontiguousarray(pixels[None])})
        return outputs["probabilities"]

    def graphs(self) -> dict[str, Graph]:
        example, settings = {"image": np.zeros((2, 64, 64, 3), np.uint8)}, ("model", "data.mean", "data.std")
        return {"infer": Graph(example, {"image": {1: "height", 2: "width"}}, settings=settings)}

    def metric(self) -> IoU:
        return IoU(self.description.classes)

    def report(self, prediction: np.ndarray) -> dict[str, Any]:
        counts = sorted(count_values(prediction).items(), key=lambda entry: -entry[1])
        shares = {self.description.classes[index]: count / prediction.size for index, count in counts}
        return {"height": prediction.shape[0], "width": prediction.shape[1], "shares": shares}

    def headline(self, report: Mapping[str, Any]) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in list(report["shares"].items())[:_NUM_IN_HEADLINE])

    def mistakes(self, predictions: Sequence[np.ndarray], batch: Batch) -> list[float]:
        return list(map(wrong_share, predictions, batch["mask"]))

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self.description)

    def draw(self, inputs: Dataset, index: int, prediction: np.ndarray, stem: Path) -> list[Path]:
        assert isinstance(inputs, SegmentationInputs)
        mask_path, overlay_path = Path(f"{stem}.mask.png"), Path(f"{stem}.overlay.png")
        mask_image(prediction, self.description.colors).save(mask_path)
        colors = dict(zip(self.description.classes, self.description.colors, strict=True))
        overlay(inputs.image(index), prediction, colors, self.report(prediction)["shares"]).save(overlay_path)
        return [mask_path, overlay_path]


def _class_weights(config: SegmentationExperiment, description: PixelClasses) -> np.ndarray | None:
    weights, counts = config.loss.class_weights, np.array(description.pixel_counts, np.float64)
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
