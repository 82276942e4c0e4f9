"""Detecting exploding steps, and deciding when a run has diverged."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from readers.errors import some
from zoo.errors import Diverged
from zoo.experiment import TrainConfig
from zoo.runs.progress import BadStep, SkippedSteps

REMEDY = "Lower optimizer.lr, add schedule.warmup or optimizer.clip_norm, and check the samples"
SkipCause = Literal["overflow", "non-finite", "exploding", "no readable sample"]
_FIRST_STEPS = 20


@dataclass(frozen=True)
class StepResult:
    losses: dict[str, float] = field(default_factory=dict)
    logged: dict[str, float] = field(default_factory=dict)  # the terms that are no part of the loss
    gradient_norms: dict[str, float] = field(default_factory=dict)  # of each update that ran
    skipped: SkipCause | None = None  # why the last of those, and any after it, changed no weights

    @property
    def loss(self) -> float:
        return sum(self.losses.values())

    @property
    def gradient_norm(self) -> float:
        return math.hypot(*self.gradient_norms.values())

    @property
    def is_bad(self) -> bool:
        """Whether the model or the data is at fault. An fp16 overflow only needs a lower loss scale."""
        return self.skipped in ("non-finite", "exploding")


class ExplosionLimit:
    """A multiple of the first steps' values. A limit based on recent steps would rise with a slow explosion."""

    def __init__(self, factor: float | None) -> None:
        self._factor = factor
        self._first_steps: list[tuple[float, float]] = []

    def add(self, loss: float, gradient_norm: float) -> None:
        if len(self._first_steps) < _FIRST_STEPS:
            self._first_steps.append((loss, gradient_norm))

    @property
    def loss(self) -> float:
        return self._limit([loss for loss, _ in self._first_steps])

    @property
    def gradient_norm(self) -> float:
        return self._limit([norm for _, norm in self._first_steps])

    def _limit(self, values: list[float]) -> float:
        if self._factor is None or not values:
            return math.inf
        return self._factor * max(1.0, statistics.median(values))

    def state(self) -> dict[str, np.ndarray]:
        return {"first_steps": np.array(self._first_steps)}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._first_steps = [(loss, norm) for loss, norm in state["first_steps"].tolist()]


class Divergence:
    def __init__(
        self, config: TrainConfig, limit: ExplosionLimit, earlier: SkippedSteps, say: Callable[[str], None]
    ) -> None:
        self._config = config
        self._limit = limit
        self._say = say
        self.counts = SkippedSteps.model_validate(earlier.model_dump())

    def note(self, step: int, result: StepResult, samples: Callable[[], Sequence[str]], is_last: bool) -> None:
        """Counts the step that was just made, and raises if it is one bad step too many."""
        counts = self.counts
        if not result.skipped:
            if counts.failing_update is None or counts.failing_update in result.gradient_norms:
                counts.bad_steps_in_a_row = 0
                counts.failing_update = None
            return
        counts.skipped_steps[result.skipped] = counts.skipped_steps.get(result.skipped, 0) + 1
        if not result.is_bad:
            return
        *done, counts.failing_update = result.gradient_norms
        counts.bad_steps_in_a_row += 1
        what = self._bad_term(result.losses) or self._bad_gradient(result.gradient_norm)
        counts.last_bad_step = BadStep(step=step, cause=what, samples=list(samples()))
        cause = f"{what} on {some(counts.last_bad_step.samples, 4)}"
        # A run too short to reach the limit must not pass for finished either.
        mostly_bad = is_last and 2 * counts.bad_steps_in_a_row >= step
        if counts.bad_steps_in_a_row >= self._config.max_bad_steps or mostly_bad:
            raise Diverged(
                f"Diverged at step {step}, after {counts.bad_steps_in_a_row} bad steps in a row: "
                f"{cause}. {REMEDY} listed in summary.json."
            )
        if done:
            self._say(f"Step {step} skips the update {counts.failing_update} and those after it: {cause}.")
        else:
            self._say(f"Step {step} is skipped: {cause}.")

    def check_weights(self, losses: Mapping[str, float], step: int, samples: Callable[[], Sequence[str]]) -> None:
        """`losses` are those of the batch of `step`, computed again after that step's update."""
        if what := self._bad_term(losses):
            raise Diverged(
                f"Diverged at step {step}: after its update, {what} on {some(samples(), 4)}. These weights are not "
                f"saved. {REMEDY}."
            )

    def _bad_term(self, losses: Mapping[str, float]) -> str | None:
        if terms := [f"{name} is {value}" for name, value in losses.items() if not math.isfinite(value)]:
            return ", ".join(terms)
        if abs(sum(losses.values())) <= self._limit.loss:
            return None
        name = max(losses, key=lambda name: abs(losses[name]))
        return f"{name} is {losses[name]:.3g} ({self._rule()})"

    def _bad_gradient(self, norm: float) -> str:
        rule = f" ({self._rule()})" if math.isfinite(norm) else ""
        return f"the gradient's norm is {norm:.3g}{rule}"

    def _rule(self) -> str:
        return f"over train.explosion_factor={self._config.explosion_factor:g} times that of the first steps"
