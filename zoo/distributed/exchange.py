"""Turning what each rank made of its rows into what one process would have made of the whole batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn

from readers.errors import some
from zoo.distributed import collectives
from zoo.distributed.group import Ranks
from zoo.errors import SetupError

Carry = dict[str, Tensor]  # recurrent state, with a row per sample


@dataclass(frozen=True)
class Share:
    """This rank's part of a step's batch."""

    rows: np.ndarray  # where its samples stand in the whole batch
    num_rows: int  # of the whole batch, unreadable samples included
    fraction: float  # of the samples that could be read
    weights: Mapping[str, float]  # of the loss terms, over all ranks
    count: int = 0  # the readable samples of the whole batch, in the task's unit
    starts_epoch: bool = False
    is_empty: bool = False  # no rank could read a sample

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


class RankReport(NamedTuple):
    """What a rank tells the others after its backward passes."""

    micro_batch_size: int
    terms: dict[str, float]
    unused: list[int]  # the positions of the parameters that got no gradient
    carry: dict[str, tuple[list[int], str]]  # shapes and types


class Exchange:
    def __init__(self, ranks: Ranks, model: nn.Layer, statistics: Sequence[Tensor]) -> None:
        self._ranks = ranks
        self._statistics = statistics
        self.in_lockstep = ranks.size > 1 and any(isinstance(layer, nn.SyncBatchNorm) for layer in model.sublayers())

    def check_lockstep(self, num_micro_batches: int) -> None:
        """SyncBatchNorm would wait for ever for a rank that makes fewer forward passes."""
        counts = self._ranks.all_gather(num_micro_batches)
        if len(set(counts)) > 1:
            raise SetupError(
                f"Synchronised BatchNorm needs as many micro-batches on every rank, but they have {some(counts)}; "
                "set train.drop_last=true and a train.batch_size that the ranks divide, or do not synchronise it."
            )

    def all_gather(
        self, micro_batch_size: int, terms: dict[str, float], parameters: Sequence[Tensor], carry: Carry
    ) -> list[RankReport]:
        unused = [index for index, parameter in enumerate(parameters) if parameter.grad is None]
        layouts = {name: (list(state.shape), str(state.dtype).removeprefix("paddle.")) for name, state in carry.items()}
        own = RankReport(micro_batch_size, terms, unused, layouts)
        return [RankReport(*report) for report in self._ranks.all_gather(own)]

    def all_reduce(
        self,
        reports: Sequence[RankReport],
        parameters: Sequence[Tensor],
        carry: Carry,
        fraction: float,
        statistics_before: Sequence[Tensor],
        gradient_norm: Callable[[], Tensor],
    ) -> float:
        """Sums the gradients and the carry, and averages the statistics, all in place. Returns the gradient's norm."""
        for report in reports:
            for name, (shape, dtype) in report.carry.items():
                if name not in carry:
                    carry[name] = paddle.zeros(shape, np.dtype(dtype))
        # Changes are averaged, not values, so that frozen statistics stay as they are to the last bit.
        pairs = zip(self._statistics, statistics_before, strict=True)
        averaged = [(now, before) for now, before in pairs if now.is_floating_point()]
        changes = [(now - before) * fraction for now, before in averaged]
        tensors = [*_gradients(parameters, reports), *changes, *(carry[name] for name in sorted(carry))]
        with self._ranks.collective():
            collectives.all_reduce(tensors)
            own_norm = float(gradient_norm().numpy())
        for (now, before), change in zip(averaged, changes, strict=True):
            paddle.assign(before + change, now)
        # Unlike machines may round the norm differently, and must still skip and clip alike.
        return float(self._ranks.broadcast(own_norm))


def _gradients(parameters: Sequence[Tensor], reports: Sequence[RankReport]) -> list[Tensor]:
    """A parameter that no rank used keeps having none, so the optimiser passes it by, as on one process."""
    unused = set.intersection(*(set(report.unused) for report in reports))
    for index, parameter in enumerate(parameters):
        if index not in unused and parameter.grad is None:
            parameter.sum().scale(0.0).backward()
    return [parameter.grad for parameter in parameters if parameter.grad is not None]


def add_by_name(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for part in parts:
        for name, value in part.items():
            totals[name] = totals.get(name, 0.0) + value
    return totals
