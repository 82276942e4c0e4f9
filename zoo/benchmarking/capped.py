"""Training that runs out of memory at a limit, before the system would have to kill something."""

import sys

import psutil

from zoo.benchmarking.runner import Sample, Workload
from zoo.benchmarking.steps import OutOfMemory, Training
from zoo.memory.budget import GPU_CONTEXT_BYTES, find_budget, free_memory
from zoo.runtime import compat

_LIBRARY_BYTES = 1 << 30  # of address space, for threads and for the libraries' own buffers


class CappedTraining(Training):
    """The limit is on what `estimate` predicts: tensors, and on a GPU the context too."""

    def __init__(self, workload: Workload) -> None:
        on_gpu = workload.device != "cpu"
        self._limit = find_budget(workload.config, on_gpu).num_bytes - GPU_CONTEXT_BYTES * on_gpu
        if not on_gpu:
            _cap_address_space(min(2 * self._limit, free_memory(on_gpu).num_bytes) + _LIBRARY_BYTES)
        try:
            super().__init__(workload)
        except MemoryError:
            raise OutOfMemory from None

    def run(self, steps: int) -> Sample:
        sample = super().run(steps)
        if compat.peak_bytes() > self._limit:
            raise OutOfMemory
        return sample


def _cap_address_space(room: int) -> None:
    if sys.platform == "linux":
        process = psutil.Process()
        soft, hard = process.rlimit(psutil.RLIMIT_AS)
        wanted = process.memory_info().vms + room
        process.rlimit(psutil.RLIMIT_AS, (wanted if soft == psutil.RLIM_INFINITY else min(soft, wanted), hard))
