"""Pretraining on plain text as a task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from readers.dataset import Data, Dataset
from readers.order import Order
from readers.pretraining import PretrainingText, read_split, read_training_data
from readers.pretraining.demo import write_demo
from readers.pretraining.inputs import TextsToFill
from readers.pretraining.order import Permuted
from readers.scan import Progress
from readers.subwords import Subwords
from zoo.class_naming import Names
from zoo.nlp.pretraining.architecture import BertPretraining
from zoo.nlp.pretraining.config import PretrainingExperiment
from zoo.nlp.pretraining.metric import PretrainingScores
from zoo.nlp.pretraining.presenter import PretrainingPresenter
from zoo.task import Metric, Task

_EXAMPLES = ("A [MASK].", "It [MASK] a [MASK].")


class Pretraining(Task[PretrainingExperiment, PretrainingText]):
    config_type = PretrainingExperiment
    description_type = PretrainingText
    architectures: ClassVar = {"bert": BertPretraining}
    presenter_type = PretrainingPresenter
    score = "masked_lm_accuracy"
    has_fixed_shapes = False
    takes_subwords = True
    sample_name = "made-up stories"

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def read(cls, config: PretrainingExperiment, path: Path, progress: Progress | None) -> Data[PretrainingText]:
        return cls.read_with_subwords(config, path, progress, None)

    @classmethod
    def read_with_subwords(
        cls, config: PretrainingExperiment, path: Path, progress: Progress | None, subwords: Subwords | None
    ) -> Data[PretrainingText]:
        model = config.model
        return read_training_data(path, config.data, progress, subwords or model.vocabulary_size, model.next_sentence)

    @classmethod
    def reference_description(cls, config: PretrainingExperiment) -> PretrainingText:
        return PretrainingText(vocabulary_size=config.model.vocabulary_size)

    @classmethod
    def name_classes(cls, description: PretrainingText, names: Names, say: Callable[[str], None]) -> PretrainingText:
        return description if names is None else super().name_classes(description, names, say)

    @classmethod
    def example_inputs(cls) -> Sequence[Any]:
        return _EXAMPLES

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[PretrainingText]:
        return read_split(path, split, self.description, self.config.data, progress, self.config.model.next_sentence)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return TextsToFill(inputs, self.description.subwords, self.config.data, self.config.model.next_sentence)

    def order(self, dataset: Dataset, training: bool) -> Order:
        if not training:
            return super().order(dataset, training)
        train = self.config.train
        return Permuted(len(dataset), train.batch_size, self.config.seed, train.drop_last)

    def metric(self) -> Metric:
        return PretrainingScores(self.config.model.next_sentence)
