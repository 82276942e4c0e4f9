"""CPU tuning: MKL's faster kernels on AMD, threads, and keeping freed memory.

Each is process-wide, so they are applied when work starts and never on import.
"""

import ctypes
import functools
import os
import platform
import re
import sys
import threading
from pathlib import Path

import psutil

from readers.pool import usable_cores
from zoo.experiment import CpuConfig

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_GLIBC_THRESHOLD = 128 << 10  # glibc's defaults
_GLIBC_MMAP_MAX = 65536
_HOLES = {540: 16_000, 1100: 4000, 3000: 1000}  # counts by size, all under a page: 16 MB together
_WATCH_EVERY_S = 0.02


def _cpu_info() -> str:
    """Linux's description of the first core; empty elsewhere."""
    if sys.platform != "linux":
        return ""
    with Path("/proc/cpuinfo").open(encoding="utf-8") as file:
        return file.read(8192)


def is_amd() -> bool:
    """Under Linux."""
    return "AuthenticAMD" in _cpu_info()


def _vector_instructions(info: str) -> str | None:
    if all(f" avx512{part}" in info for part in ("f", "cd", "bw", "dq", "vl")):
        return "AVX-512"
    return "AVX2" if " avx2" in info else None


def processor_name() -> str:
    """With its widest vector instructions, since virtual machines give processors of several generations one name."""
    info = _cpu_info()
    match = re.search(r"model name\s*: (.*)", info)
    name = match[1] if match else platform.processor()
    return f"{name} ({instructions})" if (instructions := _vector_instructions(info)) else name


@functools.cache
def requested_threads() -> int | None:
    """The user's OMP_NUM_THREADS. It is remembered from the first call, since importing Paddle sets it to 1."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    if not value.isdecimal() or (value == "1" and "paddle" in sys.modules):
        return None
    return int(value) or None


def num_threads(config: CpuConfig) -> int:
    if config.threads != "auto":
        return config.threads
    if not config.tune:
        return requested_threads() or 1
    return requested_threads() or min(usable_cores(), psutil.cpu_count(logical=False) or 1)


def share_of(config: CpuConfig, num_ranks: int) -> CpuConfig:
    """For each of the ranks on this machine. A number that the user gave is each rank's."""
    if num_ranks == 1 or config.threads != "auto" or requested_threads():
        return config
    return config.model_copy(update={"threads": max(num_threads(config) // num_ranks, 1)})


def choose_fast_mkl_path() -> None:
    """Paddle's MKL takes a slow path on AMD unless told otherwise before its first matrix product."""
    if is_amd() and (instructions := _vector_instructions(_cpu_info())):
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", {"AVX2": "5", "AVX-512": "7"}[instructions])


def keep_freed_memory(keep: bool) -> None:
    """Have glibc reuse freed tensors instead of mapping and zeroing new pages. It raises resident memory."""
    _stop_watching()
    if (libc := _glibc()) is not None:
        libc.mallopt(_M_MMAP_MAX, 0 if keep else _GLIBC_MMAP_MAX)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if keep else _GLIBC_THRESHOLD)
        if not keep:
            libc.mallopt(_M_MMAP_THRESHOLD, _GLIBC_THRESHOLD)


def can_keep_freed_memory() -> bool:
    return _glibc() is not None


def limit_kept_memory(needed_bytes: int, kept_bytes: int) -> None:
    """Let this process grow by both, and beyond that hand freed pages back. It holds until `return_freed_memory`."""
    _stop_watching()
    if (libc := _glibc()) is not None:
        _make_holes(libc)
        _HeapWatch(libc, resident_bytes() + needed_bytes + kept_bytes, kept_bytes).start()


def return_freed_memory() -> None:
    _stop_watching()
    if (libc := _glibc()) is not None:
        libc.malloc_trim(0)


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


class _HeapWatch(threading.Thread):
    def __init__(self, libc: ctypes.CDLL, ceiling_bytes: int, kept_bytes: int) -> None:
        super().__init__(name="heap watch", daemon=True)
        self.stopped = threading.Event()
        self._libc = libc
        self._ceiling_bytes = ceiling_bytes
        self._kept_bytes = kept_bytes

    def run(self) -> None:
        process = psutil.Process()
        while not self.stopped.wait(_WATCH_EVERY_S):
            if process.memory_info().rss > self._ceiling_bytes:
                self._libc.malloc_trim(0)
                # What is left is in use. If that is more than was foreseen, trimming on and on would only cost time.
                self._ceiling_bytes = max(self._ceiling_bytes, process.memory_info().rss + self._kept_bytes)


def _stop_watching() -> None:
    for thread in threading.enumerate():
        if isinstance(thread, _HeapWatch):
            thread.stopped.set()
            thread.join()


@functools.cache
def _make_holes(libc: ctypes.CDLL) -> None:
    """Give small objects room of their own, so that a freed tensor's place can take another of its size.

    Paddle aligns a tensor to a page, for which glibc needs a page more than its size. It takes that from the slivers
    beside the freed tensor, unless small objects have settled there. They settle in the smallest hole that fits.
    """
    libc.malloc.restype = ctypes.c_void_p
    blocks = [libc.malloc(size) for size, count in _HOLES.items() for _ in range(count)]
    for block in blocks:
        libc.realloc(ctypes.c_void_p(block), 1)  # its first bytes stay for good, and keep the holes from merging


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
