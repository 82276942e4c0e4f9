"""Training throughput with the CPU speed levers, against Paddle as installed. Run it on an idle machine.

Both sides run the trainer's own step on synthetic batches, in fresh processes, taking turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

from zoo.config import load_config
from zoo.engine import runtime
from zoo.families import task_type

CONFIGS = ("vgg16_bn", "se_resnext50")
SHAPE = ["data.image_size=128", "train.batch_size=8", "device=cpu"]
NUM_ROUNDS, NUM_WARM_STEPS, NUM_TIMED_STEPS = 3, 2, 2  # the heap is still growing in the second step


def measure(name: str, tune: str) -> float:
    config = load_config(name, [*SHAPE, f"cpu.tune={tune}"])
    runtime.start(config.device, config.cpu)
    from zoo.engine.microbatch import MicroBatches
    from zoo.engine.precision import Precision
    from zoo.engine.step import Step, build_model

    kind, size = task_type(config.task), config.train.batch_size
    task = kind(config, kind.reference_description(config))
    step = Step(task, build_model(task), MicroBatches(task, size, print), Precision())
    batch = task.synthetic_batch(size, training=True)
    for index in range(NUM_WARM_STEPS):
        step(batch, index, 1e-5)
    started = time.perf_counter()
    results = [step(batch, NUM_WARM_STEPS + index, 1e-5) for index in range(NUM_TIMED_STEPS)]
    if any(result.skipped for result in results):
        raise SystemExit("A step was not finite, which voids the timing.")
    return size * NUM_TIMED_STEPS / (time.perf_counter() - started)


def in_fresh_process(name: str, tune: str) -> float:
    clean = {key: value for key, value in os.environ.items() if key not in ("MKL_DEBUG_CPU_TYPE", "OMP_NUM_THREADS")}
    command = [sys.executable, __file__, "--one", name, tune]
    return json.loads(subprocess.run(command, env=clean, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    if one := parser.parse_args().one:
        print(measure(*one))
        return
    print("| Model | As installed, images/s | With the levers, images/s | Ratio (range) |\n|---|---|---|---|")
    for name in CONFIGS:
        rounds = [(in_fresh_process(name, "false"), in_fresh_process(name, "true")) for _ in range(NUM_ROUNDS)]
        stock, tuned = map(statistics.median, zip(*rounds, strict=True))
        ratios = [fast / slow for slow, fast in rounds]
        spread = f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        print(f"| {name} | {stock:.2f} | {tuned:.2f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
