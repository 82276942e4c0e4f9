"""Average the weights of a run's newest checkpoints."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a run's folder")
    parser.add_argument(
        "--last", type=int, metavar="N", help="how many checkpoints to average (default: all kept ones)"
    )
    parser.add_argument("--out", metavar="DIR", help="the folder to write (default: RUN/checkpoints/average)")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    return {"checkpoint": str(zoo.average(args.folder, args.last, args.out))}
