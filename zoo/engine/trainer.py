"""The training loop: steps, evaluation, checkpoints and stopping."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from readers.dataset import Batch, Data
from readers.errors import InputError, some
from readers.loader import Loader
from zoo.engine.checkpoint import Progress
from zoo.engine.console import Bar, Console, duration, format_scores
from zoo.engine.evaluate import Predictor
from zoo.engine.history import History
from zoo.engine.meter import Meter
from zoo.engine.schedule import Schedule
from zoo.engine.signals import StopRequest, deferred_signals
from zoo.engine.snapshot import Snapshots
from zoo.engine.step import Step, StepResult
from zoo.errors import Diverged, Interrupted
from zoo.experiment import Experiment

_LONG_RUN_S = 6 * 3600
_DIVERGENCE_REMEDY = "Lower optimizer.lr, add schedule.warmup or optimizer.clip_norm, and check the samples"


class Trainer:
    def __init__(
        self, step: Step, predictor: Predictor, data: Data[Any], snapshots: Snapshots, console: Console
    ) -> None:
        self._step = step
        self._predictor = predictor
        self._data = data
        self._snapshots = snapshots
        self._console = console
        self._task = step.task
        self._config: Experiment = step.task.config
        self._progress: Progress = snapshots.progress
        self._order = self._task.order(data.splits["train"].dataset, training=True)
        self._schedule = Schedule(self._config, len(self._order))
        self._meter = Meter(self._task.unit, len(self._order), self._schedule.last_step)
        self._eval_every = self._config.eval.every_steps or self._config.eval.every_epochs * len(self._order)
        self._warned_of_length = False

    def run(self, folder: Path) -> None:
        """Train to the end. Raises `Interrupted` or `Diverged`, with the summary written, if it cannot."""
        progress, config = self._progress, self._config
        datasets = {name: split.dataset for name, split in self._data.splits.items()}
        self._console.say(f"{self._schedule.last_step:,} steps, {len(self._order):,} an epoch, into {folder}")
        self._snapshots.summarise("interrupted")  # true until shown otherwise, also after a kill
        with (
            deferred_signals() as stop,
            Loader(datasets, config.data, config.seed) as loader,
            History(folder, progress.step, progress.evaluated_step, config.log.visualdl) as history,
        ):
            try:
                with self._console.bar("Training") as bar:
                    self._loop(loader, history, bar, stop)
                self._snapshots.save()
            except Diverged:
                self._snapshots.summarise("diverged")
                raise
            is_done = self._is_done() and progress.evaluated_step == progress.step
            self._snapshots.summarise("finished" if is_done else "interrupted")
        if stop.number is not None:
            raise Interrupted(stop.number, f"Step {progress.step} is saved in {folder}; add --resume to continue.")
        if self._ran_out_of_patience():
            self._console.say(f"Stopped early: {config.eval.patience} evaluations without a better {self._task.score}.")

    def _ran_out_of_patience(self) -> bool:
        patience = self._config.eval.patience
        return patience is not None and self._progress.evaluations_without_gain >= patience

    def _is_done(self) -> bool:
        return self._progress.step >= self._schedule.last_step or self._ran_out_of_patience()

    def _evaluation_is_due(self) -> bool:
        step = self._progress.step
        return step > 0 and self._progress.evaluated_step != step and (step % self._eval_every == 0 or self._is_done())

    def _loop(self, loader: Loader, history: History, bar: Bar, stop: StopRequest) -> None:
        progress, config = self._progress, self._config
        bar(progress.step, self._schedule.last_step)
        batches = loader.batches("train", self._order, progress.step, self._schedule.last_step)
        while stop.number is None:
            if self._evaluation_is_due():
                self._log(history, bar)
                self._evaluate(loader, history, stop)
            elif self._is_done():
                break
            else:
                self._train_step(batches, history, bar)
                if progress.step % config.log.every_steps == 0:
                    self._log(history, bar)
                if config.checkpoint.every_steps and progress.step % config.checkpoint.every_steps == 0:
                    self._snapshots.save()
        self._log(history, bar)

    def _train_step(self, batches: Iterator[Batch], history: History, bar: Bar) -> None:
        progress, started = self._progress, time.perf_counter()
        try:
            batch = next(batches)
        except InputError:
            self._log(history, bar)
            self._snapshots.save()  # the steps so far are good, and a resume can follow the repair
            raise
        waiting_s = time.perf_counter() - started
        if progress.step % len(self._order) == 0:
            self._step.carry = {}
        lr = self._schedule(progress.step)
        result = self._step(batch, progress.step, lr)
        progress.step += 1
        total_s = time.perf_counter() - started
        progress.seconds += total_s
        self._meter.add(progress.step, lr, result, self._task.count(batch), total_s, waiting_s)
        bar(progress.step, self._schedule.last_step, self._meter.status)
        self._warn_of_length()
        self._count_skip(result)

    def _warn_of_length(self) -> None:
        if not self._warned_of_length and (seconds := self._meter.seconds_left()) > _LONG_RUN_S:
            self._warned_of_length = True
            self._console.say(
                f"At this pace the run takes {duration(seconds)}. Ctrl-C saves and stops it; "
                "the configs named small/* are sized for a CPU."
            )

    def _count_skip(self, result: StepResult) -> None:
        progress = self._progress
        if result.skipped:
            progress.skipped_steps[result.skipped] = progress.skipped_steps.get(result.skipped, 0) + 1
        if result.skipped != "non-finite":
            progress.bad_steps_in_a_row = progress.bad_steps_in_a_row if result.skipped else 0
            return
        progress.bad_steps_in_a_row += 1
        terms = [f"{name} is {value}" for name, value in result.losses.items() if not math.isfinite(value)]
        dataset = self._data.splits["train"].dataset
        indices = self._order.indices(*divmod(progress.step - 1, len(self._order)))
        cause = (
            f"{', '.join(terms) or 'the gradient is not finite'} on {some((dataset.name(int(i)) for i in indices), 3)}"
        )
        # A run too short to reach the limit must not pass for finished either.
        mostly_bad = self._is_done() and 2 * progress.bad_steps_in_a_row >= progress.step
        if progress.bad_steps_in_a_row >= self._config.train.max_bad_steps or mostly_bad:
            raise Diverged(
                f"Diverged at step {progress.step}, after {progress.bad_steps_in_a_row} non-finite steps in a row: "
                f"{cause}. {_DIVERGENCE_REMEDY}."
            )
        self._console.say(f"Step {progress.step} is skipped: {cause}.")

    def _log(self, history: History, bar: Bar) -> None:
        if (record := self._meter.flush()) is not None:
            if self._step.loss_scale is not None:
                record["loss_scale"] = self._step.loss_scale.value
            history.add(record)
            if not bar.is_live:
                self._console.say(self._meter.line(record))

    def _evaluate(self, loader: Loader, history: History, stop: StopRequest) -> None:
        progress, dataset = self._progress, self._data.splits["val"].dataset
        try:
            metric = self._predictor.score(loader, "val", dataset, self._console, lambda: stop.number is not None)
            if metric is None:
                return
            scores = metric.scores()
            if not all(map(math.isfinite, scores.values())):
                raise FloatingPointError(format_scores(scores))
        except FloatingPointError as error:
            raise Diverged(
                f"Diverged by step {progress.step}: in evaluation, {error}. {_DIVERGENCE_REMEDY}."
            ) from error
        except InputError:
            self._snapshots.save()
            raise
        progress.evaluated_step, progress.metrics, progress.per_class = (progress.step, scores, metric.per_class())
        is_best = self._rank(scores[self._task.score])
        epoch = -(-progress.step // len(self._order))
        history.add({"step": progress.step, "epoch": epoch, "split": "val", **scores})
        self._console.say(f"[EVAL] epoch: {epoch}, iter: {progress.step}, {format_scores(scores)}{' (best)' * is_best}")
        self._snapshots.save()

    def _rank(self, score: float) -> bool:
        """Update the best score and the early-stopping count; True if this is the best so far."""
        progress, sign = self._progress, 1 if self._task.higher_is_better else -1
        # The extra evaluation at a `max_steps` stop must not change what a resumed run does.
        if progress.step % self._eval_every == 0:
            if progress.score_to_beat is None or sign * (score - progress.score_to_beat) > self._config.eval.min_delta:
                progress.score_to_beat, progress.evaluations_without_gain = score, 0
            else:
                progress.evaluations_without_gain += 1
        if progress.best_score is None or sign * (score - progress.best_score) > 0:
            progress.best_step, progress.best_score = progress.step, score
        return progress.best_step == progress.step
