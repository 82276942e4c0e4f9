"""Semantic segmentation as a task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from readers.dataset import Data, Dataset
from readers.images.color_tables import CITYSCAPES, VOC, distinct_colors
from readers.order import Order, Sequential
from readers.scan import Progress
from readers.segmentation import PixelClasses, read_split, read_training_data
from readers.segmentation.dataset import SegmentationInputs
from readers.segmentation.scenes import write_scenes
from zoo.class_naming import Names, choose_names
from zoo.cv.segmentation.architecture import DeepLabArchitecture, OwnSegmenter, SegmentationArchitecture, class_weights
from zoo.cv.segmentation.config import SegmentationExperiment
from zoo.cv.segmentation.metric import IoU
from zoo.cv.segmentation.presenter import SegmentationPresenter
from zoo.cv.segmentation.scoring import score_masks
from zoo.cv.task import ImageTask
from zoo.forwarding import forward
from zoo.task import Scored


class Segmentation(ImageTask[SegmentationExperiment, PixelClasses]):
    config_type = SegmentationExperiment
    description_type = PixelClasses
    architectures: ClassVar = {"deeplabv3p": DeepLabArchitecture}
    network_architecture = OwnSegmenter
    presenter_type = SegmentationPresenter
    score = "miou"
    sample_name = "generated street scenes"

    label = forward("architecture", SegmentationArchitecture.label)

    @property
    def class_weights(self) -> np.ndarray | None:
        """For a subclass with a `loss` of its own."""
        return class_weights(self.config, self.description)

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_scenes(folder)

    @classmethod
    def read(cls, config: SegmentationExperiment, path: Path, progress: Progress | None) -> Data[PixelClasses]:
        data = read_training_data(path, config.data, progress, config.model.num_classes)
        class_weights(config, data.description)  # so that `check` rejects them too
        return data

    @classmethod
    def reference_description(cls, config: SegmentationExperiment) -> PixelClasses:
        weights = config.loss.class_weights
        count = config.model.num_classes or (len(weights) if isinstance(weights, tuple) else len(CITYSCAPES.names))
        names = tuple(map(str, range(count)))
        return PixelClasses(classes=names, colors=distinct_colors(count), pixel_counts=(1,) * count)

    @classmethod
    def name_classes(cls, description: PixelClasses, names: Names, say: Callable[[str], None]) -> PixelClasses:
        known = {"Cityscapes": CITYSCAPES, "VOC": VOC}
        classes = choose_names(len(description.classes), names, {k: [v.names] for k, v in known.items()}, say)
        colors = next((table.colors for table in known.values() if table.names == classes), description.colors)
        return description.model_copy(update={"classes": classes, "colors": colors})

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[PixelClasses]:
        return read_split(path, split, self.description, self.config.data, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return SegmentationInputs(inputs, self.config.data.decoder())

    def order(self, dataset: Dataset, training: bool) -> Order:
        if training:
            return super().order(dataset, training)
        return Sequential(len(dataset), self.config.eval.batch_size or 1)  # whole images, which may be huge

    def metric(self) -> IoU:
        return IoU(self.description.classes)

    @classmethod
    def score_file(cls, config: SegmentationExperiment, results: Path, path: Path, split: str) -> Scored:
        return score_masks(config, results, path, split)
