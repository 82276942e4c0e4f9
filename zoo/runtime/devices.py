"""Importing Paddle quietly and choosing the device. Call `start` before importing anything that needs Paddle."""

import importlib
import importlib.util
import logging
import os
import platform
import shutil
import sys
import warnings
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


@dataclass(frozen=True)
class Device:
    name: str  # as Paddle spells it: cpu, gpu:0
    label: str  # for people, with the reason if a GPU was wanted

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"


def require_paddle() -> None:
    if importlib.util.find_spec("paddle") is None:
        raise SetupError(
            "PaddlePaddle is not installed: run `pip install paddlepaddle`, "
            "or `pip install paddlepaddle-gpu` for an NVIDIA card."
        )


def start(device: str, config: CpuConfig, card: int | None = None) -> Device:
    """`card` is the one that a launcher gave this rank."""
    require_paddle()
    threads = cpu.num_threads(config)
    if config.tune:
        cpu.choose_fast_mkl_path()
    import_paddle()
    import paddle

    from zoo.runtime import compat

    obstacle = None if device == "cpu" else _gpu_obstacle(first_card(device) if card is None else card)
    if device != "cpu" and obstacle is None:
        return Device(paddle.get_device(), f"{paddle.get_device()}, {paddle.device.cuda.get_device_name()}")
    if device.startswith("gpu"):
        raise SetupError(f"device={device}, but {obstacle}; or set device=cpu.")
    paddle.set_device("cpu")
    compat.set_num_threads(threads)
    if config.tune:
        cpu.keep_freed_memory(True)
    label = f"CPU, {threads} thread{'s' if threads > 1 else ''}"
    return Device("cpu", f"{label} (no GPU: {obstacle})" if obstacle else label)


def first_card(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def import_paddle() -> None:
    warnings.filterwarnings("ignore", "When training, we now always track")  # said by every stock BatchNorm
    if "paddle" in sys.modules:
        return
    cpu.requested_threads()
    saved = os.environ.pop("OMP_NUM_THREADS", None)  # Paddle scolds about it, or sets it for all children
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


def _gpu_obstacle(index: int) -> str | None:
    """Why the GPU cannot be used; or None, having selected it and run a convolution on it."""
    import paddle

    from zoo.runtime import compat

    if not paddle.is_compiled_with_cuda():
        if shutil.which("nvidia-smi"):
            return "this Paddle is the CPU build; to use the NVIDIA card, replace it with paddlepaddle-gpu"
        return "this Paddle is the CPU build, and no NVIDIA driver was found"
    try:
        if index >= (count := paddle.device.cuda.device_count()):
            if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
                return f"Paddle sees {count} cards with CUDA_VISIBLE_DEVICES={visible!r}"
            return f"Paddle sees {count} cards; check the driver with nvidia-smi"
        paddle.set_device(f"gpu:{index}")
        paddle.nn.functional.conv2d(paddle.ones([1, 1, 3, 3]), paddle.ones([1, 1, 3, 3])).item()
    except (OSError, RuntimeError, ValueError, SystemError, MemoryError) as error:
        summary = compat.error_summary(error)
        return f"a test on the card failed ({summary}); check the CUDA and cuDNN versions"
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
