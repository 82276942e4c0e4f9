"""List the shipped configs: their parameters, published scores and weights, and what was measured here."""

import argparse
from collections.abc import Sequence

from zoo.catalogue import CATALOGUE, Entry, Score
from zoo.cli.invocation import Result, add_json, table
from zoo.runtime.console import Console

_NOTES = """
A published score is only quoted, unless it is marked as reproduced. The configs under small/ are sized for a CPU.
Parameters change with your data's classes, feature width or vocabulary.
`zoo list --weights` gives the weights' names and addresses."""
# Models of Paddle's benchmark set that have no config, by task.
_NOT_INCLUDED = (
    {
        "name": "CQDNN",
        "task": "matching",
        "reason": "it has no public definition, only published timings, so any model of that name would be a guess",
    },
)
_WEIGHT_NOTES = """
Give a name as `-o model.pretrained=NAME`, or to `zoo convert NAME -c CONFIG`. `opened` means that we have loaded this
very file. For the others we have loaded only random weights that the maker's own code saved."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tasks = list(dict.fromkeys(entry.task for entry in CATALOGUE))
    parser.add_argument("--task", choices=tasks, metavar="TASK", help=f"only those for one of: {', '.join(tasks)}")
    parser.add_argument("--weights", action="store_true", help="list each config's published weights")
    add_json(parser)


def _first(scores: Sequence[Score]) -> str:
    return "".join(f"{score.name} {score.value:g}, {score.data}" for score in scores[:1])


def _weights_in_short(entry: Entry) -> str:
    num_opened = sum(weights.opened for weights in entry.weights)
    return f"{len(entry.weights)}, {num_opened} opened" if entry.weights else ""


def _configs_table(entries: Sequence[Entry]) -> str:
    rows = []
    for task in dict.fromkeys(entry.task for entry in entries):
        rows.append([f"{task}:", "", "", "", ""])
        for entry in (entry for entry in entries if entry.task == task):
            measured = _first(entry.measured) + (" (reproduced)" if entry.is_reproduced else "")
            size = f"{entry.parameters:>11,}"
            rows.append([f"  {entry.name}", size, _weights_in_short(entry), _first(entry.published), measured])
    return f"{table(['Config', ' Parameters', 'Weights', 'Published', 'Measured here'], rows, 5)}\n{_NOTES}"


def _weights_table(entries: Sequence[Entry]) -> str:
    lines = []
    for entry in entries:
        for one in entry.weights:
            name = one.name if one.address == one.name else f"{one.name}  {one.address}"
            lines.append([entry.name, one.maker, "opened" if one.opened else "not opened", name])
    return f"{table(['Config', 'Maker', 'File', 'Name, and address'], lines, 4)}\n{_WEIGHT_NOTES}"


def run(args: argparse.Namespace) -> Result:
    entries = [entry for entry in CATALOGUE if args.task in (None, entry.task)]
    absent = [model for model in _NOT_INCLUDED if args.task in (None, model["task"])]
    if not args.json:
        notes = [f"{model['name']} is not included: {model['reason']}." for model in absent]
        Console().say(_weights_table(entries) if args.weights else "\n".join([_configs_table(entries), *notes]))
    return {"configs": [entry.to_json() for entry in entries], "not_included": absent}
