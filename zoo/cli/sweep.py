"""Train several seeds and a grid of settings, and compare the runs."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_config, add_json
from zoo.errors import Diverged, exit_status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="the sweep's folder; name it again to continue")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="runs of each combination (default: 1)")
    parser.add_argument(
        "--over",
        metavar="KEY=A,B",
        nargs="+",
        action="extend",
        default=[],
        help="values to try in all combinations, such as optimizer.lr=0.1,0.01 or 'optimizer.betas=[.9,.99],[.8,.9]'",
    )
    parser.add_argument("--nproc", type=int, default=1, metavar="N", help="share each batch among N processes or GPUs")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    result = zoo.sweep(
        args.config, args.data, args.overrides, out=args.out, seeds=args.seeds, over=args.over, nproc=args.nproc
    )
    if all(one["status"] == "diverged" for one in result["runs"]):
        result["exit_status"] = exit_status(Diverged())
    return result
