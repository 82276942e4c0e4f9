"""The training loop: steps, evaluation, checkpoints and stopping. Every rank runs it, and takes the same turns."""

import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from readers.dataset import Data, Description
from readers.errors import DataError
from readers.loader import Loader, num_workers
from zoo.engine.divergence import REMEDY, Divergence
from zoo.engine.evaluate import Predictor
from zoo.engine.feed import Feed, Portion
from zoo.engine.meter import Meter
from zoo.engine.microbatch import Carry
from zoo.engine.schedule import Schedule
from zoo.engine.snapshot import Snapshots
from zoo.engine.step import Step
from zoo.errors import Diverged, Interrupted, RankLost, SetupError
from zoo.experiment import Experiment
from zoo.reporting.reporter import Reporter
from zoo.runs.checkpoint import Progress, Stage
from zoo.runs.history import History, Record
from zoo.runs.run_folder import RunFolder
from zoo.runs.skips import SkipPolicy
from zoo.runs.stages import add_stage, staged_settings
from zoo.runtime.console import Bar, Console, duration, format_scores
from zoo.runtime.signals import StopRequest, deferred_signals

_LONG_RUN_S = 6 * 3600


class Trainer:
    def __init__(
        self, step: Step, predictor: Predictor, data: Data[Description], snapshots: Snapshots, console: Console
    ) -> None:
        self._step = step
        self._predictor = predictor
        self._data = data
        self._snapshots = snapshots
        self._console = console
        self._task, self._ranks = step.task, step.ranks
        self._config: Experiment = step.task.config
        self._progress: Progress = snapshots.progress
        self._order = self._task.order(data.splits["train"].dataset, training=True)
        self._schedule = Schedule(self._config, len(self._order))
        self._meter = Meter(self._task.unit, len(self._order), self._schedule.last_step, self._ranks.size)
        self._divergence = Divergence(self._config, self._progress, console.say)
        self._policy = SkipPolicy(data, self._config.data, self._progress.skipped_samples, console.say)
        self._eval_every = self._config.eval.every_steps or self._config.eval.every_epochs * len(self._order)
        self._history: History | None = None
        self._reporter: Reporter
        self._last_update: tuple[int, Portion, Carry] | None = None  # until its result has been checked
        self._warned_of_length = False
        self._stop = StopRequest()
        self._staged_size: int | None = None  # the micro-batch of the stage that this process last recorded

    def run(self, folder: os.PathLike[str], alert: Callable[[str], None]) -> None:
        """Train to the end, or raise why not, with the summary written. `alert` speaks for this rank alone."""
        progress, config = self._progress, self._config
        datasets = {name: split.dataset for name, split in self._data.splits.items()}
        reading = config.data.model_copy(update={"workers": num_workers(config.data, self._ranks.placement.local_size)})
        self._console.say(f"{self._schedule.last_step:,} steps, {len(self._order):,} an epoch, into {Path(folder)}")
        for warning in self._schedule.warnings():
            self._console.say(warning)
        self._snapshots.summarise("interrupted")  # true until shown otherwise, also after a kill
        with (
            deferred_signals() as self._stop,
            Loader(datasets, reading, config.seed, alert) as loader,
            ExitStack() as stack,
        ):
            if isinstance(folder, RunFolder):  # only the first rank holds it
                history = History(folder, progress.step, progress.evaluated_step, config.log.visualdl)
                self._history = stack.enter_context(history)
            self._reporter = Reporter(self._step, progress, folder, alert)
            stack.enter_context(self._reporter.reporting(self._history and self._history.curves))
            try:
                self._train_and_save(loader, alert)
            except Diverged as error:
                self._snapshots.summarise("diverged", str(error))
                raise
            except (DataError, RankLost) as error:
                self._snapshots.summarise("interrupted", str(error))
                raise
            is_done = self._is_done() and progress.evaluated_step == progress.step
            stop, _ = self._agree()
            self._snapshots.summarise("finished" if is_done else "interrupted", stop.failure)
        advice = f"Step {progress.step} is saved in {Path(folder)}; add --resume to continue."
        if stop.number is not None:
            raise Interrupted(stop.number, advice)
        if stop.failure is not None:
            raise SetupError(f"{stop.failure} {advice}")
        if self._ran_out_of_patience():
            self._console.say(f"Stopped early: {config.eval.patience} evaluations without a better {self._task.score}.")
            self._console.say(f"`eval` and `predict` use the best step, {progress.best_step:,}, and not the last.")

    def _train_and_save(self, loader: Loader, alert: Callable[[str], None]) -> None:
        try:
            with self._console.bar("Training") as bar:
                try:
                    self._loop(loader, bar)
                finally:
                    self._log(bar)
            self._save()
        except DataError:
            self._save()  # the steps so far are good, and a resume can follow the repair
            raise
        except RankLost:
            if self._ranks.is_first and self._step.can_run_alone:
                self._check_last_update()
                self._snapshots.save()
            raise
        except Diverged:
            raise
        except Exception:
            self._save_after_a_crash(alert)
            raise

    def _save_after_a_crash(self, alert: Callable[[str], None]) -> None:
        """Such as one in a user's metric. The other ranks save on hearing that this one is lost."""
        has_trained = self._staged_size is not None
        if not (has_trained and self._ranks.is_first and self._step.can_run_alone) or self._step.is_updating:
            return
        try:
            self._check_last_update()
        except Exception as error:
            alert(f"The steps since the last checkpoint are not saved, since checking them failed ({error}).")
        else:
            self._snapshots.save()

    def _agree(self) -> tuple[StopRequest, bool]:
        """A request to stop that any rank has had, and whether the first rank's clock asks for a save."""
        reports = self._ranks.gather([self._stop.number, self._stop.failure, self._snapshots.is_overdue])
        numbers, failures, overdue = zip(*reports, strict=True)
        return StopRequest(next(filter(None, numbers), None), next(filter(None, failures), None)), overdue[0]

    def _ran_out_of_patience(self) -> bool:
        patience = self._config.eval.patience
        return patience is not None and self._progress.evaluations_without_gain >= patience

    def _is_done(self) -> bool:
        return self._progress.step >= self._schedule.last_step or self._ran_out_of_patience()

    def _evaluation_is_due(self) -> bool:
        step = self._progress.step
        return step > 0 and self._progress.evaluated_step != step and (step % self._eval_every == 0 or self._is_done())

    def _loop(self, loader: Loader, bar: Bar) -> None:
        progress, config = self._progress, self._config
        bar(progress.step, self._schedule.last_step)
        steps = range(progress.step, self._schedule.last_step)
        feed = Feed(self._task, self._order, loader, self._ranks, self._policy, steps)
        self._step.overlap(feed.read_ahead)
        while True:
            stop, is_overdue = self._agree()
            if stop:
                break
            if is_overdue and progress.step > steps.start:
                self._save(is_timed=True)
            if self._evaluation_is_due():
                self._log(bar)
                self._evaluate(loader)
            elif self._is_done():
                break
            else:
                self._train_step(feed, bar)
                if progress.step % config.log.every_steps == 0:
                    self._log(bar)
                if config.checkpoint.every_steps and progress.step % config.checkpoint.every_steps == 0:
                    self._save()

    def _train_step(self, feed: Feed, bar: Bar) -> None:
        progress, index, started = self._progress, self._progress.step, time.perf_counter()
        waited_s, portion = feed.waiting_s, feed.next()
        if index % len(self._order) == 0:
            self._step.carry = {}
        lr, carry = self._schedule(index), self._step.carry
        self._step.ceiling = self._divergence.ceiling()
        result = self._step(portion.batch, index, lr, portion.share)
        self._note_stage()
        progress.step += 1
        if not result.skipped:
            self._last_update = (index, portion, carry)
        total_s = time.perf_counter() - started
        progress.seconds += total_s
        self._meter.add(progress.step, lr, result, portion.count, total_s, feed.waiting_s - waited_s)
        bar(progress.step, self._schedule.last_step, self._meter.status)
        self._warn_of_length()
        self._divergence.note(result, partial(self._samples, index), self._is_done())

    def _note_stage(self) -> None:
        """After a step, since one that ran out of memory was redone in smaller micro-batches."""
        if (size := self._step.micro_batches.size) != self._staged_size:
            self._staged_size = size
            stage = Stage(
                start=self._progress.step,
                planned_end=self._schedule.last_step,
                settings=staged_settings(self._config.model_dump(mode="json")),
                ranks=self._ranks.size,
                micro_batch_size=size,
            )
            add_stage(self._progress.stages, stage)

    def _samples(self, index: int) -> list[str]:
        dataset = self._data.splits["train"].dataset
        return [dataset.name(int(sample)) for sample in self._order.indices(*divmod(index, len(self._order)))]

    def _check_last_update(self) -> None:
        """A step is judged before its update, so one that ruins the weights would pass until the next step."""
        if self._last_update is not None:
            index, portion, carry = self._last_update
            if portion.batch is not None:
                losses = self._step.losses(portion.batch, index, portion.share, carry)
                self._divergence.check_weights(losses, index + 1, partial(self._samples, index))
            self._last_update = None

    def _save(self, is_timed: bool = False) -> None:
        self._check_last_update()
        self._ranks.gather()
        self._snapshots.save(is_timed)

    def _warn_of_length(self) -> None:
        if not self._warned_of_length and (seconds := self._meter.seconds_left()) > _LONG_RUN_S:
            self._warned_of_length = True
            self._console.say(
                f"At this pace the run takes {duration(seconds)}. Ctrl-C saves and stops it; "
                "the configs named small/* are sized for a CPU."
            )

    def _record(self, record: Record) -> None:
        if self._history is not None:
            try:
                self._history.add(record)
            except SetupError as error:  # a checkpoint may still be possible
                self._stop.failure = self._stop.failure or str(error)

    def _log(self, bar: Bar) -> None:
        if (record := self._meter.flush()) is not None:
            if self._step.loss_scale is not None:
                record["loss_scale"] = self._step.loss_scale.value
            self._record(record)
            self._reporter.note_memory()
            self._reporter.refresh()
            if not bar.is_live:
                self._console.say(self._meter.line(record))

    def _evaluate(self, loader: Loader) -> None:
        progress, part = self._progress, self._data.splits["val"]
        self._check_last_update()
        gallery = self._reporter.gallery(part.dataset)
        try:
            scored = self._predictor.score(
                loader, "val", part, self._console, self._policy.admit, lambda: bool(self._stop), gallery.watch
            )
            if scored is None:
                return
            metric, coverage = scored
            scores = self._ranks.from_first(metric.scores() if self._ranks.is_first else None)
            if not all(map(math.isfinite, scores.values())):
                raise FloatingPointError(format_scores(scores))
        except FloatingPointError as error:
            raise Diverged(f"Diverged by step {progress.step}: in evaluation, {error}. {REMEDY}.") from error
        progress.evaluated_step, progress.metrics, progress.coverage = progress.step, scores, coverage
        progress.per_class = metric.per_class() if self._ranks.is_first else {}
        is_best = self._rank(scores[self._task.score])
        epoch = -(-progress.step // len(self._order))
        self._record({"step": progress.step, "epoch": epoch, "split": "val", **scores})
        remarks = coverage.remark() + (" (best)" if is_best else "")
        self._console.say(f"[EVAL] epoch: {epoch}, iter: {progress.step}, {format_scores(scores)}{remarks}")
        self._reporter.note_memory()
        self._snapshots.save()
        self._reporter.evaluated(gallery, metric)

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
