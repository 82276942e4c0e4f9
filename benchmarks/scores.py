"""Measure the scores in zoo/results.json again, with the commands and seeds that it records.

    python -m benchmarks.scores DATA WORK [--config NAME ...] [--write]

DATA holds the data sets, under the names that the commands use. The runs go into WORK.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from readers.pool import usable_cores
from zoo.results import FILE
from zoo.runtime.cpu import processor_name

ROOT = Path(__file__).parents[1]
PROGRAMS = {"zoo": [sys.executable, "-m", "zoo"], "python": [sys.executable]}


def dump(document: dict[str, Any]) -> str:
    """JSON with one record a line, so that a diff shows which scores changed."""
    sections = []
    for name, section in document.items():
        if isinstance(section, list):
            lines, brackets = [json.dumps(record) for record in section], "[]"
        else:
            lines, brackets = [json.dumps({key: value})[1:-1] for key, value in section.items()], "{}"
        body = ",\n    ".join(lines)
        sections.append(f'  "{name}": {brackets[0]}\n    {body}\n  {brackets[1]}')
    return "{\n" + ",\n".join(sections) + "\n}\n"


def _children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


def run_seed(commands: list[str], seed: int, data: Path, run: Path) -> tuple[dict[str, float], float]:
    """The scores that the last command prints, and the CPU minutes of the one before it, which trains."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    spent_s = []
    for command in (*commands[:-1], f"{commands[-1]} --json"):
        program, *words = shlex.split(command)
        words = [word.replace("SEED", str(seed)).replace("RUN", str(run)) for word in words]
        start_s = _children_cpu_s()
        printed = subprocess.check_output([*PROGRAMS[program], *words], cwd=data, env=environment)
        spent_s.append(_children_cpu_s() - start_s)
    return json.loads(printed)["metrics"], spent_s[-2] / 60


def current_commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def measure(record: dict[str, Any], data: Path, runs: Path, commit: str) -> dict[str, Any]:
    outcomes = [run_seed(record["commands"], seed, data, runs / f"seed-{seed}") for seed in record["seeds"]]
    summary = json.loads((runs / f"seed-{record['seeds'][0]}" / "summary.json").read_bytes())
    cores = "1 core" if usable_cores() == 1 else f"{usable_cores()} cores"
    return record | {
        "scores": {name: [round(scores[name], 4) for scores, _ in outcomes] for name in record["scores"]},
        "cpu_minutes": round(statistics.fmean(minutes for _, minutes in outcomes), 1),
        "hardware": f"{cores} of {processor_name()}, Paddle {summary['versions']['paddle']}",
        "commit": commit,
    }


def main(arguments: list[str] | None = None, file: Path = FILE) -> None:
    document = json.loads(file.read_text(encoding="utf-8"))
    configs = sorted({record["config"] for record in document["measured"]})
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--config", nargs="+", choices=configs, default=configs, metavar="NAME")
    parser.add_argument("--write", action="store_true", help="replace the recorded scores")
    args = parser.parse_args(arguments)
    commit = current_commit()  # before `--write` changes the checkout
    for position, record in enumerate(document["measured"]):
        if record["config"] in args.config:
            found = measure(record, args.data, args.work.absolute() / f"record-{position}", commit)
            for name, values in found["scores"].items():
                print(f"{record['config']} on {record['data']}, {name}: {values}; recorded: {record['scores'][name]}")
            if args.write:
                document["measured"][position] = found
                file.write_text(dump(document), encoding="utf-8")


if __name__ == "__main__":
    main()
