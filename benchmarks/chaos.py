"""Kill a run at random instants, resuming it each time: `python -m benchmarks.chaos`.

After every kill, no process may be left and no checkpoint damaged or lost. At the end, the weights and the logged
losses must be those of an undisturbed run.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.processes import Training, run_through, summary, train_command
from zoo.runs.checkpoint import STATE, WEIGHTS, Checkpoint, Checkpoints
from zoo.runs.history import read_history

CONFIG = "vgg11_bn"
SETTINGS = ["model.width=0.0625", "train.batch_size=8", "train.epochs=2", "checkpoint.every_steps=2", "data.workers=1"]


def outcome(run: Path) -> tuple[object, ...]:
    curve = [(record["step"], record.get("loss"), record.get("top1")) for record in read_history(run)]
    return summary(run)["weights_sha256"], summary(run)["status"], curve


def saved_step(run: Path) -> int:
    """Raises if any checkpoint is damaged."""
    checkpoints = Checkpoints(run)
    found = [Checkpoint.open(checkpoints.path(step), (WEIGHTS, STATE)) for step in checkpoints.steps()]
    return found[0].manifest.progress.step if found else 0


def unfinished_saves(run: Path) -> set[tuple[str, int]]:
    try:
        return {(path.name, path.stat().st_mtime_ns) for path in run.glob("checkpoints/.step-*.partial")}
    except FileNotFoundError:  # it was finished while we looked
        return set()


def kill_once(command: list[str], run: Path, rng: random.Random, start_up_s: float) -> str:
    """Returns the phase in which the kill happened."""
    aim = rng.choices(("start-up", "training", "save"), (1, 2, 2))[0]
    before = unfinished_saves(run)
    with Training(command, run) as training:
        if aim == "start-up":
            time.sleep(rng.uniform(0, start_up_s))
        else:
            training.wait_for(training.step)
            time.sleep(rng.uniform(0, 0.2))
        victims = [training.process, *(p for p in training.descendants() if "--nproc" in command and p.children())]
        if aim == "save":
            training.wait_for(lambda: unfinished_saves(run) - before, 0.0005)
        if training.process.poll() is not None:
            training.finish()
            return "after the end"
        victim = rng.choice(victims)
        victim.kill()
        training.finish(-9 if victim is training.process else 4)
    if unfinished_saves(run) - before:
        return "while a checkpoint was half written"
    return "in training" if training.step() else "in start-up"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--nproc", type=int, default=1, help="with several processes, a rank or the launcher is killed")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    flags = ["--nproc", args.nproc] if args.nproc > 1 else []
    with tempfile.TemporaryDirectory() as name:
        calm = Path(name, "calm")
        started = time.monotonic()
        with Training(train_command(CONFIG, calm, SETTINGS, *flags), calm) as training:
            training.wait_for(training.step)
            start_up_s = time.monotonic() - started
            training.finish()
        struck = Counter[str]()
        runs = [Path(name, "run-0")]
        last = 0
        while struck.total() < args.kills:
            run = runs[-1]
            when = kill_once(train_command(CONFIG, run, SETTINGS, *flags), run, rng, start_up_s)
            if saved_step(run) < last:
                raise SystemExit(f"A kill {when} set the run back from step {last} to {saved_step(run)}.")
            last = saved_step(run)
            if when == "after the end":
                runs = [*runs, Path(name, f"run-{len(runs)}")]
                last = 0
            else:
                struck[when] += 1
        run_through(train_command(CONFIG, runs[-1], SETTINGS, *flags), runs[-1])
        if any(outcome(run) != outcome(calm) for run in runs):
            raise SystemExit("A run ended with other weights or losses than the undisturbed one.")
    print(f"{struck.total()} kills over {len(runs)} runs: {', '.join(f'{n} {when}' for when, n in struck.items())}.")
    print("Every run ended with the undisturbed weights and losses. No checkpoint was damaged, and no process left.")


if __name__ == "__main__":
    main()
