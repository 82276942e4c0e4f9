"""Write a run's HTML report again, or write one for a checkpoint or another split."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_data, add_json, add_overrides
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a run's folder, or one of its checkpoints")
    parser.add_argument("--evaluate", action="store_true", help="evaluate again instead of using the stored scores")
    add_data(parser, "evaluate on this data instead of the run's own")
    parser.add_argument("--split", default="val", metavar="NAME", help="evaluate this split (default: val)")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="the file to write (default: report.html in RUN, or report-NAME.html for other data or another split)",
    )
    add_overrides(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    path = zoo.report(args.folder, args.data, args.overrides, evaluate=args.evaluate, split=args.split, out=args.out)
    Console().say(f"Report: {path}")
    return {"report": str(path)}
