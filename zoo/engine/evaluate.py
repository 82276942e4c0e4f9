"""Evaluation: running a model over batches without gradients, and keeping the best score."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import paddle
from paddle import nn

from readers.dataset import Batch, Split, num_rows
from readers.errors import DataError
from readers.loader import Loader, requests
from readers.order import Order
from zoo.architecture import widened
from zoo.distributed.collectives import all_gather_object
from zoo.distributed.exchange import Carry
from zoo.distributed.group import Ranks
from zoo.engine import tuning
from zoo.engine.microbatch import MicroBatches
from zoo.engine.precision import CastLayers, evaluation_precision
from zoo.errors import ConfigError
from zoo.experiment import EvalConfig
from zoo.graphs import Exported
from zoo.kernels.packing import PackedWeights
from zoo.runs.progress import Coverage, Evaluations, RunProgress
from zoo.runs.weights import running_statistics
from zoo.runtime.console import Console
from zoo.runtime.patching import wrapped
from zoo.runtime.statistics import Statistics, without_frozen
from zoo.runtime.upload import to_tensor
from zoo.scores import LossTotals, WithLoss, no_such_score
from zoo.task import LOSS, AnyTask, Inputs, Metric

Watcher = Callable[[Sequence[int], Batch, Sequence[Any]], None]
_MAX_CAUSE = 200  # characters


def _count_misses(metric: Metric, part: Split, unreadable: Collection[int]) -> Coverage:
    """Count unreadable samples as misses, as official evaluators do for a sample without a prediction."""
    truths = [*part.findings.missed, *map(part.dataset.truth, unreadable)]
    missed = sum(metric.miss(truth) for truth in truths if truth is not None)
    return Coverage(total=part.num_listed, read=len(part.dataset) - len(unreadable), missed=missed)


def _with_wide_outputs(model: nn.Layer, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return paddle.utils.map_structure(widened, forward(*args, **kwargs))


def _names_so_far(metric: Metric) -> Collection[str]:
    try:
        return metric.scores()
    except (ValueError, ArithmeticError):  # too few samples, as for an AUC of one class. The whole split decides
        return ()


class Predictor:
    def __init__(self, task: AnyTask, model: nn.Layer, micro_batches: MicroBatches, ranks: Ranks | None = None) -> None:
        self._ranks = ranks or Ranks()
        self.task = task
        self.model = model
        self.micro_batches = micro_batches
        self.precision = evaluation_precision(task.config, tuning.on_gpu())
        self._cast_layers = CastLayers(model, self.precision) if self.precision.is_half else None
        self._told_of_loss = False
        self._packed: PackedWeights | None = None

    def keep_packed_weights(self, keep: bool) -> None:
        """With `keep`, the CPU's kernels fold norms and pack weights once. No weight may then change."""
        self._packed = {} if keep else None

    @contextmanager
    def _in_precision(self) -> Iterator[None]:
        """The model's outputs are float32 in any case, so that the code that reads them need not know."""
        if self._cast_layers is None:
            yield
            return
        with self._cast_layers.applied(), self.precision.autocast(), wrapped([self.model], _with_wide_outputs):
            yield

    def run(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Sequence[Any]]]:
        """Each batch with its predictions."""
        self.model.eval()
        carry: Carry = {}
        for batch in batches:
            predictions, carry = self._fitted(batch, carry)
            yield batch, predictions

    def _fitted(self, batch: Batch, carry: Carry, losses: LossTotals | None = None) -> tuple[list[Any], Carry]:
        """Predict with the optimised kernels, in micro-batches that fit in memory."""
        work = partial(self._predict, batch, carry, losses)

        def attempt() -> tuple[list[Any], Carry]:
            return tuning.run(self.model, self.task, False, work, packed=self._packed)

        return self.micro_batches.fit(batch, attempt, partial(self.keep_packed_weights, False))

    def _scored(self, batch: Batch, carry: Carry, losses: LossTotals) -> tuple[list[Any], Carry]:
        """Adds the batch's loss to `losses`, if it is wanted and can be had.

        A user's loss may need what only training has. An error that is not the loss's own happens again without it.
        """
        if self.task.config.eval.loss and losses.failure is None and not isinstance(self.model, Exported):
            try:
                with self._model_kept():
                    return self._fitted(batch, carry, losses)
            except Exception as error:
                losses.failure = f"{type(error).__name__}: {' '.join(str(error).split())[:_MAX_CAUSE]}"
        return self._fitted(batch, carry)

    @contextmanager
    def _model_kept(self) -> Iterator[None]:
        """A loss may update a buffer, or switch the model to training."""
        before = self._statistics.copy()
        try:
            yield
        finally:
            self.model.eval()
            pairs = zip(before, self._statistics.copy(), strict=True)
            if not all(np.array_equal(old.numpy(), new.numpy()) for old, new in pairs):
                self._statistics.restore(before)

    @cached_property
    def _statistics(self) -> Statistics:
        return Statistics(without_frozen(running_statistics(self.model), self.model))

    def _predict(self, batch: Batch, carry: Carry, losses: LossTotals | None) -> tuple[list[Any], Carry]:
        architecture = self.task.architecture
        next_carry: Carry = {}
        predictions: list[Any] = []
        own = LossTotals()  # apart, since a batch that runs out of memory is redone
        with paddle.no_grad(), self._in_precision():
            for inputs in self.micro_batches.each(batch, carry, next_carry):
                if losses is None:
                    predictions.extend(architecture.predict(self.model, inputs))
                else:
                    predicted, terms = architecture.predict_with_loss(self.model, inputs)
                    predictions.extend(predicted)
                    own.add(terms)
        if len(predictions) != num_rows(batch):
            raise ConfigError(
                f"The model gave {len(predictions)} predictions for {num_rows(batch)} samples; `infer` must return one "
                "row per sample, and `predict` one item per sample."
            )
        if losses is not None:
            losses.add(own.terms)
        return predictions, next_carry

    def score(
        self,
        loader: Loader,
        split: str,
        part: Split,
        console: Console,
        skip: Callable[[str, Mapping[int, str]], None],
        stop: Callable[[], bool] = lambda: False,
        watch: Watcher = lambda *seen: None,
    ) -> tuple[Metric, Coverage] | None:
        """Scores every sample once, on whichever rank. None if `stop` cut it short.

        Ranks take whole batches, so the scores are those of one process. `skip` hears of unreadable samples,
        and `watch` sees the indices, the batch and the predictions of this rank's readable ones.
        """
        ranks = self._ranks
        metric = self.task.metric()
        losses = LossTotals()
        order = self.task.order(part.dataset, training=False)
        steps = self._own_steps(len(order))
        bad: dict[int, str] = {}
        problem = None
        is_stopped = False
        carry: Carry = {}
        self.model.eval()
        try:
            with console.bar(f"Evaluating {split}") as bar:
                for done, (indices, batch) in enumerate(self._readable(loader, split, order, steps, bad), 1):
                    predictions, carry = self._scored(batch, carry, losses)
                    metric.update(predictions, batch)
                    watch(indices, batch, predictions)
                    bar(done, len(steps))
                    ranks.check()
                    is_stopped = stop() and done < len(steps)
                    if is_stopped:
                        break
        except DataError as error:
            problem = error
        reports = ranks.all_gather_or_raise(problem, [is_stopped, list(bad.items())])
        unreadable = {index: cause for _, causes in reports for index, cause in causes}
        skip(split, unreadable)
        if any(is_stopped for is_stopped, _ in reports):
            return None
        gathered = [own for own in all_gather_object(ranks, (metric, losses) if steps else None) if own is not None]
        metric, *others = (own for own, _ in gathered)
        for other in others:
            metric.merge(other)
        coverage = _count_misses(metric, part, unreadable)
        return self._with_loss(metric, LossTotals.joined(own for _, own in gathered), console), coverage

    def _with_loss(self, metric: Metric, losses: LossTotals, console: Console) -> Metric:
        """A loss that is not finite is left out, unless it picks the best checkpoint: then the run has diverged."""
        loss = losses.value(self.task.architecture.logged_terms)
        if loss is not None and (math.isfinite(loss) or self.task.score_in_use.name == LOSS):
            return WithLoss(metric, loss)
        cause = losses.failure if loss is None else f"it is {loss}"
        if cause is not None and not self._told_of_loss:
            self._told_of_loss = True
            console.say(
                f"Warning: the scores have no `loss`, because the model's loss failed on a validation batch ({cause}). "
                "Define `validation_loss` in the architecture, or set eval.loss=false."
            )
        return metric

    def score_names(self, loader: Loader, part: Split, console: Console, stop: Callable[[], bool]) -> list[str] | None:
        """The metric names, from as few validation batches as it takes to find the chosen one. No other rank is needed.

        Some metrics need certain samples, such as small objects. None if it was stopped, or the model cannot run yet.
        """
        wanted = self.task.score_in_use.name
        metric = self.task.metric()
        losses = LossTotals()
        order = self.task.order(part.dataset, training=False)
        carry: Carry = {}
        self.model.eval()
        with console.bar("Checking eval.score") as bar:
            for done, (_, batch) in enumerate(self._readable(loader, "val", order, range(len(order)), {}), 1):
                try:
                    predictions, carry = self._scored(batch, carry, losses)
                except FloatingPointError:  # an untrained BatchNorm has no statistics yet
                    return None
                metric.update(predictions, batch)
                bar(done, len(order))
                if stop():
                    return None
                if done.bit_count() == 1 and wanted in _names_so_far(self._with_loss(metric, losses, console)):
                    return [wanted]
        return list(self._with_loss(metric, losses, console).scores())

    def _readable(
        self, loader: Loader, split: str, order: Order, steps: range, bad: dict[int, str]
    ) -> Iterator[tuple[list[int], Batch]]:
        """Each batch with the indices of its samples. Those that cannot be read are added to `bad`."""
        for step, loaded in enumerate(loader.load(requests(split, order, steps.start, steps.stop)), steps.start):
            if loaded.failures and self.is_recurrent:  # the rows after it would get the wrong state
                raise DataError(next(iter(loaded.failures.values())))
            bad.update(loaded.failures)
            if loaded.batch is not None:
                yield [index for index in order.indices(0, step).tolist() if index not in loaded.failures], loaded.batch

    def _own_steps(self, count: int) -> range:
        rank = self._ranks.rank
        size = self._ranks.size
        if size > 1 and self.is_recurrent:  # each batch needs the state of the one before
            return range(count if rank == 0 else 0)
        return range(-(-count * rank // size), -(-count * (rank + 1) // size))

    @cached_property
    def is_recurrent(self) -> bool:
        inputs = Inputs(self.task.architecture.synthetic_batch(1, training=False), to_tensor)
        self.model.eval()
        with paddle.no_grad():
            self.task.architecture.infer(self.model, inputs)
        return bool(inputs.carry)


class Scoreboard:
    """A run's latest and best scores, and early stopping."""

    def __init__(self, task: AnyTask, earlier: RunProgress) -> None:
        self._task = task
        self._config: EvalConfig = task.config.eval
        self.score = task.score_in_use
        self.record = Evaluations.model_validate(earlier.model_dump())
        self.earlier_name = earlier.score_name or task.score  # what a resumed run went by
        self.record.score_name = self.score.name
        if self.earlier_name != self.score.name:
            self._reset_best(earlier)

    def _reset_best(self, earlier: RunProgress) -> None:
        """After a change of metric, only an evaluation of the current weights can count as the best."""
        record = self.record
        score = record.metrics.get(self.score.name) if record.evaluated_step == earlier.step else None
        record.best_step = None if score is None else record.evaluated_step
        record.best_metrics = {} if score is None else record.metrics
        record.best_score = score
        record.score_to_beat = score
        record.evaluations_without_gain = 0

    @property
    def metrics_in_use(self) -> dict[str, float]:
        """Those of the checkpoint that `eval` and `predict` take."""
        return self.record.best_metrics if self._config.patience else self.record.metrics

    @property
    def is_out_of_patience(self) -> bool:
        return self._config.patience is not None and self.record.evaluations_without_gain >= self._config.patience

    def add(self, latest: Evaluations, is_scheduled: bool) -> bool:
        """True if it is the best so far. The extra evaluation at a stop must not change what a resumed run does."""
        record = self.record
        if self.score.name not in latest.metrics:
            raise no_such_score(self._task, latest.metrics, ", and add --resume")
        score = latest.metrics[self.score.name]
        record.evaluated_step = latest.evaluated_step
        record.metrics = latest.metrics
        record.per_class = latest.per_class
        record.coverage = latest.coverage
        if is_scheduled and self._gain(score, record.score_to_beat) > self._config.min_delta:
            record.score_to_beat = score
            record.evaluations_without_gain = 0
        elif is_scheduled:
            record.evaluations_without_gain += 1
        if self._gain(score, record.best_score) > 0:
            record.best_step = latest.evaluated_step
            record.best_score = score
            record.best_metrics = latest.metrics
        return record.best_step == latest.evaluated_step

    def _gain(self, score: float, earlier: float | None) -> float:
        if earlier is None:
            return math.inf
        return score - earlier if self.score.higher_is_better else earlier - score
