"""Image classification as a task."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from readers.classification import Classes, read_split, read_training_data
from readers.classification.dataset import ClassificationInputs, LabelledImages
from readers.classification.digits import write_digits
from readers.classification.sampling import Balanced
from readers.dataset import Data, Dataset
from readers.errors import DataError
from readers.order import Order
from readers.scan import Progress
from zoo.class_naming import Names, choose_names
from zoo.cv.class_names import imagenet
from zoo.cv.classification.architecture import (
    BackboneClassifier,
    OwnClassifier,
    ResNetArchitecture,
    SEResNeXtArchitecture,
    VGGArchitecture,
)
from zoo.cv.classification.config import ClassificationExperiment
from zoo.cv.classification.losses import class_weights
from zoo.cv.classification.metric import MAX_KEPT, Accuracy, MultiLabelScores
from zoo.cv.classification.presenter import ClassificationPresenter
from zoo.cv.task import ImageTask
from zoo.errors import ConfigError
from zoo.task import Metric

_IMAGENET_CLASSES = 1000


class Classification(ImageTask[ClassificationExperiment, Classes]):
    config_type = ClassificationExperiment
    description_type = Classes
    architectures: ClassVar = {
        "vgg": VGGArchitecture,
        "se_resnext": SEResNeXtArchitecture,
        "resnet": ResNetArchitecture,
        "backbone": BackboneClassifier,
    }
    network_architecture = OwnClassifier
    presenter_type = ClassificationPresenter
    score = "top1"
    sample_name = "scikit-learn's handwritten digits"

    def __init__(self, config: ClassificationExperiment, description: Classes) -> None:
        super().__init__(config, description)
        if self.score == "top1" and description.multi_label:
            vars(self)["score"] = "map"  # the data decides, which the class cannot know

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_digits(folder)

    @classmethod
    def read(cls, config: ClassificationExperiment, path: Path, progress: Progress | None) -> Data[Classes]:
        data = read_training_data(path, config.data, progress)
        if config.model.num_classes not in (None, len(data.description.classes)):
            raise DataError(
                f"{path}: has {len(data.description.classes)} classes, but model.num_classes is "
                f"{config.model.num_classes}; remove that setting to take the count from the data."
            )
        class_weights(config.loss, data.description)  # so that `check` rejects them too
        return data

    @classmethod
    def reference_description(cls, config: ClassificationExperiment) -> Classes:
        weights = config.loss.class_weights
        count = config.model.num_classes or (len(weights) if isinstance(weights, tuple) else _IMAGENET_CLASSES)
        return Classes(
            classes=tuple(map(str, range(count))),
            multi_label=config.data.multi_label is True,
            class_counts=(1,) * count,
            num_images=count,
        )

    @classmethod
    def name_classes(cls, description: Classes, names: Names, say: Callable[[str], None]) -> Classes:
        """ImageNet's class folders are named by WordNet id, so those become the aliases of its names."""
        known = {"ImageNet": [list(imagenet().values())]}
        classes = choose_names(len(description.classes), names, known, say)
        is_imagenet = len(classes) == len(imagenet()) and classes == choose_names(len(classes), "imagenet", known, say)
        return description.model_copy(update={"classes": classes, "aliases": tuple(imagenet()) if is_imagenet else ()})

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Classes]:
        return read_split(path, split, self.description, self.config.data, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return ClassificationInputs(inputs, self.config.data)

    def order(self, dataset: Dataset, training: bool) -> Order:
        if not training or self.config.data.sampling == "uniform":
            return super().order(dataset, training)
        if not isinstance(dataset, LabelledImages):
            raise ConfigError("data.sampling: `balanced` needs the built-in reader; write your task's own `order`.")
        train = self.config.train
        return Balanced(dataset.groups(), len(dataset), train.batch_size, self.config.seed, train.drop_last)

    def metric(self) -> Metric:
        if self.description.multi_label:
            return MultiLabelScores(self.description.classes, self.config.eval.threshold)
        limits: dict[bool | str, float] = {"auto": MAX_KEPT, True: math.inf, False: 0}
        return Accuracy(self.description.classes, limits[self.config.eval.auc])
