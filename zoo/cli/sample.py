"""Write a config's demo data to a folder, as an example of the layout for your own data."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_config
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, data_help="has no effect on this command")
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")


def run(args: argparse.Namespace) -> Result:
    folder = zoo.sample(args.config, args.out, args.overrides)
    Console().say(f"Wrote the demo data to {folder}: {', '.join(sorted(p.name for p in folder.iterdir()))}.")
    return {"path": str(folder)}
