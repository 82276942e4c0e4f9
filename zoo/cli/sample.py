"""Write a config's built-in data, in the layout that your own should copy."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_config
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")


def run(args: argparse.Namespace) -> Result:
    folder = zoo.sample(args.config, args.out, args.overrides)
    Console().say(f"Wrote the built-in data to {folder}: {', '.join(sorted(p.name for p in folder.iterdir()))}.")
    return {"path": str(folder)}
