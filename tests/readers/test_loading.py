"""Order, the worker pool and the scan, with real processes."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.cache import cache_folder
from readers.dataset import Dataset
from readers.errors import DataError
from readers.loader import Loader
from readers.order import Shuffled, Stream, generator
from readers.pool import WorkerPool
from readers.processes import describe_exit
from readers.scan import scan
from readers.settings import DataConfig
from tests.support import is_gone, wait_until


@given(st.integers(1, 200), st.integers(1, 40), st.integers(0, 2**63 - 1), st.integers(0, 99), st.booleans())
def test_an_epoch_has_each_sample_at_most_once_in_any_order_of_asking(size, batch, seed, epoch, drop_last):
    order, seeker = Shuffled(size, batch, seed, drop_last), Shuffled(size, batch, seed, drop_last)
    batches = [order.indices(epoch, step) for step in range(len(order))]
    seen = np.concatenate(batches)
    assert len(set(seen)) == len(seen) == (size - size % batch if drop_last and size > batch else size)
    seeker.indices(epoch + 1, 0)
    np.testing.assert_array_equal(seeker.indices(epoch, len(order) - 1), batches[-1])


def test_no_two_keys_share_a_stream():
    keys = [(stream, seed, a, b) for stream in Stream for seed in (0, 1, 2**32) for a in (0, 1) for b in (0, 1)]
    assert len({generator(*key).integers(2**62) for key in keys}) == len(keys)


class Noise(Dataset):
    def __init__(self, fault=None):
        self.fault = fault

    def __len__(self):
        return 10

    def name(self, index):
        return f"clip{index}"

    def load(self, index, rng):
        print("chatter")
        if index == 7 and self.fault == "raise":
            raise ZeroDivisionError("no frames")
        if index == 7 and self.fault == "die":
            os._exit(9)
        return {"index": np.int64(index), "noise": rng.random(3)}


def load(dataset, start=0, stop=8, **settings):
    with Loader({"train": dataset}, DataConfig(**settings), seed=3) as loader:
        batches = loader.batches("train", Shuffled(10, 4, seed=3), start, stop)
        return [{key: array.tolist() for key, array in batch.items()} for batch in batches]


def test_workers_and_seeking_change_nothing():
    expected = load(Noise(), workers=0)
    assert load(Noise(), workers=3) == expected
    assert load(Noise(), start=4, workers=1) == expected[4:]
    assert expected[0] != expected[3]


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_arrives_with_its_sample_and_cause(workers):
    with pytest.raises(DataError, match="clip7: ZeroDivisionError: no frames") as raised:
        load(Noise("raise"), workers=workers)
    assert "no frames" in str(raised.value.__cause__)
    assert psutil.Process().children() == []


def test_a_sample_that_kills_its_worker_is_named():
    with pytest.raises(DataError, match="loaded clip7 exited with status 9"):
        load(Noise("die"), workers=1)


def test_a_signal_is_named_if_it_has_a_name():
    assert describe_exit(-signal.SIGTERM) == "was killed by SIGTERM"
    assert describe_exit(-40) == "was killed by signal 40"


def test_killed_and_frozen_workers_are_replaced():
    others = psutil.Process().children()
    with WorkerPool(lambda job: job * 2, 1, prefetch=1, timeout_s=5) as pool:
        assert list(pool.map([1])) == [2]
        for fault in (psutil.Process.kill, psutil.Process.suspend):
            (victim,) = [child for child in psutil.Process().children() if child not in others]
            fault(victim)
            assert list(pool.map(range(4))) == [0, 2, 4, 6]
            assert not psutil.pid_exists(victim.pid)


def test_prefetch_is_bounded():
    asked = []
    with WorkerPool(abs, 2, prefetch=2) as pool:
        results = pool.map(asked.append(job) or job for job in range(1000))
        assert [next(results) for _ in range(3)] == [0, 1, 2]
    assert len(asked) == 3 + 2 * 2


def test_a_script_needs_no_main_guard_and_its_workers_die_with_it():
    Path("script.py").write_text(
        "import time\nfrom readers.pool import WorkerPool\n"
        "def nap(seconds):\n    time.sleep(seconds)\n"
        "pool = WorkerPool(nap, 1)\nlist(pool.map([0]))\nprint(flush=True)\nlist(pool.map([600]))\n"
    )
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (worker,) = psutil.Process(parent.pid).children()
        parent.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    wait_until(lambda: is_gone(worker), 10)


@dataclass(frozen=True)
class Stamped:
    setting: int = 0

    def __call__(self, path):
        return {"text": Path(path).read_text(), "pid": os.getpid(), "time": time.time_ns()}


def test_the_scan_is_parallel_and_redoes_only_what_changed():
    items = [(str(Path(f"{index}.txt").absolute()),) for index in range(600)]
    for index, (path,) in enumerate(items):
        Path(path).write_text(str(index))
    config = DataConfig(workers=2)
    first = list(scan(items, Stamped(), config))
    assert [result["text"] for result in first] == [str(index) for index in range(600)]
    assert len({result["pid"] for result in first} - {os.getpid()}) == 2
    Path("5.txt").write_text("changed")
    second = list(scan(items, Stamped(), config))
    assert [index for index in range(600) if first[index] != second[index]] == [5]
    assert next(scan(items[:1], Stamped(setting=1), config)) != first[0]


def test_a_ruined_cache_is_reported_and_passed_by(caplog):
    (cache_folder() / "scans.sqlite").write_bytes(b"not a database" * 99)
    Path("a.txt").write_text("a")
    assert next(scan([("a.txt",)], Stamped(), DataConfig()))["text"] == "a"
    assert "scans.sqlite is unusable" in caplog.text
