"""The resident memory of a process that trains on a CPU: its tensors, and all that comes on top of them."""

from dataclasses import dataclass
from math import prod

from readers.loader import num_workers
from zoo.distributed.placement import Placement
from zoo.engine import tuning
from zoo.kernels import winograd
from zoo.kernels.convolution import copied_values
from zoo.kernels.dense import MAX_PACKED_VALUES
from zoo.memory.budget import Budget
from zoo.memory.estimator import Estimator, Footprint, Setup
from zoo.memory.graph import Operator
from zoo.runtime import cpu
from zoo.task import AnyTask

ROOMY = 0.5  # keeping freed memory leaves gaps in the heap, so it needs this much of the budget spare
# Gaps in the heap, as shares of the tensors that a step makes and frees.
_USUAL_GAPS = 0.3
_ALLOWED_GAPS = 0.6
_LEAST_ALLOWED_BYTES = 64 << 20
_CODE_BYTES = 32 << 20  # what the first steps load from Paddle's libraries
_BAND_BYTES = 4 << 20  # for each thread


@dataclass(frozen=True)
class Growth:
    """What training adds to the process, in bytes."""

    tensors: int
    transient: int  # those of the tensors that a step makes and frees
    batches: int
    scratch: int
    code: int

    @property
    def needed(self) -> int:
        """By the first steps, if nothing that is freed is kept."""
        return self.tensors + self.batches + self.scratch + self.code

    @property
    def usual_gaps(self) -> int:
        return int(_USUAL_GAPS * self.transient)

    @property
    def allowed_gaps(self) -> int:
        return max(int(_ALLOWED_GAPS * self.transient), _LEAST_ALLOWED_BYTES)


def is_roomy(growth: Growth, budget: Budget) -> bool:
    """Whether freed memory may be kept."""
    if budget.is_resident and growth.needed + growth.allowed_gaps > budget.num_bytes:
        return False
    return growth.tensors <= ROOMY * budget.num_bytes


class ProcessEstimator:
    def __init__(self, task: AnyTask, estimator: Estimator, setup: Setup, keeps_packed: bool = False) -> None:
        """`keeps_packed` is for a loaded model, whose weights the kernels pack once."""
        self._keeps_packed = keeps_packed
        self._task = task
        self._estimator = estimator
        self._setup = setup
        self._is_fast = tuning.uses_cpu_kernels(task)
        self._num_ranks = Placement.from_environment().local_size
        self.num_workers = num_workers(task.config.data, self._num_ranks)

    def growth(self, footprint: Footprint, size: int, training: bool, batch_size: int) -> Growth:
        """`footprint` is that of a micro-batch of `size`, out of a batch of `batch_size`."""
        lasting = footprint.parts["weights"] + sum(footprint.state.values())
        return Growth(
            tensors=footprint.tensor_bytes,
            transient=footprint.tensor_bytes - lasting,
            batches=self._batch_bytes(batch_size, training),
            scratch=self._scratch_bytes(size, training) if self._is_fast else 0,
            code=_CODE_BYTES,
        )

    def _batch_bytes(self, batch_size: int, training: bool) -> int:
        """The one in use, and those that the workers have handed over."""
        sample = self._task.architecture.synthetic_batch(1, training)
        num_samples = -(-batch_size // self._task.count(sample))
        num_batches = 1 + self.num_workers * self._task.config.data.prefetch
        return num_batches * num_samples * sum(array.nbytes for array in sample.values())

    def _scratch_bytes(self, size: int, training: bool) -> int:
        """What the kernels of the costliest convolution need, and in evaluation the packed copies of all weights."""
        threads = cpu.num_threads(cpu.share_of(self._task.config.cpu, self._num_ranks))
        most = 0
        packed = {}
        for graph in self._estimator.graphs(size, training, self._setup):
            for op in graph.operators:
                if "conv2d" in op.name and not op.is_backward:
                    most = max(most, _convolution_bytes(op, threads, training, graph.is_channels_last))
                    packed[op.inputs[1]] = _laid_out_bytes(op)
                elif op.name == "matmul" and op.inputs[1] in graph.weights and not op.is_backward:
                    weight = op.inputs[1]
                    packed[weight] = weight.num_bytes * (prod(weight.shape) <= MAX_PACKED_VALUES)
        return most + (sum(packed.values()) if self._keeps_packed and not training else 0)


def _laid_out_bytes(op: Operator) -> int:
    """Winograd's transform turns 3 taps into 6."""
    weight = op.inputs[1]
    return (
        weight.num_bytes << weight.shape[2:].count(3) if weight.shape[1] >= winograd.MIN_CHANNELS else weight.num_bytes
    )


def _convolution_bytes(op: Operator, threads: int, training: bool, is_channels_last: bool) -> int:
    """Its weights as it lays them out, a band of its input, and channels-last copies of some images."""
    maps = [op.inputs[0], op.outputs[0], *op.inputs[:training]]
    largest = max(value.num_bytes for value in maps)
    copied = min(largest, max(largest // max(maps[0].shape[0], 1), 4 * copied_values(prod(op.inputs[1].shape))))
    needs_room = prod(op.inputs[1].shape[2:]) > 1
    return needs_room * (_laid_out_bytes(op) + threads * _BAND_BYTES) + (0 if is_channels_last else len(maps) * copied)
