"""Compare runs: the settings that differ, their scores over seeds, and their curves."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="the folders of runs, or of sweeps")
    parser.add_argument("--out", metavar="FILE.html", help="also write an HTML page with all scores and the curves")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    result = zoo.compare(args.runs, out=args.out)
    if args.out is None:
        Console().say("Add --out FILE.html for a page with all scores and the curves.")
    return result
