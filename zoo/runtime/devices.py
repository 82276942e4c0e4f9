"""Importing Paddle quietly and choosing the device. Call `start` before importing anything that needs Paddle."""

import importlib
import importlib.util
import logging
import os
import platform
import shutil
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil

from readers.pool import usable_cores
from zoo.errors import SetupError
from zoo.experiment import CpuConfig
from zoo.runtime import cpu
from zoo.runtime.signals import signals_held_for_paddle
from zoo.version import __version__

_DEVICE_ERRORS = (OSError, RuntimeError, ValueError, SystemError, MemoryError)


@dataclass(frozen=True)
class Device:
    name: str  # as Paddle spells it: cpu, gpu:0, npu:1
    label: str  # for people, with the reason if a GPU was wanted

    @property
    def is_gpu(self) -> bool:
        """True for any accelerator."""
        return self.name != "cpu"


def require_paddle() -> None:
    if importlib.util.find_spec("paddle") is None:
        raise SetupError(
            "PaddlePaddle is not installed: run `pip install paddlepaddle`, "
            "or `pip install paddlepaddle-gpu` for an NVIDIA GPU."
        )


def start(device: str, config: CpuConfig, index: int | None = None) -> Device:
    """`index` is that of the device that a launcher gave this process."""
    require_paddle()
    threads = cpu.num_threads(config)
    if config.tune:
        cpu.choose_fast_mkl_path()
    import_paddle()
    import paddle

    from zoo.runtime import accelerator, compat

    kind = kind_of(device)
    obstacle = None if kind == "cpu" else _obstacle(kind, first_device(device) if index is None else index)
    if kind != "cpu" and obstacle is None:
        remark = "" if kind == "gpu" else " (untested on this kind of device)"
        return Device(paddle.get_device(), f"{paddle.get_device()}, {accelerator.properties().name}{remark}")
    paddle.set_device("cpu")
    if device not in ("auto", "cpu"):
        raise SetupError(f"device={device}, but {obstacle}. To use the CPU, set device=cpu.")
    compat.set_num_threads(threads)
    if config.tune:
        cpu.keep_freed_memory(True)
    label = f"CPU, {threads} thread{'s' if threads > 1 else ''}"
    return Device("cpu", f"{label} (no GPU: {obstacle})" if obstacle else label)


def kind_of(device: str) -> str:
    """`auto` looks only for a GPU. Another kind of device must be named."""
    return "gpu" if device == "auto" else device.partition(":")[0]


def num_devices(device: str) -> int:
    """The number of devices of the kind that `device` names. Imports Paddle, but starts no device."""
    import_paddle()
    from zoo.runtime import accelerator

    return accelerator.count(kind_of(device))


def first_device(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def import_paddle() -> None:
    # Said by every stock BatchNorm, and by Paddle 3.2 of calls that differ from PyTorch's. Threads would reorder two.
    warnings.filterwarnings("ignore", r"When training, we now always track|\s*Non compatible API")
    if "paddle" in sys.modules:
        return
    cpu.requested_threads()
    saved = os.environ.pop("OMP_NUM_THREADS", None)  # Paddle warns about it, or sets it for all children
    os.environ.setdefault("GLOG_minloglevel", "2")  # its C++ side reports errors, and no chatter
    root = logging.getLogger()
    level = root.level
    handlers = root.handlers[:]
    try:
        with signals_held_for_paddle(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            importlib.import_module("paddle")
    finally:
        root.setLevel(level)  # Paddle turns on every library's INFO messages
        root.handlers[:] = handlers
        os.environ.pop("OMP_NUM_THREADS", None)
        if saved is not None:
            os.environ["OMP_NUM_THREADS"] = saved


def _obstacle(kind: str, index: int) -> str | None:
    """Why the device cannot be used; or None, having selected it and checked what it computes."""
    import paddle

    from zoo.runtime import accelerator, compat

    if kind not in accelerator.kinds():
        return _missing_build(kind, accelerator.kinds())
    try:
        if index >= (count := accelerator.count(kind)):
            return _missing_device(kind, count)
        paddle.set_device(f"{kind}:{index}")
        capability = accelerator.properties().capability
    except _DEVICE_ERRORS as error:
        return f"the device did not start ({compat.error_summary(error)}); check its driver"
    if (failure := _failed_test()) is None:
        return None
    remedy = f"check the {'CUDA and cuDNN versions' if kind == 'gpu' else 'versions of its driver and plug-in'}"
    return _missing_code(capability, accelerator.compiled_architectures()) or f"{failure}; {remedy}"


def _missing_device(kind: str, count: int) -> str:
    found = f"Paddle sees {count} {'GPU' if kind == 'gpu' else f'{kind} device'}{'' if count == 1 else 's'}"
    if kind == "gpu" and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"{found} with CUDA_VISIBLE_DEVICES={visible!r}"
    if count:
        return f"{found}; the highest index is {kind}:{count - 1}"
    return f"{found}; check the driver{' with nvidia-smi' if kind == 'gpu' else ''}"


def _missing_build(kind: str, kinds: Sequence[str]) -> str:
    if kind != "gpu":
        return f"this Paddle supports only {', '.join(['cpu', *kinds])}; install its build or plug-in for {kind}"
    if kinds:
        return f"this Paddle is not built for CUDA; set device={kinds[0]} to use that device"
    if shutil.which("nvidia-smi"):
        return "this Paddle is the CPU build; to use the NVIDIA GPU, replace it with paddlepaddle-gpu"
    return "this Paddle is the CPU build, and no NVIDIA driver was found"


def _missing_code(capability: tuple[int, int] | None, compiled: Sequence[int]) -> str | None:
    """Code runs on devices of the same major version, and the same minor version or a later one."""
    if capability is None or not compiled:
        return None
    major, minor = capability
    if any(10 * major <= one <= 10 * major + minor for one in compiled):
        return None
    build = "a newer CUDA" if 10 * major > max(compiled) else "this GPU"
    return (
        f"this Paddle has code only for compute capability {', '.join(f'{one / 10:.1f}' for one in compiled)}, and "
        f"the GPU has {major}.{minor}; install a build for {build} from Paddle's install page"
    )


def _failed_test() -> str | None:
    """A kernel that has no code for the device may fail without an error. cuDNN brings its own, so it can work then."""
    import paddle

    from zoo.runtime import compat

    values = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    try:
        x = paddle.to_tensor(values)
        results = {
            "an element-wise kernel": ((x * x).numpy(), values * values),
            "a convolution": (paddle.nn.functional.conv2d(x, x).numpy(), np.sum(values * values, keepdims=True)),
        }
    except _DEVICE_ERRORS as error:
        return f"a test on the device failed ({compat.error_summary(error)})"
    for name, (found, expected) in results.items():
        if found.shape != expected.shape or not np.allclose(found, expected, rtol=1e-3):
            return f"{name} gave a wrong result on the device"
    return None


def environment(device: Device, with_paddle: bool = True) -> dict[str, Any]:
    """Versions and hardware, as stored with every result."""
    return {
        "versions": {
            "paddle_zoo": __version__,
            **({"paddle": importlib.import_module("paddle").__version__} if with_paddle else {}),
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
        "hardware": {
            "device": device.label,
            "processor": cpu.processor_name(),
            "cores": usable_cores(),
            "memory_bytes": psutil.virtual_memory().total,
            "system": f"{platform.system()} {platform.machine()}",
        },
    }
