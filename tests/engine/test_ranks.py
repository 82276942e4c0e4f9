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

import zoo
from readers.errors import InputError
from tests.support import TOY, command, is_gone, relative_error, tiny_config, wait_until, weights_of
from zoo.distributed import collectives
from zoo.distributed.group import join
from zoo.distributed.placement import LOOPBACK, Placement, free_port, local_environments
from zoo.runs.history import read_history

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Paddle's distributed training needs Linux")

# Each rank trains one case after another, as a script under Paddle's launcher may, so Paddle is imported once.
_RANK = """
import json, os, sys, zoo
rank, results = os.environ["PADDLE_TRAINER_ID"], {}
for name, arguments in json.loads(sys.argv[1]).items():
    arguments["overrides"] = [text.replace("RANK", rank) for text in arguments["overrides"]]
    try:
        zoo.train(**{"out": name, "resume": True, "quiet": True, **arguments})
    except (zoo.InputError, zoo.Diverged) as error:
        results[name] = f"{type(error).__name__}: {error}"
json.dump(results, open(f"errors-{rank}.json", "w"))
"""
SGD = ["optimizer.name=momentum", "optimizer.lr=0.002"]
LIKE_ONE_PROCESS = {
    "recurrent": [],
    "fewer-samples-than-ranks": ["train.batch_size=2", "train.epochs=1", "model.recurrent=false", "eval.batch_size=6"],
    "short-last-batch": ["train.batch_size=11", "model.recurrent=false", "eval.batch_size=2", "optimizer.clip_norm=1"],
    "bad-steps": ["data.poisoned=[5]", "data.huge=[6]"],
    "bad-samples": ["data.unreadable=[2,3]", "data.unreadable_in_val=[9]", "model.recurrent=false"],
    "out-of-memory": ["model.fault=rank_1_lacks_memory"],
    "started-alone": [],
}
REFUSED = {
    "diverges": ([f"data.poisoned={list(range(24))}"], "Diverged: Diverged at step 10"),
    "strict": (["data.unreadable=[2]", "data.strict=true"], "DataError: Could not load sample 2"),
    "other-seeds": (["seed=RANK"], "ConfigError: Ranks 0 and 1 differ in seed"),
    "lockstep": (["model.fault=synchronised", "train.batch_size=2"], "SetupError: Synchronised BatchNorm"),
}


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
        assert max(relative_error(ours[key], theirs[key]) for key in ours) < 1e-4, name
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
    gathered = json.loads(Path("short-last-batch/evaluation.json").read_bytes())
    assert [shown["index"] for shown in gathered["samples"]] == [0, 2, 3, 4, 6, 7, 8, 10]


def rank_of(process):
    return int(process.environ()["PADDLE_TRAINER_ID"])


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
