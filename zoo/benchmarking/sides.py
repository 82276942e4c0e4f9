"""Who runs: our runner for a mode and its baseline's, on the same cores."""

import importlib.util
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from readers.extras import BENCH
from zoo.benchmarking import interpreter
from zoo.benchmarking.case import ExportKind
from zoo.benchmarking.processes import Side
from zoo.benchmarking.runner import Workload
from zoo.config import override
from zoo.errors import ConfigError, SetupError
from zoo.exporting.to_onnx import INT8_TOOLS, ONNX_TOOLS
from zoo.families import TWINS
from zoo.runtime import cpu

_HERE = "zoo.benchmarking"
_RUNNERS = {  # ours, and PyTorch's
    "train": (f"{_HERE}.steps:Training", "zoo.twins.runners:TorchTraining"),
    "e2e": (f"{_HERE}.steps:EndToEnd", "zoo.twins.runners:TorchEndToEnd"),
    "infer": (f"{_HERE}.steps:Inference", "zoo.twins.runners:TorchInference"),
    "reader": (f"{_HERE}.runner:ReaderRunner", "zoo.twins.runners:TorchReading"),
    "op": (f"{_HERE}.operators:PaddleOperator", "zoo.twins.operators:TorchOperator"),
}
_EXPORTS_NEED = {"paddle": (), "onnx": ONNX_TOOLS, "int8": INT8_TOOLS}
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_UNTUNED = {"MKL_DEBUG_CPU_TYPE": None}  # set by any earlier call of ours in this process


def with_settings(workload: Workload, settings: dict[str, Any]) -> Workload:
    if workload.task is None:
        values = workload.config.model_dump()
        for key, value in settings.items():
            section, _, leaf = key.partition(".")
            values[section][leaf] = value
        return replace(workload, config=type(workload.config).model_validate(values))
    config = override(workload.config, settings)
    return replace(workload, config=config, task=workload.task.with_config(config))


def _threads(count: int) -> dict[str, str | None]:
    return {**dict.fromkeys(_THREAD_VARIABLES), "OMP_NUM_THREADS": str(count)}


def ours(workload: Workload, num_ranks: int = 1, runner: str | None = None) -> Side:
    mode = workload.case.mode
    name = f"{_HERE}.{runner}" if runner else _RUNNERS.get(mode, _RUNNERS["train"])[0]
    environment = _threads(workload.threads) | ({} if workload.config.cpu.tune else _UNTUNED)
    pinned = with_settings(workload, {"cpu.threads": workload.threads})
    return Side("zoo", name, pinned, mode != "reader", environment, num_ranks)


def stock(workload: Workload, num_ranks: int = 1) -> Side:
    untuned = with_settings(workload, {"cpu.tune": False, "gpu.tune": False})
    side = ours(replace(untuned, threads=cpu.num_threads(untuned.config.cpu)), num_ranks)
    # Untuned, only Paddle keeps to one thread: NumPy still takes what the user's environment gives it.
    inherited = {name: os.environ.get(name) for name in _THREAD_VARIABLES}
    return replace(side, name="stock", environment={**inherited, **_UNTUNED})


def torch(workload: Workload) -> Side:
    runner = _RUNNERS.get(workload.case.mode, _RUNNERS["train"])[1]
    environment = _threads(workload.threads) | _UNTUNED
    return Side("torch", runner, workload, False, environment, python=workload.case.torch_python)


def export(workload: Workload, kind: ExportKind, folder: Path) -> Side:
    side = ours(replace(workload, export_folder=folder), runner="exports:ExportInference")
    return replace(side, name=f"{kind} export")


def export_obstacle(workload: Workload, kind: ExportKind) -> str | None:
    """What is known without starting a process."""
    assert workload.task is not None
    graphs = workload.task.architecture.graphs().values()
    if kind == "int8" and not any(graph.int8 for graph in graphs):
        return "this model has no INT8 export"
    for graph in graphs:
        if graph.onnx_obstacle and kind != "paddle":
            return graph.onnx_obstacle
    if workload.device != "cpu":
        return "exports are timed only on a CPU"
    if missing := [name for name in _EXPORTS_NEED[kind] if importlib.util.find_spec(name) is None]:
        return f"it needs {', '.join(missing)}, from the extra `onnx`"
    return None


def with_rival(workload: Workload, num_ranks: int = 1) -> list[Side]:
    sides = [ours(workload, num_ranks)]
    if workload.case.versus is not None:
        sides.append(torch(workload) if workload.case.versus == "torch" else stock(workload, num_ranks))
    return sides


def check_torch(workload: Workload) -> None:
    """Rejects a missing PyTorch or reference implementation before anything is timed."""
    needed = ("torch",) if workload.task is None else tuple(BENCH.requirements)
    if workload.case.torch_python:
        interpreter.check(workload.case.torch_python, needed)
    else:
        BENCH.require("Without --torch-python, a benchmark against PyTorch", *needed, error=SetupError)
    task = workload.config.task
    name = workload.config.architecture_name
    if workload.task is not None and not workload.case.twin and (task, name) not in TWINS:
        subject = f"task: {task}" if name is None else f"task: {task} with model.name={name}"
        raise ConfigError(
            f"{subject} has no PyTorch reference implementation; "
            "name yours with --twin package.module:Class, or use --versus stock."
        )
