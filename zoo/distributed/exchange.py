"""Turning what each rank made of its rows into what one process would have made of the whole batch."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from readers.dataset import Batch
from readers.errors import some
from zoo.distributed import collectives
from zoo.distributed.group import Ranks
from zoo.engine.microbatch import Carry, MicroBatches
from zoo.errors import SetupError


@dataclass(frozen=True)
class Share:
    """This rank's part of a step's batch."""

    rows: np.ndarray  # where its samples stand in the whole batch
    num_rows: int  # of the whole batch, unreadable samples included
    fraction: float  # of the samples that could be read
    weights: Mapping[str, float]  # of the loss terms, over all ranks

    def own(self, carry: Carry) -> Carry:
        if len(self.rows) == self.num_rows:
            return carry
        return {name: state[paddle.to_tensor(self.rows)] for name, state in carry.items() if len(self.rows)}

    def whole(self, carry: Carry) -> Carry:
        """With zeros in the other rows."""
        if len(self.rows) == self.num_rows:
            return carry
        return {
            name: paddle.scatter(
                paddle.zeros([self.num_rows, *state.shape[1:]], state.dtype), paddle.to_tensor(self.rows), state
            )
            for name, state in carry.items()
        }


@dataclass(frozen=True)
class Outcome:
    """Of the forward and backward passes."""

    losses: dict[str, float]
    gradient_norm: float  # as scaled
    carry: Carry


class Exchange:
    def __init__(self, ranks: Ranks, model: nn.Layer, statistics: Sequence[Tensor]) -> None:
        self._ranks = ranks
        self._parameters = [parameter for parameter in model.parameters() if not parameter.stop_gradient]
        self._statistics = statistics
        self._reports: list[dict[str, Any]] = []
        self.in_lockstep = ranks.size > 1 and any(isinstance(layer, nn.SyncBatchNorm) for layer in model.sublayers())

    def check_lockstep(self, micro_batches: MicroBatches, batch: Batch | None) -> None:
        """SyncBatchNorm would wait for ever for a rank that makes fewer forward passes."""
        if self.in_lockstep:
            counts = self._ranks.gather(0 if batch is None else len(micro_batches.parts(batch)))
            if len(set(counts)) > 1:
                raise SetupError(
                    f"Synchronised BatchNorm needs as many micro-batches on every rank, but they have {some(counts)}; "
                    "set train.drop_last=true and a train.batch_size that the ranks divide, or do not synchronise it."
                )

    def meet(self, outcome: Outcome, micro_batch_size: int) -> list[dict[str, Any]]:
        self._reports = self._ranks.gather(
            {
                "size": micro_batch_size,
                "losses": outcome.losses,
                "idle": [index for index, parameter in enumerate(self._parameters) if parameter.grad is None],
                "carry": {
                    name: [list(state.shape), str(state.dtype).removeprefix("paddle.")]
                    for name, state in outcome.carry.items()
                },
            }
        )
        return self._reports

    def combine(self, own: Carry, share: Share, before: Sequence[Tensor], norm: Callable[[], Tensor]) -> Outcome:
        """After `meet`: sums the gradients in place, and averages the statistics, which were `before` at the start."""
        losses = add_by_name(report["losses"] for report in self._reports)
        if not all(map(math.isfinite, losses.values())):
            return Outcome(losses, math.nan, {})
        shapes = {name: shape for report in self._reports for name, shape in report["carry"].items()}
        carry = {name: own[name] if name in own else paddle.zeros(*shapes[name]) for name in sorted(shapes)}
        # Changes are averaged, not values, so that frozen statistics stay as they are to the last bit.
        pairs = [(now, old) for now, old in zip(self._statistics, before, strict=True) if now.is_floating_point()]
        changes = [(now - old) * share.fraction for now, old in pairs]
        tensors = [*self._gradients(), *changes, *carry.values()]
        with self._ranks.collective():
            collectives.add_up(tensors)
            own_norm = norm().item()
        for (now, old), change in zip(pairs, changes, strict=True):
            paddle.assign(old + change, now)
        # Unlike machines may round the norm differently, and must still skip and clip alike.
        return Outcome(losses, self._ranks.from_first(own_norm), carry)

    def _gradients(self) -> list[Tensor]:
        """A parameter that no rank used keeps having none, so the optimiser passes it by, as on one process."""
        unused = set.intersection(*(set(report["idle"]) for report in self._reports))
        used = [parameter for index, parameter in enumerate(self._parameters) if index not in unused]
        for parameter in used:
            if parameter.grad is None:
                parameter.sum().scale(0.0).backward()
        return [parameter.grad for parameter in used]


def add_by_name(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for part in parts:
        for name, value in part.items():
            totals[name] = totals.get(name, 0.0) + value
    return totals
