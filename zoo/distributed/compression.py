"""Deep Gradient Compression (Lin et al., 2018): a rank sends only the largest values, and keeps the rest for later."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import paddle
from paddle import Tensor

from zoo.distributed.buckets import Bucket
from zoo.distributed.channel import Channel
from zoo.errors import ConfigError
from zoo.experiment import DistributedConfig, OptimizerConfig
from zoo.runtime import compat

MIN_VALUES = 16384  # a smaller tensor is sent whole
_FIRST_DENSITY = 0.25


def density(config: DistributedConfig, index: int) -> float:
    """The share of each tensor that is sent in the step of this index. In the warm-up it falls exponentially."""
    last = 1 - config.dgc_sparsity
    if index >= config.dgc_warmup_steps or last >= _FIRST_DENSITY:
        return last
    return float(_FIRST_DENSITY * (last / _FIRST_DENSITY) ** (index / config.dgc_warmup_steps))


def num_sent(size: int, share: float) -> int:
    return max(1, round(size * share))


def check_optimizer(config: OptimizerConfig) -> None:
    if config.name not in ("momentum", "sgd"):
        raise ConfigError(
            f"distributed.compression=dgc works with the optimisers momentum and sgd but not {config.name}; use one of "
            "those, or replace dgc with distributed.exchange_dtype=bf16."
        )
    if config.clip_value:
        raise ConfigError(
            "distributed.compression=dgc sends gradients summed over many steps, which optimizer.clip_value would cut "
            "off; use optimizer.clip_norm instead."
        )


class CompressedBucket(Bucket):
    """The ranks all-gather the positions and values of each tensor's largest residuals.

    `momentum` and `residual` are the paper's u and v, without the loss scale. Only `commit` changes them.
    """

    def __init__(
        self, channel: Channel, parameters: Mapping[str, Tensor], config: DistributedConfig, optimizer: OptimizerConfig
    ) -> None:
        super().__init__(channel, parameters)
        self._config = config
        self._decay = optimizer.momentum if optimizer.name == "momentum" else 0.0
        self._is_nesterov = optimizer.nesterov
        self._loss_scale = 1.0
        self._uncommitted: tuple[Tensor, Tensor] | None = None  # this rank's gradient, and the positions that it sent
        self.kept = {"momentum": self.pack({}), "residual": self.pack({})}

    def _advanced(self, gradient: Tensor) -> dict[str, Tensor]:
        momentum = self.kept["momentum"].scale(self._decay).add_(gradient)
        step = momentum.scale(self._decay).add_(gradient) if self._is_nesterov else momentum
        return {"momentum": momentum, "residual": self.kept["residual"] + step}

    def send(self, flat: Tensor, index: int, loss_scale: float) -> None:
        gradient = flat.scale_(1 / loss_scale)
        residual = self._advanced(gradient)["residual"]
        share = density(self._config, index)
        chosen = []
        for path, sizes in self.unpack(residual.abs()).items():
            _, largest = compat.flat_view(sizes).topk(num_sent(self._sizes[path], share), sorted=False)
            chosen.append(largest + paddle.full([1], self._starts[path], largest.dtype))
        positions = paddle.concat(chosen).astype("int32")
        own = (positions, residual.gather(positions))
        self._sent = [paddle.empty([self._channel.ranks.size * one.shape[0]], one.dtype) for one in own]
        self._loss_scale = loss_scale
        self._uncommitted = (gradient, positions)
        for gathered, one in zip(self._sent, own, strict=True):
            self._channel.all_gather(gathered, one)

    def receive(self) -> Tensor:
        total = self.pack({})
        positions, values = (gathered.split(self._channel.ranks.size) for gathered in self._sent)
        self._sent = []
        # Rank by rank: a GPU adds to a repeated position in any order, and the ranks would round differently.
        for theirs, amounts in zip(positions, values, strict=True):
            total.scatter_(theirs, total.gather(theirs) + amounts)
        return total.scale_(self._loss_scale)

    def commit(self, used: Collection[str]) -> None:
        """The step counts. What was sent leaves the residual, and the momentum too, since that would be stale."""
        assert self._uncommitted is not None
        gradient, positions = self._uncommitted
        self.discard()
        zeros = paddle.zeros(positions.shape, gradient.dtype)
        for name, advanced in self._advanced(gradient).items():
            advanced.scatter_(positions, zeros)
            if idle := {path: old for path, old in self.unpack(self.kept[name]).items() if path not in used}:
                advanced = self.pack(self.unpack(advanced) | idle)
            self.kept[name] = advanced

    def discard(self) -> None:
        self._uncommitted = None


class Compression:
    """What one rank keeps for one update, and the part that compression has in the optimiser's step."""

    def __init__(self, buckets: Sequence[CompressedBucket], optimizer: OptimizerConfig, num_ranks: int) -> None:
        self._buckets = buckets
        self._optimizer = optimizer
        # The ranks' gradients are taken to be independent, so that their squared norms add up.
        self.clip_norm = optimizer.clip_norm and optimizer.clip_norm / math.sqrt(num_ranks)

    def state(self) -> dict[str, Tensor]:
        return {
            f"{path}/{name}": tensor
            for bucket in self._buckets
            for name, flat in bucket.kept.items()
            for path, tensor in bucket.unpack(flat).items()
        }

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        """What is absent is zero, since a run may have begun without compression."""
        for bucket in self._buckets:
            for name in bucket.kept:
                stored = {path: state[key] for path in bucket.parameters if (key := f"{path}/{name}") in state}
                bucket.kept[name] = bucket.pack({path: paddle.to_tensor(array) for path, array in stored.items()})

    def discard(self) -> None:
        for bucket in self._buckets:
            bucket.discard()

    @contextmanager
    def committing(self, slots: Mapping[str, Tensor]) -> Iterator[None]:
        """Around the optimiser's update, whose state is `slots`.

        The received gradients have had their momentum. So each is applied once, and then taken out of the optimiser's
        velocity, which keeps only the weight decay.
        """
        config = self._optimizer
        received = {path: grad for bucket in self._buckets for path, grad in bucket.gradients().items()}
        with paddle.no_grad():
            for bucket in self._buckets:
                bucket.commit(received)
            if config.name == "momentum" and config.nesterov:
                for gradient in received.values():
                    gradient.scale_(1 / (1 + config.momentum))
            yield
            if config.name == "momentum":
                for path, gradient in received.items():
                    slots[f"{path}/velocity"].subtract_(gradient)
