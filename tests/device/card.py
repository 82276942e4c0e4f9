"""Building the plug-in device, and reading and setting it. `python -m tests.device.card` prints the folder to load."""

import ctypes
import functools
import hashlib
import importlib.metadata
import importlib.util
import subprocess
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

DEVICE = "npu"
SOURCE = Path(__file__).with_name("plugin")
BUILDS = Path(__file__).resolve().parents[2] / "build" / "plugin"


class State(ctypes.Structure):
    """That of plugin/device.h."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in (
            *("capacity_bytes", "used_bytes", "num_cards", "capability", "stall_ms", "has_no_code", "calls_to_oom"),
            *("num_calls", "num_uploads", "num_downloads", "num_copies", "num_waits", "has_queued_work"),
        )
    ]


@functools.cache
def build():
    """The library, in a folder of its own for each version of its source and of Paddle."""
    paddle = Path(importlib.util.find_spec("paddle").origin).parent
    digest = hashlib.sha256(f"{paddle} {importlib.metadata.version('paddlepaddle')}".encode())
    for path in sorted(SOURCE.iterdir()):
        digest.update(path.read_bytes())
    library = BUILDS / digest.hexdigest()[:16] / "libplugin.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(BUILDS / "lock"):
        if not library.exists():
            compiler = ["g++", "-std=c++17", "-O1", "-shared", "-fPIC", "-isystem", paddle / "include"]
            linked = [f"-L{paddle / 'libs'}", f"-Wl,-rpath,{paddle / 'libs'}", "-lphi_core", "-lcommon", "-lrt"]
            unfinished = BUILDS / "unfinished"
            subprocess.run([*compiler, *sorted(SOURCE.glob("*.cc")), "-o", unfinished, *linked], check=True)
            unfinished.rename(library)
    return library


def environment():
    """What a process needs before it imports Paddle. A kernel that the card lacks must fail, not run on the CPU."""
    return {"CUSTOM_DEVICE_ROOT": str(build().parent), "FLAGS_enable_api_kernel_fallback": "0"}


@functools.cache
def _library():
    library = ctypes.CDLL(str(build()))
    library.plugin_take_calls.restype = ctypes.c_char_p
    return library


def state():
    return State.in_dll(_library(), "plugin_state")


@contextmanager
def changed(**values):
    before = {name: getattr(state(), name) for name in values}
    try:
        for name, value in values.items():
            setattr(state(), name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(state(), name, value)


def take_calls():
    """By kernel and type, since this was last called."""
    rows = map(str.split, _library().plugin_take_calls().decode().splitlines())
    return Counter({(name, dtype): int(count) for name, dtype, count in rows})


@dataclass
class Counts:
    kernels: Counter = field(default_factory=Counter)
    copies: int = 0
    uploads: int = 0
    downloads: int = 0
    waits: int = 0

    @property
    def calls(self):
        """A copy on the card is a launch too."""
        return self.kernels.total() + self.copies


@contextmanager
def counted():
    """Gives counts that are filled in when the block ends."""
    counts = Counts()
    take_calls()
    with changed(num_copies=0, num_uploads=0, num_downloads=0, num_waits=0):
        yield counts
        counts.kernels = take_calls()
        for name in ("copies", "uploads", "downloads", "waits"):
            setattr(counts, name, getattr(state(), f"num_{name}"))


if __name__ == "__main__":
    print(build().parent)
