"""The one training step, which training, memory probing and benchmarking all call."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import paddle
from paddle import Tensor, nn

from readers.dataset import Batch
from readers.order import Stream, generator
from zoo.engine import compat
from zoo.engine.microbatch import MEMORY_REMEDIES, Carry, MicroBatches
from zoo.engine.optimizer import Optimizer
from zoo.engine.precision import LossScale, Precision
from zoo.engine.recompute import recomputing
from zoo.engine.weights import running_statistics
from zoo.errors import SetupError
from zoo.task import Inputs, Task


@dataclass(frozen=True)
class StepResult:
    losses: dict[str, float]
    gradient_norm: float
    # An overflow is the loss scale's fault and is cured by lowering it; "non-finite" is the model's or the data's.
    skipped: Literal["overflow", "non-finite"] | None = None

    @property
    def loss(self) -> float:
        return sum(self.losses.values())


def seed_paddle(stream: Stream, seed: int, step: int = 0) -> None:
    paddle.seed(int(generator(stream, seed, step).integers(1, 2**31)))


def build_model(task: Task[Any, Any]) -> nn.Layer:
    seed_paddle(Stream.INIT, task.config.seed)
    return task.build_model()


def weighted_losses(
    task: Task[Any, Any], model: nn.Layer, inputs: Inputs, weights: Mapping[str, float]
) -> dict[str, Tensor]:
    """A micro-batch's share of each term. The shares add up to the whole batch's loss however it is cut."""
    return {name: term / (weights[name] or 1) for name, term in task.loss(model, inputs).items()}


class Step:
    def __init__(
        self, task: Task[Any, Any], model: nn.Layer, micro_batches: MicroBatches, precision: Precision
    ) -> None:
        self.task = task
        self.model = model
        self.micro_batches = micro_batches
        self.precision = precision
        self.optimizer = Optimizer(model, task.config.optimizer)
        train = task.config.train
        self.loss_scale = LossScale(train.loss_scale, train.loss_scale_interval) if precision.name == "fp16" else None
        self.carry: Carry = {}
        self._blocks = task.recompute_blocks(model) if train.recompute else []
        self._statistics = running_statistics(model)

    def __call__(self, batch: Batch, index: int, lr: float) -> StepResult:
        """Update the weights from one batch, or leave all as it was if its loss or gradient is not finite.

        Randomness is drawn afresh from the seed and `index`, so a redone or resumed step is the same step.
        """
        self.model.train()
        statistics = self._copy_statistics()

        def reset() -> None:
            self.optimizer.drop_gradients()
            self._restore_statistics(statistics)

        result, carry = self.micro_batches.fit(batch, lambda: self._gradients(batch, index), reset)
        if result.skipped:
            reset()
        else:
            self._update(lr)
        if result.skipped != "non-finite":
            self.carry = carry
        if self.loss_scale is not None and result.skipped == "overflow":
            self.loss_scale.overflowed()
        elif self.loss_scale is not None and not result.skipped:
            self.loss_scale.succeeded()
        return result

    def _gradients(self, batch: Batch, index: int) -> tuple[StepResult, Carry]:
        seed_paddle(Stream.STEP, self.task.config.seed, index)
        scale = self.loss_scale.value if self.loss_scale else 1.0
        weights = self.task.loss_weights(batch)
        totals: dict[str, Tensor] = {}
        carry: Carry = {}
        with self.precision.applied_to(self.model):
            for inputs in self.micro_batches.each(batch, self.carry, carry):
                for name, term in self._backward(inputs, weights, scale).items():
                    totals[name] = totals[name] + term if name in totals else term
        # The step's only transfer to the host.
        *values, norm = paddle.stack([*totals.values(), self.optimizer.gradient_norm()]).tolist()
        losses, norm = dict(zip(totals, values, strict=True)), norm / scale
        if not all(map(math.isfinite, values)) or (not math.isfinite(norm) and scale == 1):
            return StepResult(losses, norm, "non-finite"), carry
        if not math.isfinite(norm):
            return StepResult(losses, norm, "overflow"), carry
        self.optimizer.prepare(norm, scale)
        return StepResult(losses, norm), carry

    def _backward(self, inputs: Inputs, weights: Mapping[str, float], scale: float) -> dict[str, Tensor]:
        replay = recomputing(self._blocks, self.precision.autocast) if self._blocks else nullcontext()
        with replay, self.precision.autocast():
            terms = weighted_losses(self.task, self.model, inputs, weights)
        statistics = self._copy_statistics() if self._blocks else None
        paddle.scale(sum(terms.values()), scale).backward()
        if statistics is not None:
            self._restore_statistics(statistics)
        return {name: term.detach().astype("float32").reshape([]) for name, term in terms.items()}

    def _update(self, lr: float) -> None:
        try:
            self.optimizer.update(lr)
        except Exception as error:
            if not compat.is_out_of_memory(error):
                raise
            # Some weights have changed and others not, and a smaller micro-batch would free nothing here.
            raise SetupError(
                f"Out of memory in the optimiser's update; free some memory, or {MEMORY_REMEDIES}."
            ) from None
        self.optimizer.drop_gradients()

    def _copy_statistics(self) -> list[Tensor]:
        return [tensor.clone() for tensor in self._statistics]

    def _restore_statistics(self, copies: list[Tensor]) -> None:
        for copy, tensor in zip(copies, self._statistics, strict=True):
            paddle.assign(copy, tensor)
