"""PyTorch at its best: the choice of its variant and of MKL's kernels, and its peak memory."""

import sys

import numpy as np
import pytest

import zoo
from readers.compiling import BuildError
from tests.benchmark.test_method import fake
from tests.benchmark.test_modes import BRIEF, LSTM
from tests.support import make_task
from zoo.benchmarking import method, mkl, sides, variants
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.runner import Workload
from zoo.errors import ConfigError, SetupError

IMAGES = ("contiguous", "channels_last", "contiguous+compile", "channels_last+compile")
TEXT = ("eager", "compile")


@pytest.mark.parametrize(
    ("names", "of_images", "of_text"),
    [
        ((), IMAGES[:2], TEXT[:1]),
        (["all"], IMAGES, TEXT),
        (["compile"], IMAGES[2:], TEXT[1:]),
        (["channels_last"], IMAGES[1:2], TEXT[:1]),
        (["channels_last+folded"], IMAGES[1:2], TEXT[:1]),
        (["channels_last", "channels_last+compile"], IMAGES[1::2], TEXT),
    ],
)
def test_one_flag_names_the_variants_of_every_twin(names, of_images, of_text):
    assert tuple(variants.select(names, IMAGES)) == of_images
    assert tuple(variants.select(names, TEXT)) == of_text


def test_an_unknown_variant_is_refused_with_the_choices():
    with pytest.raises(ConfigError, match="'fast'; for this model, expected eager or compile or all"):
        variants.select(["fast"], TEXT)


def measured(variant, rounds=1):
    side = fake("Variable", versus="torch", variant=variant, rounds=rounds, samples=1, seconds=0.0)
    return method.measure(side.workload.case, [side], together=False)[0]


@pytest.mark.parametrize("rounds", [1, 2])
def test_the_best_median_wins_and_its_peak_is_from_a_process_that_ran_no_other(in_process, rounds):
    timing = measured("all", rounds)
    assert (timing.variant, timing.trials) == ("quick", {"lucky": 1, "quick": 2, "slow": 0.5})
    assert timing.failures == {"compile": "no compiler"}
    assert timing.facts["peak_resident_bytes"] == 1


def test_a_failed_compile_is_fatal_only_by_itself(in_process, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch, "compile", lambda function: lambda *arguments: 1 / 0)
    found = zoo.benchmark("lstm_ptb", overrides=LSTM, versus="torch", variant="all", **BRIEF | {"rounds": 2})
    assert found["rival"]["variant"] == "eager"
    assert found["rival"]["variants_failed"] == {"compile": "ZeroDivisionError: division by zero"}
    assert any("did not compile" in warning for warning in found["warnings"])
    with pytest.raises(SetupError, match=r"torch\.compile failed \(compile: ZeroDivisionError"):
        zoo.benchmark("lstm_ptb", overrides=LSTM, versus="torch", variant="compile", **BRIEF)


@pytest.fixture
def rival():
    task = make_task("lstm_ptb", *LSTM)
    return sides.torch(Workload(BenchmarkCase(config="lstm_ptb", versus="torch"), task.config, task))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset a process's peak")
def test_the_compilers_memory_is_left_out_of_the_peak(rival, monkeypatch):
    torch = pytest.importorskip("torch")
    from benchmarks.twins.runners import TorchTraining

    kept = []

    def greedy(function):
        kept.append(np.ones(100 << 20, np.uint8))
        np.ones(100 << 20, np.uint8)
        return function

    def peak(variant):
        runner = TorchTraining(rival.workload)
        assert runner.attempt(variant) is None
        runner.settle()
        runner.run(1)
        return runner.finish()["peak_resident_bytes"]

    monkeypatch.setattr(torch, "compile", greedy)
    assert peak("eager") == pytest.approx(peak("compile"), abs=50 << 20)
    assert kept


@pytest.mark.parametrize(("gain", "kernels"), [(1.2, "Intel"), (0.8, "default")])
def test_on_amd_the_rival_gets_the_faster_of_mkls_kernels(rival, monkeypatch, gain, kernels):
    monkeypatch.setenv("LD_PRELOAD", "/theirs.so")
    monkeypatch.setattr(mkl, "is_amd", lambda: True)
    monkeypatch.setattr(mkl, "library_path", lambda name: f"/{name.name}.so")
    monkeypatch.setattr(mkl, "_gains", {})
    monkeypatch.setattr(mkl, "_measure_gain", lambda side, preload: gain)
    found = mkl.fastest_kernels(rival)
    assert found.environment == ({"LD_PRELOAD": "/intel_mkl.so /theirs.so"} if gain > 1 else {})
    assert found.setting.startswith(f"MKL's {kernels} kernels") and found.warning is None


def test_a_library_that_cannot_be_built_is_warned_of(in_process, monkeypatch):
    def fail(name):
        raise BuildError("there is no compiler")

    pytest.importorskip("torch")
    monkeypatch.setattr(mkl, "is_amd", lambda: True)
    monkeypatch.setattr(mkl, "library_path", fail)
    found = zoo.benchmark("lstm_ptb", overrides=LSTM, versus="torch", **BRIEF)
    assert "without MKL's Intel kernels" in found["warnings"][-1] and "no compiler" in found["warnings"][-1]
