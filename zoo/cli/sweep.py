"""Train several seeds and a grid of settings, and compare the runs."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_config, add_json, add_nproc
from zoo.errors import Diverged, exit_status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="the sweep's folder; reuse it to continue")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="runs of each combination (default: 1)")
    parser.add_argument(
        "--over",
        metavar="KEY=A,B",
        nargs="+",
        action="extend",
        default=[],
        help="values to try, such as optimizer.lr=0.1,0.01; several keys give a grid of all combinations",
    )
    add_nproc(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    result = zoo.sweep(
        args.config, args.data, args.overrides, out=args.out, seeds=args.seeds, over=args.over, nproc=args.nproc
    )
    if all(one["status"] == "diverged" for one in result["runs"]):
        result["exit_status"] = exit_status(Diverged())
    return result
