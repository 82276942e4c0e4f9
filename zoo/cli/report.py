"""Write a run's report.html again, or one for a checkpoint or another split."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_data, add_json, add_overrides
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a run's folder, or one of its checkpoints")
    parser.add_argument("--evaluate", action="store_true", help="evaluate anew instead of showing the last evaluation")
    add_data(parser)
    parser.add_argument("--split", default="val", metavar="NAME", help="evaluate this split (default: val)")
    parser.add_argument("--out", metavar="FILE", help="default: report.html in RUN; report-NAME.html for other data")
    add_overrides(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    path = zoo.report(args.folder, args.data, args.overrides, evaluate=args.evaluate, split=args.split, out=args.out)
    Console().say(f"Report: {path}")
    return {"report": str(path)}
