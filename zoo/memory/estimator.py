"""The peak memory of a task at any batch size, from traces of its real step."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from paddle import nn

from zoo.engine import tuning
from zoo.engine.optimizer import Optimizer
from zoo.engine.precision import Precision
from zoo.experiment import OptimizerConfig
from zoo.memory import probe, rewrites
from zoo.memory.budget import GPU_CONTEXT_BYTES
from zoo.memory.graph import Graph
from zoo.memory.timeline import simulate
from zoo.memory.trace import Untraceable, trace
from zoo.task import AnyTask

# Allowances for a GPU. None of them has been calibrated on a card.
_CUDNN_WORKSPACE_BYTES = 512 << 20  # Paddle's default FLAGS_conv_workspace_size_limit
_FRAGMENTATION = 0.10
MAX_BATCH = 1 << 30


@dataclass(frozen=True)
class Setup:
    """What decides the memory, besides the model and its batch."""

    optimizer: OptimizerConfig
    on_gpu: bool = False
    precision: Precision = field(default_factory=Precision)
    recompute: bool = False


@dataclass(frozen=True)
class Footprint:
    parts: dict[str, int]  # of tensors, at the moment of the peak
    allowances: dict[str, int] = field(default_factory=dict)
    largest: dict[str, int] = field(default_factory=dict)  # each part at its own highest
    by_layer: Counter[str] = field(default_factory=Counter)  # activations kept for the backward pass

    @property
    def tensor_bytes(self) -> int:
        return sum(self.parts.values())

    @property
    def peak_bytes(self) -> int:
        return self.tensor_bytes + sum(self.allowances.values())


def _num_slots(config: OptimizerConfig) -> int:
    """How many tensors of a parameter's size the real optimiser keeps."""
    layer = nn.Linear(2, 3, bias_attr=False)
    return sum(slot.shape == layer.weight.shape for slot in Optimizer(layer, config).state().values())


def _allowances(tensor_bytes: int, has_convolutions: bool) -> dict[str, int]:
    return {
        "context": GPU_CONTEXT_BYTES,
        "cudnn_workspace": _CUDNN_WORKSPACE_BYTES * has_convolutions,
        "fragmentation": int(_FRAGMENTATION * tensor_bytes),
    }


class Estimator:
    """A model that cannot be traced is measured at two small batch sizes instead; `untraceable` then says why."""

    def __init__(self, task: AnyTask) -> None:
        self._task = task
        self._graphs: dict[tuple[int, bool, Precision], Graph] = {}
        self._lines: dict[tuple[bool, Precision], probe.Line] = {}
        self.untraceable: str | None = None

    def graph(self, size: int, training: bool, setup: Setup) -> Graph | None:
        emulation = setup.precision if training and setup.precision.emulated else Precision()
        key = (size, training, emulation)
        if key not in self._graphs and self.untraceable is None:
            try:
                self._graphs[key] = trace(self._task, *key)
            except Untraceable as error:
                self.untraceable = str(error)
        graph = self._graphs.get(key)
        on_kernels = not setup.on_gpu and tuning.uses_cpu_kernels(self._task)
        return rewrites.with_cpu_kernels(graph) if graph and on_kernels else graph

    def training(self, size: int, setup: Setup, accumulating: bool = False) -> Footprint:
        graph = self.graph(size, True, setup)
        if graph is None:
            return self._extrapolated(size, True, setup)
        graph = rewrites.with_reserves(graph)
        if setup.precision.name != "fp32" and not setup.precision.emulated:
            graph = rewrites.with_half_precision(graph)
        if setup.recompute:
            graph = rewrites.with_recompute(graph)
        sizes = [value.num_bytes for value in graph.trainable]
        footprint = self._simulated(graph, setup, _num_slots(setup.optimizer) * sum(sizes), accumulating)
        # Unless the update's kernel applies it, weight decay copies one parameter at a time, beside all gradients.
        copy = max(sizes) if setup.optimizer.weight_decay and setup.optimizer.name not in ("momentum", "adamw") else 0
        update = {**footprint.parts, "gradients": sum(sizes), "activations": 0, "temporaries": copy}
        if sum(update.values()) > footprint.tensor_bytes:
            footprint = replace(footprint, parts=update)
        largest = {part: max(value, footprint.parts[part]) for part, value in footprint.largest.items()}
        return self._with_allowances(replace(footprint, largest=largest), graph, setup)

    def evaluation(self, size: int, setup: Setup, optimizer_bytes: int = 0) -> Footprint:
        """During training, the optimiser's state stays in memory beside it."""
        graph = self.graph(size, False, setup)
        if graph is None:
            return self._extrapolated(size, False, setup, optimizer_bytes)
        return self._with_allowances(self._simulated(graph, setup, optimizer_bytes), graph, setup)

    @staticmethod
    def _simulated(graph: Graph, setup: Setup, optimizer_bytes: int, accumulating: bool = False) -> Footprint:
        timeline = simulate(graph, on_cpu=not setup.on_gpu, accumulating=accumulating)
        fixed = {"weights": sum(value.num_bytes for value in graph.weights), "optimizer_state": optimizer_bytes}
        return Footprint(fixed | timeline.peak(), {}, fixed | timeline.largest(), timeline.kept_by_layer)

    @staticmethod
    def _with_allowances(footprint: Footprint, graph: Graph | None, setup: Setup) -> Footprint:
        if not setup.on_gpu:
            return footprint
        has_convolutions = graph is None or any("conv" in op.name for op in graph.operators)
        return replace(footprint, allowances=_allowances(footprint.tensor_bytes, has_convolutions))

    def _extrapolated(self, size: int, training: bool, setup: Setup, optimizer_bytes: int = 0) -> Footprint:
        precision = setup.precision if setup.precision.emulated else Precision()
        key = (training, precision)
        if key not in self._lines:
            self._lines[key] = probe.fit_line(self._task, training, precision)
        line = self._lines[key]
        parts = {
            "weights": line.weight_bytes,
            "optimizer_state": _num_slots(setup.optimizer) * line.trainable_bytes if training else optimizer_bytes,
            "gradients": line.trainable_bytes * training,
            "activations": int(line.bytes_per_unit * size),
            "temporaries": line.other_bytes,
        }
        return self._with_allowances(Footprint(parts, largest=parts), None, setup)


def largest_size(peak: Callable[[int], int], budget: int, start: int, ceiling: int = MAX_BATCH) -> int:
    """The largest size up to `ceiling` whose peak is within the budget; 0 if not even 1 is.

    The peak grows along a few straight lines, so drawing one through the last two trials soon lands on it.
    """
    low, high = 0, ceiling + 1  # `low` fits and `high` does not
    size, previous = min(start, ceiling), None
    while high - low > 1:
        cost = peak(size)
        low, high = (size, high) if cost <= budget else (low, size)
        if previous is not None and cost == previous[1] and cost <= budget:
            guess = ceiling  # the size may not matter at all, as where evaluation takes one window at a time
        elif previous is not None and (slope := (cost - previous[1]) / (size - previous[0])) > 0:
            guess = int(size + (budget - cost) / slope)
        else:
            guess = size * 2 if cost <= budget else size // 2
        previous, size = (size, cost), min(max(guess, low + 1), high - 1)
    return low
