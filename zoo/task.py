"""The contract between a model family and the engine.

A task's module must import without Paddle, because `check` and the config loader use it. Import the
model and the loss inside the methods that need them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from readers.dataset import Batch, Data, Dataset, Description, DescriptionT, num_rows
from readers.errors import DataError
from readers.order import Order, Sequential, Shuffled
from readers.scan import Progress
from zoo.errors import ConfigError
from zoo.exhibits import Case, Confusion, Exhibit
from zoo.experiment import Experiment
from zoo.graphs import Graph

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

ExperimentT = TypeVar("ExperimentT", bound=Experiment)
_MAX_NOTE = 1000


class Inputs:
    """One micro-batch. `inputs[name]` is a tensor on the device, and `inputs.host[name]` the NumPy array.

    `carry` is recurrent state, with a row per sample. What a task puts there it finds again, without its
    gradient, for the same rows of the next batch. It is empty when an epoch or an evaluation starts.
    """

    def __init__(
        self, host: Batch, to_tensor: Callable[[np.ndarray], Tensor], carry: dict[str, Tensor] | None = None
    ) -> None:
        self.host = host
        self.carry = carry if carry is not None else {}
        self._to_tensor = to_tensor
        self.tensors: dict[str, Tensor] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.host

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.tensors:
            self.tensors[name] = self._to_tensor(self.host[name])
        return self.tensors[name]


class Metric(ABC):
    """Scores gathered batch by batch. Parts gathered apart merge into the score of the whole."""

    @abstractmethod
    def update(self, predictions: Sequence[Any], batch: Batch) -> None: ...

    @abstractmethod
    def merge(self, other: Any) -> None: ...

    @abstractmethod
    def scores(self) -> dict[str, float]: ...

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


@dataclass(frozen=True)
class WeightPlan:
    """How the tensors of a pretrained file map onto a model. Any tensor it does not account for is an error."""

    rename: Mapping[str, str] = field(default_factory=dict)  # name in the file -> name in the model
    unused: tuple[str, ...] = ()  # prefixes, in the file, of what the model has no use for
    new: tuple[str, ...] = ()  # prefixes, in the model, of what such a file never holds
    head: tuple[str, ...] = ()  # prefixes, in the model, of what starts afresh when the classes differ


class Task(ABC, Generic[ExperimentT, DescriptionT]):
    """One kind of problem. The class reads data; an instance, which knows the data's description, does the rest."""

    config_type: ClassVar[type[Experiment]] = Experiment
    description_type: ClassVar[type[Description]] = Description
    score: ClassVar[str]  # the one that picks the best checkpoint
    higher_is_better: ClassVar[bool] = True
    has_fixed_shapes: ClassVar[bool] = True  # false if the shapes in a training step vary from batch to batch
    unit: ClassVar[str] = "samples"  # what `train.batch_size` counts
    searches: ClassVar[bool] = False  # `predict` runs the model many times, so `infer` is no measure of it
    sample_name: ClassVar[str] = "the task's sample data"  # the built-in data, in words

    def __init__(self, config: ExperimentT, description: DescriptionT) -> None:
        self.config = config
        self.description = description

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
        """Find and check the splits `train` and `val`."""

    @classmethod
    def read_for_fine_tuning(
        cls, config: ExperimentT, path: Path, progress: Progress | None, earlier: Mapping[str, Any]
    ) -> Data[DescriptionT]:
        """In place of `read` if `model.pretrained` is a run of this task, whose description is `earlier`."""
        return cls.read(config, path, progress)

    @classmethod
    @abstractmethod
    def reference_description(cls, config: ExperimentT) -> DescriptionT:
        """The data of the published recipe, for commands that need none."""

    @abstractmethod
    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[DescriptionT]:
        """One split for evaluation, in the terms of this task's description."""

    @abstractmethod
    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        """Unlabelled inputs of `predict`: paths, or values from Python."""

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

    @abstractmethod
    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """The costliest batch of `size` units. Build it with `repeat_sample`, so that it takes no memory."""

    def random_batch(self, size: int, training: bool, rng: np.random.Generator) -> Batch:
        """For benchmarks: `synthetic_batch` in memory of its own, with rows that differ as real ones do."""
        batch = {name: np.array(array, order="C") for name, array in self.synthetic_batch(size, training).items()}
        for name, draw in self.random_values(rng).items():
            if name in batch:
                batch[name][...] = draw(size=batch[name].shape)
        return batch

    def random_values(self, rng: np.random.Generator) -> Mapping[str, Callable[..., np.ndarray]]:
        """How `random_batch` fills an array of each name, given its `size`. The others repeat one sample."""
        return {}

    def smaller_input(self) -> dict[str, Any]:
        """Overrides that shrink the input, whose saving `estimate` shows."""
        return {}

    # Model

    @abstractmethod
    def build_model(self) -> Layer: ...

    def plan_weights(self, model: Layer, names: Collection[str]) -> WeightPlan:
        """For a pretrained file that holds tensors of these names."""
        return WeightPlan()

    def recompute_blocks(self, model: Layer) -> list[Layer]:
        """The layers that `train.recompute` runs twice. They must not contain each other.

        By default, the outermost members of a `Sequential` or `LayerList` that have layers of their own.
        """
        from paddle import nn

        containers = (nn.Sequential, nn.LayerList)
        blocks = []
        for child in model.children():
            is_block = isinstance(model, containers) and not isinstance(child, containers) and child.sublayers()
            blocks += [child] if is_block else self.recompute_blocks(child)
        return blocks

    def allows_cpu_kernels(self) -> bool:
        """Whether to use the CPU's fast paths. A step that takes the gradient of a gradient is redone without them."""
        return self.loss.__module__.startswith("zoo.")

    @abstractmethod
    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """What each loss term is divided by (images, pixels, tokens, positives), counted over the batch."""

    @abstractmethod
    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        """Named terms, each a float32 sum over the micro-batch and never a mean."""

    @abstractmethod
    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        """The part of prediction that runs on the device. Each output has a row per sample."""

    def predict(self, model: Layer, inputs: Inputs) -> Sequence[Any]:
        """A prediction per sample, on the host. Raises FloatingPointError rather than return nonsense."""
        outputs = {name: tensor.numpy() for name, tensor in self.infer(model, inputs).items()}
        for name, values in outputs.items():
            if not np.isfinite(values).all():
                raise FloatingPointError(f"the model's {name} are not finite")
        return [{name: values[row] for name, values in outputs.items()} for row in range(num_rows(outputs))]

    def infer_arrays(self, model: Layer, batch: Batch) -> Sequence[dict[str, np.ndarray]]:
        """For a `predict` that feeds the model in parts of its own: the checked outputs of `infer`, by row."""
        import paddle

        with paddle.no_grad():
            return Task.predict(self, model, Inputs(batch, paddle.to_tensor))

    # Export

    def graphs(self) -> dict[str, Graph]:
        """The methods that an export holds, by name. `predict` must reach the model through these alone."""
        return {"infer": Graph(self.synthetic_batch(2, training=False))}

    def export_files(self) -> dict[str, bytes]:
        """What a program without this package needs besides the config and the description, by file name."""
        return {}

    # Results

    @abstractmethod
    def metric(self) -> Metric: ...

    @classmethod
    def score_file(cls, config: ExperimentT, results: Path, path: Path, split: str) -> Scored:
        """Score predictions such as `Metric.write` writes against the data at `path`, without a model."""
        raise ConfigError(f"task: {config.task} cannot score a file of results; give `eval` a run instead.")

    @abstractmethod
    def report(self, prediction: Any) -> dict[str, Any]:
        """A prediction as plain JSON values, in the user's own names and units."""

    def headline(self, report: Mapping[str, Any]) -> str:
        """A report in one line."""
        return ", ".join(f"{key}: {value}" for key, value in report.items() if key != "input")

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        """Write pictures of one prediction, with names that start like `stem`, and return their paths."""
        return []

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> Iterable[float]:
        """How wrong each prediction of an evaluation is, and 0 if it is right. report.html shows the worst."""
        return ()

    def num_alike(self) -> int:
        """How many neighbouring samples are so alike that report.html shows only the worst of them."""
        return 1

    def exhibit(self, case: Case) -> Exhibit:
        """One prediction of an evaluation, for report.html and VisualDL."""
        report = {"input": case.dataset.name(case.index), **self.report(case.prediction)}
        return Exhibit(notes={"Prediction": self.headline(report)[:_MAX_NOTE]})

    def improvise(self, model: Layer) -> list[Exhibit]:
        """What the model makes without an input, for report.html. It is asked after every evaluation."""
        return []

    def write_reports(self, reports: Sequence[Mapping[str, Any]], folder: Path) -> None:
        """For `predict --out`: write all reports, those with an `error` too, in the field's own format."""
        return
