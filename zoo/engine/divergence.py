"""Telling an exploding step from an ordinary one, and a few bad steps from a run that has diverged."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence

from readers.errors import some
from zoo.engine.step import Ceiling, StepResult
from zoo.errors import Diverged
from zoo.experiment import Experiment
from zoo.runs.checkpoint import BadStep, Progress

REMEDY = "Lower optimizer.lr, add schedule.warmup or optimizer.clip_norm, and check the samples"
_FIRST_STEPS = 20


class Divergence:
    """The yardstick is the first steps, not the latest, which a slow explosion would drag along."""

    def __init__(self, config: Experiment, progress: Progress, say: Callable[[str], None]) -> None:
        self._config = config
        self._progress = progress
        self._say = say

    def ceiling(self) -> Ceiling:
        factor, first = self._config.train.explosion_factor, self._progress.first_steps
        if factor is None or not first:
            return Ceiling()
        loss, norm = (factor * max(1.0, statistics.median(column)) for column in zip(*first, strict=True))
        return Ceiling(loss, math.inf if self._config.optimizer.clip_norm else norm)

    def note(self, result: StepResult, samples: Callable[[], Sequence[str]], is_last: bool) -> None:
        """Counts the step that was just made, and raises if it is one bad step too many."""
        progress = self._progress
        if result.skipped:
            progress.skipped_steps[result.skipped] = progress.skipped_steps.get(result.skipped, 0) + 1
        else:
            progress.bad_steps_in_a_row = 0
            if len(progress.first_steps) < _FIRST_STEPS:
                progress.first_steps.append((abs(result.loss), result.gradient_norm))
        if not result.is_bad:
            return
        progress.bad_steps_in_a_row += 1
        what = self._culprit(result.losses) or self._gradient(result.gradient_norm)
        progress.last_bad_step = BadStep(step=progress.step, cause=what, samples=list(samples()))
        cause = f"{what} on {some(progress.last_bad_step.samples, 4)}"
        # A run too short to reach the limit must not pass for finished either.
        mostly_bad = is_last and 2 * progress.bad_steps_in_a_row >= progress.step
        if progress.bad_steps_in_a_row >= self._config.train.max_bad_steps or mostly_bad:
            raise Diverged(
                f"Diverged at step {progress.step}, after {progress.bad_steps_in_a_row} bad steps in a row: "
                f"{cause}. {REMEDY}, which summary.json lists."
            )
        self._say(f"Step {progress.step} is skipped: {cause}.")

    def check_weights(self, losses: Mapping[str, float], step: int, samples: Callable[[], Sequence[str]]) -> None:
        """`losses` are those of the batch of `step`, which were sound before that step's update."""
        if what := self._culprit(losses):
            raise Diverged(
                f"Diverged at step {step}, whose update ruined the weights, which are not saved: "
                f"now {what} on {some(samples(), 4)}. {REMEDY}."
            )

    def _culprit(self, losses: Mapping[str, float]) -> str | None:
        if terms := [f"{name} is {value}" for name, value in losses.items() if not math.isfinite(value)]:
            return ", ".join(terms)
        if abs(sum(losses.values())) <= self.ceiling().loss:
            return None
        name = max(losses, key=lambda name: abs(losses[name]))
        return f"{name} is {losses[name]:.3g} ({self._rule()})"

    def _gradient(self, norm: float) -> str:
        return f"the gradient's norm is {norm:.3g}" + (f" ({self._rule()})" if math.isfinite(norm) else "")

    def _rule(self) -> str:
        return f"over train.explosion_factor={self._config.train.explosion_factor:g} times that of the first steps"
