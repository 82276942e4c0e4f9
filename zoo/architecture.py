"""The contract between a model and the engine: its network, its losses and updates, its decoding and its exports.

An architecture's module must import without Paddle, because `check` and the config loader use it. Import the network
inside the methods that need it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from readers.dataset import Batch, DescriptionT, num_rows
from zoo.errors import ConfigError
from zoo.exhibits import Exhibit
from zoo.experiment import Experiment, ExperimentT, OptimizerConfig, ScheduleConfig
from zoo.graphs import Graph

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

ModelT = TypeVar("ModelT", bound="Layer")
Shapes = Mapping[str, tuple[int, ...]]  # of a file's tensors, by their names there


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

    def with_host(self, host: Batch) -> Inputs:
        """Other arrays for the same device, without recurrent state."""
        return Inputs(host, self._to_tensor)


Method = Callable[[Any, Inputs], dict[str, "Tensor"]]  # of a model and its inputs, such as `loss` and `infer`


@dataclass(frozen=True)
class Update:
    """One optimiser's part of a training step: a forward and a backward pass over the batch, then new weights."""

    name: str  # "main"; or "discriminator", "generator"
    layers: tuple[str, ...]  # the paths of the layers or parameters that it trains. Empty: the whole model
    loss: Method  # as `Architecture.loss`
    every: int = 1  # it runs in the steps whose number, counted from 1, is a multiple of this
    second_order: bool = False  # its loss calls `paddle.grad`, as a gradient penalty does
    optimizer: OptimizerConfig | None = None  # None: the config's `optimizer`
    schedule: ScheduleConfig | None = None  # None: the config's `schedule`


class Stateful(Protocol):
    """Something that changes in training, and that a checkpoint must hold."""

    def state(self) -> Mapping[str, Tensor | np.ndarray]:
        """Its arrays by name. The caller copies them, except for NumPy arrays that are read-only and no views."""

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Become what it was when `state` returned these."""


@dataclass(frozen=True)
class WeightPlan:
    """How the tensors of a pretrained file map onto a model. Any tensor it does not account for is an error."""

    rename: Mapping[str, str] = field(default_factory=dict)  # name in the file -> name in the model
    unused: tuple[str, ...] = ()  # prefixes, in the file, of what the model has no use for
    new: tuple[str, ...] = ()  # prefixes, in the model, of what such a file never holds
    head: tuple[str, ...] = ()  # prefixes, in the model, of what starts afresh when the classes differ
    # What differs besides names. It gets and gives the arrays under the model's names, and in Paddle's layout.
    convert: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]] | None = None


class LossSum(NamedTuple):
    """One term of the validation loss over some samples. Both numbers are added up over the split, then divided."""

    total: float
    weight: float  # as in `loss_weights`


def add_losses(parts: Iterable[Mapping[str, LossSum]]) -> dict[str, LossSum]:
    sums: dict[str, LossSum] = {}
    for part in parts:
        for name, (total, weight) in part.items():
            before = sums.get(name, LossSum(0.0, 0.0))
            sums[name] = LossSum(before.total + float(total), before.weight + float(weight))
    return sums


class Architecture(Generic[ExperimentT, DescriptionT, ModelT]):
    """One model for a task. `model.name` chooses it."""

    # The task's settings, with this model's own `model` section and any others that it adds.
    config_type: ClassVar[type[Experiment]] = Experiment
    logged_terms: ClassVar[tuple[str, ...]] = ()  # terms that are reported, and not added to the loss
    weight_settings: ClassVar[tuple[str, ...]] = ()  # the keys that pretrained weights decide, unless they are set
    # Those that shape the network: weights decide them whatever their task, and a shipped recipe's values give way.
    network_settings: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: ExperimentT, description: DescriptionT) -> None:
        self.config = config
        self.description = description

    def _lacks(self, method: str) -> ConfigError:
        name = self.config.task if type(self) is Architecture else type(self).__name__
        return ConfigError(f"{name} has no method `{method}`, which this command needs; write it.")

    # The network

    def build_model(self) -> ModelT:
        raise self._lacks("build_model")

    def plan_weights(self, model: ModelT, names: Collection[str]) -> WeightPlan:
        """For a pretrained file that holds tensors of these names."""
        return WeightPlan()

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        """What a file's tensors show of `weight_settings`, `data.mean` and `data.std`. It must not need Paddle."""
        return {}

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """For `convert`: the settings, such as `model.num_classes`, that give `reference_description` their sizes.

        `arrays` are the file's, under the model's names and in Paddle's layout. `head` has those of the plan's `head`.
        """
        return {}

    def recompute_blocks(self, model: ModelT) -> list[Layer]:
        """The layers that `train.recompute` runs twice. They must not contain each other."""
        return outermost_blocks(model)

    def static_layers(self, model: ModelT) -> Mapping[Layer, Sequence[int]]:
        """The layers that `train.to_static` turns into graphs, each with the axes of its inputs whose sizes vary.

        They must not contain each other.
        """
        return {model: ()}

    def allows_cpu_kernels(self) -> bool:
        """Whether to use the CPU's fast paths."""
        return True

    # Training

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """What each loss term is divided by (images, pixels, tokens, positives), counted over the batch."""
        raise self._lacks("loss_weights")

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """Named terms, each a float32 sum over the micro-batch and never a mean. A term may be absent at times."""
        raise self._lacks("loss")

    def updates(self) -> Sequence[Update]:
        """What a training step does, in order. A later update sees the weights that an earlier one has changed."""
        return [Update("main", (), self.loss)]

    def training_state(self) -> Mapping[str, Stateful]:
        """What a loss changes besides the model, such as a pool of images. Each rank has its own.

        It is saved in checkpoints, and put back when an update is skipped or redone.
        """
        return {}

    # Prediction

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """The part of prediction that runs on the device. Each output has a row per sample."""
        raise self._lacks("infer")

    def predict(self, model: ModelT, inputs: Inputs) -> Sequence[Any]:
        """A prediction per sample, on the host. Raises FloatingPointError rather than return nonsense."""
        outputs = {name: widened(tensor).numpy() for name, tensor in self.infer(model, inputs).items()}
        for name, values in outputs.items():
            if not np.isfinite(values).all():
                raise FloatingPointError(f"the model's {name} are not finite")
        return [{name: values[row] for name, values in outputs.items()} for row in range(num_rows(outputs))]

    def infer_arrays(self, model: ModelT, batch: Batch) -> Sequence[dict[str, np.ndarray]]:
        """For a `predict` that feeds the model in parts of its own: the checked outputs of `infer`, by row."""
        import paddle

        with paddle.no_grad():
            return Architecture.predict(self, model, Inputs(batch, paddle.to_tensor))

    def embedding_layer(self, model: ModelT) -> Layer | None:
        """The layer whose input `predict --embeddings` gives. None if the model has no vector for a whole input."""
        return None

    def generate(self, model: ModelT) -> list[Exhibit]:
        """What the model makes without an input, for report.html. It is asked after every evaluation."""
        return []

    # Validation loss

    def validation_loss(self, model: ModelT, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        """The terms of the training loss over one micro-batch of an evaluation. Empty: this model has no such loss.

        The score `loss` adds up each term's totals and weights over the whole split, divides them, and sums the terms
        that are not `logged_terms`. So a sample's part must not depend on the samples beside it. The model is in
        eval mode and takes no gradients, `inputs.carry` is as `predict` found it, and an export never gets here.

        This one runs `loss` on the inputs, which is a second forward pass. Override it if `predictions` suffice, or if
        an evaluation's batch is not what `loss` reads; `loss_sums` then runs `loss` on any other batch.
        """
        return self.loss_sums(model, inputs)

    def predict_with_loss(self, model: ModelT, inputs: Inputs) -> tuple[Sequence[Any], dict[str, LossSum]]:
        """What an evaluation calls in place of `predict`, unless `eval.loss` is false.

        Override it if one forward pass gives both, but the predictions do not hold enough for the loss.
        """
        again = inputs.with_host(inputs.host)
        again.carry.update(inputs.carry)
        predictions = self.predict(model, inputs)
        again.tensors.update(inputs.tensors)
        return predictions, self.validation_loss(model, again, predictions)

    def loss_sums(self, model: ModelT, inputs: Inputs) -> dict[str, LossSum]:
        """`loss` with `loss_weights`. Empty for updates that compete, as a GAN's do, or that need gradients.

        What the loss draws at random is the same in every evaluation, and what it changes is put back.
        """
        from zoo.runtime.isolation import own_randomness, state_kept

        update, *others = self.updates()
        if others or update.second_order:
            return {}
        owner = getattr(update.loss, "__self__", self)  # a task, if that has the method
        with own_randomness(self.config.seed), state_kept(owner, self.training_state().values()):
            weights = self.loss_weights(inputs.host)
            terms = {name: widened(term).numpy().item() for name, term in update.loss(model, inputs).items()}
        return {name: LossSum(terms.get(name, 0.0), float(weight)) for name, weight in weights.items()}

    def inherits(self, owner: type, *methods: str) -> bool:
        """Whether these methods are still those of `owner`: neither a subclass nor the task has replaced one.

        A shortcut in `validation_loss` or `predict_with_loss` must ask this about the methods that it stands in for.
        """
        return all(getattr(getattr(self, name), "__func__", None) is getattr(owner, name) for name in methods)

    # Export

    def graphs(self) -> dict[str, Graph]:
        """The methods that an export holds, by name. `predict` must reach the model through these alone."""
        return {"infer": Graph(self.synthetic_batch(2, training=False))}

    def exported_layers(self, model: ModelT) -> Sequence[Layer]:
        """Those that `graphs` runs, whose parameters an export's model card counts."""
        return [model]

    def export_files(self) -> dict[str, bytes]:
        """What a program without this package needs besides the config and the description, by file name."""
        return {}

    def use_graphs(self, graphs: Mapping[str, Method]) -> None:
        """Predict from an export from now on: each method that `graphs` names runs its graph, and there is no model.

        Extend this if `predict` must then take another way to those methods.
        """
        vars(self).update(graphs)

    # Made-up batches, for memory estimates and benchmarks

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """The costliest batch of `size` units. Build it with `repeat_sample`, so that it takes no memory."""
        raise self._lacks("synthetic_batch")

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


def foreign_names(model: Layer, names: Collection[str]) -> dict[str, str]:
    """The model's name for each of a file's tensors whose layer the model lists in a method `foreign_layers`."""
    layers = model.foreign_layers() if hasattr(model, "foreign_layers") else {}
    parts = {name: name.rpartition(".") for name in names}
    return {name: f"{layers[path]}.{leaf}" for name, (path, _, leaf) in parts.items() if path in layers}


def widened(value: Any) -> Any:
    """A tensor of a half type as float32, and anything else as it is. NumPy would get the raw bits of bfloat16."""
    import paddle

    is_half = isinstance(value, paddle.Tensor) and value.dtype in (paddle.float16, paddle.bfloat16)
    return value.astype("float32") if is_half else value


def outermost_blocks(model: Layer) -> list[Layer]:
    """The outermost members of a `Sequential` or `LayerList` that have layers of their own."""
    from paddle import nn

    containers = (nn.Sequential, nn.LayerList)
    blocks = []
    for child in model.children():
        is_block = isinstance(model, containers) and not isinstance(child, containers) and child.sublayers()
        blocks += [child] if is_block else outermost_blocks(child)
    return blocks
