"""The two libraries of CPU routines that come inside Paddle's wheel, and the threads that they run on."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import paddle

from zoo.runtime import compat

T = TypeVar("T")
R = TypeVar("R")

ONEDNN = "libdnnl.so.3"  # its interface is stable within a major version
MKL = "libmklml_intel.so"
_MAX_THREADS = 4  # each holds Python's lock for about a tenth of its time
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@functools.cache
def load(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(_folder() / name))


@functools.cache
def openmp_runtimes() -> list[ctypes.CDLL]:
    """Those that oneDNN may be bound to: Paddle's, and one that another package, such as PyTorch, has made global."""
    scopes = (ctypes.CDLL(compat.core_library()), ctypes.CDLL(None))
    return [scope for scope in scopes if hasattr(scope, "omp_get_max_threads")]


def _folder() -> Path:
    return Path(paddle.__file__).parent / "libs"


def load_failure() -> str | None:
    """Why the libraries cannot be loaded, or None."""
    for name in (MKL, ONEDNN):
        if not (_folder() / name).exists():
            return f"this build of Paddle has no {name}, which comes with those for Linux on x86-64"
        try:
            load(name)
        except OSError as error:
            return f"Paddle's {name} does not load ({error}); reinstall Paddle"
    return None


def in_shares(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """`work` on equal runs of `items` side by side; or if they do not divide well, on all of them, with all threads.

    A share's data stays in one core's cache over a job of many calls. The threads are OpenMP's, since Python's own
    would fight for the cores with these, which wait by spinning.
    """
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
