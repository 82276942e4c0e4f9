"""How sides are timed: fresh processes for each round, an untimed warm-up, and alternating samples."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import psutil

from zoo.benchmarking import processes, variants
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.processes import RunnerGroup, Side
from zoo.benchmarking.runner import Facts, Sample
from zoo.errors import Diverged, SetupError

_MAX_OVERFLOWS = 30  # fp16 skips its first updates, while the loss scale falls
_TRIAL_SAMPLES = 3  # of every variant
_CLOSE_TRIAL_SAMPLES = 7  # of those that come close to the best, while time remains
_CLOSE = 0.9
_TRIAL_S = 8.0


@dataclass
class Timing:
    """All that was measured of one side."""

    side: Side
    rounds: list[list[Sample]] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    variant: str | None = None
    trials: dict[str, float] = field(default_factory=dict)  # each variant's median rate
    offered: Sequence[str] = ()
    tried: Sequence[str] = ()
    failures: dict[str, str] = field(default_factory=dict)  # why a variant did not compile
    steps: int = 1  # in a sample
    product_rate: float = 0.0
    wall_s: float = 0.0
    foreign_s: float = 0.0  # CPU time of other programs meanwhile

    @property
    def samples(self) -> list[Sample]:
        return [sample for one in self.rounds for sample in one]

    @property
    def rates(self) -> list[list[float]]:
        return [[sample.rate for sample in one] for one in self.rounds]


def measure(
    case: BenchmarkCase,
    sides: Sequence[Side],
    together: bool,
    on_sample: Callable[[Timing], None] = lambda timing: None,
) -> list[Timing]:
    """With `together` the sides take turns by the sample, and otherwise by the process. Who is first alternates."""
    timings = [Timing(side) for side in sides]
    for number in range(case.rounds):
        order = timings[:: 1 if number % 2 else -1]  # the baseline starts, since it is likelier to fail
        concurrent = [order] if together else [[timing] for timing in order]
        for running in concurrent:
            _round(case, running, on_sample)
    return timings


def _round(case: BenchmarkCase, timings: Sequence[Timing], on_sample: Callable[[Timing], None]) -> None:
    with ExitStack() as stack:
        lifetimes = [stack.enter_context(ExitStack()) for _ in timings]
        groups = [own.enter_context(processes.started(one.side)) for own, one in zip(lifetimes, timings, strict=True)]
        descriptions = [group.answer() for group in groups]
        for index, (timing, description) in enumerate(zip(timings, descriptions, strict=True)):
            processes.suspend_others(groups[index], groups)
            _use_best_variant(case, groups[index], timing, description)
            if case.rounds == 1 and len(timing.tried) > 1:  # peak memory is the last round's, so it needs a new process
                lifetimes[index].close()
                groups[index] = stack.enter_context(processes.started(timing.side))
                _use_best_variant(case, groups[index], timing, groups[index].answer())
            timing.steps = _warm_up(case, groups[index], description, case.warmup)
            timing.rounds.append([])
        pairs = list(zip(groups, timings, strict=True))
        for turn in range(case.samples):
            for group, timing in pairs[:: -1 if turn % 2 else 1]:
                processes.suspend_others(group, groups)
                _take_sample(group, timing)
                on_sample(timing)
        for group, timing in pairs:
            processes.suspend_others(group, groups)
            timing.facts = group.call("finish")
            if case.mode not in ("reader", "op") and len(timing.rounds) == case.rounds:
                timing.product_rate = group.call("product_rate")


def _run(group: RunnerGroup, steps: int) -> Sample:
    sample: Sample = group.call("run", steps)
    if sample.loss is not None and not math.isfinite(sample.loss):
        raise Diverged(
            f"The result is void: the {group.side.name} process produced a NaN or infinite loss, gradient or output, "
            "which distorts the timing. Check the model's initial weights, or use --precision fp32."
        )
    return sample


def _warm_up(case: BenchmarkCase, group: RunnerGroup, description: dict[str, Any], num_steps: int) -> int:
    """Returns the steps that fill a sample."""
    granule = description["granule"]

    def filling(sample: Sample) -> int:
        return granule * max(math.ceil(case.seconds * sample.steps / sample.seconds / granule), 1)

    if description["backlog"]:
        _run(group, description["backlog"])
    for _ in range(num_steps + _MAX_OVERFLOWS):
        sample = _run(group, granule)
        num_steps -= not sample.skipped
        if not num_steps:
            break
    while sample.seconds < case.seconds / 2:  # by stages, since a lucky step would ask for far too many
        sample = _run(group, min(filling(sample), 8 * sample.steps))
    return filling(sample)


def _use_best_variant(case: BenchmarkCase, group: RunnerGroup, timing: Timing, description: dict[str, Any]) -> None:
    if not description["variants"]:
        return
    if timing.variant is None:
        timing.offered = description["variants"]
        timing.tried = variants.select(case.variants, timing.offered)
    candidates = timing.tried if timing.variant is None else [timing.variant]
    steps = {}
    for variant in candidates:
        if cause := group.call("attempt", variant):
            timing.failures[variant] = cause
        elif len(candidates) > 1:
            steps[variant] = _warm_up(case.model_copy(update={"seconds": case.seconds / 2}), group, description, 1)
    if all(variant in timing.failures for variant in candidates):
        causes = "; ".join(f"{variant}: {timing.failures[variant]}" for variant in candidates)
        raise SetupError(f"torch.compile failed ({causes}); add an eager variant, or remove --variant.")
    if steps:
        timing.trials = _trial_rates(group, steps, description["backlog"])
        timing.variant = max(timing.trials, key=timing.trials.__getitem__)
        group.call("use", timing.variant)
    else:
        (timing.variant,) = candidates
    group.call("settle")


def _trial_rates(group: RunnerGroup, steps: dict[str, int], backlog: int) -> dict[str, float]:
    """Each variant's median, from samples of its `steps`. They take turns, so that a drift favours none."""
    rates: dict[str, list[float]] = {variant: [] for variant in steps}
    contenders = list(steps)
    spent_s = 0.0
    for number in range(1, _CLOSE_TRIAL_SAMPLES + 1):
        contenders.reverse()
        for variant in contenders:
            group.call("use", variant)
            if backlog:
                _run(group, backlog)
            sample = _run(group, steps[variant])
            rates[variant].append(sample.rate)
            spent_s += sample.seconds
        medians = {variant: statistics.median(own) for variant, own in rates.items()}
        if number >= _TRIAL_SAMPLES:
            contenders = [variant for variant in contenders if medians[variant] >= _CLOSE * max(medians.values())]
            if len(contenders) < 2 or spent_s > _TRIAL_S:
                break
    return medians


def _take_sample(group: RunnerGroup, timing: Timing) -> None:
    started = time.perf_counter()
    before = _foreign_seconds(group)
    timing.rounds[-1].append(_run(group, timing.steps))
    timing.foreign_s += _foreign_seconds(group) - before
    timing.wall_s += time.perf_counter() - started


def _foreign_seconds(group: RunnerGroup) -> float:
    """A clock of all the CPU time that is not ours, that which a hypervisor steals included."""
    times = psutil.cpu_times()
    busy = sum(getattr(times, kind, 0.0) for kind in ("user", "nice", "system", "steal"))
    return busy - group.cpu_seconds() - time.process_time()
