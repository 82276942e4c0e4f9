"""The learning rate as a pure function of the step, so that it has no state to save."""

import math

from readers.errors import some
from zoo.architecture import Update
from zoo.experiment import Experiment


class Schedule:
    def __init__(self, config: Experiment, steps_per_epoch: int, update: Update | None = None) -> None:
        """An update may have a rate and a schedule of its own. Both count the steps in which it is not due."""
        train = config.train
        schedule = (update and update.schedule) or config.schedule
        self._config = schedule
        self._peak = ((update and update.optimizer) or config.optimizer).lr
        self._length = train.epochs * steps_per_epoch if train.epochs else train.max_steps or 0
        steps_in = {"steps": 1, "epochs": steps_per_epoch, "shares": self._length}
        self._steps_per_unit = steps_in[schedule.unit]
        self._warmup = math.ceil(schedule.warmup * steps_in[schedule.warmup_unit or schedule.unit])
        self._decay_start = max(self._warmup, math.ceil(schedule.decay_start * self._steps_per_unit))
        self.last_step = min(filter(None, (self._length, train.max_steps, train.stop_step)))

    def warnings(self) -> list[str]:
        """A sentence for each part of the schedule that the run ends before."""
        config = self._config
        ending = f"the run ends at step {self.last_step:,}"
        found = []
        if self._warmup > self.last_step:
            found.append(
                f"Warning: the warm-up takes {self._warmup:,} steps, but {ending}, before the learning rate peaks; "
                "shorten schedule.warmup, or train for longer."
            )
        drops = {"piecewise": config.milestones, "exponential": (config.hold,)}.get(config.name, ())
        if late := [f"{drop:g}" for drop in drops if math.ceil(drop * self._steps_per_unit) >= self.last_step]:
            key = "schedule.milestones" if config.name == "piecewise" else "schedule.hold"
            found.append(
                f"Warning: {key} has {some(late)} {config.unit}, but {ending}, so the learning rate never drops "
                f"there; lower {key}, or train for longer."
            )
        return found

    def __call__(self, step: int) -> float:
        """The rate for the update that follows `step` earlier ones."""
        config = self._config
        warmup = self._warmup
        if config.name == "noam":
            return self._peak * config.model_width**-0.5 * min((step + 1) ** -0.5, (step + 1) * warmup**-1.5)
        rate = self._peak
        if config.name == "piecewise":
            rate *= config.gamma ** sum(step >= milestone * self._steps_per_unit for milestone in config.milestones)
        if config.name == "exponential":
            rate *= config.gamma ** max(step // self._steps_per_unit + 1 - config.hold, 0)
        if step < warmup:
            return rate * (config.warmup_from + (1 - config.warmup_from) * (step + 1) / warmup)
        if config.name in ("constant", "piecewise", "exponential"):
            return rate
        done = min(max(step - self._decay_start, 0) / max(self._length - self._decay_start, 1), 1.0)
        left = (1 + math.cos(math.pi * done)) / 2 if config.name == "cosine" else (1 - done) ** config.power
        return config.end_lr + (rate - config.end_lr) * left
