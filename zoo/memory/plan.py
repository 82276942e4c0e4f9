"""Choosing micro-batch sizes before any weight is allocated."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from readers.sizes import format_bytes
from zoo.engine.microbatch import MEMORY_REMEDIES, units_per_sample
from zoo.engine.precision import Precision, best_half_type
from zoo.errors import SetupError
from zoo.experiment import Experiment
from zoo.memory.budget import find_budget
from zoo.memory.estimator import MAX_BATCH, Estimator, Footprint, Setup, largest_size
from zoo.memory.process import Growth, ProcessEstimator, is_roomy
from zoo.runtime import cpu
from zoo.task import AnyTask

# On a GPU, these operators add up their gradients atomically, in any order. No Paddle flag changes that.
_NON_DETERMINISTIC = frozenset({"bilinear_interp", "nearest_interp", "roi_align", "gather"})


def largest_batch(
    task: AnyTask, training: bool, peak: Callable[[int], int], budget: int, start: int, ceiling: int = MAX_BATCH
) -> int:
    """`largest_size` in whole samples: where one counts for many tokens, the peak is flat in between."""
    if start == ceiling and peak(start) <= budget:
        return start
    unit = units_per_sample(task, training)
    return unit * largest_size(lambda samples: peak(samples * unit), budget, max(start // unit, 1), ceiling // unit)


def evaluation_size(config: Experiment) -> int:
    """The micro-batch size of evaluation, if it fits."""
    size = config.eval.batch_size or config.train.batch_size
    return size if config.train.micro_batch_size == "auto" else min(size, config.train.micro_batch_size)


class Planner:
    def __init__(
        self, task: AnyTask, on_gpu: bool, precision: Precision, say: Callable[[str], None], num_ranks: int = 1
    ) -> None:
        self._task = task
        self._config: Experiment = task.config
        self._say = say
        self._setup = Setup(self._config.optimizer, on_gpu, precision, self._config.train.recompute, num_ranks)
        self._budget = find_budget(self._config, on_gpu)
        self._estimator = Estimator(task)
        self._state: dict[str, int] = {}
        self._batch_size = 0  # of training, if that is planned
        self._heaviest_bytes = 0
        self._is_roomy = True

    def training(self, num_samples: int, earlier: int | None = None) -> int:
        """For a data set of `num_samples`. `earlier` is a resumed run's choice, which is repeated if it fits."""
        train = self._config.train
        unit = self._task.unit
        budget = self._budget
        batch = min(train.batch_size, num_samples * units_per_sample(self._task, training=True))
        self._batch_size = batch

        def footprint(size: int) -> Footprint:
            return self._estimator.training(size, self._setup, accumulating=size < batch)

        wanted = min(earlier or (batch if train.micro_batch_size == "auto" else train.micro_batch_size), batch)
        size = self._fit(footprint, wanted, training=True)
        if size < wanted and train.micro_batch_size != "auto":
            needed = format_bytes(self._needed_bytes(footprint(wanted), wanted, training=True))
            problem = f"train.micro_batch_size={wanted} needs {needed}, but the limit is {budget}"
            if not budget.fails_softly:
                raise SetupError(f"{problem}; set it to {size} or to auto.")
            self._say(f"{problem}; trying it anyway.")
            size = wanted
        elif size < wanted and earlier:
            self._say(f"The run's micro-batches of {earlier} no longer fit, so its results will differ a little.")
        count = -(-batch // size)
        if size < wanted:
            size = -(-batch // count)  # the same number of parts, evened out
        chosen = footprint(size)
        self._state = chosen.state
        self._say(f"Memory: about {format_bytes(self._needed_bytes(chosen, size, training=True))} of {budget}.")
        if self._estimator.untraceable:
            self._say(
                f"  Extrapolated from small batches, because the model cannot be traced "
                f"({self._estimator.untraceable})."
            )
        if count > 1:
            graphs = self._estimator.graphs(size, True, self._setup)
            has_batch_norm = not graphs or any(graph.takes_batch_statistics for graph in graphs)
            remark = "; BatchNorm sees one micro-batch at a time" if has_batch_norm else ""
            self._say(
                f"Gradient accumulation: each batch of {batch} {unit} is split into {count} micro-batches of at most "
                f"{size}{remark}."
            )
        if self._setup.on_gpu:
            for note in self._gpu_notes(size, accumulating=size < batch):
                self._say(note)
        self._limit_heap(chosen, size, training=True)
        return size

    def _gpu_notes(self, size: int, accumulating: bool) -> Iterator[str]:
        """Advice on the GPU settings, from the trace of the step."""
        config = self._config
        if config.train.amp == "off" and (half := best_half_type()):
            note = f"Training in float32. train.amp=auto would use {half} on the tensor cores, which is often faster"
            if self._estimator.untraceable:  # only real steps could give its memory
                yield f"{note}."
            else:
                mixed = replace(self._setup, precision=Precision(half, level=config.train.amp_level))
                peak_bytes = self._estimator.training(size, mixed, accumulating).peak_bytes
                yield f"{note}, in about {format_bytes(peak_bytes)} of memory."
        graphs = self._estimator.graphs(size, True, self._setup)
        if config.gpu.channels_last and graphs and not graphs[0].is_channels_last:
            yield (
                "gpu.channels_last has no effect here. It needs gpu.tune=true, train.to_static=false, and an image or "
                "feature model whose classes all set supports_channels_last = True."
            )
        if config.gpu.deterministic:
            used = {op.name for graph in graphs for op in graph.operators}
            if names := sorted(name for name in _NON_DETERMINISTIC if f"{name}_grad" in used):
                yield (
                    f"Warning: gpu.deterministic cannot cover this model's {', '.join(names)}. A GPU adds up their "
                    "gradients in any order, so runs may still differ a little."
                )

    def evaluation(self) -> int:
        def footprint(size: int) -> Footprint:
            return self._estimator.evaluation(size, self._setup, self._state)

        size = self._fit(footprint, evaluation_size(self._config), training=False)
        self._limit_heap(footprint(size), size, training=False)
        return size

    def _fit(self, footprint: Callable[[int], Footprint], wanted: int, training: bool) -> int:
        def needed(size: int) -> int:
            return self._needed_bytes(footprint(size), size, training)

        size = largest_batch(self._task, training, needed, self._budget.num_bytes, wanted, wanted)
        if size == 0:
            least = footprint(1)
            activity = "Training" if training else "Evaluating"
            parts = {**least.parts, "device overhead": sum(least.allowances.values())}
            parts["batches, scratch and code"] = needed(1) - least.peak_bytes
            figures = ", ".join(f"{name.replace('_', ' ')} {format_bytes(n)}" for name, n in parts.items() if n)
            raise SetupError(
                f"{activity} one sample at a time needs {format_bytes(needed(1))} ({figures}), but the limit is "
                f"{self._budget}. Free some memory or raise train.memory_limit, or {MEMORY_REMEDIES}."
            )
        return size

    def _growth(self, footprint: Footprint, size: int, training: bool) -> Growth:
        batch_size = self._batch_size if training else size
        process = ProcessEstimator(self._task, self._estimator, self._setup, keeps_packed=not self._batch_size)
        return process.growth(footprint, size, training, batch_size)

    def _needed_bytes(self, footprint: Footprint, size: int, training: bool) -> int:
        """All that counts against the budget. What the process holds already is not free, and so not in it."""
        if not self._budget.is_resident:
            return footprint.peak_bytes
        return self._growth(footprint, size, training).needed

    def _limit_heap(self, footprint: Footprint, size: int, training: bool) -> None:
        """The heavier of training and evaluation decides."""
        if self._setup.on_gpu:
            return
        growth = self._growth(footprint, size, training)
        if growth.needed <= self._heaviest_bytes:
            return
        self._heaviest_bytes = growth.needed
        self._is_roomy = self._is_roomy and is_roomy(growth, self._budget)
        if not self._is_roomy:
            cpu.keep_freed_memory(False)
        elif self._config.cpu.tune and self._batch_size and not self._budget.fails_softly:
            # Under a limit on the address space, handing pages back gains nothing.
            cpu.limit_kept_memory(growth.needed, growth.allowed_gaps)
