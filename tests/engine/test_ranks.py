"""Several real processes against one, and real signals to each."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from safetensors.numpy import load_file

import zoo
from readers.errors import InputError
from tests.support import TOY, command, is_gone, relative_error, tiny_config, wait_until, weights_of
from zoo.distributed import collectives
from zoo.distributed.channel import GlooChannel
from zoo.distributed.group import Ranks, join
from zoo.distributed.placement import LOOPBACK, Placement, environments_for, free_port, local_environments
from zoo.engine.snapshot import _with_own_compression
from zoo.runs.checkpoint import STATE
from zoo.runs.history import read_history
from zoo.runtime import devices

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Paddle's distributed training needs Linux")

# Each rank trains one case after another, as a script under Paddle's launcher may, so Paddle is imported once.
_RANK = """
import json, os, sys, zoo
from zoo.distributed.group import Group
rank, results, rounds, meet = os.environ["PADDLE_TRAINER_ID"], {}, {}, Group.all_gather
def counted(self, value):
    rounds[name] = rounds.get(name, 0) + 1
    return meet(self, value)
Group.all_gather = counted
for name, arguments in json.loads(sys.argv[1]).items():
    arguments["overrides"] = [text.replace("RANK", rank) for text in arguments["overrides"]]
    try:
        zoo.train(**{"out": name, "resume": True, "quiet": True, **arguments})
    except (zoo.InputError, zoo.Diverged) as error:
        results[name] = f"{type(error).__name__}: {error}"
json.dump(results, open(f"errors-{rank}.json", "w"))
json.dump(rounds, open(f"rounds-{rank}.json", "w"))
"""
SGD = ["optimizer.name=momentum", "optimizer.lr=0.002"]
LIKE_ONE_PROCESS = {
    "recurrent": [],
    "fewer-samples-than-ranks": ["train.batch_size=2", "train.epochs=1", "model.recurrent=false", "eval.batch_size=6"],
    "short-last-batch": ["train.batch_size=11", "model.recurrent=false", "eval.batch_size=2", "optimizer.clip_norm=1"],
    "bad-steps": ["data.poisoned=[5]", "data.huge=[6]"],
    "bad-samples": ["data.unreadable=[2,3]", "data.unreadable_in_val=[9]", "model.recurrent=false"],
    "out-of-memory": ["model.fault=rank_1_lacks_memory"],
    "synchronised": ["model.fault=synchronised", "model.recurrent=false"],
    "recurrent-without-rows": ["train.batch_size=2", "train.epochs=1"],
    "started-alone": [],
    "averaged": [
        *("train.ema=0.9", "train.freeze=['0.0.*']", "train.freeze_statistics=['*']", "model.fault=synchronised"),
        *("data.poisoned=[5]", "train.epochs=2"),
    ],
}
ONE_EVALUATION = ["eval.every_steps=100", "model.fault=synchronised", "train.batch_size=2"]
DGC = ["train.epochs=2", "model.width=0.125", "distributed.compression=dgc", "distributed.dgc_warmup_steps=4"]
EMA = ["train.epochs=1", "train.ema=0.9", "train.freeze=['features.0.*']", "optimizer.layer_decay=0.8"]
REFUSED = {
    "diverges": ([f"data.poisoned={list(range(24))}"], "Diverged: Diverged at step 10"),
    "strict": (["data.unreadable=[2]", "data.strict=true"], "DataError: Could not load sample 2"),
    "other-seeds": (["seed=RANK"], "ConfigError: Ranks 0 and 1 differ in seed"),
}


@pytest.mark.slow
def test_three_ranks_do_what_one_process_does(photos):
    def toy(*overrides, **arguments):
        return {"config": str(TOY), "overrides": [*SGD, *overrides], **arguments}

    def tiny(*overrides, **arguments):
        return {"config": str(tiny_config()), "data": str(photos), "overrides": overrides, **arguments}

    cases = {name: toy(*overrides) for name, overrides in LIKE_ONE_PROCESS.items()}
    cases |= {name: toy(*overrides) for name, (overrides, _) in REFUSED.items()}
    cases |= {"finished-alone": toy("train.max_steps=4"), "whole": tiny("train.epochs=2")}
    cases |= {"overflow": toy("train.amp=fp16", "train.amp_emulate=true", "train.loss_scale=1e7")}
    cases |= {"half": tiny("train.epochs=2", "train.max_steps=3"), "rest": tiny("train.epochs=2", out="half")}
    cases |= {
        "ema-whole": tiny(*EMA),
        "ema-half": tiny(*EMA, "train.max_steps=2"),
        "ema-rest": tiny(*EMA, out="ema-half"),
    }
    cases |= {f"{count}-steps": toy(*ONE_EVALUATION, f"train.max_steps={count}") for count in (2, 9)}
    cases |= {"dgc-whole": tiny(*DGC), "dgc-half": tiny(*DGC, "train.max_steps=3")}
    cases |= {"dgc-rest": tiny(*DGC, out="dgc-half")}
    zoo.train(**toy("train.max_steps=4"), out="started-alone")
    arguments = [sys.executable, "-c", _RANK, json.dumps(cases)]
    ranks = [subprocess.Popen(arguments, env=os.environ | own) for own in local_environments(3, 0)]
    try:
        assert [rank.wait(400) for rank in ranks] == [0, 0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    errors, *others = (json.loads(Path(f"errors-{rank}.json").read_text()) for rank in range(3))
    assert others == [errors, errors]
    assert errors.keys() == REFUSED.keys()
    for name, (_, start) in REFUSED.items():
        assert errors[name].startswith(start)
    assert json.loads(Path("diverges/summary.json").read_text())["status"] == "diverged"

    zoo.train(**toy(), out="finished-alone", resume=True)
    for name, overrides in {**LIKE_ONE_PROCESS, "finished-alone": []}.items():
        together, alone = zoo.load(name), zoo.train(**toy(*overrides))
        ours, theirs = weights_of(together.model), weights_of(alone.model)
        assert max(relative_error(ours[key], theirs[key].astype(float)) for key in ours) < 1e-4, name
        assert together.metrics == pytest.approx(alone.metrics, rel=1e-4), name
        for key in ("skipped_samples", "skipped_steps"):
            assert together.summary[key] == alone.summary[key], name
    overflowed = zoo.load("overflow").summary
    assert 1 < overflowed["loss_scale"] == 1e7 / 2 ** overflowed["skipped_steps"]["overflow"]
    assert zoo.load("out-of-memory").summary["micro_batch_size"] == 2
    assert zoo.load("bad-samples").metrics["scored"] == 10

    # With BatchNorm and dropout: a resume is exact, and one process gives the weights the same scores.
    whole = zoo.load("whole")
    assert (whole.summary["ranks"], whole.summary["weights_sha256"]) == (3, zoo.load("half").summary["weights_sha256"])
    assert whole.evaluate()["metrics"] == whole.metrics
    assert "--nproc 3" in Path("whole/report.html").read_text(encoding="utf-8")
    averaged = zoo.load("ema-whole")
    assert averaged.summary["weights_sha256"] == zoo.load("ema-half").summary["weights_sha256"]
    assert averaged.evaluate()["metrics"] == averaged.metrics
    gathered = json.loads(Path("short-last-batch/evaluation.json").read_bytes())
    assert [shown["index"] for shown in gathered["samples"]] == [0, 2, 3, 4, 6, 7, 8, 10]

    rounds = json.loads(Path("rounds-0.json").read_text())
    assert rounds["9-steps"] - rounds["2-steps"] == 7
    check_compressed_resume("dgc-whole", "dgc-half")


def check_compressed_resume(*runs):
    """It is exact, down to what each rank has yet to send. Two ranks would take over all that three have."""
    summaries = [zoo.load(run).summary for run in runs]
    states = [Path(run, summary["checkpoint"], STATE) for run, summary in zip(runs, summaries, strict=True)]
    assert summaries[0]["weights_sha256"] == summaries[1]["weights_sha256"]
    assert states[0].read_bytes() == states[1].read_bytes()
    stored = load_file(states[0])
    name = next(key for key in stored if key.endswith("/residual")).partition("/")[2]
    unsent = [stored[f"compression.{rank}/{name}"] for rank in range(3)]
    assert unsent[0].any() and (unsent[0] != unsent[1]).any()
    on_two = [_with_own_compression(stored.items(), Ranks(Placement(rank, 2))) for rank in range(2)]
    assert relative_error(sum(state[f"compression/{name}"] for state in on_two), sum(unsent)) < 1e-6


def rank_of(process):
    return int(process.environ()["PADDLE_TRAINER_ID"])


@pytest.mark.slow
def test_a_job_outlives_a_killed_and_a_frozen_rank_and_nothing_outlives_the_job():
    settings = ["train.epochs=20", "eval.every_epochs=10", "checkpoint.every_steps=4", "data.workers=1"]
    whole = zoo.train(TOY, overrides=settings, nproc=2)
    settings += ["distributed.max_restarts=2", "distributed.timeout_s=6"]
    arguments = command("train", "-c", TOY, "--nproc", 2, "--out", "run", "--resume", "-o", *settings)
    seen = []

    def ranks_after(job, step):
        wait_until(lambda: len(read_history(Path("run"))) > step or job.poll() is not None, 200)
        seen.extend(psutil.Process(job.pid).children(recursive=True))
        return sorted(psutil.Process(job.pid).children(), key=rank_of)

    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        ranks_after(job, 5)[1].kill()
        ranks = ranks_after(job, 20)
        if shutil.which("ss"):  # psutil does not show the interface that a socket is tied to
            listening = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
            ours = [line.split()[3] for line in listening if any(f"pid={rank.pid}," in line for rank in ranks)]
            assert ours
            assert all(address.startswith((LOOPBACK, "0.0.0.0%lo:")) for address in ours)
        ranks[0].suspend()
        ranks_after(job, 35)
        job.send_signal(signal.SIGTERM)
        output = job.stdout.read()
    assert job.returncode == 128 + signal.SIGTERM, output
    assert "Rank 1 was killed by SIGKILL" in output
    assert any(line.startswith("Rank 0") and "Restarting (2 of 2)" in line for line in output.splitlines())
    assert f"Step {zoo.load('run').summary['steps']} is saved" in output
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as job:
        ranks_after(job, zoo.load("run").summary["steps"] + 3)[1].suspend()
        job.kill()
    wait_until(lambda: all(map(is_gone, seen)), 10)
    assert (
        zoo.train("run/config.yaml", resume=True, nproc=2).summary["weights_sha256"] == whole.summary["weights_sha256"]
    )


def in_threads(size, timeout_s, work):
    """What each rank returns or raises."""
    port = free_port(LOOPBACK)

    def rank(number):
        try:
            with join(Placement(number, size, port=port), timeout_s) as ranks:
                return work(ranks)
        except Exception as error:
            return error

    with ThreadPoolExecutor(size) as threads:
        return list(threads.map(rank, range(size)))


def test_a_stalled_rank_is_named_and_a_slow_one_is_waited_for():
    released = threading.Semaphore(0)

    def stall(ranks):
        try:
            return released.acquire() if ranks.rank == 2 else ranks.barrier()
        finally:
            released.release()

    for error in in_threads(3, 2, stall):
        assert isinstance(error, zoo.RankLost)
        assert str(error).startswith("Rank 2 made no progress for 2 s")

    def plod(ranks):
        for _ in range(30 * ranks.is_first):
            time.sleep(0.1)
            ranks.tick()
        return ranks.all_gather(ranks.rank)

    assert in_threads(2, 2, plod) == [[0, 1], [0, 1]]


def test_a_collective_on_gloo_begins_only_when_a_slow_rank_is_ready_and_a_stalled_one_is_named():
    """Rank 2 gets on for longer than the timeout while the others wait, and later stalls."""
    begun = []
    released = threading.Event()

    def work(ranks):
        channel = GlooChannel(ranks)
        for _ in range(35 * (ranks.rank == 2)):
            time.sleep(0.1)
            ranks.tick()
        ready = time.monotonic()
        channel._start(lambda: begun.append((ready, time.monotonic())))
        channel.wait()
        if ranks.rank == 2:
            return released.wait(60)
        channel._start(lambda: begun.append(None))
        try:
            channel.wait()
        finally:
            released.set()

    for error in in_threads(3, 2, work):
        assert str(error).startswith("Rank 2 made no progress for 2 s; check its device and its data")
    ready, started = zip(*begun, strict=True)
    assert len(started) == 3 and min(started) >= max(ready)


def test_a_missing_nccl_is_named_with_its_fix():
    def work(ranks):
        with ranks.collective():
            raise RuntimeError(  # as Paddle 2.6.2 has it
                "(PreconditionNotMet) The third-party dynamic library (libnccl.so) that Paddle depends on is not "
                "configured correctly. (error code is libnccl.so: cannot open shared object file)"
            )

    for error in in_threads(2, 60, work):
        assert isinstance(error, InputError)
        assert "needs libnccl.so" in str(error) and "install NVIDIA's NCCL" in str(error)


@pytest.mark.parametrize(
    ("device", "nproc", "sentence"),
    [("auto", 3, "--nproc 3 needs one GPU per process, but Paddle sees 2"), ("npu:1", 2, "from GPU 1 on")],
)
def test_more_ranks_than_cards_are_refused_before_any_starts(monkeypatch, device, nproc, sentence):
    monkeypatch.setattr(devices, "num_devices", lambda device: 2)
    monkeypatch.setattr("zoo.training.supervisor._started", None)
    with pytest.raises(InputError, match=sentence):
        zoo.train(TOY, overrides=[f"device={device}", "distributed.max_restarts=2"], nproc=nproc)


@pytest.mark.parametrize(("kind", "backend"), [("gpu", "nccl"), ("xpu", "bkcl"), ("npu", "xccl")])
def test_each_kind_of_card_has_its_backend_and_its_variable(monkeypatch, kind, backend):
    for name, value in ({"FLAGS_selected_gpus": "0"} | local_environments(2, 3, kind)[1]).items():
        monkeypatch.setenv(name, value)
    card = Placement.from_environment().device_index
    expected = {"PADDLE_DISTRI_BACKEND": backend, f"FLAGS_selected_{kind}s": "4"}
    assert collectives.backend_environment(f"{kind}:{card}") == expected


def test_ranks_on_the_cpu_are_given_no_card():
    """With one card and two ranks, the second would die while importing Paddle."""
    assert [name for own in environments_for("cpu", 2) for name in own if "selected" in name] == []
    assert [own["FLAGS_selected_gpus"] for own in environments_for("gpu:1", 2)] == ["1", "2"]


def test_a_fault_in_one_ranks_code_ends_all_and_is_named():
    first, second = in_threads(2, 60, lambda ranks: ranks.all_gather(1 / (1 - ranks.rank)))
    assert (type(second), str(first)) == (ZeroDivisionError, "Rank 1 failed with ZeroDivisionError: division by zero")


def test_a_job_that_cannot_be_is_refused(monkeypatch):
    with pytest.raises(InputError, match="--nproc is 0"):
        zoo.train(TOY, nproc=0)
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    with pytest.raises(InputError, match="other variables of a job are missing"):
        zoo.train(TOY)


def test_a_store_that_cannot_be_tied_to_loopback_is_a_warning(caplog):
    with socket.create_server((LOOPBACK, 0)) as server:
        collectives._confine(server.getsockname()[1], "absent0")
    assert "could not be tied to loopback" in caplog.text
