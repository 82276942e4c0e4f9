"""Gradient accumulation: splitting a batch into micro-batches, and halving them when memory runs out."""

import gc
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np
import paddle
from paddle import Tensor

from readers.dataset import Batch, num_rows, take_rows
from zoo.distributed.exchange import Carry
from zoo.errors import SetupError
from zoo.runtime import accelerator, compat, cpu
from zoo.runtime.upload import Uploaded, to_tensor
from zoo.task import AnyTask, Inputs

T = TypeVar("T")

MEMORY_REMEDIES = (
    "set train.recompute=true (gradient checkpointing), optimizer.name=sgd or, on a GPU, train.amp=auto, or use a "
    "smaller input or model"
)


def even_parts(num_items: int, limit: int) -> list[slice]:
    """The fewest parts of at most `limit`, larger first. They are nearly equal, since a tiny one harms BatchNorm."""
    count = -(-num_items // limit)
    size, extra = divmod(num_items, count)
    ends = [0, *itertools.accumulate(size + (part < extra) for part in range(count))]
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def units_per_sample(task: AnyTask, training: bool) -> int:
    """The size of the largest sample in the task's unit: 1 for an image, or the tokens of the longest sentence."""
    return task.count(task.architecture.synthetic_batch(1, training))


class CarriedState:
    """What a model left in `inputs.carry` for the next batch."""

    def __init__(self) -> None:
        self.tensors: Carry = {}

    def state(self) -> Carry:
        return self.tensors

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.tensors = {name: paddle.to_tensor(array) for name, array in state.items()}


class MicroBatches:
    def __init__(self, task: AnyTask, size: int, say: Callable[[str], None]) -> None:
        self._task = task
        self._say = say
        self.size = size  # in the task's unit

    def parts(self, batch: Batch) -> list[slice]:
        parts = []
        for group in self._task.groups(batch):
            rows = group.stop - group.start
            limit = max(1, self.size * rows // self._task.count(take_rows(batch, group)))
            parts += [slice(group.start + part.start, group.start + part.stop) for part in even_parts(rows, limit)]
        return parts

    def each(self, batch: Batch, carry: Carry, next_carry: Carry) -> Iterator[Inputs]:
        """The inputs of each part. Once all are used, `next_carry` holds what the task left in them."""
        carried: dict[str, list[Tensor]] = {}
        for rows in self.parts(batch):
            inputs = Inputs(take_rows(batch, rows), to_tensor, {name: state[rows] for name, state in carry.items()})
            if isinstance(batch, Uploaded):
                inputs.tensors.update({name: tensor[rows] for name, tensor in batch.tensors.items()})
            yield inputs
            for name, state in inputs.carry.items():
                carried.setdefault(name, []).append(state.detach())
        next_carry.update({name: paddle.concat(states) for name, states in carried.items()})

    def fit(self, batch: Batch, attempt: Callable[[], T], reset: Callable[[], None] = lambda: None) -> T:
        """`attempt()`, tried again with half the micro-batch, after `reset()`, whenever memory runs out."""
        while True:
            try:
                return attempt()
            except Exception as error:
                if not compat.is_out_of_memory(error):
                    raise
            # Out here the traceback is gone, and with it the frames that held the activations.
            gc.collect()
            reset()
            cpu.keep_freed_memory(False)
            cpu.return_freed_memory()
            accelerator.empty_cache()
            largest = max((take_rows(batch, rows) for rows in self.parts(batch)), key=self._task.count)
            if num_rows(largest) == 1:
                raise SetupError(f"Out of memory with one sample at a time. Free some memory, or {MEMORY_REMEDIES}.")
            self.size = -(-self._task.count(largest) // 2)
            self._say(f"Out of memory: trying again with micro-batches of {self.size} {self._task.unit}.")
