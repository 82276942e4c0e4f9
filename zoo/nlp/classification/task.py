"""Labelled text as a task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from readers.dataset import Data, Dataset
from readers.errors import DataError, some
from readers.labelled_text import TextLabels, read_split, read_training_data
from readers.labelled_text.dataset import Texts
from readers.labelled_text.demo import write_demo
from readers.labelled_text.inputs import TextInputs
from readers.labelled_text.order import LengthGrouped, LongestFirst
from readers.labelled_text.tables import store_table
from readers.order import Order
from readers.scan import Progress
from readers.subwords import Subwords
from readers.subwords.learning import BERT_VOCABULARY
from zoo.class_naming import Names, choose_names
from zoo.errors import ConfigError
from zoo.nlp.classification.architecture import BertArchitecture, OwnTextClassifier, XLNetArchitecture
from zoo.nlp.classification.config import TextExperiment
from zoo.nlp.classification.metric import ClassScores, NumberScores
from zoo.nlp.classification.presenter import TextPresenter
from zoo.task import Metric, Task

_EXAMPLES = ("A short text.", "This one is a little longer, so that the other is padded.")


def _vocabulary_size(config: TextExperiment) -> int:
    return getattr(config.model, "vocabulary_size", BERT_VOCABULARY)


class TextClassification(Task[TextExperiment, TextLabels]):
    config_type = TextExperiment
    description_type = TextLabels
    architectures: ClassVar = {"bert": BertArchitecture, "xlnet": XLNetArchitecture}
    network_architecture = OwnTextClassifier
    presenter_type = TextPresenter
    score = "accuracy"
    has_fixed_shapes = False
    takes_subwords = True
    sample_name = "made-up reviews"

    def __init__(self, config: TextExperiment, description: TextLabels) -> None:
        super().__init__(config, description)
        if self.score == "accuracy" and description.is_regression:
            vars(self)["score"] = "pearson"  # the data decides, which the class cannot know

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def store(cls, value: Any, folder: Path) -> Path:
        return store_table(value, folder)

    @classmethod
    def read(cls, config: TextExperiment, path: Path, progress: Progress | None) -> Data[TextLabels]:
        return cls.read_with_subwords(config, path, progress, None)

    @classmethod
    def read_with_subwords(
        cls, config: TextExperiment, path: Path, progress: Progress | None, subwords: Subwords | None
    ) -> Data[TextLabels]:
        data = read_training_data(path, config.data, progress, subwords or _vocabulary_size(config))
        known = data.description
        if config.model.num_classes not in (None, len(known.classes) or 1):
            found = "regression labels" if known.is_regression else f"{len(known.classes)} classes"
            raise DataError(
                f"{path}: has {found}, but model.num_classes is {config.model.num_classes}; "
                "remove that setting to take the count from the data."
            )
        cls(config, known).metric()  # so that `check` rejects a wrong metric.positive_class too
        return data

    @classmethod
    def reference_description(cls, config: TextExperiment) -> TextLabels:
        count = config.model.num_classes or 2
        classes = tuple(map(str, range(count))) if count > 1 else ()
        return TextLabels(classes=classes, vocabulary_size=_vocabulary_size(config), longest=config.data.max_length)

    @classmethod
    def name_classes(cls, description: TextLabels, names: Names, say: Callable[[str], None]) -> TextLabels:
        if description.is_regression:
            return description
        classes = choose_names(len(description.classes), names, {}, say)
        return description.model_copy(update={"classes": classes, "first_number": description.first_number or 0})

    @classmethod
    def example_inputs(cls) -> Sequence[Any]:
        return _EXAMPLES

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[TextLabels]:
        return read_split(path, split, self.description, self.config.data, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return TextInputs(inputs, self.description, self.config.data)

    def order(self, dataset: Dataset, training: bool) -> Order:
        if not isinstance(dataset, Texts):  # a subclass's own
            return super().order(dataset, training)
        config = self.config
        size = config.train.batch_size
        if training:
            return LengthGrouped(dataset.lengths, size, config.data.length_pool, config.seed, config.train.drop_last)
        return LongestFirst(dataset.lengths, config.eval.batch_size or size)

    def metric(self) -> Metric:
        classes = self.description.classes
        named = self.config.metric.positive_class
        if named is not None and (len(classes) != 2 or named not in classes):
            raise ConfigError(
                f"metric.positive_class is {named!r}, but the data has {some(classes) or 'numbers'}; "
                "name one of two classes, or remove the setting."
            )
        if self.description.is_regression:
            return NumberScores()
        return ClassScores(classes, classes.index(named or classes[1]) if len(classes) == 2 else None)
