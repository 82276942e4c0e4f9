"""The `Task` contract: a problem's data, batch order and metric, and the models that can solve it.

A task's module must import without Paddle, because `check` and the config loader use it. The docstrings here are also
the text of docs/reference/contracts.md.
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
from readers.settings import IMPORT_PATH
from readers.subwords import Subwords
from zoo.architecture import Architecture, Inputs, Method, WeightPlan
from zoo.class_naming import Names, choose_names
from zoo.errors import ConfigError
from zoo.exhibits import Confusion
from zoo.experiment import Experiment, ExperimentT, combined_settings
from zoo.forwarding import Forwarding
from zoo.presenter import Presenter
from zoo.runtime.imports import import_object

if TYPE_CHECKING:
    from paddle.nn import Layer

__all__ = ["AnyTask", "ExperimentT", "Inputs", "Metric", "Score", "Scored", "Task", "WeightPlan"]

ArchitectureType = type[Architecture[Any, Any, Any]]
LOSS = "loss"  # the validation loss, among the scores
_LOWER_IS_BETTER = {LOSS, "error", "perplexity", "bits", "rmse", "mse", "mae", "mape", "nll", "wer", "cer", "fid"}


class Score(NamedTuple):
    """A metric's name and direction."""

    name: str
    """A key of `Metric.scores`."""
    higher_is_better: bool
    """False for a metric such as an error or a loss."""


class Metric(ABC):
    """Accumulates scores over one evaluation. In distributed training, each process has its own."""

    @abstractmethod
    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        """Required. Adds one batch. `predictions` has one item for each sample of `batch`."""

    @abstractmethod
    def merge(self, other: Any) -> None:
        """Required. Adds the samples that `other`, the metric of another process, has seen."""

    @abstractmethod
    def scores(self) -> dict[str, float]:
        """Required. Returns each score by name, once all batches have been added."""

    def score_names(self) -> Sequence[str] | None:
        """Returns every name that `scores` can return, so that `check` can reject a wrong `eval.score`.

        Default: None, which means that the names are not known in advance.
        """
        return None

    def miss(self, truth: Any) -> bool:
        """Counts an unreadable sample as one for which nothing was predicted, and returns True.

        `truth` comes from `Dataset.truth`. Default: False, which leaves the sample out of the score.
        """
        return False

    def per_class(self) -> dict[str, dict[str, float | None]]:
        """Returns `{metric: {class: score}}` for `eval` and the report. A class without a score has None."""
        return {}

    def confusion(self) -> Confusion | None:
        """Returns the confusion matrix for the report. Default: None."""
        return None

    def write(self, folder: Path) -> list[Path]:
        """For `eval --out`. Writes the predictions into `folder` in a standard format, and returns the paths."""
        return []


@dataclass(frozen=True)
class Scored:
    """The result of `Task.score_file`."""

    metric: Metric
    """The metric, with all predictions added."""
    details: Mapping[str, Any]
    """Extra keys for `eval --json`."""
    lines: Sequence[str]
    """Lines to print about the data."""


class Task(Forwarding, Generic[ExperimentT, DescriptionT]):
    """One kind of problem, chosen by the config key `task`.

    The class methods read the data, which gives a description (such as the class names). An instance is then made from
    the config and that description, and keeps them as `self.config` and `self.description`.
    """

    config_type: ClassVar[type[Experiment]] = Experiment
    """The type of the config. Subclass `Experiment` to add keys."""
    description_type: ClassVar[type[Description]] = Description
    """The type of the description, which is saved with the weights."""
    architectures: ClassVar[Mapping[str, ArchitectureType]] = {}
    """The task's architectures by `model.name`. The first is the default."""
    network_architecture: ClassVar[ArchitectureType | None] = None
    """The architecture that wraps a plain `paddle.nn.Layer` named in `model.name`. None forbids such a layer."""
    presenter_type: ClassVar[type[Presenter[Any, Any]]] = Presenter
    """The class that shows this task's predictions."""
    score: ClassVar[str] = ""
    """Required with a validation split. The metric that picks the best checkpoint, unless `eval.score` is set."""
    higher_is_better: ClassVar[bool] = True
    """The direction of `score`."""
    has_fixed_shapes: ClassVar[bool] = True
    """Set it to False if shapes vary between batches. It affects `gpu.autotune` and `train.to_static`."""
    unit: ClassVar[str] = "samples"
    """What `train.batch_size` counts, such as "tokens"."""
    searches: ClassVar[bool] = False
    """Set it to True if `predict` runs the model many times, as in beam search. Benchmarks then time `predict`."""
    takes_subwords: ClassVar[bool] = False
    """Set it to True if pretrained weights come with a tokenizer. `read_with_subwords` then replaces `read`."""
    sample_name: ClassVar[str] = "the task's sample data"
    """The name of the demo data in messages."""

    def __init__(self, config: ExperimentT, description: DescriptionT) -> None:
        self.config = config
        self.description = description

    # The parts

    @cached_property
    def architecture(self) -> Architecture[ExperimentT, DescriptionT, Layer]:
        """Provided. The task's `Architecture`, built on first use."""
        return self.build_architecture(self.architecture_type(self.config.architecture_name))

    @cached_property
    def presenter(self) -> Presenter[ExperimentT, DescriptionT]:
        """Provided. The task's `Presenter`, built on first use."""
        presenter = self.presenter_type(self.config, self.description)
        self._apply_overrides("presenter", presenter)
        return presenter

    @classmethod
    def architecture_type(cls, name: str | None) -> ArchitectureType:
        """Provided. Returns the class that `model.name` selects, and imports it if it is your own."""
        if name is not None and name in cls.architectures:
            return cls.architectures[name]
        # A task that overrides `build_model` interprets the name itself.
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
        """Provided. Says, without importing it, whether `name` could be a plain `paddle.nn.Layer`."""
        return cls.network_architecture is not None and IMPORT_PATH.fullmatch(name or "") is not None

    def build_architecture(self, kind: ArchitectureType) -> Architecture[ExperimentT, DescriptionT, Layer]:
        """Provided. Returns an instance of `kind`, with the methods that this task overrides."""
        config: Experiment = self.config
        if not isinstance(config, kind.config_type):  # it was parsed as a plain network's, without these defaults
            config = self._settings_for(kind)
        architecture = kind(config, self.description)
        self._apply_overrides("architecture", architecture)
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
                f"({problem['msg']}); use the keys of that class's `config_type`."
            ) from None

    def graph_method(self, name: str) -> Method:
        """Provided. Returns the method of the task or architecture that is exported as the graph `name`."""
        method: Method = getattr(self if hasattr(self, name) else self.architecture, name)
        return method

    def use_graphs(self, graphs: Mapping[str, Method]) -> None:
        """Provided. Called when an export is loaded. See `Architecture.use_graphs`."""
        self.architecture.use_graphs(graphs)
        vars(self).update(graphs)

    def with_config(self, config: ExperimentT | None = None) -> Task[ExperimentT, DescriptionT]:
        """Provided. Returns a new task with the same description, and by default the same config."""
        return type(self)(config or self.config, self.description)

    # Data

    @classmethod
    @abstractmethod
    def write_sample(cls, folder: Path) -> None:
        """Required. Writes the demo data into the empty `folder`, for `sample` and for runs without `--data`.

        The files must be the same every time, and in the layout that `read` takes.
        """

    @classmethod
    def store(cls, value: Any, folder: Path) -> Path:
        """Saves data given from Python, such as arrays, as one file in the empty `folder`, and returns its path.

        `read` then gets that path. Default: the task takes only paths.
        """
        raise DataError(f"data is a {type(value).__name__}, but this task reads files; give their path.")

    @classmethod
    @abstractmethod
    def read(cls, config: ExperimentT, path: Path, progress: Progress | None) -> Data[DescriptionT]:
        """Required. Lists and checks the data at `path`, for `train` and `check`.

        Returns the description, the split `train`, and the split `val` if there is one. If you take validation samples
        from the training data, follow `data.validate_on`. Call `progress(done, total)` to show a progress bar.
        """

    @classmethod
    def read_for_fine_tuning(
        cls, config: ExperimentT, path: Path, progress: Progress | None, earlier: Mapping[str, Any]
    ) -> Data[DescriptionT]:
        """Replaces `read` when `model.pretrained` is a run of this task. `earlier` is that run's description.

        Use it to keep the earlier vocabulary, for example. Default: calls `read`.
        """
        return cls.read(config, path, progress)

    @classmethod
    def read_with_subwords(
        cls, config: ExperimentT, path: Path, progress: Progress | None, subwords: Subwords | None
    ) -> Data[DescriptionT]:
        """Replaces `read` when `takes_subwords` is set. `subwords` is the tokenizer, or None if there is none yet.

        The description must store the tokenizer in a field named `tokenizer`. Default: calls `read`.
        """
        return cls.read(config, path, progress)

    @classmethod
    @abstractmethod
    def reference_description(cls, config: ExperimentT) -> DescriptionT:
        """Required. Returns a typical description, for `estimate`, `benchmark` and `convert`, which need no data."""

    @classmethod
    def name_classes(cls, description: DescriptionT, names: Names, say: Callable[[str], None]) -> DescriptionT:
        """For `convert`. Returns `description` with the class names from `--classes`. `say` prints a message.

        `names` is a list, the name of a known data set, or None. The default works for any `ClassDescription`.
        """
        if not isinstance(description, ClassDescription):
            raise ConfigError("--classes: this task has no classes; leave it out.")
        return description.model_copy(update={"classes": choose_names(len(description.classes), names, {}, say)})

    @classmethod
    def example_inputs(cls) -> Sequence[Any] | None:
        """Returns a few inputs of `predict`, on which `export` checks converted weights that have no data.

        Default: None, and the user must give `--data` or `--inputs`.
        """
        return None

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[DescriptionT]:
        """Required for `eval`. Returns the one split named `split`, with the labels of `self.description`.

        `export` and `report --evaluate` also call it.
        """
        raise ConfigError(f"task: {self.config.task} has no split to evaluate; define `read_split` and `metric`.")

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        """Required for `predict`. Returns a data set of unlabelled inputs, which are paths or Python values."""
        raise ConfigError(f"task: {self.config.task} cannot read the inputs of `predict`; define `read_inputs`.")

    def order(self, dataset: Dataset, training: bool) -> Order:
        """Returns the sample indices of each batch, as a `readers.order.Order`. Override it to batch by length.

        Default: shuffled for training, and sequential otherwise.
        """
        train = self.config.train
        if training:
            return Shuffled(len(dataset), train.batch_size, self.config.seed, train.drop_last)
        return Sequential(len(dataset), self.config.eval.batch_size or train.batch_size)

    def count(self, batch: Batch) -> int:
        """Returns the size of a batch in units of `unit`, including padding. Default: the number of samples."""
        return num_rows(batch)

    def groups(self, batch: Batch) -> list[slice]:
        """Returns slices of a batch that must not share a micro-batch, such as length buckets. Default: one slice."""
        return [slice(0, num_rows(batch))]

    # Scores

    @classmethod
    def chosen_score(cls, config: Experiment) -> Score:
        """Provided. Returns the metric that picks the best checkpoint and controls early stopping."""
        name = config.eval.score or cls.score
        return Score(name, cls.is_higher_better(name))

    @property
    def score_in_use(self) -> Score:
        """Provided. Like `chosen_score`, but it also sees a `score` that was set on the instance."""
        if self.config.eval.score in (None, self.score):
            return Score(self.score, self.higher_is_better)
        return self.chosen_score(self.config)

    @classmethod
    def is_higher_better(cls, name: str) -> bool:
        """Returns the direction of any metric, for `eval.score` and `compare`.

        Default: lower is better if the name has a word such as `loss`, `error` or `rmse`.
        """
        if name == cls.score:
            return cls.higher_is_better
        return _LOWER_IS_BETTER.isdisjoint(name.lower().split("_"))

    def metric(self) -> Metric:
        """Required with a validation split. Returns an empty `Metric` at the start of each evaluation."""
        raise ConfigError(f"task: {self.config.task} has a split to evaluate, but no method `metric`; define it.")

    def score_remarks(self, scores: Mapping[str, float]) -> list[str]:
        """Returns warnings about these scores. They are printed after `train` and `eval`, and shown in the report."""
        return []

    @classmethod
    def score_file(cls, config: ExperimentT, results: Path, path: Path, split: str) -> Scored:
        """For `eval -c`. Scores the predictions in `results` against a split of the data at `path`, without a model."""
        raise ConfigError(f"task: {config.task} cannot score a file of results; give `eval` a run instead.")


AnyTask = Task[Experiment, Description]  # as the engine sees it: only the settings that every task has
