"""The CPU speed levers: MKL's fast path on AMD, threads, and keeping freed memory.

Each is process-wide, so they are pulled when work starts and never on import.
"""

import ctypes
import functools
import os
import platform
import re
import sys
from pathlib import Path

import psutil

from readers.pool import usable_cores
from zoo.experiment import CpuConfig

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_GLIBC_THRESHOLD = 128 << 10  # glibc's defaults
_GLIBC_MMAP_MAX = 65536


def _cpu_info() -> str:
    """Linux's description of the first core; empty elsewhere."""
    if sys.platform != "linux":
        return ""
    with Path("/proc/cpuinfo").open(encoding="utf-8") as file:
        return file.read(8192)


def processor_name() -> str:
    match = re.search(r"model name\s*: (.*)", _cpu_info())
    return match[1] if match else platform.processor()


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
    info = _cpu_info()
    if "AuthenticAMD" in info and " avx2" in info:
        has_avx512 = all(f" avx512{part}" in info for part in ("f", "cd", "bw", "dq", "vl"))
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "7" if has_avx512 else "5")


def keep_freed_memory(keep: bool) -> None:
    """Have glibc reuse freed tensors instead of mapping and zeroing new pages. It raises resident memory."""
    if (libc := _glibc()) is not None:
        libc.mallopt(_M_MMAP_MAX, 0 if keep else _GLIBC_MMAP_MAX)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if keep else _GLIBC_THRESHOLD)
        if not keep:
            libc.mallopt(_M_MMAP_THRESHOLD, _GLIBC_THRESHOLD)


def return_freed_memory() -> None:
    if (libc := _glibc()) is not None:
        libc.malloc_trim(0)


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
