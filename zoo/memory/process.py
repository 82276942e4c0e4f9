"""The resident memory of a process that trains on a CPU: its tensors, and all that comes on top of them."""

from dataclasses import dataclass
from math import prod

from readers.loader import num_workers
from zoo.distributed.placement import Placement
from zoo.engine import tuning
from zoo.memory.budget import Budget
from zoo.memory.estimator import Estimator, Footprint, Setup
from zoo.memory.graph import Value
from zoo.runtime import cpu
from zoo.task import AnyTask

ROOMY = 0.5  # keeping freed memory leaves gaps in the heap, so it needs this much of the budget spare
# Gaps in the heap, as shares of the tensors that a step makes and frees.
_USUAL_GAPS = 0.4
_ALLOWED_GAPS = 0.6
_LEAST_ALLOWED_BYTES = 64 << 20
_CODE_BYTES = 32 << 20  # what the first steps load from Paddle's libraries, and what oneDNN compiles for them
_LATER_CODE_BYTES = 272 << 20  # where shapes vary, until the caches of routines are full
_MAX_SHARES = 4  # threads that each add up a weight's gradient of their own


@dataclass(frozen=True)
class Growth:
    """What training adds to the process, in bytes."""

    tensors: int
    transient: int  # those of the tensors that a step makes and frees
    batches: int
    scratch: int
    code: int
    later_code: int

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
    if budget.is_resident and growth.needed + growth.later_code + growth.allowed_gaps > budget.num_bytes:
        return False
    return growth.tensors <= ROOMY * budget.num_bytes


class ProcessEstimator:
    def __init__(self, task: AnyTask, estimator: Estimator, setup: Setup) -> None:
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
            later_code=_LATER_CODE_BYTES if self._is_fast and not self._task.has_fixed_shapes else 0,
        )

    def _batch_bytes(self, batch_size: int, training: bool) -> int:
        """The one in use, and those that the workers have handed over."""
        sample = self._task.architecture.synthetic_batch(1, training)
        num_samples = -(-batch_size // self._task.count(sample))
        num_batches = 1 + self.num_workers * self._task.config.data.prefetch
        return num_batches * num_samples * sum(array.nbytes for array in sample.values())

    def _scratch_bytes(self, size: int, training: bool) -> int:
        """That of the costliest convolution: its weights as it lays them out, and their gradient in each share."""
        threads = cpu.num_threads(cpu.share_of(self._task.config.cpu, self._num_ranks))
        num_shares = threads if threads <= _MAX_SHARES else 1
        copies = 1 + num_shares if training else 1
        operators = [op for graph in self._estimator.graphs(size, training, self._setup) for op in graph.operators]
        weights = [op.inputs[1] for op in operators if "conv2d" in op.name and not op.is_backward]
        return copies * max(map(_laid_out_bytes, weights), default=0)


def _laid_out_bytes(weight: Value) -> int:
    """Winograd's transform turns 3 taps into 6. A 1x1 convolution reads its weights as they are."""
    taps = weight.shape[2:]
    if prod(taps) == 1:
        return 0
    return weight.num_bytes << taps.count(3)
