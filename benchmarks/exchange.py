"""Gradient all-reduce between two CPU ranks: `python -m benchmarks.exchange [timing] [scores] [--code FOLDER]`.

`timing` needs an idle machine. `--code` names another checkout of the project, to measure that one.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import zoo
from zoo.distributed.placement import local_environments

COMMON = ["device=cpu", "cpu.threads=1", "data.workers=0", "log.visualdl=false"]
TIMED_STEPS = 16
SETTLING_STEPS = 4
TIMED = {"vgg16": ["model.width=1", "model.hidden=1024"], "se_resnext50": []}
SCORED = "vgg16"
WARMUP_STEPS = 50
WAYS = {
    "fp32": [],
    "bf16": ["distributed.exchange_dtype=bf16"],
    "dgc 99%": ["distributed.compression=dgc", "distributed.dgc_sparsity=0.99"],
    "dgc 99.9%": ["distributed.compression=dgc"],
}


class Call(NamedTuple):
    kind: str  # step, backward, round or collective
    start: float
    end: float
    num_bytes: int


def _record(owner: Any, name: str, kind: str, calls: list[Call], sent: Callable[..., Any] | None = None) -> None:
    real = getattr(owner, name)

    def recorded(*arguments: Any, **options: Any) -> Any:
        start = time.perf_counter()
        result = real(*arguments, **options)
        tensor = sent and sent(*arguments)
        num_bytes = 0 if tensor is None else math.prod(tensor.shape) * tensor.element_size()
        calls.append(Call(kind, start, time.perf_counter(), num_bytes))
        return result

    setattr(owner, name, recorded)


def _rank(config: str, settings: list[str]) -> None:
    """Paddle's Gloo returns from a collective when it is done, so the call's time is the exchange's."""
    zoo.prepare("cpu", threads=1)
    from paddle import distributed

    from zoo.distributed.group import Group
    from zoo.engine.passes import UpdatePass
    from zoo.engine.step import Step

    calls: list[Call] = []
    _record(Step, "__call__", "step", calls)
    _record(UpdatePass, "backward", "backward", calls)
    _record(Group, "all_gather", "round", calls)
    _record(distributed, "all_reduce", "collective", calls, lambda tensor: tensor)
    _record(distributed.stream, "all_gather", "collective", calls, lambda gathered, own, *rest: own)
    zoo.train(config, overrides=settings, out="run", quiet=True)
    Path(f"calls-{os.environ['PADDLE_TRAINER_ID']}.json").write_text(json.dumps(calls))
    os._exit(0)


def trained(config: str, settings: Sequence[str], code: Path) -> tuple[dict[str, Any], list[list[Call]]]:
    """The summary, and rank 0's calls from the start of each step to the start of the next."""
    program = f"import runpy; runpy.run_path({__file__!r}, run_name='__main__')"  # this file, with that code
    command = [sys.executable, "-c", program, "--rank", config, *COMMON, *settings]
    environment = os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        ranks = [subprocess.Popen(command, env=environment | own, cwd=folder) for own in local_environments(2, 0)]
        if [rank.wait() for rank in ranks] != [0, 0]:
            raise SystemExit(f"{config} failed with {settings}.")
        summary = json.loads(Path(folder, "run", "summary.json").read_bytes())
        calls = [Call(*call) for call in json.loads(Path(folder, "calls-0.json").read_bytes())]
    steps: list[list[Call]] = [[]]
    for call in sorted(calls, key=lambda call: call.start):
        if call.kind == "step":
            steps.append([])
        steps[-1].append(call)
    return summary, steps[1:-1]


def figures(step: Sequence[Call]) -> dict[str, float]:
    collectives = [call for call in step if call.kind == "collective"]
    backward = [call for call in step if call.kind == "backward"][-1]
    exchange_s = sum(call.end - call.start for call in collectives)
    hidden_s = sum(max(0, min(call.end, backward.end) - max(call.start, backward.start)) for call in collectives)
    num_bytes = sum(call.num_bytes for call in collectives)
    return {
        "control rounds": sum(call.kind == "round" for call in step),
        "MB sent": num_bytes / 1e6,
        "step, ms": 1e3 * (step[0].end - step[0].start),
        "exchange, ms": 1e3 * exchange_s,
        "% of its time within the backward pass": 100 * hidden_s / exchange_s,
        "% of its bytes": 100 * sum(call.num_bytes for call in collectives if call.end <= backward.end) / num_bytes,
    }


def medians(steps: Sequence[Sequence[Call]]) -> dict[str, float]:
    rows = list(map(figures, steps))
    return {name: statistics.median(row[name] for row in rows) for name in rows[0]}


def timing(code: Path) -> None:
    for config, settings in TIMED.items():
        _, steps = trained(config, [*settings, f"train.max_steps={TIMED_STEPS}"], code)
        found = medians(steps[SETTLING_STEPS:])
        print(f"{config}: " + "; ".join(f"{name} {value:,.1f}" for name, value in found.items()), flush=True)


def scores(code: Path) -> None:
    for way, settings in WAYS.items():
        summary, steps = trained(SCORED, [*settings, f"distributed.dgc_warmup_steps={WARMUP_STEPS}"], code)
        name, score = next(iter(summary["metrics"].items()))
        sent = medians(steps[WARMUP_STEPS:])["MB sent"]
        print(f"{SCORED}, {way}: {name} {score:.4f} after {summary['steps']} steps; {sent:.3f} MB sent", flush=True)


def main() -> None:
    if sys.argv[1:2] == ["--rank"]:
        _rank(sys.argv[2], sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="timing, scores; by default both")
    parser.add_argument("--code", type=Path, default=Path(__file__).parents[1])
    arguments = parser.parse_args()
    for part in (timing, scores):
        if part.__name__ in arguments.parts or not arguments.parts:
            part(arguments.code.resolve())


if __name__ == "__main__":
    main()
