"""List the shipped configs: their parameters, published scores, and what was measured here."""

import argparse
from collections.abc import Sequence

from zoo.catalogue import CATALOGUE, Score
from zoo.cli.invocation import Result, add_json, table
from zoo.runtime.console import Console

_NOTES = """
A published score is only quoted, unless it is marked as reproduced. The configs under small/ are sized for a CPU.
Parameters change with your data's classes, feature width or vocabulary."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tasks = list(dict.fromkeys(entry.task for entry in CATALOGUE))
    parser.add_argument("--task", choices=tasks, metavar="TASK", help=f"only those for one of: {', '.join(tasks)}")
    add_json(parser)


def _first(scores: Sequence[Score]) -> str:
    return "".join(f"{score.name} {score.value:g}, {score.data}" for score in scores[:1])


def run(args: argparse.Namespace) -> Result:
    entries = [entry for entry in CATALOGUE if args.task in (None, entry.task)]
    if not args.json:
        rows = []
        for task in dict.fromkeys(entry.task for entry in entries):
            rows.append([f"{task}:", "", "", ""])
            for entry in (entry for entry in entries if entry.task == task):
                measured = _first(entry.measured) + (" (reproduced)" if entry.is_reproduced else "")
                rows.append([f"  {entry.name}", f"{entry.parameters:>11,}", _first(entry.published), measured])
        Console().say(f"{table(['Config', ' Parameters', 'Published', 'Measured here'], rows, 4)}\n{_NOTES}")
    return {"configs": [entry.to_json() for entry in entries]}
