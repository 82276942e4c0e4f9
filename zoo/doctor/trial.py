"""Trying the native libraries in a process of their own, since a broken one may crash rather than raise."""

import importlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
    "hotcoco": "hotcoco",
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


def _start(wanted: str) -> dict[str, Any]:
    from zoo.errors import ConfigError
    from zoo.experiment import DEVICE_NAMES, CpuConfig, is_device
    from zoo.runtime import cpu, devices

    if not is_device(wanted):
        raise ConfigError(f"--device is {wanted!r}; expected {DEVICE_NAMES}.")
    asked = cpu.requested_threads()
    device = devices.start(wanted, CpuConfig())
    import paddle

    return {
        "version": paddle.__version__,
        "cuda": paddle.version.cuda() if paddle.is_compiled_with_cuda() else None,
        "is_gpu": device.is_gpu,
        "device": device.label,
        "name": device.name,
        "num_devices": devices.num_devices(device.name),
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


def _trials(device: str) -> dict[str, Callable[[], Any]]:
    """Paddle comes first, as the CPU tuning must be applied before it loads."""
    ours: dict[str, Callable[[], Any]] = {"start": partial(_start, device), "step": _step, "kernels": _kernels}
    return ours | {name: partial(_import, name) for name in LIBRARIES}


def main(log: str, device: str) -> None:
    """Skips what the log has already, and what depends on a Paddle that failed."""
    for name, trial in _trials(device).items():
        done = _read(Path(log))
        if name in done:
            continue
        if name in ("step", "kernels") and done["start"].failure:
            _append(Path(log), name, TrialOutcome(failure="not tried"))
        else:
            record(Path(log), name, trial)


def record(log: Path, name: str, trial: Callable[[], Any]) -> None:
    """In the child: run the trial, and note what it found or raised."""
    try:
        outcome = TrialOutcome(trial())
    except Exception as error:
        outcome = TrialOutcome(failure=" ".join(f"{type(error).__name__}: {error}".split())[:400])
    _append(log, name, outcome)


def _append(log: Path, name: str, outcome: TrialOutcome) -> None:
    with log.open("a", encoding="utf-8") as file:
        file.write(json.dumps([name, *outcome]) + "\n")


def _read(log: Path) -> dict[str, TrialOutcome]:
    lines = map(json.loads, log.read_text(encoding="utf-8").splitlines())
    return {name: TrialOutcome(*outcome) for name, *outcome in lines}


@contextmanager
def _new_log() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="paddle-zoo-") as folder:
        log = Path(folder) / "trials.jsonl"
        log.touch()
        yield log


def run_trials(device: str = "auto") -> dict[str, TrialOutcome]:
    """After a crash, a new process carries on with the next trial."""
    with _new_log() as log:
        fate = None
        while left := [name for name in _trials(device) if name not in _read(log)]:
            if fate is not None:
                _append(log, left[0], TrialOutcome(failure=fate))
            fate = _run_child("zoo.doctor.trial", [str(log), device], TIMEOUT_S)
        return _read(log)


def run_alone(module: str, name: str, arguments: Sequence[str], timeout_s: float) -> TrialOutcome:
    """The module's `main` takes the log, the name and the arguments, and calls `record`."""
    with _new_log() as log:
        fate = _run_child(module, [str(log), name, *arguments], timeout_s)
        return _read(log).get(name, TrialOutcome(failure=fate))


def _run_child(module: str, arguments: Sequence[str], timeout_s: float) -> str:
    """Returns how it ended."""
    command = python_command(module, *arguments)
    try:
        status = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s).returncode
    except subprocess.TimeoutExpired:
        return f"it hung for {timeout_s} s"
    return f"it {describe_exit(status)}"
