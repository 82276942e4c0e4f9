"""How sides are timed: fresh processes for each round, a warm-up that is left out, and turns."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import psutil

from zoo.benchmarking import processes
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.processes import Side, Team
from zoo.benchmarking.runner import Facts, Sample
from zoo.errors import ConfigError, Diverged

_MAX_OVERFLOWS = 30  # fp16 skips its first updates, while the loss scale falls
_LONG_TRIAL_S = 2.5  # a shorter trial of a variant is made twice


@dataclass
class Timing:
    """All that was measured of one side."""

    side: Side
    rounds: list[list[Sample]] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    variant: str | None = None
    trials: dict[str, float] = field(default_factory=dict)  # each variant's rate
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
        order = timings[:: 1 if number % 2 else -1]  # a rival starts, since it is the likelier to refuse
        groups = [order] if together else [[timing] for timing in order]
        for group in groups:
            _round(case, group, on_sample)
    return timings


def _round(case: BenchmarkCase, timings: Sequence[Timing], on_sample: Callable[[Timing], None]) -> None:
    with ExitStack() as stack:
        teams = [stack.enter_context(processes.started(timing.side)) for timing in timings]
        descriptions = [team.answer() for team in teams]
        pairs = list(zip(teams, timings, strict=True))

        def give_turn(team: Team) -> None:
            if len(teams) > 1:
                for other in teams:
                    other.hold(other is not team)

        for (team, timing), description in zip(pairs, descriptions, strict=True):
            give_turn(team)
            _choose_variant(case, team, timing, description)
            timing.steps = _warm_up(case, team, description, case.warmup)
            timing.rounds.append([])
        for turn in range(case.samples):
            for team, timing in pairs[:: -1 if turn % 2 else 1]:
                give_turn(team)
                _take_sample(team, timing)
                on_sample(timing)
        for team, timing in pairs:
            give_turn(team)
            timing.facts = team.call("finish")
            if case.mode not in ("reader", "op"):
                timing.product_rate = max(timing.product_rate, team.call("product_rate"))


def _run(team: Team, steps: int) -> Sample:
    sample: Sample = team.call("run", steps)
    if sample.loss is not None and not math.isfinite(sample.loss):
        raise Diverged(
            f"The result is void: on the {team.side.name} side a loss, gradient or output was not finite, and such "
            "steps do other work than sound ones. Check the model's initial weights, or use --precision fp32."
        )
    return sample


def _warm_up(case: BenchmarkCase, team: Team, description: dict[str, Any], num_steps: int) -> int:
    """Returns the steps that fill a sample."""
    granule = description["granule"]

    def filling(sample: Sample) -> int:
        return granule * max(math.ceil(case.seconds * sample.steps / sample.seconds / granule), 1)

    if description["backlog"]:
        _run(team, description["backlog"])
    for _ in range(num_steps + _MAX_OVERFLOWS):
        sample = _run(team, granule)
        num_steps -= not sample.skipped
        if not num_steps:
            break
    while sample.seconds < case.seconds / 2:  # by stages, since a lucky step would ask for far too many
        sample = _run(team, min(filling(sample), 8 * sample.steps))
    return filling(sample)


def _choose_variant(case: BenchmarkCase, team: Team, timing: Timing, description: dict[str, Any]) -> None:
    variants = description["variants"]
    if not variants:
        return
    if case.variant not in (None, *variants):
        raise ConfigError(f"--variant is {case.variant!r}; for this twin, expected {' or '.join(variants)}.")
    timing.variant = timing.variant or case.variant
    if timing.variant is None:
        for variant in variants:
            team.call("use", variant)
            steps = _warm_up(case, team, description, 1)
            trial = _run(team, steps)
            timing.trials[variant] = max(trial.rate, _run(team, steps).rate if trial.seconds < _LONG_TRIAL_S else 0)
        timing.variant = max(timing.trials, key=timing.trials.__getitem__)
    team.call("use", timing.variant)


def _take_sample(team: Team, timing: Timing) -> None:
    started = time.perf_counter()
    before = _foreign_seconds(team)
    timing.rounds[-1].append(_run(team, timing.steps))
    timing.foreign_s += _foreign_seconds(team) - before
    timing.wall_s += time.perf_counter() - started


def _foreign_seconds(team: Team) -> float:
    """A clock of all the CPU time that is not ours, that which a hypervisor steals included."""
    times = psutil.cpu_times()
    busy = sum(getattr(times, kind, 0.0) for kind in ("user", "nice", "system", "steal"))
    return busy - team.cpu_seconds() - time.process_time()
