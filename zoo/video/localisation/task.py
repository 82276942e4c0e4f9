"""Temporal action localisation as a task."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from readers.dataset import Data, Dataset
from readers.errors import DataError
from readers.scan import Progress
from readers.temporal import Actions, read_split, read_training_data
from readers.temporal.demo import write_demo
from readers.temporal.features import FeatureStream
from readers.temporal.inputs import FeatureInputs
from zoo.errors import ConfigError
from zoo.task import Scored, Task
from zoo.video.localisation.architecture import LocalisationArchitecture
from zoo.video.localisation.config import LocalisationExperiment
from zoo.video.localisation.ctcn.architecture import CTCNArchitecture
from zoo.video.localisation.metric import MeanAP
from zoo.video.localisation.presenter import LocalisationPresenter
from zoo.video.localisation.scoring import score_results

_ACTIVITYNET_CLASSES = 200


class Localisation(Task[LocalisationExperiment, Actions]):
    config_type = LocalisationExperiment
    description_type = Actions
    architectures: ClassVar = {"ctcn": CTCNArchitecture}
    presenter_type = LocalisationPresenter
    score = "map"
    unit = "videos"
    sample_name = "made-up features of four actions"

    @classmethod
    def architecture_type(cls, name: str | None) -> type[LocalisationArchitecture[Any, Any]]:
        found = super().architecture_type(name)
        if not issubclass(found, LocalisationArchitecture):
            raise ConfigError(f"model.name: {name} is not a subclass of LocalisationArchitecture; name one that is.")
        return found

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def read(cls, config: LocalisationExperiment, path: Path, progress: Progress | None) -> Data[Actions]:
        architecture = cls.architecture_type(config.architecture_name)
        data = read_training_data(
            path,
            config.data,
            progress,
            targets=architecture.targets(config),
            anchor_fit=architecture.anchor_fit(config),
        )
        num_classes = len(data.description.classes)
        if config.model.num_classes not in (None, num_classes):
            raise DataError(
                f"{path}: has {num_classes} classes without the background, but model.num_classes is "
                f"{config.model.num_classes}; remove that setting to take the count from the data."
            )
        return replace(data, detected=[*data.detected, *architecture.advice(config, data.description)])

    @classmethod
    def reference_description(cls, config: LocalisationExperiment) -> Actions:
        width = config.data.feature_width or cls.architecture_type(config.architecture_name).reference_width(config)
        classes = tuple(map(str, range(config.model.num_classes or _ACTIVITYNET_CLASSES)))
        return Actions(classes=classes, streams=(FeatureStream(width=width),))

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Actions]:
        fit = self.architecture_type(self.config.architecture_name).anchor_fit(self.config)
        return read_split(path, split, self.description, self.config.data, progress, anchor_fit=fit)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return FeatureInputs(inputs, self.description, self.config.data)

    def metric(self) -> MeanAP:
        return MeanAP(self.description.classes, self.config.metric)

    @classmethod
    def score_file(cls, config: LocalisationExperiment, results: Path, path: Path, split: str) -> Scored:
        return score_results(results, path, split, config)
