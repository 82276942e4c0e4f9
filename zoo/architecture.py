"""The `Architecture` contract: a model's network, losses, updates, decoding and export.

An architecture's module must import without Paddle, because `check` and the config loader use it. Import the network
inside the methods that need it. The docstrings here are also the text of docs/reference/contracts.md.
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
    """One micro-batch. `inputs[name]` is a tensor on the device, and `inputs.host[name]` is the NumPy array.

    `inputs.carry` is a dict for recurrent state, with one row for each sample. Tensors that you put there come back,
    detached, with the same rows of the next batch. It is empty when an epoch or an evaluation starts.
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
        """Returns inputs with other arrays, on the same device and without recurrent state."""
        return Inputs(host, self._to_tensor)


Method = Callable[[Any, Inputs], dict[str, "Tensor"]]  # of a model and its inputs, such as `loss` and `infer`


@dataclass(frozen=True)
class Update:
    """One optimiser's part of a training step: a forward pass, a backward pass and an optimiser step."""

    name: str
    """Required. Its name in logs and checkpoints, such as "main" or "generator"."""
    layers: tuple[str, ...]
    """Required. The paths of the layers or parameters that it trains. An empty tuple means the whole model."""
    loss: Method
    """Required. A function like `Architecture.loss`. No two updates may return a term of the same name."""
    every: int = 1
    """It runs in the steps whose number, counted from 1, is a multiple of this."""
    second_order: bool = False
    """Set it if the loss calls `paddle.grad`, as a gradient penalty does.

    The update then runs without the optimised CPU kernels and without gradient checkpointing. Its memory use is
    measured on small batches instead of traced.
    """
    optimizer: OptimizerConfig | None = None
    """Its own optimiser settings. Default: the config's `optimizer`."""
    schedule: ScheduleConfig | None = None
    """Its own learning rate schedule. Default: the config's `schedule`."""


class Stateful(Protocol):
    """An object that changes during training, and is saved in checkpoints."""

    def state(self) -> Mapping[str, Tensor | np.ndarray]:
        """Required. Returns its arrays by name.

        The trainer copies them before every update. To avoid that for a large state, return read-only NumPy arrays that
        are not views.
        """

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Required. Restores what `state` returned."""


@dataclass(frozen=True)
class WeightPlan:
    """Maps the tensors of a pretrained file onto a model. A tensor that the plan does not explain is an error."""

    rename: Mapping[str, str] = field(default_factory=dict)
    """The model's name for each name in the file that differs."""
    unused: tuple[str, ...] = ()
    """Prefixes of the file's tensors that the model does not use."""
    new: tuple[str, ...] = ()
    """Prefixes of the model's tensors that such a file never has."""
    head: tuple[str, ...] = ()
    """Prefixes of the model's tensors that are randomly initialised when the classes differ."""
    convert: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]] | None = None
    """Any further conversion. It takes and returns arrays with the model's names and Paddle's layout."""


class LossSum(NamedTuple):
    """One term of the validation loss over some samples. Both fields are summed over the split, then divided."""

    total: float
    """The sum of the term."""
    weight: float
    """Its divisor, as in `loss_weights`."""


def add_losses(parts: Iterable[Mapping[str, LossSum]]) -> dict[str, LossSum]:
    sums: dict[str, LossSum] = {}
    for part in parts:
        for name, (total, weight) in part.items():
            before = sums.get(name, LossSum(0.0, 0.0))
            sums[name] = LossSum(before.total + float(total), before.weight + float(weight))
    return sums


class Architecture(Generic[ExperimentT, DescriptionT, ModelT]):
    """One model for a task, chosen by `model.name`. It has the task's `self.config` and `self.description`."""

    config_type: ClassVar[type[Experiment]] = Experiment
    """A subclass of the task's config type, with this model's `model` section and any other sections it adds."""
    logged_terms: ClassVar[tuple[str, ...]] = ()
    """The loss terms that are only logged, and not trained on."""
    weight_settings: ClassVar[tuple[str, ...]] = ()
    """The config keys that are taken from pretrained weights of the same task, unless a config sets them."""
    network_settings: ClassVar[tuple[str, ...]] = ()
    """The keys that shape the network. Pretrained weights of any task set them, even over a shipped config."""

    def __init__(self, config: ExperimentT, description: DescriptionT) -> None:
        self.config = config
        self.description = description

    def _lacks(self, method: str) -> ConfigError:
        name = self.config.task if type(self) is Architecture else type(self).__name__
        return ConfigError(f"{name} has no method `{method}`, which this command needs; define it.")

    # The network

    def build_model(self) -> ModelT:
        """Required. Returns a new, randomly initialised network. It may be called several times."""
        raise self._lacks("build_model")

    def plan_weights(self, model: ModelT, names: Collection[str]) -> WeightPlan:
        """Returns the `WeightPlan` for a pretrained file with these tensor names. Default: the names must match."""
        return WeightPlan()

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        """Returns the values of `weight_settings`, `data.mean` and `data.std` that a file's tensor shapes imply.

        It is called before the data is read, if `weight_settings` is not empty. It must not import Paddle.
        """
        return {}

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """For `convert`. Returns the settings, such as `model.num_classes`, that make the model fit a file.

        `arrays` has the file's tensors, with the model's names and Paddle's layout. `head` has those under
        `WeightPlan.head`. The settings are passed to `Task.reference_description`.
        """
        return {}

    def recompute_blocks(self, model: ModelT) -> list[Layer]:
        """Returns the layers for gradient checkpointing (`train.recompute`). They must not contain each other.

        Default: the outermost blocks in any `Sequential` or `LayerList`.
        """
        return outermost_blocks(model)

    def static_layers(self, model: ModelT) -> Mapping[Layer, Sequence[int]]:
        """Returns the layers that `train.to_static` converts, each with the input axes whose sizes vary.

        They must not contain each other. Default: the whole model, with fixed shapes.
        """
        return {model: ()}

    def allows_cpu_kernels(self) -> bool:
        """Says whether the optimised CPU kernels may be used. Default: True, unless the task defines its own `loss`."""
        return True

    # Training

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """Required. Returns the divisor of each loss term, such as the number of images or tokens.

        It is called on NumPy arrays, before the batch is split into micro-batches.
        """
        raise self._lacks("loss_weights")

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """Required, unless you override `updates`. Returns the named loss terms of one micro-batch.

        Each term is a float32 sum over the samples, never a mean. A term may be absent in some steps.
        """
        raise self._lacks("loss")

    def updates(self) -> Sequence[Update]:
        """Returns the updates of a training step, in order. Default: one update of the whole model, with `loss`.

        A later update sees the weights that an earlier one has changed.
        """
        return [Update("main", (), self.loss)]

    def training_state(self) -> Mapping[str, Stateful]:
        """Returns, by name, the objects besides the model that a loss changes, such as an image pool.

        Each process has its own. They are saved in checkpoints, and restored when an update is skipped or repeated.
        """
        return {}

    # Prediction

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """Required for evaluation and prediction. Returns the network's outputs, with one row for each sample."""
        raise self._lacks("infer")

    def predict(self, model: ModelT, inputs: Inputs) -> Sequence[Any]:
        """Returns one prediction for each sample, for the metric and the presenter. Put decoding, such as NMS, here.

        Default: the outputs of `infer`, as a dict of NumPy arrays for each sample. Raise `FloatingPointError` if they
        are not finite.
        """
        outputs = {name: widened(tensor).numpy() for name, tensor in self.infer(model, inputs).items()}
        for name, values in outputs.items():
            if not np.isfinite(values).all():
                raise FloatingPointError(f"the model's {name} are not finite")
        return [{name: values[row] for name, values in outputs.items()} for row in range(num_rows(outputs))]

    def infer_arrays(self, model: ModelT, batch: Batch) -> Sequence[dict[str, np.ndarray]]:
        """Provided. Runs `infer` on a NumPy batch, and returns what the default `predict` would.

        Call it from a `predict` that makes its own batches, such as sliding windows.
        """
        import paddle

        with paddle.no_grad():
            return Architecture.predict(self, model, Inputs(batch, paddle.to_tensor))

    def embedding_layer(self, model: ModelT) -> Layer | None:
        """Returns the layer whose input `predict --embeddings` reports. Default: None, for a model without one."""
        return None

    def generate(self, model: ModelT) -> list[Exhibit]:
        """Returns samples that the model generates without an input, for the report. Called after each evaluation."""
        return []

    # Validation loss

    def validation_loss(self, model: ModelT, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        """Returns the loss terms of one micro-batch of an evaluation, or an empty dict if there is no such loss.

        The metric `loss` is the sum of the terms' means over the split, without `logged_terms`. A sample's part must
        therefore not depend on the rest of its batch. The model is in evaluation mode without gradients, and
        `inputs.carry` is as it was before `predict`. An export has no validation loss.

        Default: `loss_sums`, which costs a second forward pass. Override it if `predictions` are enough, or if an
        evaluation batch lacks what `loss` reads.
        """
        return self.loss_sums(model, inputs)

    def predict_with_loss(self, model: ModelT, inputs: Inputs) -> tuple[Sequence[Any], dict[str, LossSum]]:
        """Returns the results of `predict` and `validation_loss`. Evaluation calls it unless `eval.loss` is false.

        Override it if one forward pass can give both, but the predictions alone are not enough for the loss.
        """
        again = inputs.with_host(inputs.host)
        again.carry.update(inputs.carry)
        predictions = self.predict(model, inputs)
        again.tensors.update(inputs.tensors)
        return predictions, self.validation_loss(model, again, predictions)

    def loss_sums(self, model: ModelT, inputs: Inputs) -> dict[str, LossSum]:
        """Provided. Runs `loss` and `loss_weights` on any batch, with fixed randomness, and restores changed state.

        It returns an empty dict for a model with several updates, or with a `second_order` update.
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
        """Provided. Says whether these methods are still those of the class `owner`, and are not overridden.

        Check this before `validation_loss` or `predict_with_loss` takes a shortcut that bypasses them.
        """
        return all(getattr(getattr(self, name), "__func__", None) is getattr(owner, name) for name in methods)

    # Export

    def graphs(self) -> dict[str, Graph]:
        """Returns the methods that `export` turns into graphs, by name. Default: `infer`, with any batch size.

        `predict` must use the model only through these methods.
        """
        return {"infer": Graph(self.synthetic_batch(2, training=False))}

    def exported_layers(self, model: ModelT) -> Sequence[Layer]:
        """Returns the layers whose parameters an export's model card counts. Default: the whole model."""
        return [model]

    def export_files(self) -> dict[str, bytes]:
        """Returns extra files for an export, such as a vocabulary, as bytes by file name."""
        return {}

    def use_graphs(self, graphs: Mapping[str, Method]) -> None:
        """Called when an export is loaded. Replaces each exported method with a function that runs its graph.

        Extend it if `predict` must then call those methods differently.
        """
        vars(self).update(graphs)

    # Synthetic batches, for memory estimates and benchmarks

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """Required. Returns the batch of `size` units that needs the most memory, for training or for evaluation.

        Memory planning, `estimate` and `export` trace the model on it. Build it with `readers.dataset.repeat_sample`,
        so that it takes no memory itself.
        """
        raise self._lacks("synthetic_batch")

    def random_batch(self, size: int, training: bool, rng: np.random.Generator) -> Batch:
        """Returns a batch for `benchmark`. Default: a copy of `synthetic_batch`, filled by `random_values`."""
        batch = {name: np.array(array, order="C") for name, array in self.synthetic_batch(size, training).items()}
        for name, draw in self.random_values(rng).items():
            if name in batch:
                batch[name][...] = draw(size=batch[name].shape)
        return batch

    def random_values(self, rng: np.random.Generator) -> Mapping[str, Callable[..., np.ndarray]]:
        """Returns a function for each array that `random_batch` should fill. Each is called with `size=shape`."""
        return {}

    def smaller_input(self) -> dict[str, Any]:
        """Returns config overrides that shrink the input. `estimate` shows how much memory they save."""
        return {}


def foreign_names(model: Layer, names: Collection[str]) -> dict[str, str]:
    """Maps a file's tensor names to the model's, for the layers that the model lists in `foreign_layers`."""
    layers = model.foreign_layers() if hasattr(model, "foreign_layers") else {}
    parts = {name: name.rpartition(".") for name in names}
    return {name: f"{layers[path]}.{leaf}" for name, (path, _, leaf) in parts.items() if path in layers}


def widened(value: Any) -> Any:
    """Casts a float16 or bfloat16 tensor to float32, since NumPy would get the raw bits of bfloat16."""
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
