"""Keeps a run's report up to date during training. An error here never stops the run."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil

from readers.dataset import Batch, Dataset
from readers.errors import InputError
from zoo.distributed.collectives import all_gather_object
from zoo.engine.evaluate import Watcher
from zoo.engine.step import Step
from zoo.reporting.batch import BATCH_FILE, show_batch
from zoo.reporting.evaluation import Evaluation, read_evaluation
from zoo.reporting.gallery import Gallery
from zoo.reporting.page import write_page
from zoo.reporting.subject import read_run
from zoo.runs.history import History
from zoo.runs.progress import RunProgress
from zoo.runtime import accelerator
from zoo.task import Metric

if TYPE_CHECKING:
    from zoo.reporting.board import Board

_EVALUATE = "run `zoo report --evaluate` to try again"
_REFRESH_S = 60.0
_MAX_TIME_SHARE = 0.005  # of training time. Writing the page gets slower as the history grows


class Reporter:
    """Every rank has one, and only the first writes."""

    def __init__(self, step: Step, folder: os.PathLike[str], alert: Callable[[str], None]) -> None:
        self._step = step
        self._folder = folder
        self._alert = alert
        self._progress: Callable[[], RunProgress] = RunProgress
        self._gallery: Gallery | None = None
        self._memory: dict[str, int] = {}
        self._evaluation: Evaluation | None = None
        self._board: Board | None = None
        self._told: set[str] = set()
        self._due = 0.0
        self._wants_batch = step.ranks.is_first

    def _tell(self, part: str, error: Exception, remedy: str = _EVALUATE) -> None:
        if part not in self._told:
            self._told.add(part)
            cause = str(error).rstrip(".") if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self._alert(f"Training is not affected, but {part} failed ({cause}); {remedy}.")

    @contextmanager
    def _guarded(self, part: str, remedy: str = _EVALUATE) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._tell(part, error, remedy)

    @contextmanager
    def observing(self, progress: Callable[[], RunProgress], history: History | None) -> Iterator[None]:
        """Writes the page at once, so that a killed run has one, and again however training ends."""
        self._progress = progress
        with self._guarded("measuring memory"):
            accelerator.reset_peak_bytes()
        if history is not None and history.curves is not None:
            with self._guarded("logging predictions for VisualDL"):
                from zoo.reporting.board import Board

                step = progress().evaluated_step
                self._board = Board(self._folder, history.curves, self._step.task.higher_is_better, step)
                self._evaluation = read_evaluation(Path(self._folder), range(step or 0, (step or 0) + 1))
        self.logged()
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
                    progress = self._progress()
                    subject = subject.running_at(progress.step, progress.seconds)
                write_page(subject)

    def training(self, index: int, batch: Batch | None, rows: np.ndarray, names: Callable[[], list[str]]) -> None:
        """Before each step. `batch` is these `rows` of the whole batch, whose samples have the `names`."""
        if not self._wants_batch or batch is None:
            return
        self._wants_batch = False
        with self._guarded("showing a training batch", "see the presenter's `exhibit_sample`"):
            if index == 0 or not Path(self._folder, BATCH_FILE).exists():
                show_batch(self._step.task.presenter, index + 1, batch, rows, names()).save(Path(self._folder))
                self._write(is_running=True)

    def logged(self) -> None:
        if (started := time.monotonic()) >= self._due:
            self._write(is_running=True)
            self._due = started + max(_REFRESH_S, (time.monotonic() - started) / _MAX_TIME_SHARE)

    def peak_memory(self) -> dict[str, int]:
        with self._guarded("measuring memory"):
            resident_bytes = max(self._memory.get("resident_bytes", 0), psutil.Process().memory_info().rss)
            self._memory = {"peak_tensor_bytes": accelerator.peak_bytes(), "resident_bytes": resident_bytes}
        return self._memory

    def evaluating(self, dataset: Dataset) -> Watcher:
        self._gallery = Gallery(self._step.task, dataset, lambda error: self._tell("showing predictions", error))
        return self._gallery.watch

    def evaluated(self, metric: Metric) -> None:
        """Called by all ranks together, once the progress has the scores."""
        gallery = self._gallery
        assert gallery is not None
        self._gallery = None
        progress = self._progress()
        parts = all_gather_object(self._step.ranks, gallery.picks())
        if not self._step.ranks.is_first:
            return
        self._evaluation = None
        with self._guarded("writing evaluation.json"):
            found = gallery.evaluation(progress.step, "val", metric, self._step.model, parts)
            self._evaluation = found.scored(self._step.task, progress.metrics, progress.per_class, progress.coverage)
            self._evaluation.save(Path(self._folder))
        if self._board is not None and self._evaluation is not None:
            with self._guarded("logging predictions for VisualDL"):
                self._board.add(self._evaluation, self._step.task.presenter.pictures_every_evaluation)
