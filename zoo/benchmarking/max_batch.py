"""The largest batch that trains, found by trying: each trial has a process of its own, which may well die."""

from collections.abc import Callable
from dataclasses import replace

from readers.sizes import format_bytes
from zoo.benchmarking import processes, sides
from zoo.benchmarking.processes import ProcessDied
from zoo.benchmarking.results import BatchTrial
from zoo.benchmarking.runner import Preflight, Workload
from zoo.errors import SetupError

RUNNER = "steps:CappedTraining"
_CEILING = 1 << 30
_FIRST_STRIDE = 0.02  # of the estimate
_NUM_STEPS = 2  # the second finds the optimiser's state in place


def largest(fits: Callable[[int], bool], guess: int, ceiling: int) -> int:
    """From 0 to `ceiling`. It strides away from the guess, twice as far each time, and then bisects."""
    low = 0  # fits
    high = ceiling + 1  # does not
    size = min(max(guess, 1), ceiling)
    stride = max(1, int(guess * _FIRST_STRIDE))
    while high - low > 1:
        if fits(size):
            low = size
        else:
            high = size
        if low and high <= ceiling:
            size = (low + high) // 2
        else:
            size = min(low + stride, ceiling) if low else max(high - stride, 1)
            stride *= 2
    return low


def at_size(workload: Workload, size: int) -> Workload:
    settings = {"train.batch_size": size, "train.micro_batch_size": "auto"}
    return replace(sides.with_settings(workload, settings), is_tight=True)


def search(workload: Workload, preflight: Preflight, say: Callable[[str], None]) -> tuple[int, list[BatchTrial]]:
    task = workload.task
    budget = preflight.budget
    trials = []
    assert task is not None and preflight.largest is not None
    if workload.config.train.memory_limit and budget.num_bytes > preflight.free_bytes:
        raise SetupError(
            f"The memory limit is {format_bytes(budget.num_bytes)}, but only {format_bytes(preflight.free_bytes)} "
            "are free; lower --memory, or use `zoo estimate`, which does not allocate the memory."
        )
    unit = task.count(task.architecture.synthetic_batch(1, training=True))  # one sample may count for many tokens

    def fits(num_samples: int) -> bool:
        peak = _attempt(at_size(workload, num_samples * unit))
        trials.append(BatchTrial(batch_size=num_samples * unit, fits=peak is not None, peak_tensor_bytes=peak))
        say(f"Batch {num_samples * unit}: {'too large' if peak is None else f'fits, using {format_bytes(peak)}'}.")
        return peak is not None

    size = unit * largest(fits, preflight.largest // unit, _CEILING // unit)
    if not size:
        raise SetupError(f"Even one sample does not fit in {budget}; raise --memory, or use a smaller input or model.")
    return size, trials


def is_out_of_memory(error: SetupError) -> bool:
    return isinstance(error, ProcessDied) or str(error).startswith("Out of memory")


def _attempt(workload: Workload) -> int | None:
    """The peak of tensors, or None if memory ran out."""
    try:
        with processes.started(sides.ours(workload, runner=RUNNER)) as group:
            group.answer()
            group.call("run", _NUM_STEPS)
            return int(group.call("finish")["peak_tensor_bytes"])
    except SetupError as error:
        if is_out_of_memory(error):
            return None
        raise
