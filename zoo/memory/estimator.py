"""The peak memory of a task at any batch size, from traces of its real step."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from paddle import nn

from zoo.architecture import Update
from zoo.distributed import reducer
from zoo.engine import tuning
from zoo.engine.optimizer import Optimizer
from zoo.engine.passes import checked_updates
from zoo.engine.precision import Precision
from zoo.experiment import OptimizerConfig
from zoo.memory import allowances, casts, probe, rewrites
from zoo.memory.graph import Trace, Value
from zoo.memory.tables import SparseBytes, sparse_bytes
from zoo.memory.timeline import simulate
from zoo.memory.trace import Untraceable, trace
from zoo.runtime import accelerator, fused
from zoo.task import AnyTask

MAX_BATCH = 1 << 30


@dataclass(frozen=True)
class Setup:
    """What decides the memory, besides the model and its batch."""

    optimizer: OptimizerConfig
    on_gpu: bool = False
    precision: Precision = field(default_factory=Precision)
    recompute: bool = False
    num_ranks: int = 1


@dataclass(frozen=True)
class Footprint:
    parts: dict[str, int]  # of tensors, at the moment of the peak
    allowances: dict[str, int] = field(default_factory=dict)
    largest: dict[str, int] = field(default_factory=dict)  # each part at its own highest
    by_layer: Counter[str] = field(default_factory=Counter)  # activations kept for the backward pass
    swapped_bytes: int = 0  # the raw values of sparse tables, while the model holds their averages

    @property
    def tensor_bytes(self) -> int:
        return sum(self.parts.values())

    @property
    def state(self) -> dict[str, int]:
        """What training keeps from step to step, besides the weights."""
        state = {name: self.parts[name] for name in ("optimizer_state", "averaged_weights") if name in self.parts}
        return {name: size + (self.swapped_bytes if name == "averaged_weights" else 0) for name, size in state.items()}

    @property
    def peak_bytes(self) -> int:
        return self.tensor_bytes + sum(self.allowances.values())


def _num_slots(config: OptimizerConfig) -> int:
    """How many tensors of a parameter's size the real optimiser keeps."""
    layer = nn.Linear(2, 3, bias_attr=False)
    return sum(
        slot.shape == layer.weight.shape
        for slot in Optimizer(layer, config.model_copy(update={"groups": ()})).state().values()
    )


def _state(optimizer_bytes: int, averaged_bytes: int) -> dict[str, int]:
    return {"optimizer_state": optimizer_bytes} | ({"averaged_weights": averaged_bytes} if averaged_bytes else {})


def _dense(graph: Trace) -> list[Value]:
    """The parameters that get a whole gradient."""
    tables = {table.weight for table in graph.tables}
    return [value for value in graph.trainable if value not in tables]


def _largest_joined(graph: Trace) -> int:
    """On a GPU, the gradients' norm is taken of copies that join the smaller ones."""
    gradients = [graph.gradient_of[weight] for weight in graph.trainable if weight in graph.gradient_of]
    runs = fused.buckets([math.prod(gradient.shape) for gradient in gradients])
    return max((sum(gradients[position].num_bytes for position in run) for run in runs if len(run) > 1), default=0)


def _on_device(graph: Trace, setup: Setup) -> Trace:
    return rewrites.with_gpu_kernels(graph) if setup.on_gpu else rewrites.with_cpu_kernels(graph)


class Estimator:
    """A model that cannot be traced is measured at two small batch sizes instead; `untraceable` then says why."""

    def __init__(self, task: AnyTask) -> None:
        self._task = task.with_config()  # a loss may change the architecture's state
        self.updates = checked_updates(self._task)
        self._graphs: dict[tuple[int, bool, Precision, bool], list[Trace]] = {}
        self._lines: dict[tuple[str | None, Precision], probe.Line] = {}
        self.untraceable: str | None = None
        self.allowances = allowances.current()

    def graphs(self, size: int, training: bool, setup: Setup) -> list[Trace]:
        """One for each update, or the one of evaluation. Empty if the model cannot be traced."""
        precision = setup.precision if training else self._evaluation_precision(setup)
        key = (size, training, Precision("fp16") if precision.is_half else replace(precision, note=None), setup.on_gpu)
        if key not in self._graphs and self.untraceable is None:
            positions = range(len(self.updates) if training else 1)
            try:
                self._graphs[key] = [trace(self._task, *key, position) for position in positions]
            except Untraceable as error:
                self.untraceable = str(error)
        return self._graphs.get(key, [])

    def training(self, size: int, setup: Setup, accumulating: bool = False) -> Footprint:
        """That of the costliest update, with the state of all optimisers."""
        optimizers = [update.optimizer or setup.optimizer for update in self.updates]
        if graphs := self.graphs(size, True, setup):
            pairs = list(zip(graphs, optimizers, strict=True))
            slots = sum(_num_slots(one) * sum(value.num_bytes for value in graph.trainable) for graph, one in pairs)
            state = _state(slots, sum(value.num_bytes for value in graphs[0].averaged))
            num_passes = max(-(-self._task.config.train.batch_size // size), 2) if accumulating else 1
            sparse = [self._sparse(graph, one, setup, num_passes) for graph, one in pairs]
            footprints = [
                self._traced_update(graph, one, setup, state, accumulating, own)
                for (graph, one), own in zip(pairs, sparse, strict=True)
            ]
            sizes = [[math.prod(value.shape) for value in _dense(graph)] for graph in graphs]
            table_bytes = sum(table.weight.num_bytes for graph in graphs for table in graph.tables)
            row_exchange = max(own.exchange for own in sparse)
        else:
            lines = [self._line(update, setup) for update in self.updates]
            slots = sum(_num_slots(one) * line.trainable_bytes for line, one in zip(lines, optimizers, strict=True))
            state = _state(slots, lines[0].averaged_bytes)
            footprints = [self._extrapolated(line, size, setup, state) for line in lines]
            sizes = [[line.dense_bytes // 4] for line in lines]  # as one tensor, which is the worst case
            table_bytes = sum(line.trainable_bytes - line.dense_bytes for line in lines)
            row_exchange = 0
        costliest = replace(max(footprints, key=lambda footprint: footprint.peak_bytes), swapped_bytes=table_bytes)
        if setup.num_ranks == 1:
            return costliest
        exchange = reducer.extra_bytes(self._task.config.distributed, sizes, setup.num_ranks)
        return replace(costliest, parts=costliest.parts | {"gradient_exchange": exchange + row_exchange})

    def _sparse(self, graph: Trace, optimizer: OptimizerConfig, setup: Setup, num_passes: int) -> SparseBytes:
        on_kernels = not setup.on_gpu and tuning.uses_cpu_kernels(self._task)
        return sparse_bytes(graph.tables, num_passes, optimizer.name, on_kernels, bool(graph.averaged), setup.num_ranks)

    def _traced_update(
        self,
        graph: Trace,
        optimizer: OptimizerConfig,
        setup: Setup,
        state: Mapping[str, int],
        accumulating: bool,
        sparse: SparseBytes,
    ) -> Footprint:
        graph = rewrites.with_reserves(_on_device(graph, setup))
        if setup.precision.is_half:
            graph = casts.with_half_precision(graph, setup.precision)
        if setup.recompute:
            graph = rewrites.with_recompute(graph)
        sizes = [value.num_bytes for value in _dense(graph)]
        footprint = self._simulated(graph, setup, state, accumulating)
        if accumulating:
            footprint.parts["gradients"] += sparse.lookups
        # Unless the optimiser's kernel applies it, weight decay copies one parameter at a time, beside all gradients.
        decays = optimizer.weight_decay or any(group.weight_decay for group in optimizer.groups)
        copy = max(sizes, default=0) if decays and optimizer.name not in ("momentum", "adamw") else 0
        if setup.on_gpu and self._task.config.gpu.tune:
            copy = max(copy, (2 if copy else 1) * _largest_joined(graph))  # decay joins the parameters too
            if setup.precision.is_half and setup.precision.level == "O2":  # the norm is taken beside the half weights
                copy = max(copy, _largest_joined(graph) + sum(value.num_bytes for value in graph.half_weights) // 2)
        gradients = sum(sizes) + sparse.lookups + sparse.rows
        update = {
            **footprint.parts,
            "gradients": gradients,
            "activations": 0,
            "temporaries": max(copy, sparse.temporary),
        }
        if sum(update.values()) > footprint.tensor_bytes:
            footprint = replace(footprint, parts=update)
        largest = {part: max(value, footprint.parts[part]) for part, value in footprint.largest.items()}
        return self._with_allowances(replace(footprint, largest=largest), graph, setup)

    def evaluation(self, size: int, setup: Setup, state: Mapping[str, int] | None = None) -> Footprint:
        """During training, the `state` of its footprint stays in memory beside it."""
        state = state or _state(0, 0)
        if graphs := self.graphs(size, False, setup):
            graph = _on_device(graphs[0], setup)
            if (precision := self._evaluation_precision(setup)).is_half:
                graph = casts.with_half_precision(graph, precision)
            return self._with_allowances(self._simulated(graph, setup, state), graph, setup)
        return self._extrapolated(self._line(None, setup), size, setup, state)

    def _evaluation_precision(self, setup: Setup) -> Precision:
        """Both half types take the same room."""
        config = self._task.config
        is_half = setup.on_gpu and config.eval.amp != "off"
        return Precision("fp16", level=config.train.amp_level) if is_half else Precision()

    @staticmethod
    def _simulated(graph: Trace, setup: Setup, state: Mapping[str, int], accumulating: bool = False) -> Footprint:
        on_plug_in = setup.on_gpu and accelerator.is_plug_in()
        timeline = simulate(graph, on_cpu=not setup.on_gpu, on_plug_in=on_plug_in, accumulating=accumulating)
        fixed = {"weights": sum(value.num_bytes for value in graph.weights), **state}
        return Footprint(fixed | timeline.peak(), {}, fixed | timeline.largest(), timeline.kept_by_layer)

    def _with_allowances(self, footprint: Footprint, graph: Trace | None, setup: Setup) -> Footprint:
        if not setup.on_gpu:
            return footprint
        has_convolutions = graph is None or any("conv" in op.name for op in graph.operators)
        return replace(footprint, allowances=self.allowances.parts(footprint.tensor_bytes, has_convolutions))

    def _line(self, update: Update | None, setup: Setup) -> probe.Line:
        precision = setup.precision if update and (setup.precision.emulated or accelerator.in_use()) else Precision()
        key = (update.name if update else None, precision)
        if key not in self._lines:
            self._lines[key] = probe.fit_line(self._task, update, precision)
        return self._lines[key]

    def _extrapolated(self, line: probe.Line, size: int, setup: Setup, state: Mapping[str, int]) -> Footprint:
        parts = {
            "weights": line.weight_bytes,
            **state,
            "gradients": line.dense_bytes,
            "activations": int(line.bytes_per_unit * size),
            "temporaries": line.other_bytes,
        }
        return self._with_allowances(Footprint(parts, largest=parts), None, setup)


def largest_size(peak: Callable[[int], int], budget: int, start: int, ceiling: int = MAX_BATCH) -> int:
    """The largest size up to `ceiling` whose peak is within the budget; 0 if not even 1 is.

    The peak grows along a few straight lines, so drawing one through the last two trials soon lands on it.
    """
    low = 0  # it fits
    high = ceiling + 1  # it does not
    size = min(start, ceiling)
    previous = None
    while high - low > 1:
        cost = peak(size)
        if cost <= budget:
            low = size
        else:
            high = size
        if previous is not None and cost == previous[1] and cost <= budget:
            guess = ceiling  # the size may not matter at all, as where evaluation takes one window at a time
        elif previous is not None and (slope := (cost - previous[1]) / (size - previous[0])) > 0:
            guess = int(size + (budget - cost) / slope)
        else:
            guess = size * 2 if cost <= budget else size // 2
        previous = (size, cost)
        size = min(max(guess, low + 1), high - 1)
    return low
