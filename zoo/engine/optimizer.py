"""Paddle's optimisers, with clipping in place and state keyed by each parameter's path in the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.distributed.buckets import dense_gradients
from zoo.errors import ConfigError
from zoo.experiment import OptimizerConfig, ParameterGroup
from zoo.kernels import rows, update
from zoo.kernels.autograd import gradient_of
from zoo.kernels.rows import Rows, SparseGradient
from zoo.kernels.switch import switched, takes
from zoo.runs import weights
from zoo.runs.layer_decay import layer_scales
from zoo.runtime import compat, fused, layer_internals
from zoo.runtime.patterns import matching

SPARSE_OPTIMIZERS = ("sgd", "adagrad", "adam", "adamw")

_OTHERS = ParameterGroup(match="*")
_ADAMS_SLOTS = ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
_SLOTS_OF_KERNELS = {"sgd": (), "momentum": ("velocity",), "adam": _ADAMS_SLOTS, "adamw": _ADAMS_SLOTS}


def _build(
    config: OptimizerConfig, parameters: Sequence[Tensor], decay: float, is_fused: bool
) -> paddle.optimizer.Optimizer:
    optimizers = paddle.optimizer
    if config.name == "sgd":
        return optimizers.SGD(config.lr, parameters)
    if config.name == "momentum":
        return optimizers.Momentum(
            config.lr, config.momentum, parameters, config.nesterov, decay or None, use_multi_tensor=is_fused
        )
    if config.name == "rmsprop":
        return optimizers.RMSProp(config.lr, config.rho, config.epsilon, config.momentum, parameters=parameters)
    if config.name == "adagrad":
        return optimizers.Adagrad(config.lr, config.epsilon, parameters)
    if config.name == "adam":
        return optimizers.Adam(config.lr, *config.betas, config.epsilon, parameters)
    return optimizers.AdamW(config.lr, *config.betas, config.epsilon, parameters, decay)


def _depthwise_kernels(model: nn.Layer) -> set[int]:
    """The `id` of every kernel whose groups read one channel each."""
    convolutions = (layer for layer in model.sublayers() if isinstance(layer, nn.Conv1D | nn.Conv2D | nn.Conv3D))
    return {
        id(layer.weight)
        for layer in convolutions
        if layer_internals.convolution_settings(layer).groups > 1 and layer.weight.shape[1] == 1
    }


@dataclass
class _Group:
    """Parameters that have the same settings, and Paddle's optimiser for them."""

    optimizer: paddle.optimizer.Optimizer
    parameters: list[Tensor]
    decay: float
    lr_scale: float
    sparse: SparseGradient | None = None  # of its one parameter, if that is such a table
    has_equal_steps: bool = False  # all have had the same updates, and so Adam can take them in one call


def _check_groups(groups: Sequence[ParameterGroup], paths: Sequence[str]) -> None:
    taken: set[str] = set()
    for group in groups:
        members = matching([group.match], paths, "optimizer.groups")
        if members <= taken:
            raise ConfigError(
                f"optimizer.groups: every parameter that `{group.match}` matches belongs to earlier groups; move this "
                "group before them."
            )
        taken |= members


def _group_of(path: str, config: OptimizerConfig) -> ParameterGroup:
    return next((one for one in config.groups if fnmatchcase(path, one.match)), _OTHERS)


def weight_decay_of(path: str, config: OptimizerConfig) -> float:
    """Unless the parameter is exempt, as a bias may be."""
    decay = _group_of(path, config).weight_decay
    return config.weight_decay if decay is None else decay


def _grouped(
    model: nn.Layer, parameters: Mapping[str, Tensor], config: OptimizerConfig, layers: Sequence[str]
) -> dict[tuple[float, float], list[Tensor]]:
    """By weight decay and scale of the learning rate."""
    paths = [path for path, _ in model.named_parameters()]
    _check_groups(config.groups, paths)
    scales = layer_scales(model, config.layer_decay, layers) if config.layer_decay else {}
    exempt = set() if config.decay_depthwise else _depthwise_kernels(model)
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for path, parameter in parameters.items():
        group = _group_of(path, config)
        decay = weight_decay_of(path, config)
        if id(parameter) in exempt or (parameter.ndim <= 1 and not config.decay_norm_and_bias):
            decay = 0.0
        groups.setdefault((decay, group.lr_scale * scales.get(id(parameter), 1.0)), []).append(parameter)
    return groups


class Optimizer:
    def __init__(
        self,
        model: nn.Layer,
        config: OptimizerConfig,
        fast: bool = False,
        fused: bool = False,
        parameters: Mapping[str, Tensor] | None = None,
        layers: Sequence[str] = (),
        sparse: Mapping[str, SparseGradient] | None = None,
    ) -> None:
        """`fast` is for the CPU's kernels, and `fused` for a GPU, where a call for each tensor is the cost.

        `parameters` are by their paths. By default they are all of the model's trainable ones.
        `layers` are those of the update, within each of which the layer-wise decay counts.
        `sparse` has the gradients of those parameters that get sparse ones, by path.
        """
        if parameters is None:
            parameters = {path: one for path, one in model.named_parameters() if not one.stop_gradient}
        self.config = config
        self._parameters = parameters
        with switched(fast):
            self._on_kernels = all(takes(one) and compat.is_plain_parameter(one) for one in parameters.values())
        self._is_fused = fused and all(one.dtype == paddle.float32 for one in parameters.values())
        self._sparse = sparse or {}
        self._groups = []
        tables = {id(gradient.table): gradient for gradient in self._sparse.values()}
        for (decay, lr_scale), members in _grouped(model, parameters, config, layers).items():
            if dense := [one for one in members if id(one) not in tables]:
                self._groups.append(self._new_group(dense, decay, lr_scale))
            self._groups += [
                self._new_group([one], 0.0, lr_scale, tables[id(one)]) for one in members if id(one) in tables
            ]

    def _new_group(
        self, members: list[Tensor], decay: float, lr_scale: float, sparse: SparseGradient | None = None
    ) -> _Group:
        optimizer = _build(self.config, members, decay, self._is_fused)
        compat.create_slots(optimizer, members)
        has_equal_steps = self._is_fused and all(map(compat.is_plain_parameter, members))
        return _Group(optimizer, members, decay, lr_scale, sparse, has_equal_steps)

    def sparse_rows(self) -> dict[str, Rows]:
        """The sparse gradients that there are, by path."""
        return {path: found for path, gradient in self._sparse.items() if (found := gradient.rows()) is not None}

    def _gradients(self) -> list[Tensor]:
        return [*dense_gradients(self._parameters).values(), *(one.values for one in self.sparse_rows().values())]

    def gradient_norm(self) -> Tensor:
        if self._on_kernels:
            return paddle.to_tensor(update.norm(self._gradients()), "float32")
        if self._is_fused:
            squares = fused.squared_norms(self._gradients())
        else:
            squares = [compat.squared_norm(grad).astype("float32") for grad in self._gradients()]
        return paddle.concat(squares).sum().sqrt() if squares else paddle.zeros([])

    @paddle.no_grad()
    def prepare(self, norm: float, loss_scale: float) -> None:
        """Unscale, clip and decay the gradients, given their unscaled norm. No weight changes yet."""
        config = self.config
        clipping = min(1.0, config.clip_norm / norm) if config.clip_norm and norm else 1.0
        factor = clipping / loss_scale
        gradients = self._gradients() if factor != 1 or config.clip_value else []
        if factor != 1 and gradients and self._is_fused:
            compat.divide_all(gradients, 1 / factor)
        elif factor != 1 and self._on_kernels:
            update.scale(gradients, factor)
        elif factor != 1:
            for grad in gradients:
                grad.scale_(factor)
        if config.clip_value:
            for grad in gradients:
                grad.clip_(-config.clip_value, config.clip_value)
        if config.name in ("sgd", "rmsprop", "adagrad", "adam"):  # for these, Paddle would copy all gradients at once
            for group in self._groups:
                self._add_decay(group)

    def _add_decay(self, group: _Group) -> None:
        decaying = [parameter for parameter in group.parameters if group.decay and parameter.grad is not None]
        if self._is_fused:
            fused.add_decay(decaying, group.decay)
            return
        for parameter in decaying:
            gradient_of(parameter).add_(parameter * group.decay)

    def update(self, lr: float) -> None:
        config = self.config
        for group in self._groups:
            rate = lr * group.lr_scale
            stepping = [parameter for parameter in group.parameters if parameter.grad is not None]
            if group.sparse is not None:
                self._step_rows(group, group.sparse, rate)
            elif self._on_kernels and config.name in _SLOTS_OF_KERNELS:
                self._step_by_kernels(group, stepping, rate)
            else:
                group.optimizer.set_lr(rate)
                self._step_by_paddle(group, len(stepping))

    def _step_rows(self, group: _Group, gradient: SparseGradient, lr: float) -> None:
        config = self.config
        table = gradient.table
        found = gradient.rows()
        if found is None:
            return
        state = dict(compat.slots(group.optimizer, table))
        if config.name == "sgd":
            rows.add_rows(table, found, -lr, gradient.on_kernels)
        elif config.name == "adagrad":
            rows.descend_with_adagrad(table, state["moment"], found, lr, config.epsilon, gradient.on_kernels)
        else:
            slots = [state[name] for name in _ADAMS_SLOTS]
            rows.descend_with_adam(table, slots, found, lr, config.betas, config.epsilon, gradient.on_kernels)

    def _step_by_kernels(self, group: _Group, stepping: Sequence[Tensor], lr: float) -> None:
        config = self.config
        states = (dict(compat.slots(group.optimizer, parameter)) for parameter in stepping)
        names = _SLOTS_OF_KERNELS[config.name]
        slots = [(parameter, *map(state.__getitem__, names)) for parameter, state in zip(stepping, states, strict=True)]
        if config.name == "sgd":
            update.descend(stepping, lr)
        elif config.name == "momentum":
            update.descend_with_momentum(slots, lr, config.momentum, group.decay, config.nesterov)
        else:
            update.descend_with_adam(
                slots, lr, config.betas, config.epsilon, group.decay if config.name == "adamw" else 0.0
            )

    def _step_by_paddle(self, group: _Group, num_stepping: int) -> None:
        config = self.config
        if not num_stepping:
            return
        is_whole = num_stepping == len(group.parameters)
        group.has_equal_steps = group.has_equal_steps and is_whole
        if config.name in ("adam", "adamw") and group.has_equal_steps:
            decay = group.decay if config.name == "adamw" else 0.0
            compat.adam_step_at_once(group.optimizer, group.parameters, config.betas, config.epsilon, decay)
        else:
            compat.step_all_at_once(group.optimizer, self._is_fused and is_whole and config.name == "momentum")

    def drop_gradients(self) -> None:
        """Frees them, which is faster than zeroing and leaves more room for the forward pass."""
        for parameter in self._parameters.values():
            parameter.clear_gradient(False)
        for gradient in self._sparse.values():
            gradient.clear()

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by `path/slot`."""
        return {
            f"{path}/{slot}": tensor
            for path, parameter in self._parameters.items()
            for group in self._groups
            for slot, tensor in compat.slots(group.optimizer, parameter)
        }

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        weights.assign(self.state(), state, "the optimiser's state", "resume with the code that wrote it")
        counts = {id(one): state.get(f"{path}/beta2_pow_acc", 0) for path, one in self._parameters.items()}
        for group in self._groups:
            group.has_equal_steps = group.has_equal_steps and np.ptp([counts[id(one)] for one in group.parameters]) == 0
