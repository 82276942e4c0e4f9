"""The one training step, which training, memory probing and benchmarking all call."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeVar

import numpy as np
import paddle
from paddle import Tensor, nn

from readers.dataset import Batch, num_rows
from readers.order import Stream, generator
from zoo.distributed.exchange import Exchange, Outcome, Share
from zoo.distributed.group import Ranks
from zoo.engine import tuning
from zoo.engine.microbatch import MEMORY_REMEDIES, Carry, MicroBatches
from zoo.engine.optimizer import Optimizer
from zoo.engine.precision import LossScale, Precision
from zoo.engine.recompute import recomputing
from zoo.errors import SetupError
from zoo.runs.weights import running_statistics
from zoo.runtime import compat
from zoo.task import AnyTask, Inputs

T = TypeVar("T")


@dataclass(frozen=True)
class StepResult:
    losses: dict[str, float]
    gradient_norm: float
    skipped: Literal["overflow", "non-finite", "exploding", "no readable sample"] | None = None

    @property
    def loss(self) -> float:
        return sum(self.losses.values())

    @property
    def is_bad(self) -> bool:
        """By the model's or the data's fault. An overflow is the loss scale's, and is cured by lowering it."""
        return self.skipped in ("non-finite", "exploding")


@dataclass(frozen=True)
class Ceiling:
    """Above either, a step has exploded."""

    loss: float = math.inf
    gradient_norm: float = math.inf


def seed_paddle(stream: Stream, seed: int, step: int = 0, rank: int = 0) -> None:
    paddle.seed(int(generator(stream, seed, step, rank).integers(1, 2**31)))


def build_model(task: AnyTask) -> nn.Layer:
    seed_paddle(Stream.INIT, task.config.seed)
    return task.architecture.build_model()


def weighted_losses(task: AnyTask, model: nn.Layer, inputs: Inputs, weights: Mapping[str, float]) -> dict[str, Tensor]:
    """A micro-batch's share of each term. The shares add up to the whole batch's loss however it is cut."""
    return {name: term / (weights[name] or 1) for name, term in task.architecture.loss(model, inputs).items()}


class Step:
    def __init__(
        self,
        task: AnyTask,
        model: nn.Layer,
        micro_batches: MicroBatches,
        precision: Precision,
        ranks: Ranks | None = None,
    ) -> None:
        self.task = task
        self.model = model
        self.micro_batches = micro_batches
        self.precision = precision
        self.ranks = ranks or Ranks()
        is_tuned = tuning.is_wanted(task)
        self.optimizer = Optimizer(model, task.config.optimizer, is_tuned, fused=is_tuned and tuning.on_gpu())
        self.meanwhile: Callable[[], None] = lambda: None
        train = task.config.train
        self.loss_scale = LossScale(train.loss_scale, train.loss_scale_interval) if precision.name == "fp16" else None
        self.ceiling = Ceiling()
        self.is_updating = False  # still true after an update that failed half way
        self.carry: Carry = {}  # of the whole batch, on every rank
        self._blocks = task.architecture.recompute_blocks(model) if train.recompute else []
        self._statistics = running_statistics(model)
        self._exchange = Exchange(self.ranks, model, self._statistics)

    def overlap(self, read_ahead: Callable[[], None]) -> None:
        """On a GPU, have the host do this while the card is busy with the backward pass."""
        if tuning.on_gpu() and self.task.config.gpu.tune:
            self.meanwhile = read_ahead

    @property
    def can_run_alone(self) -> bool:
        """Whether a forward pass needs no other rank."""
        return not self._exchange.in_lockstep

    def __call__(self, batch: Batch | None, index: int, lr: float, share: Share | None = None) -> StepResult:
        """Update the weights from one batch, or leave all as it was if its loss or gradient is unsound.

        Randomness is drawn afresh from the seed and `index`, so a redone or resumed step is the same step.
        `share` is needed if `batch` is only a part, perhaps none, of the step's batch.
        """
        if share is None:
            assert batch is not None
            share = Share(np.arange(num_rows(batch)), num_rows(batch), 1.0, self.task.architecture.loss_weights(batch))
        if not share.weights:
            return StepResult({}, 0.0, "no readable sample")
        self.model.train()
        statistics = self._copy_statistics()
        try:
            outcome = self._whole_batch(batch, index, share, statistics)
        except BaseException:
            self._reset(statistics)
            raise
        result = self._judge(outcome)
        if result.skipped:
            self._reset(statistics)
        else:
            self._update(result.gradient_norm, lr)
        if not result.is_bad:
            self.carry = outcome.carry
        if self.loss_scale is not None and result.skipped == "overflow":
            self.loss_scale.overflowed()
        elif self.loss_scale is not None and not result.skipped:
            self.loss_scale.succeeded()
        return result

    def losses(self, batch: Batch, index: int, share: Share, carry: Carry) -> dict[str, float]:
        """What step `index` would find with today's weights, judging by this rank's rows. Changes nothing."""
        self.model.train()
        statistics = self._copy_statistics()

        def forward_only(inputs: Inputs) -> dict[str, float]:
            # Gradients stay on, since a loss such as a gradient penalty takes them itself.
            return {name: term.item() for name, term in self._forward(inputs, share.weights).items()}

        def attempt() -> dict[str, float]:
            seed_paddle(Stream.STEP, self.task.config.seed, index, self.ranks.rank)
            totals: dict[str, float] = {}
            for inputs in self.micro_batches.each(batch, share.own(carry), {}):
                for name, value in forward_only(inputs).items():
                    totals[name] = totals.get(name, 0.0) + value / share.fraction
            return totals

        try:
            return self._fit(batch, attempt, statistics)
        finally:
            self._reset(statistics)

    @property
    def _scale(self) -> float:
        return self.loss_scale.value if self.loss_scale else 1.0

    def _whole_batch(self, batch: Batch | None, index: int, share: Share, statistics: list[Tensor]) -> Outcome:
        def own_rows() -> Outcome:
            if batch is None:
                return Outcome({}, 0.0, {})
            return self._fit(batch, partial(self._gradients, batch, index, share), statistics)

        if self.ranks.size == 1:
            return own_rows()
        self._exchange.check_lockstep(self.micro_batches, batch)
        outcome = own_rows()
        # After one rank ran out of memory all take its size, so that the one number in a checkpoint repeats the run.
        while len(sizes := {report["size"] for report in self._exchange.meet(outcome, self.micro_batches.size)}) > 1:
            if self.micro_batches.size > min(sizes):
                self.micro_batches.size = min(sizes)
                self._reset(statistics)
                outcome = own_rows()
        return self._exchange.combine(outcome.carry, share, statistics, self.optimizer.gradient_norm)

    def _fit(self, batch: Batch, attempt: Callable[[], T], statistics: list[Tensor]) -> T:
        """`attempt()`, redone from a clean state if memory runs out or the fast paths must step aside."""

        def in_precision() -> T:
            with self.precision.applied_to(self.model):
                return attempt()

        reset = partial(self._reset, statistics)
        return self.micro_batches.fit(
            batch, partial(tuning.run, self.model, self.task, True, in_precision, reset), reset
        )

    def _gradients(self, batch: Batch, index: int, share: Share) -> Outcome:
        seed_paddle(Stream.STEP, self.task.config.seed, index, self.ranks.rank)
        totals: dict[str, Tensor] = {}
        carry: Carry = {}
        for inputs in self.micro_batches.each(batch, share.own(self.carry), carry):
            for name, term in self._backward(inputs, share.weights, self._scale).items():
                totals[name] = totals[name] + term if name in totals else term
        own_norm = self.optimizer.gradient_norm() if self.ranks.size == 1 else paddle.zeros([])
        self.meanwhile()
        # On one process, the step's only transfer to the host.
        *values, norm = paddle.stack([*totals.values(), own_norm]).tolist()
        return Outcome(dict(zip(totals, values, strict=True)), norm, share.whole(carry))

    def _judge(self, outcome: Outcome) -> StepResult:
        result = StepResult(outcome.losses, outcome.gradient_norm / self._scale)
        if not math.isfinite(result.loss) or (not math.isfinite(result.gradient_norm) and self._scale == 1):
            return replace(result, skipped="non-finite")
        if abs(result.loss) > self.ceiling.loss:
            return replace(result, skipped="exploding")
        if not math.isfinite(result.gradient_norm):
            return replace(result, skipped="overflow")
        return replace(result, skipped="exploding") if result.gradient_norm > self.ceiling.gradient_norm else result

    def _reset(self, statistics: list[Tensor]) -> None:
        self.optimizer.drop_gradients()
        self._restore_statistics(statistics)

    def _forward(self, inputs: Inputs, weights: Mapping[str, float]) -> dict[str, Tensor]:
        replay = recomputing(self._blocks, self.precision.autocast) if self._blocks else nullcontext()
        with replay, self.precision.autocast():
            return weighted_losses(self.task, self.model, inputs, weights)

    def _backward(self, inputs: Inputs, weights: Mapping[str, float], scale: float) -> dict[str, Tensor]:
        terms = self._forward(inputs, weights)
        statistics = self._copy_statistics() if self._blocks else None
        paddle.scale(sum(terms.values()), scale).backward()
        if statistics is not None:
            self._restore_statistics(statistics)
        return {name: term.detach().astype("float32").reshape([]) for name, term in terms.items()}

    def _update(self, norm: float, lr: float) -> None:
        self.is_updating = True
        try:
            self.optimizer.prepare(norm, self._scale)
            self.optimizer.update(lr)
        except Exception as error:
            if not compat.is_out_of_memory(error):
                raise
            # Some weights have changed and others not, and a smaller micro-batch would free nothing here.
            raise SetupError(
                f"Out of memory in the optimiser's update; free some memory, or {MEMORY_REMEDIES}."
            ) from None
        self.optimizer.drop_gradients()
        self.is_updating = False

    def _copy_statistics(self) -> list[Tensor]:
        return [tensor.clone() for tensor in self._statistics]

    def _restore_statistics(self, copies: list[Tensor]) -> None:
        for copy, tensor in zip(copies, self._statistics, strict=True):
            paddle.assign(copy, tensor)
