"""List the shipped configs: their parameter counts, pretrained weights, published scores and our scores."""

import argparse
from collections.abc import Sequence

from zoo.catalogue import CATALOGUE, Entry
from zoo.cli.invocation import Result, add_json, table
from zoo.results import Score
from zoo.runtime.console import Console

_NOTES = """
A published score is quoted from its source, and is not reproduced unless marked so.
Our scores were measured on a CPU. "a ± b" is the mean and standard deviation over seeds; other scores are of one run.
The configs under small/ are sized for a CPU. Parameter counts change with your classes, feature width or vocabulary.
`zoo list --weights` lists the pretrained weights, and `zoo list --json` every score."""
# Models of Paddle's benchmark set that have no config, by task.
_NOT_INCLUDED = (
    {
        "name": "CQDNN",
        "task": "matching",
        "reason": "it has no public definition, only published timings, so any model of that name would be a guess",
    },
)
_WEIGHT_NOTES = """
Use a name with `-o model.pretrained=NAME`, or with `zoo convert NAME -c CONFIG`. `opened` means that this file itself
was tested. For the others, only the format was tested, with random weights that the original library saved."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tasks = list(dict.fromkeys(entry.task for entry in CATALOGUE))
    parser.add_argument(
        "--task", choices=tasks, metavar="TASK", help=f"list only the configs of one task: {', '.join(tasks)}"
    )
    parser.add_argument("--weights", action="store_true", help="list each config's published weights")
    add_json(parser)


def _first(scores: Sequence[Score]) -> str:
    if not scores:
        return ""
    score = scores[0]
    variant = f" ({score.variant})" if score.variant else ""
    return f"{score.metric} = {score.number()} on {score.data} {score.split}{variant}"


def _weights_in_short(entry: Entry) -> str:
    num_opened = sum(weights.opened for weights in entry.weights)
    return f"{len(entry.weights)}, {num_opened} opened" if entry.weights else ""


def _configs_table(entries: Sequence[Entry]) -> str:
    rows = []
    for task in dict.fromkeys(entry.task for entry in entries):
        rows.append([f"{task}:", "", "", ""])
        for entry in (entry for entry in entries if entry.task == task):
            scores = []
            if entry.published:
                scores.append(f"published: {_first(entry.published)}")
            if entry.measured:
                scores.append(f"ours: {_first(entry.measured)}{' (reproduced)' if entry.is_reproduced else ''}")
            first, *others = scores or [""]
            rows.append([f"  {entry.name}", f"{entry.parameters:>11,}", _weights_in_short(entry), first])
            rows += [["", "", "", score] for score in others]
    return f"{table(['Config', ' Parameters', 'Weights', 'Score'], rows, 4)}\n{_NOTES}"


def _weights_table(entries: Sequence[Entry]) -> str:
    lines = []
    for entry in entries:
        for one in entry.weights:
            name = one.name if one.address == one.name else f"{one.name}  {one.address}"
            lines.append([entry.name, one.maker, "opened" if one.opened else "not opened", name])
    return f"{table(['Config', 'Library', 'File', 'Name, and address'], lines, 4)}\n{_WEIGHT_NOTES}"


def run(args: argparse.Namespace) -> Result:
    entries = [entry for entry in CATALOGUE if args.task in (None, entry.task)]
    absent = [model for model in _NOT_INCLUDED if args.task in (None, model["task"])]
    if not args.json:
        notes = [f"{model['name']} is not included: {model['reason']}." for model in absent]
        Console().say(_weights_table(entries) if args.weights else "\n".join([_configs_table(entries), *notes]))
    return {"configs": [entry.to_json() for entry in entries], "not_included": absent}
