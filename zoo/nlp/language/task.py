"""Language modelling as a task."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from readers.corpus.demo import write_demo
from readers.corpus.prompts import Prompts
from readers.corpus.read import ROLES, Language, read_split, read_training_data
from readers.corpus.streams import Streams, TokenWindows
from readers.dataset import Data, Dataset
from readers.order import Order
from readers.scan import Progress
from readers.text.vocabulary import Vocabulary
from zoo.forwarding import forward
from zoo.nlp.language.architecture import LanguageArchitecture, LanguageNetworkArchitecture
from zoo.nlp.language.config import LanguageExperiment
from zoo.nlp.language.lstm import LSTMLanguageArchitecture
from zoo.nlp.language.metric import Perplexity
from zoo.nlp.language.presenter import LanguagePresenter
from zoo.task import Task


class LanguageModelling(Task[LanguageExperiment, Language]):
    config_type = LanguageExperiment
    description_type = Language
    architectures: ClassVar = {"lstm": LSTMLanguageArchitecture}
    network_architecture = LanguageNetworkArchitecture
    presenter_type = LanguagePresenter
    score = "perplexity"
    higher_is_better = False
    unit = "windows"
    sample_name = "made-up sentences about animals"

    # An export holds it, so a subclass's own `predict` reaches the model through it.
    next_tokens = forward("architecture", LanguageArchitecture.next_tokens)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.description.vocabulary)

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def read(cls, config: LanguageExperiment, path: Path, progress: Progress | None) -> Data[Language]:
        return read_training_data(path, config.data)

    @classmethod
    def reference_description(cls, config: LanguageExperiment) -> Language:
        size = config.data.max_vocabulary
        vocabulary = Vocabulary.from_counts(dict.fromkeys(map(str, range(size)), 1), ROLES, size)
        return Language(unit=config.data.unit, vocabulary=vocabulary.tokens)

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Language]:
        return read_split(path, split, self.description, self.config.data)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return Prompts(inputs, self.vocabulary, self.description.unit, self.config.data)

    def order(self, dataset: Dataset, training: bool) -> Order:
        """Training batches all have the same rows, so a row's state always stays with the same rank."""
        if not isinstance(dataset, TokenWindows):
            return super().order(dataset, training)
        size = self.config.train.batch_size
        if not training:
            size = self.config.eval.batch_size or size
        return Streams(len(dataset), size, drop_last=training)

    def metric(self) -> Perplexity:
        return Perplexity(self.description)
