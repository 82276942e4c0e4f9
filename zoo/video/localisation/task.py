"""Temporal action localisation as a task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast

from readers.dataset import Data, Dataset
from readers.errors import DataError
from readers.order import Order
from readers.scan import Progress
from readers.temporal import Actions, read_split, read_training_data
from readers.temporal.class_scores import ClassScores
from readers.temporal.dataset import Videos
from readers.temporal.demo import write_demo
from readers.temporal.features import FeatureStream
from readers.temporal.inputs import FeatureInputs
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.task import Score, Scored, Task
from zoo.video.localisation.architecture import LocalisationArchitecture
from zoo.video.localisation.bmn.architecture import BMNArchitecture
from zoo.video.localisation.config import LocalisationExperiment
from zoo.video.localisation.ctcn.architecture import CTCNArchitecture
from zoo.video.localisation.metric import LocalisationMetric
from zoo.video.localisation.presenter import LocalisationPresenter
from zoo.video.localisation.scoring import load_class_scores, score_results

_ACTIVITYNET_CLASSES = 200
_PROPOSAL_SCORE = "auc"


class Localisation(Task[LocalisationExperiment, Actions]):
    config_type = LocalisationExperiment
    description_type = Actions
    architectures: ClassVar = {"ctcn": CTCNArchitecture, "bmn": BMNArchitecture}
    presenter_type = LocalisationPresenter
    score = "map"
    unit = "videos"
    sample_name = "made-up features of four actions"

    def __init__(self, config: LocalisationExperiment, description: Actions) -> None:
        super().__init__(config, description)
        if self._has_only_proposals(config):
            vars(self)["score"] = _PROPOSAL_SCORE

    @classmethod
    def _has_only_proposals(cls, config: Any) -> bool:
        """Such a model has no mAP. A user's class is not asked, since reading a run must not import it."""
        if cls.score != Localisation.score or config.metric.class_scores is not None:
            return False
        built_in: Any = cls.architectures.get(config.architecture_name)
        return built_in is not None and not built_in.has_classes(config)

    @classmethod
    def chosen_score(cls, config: Experiment) -> Score:
        if config.eval.score is None and cls._has_only_proposals(config):
            return Score(_PROPOSAL_SCORE, True)
        return super().chosen_score(config)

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
        class_scores = load_class_scores(config, path, data.description.classes)
        if class_scores is not None and "val" in data.splits:
            class_scores.require(video.truth for video in cast(Videos, data.splits["val"].dataset).videos)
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

    def order(self, dataset: Dataset, training: bool) -> Order:
        train = self.config.train
        if training and type(dataset) is Videos:
            return dataset.training_order(train.batch_size, self.config.seed, train.drop_last)
        return super().order(dataset, training)

    @cached_property
    def _class_scores(self) -> ClassScores | None:
        return load_class_scores(self.config, Path(self.config.data.path or "."), self.description.classes)

    def metric(self) -> LocalisationMetric:
        config = self.config
        has_classes = self.architecture_type(config.architecture_name).has_classes(config)
        background = next(iter(config.data.background_labels), "background")
        return LocalisationMetric(self.description.classes, config.metric, has_classes, self._class_scores, background)

    @classmethod
    def score_file(cls, config: LocalisationExperiment, results: Path, path: Path, split: str) -> Scored:
        return score_results(results, path, split, config)
