"""Image classification as a task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from readers.classification import Classes, read_split, read_training_data
from readers.classification.dataset import ClassificationInputs
from readers.classification.digits import write_digits
from readers.dataset import Data, Dataset
from readers.errors import DataError
from readers.scan import Progress
from zoo.cv.classification.architecture import (
    BackboneClassifier,
    OwnClassifier,
    ResNetArchitecture,
    SEResNeXtArchitecture,
    VGGArchitecture,
)
from zoo.cv.classification.config import ClassificationExperiment
from zoo.cv.classification.metric import Accuracy
from zoo.cv.classification.presenter import ClassificationPresenter
from zoo.cv.task import ImageTask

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
        return data

    @classmethod
    def reference_description(cls, config: ClassificationExperiment) -> Classes:
        return Classes(classes=tuple(map(str, range(config.model.num_classes or _IMAGENET_CLASSES))))

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Classes]:
        return read_split(path, split, self.description, self.config.data, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return ClassificationInputs(inputs, self.config.data)

    def metric(self) -> Accuracy:
        return Accuracy(self.description.classes)
