"""Choosing micro-batch sizes before any weight is allocated."""

from collections.abc import Callable

from zoo.engine.microbatch import MEMORY_REMEDIES
from zoo.engine.precision import Precision
from zoo.errors import SetupError
from zoo.experiment import Experiment
from zoo.memory.budget import find_budget, format_bytes
from zoo.memory.estimator import MAX_BATCH, Estimator, Footprint, Setup, largest_size
from zoo.runtime import cpu
from zoo.task import AnyTask

ROOMY = 0.5  # keeping freed memory leaves gaps in the heap, so it needs this much of the budget spare


def largest_batch(
    task: AnyTask, training: bool, peak: Callable[[int], int], budget: int, start: int, ceiling: int = MAX_BATCH
) -> int:
    """`largest_size` in whole samples: where one counts for many tokens, the peak is flat in between."""
    if start == ceiling and peak(start) <= budget:
        return start
    unit = task.count(task.architecture.synthetic_batch(1, training))
    return unit * largest_size(lambda samples: peak(samples * unit), budget, max(start // unit, 1), ceiling // unit)


class Planner:
    def __init__(self, task: AnyTask, on_gpu: bool, precision: Precision, say: Callable[[str], None]) -> None:
        self._task = task
        self._config: Experiment = task.config
        self._say = say
        self._setup = Setup(self._config.optimizer, on_gpu, precision, self._config.train.recompute)
        self._budget = find_budget(self._config, on_gpu)
        self._estimator = Estimator(task)
        self._optimizer_bytes = 0

    def training(self, num_samples: int, earlier: int | None = None) -> int:
        """For a data set of `num_samples`. `earlier` is a resumed run's choice, which is repeated if it fits."""
        train = self._config.train
        unit = self._task.unit
        budget = self._budget
        batch = min(
            train.batch_size, num_samples * self._task.count(self._task.architecture.synthetic_batch(1, training=True))
        )

        def footprint(size: int) -> Footprint:
            return self._estimator.training(size, self._setup, accumulating=size < batch)

        wanted = min(earlier or (batch if train.micro_batch_size == "auto" else train.micro_batch_size), batch)
        size = self._fit(footprint, wanted, training=True)
        if size < wanted and train.micro_batch_size != "auto":
            problem = (
                f"train.micro_batch_size={wanted} needs {format_bytes(footprint(wanted).peak_bytes)}, "
                f"but there is {budget}"
            )
            if not budget.fails_softly:
                raise SetupError(f"{problem}; set it to {size} or to auto.")
            self._say(f"{problem}; trying it all the same.")
            size = wanted
        elif size < wanted and earlier:
            self._say(f"The run's micro-batches of {earlier} no longer fit, so its results will differ a little.")
        count = -(-batch // size)
        if size < wanted:
            size = -(-batch // count)  # the same number of parts, evened out
        chosen = footprint(size)
        self._optimizer_bytes = chosen.parts["optimizer_state"]
        self._say(f"Memory: about {format_bytes(chosen.peak_bytes)} of {budget}.")
        if self._estimator.untraceable:
            self._say(
                f"  Extrapolated from small batches, since the model has no trace ({self._estimator.untraceable})."
            )
        if count > 1:
            graphs = self._estimator.graphs(size, True, self._setup)
            has_batch_norm = not graphs or any("batch_norm" in op.name for graph in graphs for op in graph.operators)
            remark = "; BatchNorm sees one micro-batch at a time" if has_batch_norm else ""
            self._say(
                f"  Each batch of {batch} {unit} is accumulated over {count} micro-batches of at most {size}{remark}."
            )
        self._spare_the_heap(chosen)
        return size

    def evaluation(self) -> int:
        config = self._config
        size = config.eval.batch_size or config.train.batch_size
        if config.train.micro_batch_size != "auto":
            size = min(size, config.train.micro_batch_size)

        def footprint(size: int) -> Footprint:
            return self._estimator.evaluation(size, self._setup, self._optimizer_bytes)

        size = self._fit(footprint, size, training=False)
        self._spare_the_heap(footprint(size))
        return size

    def _fit(self, footprint: Callable[[int], Footprint], wanted: int, training: bool) -> int:
        budget = self._budget.num_bytes
        size = largest_batch(self._task, training, lambda size: footprint(size).peak_bytes, budget, wanted, wanted)
        if size == 0:
            least = footprint(1)
            activity = "Training" if training else "Evaluating"
            parts = {**least.parts, "device overhead": sum(least.allowances.values())}
            figures = ", ".join(f"{name.replace('_', ' ')} {format_bytes(n)}" for name, n in parts.items() if n)
            raise SetupError(
                f"{activity} one sample at a time needs {format_bytes(least.peak_bytes)} ({figures}), but there is "
                f"{self._budget}; free some memory or raise train.memory_limit, or {MEMORY_REMEDIES}."
            )
        return size

    def _spare_the_heap(self, footprint: Footprint) -> None:
        if not self._setup.on_gpu and footprint.peak_bytes > ROOMY * self._budget.num_bytes:
            cpu.keep_freed_memory(False)
