"""Shared set-up. Every test runs in a folder of its own, with its own scan cache and one Paddle thread."""

import functools
import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # the suite runs one process a core

import zoo
from tests.support import ROOT, write_class_folders
from zoo.families import TASKS, task_type

# These need environments, or a process, of their own: `make test-installed` and `make test-device`.
collect_ignore = ["installed", "device"]

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    zoo.prepare("cpu", threads=1)


@pytest.fixture(autouse=True, scope="module")
def old_objects_are_not_swept():
    """Every run ends with a garbage collection. Without this it would walk all of Paddle and PyTorch each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def built_in_data_is_made_once(tmp_path_factory):
    """It is the same every time, and making it takes far longer than copying it."""

    def copying(write):
        @functools.cache
        def made():
            folder = tmp_path_factory.mktemp("sample")
            write(folder)
            return folder

        def write_sample(cls, folder):
            shutil.copytree(made(), folder, copy_function=shutil.copyfile, dirs_exist_ok=True)

        return classmethod(write_sample)

    with pytest.MonkeyPatch.context() as patch:
        for task in map(task_type, TASKS):
            patch.setattr(task, "write_sample", copying(task.write_sample))
        yield


@pytest.fixture(autouse=True, scope="session")
def each_model_is_traced_once():
    """Every run plans its memory from a trace, which takes longer than most tests' training."""
    from zoo.memory import estimator

    graphs, real = {}, estimator.trace
    unrelated = dict.fromkeys(("seed", "optimizer", "schedule", "checkpoint", "log"), True)
    unrelated |= {"train": {"epochs", "max_steps", "recompute"}, "data": {"path", "workers"}}

    def trace(task, *rest):
        key = (
            type(task),
            ascii(task.config.model_dump(exclude=unrelated)),
            ascii(task.description.model_dump()),
            *rest,
        )
        if key not in graphs:
            graphs[key] = real(task, *rest)
        return graphs[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimator, "trace", trace)
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PADDLE_ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes told apart by colour: 10 training and 3 validation images each. Never change it."""
    root = tmp_path_factory.mktemp("photos")
    write_class_folders(root / "train", {"red": 10, "green": 10, "blue": 10})
    write_class_folders(root / "val", {"red": 3, "green": 3, "blue": 3}, seed=1)
    return root


@pytest.fixture
def shared_data():
    """Gives the path of a real data set, or skips the test."""

    def find(name):
        path = Path(os.environ.get("PADDLE_ZOO_TEST_DATA") or ROOT.parent / "shared" / "data") / name
        if not path.exists():
            pytest.skip(f"the real data set {name} is not in PADDLE_ZOO_TEST_DATA")
        return path

    return find
