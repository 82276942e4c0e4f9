"""The memory of the whole process on a CPU: its estimate, its bound, and the plan that follows from both."""

import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from subprocess import run

import pytest

import zoo
from benchmarks import process_memory
from tests.support import make_task, tiny_config
from zoo.cli import main
from zoo.engine.precision import Precision
from zoo.memory import budget, plan
from zoo.runtime import cpu

needs_glibc = pytest.mark.skipif(not cpu.can_keep_freed_memory(), reason="only glibc is told to keep freed memory")
SETTINGS = ["train.batch_size=32", "data.image_size=256", "data.workers=2", "cpu.threads=1"]
HEAP = """
import ctypes, threading, time
from zoo.runtime import cpu
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.memalign.restype = ctypes.c_void_p
MIB = 1 << 20
cpu.keep_freed_memory(True)
start = cpu.resident_bytes()

def tensor(size):
    return ctypes.c_void_p(ctypes.memset(libc.memalign(4096, size), 1, size))

def grown():
    return (cpu.resident_bytes() - start) // MIB
"""


def run_on_a_fresh_heap(script):
    done = run([sys.executable, "-c", HEAP + textwrap.dedent(script)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def process_of(*overrides, **options):
    return zoo.estimate(tiny_config(), overrides=[*SETTINGS, *overrides], device="cpu", **options)["process"]


@needs_glibc
def test_a_real_run_takes_what_is_estimated(photos):
    settings = ["train.batch_size=16", "data.image_size=384", "train.max_steps=2", "data.workers=1", "cpu.threads=1"]
    process = process_memory.estimated(str(tiny_config()), photos, settings)["process"]
    real = process_memory.measured(str(tiny_config()), photos, settings, Path("run"))
    assert process["peak_bytes"] == pytest.approx(real.trainer_bytes, rel=process_memory.TOLERANCE)
    assert 0 < real.worker_bytes < process["workers"]["bytes"]


@needs_glibc
def test_freed_memory_is_kept_up_to_the_limit_only():
    run_on_a_fresh_heap("""
        cpu.limit_kept_memory(40 * MIB, 60 * MIB)
        libc.free(tensor(80 * MIB))
        time.sleep(0.2)
        assert grown() >= 80, grown()
        first, second = tensor(80 * MIB), tensor(10 * MIB)
        libc.free(first)
        third = tensor(85 * MIB)  # it is too large for the gap
        deadline = time.monotonic() + 20
        while grown() > 130 and time.monotonic() < deadline:
            time.sleep(0.02)
        assert grown() <= 130, grown()
        cpu.return_freed_memory()
        assert threading.active_count() == 1
    """)


@needs_glibc
def test_small_objects_settle_away_from_the_tensors():
    run_on_a_fresh_heap("""
        cpu.limit_kept_memory(500 * MIB, 0)
        tensors = [tensor(MIB).value for _ in range(50)]
        small = [libc.malloc(400) for _ in range(10_000)]
        between = [place for place in small if min(tensors) < place < max(tensors)]
        assert len(between) < 50, len(between)
    """)


def test_the_parts_add_up_and_follow_the_settings(capsys):
    process = process_of()
    parts = process["parts"]
    assert process["peak_bytes"] == sum(parts.values()) <= process["most_bytes"]
    assert process["workers"] == {"count": 2, "bytes": 2 * budget.WORKER_BYTES}
    assert parts["batches"] == pytest.approx(5 * 32 * 256 * 256 * 3, rel=0.01)
    assert bool(parts["freed_memory_kept"]) == cpu.can_keep_freed_memory()
    tight = process_of(f"train.memory_limit={parts['tensors']}", "cpu.kernels=false")["parts"]
    assert tight["freed_memory_kept"] == tight["scratch"] == 0
    assert "process" not in zoo.estimate(tiny_config(), device="gpu")
    assert main(["estimate", "-c", str(tiny_config()), "--device", "cpu", "--memory", "100MB", "-o", *SETTINGS]) == 0
    said = capsys.readouterr().out
    assert "processes of their own: 2, taking 300.0 MiB" in said
    assert "Largest batch if the process and its workers share 100.0 MiB: 0." in said


def test_the_plan_leaves_room_in_free_memory_for_more_than_tensors(monkeypatch):
    parts = process_of()["parts"]
    needed = sum(parts[name] for name in ("tensors", "batches", "scratch", "code"))
    free = budget.free_memory(on_gpu=False)
    monkeypatch.setattr(cpu, "keep_freed_memory", lambda keep: None)

    def size_within(num_bytes, *overrides):
        monkeypatch.setattr(budget, "free_memory", lambda *arguments: replace(free, num_bytes=num_bytes))
        return plan.Planner(make_task(tiny_config(), *SETTINGS, *overrides), False, Precision(), print).training(32)

    assert size_within(needed) == 32
    assert size_within(needed - 1) == 16
    assert size_within(0, f"train.memory_limit={parts['tensors']}") == 32
