"""Check data without training. Show the class counts, and the samples that would be skipped or repaired."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_config, add_json, table
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    report = zoo.check(args.config, args.data, args.overrides)
    counts = {name: split["class_counts"] for name, split in report["splits"].items() if "class_counts" in split}
    if counts and not args.json:
        rows = [[name, *(f"{split[name]:,}" for split in counts.values())] for name in report["classes"]]
        Console().say(f"\n{table(['class', *counts], rows)}")
    return report
