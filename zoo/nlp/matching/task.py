"""Text matching as a task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from readers.dataset import Data, Dataset
from readers.labelled_text.tables import store_table
from readers.matching import PairDescription, read_split, read_training_data
from readers.matching.dataset import PairInputs
from readers.matching.demo import write_demo
from readers.scan import Progress
from zoo.nlp.matching.architecture import PyramidArchitecture
from zoo.nlp.matching.config import MatchingExperiment
from zoo.nlp.matching.metric import Retrieval
from zoo.nlp.matching.presenter import MatchPresenter
from zoo.task import Metric, Task


class Matching(Task[MatchingExperiment, PairDescription]):
    config_type = MatchingExperiment
    description_type = PairDescription
    architectures: ClassVar = {"pyramid_dnn": PyramidArchitecture}
    presenter_type = MatchPresenter
    score = "mrr"
    has_fixed_shapes = False
    sample_name = "made-up searches and products"

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def store(cls, value: Any, folder: Path) -> Path:
        return store_table(value, folder)

    @classmethod
    def read(cls, config: MatchingExperiment, path: Path, progress: Progress | None) -> Data[PairDescription]:
        return read_training_data(path, config.data, config.hasher, progress)

    @classmethod
    def reference_description(cls, config: MatchingExperiment) -> PairDescription:
        longest = config.data.max_length * (1 + config.model.phrases)
        return PairDescription(longest_query=longest, longest_match=longest)

    @classmethod
    def example_inputs(cls) -> Sequence[Any]:
        return [("a query", "Its match."), ("a longer query, so that the other is padded", "This one is longer too.")]

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[PairDescription]:
        return read_split(path, split, self.description, self.config.data, self.config.hasher, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return PairInputs(inputs, self.description, self.config.hasher, self.config.data)

    def metric(self) -> Metric:
        return Retrieval(self.config.data.max_candidates)
