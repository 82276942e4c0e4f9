"""The forward and backward pass of one update. Training, the memory trace and the memory probe all use this one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

import paddle
from paddle import Tensor, nn

from readers.errors import some
from zoo.architecture import Inputs, Update
from zoo.engine import tuning
from zoo.engine.optimizer import SPARSE_OPTIMIZERS, weight_decay_of
from zoo.engine.precision import CastLayers, Precision
from zoo.engine.recompute import recomputing
from zoo.errors import ConfigError
from zoo.kernels.lookups import SparseTables
from zoo.runs.weights import running_statistics
from zoo.runtime.freezing import freeze
from zoo.runtime.static import StaticLayers
from zoo.runtime.statistics import Statistics
from zoo.runtime.sync_batch_norm import replace_sync_batch_norm
from zoo.task import AnyTask


def model_to_train(task: AnyTask) -> nn.Layer:
    train = task.config.train
    model = replace_sync_batch_norm(task.architecture.build_model())
    freeze(model, train.freeze, train.freeze_statistics)
    return model


def checked_updates(task: AnyTask) -> Sequence[Update]:
    updates = task.architecture.updates()
    names = [update.name for update in updates]
    if not names or len(set(names)) < len(names) or not all(name.isidentifier() for name in names):
        raise ConfigError(
            f"The model's `updates` are named {names}; return one or more updates, each with a unique name that is a "
            "Python identifier."
        )
    for update in updates:
        if update.every < 1:
            raise ConfigError(f"The model's update {update.name} has every={update.every}; give 1 or more steps.")
    return updates


def trained_parameters(model: nn.Layer, update: Update) -> dict[str, Tensor]:
    """By their paths in the model."""
    trainable = {path: parameter for path, parameter in model.named_parameters() if not parameter.stop_gradient}
    if not update.layers:
        return trainable
    prefixes = tuple(f"{layer}." for layer in update.layers)
    for prefix in prefixes:
        if not any(f"{path}.".startswith(prefix) for path in trainable):
            children = dict.fromkeys(path.partition(".")[0] for path in trainable)
            raise ConfigError(
                f"The update {update.name} trains `{prefix[:-1]}`, but the model has no trainable layer there. Set "
                f"`layers` to a tuple of paths, such as {some(children)}, and do not freeze a whole one with "
                "train.freeze."
            )
    return {path: parameter for path, parameter in trainable.items() if f"{path}.".startswith(prefixes)}


def weighted_losses(
    task: AnyTask, model: nn.Layer, inputs: Inputs, weights: Mapping[str, float], update: Update | None = None
) -> dict[str, Tensor]:
    """A micro-batch's share of each term. The shares add up to the whole batch's loss, however it is split."""
    terms = (update or task.architecture.updates()[0]).loss(model, inputs)
    if not isinstance(terms, Mapping):
        raise ConfigError(f"The model's loss returned a {type(terms).__name__}; return a dict of named terms.")
    for name, term in terms.items():
        if name not in weights:
            raise ConfigError(
                f"The model's loss has the term `{name}`, but its `loss_weights` has only {list(weights)}; add the "
                "term's divisor to `loss_weights`."
            )
        if not hasattr(term, "stop_gradient") or list(term.shape) not in ([], [1]):
            found = f"has the shape {list(term.shape)}" if hasattr(term, "stop_gradient") else "is not a tensor"
            raise ConfigError(f"The model's loss term `{name}` {found}; return a tensor, summed over the micro-batch.")
    return {name: term / (weights[name] or 1) for name, term in terms.items()}


def _static_layers(task: AnyTask, model: nn.Layer) -> Mapping[nn.Layer, Sequence[int]]:
    layers = task.architecture.static_layers(model)
    if not task.has_fixed_shapes and not any(layers.values()):
        raise ConfigError(
            "train.to_static would build a new graph for each shape, and this task's batches vary; set it to false, "
            "or name the axes that vary in the architecture's `static_layers`."
        )
    return layers


def _sparse_tables(task: AnyTask, model: nn.Layer, update: Update, parameters: Mapping[str, Tensor]) -> SparseTables:
    """By the config, so that the memory trace, which builds no static graph, finds the same ones."""
    config = task.config
    optimizer = update.optimizer or config.optimizer

    def needs_dense(path: str) -> str | None:
        if optimizer.name not in SPARSE_OPTIMIZERS:
            return f"{optimizer.name} changes every row in each step; set optimizer.name to sgd, adagrad or adam"
        if weight_decay_of(path, optimizer):
            return "weight decay changes every row in each step; give it `weight_decay: 0` in optimizer.groups"
        if config.distributed.compression == "dgc":
            return "dgc compresses whole gradients; set distributed.compression=none"
        return None

    static = task.architecture.static_layers(model) if config.train.to_static and not update.second_order else ()
    return SparseTables(model, parameters, static, needs_dense, tuning.is_wanted(task))


class UpdatePass:
    def __init__(
        self,
        task: AnyTask,
        model: nn.Layer,
        update: Update,
        precision: Precision,
        recompute: bool = False,
        to_static: bool = False,
    ) -> None:
        self.update = update
        self.parameters = trained_parameters(model, update)
        self.tables = _sparse_tables(task, model, update, self.parameters)
        self._task = task
        self._model = model
        self._precision = precision
        self._cast_layers = CastLayers(model, precision)
        own = {id(parameter) for parameter in self.parameters.values()}
        self._others = [one for one in model.parameters() if not one.stop_gradient and id(one) not in own]
        # A recomputed block cannot be differentiated twice.
        self._blocks = task.architecture.recompute_blocks(model) if recompute and not update.second_order else []
        self._statistics = Statistics(running_statistics(model)) if self._blocks else None
        self.static = StaticLayers(_static_layers(task, model) if to_static and not update.second_order else {})

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Around both passes: sets the precision, and keeps gradients from the parameters of other updates."""
        for parameter in self._others:
            parameter.stop_gradient = True
        try:
            with self._cast_layers.applied(), self.tables.applied():
                yield
        finally:
            for parameter in self._others:
                parameter.stop_gradient = False

    def forward(self, inputs: Inputs, weights: Mapping[str, float]) -> dict[str, Tensor]:
        replay = recomputing(self._blocks, self._precision.autocast) if self._blocks else nullcontext()
        with replay, self.static.applied(), self._precision.autocast():
            return weighted_losses(self._task, self._model, inputs, weights, self.update)

    def total(self, terms: Mapping[str, Tensor]) -> Tensor | None:
        """The loss: the sum of the terms that are not only logged. None if there is no such term."""
        losses = [term for name, term in terms.items() if name not in self._task.architecture.logged_terms]
        return sum(losses[1:], losses[0]) if losses else None

    def backward(self, terms: Mapping[str, Tensor], loss_scale: float = 1.0) -> None:
        loss = self.total(terms)
        if loss is None:
            return
        with self._statistics_kept():
            paddle.scale(loss, loss_scale).backward()
        self._cast_layers.finish_backward()
        self.tables.finish_backward()

    @contextmanager
    def _statistics_kept(self) -> Iterator[None]:
        """Recomputing a block updates them a second time."""
        if self._statistics is None:
            yield
            return
        before = self._statistics.copy()
        yield
        self._statistics.restore(before)


def always_sparse(passes: Sequence[UpdatePass]) -> set[str]:
    """The paths of the tables that have a sparse gradient in every update that trains them."""
    dense = {path for one in passes for path in one.parameters if path not in one.tables.gradients}
    return {path for one in passes for path in one.tables.gradients} - dense
