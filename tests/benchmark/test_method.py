"""The statistics against scipy, and the turns that real processes take."""

import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.support import make_task, wait_until
from zoo.benchmarking import intervals, processes, record, sides
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.max_batch import largest
from zoo.benchmarking.method import Timing, measure
from zoo.benchmarking.processes import Side
from zoo.benchmarking.runner import Sample, Workload
from zoo.benchmarking.trace_events import REST, by_operator
from zoo.config import load_config
from zoo.errors import SetupError


def fake(name, **method):
    workload = Workload(BenchmarkCase(config="lstm_ptb", mode="reader", **method), load_config("lstm_ptb"))
    return Side(name, f"tests.benchmark.fakes:{name}", workload, False, {"JOURNAL": "journal"})


def test_the_medians_bounds_are_the_closest_order_statistics_that_reach_the_confidence():
    for count in [*range(6, 101), 1500]:
        values = np.random.default_rng(count).lognormal(size=count)
        ways = itertools.accumulate(math.comb(count, below) for below in range(count))
        dropped = sum(40 * few <= 2**count for few in ways) - 1
        assert intervals.median_bounds(values.tolist()) == tuple(np.sort(values)[[dropped, -1 - dropped]])


@pytest.mark.parametrize("count", [1, 2, 5])
def test_too_few_values_give_their_range(count):
    assert intervals.median_bounds(range(1, count + 1)) == (1, count)


def test_rounds_that_disagree_give_students_interval():
    logs = np.log([10.0, 11.0, 13.0])
    expected = np.exp(stats.t.interval(0.95, 2, logs.mean(), stats.sem(logs)))
    found = intervals.summarise([[10.0] * 5, [11.0] * 5, [13.0] * 5])
    assert [found.median, found.low, found.high] == pytest.approx([11, *expected])


@pytest.mark.parametrize("between_processes", [0.0, 0.03, 0.2])
def test_the_interval_holds_the_truth_nineteen_times_in_twenty(between_processes):
    rng = np.random.default_rng(0)
    trials = np.exp(rng.normal(0, between_processes, (600, 3, 1)) + rng.normal(0, 0.03, (600, 3, 5)))
    found = [intervals.summarise(trial.tolist()) for trial in trials]
    covered = sum(one.low <= 1 <= one.high for one in found)
    assert stats.binomtest(covered, len(found), 0.95, alternative="less").pvalue > 0.01
    assert np.median([one.spread for one in found]) < 3 * math.hypot(between_processes, 0.015)


def test_a_drift_cancels_in_the_ratio_and_ratios_average_geometrically():
    drift = np.linspace(1, 3, 12).reshape(3, 4)
    assert list(intervals.ratio((2 * drift).tolist(), drift.tolist()).model_dump().values()) == pytest.approx([2, 2, 2])
    parts = [intervals.Interval(median=value, low=value / 1.1, high=value * 1.1) for value in (0.5, 1.0, 3.0, 4.0)]
    mean = stats.gmean([0.5, 1, 3, 4])
    assert list(intervals.geometric_mean(parts).model_dump().values()) == pytest.approx(
        [mean, mean / 1.1**0.5, mean * 1.1**0.5]
    )


@pytest.mark.parametrize("together", [True, False])
def test_rivals_take_turns_in_fresh_processes_and_the_warm_up_is_left_out(together):
    rivals = [fake(name, rounds=2, samples=3, seconds=0.0) for name in ("Sleeper", "SlowSleeper")]
    fast, slow = measure(rivals[0].workload.case, rivals, together)
    steps = [line.split() for line in Path("journal").read_text().splitlines()]
    assert len({pid for _, pid, _ in steps}) == 4
    turns = "".join("b" if name == "SlowSleeper" else "a" for name, _, done in steps if int(done) >= 2)
    assert turns == ("baabbaabbaab" if together else "bbbaaaaaabbb")
    assert 0.02 <= record.figures(fast).step_s < 0.1 <= record.figures(slow).step_s < 0.2
    assert record.result(rivals[0].workload, [fast, slow], together, None).ratio.median > 1.5
    assert not any(psutil.pid_exists(int(pid)) for _, pid, _ in steps)


def test_a_side_is_frozen_while_it_waits():
    with processes.started(fake("Sleeper")) as team:
        team.answer()
        (process,) = (psutil.Process(one.pid) for one in team._processes)
        team.set_suspended(True)
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    assert not process.is_running()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Killed", "killed by SIGKILL"),
        ("Stalled", "did not respond in 0.2 s"),
        ("Faulty", "failed with KeyError: 'a fault'"),
    ],
)
def test_a_process_that_dies_stalls_or_fails_is_reported_and_gone(name, message):
    with pytest.raises(SetupError, match=message), processes.started(fake(name)) as team:
        team.answer()
        team.side = fake(name, timeout_s=0.2 if name == "Stalled" else 60.0)
        team.call("run", 1)
    assert all(process.poll() is not None for process in team._processes)


def test_noise_is_warned_of():
    def warnings(seconds, foreign_s):
        samples = [Sample(1, 1, one) for one in seconds]
        return " ".join(record.warnings([Timing(fake("Sleeper"), [samples], wall_s=10.0, foreign_s=foreign_s)]))

    assert warnings([1.0, 1.01] * 3, 0.1) == ""
    assert "other programs" in warnings([1.0, 1.01] * 3, 5.0 * psutil.cpu_count())
    assert "is noisy" in warnings([1.0, 1.5] * 3, 0.1)
    assert "only their range" in warnings([1.0] * 5, 0.1)


def test_rivals_get_the_same_threads_and_none_of_our_tuning():
    task = make_task("lstm_ptb", "cpu.threads=3")
    workload = Workload(BenchmarkCase(config="lstm_ptb", versus="torch"), task.config, task, threads=3)
    ours, theirs = sides.with_rival(workload)
    assert ours.environment["OMP_NUM_THREADS"] == theirs.environment["OMP_NUM_THREADS"] == "3"
    assert (ours.workload.config.cpu.threads, theirs.workload.threads) == (3, 3)
    _, stock = sides.with_rival(replace(workload, case=BenchmarkCase(config="lstm_ptb", versus="stock")))
    assert (stock.workload.task.config.cpu.tune, stock.workload.task.config.gpu.tune) == (False, False)
    assert stock.environment["MKL_DEBUG_CPU_TYPE"] is theirs.environment["MKL_DEBUG_CPU_TYPE"] is None


@given(st.integers(0, 5000), st.integers(0, 5000), st.integers(1, 5000))
def test_the_search_finds_the_largest_batch_in_few_trials(truth, guess, ceiling):
    tried = []
    assert largest(lambda size: tried.append(size) or size <= truth, guess, ceiling) == min(truth, ceiling)
    assert len(tried) == len(set(tried)) <= 26
    assert min(tried) >= 1 <= ceiling >= max(tried)


def test_an_operators_time_leaves_out_those_it_calls_and_a_card_lists_its_kernels():
    def span(name, start, length, kind="Operator", thread="7(C++)"):
        return {"name": f"{name}[1 ms]", "ph": "X", "cat": kind, "ts": start, "dur": length, "tid": thread}

    events = [
        span("Mine", 0, 400, "PythonUserDefined", "7(Python)"),
        span("scale dygraph", 100, 100),
        span("scale kernel launch", 110, 80, "DygraphKernelLaunch"),
        span("Global_GradNodePyLayer_Mine", 400, 150),
        span("Global_BatchNormGradNode", 600, 200),
    ]
    shares = {row.name: round(row.share, 6) for row in by_operator(events, 1e-3, 1)}
    assert shares == {"Mine": 0.3, "scale": 0.1, "Mine_grad": 0.15, "batch_norm_grad": 0.2, REST: 0.25}
    assert [row.name for row in by_operator([*events, span("gemm", 0, 900, "Kernel", 3)], 1e-3, 1)] == ["gemm", REST]
