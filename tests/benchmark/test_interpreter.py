"""PyTorch's side in an interpreter of its own, which cannot import Paddle."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import zoo
from tests.support import ROOT, TOY
from zoo.benchmarking import interpreter, processes
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.suite import find_suite, read_suite
from zoo.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the environments are made of symbolic links")

BRIEF = {"rounds": 1, "samples": 1, "seconds": 0.0, "warmup": 1, "quiet": True}
LSTM = ["device=cpu", "model.hidden=32", "data.max_vocabulary=200", "cpu.threads=1"]
# What a twin asks of its task.
EVERY_FAMILY = """
import importlib.util, numpy as np
from zoo.config import load_config
from zoo.families import task_type
assert importlib.util.find_spec("paddle") is None
for name in "vgg16 deeplabv3p mask_rcnn ctcn lstm_ptb lstm_series transformer_base".split():
    config = load_config(name)
    kind = task_type(config.task)
    task = kind(config, kind.reference_description(config))
    batch = task.architecture.random_batch(1, True, np.random.default_rng(0))
    assert task.count(batch) and task.architecture.loss_weights(batch)
"""


@pytest.fixture(autouse=True)
def no_search_path(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def environment(*left_out, source=ROOT):
    """Has this one's packages but for Paddle and `left_out`, and the paddle-zoo in `source`."""
    home = Path("environment").absolute()
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(("paddle", "zoo", "__editable__", *left_out)):
            (packages / entry.name).symlink_to(entry)
    (packages / "source.pth").write_text(str(source))
    return home / "bin" / "python"


@pytest.fixture
def ours_in_process(request, monkeypatch):
    real = processes.started
    request.getfixturevalue("in_process")
    quick = processes.started
    monkeypatch.setattr(processes, "started", lambda side: (real if side.name == "torch" else quick)(side))


def test_the_twin_runs_there_and_its_versions_are_recorded(ours_in_process):
    pytest.importorskip("torch")
    python = environment("timm-")
    (packages,) = python.parents[1].glob("lib/*/site-packages")
    (packages / "timm-0.0.7.dist-info").mkdir()
    (packages / "timm-0.0.7.dist-info" / "METADATA").write_text("Name: timm\nVersion: 0.0.7\n")
    found = zoo.benchmark("lstm_ptb", overrides=LSTM, versus="torch", torch_python=python, **BRIEF)
    assert found["ratio"]["median"] > 0
    assert found["rival"]["versions"].keys() == {"paddle_zoo", "python", "numpy", "torch", "torchvision", "timm"}
    assert found["rival"]["versions"]["timm"] == found["environment"]["versions"]["timm"] == "0.0.7"
    assert f"--torch-python {python}" in found["command"]


def test_no_family_needs_paddle_there():
    subprocess.run([environment(), "-c", EVERY_FAMILY], check=True)


def test_a_task_that_imports_paddle_is_told_so(ours_in_process):
    pytest.importorskip("torch")
    with pytest.raises(zoo.InputError, match="imports Paddle, which the interpreter of --torch-python lacks"):
        zoo.benchmark(TOY, versus="torch", twin="my_twin:Narrow", torch_python=environment(), **BRIEF)


def test_a_suite_gives_it_to_the_cases_that_run_pytorch():
    cases = read_suite(find_suite("gpu"), {"torch_python": "there"})
    assert {case.torch_python for case in cases} == {"there"}
    assert [case.identity() for case in cases] == [case.identity() for case in read_suite(find_suite("gpu"), {})]
    Path("mixed.yaml").write_text("cases: [{config: lstm_ptb, versus: [torch, stock]}]")
    assert [case.torch_python for case in read_suite(Path("mixed.yaml"), {"torch_python": "there"})] == ["there", None]
    with pytest.raises(zoo.InputError, match="--torch-python is an option of the PyTorch baseline; add --versus torch"):
        BenchmarkCase.of({"config": "lstm_ptb", "torch_python": "there"}, "benchmark")


def test_a_wrong_path_stops_a_suite_before_it_starts(capfd):
    for name, text in (("text", "no program"), ("script", "#!/bin/sh\nexit 7")):
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    causes = {"nowhere": "is not a program", os.curdir: "is not a program", "./text": "does not run Python"}
    causes["./script"] = "does not run Python (it exited with status 7)"
    for path, cause in causes.items():
        assert main(["benchmark", "--suite", "gpu", "--torch-python", path, "--out", "out"]) == 2
        assert f"--torch-python {path} {cause}" in capfd.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("left_out", "message"),
    [("torch", "lacks torch, torchvision.*; run `.*python -m pip install"), ("pydantic", "cannot import paddle-zoo")],
)
def test_a_missing_package_is_named(left_out, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.benchmark("lstm_ptb", versus="torch", torch_python=environment(left_out), **BRIEF)


def test_other_versions_are_refused(monkeypatch):
    python = str(environment(source=Path("source").absolute()))
    with pytest.raises(zoo.InputError, match=f"has no paddle-zoo; install paddle-zoo {zoo.__version__} there"):
        interpreter.check(python)
    Path("source/zoo").mkdir(parents=True)
    Path("source/zoo/version.py").write_text("__version__ = '0.0.1'")
    with pytest.raises(zoo.InputError, match=r"has paddle-zoo 0\.0\.1; install"):
        interpreter.check(python)
    with monkeypatch.context() as patch, pytest.raises(zoo.InputError, match=r"is Python 3\.\d+, and this is 3\.99"):
        patch.setattr(sys, "version_info", (3, 99, 0))
        interpreter.check(python)
