"""The training loop: steps, evaluation, checkpoints and stopping. Every rank runs it and makes the same decisions."""

import math
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from readers.dataset import Batch, Data, Dataset, Description
from readers.errors import DataError
from readers.loader import Loader, num_workers
from zoo.engine.divergence import REMEDY, Divergence
from zoo.engine.evaluate import Predictor, Scoreboard, Watcher
from zoo.engine.feed import Feed, Offer
from zoo.engine.meter import Meter
from zoo.engine.schedule import Schedule
from zoo.engine.snapshot import Snapshots
from zoo.engine.step import Step
from zoo.errors import Diverged, Interrupted, RankLost, SetupError
from zoo.runs.history import VAL_LOSS, History, Record
from zoo.runs.progress import Evaluations, RunProgress, Stage
from zoo.runs.run_folder import RunFolder
from zoo.runs.skips import SkipPolicy
from zoo.runs.stages import add_stage, staged_settings
from zoo.runs.summary import Status
from zoo.runtime.console import Bar, Console, duration, format_scores
from zoo.runtime.signals import StopRequest, deferred_signals
from zoo.scores import has_added_loss, no_such_score
from zoo.task import LOSS, Metric

_LONG_RUN_S = 6 * 3600


class Observer(Protocol):
    """Follows a run, on every rank, and changes nothing in it. The report does this."""

    def observing(self, progress: Callable[[], RunProgress], history: History | None) -> AbstractContextManager[None]:
        """Around all training. Only the first rank has a history."""

    def training(self, index: int, batch: Batch | None, rows: np.ndarray, names: Callable[[], list[str]]) -> None:
        """Before each step, with this rank's `rows` of the batch."""

    def logged(self) -> None: ...

    def peak_memory(self) -> dict[str, int]: ...

    def evaluating(self, dataset: Dataset) -> Watcher: ...

    def evaluated(self, metric: Metric) -> None: ...


class _Agreement(NamedTuple):
    stop: StopRequest  # a request that any rank has received
    is_overdue: bool  # the first rank's clock asks for a save
    offers: tuple[Any, ...]


class Trainer:
    def __init__(
        self,
        step: Step,
        predictor: Predictor | None,
        data: Data[Description],
        policy: SkipPolicy,
        snapshots: Snapshots,
        observer: Observer,
        console: Console,
    ) -> None:
        """`predictor` is None if the data has no validation split."""
        config = step.task.config
        start = snapshots.progress
        self._step = step
        self._predictor = predictor
        self._data = data
        self._policy = policy
        self._snapshots = snapshots
        self._observer = observer
        self._console = console
        self._task = step.task
        self._ranks = step.ranks
        self._config = config
        self._order = step.task.order(data.splits["train"].dataset, training=True)
        self._schedules = {update.name: Schedule(config, len(self._order), update) for update in step.updates}
        self._last_step = Schedule(config, len(self._order)).last_step
        self._eval_every = config.eval.every_steps or config.eval.every_epochs * len(self._order)
        self._meter = Meter(step.task.unit, len(self._order), self._last_step, step.ranks.size)
        self._divergence = Divergence(config.train, step.limit, start, console.say)
        self._scores = Scoreboard(step.task, start)
        self._num_steps = start.step
        self._seconds = start.seconds
        self._evaluation_seconds = start.evaluation_seconds
        self._memory = start.memory
        self._stages = list(start.stages)
        self._staged_size: int | None = None  # the micro-batch of the stage that this process last recorded
        self._history: History | None = None
        self._warned_of_length = False
        self._stop = StopRequest()

    def progress(self) -> RunProgress:
        """Gathered from the parts that keep it. A save adds the step's own numbers."""
        own = {
            "step": self._num_steps,
            "seconds": self._seconds,
            "evaluation_seconds": self._evaluation_seconds,
            "memory": self._memory,
            "stages": self._stages,
            "skipped_samples": self._policy.skipped,
        }
        return self._snapshots.progress.model_copy(
            update=dict(self._scores.record) | dict(self._divergence.counts) | own
        )

    def run(self, folder: os.PathLike[str], alert: Callable[[str], None]) -> None:
        """Train to the end or raise, and write the summary in both cases. `alert` prints for this rank alone."""
        config = self._config
        datasets = {name: split.dataset for name, split in self._data.splits.items()}
        reading = config.data.model_copy(update={"workers": num_workers(config.data, self._ranks.placement.local_size)})
        self._announce(Path(folder))
        self._summarise("interrupted")  # true until shown otherwise, also after a kill
        with (
            deferred_signals() as self._stop,
            Loader(datasets, reading, config.seed, alert) as loader,
            ExitStack() as stack,
        ):
            if isinstance(folder, RunFolder):  # only the first rank holds it
                history = History(folder, self._num_steps, self._scores.record.evaluated_step, config.log.visualdl)
                self._history = stack.enter_context(history)
            stack.enter_context(self._observer.observing(self.progress, self._history))
            try:
                self._check_chosen_score(loader)
                self._train_and_save(loader, alert)
            except Diverged as error:
                self._summarise("diverged", str(error))
                raise
            except (DataError, RankLost) as error:
                self._summarise("interrupted", str(error))
                raise
            is_finished = self._is_done() and not self._evaluation_is_due()
            stop = self._agree().stop
            self._summarise("finished" if is_finished else "interrupted", stop.failure)
        advice = f"Step {self._num_steps} is saved in {Path(folder)}; add --resume to continue."
        if stop.number is not None:
            raise Interrupted(stop.number, advice)
        if stop.failure is not None:
            raise SetupError(f"{stop.failure} {advice}")
        self._conclude()

    def _conclude(self) -> None:
        scores = self._scores
        if scores.is_out_of_patience:
            patience = self._config.eval.patience
            self._console.say(f"Stopped early: {patience} evaluations without a better {scores.score.name}.")
            self._console.say(f"`eval` and `predict` use the best step, {scores.record.best_step:,}, and not the last.")
        if scores.metrics_in_use:
            for remark in self._task.score_remarks(scores.metrics_in_use):
                self._console.say(remark)

    def _announce(self, folder: Path) -> None:
        self._console.say(f"Training for {self._last_step:,} steps ({len(self._order):,} per epoch) in {folder}")
        warnings = [warning for schedule in self._schedules.values() for warning in schedule.warnings()]
        warnings += [
            f"Warning: the update {update.name} runs every {update.every} steps, but the run is shorter than that; "
            "train for longer."
            for update in self._step.updates
            if update.every > self._last_step
        ]
        for line in dict.fromkeys([*warnings, *self._about_scores()]):
            self._console.say(line)

    def _about_scores(self) -> list[str]:
        config = self._config.eval
        if self._predictor is None:
            idle = [key for key in ("patience", "score") if getattr(config, key) is not None]
            return [f"Warning: eval.{key} does nothing, since there is no validation split; remove it." for key in idle]
        name, higher_is_better = self._scores.score
        rule = f"The best checkpoint is the one with the {'highest' if higher_is_better else 'lowest'} {name}"
        if self._scores.earlier_name != name and self._scores.record.evaluated_step is not None:
            return [
                f"{rule} from step {self._num_steps:,} on. Before that, the metric was {self._scores.earlier_name}."
            ]
        return [f"{rule} (eval.score)."] if config.score else []

    def _check_chosen_score(self, loader: Loader) -> None:
        """Reject an unknown `eval.score` before an epoch is spent."""
        name = self._config.eval.score
        if self._predictor is None or name in (None, self._task.score, *self._scores.record.metrics):
            return
        names = self._predictor.score_names(loader, self._data.splits["val"], self._console, lambda: bool(self._stop))
        if names is not None and name not in names:
            raise no_such_score(self._task, names, ", and add --resume")

    def _summarise(self, status: Status, cause: str | None = None) -> None:
        self._snapshots.summarise(self.progress(), status, cause)

    def _train_and_save(self, loader: Loader, alert: Callable[[str], None]) -> None:
        try:
            with self._console.bar("Training") as bar:
                try:
                    self._loop(loader, bar)
                finally:
                    self._log(bar)
            self._save()
        except DataError:
            if not self._step.is_half_done:
                self._save()  # the steps so far are good, and a resume can follow the repair
            raise
        except RankLost:
            if self._ranks.is_first and self._step.can_save_alone:
                self._check_last_update()
                self._write_checkpoint()
            raise
        except Diverged:
            raise
        except Exception:
            self._save_after_a_crash(alert)
            raise

    def _save_after_a_crash(self, alert: Callable[[str], None]) -> None:
        """For example after an error in a user's metric. If another rank crashes, rank 0 saves on `RankLost`."""
        has_trained = self._staged_size is not None
        if not (has_trained and self._ranks.is_first and self._step.can_save_alone):
            return
        try:
            self._check_last_update()
        except Exception as error:
            alert(f"The steps since the last checkpoint are not saved, since checking them failed ({error}).")
        else:
            self._write_checkpoint()

    def _agree(self, offer: Offer | None = None) -> _Agreement:
        """Share stop requests, the save timer and the batch's weights between ranks. It happens once a step."""
        reports = self._ranks.all_gather([self._stop.number, self._stop.failure, self._snapshots.is_overdue, offer])
        numbers, failures, overdue, offers = zip(*reports, strict=True)
        stop = StopRequest(next(filter(None, numbers), None), next(filter(None, failures), None))
        return _Agreement(stop, overdue[0], offers)

    def _is_done(self) -> bool:
        return self._num_steps >= self._last_step or self._scores.is_out_of_patience

    def _evaluation_is_due(self) -> bool:
        if self._predictor is None or self._num_steps in (0, self._scores.record.evaluated_step):
            return False
        return self._num_steps % self._eval_every == 0 or self._is_done()

    def _save_is_due(self) -> bool:
        """An evaluation saves too. Without a validation split, a save takes its turn."""
        every_steps = self._config.checkpoint.every_steps
        if every_steps and self._num_steps % every_steps == 0:
            return True
        return self._predictor is None and self._num_steps % self._eval_every == 0

    def _loop(self, loader: Loader, bar: Bar) -> None:
        bar(self._num_steps, self._last_step)
        steps = range(self._num_steps, self._last_step)
        feed = Feed(self._task, self._order, loader, self._ranks, self._policy, steps)
        self._step.overlap(feed.prefetch)
        while True:
            started = time.perf_counter()
            waited_s = feed.waiting_s
            will_train = not (self._stop or self._evaluation_is_due() or self._is_done())
            stop, is_overdue, offers = self._agree(feed.offer() if will_train else None)
            preparing_s = time.perf_counter() - started
            if stop:
                break
            if is_overdue and self._num_steps > steps.start:
                self._save(is_timed=True)
            if self._evaluation_is_due():
                self._log(bar)
                self._evaluate(loader)
            elif self._is_done():
                break
            else:
                self._train_step(feed, offers, bar, preparing_s, waited_s)
                if self._num_steps % self._config.log.every_steps == 0:
                    self._log(bar)
                if self._save_is_due():
                    self._save()

    def _train_step(self, feed: Feed, offers: tuple[Any, ...], bar: Bar, preparing_s: float, waited_s: float) -> None:
        """`preparing_s` went into the offers, before which the feed had waited for `waited_s`."""
        index = self._num_steps
        started = time.perf_counter() - preparing_s
        batch, share = feed.take(offers)
        self._observer.training(index, batch, share.rows, partial(self._samples, index))
        rates = {name: schedule(index) for name, schedule in self._schedules.items()}
        result = self._step(batch, index, rates, share)
        self._note_stage()
        self._num_steps += 1
        total_s = time.perf_counter() - started
        self._seconds += total_s
        self._meter.add(self._num_steps, rates, result, share.count, total_s, feed.waiting_s - waited_s)
        bar(self._num_steps, self._last_step, self._meter.status)
        self._warn_of_length()
        self._divergence.note(self._num_steps, result, partial(self._samples, index), self._is_done())

    def _note_stage(self) -> None:
        """After a step, since one that ran out of memory was redone in smaller micro-batches."""
        if (size := self._step.micro_batches.size) != self._staged_size:
            self._staged_size = size
            stage = Stage(
                start=self._num_steps,
                planned_end=self._last_step,
                settings=staged_settings(self._config.model_dump(mode="json")),
                ranks=self._ranks.size,
                micro_batch_size=size,
            )
            add_stage(self._stages, stage)

    def _samples(self, index: int) -> list[str]:
        dataset = self._data.splits["train"].dataset
        return [dataset.name(int(sample)) for sample in self._order.indices(*divmod(index, len(self._order)))]

    def _check_last_update(self) -> None:
        """A step is judged before its update, so one that ruins the weights would pass until the next step."""
        if rechecked := self._step.recheck():
            index, losses = rechecked
            self._divergence.check_weights(losses, index + 1, partial(self._samples, index))

    def _save(self, is_timed: bool = False) -> None:
        self._check_last_update()
        self._ranks.barrier()
        self._write_checkpoint(is_timed)

    def _write_checkpoint(self, is_timed: bool = False) -> None:
        self._scores = Scoreboard(self._task, self._snapshots.save(self.progress(), is_timed))

    def _warn_of_length(self) -> None:
        if not self._warned_of_length and (seconds := self._meter.seconds_left()) > _LONG_RUN_S:
            self._warned_of_length = True
            self._console.say(
                f"At this speed the run takes {duration(seconds)}. Press Ctrl-C to save and stop. The configs named "
                "small/* are sized for a CPU."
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
            self._memory = self._observer.peak_memory()
            self._observer.logged()
            if not bar.is_live:
                self._console.say(self._meter.line(record))

    def _evaluate(self, loader: Loader) -> None:
        assert self._predictor is not None
        step = self._num_steps
        part = self._data.splits["val"]
        self._check_last_update()
        watch = self._observer.evaluating(part.dataset)
        started = time.perf_counter()
        try:
            with self._step.averaged_weights():
                scored = self._predictor.score(
                    loader, "val", part, self._console, self._policy.admit, lambda: bool(self._stop), watch
                )
            if scored is None:
                return
            metric, coverage = scored
            scores = self._ranks.broadcast(metric.scores() if self._ranks.is_first else None)
            if not all(map(math.isfinite, scores.values())):
                raise FloatingPointError(format_scores(scores))
        except FloatingPointError as error:
            raise Diverged(f"Diverged by step {step}: in evaluation, {error}. {REMEDY}.") from error
        per_class = metric.per_class() if self._ranks.is_first else {}
        elapsed_s = time.perf_counter() - started
        self._seconds += elapsed_s
        self._evaluation_seconds += elapsed_s
        self._meter.add_evaluation(elapsed_s, self._eval_every)
        latest = Evaluations(evaluated_step=step, metrics=scores, per_class=per_class, coverage=coverage)
        is_best = self._scores.add(latest, is_scheduled=step % self._eval_every == 0)
        epoch = -(-step // len(self._order))
        names = {LOSS: VAL_LOSS} if self._history is not None and has_added_loss(metric) else {}
        self._record({"step": step, "epoch": epoch, "split": "val", **{names.get(k, k): v for k, v in scores.items()}})
        remarks = coverage.remark() + (" (best)" if is_best else "")
        self._console.say(f"[EVAL] epoch: {epoch}, iter: {step}, {format_scores(scores)}{remarks}")
        self._memory = self._observer.peak_memory()
        self._write_checkpoint()
        with self._step.averaged_weights():
            self._observer.evaluated(metric)
