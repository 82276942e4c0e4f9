"""Distributed training: `python -m benchmarks.ranks [families] [agreement] [machines]`.

`machines` makes two network namespaces joined by a virtual cable, inside a third that reaches nothing else, and starts
Paddle's launcher in each. It needs `unshare`, `nsenter` and `ip`, and no privileges.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from safetensors.numpy import load_file

from benchmarks.processes import FAMILIES, Training, run_through, summary, train_command
from zoo.runs.checkpoint import STATE, WEIGHTS
from zoo.runs.history import read_history

# No BatchNorm and no dropout, so nothing depends on how a batch is split.
PLAIN = ["model.batch_norm=false", "model.dropout=0", "train.max_steps=10", "cpu.threads=1", "data.workers=0"]
ADDRESSES = ("192.0.2.1", "192.0.2.2")  # reserved for examples


def trained(config: str, run: Path, settings: list[str], nproc: int) -> Path:
    run_through(train_command(config, run, settings, "--nproc", nproc), run)
    return run


def families(folder: Path) -> None:
    for config in FAMILIES:
        done = summary(trained(config, folder / config, ["train.max_steps=6", "data.workers=0"], 2))
        scores = ", ".join(f"{name} {value:.4f}" for name, value in list(done["metrics"].items())[:2])
        print(f"{config}: {done['status']}, {done['steps']} steps on {done['ranks']} ranks; {scores}", flush=True)


def difference(run: Path, alone: Path, file: str) -> float:
    """The largest difference, relative to the largest value."""
    ours, theirs = (load_file(path / summary(path)["checkpoint"] / file) for path in (run, alone))
    return max(np.abs(ours[name] - theirs[name]).max() for name in ours) / max(np.abs(a).max() for a in theirs.values())


def compare(label: str, run: Path, alone: Path) -> None:
    """A few steps barely move the weights, so the momentum, a sum of gradients, is the sharper test."""
    weights = difference(run, alone, WEIGHTS)
    momentum = difference(run, alone, STATE)
    print(
        f"{label}: weights differ by {weights:.1e}, momentum by {momentum:.1e}; {summary(run)['metrics']}", flush=True
    )
    if momentum > 1e-3 or any(summary(run)[key] != summary(alone)[key] for key in ("metrics", "per_class")):
        raise SystemExit(f"That is not what one process gives: {summary(alone)['metrics']}")


def agreement(folder: Path) -> None:
    alone = trained("vgg16", folder / "1", PLAIN, 1)
    for nproc in (2, 8):
        compare(f"{nproc} ranks against one", trained("vgg16", folder / str(nproc), PLAIN, nproc), alone)


def machines(folder: Path) -> None:
    subprocess.run(["unshare", "-rn", sys.executable, "-m", "benchmarks.ranks", "--inside", str(folder)], check=True)


def _on_two_machines(folder: Path) -> None:
    def shell(prefix: list[str], *commands: str) -> None:
        for command in commands:
            subprocess.run([*prefix, *command.split()], check=True)

    def launch(name: str, settings: list[str]) -> list[Training]:
        jobs = []
        for node, prefix in enumerate(entries):
            run = folder / f"{name}-{node}"  # only the first machine's is written
            launcher = [*prefix, sys.executable, "-m", "paddle.distributed.launch", "--master", f"{ADDRESSES[0]}:29500"]
            launcher += ["--nnodes", "2", "--rank", str(node), "--host", ADDRESSES[node], "--nproc_per_node", "1"]
            launcher += ["--log_dir", f"{run}-logs", str(Path(__file__).parents[1] / "tools" / "train.py")]
            jobs.append(stack.enter_context(Training([*launcher, *train_command("vgg16", run, settings)[4:]], run)))
        return jobs

    with ExitStack() as stack:
        entries = []
        for _ in ADDRESSES:
            holder = subprocess.Popen(
                ["unshare", "-n", "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            stack.enter_context(holder).stdout.readline()
            entries.append(["nsenter", "-n", "-t", str(holder.pid)])
        shell([], f"ip link add cable0 netns {entries[0][-1]} type veth peer name cable1 netns {entries[1][-1]}")
        for node, prefix in enumerate(entries):
            address = f"ip address add {ADDRESSES[node]}/24 dev cable{node}"
            shell(prefix, "ip link set lo up", address, f"ip link set cable{node} up")
        for job in launch("calm", PLAIN):
            job.finish()
        alone = trained("vgg16", folder / "alone", PLAIN, 1)
        compare("Two machines against one process", folder / "calm-0", alone)

        first, second = launch("hit", [*PLAIN, "distributed.max_restarts=1"])
        first.wait_for(lambda: read_history(folder / "hit-0"))
        max(second.descendants(), key=psutil.Process.create_time).kill()
        for job in (first, second):
            job.finish()
        print(next(line for line in first.log.read_text().splitlines() if "Restarting" in line))
        if summary(folder / "hit-0")["weights_sha256"] != summary(folder / "calm-0")["weights_sha256"]:
            raise SystemExit("The restarted job ended with other weights.")
        print("With the second machine's rank killed, the job restarted and ended with the same weights.")


def main() -> None:
    if sys.argv[1:2] == ["--inside"]:
        _on_two_machines(Path(sys.argv[2]))
        return
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    for part in (families, agreement, machines):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))


if __name__ == "__main__":
    main()
