"""Giving each of OpenMP's threads a share of a job that takes many calls, so that its data stays in one core's cache.

Python's own threads would fight for the cores with OpenMP's, which wait by spinning.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import TypeVar

from zoo.kernels.libraries import openmp_runtimes

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 4  # each holds Python's lock for about a tenth of its time
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def in_shares(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """`work` on equal runs of `items` side by side; or if they do not divide well, on all of them, with all threads."""
    runtime, *others = openmp_runtimes()
    count = int(runtime.omp_get_max_threads())
    if others or not 1 < count <= _MAX_THREADS or (len(items) % count and len(items) < 4 * count):
        return [work(items)]
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def run(_: object) -> None:
        try:
            runtime.omp_set_num_threads(1)  # until the region ends
            for share in range(runtime.omp_get_thread_num(), count, runtime.omp_get_num_threads()):
                results[share] = work(items[len(items) * share // count : len(items) * (share + 1) // count])
        except BaseException as error:  # it cannot pass through C
            errors.append(error)

    runtime.GOMP_parallel(_Callback(run), None, count, 0)
    if errors:
        raise errors.pop()
    return [results[share] for share in range(count)]
