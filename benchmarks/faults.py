"""Each family's demo, undisturbed and under real signals, must end with the same weights.

Run it as `python -m benchmarks.faults [CONFIG ...]`. It exits with status 1 if any weights differ.
"""

import signal
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.processes import FAMILIES, Training, run_through, summary, train_command

NUM_STEPS = 20
SETTINGS = [f"train.max_steps={NUM_STEPS}", "checkpoint.every_steps=3", "eval.every_epochs=1000", "data.workers=1"]


def signalled(config: str, run: Path, number: signal.Signals) -> str:
    command = train_command(config, run, SETTINGS)
    with Training(command, run) as training:
        training.wait_for(lambda: training.step() >= 4, 0.002)
        training.descendants()
        training.process.send_signal(number)
        training.finish(-number if number == signal.SIGKILL else 128 + number)
    if not 0 < summary(run)["steps"] < NUM_STEPS:
        raise SystemExit(f"{config}: {number.name} missed the training.")
    return run_through(command, run)["weights_sha256"]


def without_workers(config: str, run: Path) -> str:
    """One worker is killed, and its replacement frozen."""
    with Training(train_command(config, run, [*SETTINGS, "data.timeout_s=15"]), run) as training:
        for step, fault in ((2, psutil.Process.kill), (8, psutil.Process.suspend)):
            training.wait_for(lambda step=step: training.step() >= step, 0.002)
            (worker,) = training.descendants()
            fault(worker)
        training.finish()
    if training.log.read_text().count("and is replaced") != 2:
        raise SystemExit(f"{config}: the faults missed the workers:\n{training.log.read_text()}")
    return summary(run)["weights_sha256"]


def main() -> int:
    print("| Config | Undisturbed | SIGTERM | SIGKILL | Workers killed and frozen |\n|---|---|---|---|---|")
    num_different = 0
    for config in sys.argv[1:] or FAMILIES:
        with tempfile.TemporaryDirectory() as name:
            calm, term, kill, workers = (Path(name, run) for run in ("calm", "term", "kill", "workers"))
            digests = [
                run_through(train_command(config, calm, SETTINGS), calm)["weights_sha256"],
                signalled(config, term, signal.SIGTERM),
                signalled(config, kill, signal.SIGKILL),
                without_workers(config, workers),
            ]
        num_different += len(set(digests)) > 1
        print("|", " | ".join([config, *(digest[:12] for digest in digests)]), "|", flush=True)
    return int(num_different > 0)


if __name__ == "__main__":
    sys.exit(main())
