"""Averages of the steps since the last log line, and the time left."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from zoo.engine.divergence import StepResult
from zoo.runs.history import Record
from zoo.runtime.console import duration

_STEPS_FOR_ETA = 50


class _TimedStep(NamedTuple):
    result: StepResult
    size: int  # in the task's unit
    total_s: float
    waiting_s: float


def _means(steps: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Of each name, over the steps that have a finite value for it."""
    columns: dict[str, list[float]] = {}
    for values in steps:
        for name, value in values.items():
            if math.isfinite(value):
                columns.setdefault(name, []).append(value)
    return {name: sum(column) / len(column) for name, column in columns.items()}


def _prefixed(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in values.items()}


class Meter:
    def __init__(self, unit: str, steps_per_epoch: int, last_step: int, num_ranks: int = 1) -> None:
        self._num_ranks = num_ranks
        self._unit = unit
        self._steps_per_epoch = steps_per_epoch
        self._last_step = last_step
        self._recent_s: deque[float] = deque(maxlen=_STEPS_FOR_ETA)
        self._window: list[_TimedStep] = []
        self._latest: Record = {}
        self._has_several_updates = False
        self._evaluation_s = 0.0  # that the last one took
        self._eval_every = last_step
        self.status = ""  # for the progress bar

    def add(
        self, step: int, rates: Mapping[str, float], result: StepResult, count: int, total_s: float, waiting_s: float
    ) -> None:
        """`rates` are by update."""
        self._window.append(_TimedStep(result, count, total_s, waiting_s))
        self._recent_s.append(total_s)
        self._latest = {
            "step": step,
            "epoch": (step - 1) // self._steps_per_epoch + 1,
            "lr": next(iter(rates.values())),
        }
        self._has_several_updates = len(rates) > 1
        if self._has_several_updates:
            self._latest |= _prefixed("lr", rates)
        self.status = (
            f"epoch {self._latest['epoch']}  loss {result.loss:.4f}  {count / total_s:.1f} {self._unit}/s  "
            f"ETA {duration(self.seconds_left())}"
        )

    def add_evaluation(self, seconds: float, every_steps: int) -> None:
        self._evaluation_s = seconds
        self._eval_every = every_steps

    def seconds_left(self) -> float:
        """With the evaluations to come, once there has been one."""
        step = self._latest["step"]
        num_evaluations = math.ceil(self._last_step / self._eval_every) - (step - 1) // self._eval_every
        step_s = sum(self._recent_s) / len(self._recent_s)
        return (self._last_step - step) * step_s + num_evaluations * self._evaluation_s

    def flush(self) -> Record | None:
        """The window's record, or None if it has no step with a sound loss."""
        window = self._window
        self._window = []
        results = [step.result for step in window]
        sound = [result for result in results if result.losses and not result.is_bad]
        if not sound:
            return None
        terms = _means(result.losses for result in sound)
        record = {**self._latest, "loss": sum(terms.values())}
        if len(terms) > 1 or self._has_several_updates:
            record |= _prefixed("loss", terms)
        record |= _prefixed("log", _means(result.logged for result in sound))
        applied = [result for result in sound if not result.skipped]
        record |= _means({"gradient_norm": result.gradient_norm} for result in applied)
        if self._has_several_updates:
            record |= _prefixed("gradient_norm", _means(result.gradient_norms for result in applied))
        total_s = sum(step.total_s for step in window)
        return {
            **record,
            **Counter(f"skipped/{result.skipped}" for result in results if result.skipped),
            "batch_cost": total_s / len(window),
            "reader_cost": sum(step.waiting_s for step in window) / len(window),
            "ips": sum(step.size for step in window) / total_s,
        }

    def line(self, record: Record) -> str:
        """PaddlePaddle/benchmark's parser needs `ips:` to be followed by a bare number, the throughput of one GPU."""
        unit = f"{self._unit}/s per rank" if self._num_ranks > 1 else f"{self._unit}/s"
        return (
            f"[TRAIN] epoch: {record['epoch']}, iter: {record['step']}/{self._last_step}, loss: {record['loss']:.4f}, "
            f"lr: {record['lr']:.6f}, batch_cost: {record['batch_cost']:.4f}, "
            f"reader_cost: {record['reader_cost']:.5f}, "
            f"ips: {record['ips'] / self._num_ranks:.4f} {unit}, "
            f"eta: {duration(self.seconds_left())}"
        )
