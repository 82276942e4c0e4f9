"""Paddle's optimisers, with clipping in place and state keyed by each parameter's path in the model."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from zoo.errors import SetupError
from zoo.experiment import OptimizerConfig
from zoo.kernels import update
from zoo.kernels.switch import switched, takes
from zoo.runtime import compat


def _build(
    config: OptimizerConfig, parameters: Sequence[Tensor], decay: float, fused: bool
) -> paddle.optimizer.Optimizer:
    optimizers = paddle.optimizer
    if config.name == "sgd":
        return optimizers.SGD(config.lr, parameters)
    if config.name == "momentum":
        return optimizers.Momentum(
            config.lr, config.momentum, parameters, config.nesterov, decay or None, use_multi_tensor=fused
        )
    if config.name == "rmsprop":
        return optimizers.RMSProp(config.lr, config.rho, config.epsilon, config.momentum, parameters=parameters)
    if config.name == "adam":
        return optimizers.Adam(config.lr, *config.betas, config.epsilon, parameters, use_multi_tensor=fused)
    return optimizers.AdamW(config.lr, *config.betas, config.epsilon, parameters, decay)


def _depthwise_kernels(model: nn.Layer) -> set[int]:
    """The `id` of every kernel whose groups read one channel each."""
    convolutions = (layer for layer in model.sublayers() if isinstance(layer, nn.Conv1D | nn.Conv2D | nn.Conv3D))
    return {id(layer.weight) for layer in convolutions if layer._groups > 1 and layer.weight.shape[1] == 1}


def _is_plain(parameter: Tensor) -> bool:
    """In one block of memory, and without a rate or a regulariser of its own, which only Paddle's optimisers know."""
    has_own_settings = parameter.regularizer is not None or parameter.optimize_attr != {"learning_rate": 1.0}
    return parameter.is_contiguous() and not has_own_settings


class Optimizer:
    def __init__(self, model: nn.Layer, config: OptimizerConfig, fast: bool = False, fused: bool = False) -> None:
        """`fast` is for the CPU's kernels, and `fused` for a GPU, where a call for each tensor is the cost."""
        self._config = config
        self._parameters = {path: p for path, p in model.named_parameters() if not p.stop_gradient}
        groups: dict[float, list[Tensor]] = {}
        exempt = set() if config.decay_depthwise else _depthwise_kernels(model)
        for parameter in self._parameters.values():
            decays = (config.decay_norm_and_bias or parameter.ndim > 1) and id(parameter) not in exempt
            groups.setdefault(config.weight_decay * decays, []).append(parameter)
        with switched(fast):
            self._on_kernels = all(takes(parameter) and _is_plain(parameter) for parameter in self._parameters.values())
        self._is_fused = fused and config.name in ("momentum", "adam")
        self._groups = [(_build(config, group, decay, self._is_fused), group, decay) for decay, group in groups.items()]
        for optimizer, group, _ in self._groups:
            compat.create_slots(optimizer, group)

    def _gradients(self) -> list[Tensor]:
        found = {path: grad for path, parameter in self._parameters.items() if (grad := parameter.grad) is not None}
        for path, grad in found.items():
            if grad.is_selected_rows():
                raise SetupError(f"The gradient of {path} is sparse, which the trainer cannot clip; use sparse=False.")
        return list(found.values())

    def gradient_norm(self) -> Tensor:
        if self._on_kernels:
            return paddle.to_tensor(update.norm(self._gradients()), "float32")
        squares = [compat.squared_norm(grad).astype("float32") for grad in self._gradients()]
        return paddle.concat(squares).sum().sqrt() if squares else paddle.zeros([])

    @paddle.no_grad()
    def prepare(self, norm: float, loss_scale: float) -> None:
        """Unscale, clip and decay the gradients, given their unscaled norm. No weight changes yet."""
        config = self._config
        factor = (min(1.0, config.clip_norm / norm) if config.clip_norm and norm else 1.0) / loss_scale
        for grad in self._gradients() if factor != 1 or config.clip_value else ():
            grad.scale_(factor)
            if config.clip_value:
                grad.clip_(-config.clip_value, config.clip_value)
        if config.name in ("sgd", "rmsprop", "adam"):  # for these, Paddle would copy all gradients at once
            for _, group, decay in self._groups:
                for parameter in group if decay else ():
                    if parameter.grad is not None:
                        parameter.grad.add_(parameter * decay)

    def update(self, lr: float) -> None:
        config = self._config
        for optimizer, group, decay in self._groups:
            stepping = [parameter for parameter in group if parameter.grad is not None]
            if self._on_kernels and config.name == "momentum" and not config.nesterov:
                for parameter in stepping:
                    ((_, velocity),) = compat.slots(optimizer, parameter)
                    update.descend_with_momentum(parameter, velocity, lr, config.momentum, decay)
            elif self._on_kernels and config.name == "sgd":
                for parameter in stepping:
                    update.descend(parameter, lr)
            else:
                optimizer.set_lr(lr)
                compat.step_all_at_once(optimizer, self._is_fused and len(stepping) == len(group))

    def drop_gradients(self) -> None:
        """Frees them, which is faster than zeroing and leaves more room for the forward pass."""
        for parameter in self._parameters.values():
            parameter.clear_gradient(False)

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by `path/slot`."""
        return {
            f"{path}/{slot}": tensor
            for path, parameter in self._parameters.items()
            for optimizer, _, _ in self._groups
            for slot, tensor in compat.slots(optimizer, parameter)
        }
