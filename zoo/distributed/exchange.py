"""Combining the ranks' gradients, losses and statistics into what one process would compute for the whole batch."""

import json
import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.distributed import collectives
from zoo.distributed.batch_norm import BatchNormGroup
from zoo.distributed.channel import open_channel
from zoo.distributed.group import Ranks
from zoo.distributed.reducer import Reducer
from zoo.distributed.rows import all_reduce_rows
from zoo.experiment import DistributedConfig, OptimizerConfig
from zoo.kernels.rows import SparseGradient
from zoo.runtime import layer_internals
from zoo.runtime.statistics import Statistics
from zoo.runtime.sync_batch_norm import SyncBatchNorm, synchronised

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


@dataclass(frozen=True)
class Contribution:
    """What one rank's passes gave, besides the gradients."""

    terms: dict[str, Tensor] = field(default_factory=dict)
    carry: Carry = field(default_factory=dict)
    is_void: bool = False  # memory ran out, and the gradients were dropped


class Total(NamedTuple):
    """Of the whole batch."""

    terms: dict[str, float]
    norm: float  # of the gradient, with the loss scale
    carry: Carry


class _Report(NamedTuple):
    """What a rank tells the others. It travels as one vector of float32, so that it needs no control round."""

    micro_batch_size: float
    is_void: float
    layout_length: float  # of the text that describes the carry
    layout_digest: float
    norm: float  # of the summed gradient; only the first rank's is set
    own_square: float
    terms: dict[str, float]
    used: np.ndarray  # for each parameter, whether it got a gradient


class Exchange:
    """For one update. An attempt at it is `begin`, the passes, `send_rest` and `finish`, on every rank."""

    def __init__(
        self,
        ranks: Ranks,
        model: nn.Layer,
        statistics: Statistics,
        parameters: Mapping[str, Tensor],
        config: DistributedConfig,
        optimizer: OptimizerConfig,
        sparse: Mapping[str, SparseGradient],
    ) -> None:
        """`sparse` has the gradients of those parameters that get sparse ones."""
        self._ranks = ranks
        self._statistics = statistics
        self._parameters = {path: one for path, one in parameters.items() if path not in sparse}
        self._sparse = list(sparse.values())
        self._channel = open_channel(ranks)
        self.reducer = Reducer(self._channel, self._parameters, config, optimizer)
        layers = [layer for layer in model.sublayers(include_self=True) if isinstance(layer, SyncBatchNorm)]
        layers = [layer for layer in layers if not layer_internals.frozen_statistics(layer)]
        self._batch_norm = BatchNormGroup(self._channel, layers) if layers else None
        self._is_drained = False
        self._changes: list[Tensor | None] | None = None  # of the statistics

    def begin(self, index: int, loss_scale: float, is_redone: bool) -> None:
        # Collectives must come in one order, and only the end of the pass is the same place among BatchNorm's for all.
        self.reducer.begin(index, loss_scale, overlaps=not is_redone and self._batch_norm is None)
        self._is_drained = False
        self._changes = None

    def synchronising(self) -> AbstractContextManager[None]:
        """Around all passes of an attempt."""
        return nullcontext() if self._batch_norm is None else synchronised(self._batch_norm.normalise)

    def send_rest(self, fraction: float, statistics_before: Sequence[Tensor]) -> None:
        """Starts whatever has not been started. After a lack of memory, it can be called again."""
        if self._batch_norm is not None and not self._is_drained:
            self._batch_norm.drain()
            self._is_drained = True
            self._batch_norm.check()
        self.reducer.send_rest()
        for gradient in self._sparse:
            gradient.rows()  # here, where a lack of memory is survived
        if self._changes is None:
            pairs = zip(self._statistics.copy(), statistics_before, strict=True)
            self._changes = [_change(now, before, fraction) for now, before in pairs]
            for change in self._changes:
                if change is not None:
                    self._channel.all_reduce(change)

    def finish(
        self,
        own: Contribution,
        share: Share,
        micro_batch_size: int,
        statistics_before: Sequence[Tensor],
        gradient_norm: Callable[[], Tensor],
    ) -> tuple[Total | None, int]:
        """Sums the gradients and averages the statistics in place. Also gives the ranks' least micro-batch.

        The total is None if all ranks must undo the attempt and make another.
        """
        layout = _layout(own.carry)
        is_void = own.is_void or self.reducer.was_too_early
        numbers = [micro_batch_size, is_void, len(layout), zlib.crc32(layout) >> 8]
        self._channel.wait()
        self.reducer.receive()
        all_reduce_rows(self._channel, self._sparse)
        reports = self._all_gather(numbers, own.terms, list(share.weights), gradient_norm)
        least = int(min(report.micro_batch_size for report in reports))
        if any(report.is_void for report in reports):
            return None, least
        # A parameter that no rank used keeps having no gradient, so the optimiser passes it by, as on one process.
        used = np.any([report.used for report in reports], axis=0)
        for parameter, is_used in zip(self._parameters.values(), used, strict=True):
            if not is_used:
                parameter.clear_gradient(False)
        self._average_statistics(statistics_before)
        # Machines may round the norm differently, but all must skip and clip in the same way.
        norm = reports[0].norm
        if self.reducer.compression is not None and math.isfinite(norm):  # nobody has the whole gradient
            norm = math.sqrt(sum(report.own_square for report in reports))
        terms = add_by_name(report.terms for report in reports)
        return Total(terms, norm, self._sum_carry(own.carry, layout, reports, share.num_rows)), least

    def _all_gather(
        self,
        numbers: Sequence[float],
        terms: Mapping[str, Tensor],
        names: Sequence[str],
        gradient_norm: Callable[[], Tensor],
    ) -> list[_Report]:
        """`names` are all that a term may have. Each travels as its position in `terms`, or -1."""
        positions = [list(terms).index(name) if name in terms else -1 for name in names]
        used = [path in self.reducer.used for path in self._parameters]
        known = paddle.to_tensor(np.array([*numbers, *positions, *used], np.float32))
        zero = paddle.zeros([])
        norm = gradient_norm() if self._ranks.is_first else zero
        computed = paddle.stack([norm, *(terms.get(name, zero) for name in names)])
        own = paddle.concat([known, self.reducer.own_square(), computed])
        gathered = paddle.empty([self._ranks.size * own.shape[0]], own.dtype)
        self._channel.all_gather(gathered, own)
        reports = []
        ends = np.cumsum([len(numbers), len(names), len(used), 2])
        for row in np.reshape(self._channel.read(gathered), (self._ranks.size, -1)):
            (size, is_void, length, digest), order, flags, (square, total_norm), values = np.split(row, ends)
            found = {names[at]: float(values[at]) for at in np.argsort(order) if order[at] >= 0}
            reports.append(_Report(size, is_void, length, digest, float(total_norm), float(square), found, flags))
        return reports

    def _average_statistics(self, statistics_before: Sequence[Tensor]) -> None:
        assert self._changes is not None
        parts = zip(self._statistics.copy(), statistics_before, self._changes, strict=True)
        self._statistics.restore([now if change is None else before + change for now, before, change in parts])
        self._changes = None

    def _sum_carry(self, own: Carry, layout: bytes, reports: Sequence[_Report], num_rows: int) -> Carry:
        carry = dict(own)
        if len({report.layout_digest for report in reports}) > 1:  # a rank without rows has none
            lengths = [int(report.layout_length) for report in reports]
            for other in collectives.all_gather_bytes(self._ranks, layout, lengths):
                for name, (shape, dtype) in json.loads(other).items():
                    if name not in carry:
                        carry[name] = paddle.zeros([num_rows, *shape], dtype)
        for name in sorted(carry):
            self._channel.all_reduce(carry[name])
        self._channel.wait()
        return carry


def _layout(carry: Carry) -> bytes:
    layouts = {name: (state.shape[1:], str(state.dtype).removeprefix("paddle.")) for name, state in carry.items()}
    return json.dumps(layouts, sort_keys=True).encode()


def _change(now: Tensor, before: Tensor, fraction: float) -> Tensor | None:
    """Changes are averaged, not values, so that a constant stays as it is to the last bit, even an infinite one."""
    if not now.is_floating_point():
        return None
    return paddle.where(now == before, paddle.zeros_like(now), (now - before) * fraction)


def add_by_name(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for part in parts:
        for name, value in part.items():
            totals[name] = totals.get(name, 0.0) + value
    return totals
