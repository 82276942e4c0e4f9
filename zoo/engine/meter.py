"""Averages of the steps since the last log line, and the time left."""

from collections import Counter, deque
from typing import TYPE_CHECKING

from zoo.runs.history import Record
from zoo.runtime.console import duration

if TYPE_CHECKING:
    from zoo.engine.step import StepResult

_STEPS_FOR_ETA = 50


class Meter:
    def __init__(self, unit: str, steps_per_epoch: int, last_step: int, num_ranks: int = 1) -> None:
        self._num_ranks = num_ranks
        self._unit = unit
        self._steps_per_epoch = steps_per_epoch
        self._last_step = last_step
        self._recent_s: deque[float] = deque(maxlen=_STEPS_FOR_ETA)
        self._window: list[tuple[StepResult, int, float, float]] = []
        self._latest: Record = {}
        self.status = ""  # for the progress bar

    def add(self, step: int, lr: float, result: "StepResult", count: int, total_s: float, waiting_s: float) -> None:
        self._window.append((result, count, total_s, waiting_s))
        self._recent_s.append(total_s)
        self._latest = {"step": step, "epoch": (step - 1) // self._steps_per_epoch + 1, "lr": lr}
        self.status = (
            f"epoch {self._latest['epoch']}  loss {result.loss:.4f}  {count / total_s:.1f} {self._unit}/s  "
            f"ETA {duration(self.seconds_left())}"
        )

    def seconds_left(self) -> float:
        return (self._last_step - self._latest["step"]) * sum(self._recent_s) / len(self._recent_s)

    def flush(self) -> Record | None:
        """The window's record, or None if it has no step with a sound loss."""
        window, self._window = self._window, []
        finite = [result for result, *_ in window if result.losses and not result.is_bad]
        if not finite:
            return None
        count, total_s, waiting_s = (sum(column) for column in list(zip(*window, strict=True))[1:])
        terms = {name: sum(result.losses[name] for result in finite) / len(finite) for name in finite[0].losses}
        norms = [result.gradient_norm for result in finite if not result.skipped]
        skips = Counter(f"skipped/{result.skipped}" for result, *_ in window if result.skipped)
        return {
            **self._latest,
            "loss": sum(terms.values()),
            **({f"loss/{name}": value for name, value in terms.items()} if len(terms) > 1 else {}),
            **({"gradient_norm": sum(norms) / len(norms)} if norms else {}),
            **skips,
            "batch_cost": total_s / len(window),
            "reader_cost": waiting_s / len(window),
            "ips": count / total_s,
        }

    def line(self, record: Record) -> str:
        """PaddlePaddle/benchmark's parser needs `ips:` to be followed by a bare number, that of one card."""
        return (
            f"[TRAIN] epoch: {record['epoch']}, iter: {record['step']}/{self._last_step}, loss: {record['loss']:.4f}, "
            f"lr: {record['lr']:.6f}, batch_cost: {record['batch_cost']:.4f}, "
            f"reader_cost: {record['reader_cost']:.5f}, "
            f"ips: {record['ips'] / self._num_ranks:.4f} {self._unit}/s{' a rank' * (self._num_ranks > 1)}, "
            f"eta: {duration(self.seconds_left())}"
        )
