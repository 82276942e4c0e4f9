"""The two libraries of CPU routines that come inside Paddle's wheel."""

import ctypes
import functools
from pathlib import Path

import paddle

ONEDNN = "libdnnl.so.3"  # its interface is stable within a major version
MKL = "libmklml_intel.so"


@functools.cache
def load(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(_folder() / name))


@functools.cache
def openmp_runtimes() -> list[ctypes.CDLL]:
    """Those that oneDNN may be bound to: Paddle's, and one that another package, such as PyTorch, has made global."""
    scopes = (ctypes.CDLL(paddle.base.libpaddle.__file__), ctypes.CDLL(None))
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
