"""Trying the native libraries in a process of their own, since a broken one may crash rather than raise."""

import importlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from readers.processes import describe_exit, python_command

# Those with compiled parts, by module, with the name that pip knows.
LIBRARIES = {
    "numpy": "numpy",
    "PIL.Image": "pillow",
    "cv2": "opencv-python-headless",
    "pydantic": "pydantic",
    "pandas": "pandas",
    "pycocotools.mask": "pycocotools",
    "safetensors": "safetensors",
    "sentencepiece": "sentencepiece",
    "simplejpeg": "simplejpeg",
    "visualdl": "visualdl",
}
TIMEOUT_S = 180


class TrialOutcome(NamedTuple):
    found: Any = None
    failure: str | None = None


def _start() -> dict[str, Any]:
    from zoo.experiment import CpuConfig
    from zoo.runtime import cpu, devices

    asked = cpu.requested_threads()
    device = devices.start("auto", CpuConfig())
    import paddle

    return {
        "version": paddle.__version__,
        "cuda": paddle.version.cuda() if paddle.is_compiled_with_cuda() else None,
        "is_gpu": device.is_gpu,
        "device": device.label,
        "processor": cpu.processor_name(),
        "asked_threads": asked,
        "threads": cpu.num_threads(CpuConfig()),
        "mkl_path": os.environ.get("MKL_DEBUG_CPU_TYPE"),
    }


def _step() -> None:
    import paddle

    layer = paddle.nn.Conv2D(1, 1, 3)
    layer(paddle.ones([2, 1, 3, 3])).sum().backward()
    gradient = None if layer.weight.grad is None else layer.weight.grad.sum().item()
    if gradient != 18:
        raise ArithmeticError(f"a convolution's gradient is {gradient}, not 18")


def _kernels() -> str | None:
    from zoo import kernels

    return kernels.obstacle()


def _import(module: str) -> None:
    importlib.import_module(module)


def _trials() -> dict[str, Callable[[], Any]]:
    """Paddle comes first, as the CPU levers must be set before it loads."""
    return {"start": _start, "step": _step, "kernels": _kernels} | {name: partial(_import, name) for name in LIBRARIES}


def main(log: str) -> None:
    """Skips what the log has already, and what depends on a Paddle that failed."""
    for name, trial in _trials().items():
        done = _read(Path(log))
        if name in done:
            continue
        try:
            is_moot = name in ("step", "kernels") and done["start"].failure
            outcome = TrialOutcome(failure="not tried") if is_moot else TrialOutcome(trial())
        except Exception as error:
            outcome = TrialOutcome(failure=" ".join(f"{type(error).__name__}: {error}".split())[:400])
        _append(Path(log), name, outcome)


def _append(log: Path, name: str, outcome: TrialOutcome) -> None:
    with log.open("a", encoding="utf-8") as file:
        file.write(json.dumps([name, *outcome]) + "\n")


def _read(log: Path) -> dict[str, TrialOutcome]:
    lines = map(json.loads, log.read_text(encoding="utf-8").splitlines())
    return {name: TrialOutcome(*outcome) for name, *outcome in lines}


def run_trials() -> dict[str, TrialOutcome]:
    """After a crash, a new process carries on with the next trial."""
    with tempfile.TemporaryDirectory(prefix="paddle-zoo-") as folder:
        log = Path(folder) / "trials.jsonl"
        fate = None
        log.touch()
        while left := [name for name in _trials() if name not in _read(log)]:
            if fate is not None:
                _append(log, left[0], TrialOutcome(failure=fate))
            fate = _run_child(log)
        return _read(log)


def _run_child(log: Path) -> str:
    """Returns how it ended."""
    command = python_command("zoo.doctor.trial", str(log))
    try:
        status = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S).returncode
    except subprocess.TimeoutExpired:
        return f"it hung for {TIMEOUT_S} s"
    return f"it {describe_exit(status)}"
