"""Choosing, while an evaluation goes by, the few predictions that a report shows."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, Dataset
from zoo.exhibits import Case, Exhibit
from zoo.reporting.evaluation import Evaluation, Matrix, Shown
from zoo.task import AnyTask, Metric

if TYPE_CHECKING:
    from paddle.nn import Layer

NUM_SHOWN = 8  # of the worst, and of the samples
_MAX_HELD_BYTES = 8 << 20  # a larger sample is drawn at once, rather than kept in case it stays among the worst

Picks = tuple[list[Shown], list[Shown]]


@dataclass
class _Held:
    index: int
    mistake: float
    content: Case | Exhibit


def _num_bytes(value: Any) -> int:
    """Of the arrays in it."""
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, dict | list | tuple):
        return sum(map(_num_bytes, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _severity(one: _Held | Shown) -> tuple[float, int]:
    return one.mistake, -one.index


class Gallery:
    """The worst mistakes, and samples from all over the split. Errors are passed to `on_error`, and not raised."""

    def __init__(self, task: AnyTask, dataset: Dataset, on_error: Callable[[Exception], None]) -> None:
        self._task = task
        self._dataset = dataset
        self._on_error = on_error
        self._wanted = {(2 * at + 1) * len(dataset) // (2 * NUM_SHOWN) for at in range(NUM_SHOWN)}
        self._samples: list[_Held] = []
        self._worst: dict[int, _Held] = {}  # by group of similar samples, as `Presenter.num_alike` defines them
        self._has_failed = False

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._has_failed = True
            self._samples = []
            self._worst = {}
            self._on_error(error)

    def watch(self, indices: Sequence[int], batch: Batch, predictions: Sequence[Any]) -> None:
        def hold(row: int, mistake: float) -> _Held:
            sample = {key: column[row] for key, column in batch.items()}
            is_small = _num_bytes([sample, predictions[row]]) <= _MAX_HELD_BYTES
            if is_small:  # a view would keep its whole batch alive
                sample |= {key: value.copy() for key, value in sample.items() if isinstance(value, np.ndarray)}
            case = Case(self._dataset, indices[row], sample, predictions[row])
            return _Held(case.index, mistake, case if is_small else self._task.presenter.exhibit(case))

        if self._has_failed:
            return
        with self._guarded():
            self._samples += [hold(row, 0.0) for row, index in enumerate(indices) if index in self._wanted]
            mistakes = [float(value) for value in self._task.presenter.mistakes(predictions, batch)]
            rows = [row for row, value in enumerate(mistakes) if 0 < value < math.inf]
            for row in sorted(rows, key=lambda row: -mistakes[row]):
                group = indices[row] // self._task.presenter.num_alike()
                replaced = group if group in self._worst else self._mildest()
                if replaced is None or (mistakes[row], -indices[row]) > _severity(self._worst[replaced]):
                    self._worst = {key: held for key, held in self._worst.items() if key != replaced}
                    self._worst[group] = hold(row, mistakes[row])

    def _mildest(self) -> int | None:
        """The group whose mistake is dropped for a worse one. None while there is room."""
        return min(self._worst, key=lambda key: _severity(self._worst[key])) if len(self._worst) == NUM_SHOWN else None

    def picks(self) -> Picks:
        """This rank's worst and samples, drawn."""

        def shown(held: _Held) -> Shown:
            exhibit = self._task.presenter.exhibit(held.content) if isinstance(held.content, Case) else held.content
            return Shown(name=self._dataset.name(held.index), index=held.index, mistake=held.mistake, exhibit=exhibit)

        with self._guarded():
            return [shown(held) for held in self._worst.values()], [shown(held) for held in self._samples]
        return [], []

    def evaluation(self, step: int, split: str, metric: Metric, model: "Layer", parts: Sequence[Picks]) -> Evaluation:
        """Of the whole split, from every rank's `picks`. It has no scores yet."""
        worst: dict[int, Shown] = {}
        samples = sorted((one for _, part in parts for one in part), key=lambda one: one.index)
        matrix = None
        with self._guarded():
            for one in sorted((one for part, _ in parts for one in part), key=_severity, reverse=True):
                worst.setdefault(one.index // self._task.presenter.num_alike(), one)
            if (confusion := metric.confusion()) is not None:
                matrix = Matrix.of(confusion)
            samples[:0] = [
                Shown(name="Generated by the model", exhibit=made) for made in self._task.architecture.generate(model)
            ]
        return Evaluation(
            step=step, split=split, confusion=matrix, worst=list(worst.values())[:NUM_SHOWN], samples=samples
        )
