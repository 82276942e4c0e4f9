"""From timings to a result, with warnings of what makes it doubtful."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import psutil

from readers.pool import usable_cores
from zoo.benchmarking import intervals
from zoo.benchmarking.intervals import FEWEST_SAMPLES
from zoo.benchmarking.method import Timing
from zoo.benchmarking.results import (
    ExportTime,
    Figures,
    Flops,
    Heading,
    Latency,
    Machine,
    Measurement,
    Rival,
    TimedSample,
    TimingMethod,
)
from zoo.benchmarking.runner import Workload
from zoo.runtime import cpu

_NOISY_SPREAD = 0.10
_NOISY_LOAD = 0.05  # of all cores


def figures(timing: Timing) -> Figures:
    samples = timing.samples
    mode = timing.side.workload.case.mode
    found = Figures(
        ips=intervals.summarise(timing.rates),
        step_s=float(np.median([sample.seconds / sample.steps for sample in samples])),
        samples=[[TimedSample(**vars(sample)) for sample in one] for one in timing.rounds],
        matmul_flops_per_second=timing.product_rate,
        variant=timing.variant,
        variants_ips=timing.trials if timing.variant else None,
        **timing.facts,
    )
    if mode == "e2e":
        found.waiting_share = sum(one.waiting_s for one in samples) / sum(one.seconds for one in samples)
    if mode == "infer":
        latencies = [seconds for sample in samples for seconds in sample.step_s]
        p50, p90, p99 = np.percentile(latencies, (50, 90, 99))
        found.latency_s = Latency(p50=p50, p90=p90, p99=p99, calls=len(latencies))
    return found


def result(workload: Workload, timings: Sequence[Timing], together: bool, flops_per_unit: float | None) -> Measurement:
    """The first timing is ours. Any others are the baseline's, and those of exports."""
    ours, *rivals = (timing for timing in timings if timing.side.workload.export_folder is None)
    case = workload.case
    found = Measurement(
        **dict(Heading.of(case)),
        **dict(figures(ours)),
        status="ok",
        unit=workload.unit,
        device=workload.device.partition(":")[0],
        precision=workload.precision,
        to_static=workload.train_config.to_static,
        ranks=ours.side.num_ranks,
        method=TimingMethod(
            **case.model_dump(include={"rounds", "samples", "seconds", "warmup"}),
            confidence=intervals.CONFIDENCE if len(ours.samples) >= FEWEST_SAMPLES else None,
            turns="by sample" if together else "by process",
        ),
        environment=_machine(timings),
        warnings=list(warnings(timings)),
    )
    for rival in rivals:
        settings = rival.facts.get("settings")
        versions = rival.facts["environment"]["versions"] | rival.facts.get("versions", {})
        found.rival = Rival(name=rival.side.name, settings=settings, versions=versions, **dict(figures(rival)))
        found.rival.variants_tried = list(rival.tried)
        found.rival.variants_untried = [variant for variant in rival.offered if variant not in rival.tried]
        found.rival.variants_failed = rival.failures
        found.ratio = intervals.ratio(ours.rates, rival.rates)
    for timing in timings:
        if folder := timing.side.workload.export_folder:
            found.exports[folder.name] = export_time(timing, (rivals or [ours])[0])
    if found.batch_size and workload.task is not None:
        found.micro_batch_size = min(workload.micro_batch_size, found.batch_size)
    if flops_per_unit:
        peak = max(timing.product_rate for timing in timings) * found.ranks
        achieved = flops_per_unit * found.ips.median
        per_step = flops_per_unit * found.batch_size * found.ranks
        found.flops = Flops(per_step=per_step, per_second=achieved, matmul_per_second=peak, utilisation=achieved / peak)
    return found


def export_time(timing: Timing, baseline: Timing) -> ExportTime:
    return ExportTime(
        figures=figures(timing),
        ratio=intervals.ratio(timing.rates, baseline.rates),
        version=timing.facts.get("versions", {}).get("onnxruntime"),
        engines=timing.facts.get("settings", []),
    )


def warnings(timings: Sequence[Timing]) -> Iterator[str]:
    ours = timings[0]
    load = sum(timing.foreign_s for timing in timings) / sum(timing.wall_s for timing in timings)
    if load > _NOISY_LOAD * (psutil.cpu_count() or 1):
        yield f"The machine is noisy: other programs kept {load:.1f} cores busy. Repeat this when it is idle."
    if len(ours.samples) < FEWEST_SAMPLES:
        yield f"With under {FEWEST_SAMPLES} samples, the interval is only their range; raise --samples or --rounds."
    for timing in timings:
        name = timing.side.name
        facts = timing.facts
        if (spread := intervals.summarise(timing.rates).spread) > _NOISY_SPREAD:
            yield f"The timing of {name} is noisy (+/-{spread:.0%}); use an idle machine, or raise --rounds."
        for variant, cause in timing.failures.items():
            yield f"PyTorch's variant {variant} did not compile and was skipped ({cause})."
        if skipped := sum(sample.skipped for sample in timing.samples):
            yield f"{skipped} timed steps of {name} skipped the optimiser update, so they did less work than usual."
        if "parameters" in facts and abs(facts["parameters"] / (ours.facts.get("parameters") or 1) - 1) > 0.01:
            yield (
                f"The PyTorch model has {facts['parameters']:,} trainable parameters and ours has "
                f"{ours.facts['parameters']:,}; check that they are the same model."
            )


def thread_warning(workload: Workload) -> list[str]:
    is_limited = workload.config.cpu.threads == "auto" and (cpu.requested_threads() or usable_cores()) < usable_cores()
    if (
        not is_limited
        or workload.device != "cpu"
        or workload.case.mode in ("reader", "scaling")
        or workload.case.threads
    ):
        return []
    return [f"OMP_NUM_THREADS allows only {workload.threads} of {usable_cores()} cores; unset it, or set cpu.threads."]


def _machine(timings: Sequence[Timing]) -> Machine:
    found = timings[0].facts["environment"]
    versions = {name: version for timing in timings for name, version in timing.facts.get("versions", {}).items()}
    return Machine(versions=found["versions"] | versions, hardware=found["hardware"], commit=_commit())


def _commit() -> str | None:
    """Of the clone that this code runs from. A wheel has none, and is known by its version."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
