"""Evaluation: running a model over batches without gradients, and keeping the best score."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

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
from zoo.runs.progress import Coverage, Evaluations
from zoo.runtime.console import Console
from zoo.runtime.patching import wrapped
from zoo.runtime.upload import to_tensor
from zoo.task import AnyTask, Inputs, Metric

Watcher = Callable[[Sequence[int], Batch, Sequence[Any]], None]


def _count_misses(metric: Metric, part: Split, gone_bad: Collection[int]) -> Coverage:
    """An official evaluator takes its truth from the annotations, so a sample without a prediction is missed."""
    truths = [*part.findings.missed, *map(part.dataset.truth, gone_bad)]
    missed = sum(metric.miss(truth) for truth in truths if truth is not None)
    return Coverage(total=part.num_listed, read=len(part.dataset) - len(gone_bad), missed=missed)


def _with_wide_outputs(model: nn.Layer, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return paddle.utils.map_structure(widened, forward(*args, **kwargs))


class Predictor:
    def __init__(self, task: AnyTask, model: nn.Layer, micro_batches: MicroBatches, ranks: Ranks | None = None) -> None:
        self._ranks = ranks or Ranks()
        self.task = task
        self.model = model
        self.micro_batches = micro_batches
        self.precision = evaluation_precision(task.config, tuning.on_gpu())
        self._cast_layers = CastLayers(model, self.precision) if self.precision.is_half else None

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

    def _fitted(self, batch: Batch, carry: Carry) -> tuple[list[Any], Carry]:
        """On the fast paths, and in micro-batches that fit in memory."""
        attempt = partial(tuning.run, self.model, self.task, False, partial(self._predict, batch, carry))
        return self.micro_batches.fit(batch, attempt)

    def _predict(self, batch: Batch, carry: Carry) -> tuple[list[Any], Carry]:
        next_carry: Carry = {}
        with paddle.no_grad(), self._in_precision():
            parts = self.micro_batches.each(batch, carry, next_carry)
            predictions = [one for inputs in parts for one in self.task.architecture.predict(self.model, inputs)]
        if len(predictions) != num_rows(batch):
            raise ConfigError(
                f"The model gave {len(predictions)} predictions for {num_rows(batch)} samples; "
                "have `infer` return a row for each, or `predict` an item."
            )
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
        order = self.task.order(part.dataset, training=False)
        steps = self._own_steps(len(order))
        bad: dict[int, str] = {}
        problem = None
        is_cut = False
        carry: Carry = {}
        self.model.eval()
        try:
            with console.bar(f"Evaluating {split}") as bar:
                for done, (indices, batch) in enumerate(self._readable(loader, split, order, steps, bad), 1):
                    predictions, carry = self._fitted(batch, carry)
                    metric.update(predictions, batch)
                    watch(indices, batch, predictions)
                    bar(done, len(steps))
                    ranks.check()
                    is_cut = stop() and done < len(steps)
                    if is_cut:
                        break
        except DataError as error:
            problem = error
        reports = ranks.all_gather_or_raise(problem, [is_cut, list(bad.items())])
        gone_bad = {index: cause for _, causes in reports for index, cause in causes}
        skip(split, gone_bad)
        if any(is_cut for is_cut, _ in reports):
            return None
        metric, *others = (own for own in all_gather_object(ranks, metric if steps else None) if own is not None)
        for other in others:
            metric.merge(other)
        return metric, _count_misses(metric, part, gone_bad)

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

    def __init__(self, task: AnyTask, earlier: Evaluations) -> None:
        self._task = task
        self._config: EvalConfig = task.config.eval
        self.record = Evaluations.model_validate(earlier.model_dump())

    @property
    def is_out_of_patience(self) -> bool:
        return self._config.patience is not None and self.record.evaluations_without_gain >= self._config.patience

    def add(self, latest: Evaluations, is_scheduled: bool) -> bool:
        """True if it is the best so far. The extra evaluation at a stop must not change what a resumed run does."""
        record = self.record
        if self._task.score not in latest.metrics:
            raise ConfigError(
                f"task: the score that picks the best checkpoint is {self._task.score!r}, but the metric gives "
                f"{list(latest.metrics)}; set the task's `score` to one of those."
            )
        score = latest.metrics[self._task.score]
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
        return record.best_step == latest.evaluated_step

    def _gain(self, score: float, earlier: float | None) -> float:
        if earlier is None:
            return math.inf
        return score - earlier if self._task.higher_is_better else earlier - score
