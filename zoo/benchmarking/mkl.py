"""MKL's Intel kernels for PyTorch on AMD's processors, which our side gets through MKL_DEBUG_CPU_TYPE."""

import os
import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from readers.compiling import BuildError
from readers.native import library_path
from zoo.benchmarking import processes
from zoo.benchmarking.processes import Side
from zoo.native import INTEL_MKL
from zoo.runtime.cpu import is_amd

_PROBE = "zoo.twins.products:TorchProducts"
_NUM_TURNS = 5
_gains: dict[tuple[str | None, int, bool], float] = {}  # kept, so that a suite has one trial


@dataclass(frozen=True)
class Kernels:
    environment: Mapping[str, str] = field(default_factory=dict)
    setting: str | None = None  # for the result
    warning: str | None = None


def fastest_kernels(side: Side) -> Kernels:
    """PyTorch's MKL ignores that variable, so a preloaded library tells it that the processor is Intel's."""
    workload = side.workload
    if workload.device != "cpu" or workload.case.mode == "reader" or not is_amd():
        return Kernels()
    try:
        library = str(library_path(INTEL_MKL))
    except BuildError as error:
        return _unavailable(f"the library that selects them is missing: {error}")
    if " " in library or ":" in library:
        return _unavailable(f"LD_PRELOAD cannot name {library}; install paddle-zoo under a path without spaces")
    preload = {"LD_PRELOAD": f"{library} {os.environ.get('LD_PRELOAD', '')}".strip()}
    key = (side.python, workload.threads, workload.is_training)
    if key not in _gains:
        _gains[key] = _measure_gain(side, preload)
    gain = _gains[key]
    if gain < 1:
        return Kernels(setting=f"MKL's default kernels (Intel's ran matrix products at {gain:.2f}x)")
    return Kernels(preload, f"MKL's Intel kernels (matrix products at {gain:.2f}x the default ones)")


def _unavailable(cause: str) -> Kernels:
    warning = f"The ratio may be too high: PyTorch ran without MKL's Intel kernels, because {cause}."
    return Kernels(setting="MKL's default kernels", warning=warning)


def _measure_gain(side: Side, preload: Mapping[str, str]) -> float:
    """MKL chooses its kernels once, so each choice has a process."""
    plain = replace(side, runner=_PROBE)
    preloaded = replace(plain, environment={**plain.environment, **preload})
    with ExitStack() as stack:
        groups = [stack.enter_context(processes.started(one)) for one in (plain, preloaded)]
        for group in groups:
            group.answer()
        ratios = []
        for _ in range(_NUM_TURNS):
            rates = []
            for group in groups:
                processes.suspend_others(group, groups)
                rates.append(group.call("product_rate"))
            ratios.append(rates[1] / rates[0])
    return float(statistics.median(ratios))
