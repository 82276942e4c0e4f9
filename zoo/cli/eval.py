"""Score a trained model."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_data, add_json, add_run
from zoo.cli.table import table
from zoo.engine.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser)
    parser.add_argument("--split", default="val", metavar="NAME", help="train, val (the default) or test")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    report = zoo.load(args.folder, args.overrides, checkpoint=args.checkpoint).evaluate(args.data, args.split)
    from zoo.engine.evaluate import format_scores

    console, per_class = Console(), report["per_class"]
    if per_class and not args.json:
        rows = [
            [name, *("unscored" if scores[name] is None else f"{scores[name]:.4f}" for scores in per_class.values())]
            for name in next(iter(per_class.values()))
        ]
        console.say(f"\n{table(['class', *per_class], rows)}\n")
    console.say(f"Step {report['step']} on {args.split}: {format_scores(report['metrics'])}")
    return report
