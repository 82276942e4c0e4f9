"""Timings as a result: plain JSON values, with all that a reader needs to judge and repeat them."""

import datetime
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import zoo
from readers.pool import usable_cores
from zoo.benchmarking import intervals
from zoo.benchmarking.case import Case
from zoo.benchmarking.method import Timing
from zoo.benchmarking.runner import Workload
from zoo.runtime import cpu, devices

Result = dict[str, Any]
FORMAT = 1
_NOISY_SPREAD = 0.10
_NOISY_LOAD = 0.05  # of all cores
_FEWEST_SAMPLES = 6
_FROM_FACTS = (
    "batch_size",
    "shapes",
    "parameters",
    "fast_paths",
    "threads",
    "workers",
    "passes_s",
    "peak_tensor_bytes",
    "peak_resident_bytes",
)


def heading(case: Case) -> Result:
    return {
        "format": FORMAT,
        "name": case.label,
        "mode": case.mode,
        "case": case.model_dump(mode="json", exclude_defaults=True),
        "command": case.command(),
        "date": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
    }


def figures(timing: Timing) -> Result:
    """Of one side."""
    samples, mode = timing.samples, timing.side.workload.case.mode
    found: Result = {
        "ips": intervals.summarise(timing.rates),
        "step_s": float(np.median([sample.seconds / sample.steps for sample in samples])),
        **{key: timing.facts[key] for key in _FROM_FACTS if key in timing.facts},
        "samples": [
            [{key: value for key, value in vars(sample).items() if key != "step_s"} for sample in one]
            for one in timing.rounds
        ],
    }
    if mode == "e2e":
        found["waiting_share"] = sum(one.waiting_s for one in samples) / sum(one.seconds for one in samples)
    if mode == "infer":
        latencies = [seconds for sample in samples for seconds in sample.step_s]
        percentiles = {f"p{rank}": float(np.percentile(latencies, rank)) for rank in (50, 90, 99)}
        found["latency_s"] = {**percentiles, "calls": len(latencies)}
    if timing.product_rate:
        found["matmul_flops_per_second"] = timing.product_rate
    if timing.variant is not None:
        found |= {"variant": timing.variant, "variants_ips": timing.trials}
    return found


def compared(timings: Sequence[Timing]) -> Result:
    """Our figures, and those of the rival if there is one."""
    ours, *rivals = timings
    found = figures(ours)
    for rival in rivals:
        settings = {"settings": rival.facts["settings"]} if "settings" in rival.facts else {}
        found["rival"] = {"name": rival.side.name, **figures(rival), **settings}
        found["ratio"] = intervals.ratio(ours.rates, rival.rates)
    return found


def result(workload: Workload, timings: Sequence[Timing], together: bool, flops_per_unit: float | None) -> Result:
    case, ours = workload.case, timings[0]
    found = {
        **heading(case),
        "status": "ok",
        "unit": f"{workload.task.unit if workload.task else 'calls'}/s",
        "device": workload.device.partition(":")[0],
        "precision": workload.precision,
        "to_static": case.to_static,
        "ranks": ours.side.num_ranks,
        **compared(timings),
        "method": {
            **case.model_dump(include={"rounds", "samples", "seconds", "warmup"}),
            "confidence": intervals.CONFIDENCE if len(ours.samples) >= _FEWEST_SAMPLES else None,
            "turns": "by sample" if together else "by process",
        },
        "environment": _environment(timings),
        "warnings": list(warnings(timings)),
    }
    if "batch_size" in found and workload.task is not None:
        found["micro_batch_size"] = min(workload.micro_batch_size, found["batch_size"])
    if flops_per_unit:
        peak = max(timing.product_rate for timing in timings) * ours.side.num_ranks
        achieved = flops_per_unit * found["ips"]["median"]
        found["flops"] = {
            "per_step": flops_per_unit * found["batch_size"] * ours.side.num_ranks,
            "per_second": achieved,
            "matmul_per_second": peak,
            "utilisation": achieved / peak,
        }
    return found


def warnings(timings: Sequence[Timing]) -> Iterator[str]:
    ours = timings[0]
    load = sum(timing.foreign_s for timing in timings) / sum(timing.wall_s for timing in timings)
    if load > _NOISY_LOAD * (psutil.cpu_count() or 1):
        yield f"The machine is noisy: other programs kept {load:.1f} cores busy. Repeat this when it is idle."
    if len(ours.samples) < _FEWEST_SAMPLES:
        yield f"Under {_FEWEST_SAMPLES} samples give only their range, not a 95% interval; raise --samples or --rounds."
    for timing in timings:
        name, facts = timing.side.name, timing.facts
        if (spread := intervals.spread(intervals.summarise(timing.rates))) > _NOISY_SPREAD:
            yield f"The timing of {name} is noisy, within {spread:.0%}; use an idle machine, or raise --rounds."
        if skipped := sum(sample.skipped for sample in timing.samples):
            yield f"{skipped} timed steps of {name} made no update, so they did less work than a sound step."
        if abs(facts.get("parameters", 1) / (ours.facts.get("parameters") or 1) - 1) > 0.01:
            yield f"The twin trains {facts['parameters']:,} parameters and we {ours.facts['parameters']:,}; check it."


def _environment(timings: Sequence[Timing]) -> Result:
    found = timings[0].facts.get("environment") or devices.environment(devices.Device("cpu", "CPU"), with_paddle=False)
    versions = {name: version for timing in timings for name, version in timing.facts.get("versions", {}).items()}
    return {**found, "versions": found["versions"] | versions, "commit": _commit()}


def thread_warning(workload: Workload) -> list[str]:
    is_limited = workload.config.cpu.threads == "auto" and (cpu.requested_threads() or usable_cores()) < usable_cores()
    if not is_limited or workload.device != "cpu" or workload.case.mode in ("reader", "scaling"):
        return []
    return [f"OMP_NUM_THREADS allows {workload.threads} of {usable_cores()} cores; unset it, or set cpu.threads."]


def _commit() -> str | None:
    """Of the clone that this code runs from. A wheel has none, and is known by its version."""
    root = Path(zoo.__file__).parents[1]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
