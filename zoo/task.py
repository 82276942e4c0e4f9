"""The contract between a problem and the engine: its data, its order, its metric, and the models that solve it.

A task's module must import without Paddle, because `check` and the config loader use it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple

from pydantic import ValidationError

from readers.dataset import Batch, ClassDescription, Data, Dataset, Description, DescriptionT, num_rows
from readers.errors import DataError
from readers.order import Order, Sequential, Shuffled
from readers.scan import Progress
from readers.subwords import Subwords
from zoo.architecture import Architecture, Inputs, Method, WeightPlan
from zoo.class_naming import Names, choose_names
from zoo.errors import ConfigError
from zoo.exhibits import Confusion
from zoo.experiment import Experiment, ExperimentT, combined_settings
from zoo.forwarding import Forwarding
from zoo.presenter import Presenter
from zoo.runtime.imports import IMPORT_PATH, import_object

if TYPE_CHECKING:
    from paddle.nn import Layer

__all__ = ["AnyTask", "ExperimentT", "Inputs", "Metric", "Score", "Scored", "Task", "WeightPlan"]

ArchitectureType = type[Architecture[Any, Any, Any]]
LOSS = "loss"  # the validation loss, among the scores
_LOWER_IS_BETTER = {LOSS, "error", "perplexity", "bits", "rmse", "mse", "mae", "mape", "nll", "wer", "cer", "fid"}


class Score(NamedTuple):
    name: str
    higher_is_better: bool


class Metric(ABC):
    """Scores gathered batch by batch. Parts gathered apart merge into the score of the whole."""

    @abstractmethod
    def update(self, predictions: Sequence[Any], batch: Batch) -> None: ...

    @abstractmethod
    def merge(self, other: Any) -> None: ...

    @abstractmethod
    def scores(self) -> dict[str, float]: ...

    def score_names(self) -> Sequence[str] | None:
        """All that `scores` can give, if that is known beforehand. `check` then refuses a wrong `eval.score`."""
        return None

    def miss(self, truth: Any) -> bool:
        """Count an unreadable sample as one for which nothing was predicted. False if this metric cannot."""
        return False

    def per_class(self) -> dict[str, dict[str, float | None]]:
        """For each score that has one, its value by class; None where a class is unscored."""
        return {}

    def confusion(self) -> Confusion | None:
        """For the report: which classes were taken for which."""
        return None

    def write(self, folder: Path) -> list[Path]:
        """For `eval --out`: write the predictions in the field's own format, and return the files' paths."""
        return []


@dataclass(frozen=True)
class Scored:
    """A file of predictions, scored."""

    metric: Metric
    details: Mapping[str, Any]  # for `--json`
    lines: Sequence[str]  # what was detected and found in the data


class Task(Forwarding, Generic[ExperimentT, DescriptionT]):
    """One kind of problem. The class reads data; an instance, which knows the data's description, does the rest."""

    config_type: ClassVar[type[Experiment]] = Experiment
    description_type: ClassVar[type[Description]] = Description
    architectures: ClassVar[Mapping[str, ArchitectureType]] = {}  # by `model.name`; the first is the default
    # The one that runs a user's plain `paddle.nn.Layer`, if this task can take one as `model.name`.
    network_architecture: ClassVar[ArchitectureType | None] = None
    presenter_type: ClassVar[type[Presenter[Any, Any]]] = Presenter
    score: ClassVar[str] = ""  # the one that picks the best checkpoint, unless `eval.score` names another
    higher_is_better: ClassVar[bool] = True  # of `score`
    has_fixed_shapes: ClassVar[bool] = True  # false if the shapes in a training step vary from batch to batch
    unit: ClassVar[str] = "samples"  # what `train.batch_size` counts
    searches: ClassVar[bool] = False  # `predict` runs the model many times, so `infer` is no measure of it
    takes_subwords: ClassVar[bool] = False  # its weights come with a vocabulary, which `read_with_subwords` gets
    sample_name: ClassVar[str] = "the task's sample data"  # the built-in data, in words

    def __init__(self, config: ExperimentT, description: DescriptionT) -> None:
        self.config = config
        self.description = description

    # The parts

    @cached_property
    def architecture(self) -> Architecture[ExperimentT, DescriptionT, Layer]:
        return self.build_architecture(self.architecture_type(self.config.architecture_name))

    @cached_property
    def presenter(self) -> Presenter[ExperimentT, DescriptionT]:
        presenter = self.presenter_type(self.config, self.description)
        self._lend_overrides("presenter", presenter)
        return presenter

    @classmethod
    def architecture_type(cls, name: str | None) -> ArchitectureType:
        """The one that `model.name` chooses. A user's class is imported."""
        if name is not None and name in cls.architectures:
            return cls.architectures[name]
        # A task that builds the model itself gives the name its own meaning.
        if name is None or "build_model" in cls._overrides("architecture"):
            if cls.network_architecture is not None and cls.may_be_network(name):
                return cls.network_architecture  # for an override that calls `super()`
            return next(iter(cls.architectures.values()), Architecture)
        if not IMPORT_PATH.fullmatch(name):
            raise ConfigError(f"model.name must be {', '.join(cls.architectures)}, or your own package.module:Class.")
        found = import_object(name, "model.name")
        if isinstance(found, type) and issubclass(found, Architecture):
            return found
        if cls.network_architecture is None:
            raise ConfigError(f"model.name: {name} is not a subclass of Architecture; name one that is.")
        return cls.network_architecture

    @classmethod
    def may_be_network(cls, name: str | None) -> bool:
        """Whether `model.name` could be a user's plain network, which only an import can tell for sure."""
        return cls.network_architecture is not None and IMPORT_PATH.fullmatch(name or "") is not None

    def build_architecture(self, kind: ArchitectureType) -> Architecture[ExperimentT, DescriptionT, Layer]:
        config: Experiment = self.config
        if not isinstance(config, kind.config_type):  # it was read as a network's, so it lacks this one's defaults
            config = self._settings_for(kind)
        architecture = kind(config, self.description)
        self._lend_overrides("architecture", architecture)
        return architecture

    def _settings_for(self, kind: ArchitectureType) -> Experiment:
        values = self.config.model_dump(mode="json")
        if values["model"].get("args") == {}:
            del values["model"]["args"]
        try:
            return combined_settings(self.config_type, kind.config_type).model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ConfigError(
                f"{'.'.join(map(str, problem['loc']))}: does not suit {self.config.architecture_name} "
                f"({problem['msg']}); set the keys of its `config_type`."
            ) from None

    def graph_method(self, name: str) -> Method:
        """The method that an export holds under this name."""
        method: Method = getattr(self if hasattr(self, name) else self.architecture, name)
        return method

    def use_graphs(self, graphs: Mapping[str, Method]) -> None:
        """Predict from an export from now on."""
        self.architecture.use_graphs(graphs)
        vars(self).update(graphs)

    def with_config(self, config: ExperimentT | None = None) -> Task[ExperimentT, DescriptionT]:
        """A new instance, whose architecture has no state yet."""
        return type(self)(config or self.config, self.description)

    # Data

    @classmethod
    @abstractmethod
    def write_sample(cls, folder: Path) -> None:
        """Write the built-in data into an empty folder, the same every time, in the layout users should copy."""

    @classmethod
    def store(cls, value: Any, folder: Path) -> Path:
        """Write data that was given from Python into an empty folder, as one file that `read` takes."""
        raise DataError(f"data is a {type(value).__name__}, but this task reads files; give their path.")

    @classmethod
    @abstractmethod
    def read(cls, config: ExperimentT, path: Path, progress: Progress | None) -> Data[DescriptionT]:
        """Find and check the split `train`, and `val` if the task has one."""

    @classmethod
    def read_for_fine_tuning(
        cls, config: ExperimentT, path: Path, progress: Progress | None, earlier: Mapping[str, Any]
    ) -> Data[DescriptionT]:
        """In place of `read` if `model.pretrained` is a run of this task, whose description is `earlier`."""
        return cls.read(config, path, progress)

    @classmethod
    def read_with_subwords(
        cls, config: ExperimentT, path: Path, progress: Progress | None, subwords: Subwords | None
    ) -> Data[DescriptionT]:
        """In place of `read` if the task `takes_subwords`. They are None if nothing brings a vocabulary.

        The description must keep them in a field `tokenizer`, from which the run hands them on.
        """
        return cls.read(config, path, progress)

    @classmethod
    @abstractmethod
    def reference_description(cls, config: ExperimentT) -> DescriptionT:
        """The data of the published recipe, for commands that need none."""

    @classmethod
    def name_classes(cls, description: DescriptionT, names: Names, say: Callable[[str], None]) -> DescriptionT:
        """For `convert`: the description of weights that came without data, with names for its classes."""
        if not isinstance(description, ClassDescription):
            raise ConfigError("--classes: this task has no classes; leave it out.")
        return description.model_copy(update={"classes": choose_names(len(description.classes), names, {}, say)})

    @classmethod
    def example_inputs(cls) -> Sequence[Any] | None:
        """Real inputs of `predict`, on which `export` checks converted weights, which have no data."""
        return None

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[DescriptionT]:
        """One split for evaluation, in the terms of this task's description."""
        raise ConfigError(f"task: {self.config.task} has no split to evaluate; give it `read_split` and `metric`.")

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        """Unlabelled inputs of `predict`: paths, or values from Python."""
        raise ConfigError(f"task: {self.config.task} cannot read the inputs of `predict`; give it `read_inputs`.")

    def order(self, dataset: Dataset, training: bool) -> Order:
        train = self.config.train
        if training:
            return Shuffled(len(dataset), train.batch_size, self.config.seed, train.drop_last)
        return Sequential(len(dataset), self.config.eval.batch_size or train.batch_size)

    def count(self, batch: Batch) -> int:
        """The size of a batch in `unit`s, padding included."""
        return num_rows(batch)

    def groups(self, batch: Batch) -> list[slice]:
        """Runs of rows that never share a micro-batch, such as buckets of sentences of different lengths."""
        return [slice(0, num_rows(batch))]

    # Scores

    @classmethod
    def chosen_score(cls, config: Experiment) -> Score:
        """The score that picks the best checkpoint and stops a run early."""
        name = config.eval.score or cls.score
        return Score(name, cls.is_higher_better(name))

    @property
    def score_in_use(self) -> Score:
        """`chosen_score` under this task's config, also if it sets `score` for each instance."""
        if self.config.eval.score in (None, self.score):
            return Score(self.score, self.higher_is_better)
        return self.chosen_score(self.config)

    @classmethod
    def is_higher_better(cls, name: str) -> bool:
        """For any score. Besides `score`, it goes by the name's words: `loss`, `error`, `rmse` and the like are low."""
        if name == cls.score:
            return cls.higher_is_better
        return _LOWER_IS_BETTER.isdisjoint(name.lower().split("_"))

    def metric(self) -> Metric:
        raise ConfigError(f"task: {self.config.task} has a split to evaluate, but no method `metric`; write it.")

    def score_remarks(self, scores: Mapping[str, float]) -> list[str]:
        """What a user should not overlook in these scores. It is said when training ends, and by `eval`."""
        return []

    @classmethod
    def score_file(cls, config: ExperimentT, results: Path, path: Path, split: str) -> Scored:
        """Score predictions such as `Metric.write` writes against the data at `path`, without a model."""
        raise ConfigError(f"task: {config.task} cannot score a file of results; give `eval` a run instead.")


AnyTask = Task[Experiment, Description]  # as the engine sees it: only the settings that every task has
