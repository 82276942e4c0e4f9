"""Keeping a run's report up to date while it trains. Nothing that fails here costs the run."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from readers.dataset import Dataset
from readers.errors import InputError
from zoo.distributed.collectives import gather_objects
from zoo.engine.step import Step
from zoo.reporting.evaluation import Evaluation, read_evaluation
from zoo.reporting.gallery import Gallery
from zoo.reporting.page import write_page
from zoo.reporting.subject import read_run
from zoo.runs.checkpoint import Progress
from zoo.runtime import compat
from zoo.task import Metric

if TYPE_CHECKING:
    from zoo.reporting.board import Board

_REFRESH_S = 60.0
_MAX_TIME_SHARE = 0.005  # that refreshing the page may take, which grows with the history


class Reporter:
    """Every rank has one, and only the first writes."""

    def __init__(self, step: Step, progress: Progress, folder: os.PathLike[str], alert: Callable[[str], None]) -> None:
        self._step, self._progress, self._folder, self._alert = step, progress, folder, alert
        self._evaluation: Evaluation | None = None
        self._board: Board | None = None
        self._told: set[str] = set()
        self._due = 0.0
        self._resident_bytes = 0

    def _tell(self, part: str, error: Exception) -> None:
        if part not in self._told:
            self._told.add(part)
            cause = str(error).rstrip(".") if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self._alert(f"The run is unharmed, but {part} failed ({cause}); `zoo report --evaluate` tries again.")

    @contextmanager
    def _guarded(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._tell(part, error)

    @contextmanager
    def reporting(self, curves: Any) -> Iterator[None]:
        """Writes the page at once, so that a killed run has one, and again however training ends.

        `curves` is VisualDL's writer, or None.
        """
        with self._guarded("measuring memory"):
            compat.reset_peak_bytes()
        if self._step.ranks.is_first and curves is not None:
            with self._guarded("logging predictions for VisualDL"):
                from zoo.reporting.board import Board

                higher, step = self._step.task.higher_is_better, self._progress.evaluated_step
                self._board = Board(self._folder, curves, higher, step)
                self._evaluation = read_evaluation(Path(self._folder), range(step or 0, (step or 0) + 1))
        self.refresh()
        try:
            yield
        except Exception:  # but not a second Ctrl-C, which stops at once
            self._finish()
            raise
        self._finish()

    def _finish(self) -> None:
        self._write(is_running=False)
        if self._board is not None and self._evaluation is not None:
            with self._guarded("logging predictions for VisualDL"):
                self._board.show(self._evaluation)

    def _write(self, is_running: bool) -> None:
        if self._step.ranks.is_first:
            with self._guarded("writing report.html"):
                subject = read_run(Path(self._folder), self._step.task.config, self._evaluation)
                if is_running:
                    subject = subject.running_at(self._progress.step, self._progress.seconds)
                write_page(subject)

    def refresh(self) -> None:
        if (started := time.monotonic()) >= self._due:
            self._write(is_running=True)
            self._due = started + max(_REFRESH_S, (time.monotonic() - started) / _MAX_TIME_SHARE)

    def note_memory(self) -> None:
        with self._guarded("measuring memory"):
            self._resident_bytes = max(self._resident_bytes, psutil.Process().memory_info().rss)
            self._progress.memory = {"peak_tensor_bytes": compat.peak_bytes(), "resident_bytes": self._resident_bytes}

    def gallery(self, dataset: Dataset) -> Gallery:
        return Gallery(self._step.task, dataset, lambda error: self._tell("showing predictions", error))

    def evaluated(self, gallery: Gallery, metric: Metric) -> None:
        """Called by all ranks together, once the progress has the scores."""
        progress, parts = self._progress, gather_objects(self._step.ranks, gallery.picks())
        if not self._step.ranks.is_first:
            return
        self._evaluation = None
        with self._guarded("writing evaluation.json"):
            found = gallery.evaluation(progress.step, "val", metric, self._step.model, parts)
            self._evaluation = found.scored(progress.metrics, progress.per_class, progress.coverage)
            self._evaluation.save(Path(self._folder))
        if self._board is not None and self._evaluation is not None:
            with self._guarded("logging predictions for VisualDL"):
                self._board.add(self._evaluation)
