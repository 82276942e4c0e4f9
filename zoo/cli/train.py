"""Train a model. Without --data, train a small version of it on the demo data."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_config, add_nproc
from zoo.runtime.console import Console, duration, format_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--out", metavar="RUN", help="the run's folder (default: a new one under runs/)")
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="CHECKPOINT",
        help="continue from CHECKPOINT if given, else the run in --out, else this config's newest run",
    )
    add_nproc(parser)


def run(args: argparse.Namespace) -> Result:
    from zoo.distributed.placement import Placement
    from zoo.runs.summary import Summary

    finished = zoo.train(args.config, args.data, args.overrides, out=args.out, resume=args.resume, nproc=args.nproc)
    if Placement.from_environment().rank:
        return {}  # the folder may be on another machine
    summary = Summary.read(finished.path)
    console = Console()
    line = f"Finished {summary.steps:,} steps in {duration(summary.training_seconds)}."
    if summary.metrics:
        line += f" {format_scores(summary.metrics)}"
    if summary.evaluated_samples:
        line += summary.evaluated_samples.remark()
    console.say(line)
    for cause, count in summary.skipped_steps.items():
        console.say(f"Steps skipped ({cause}): {count}")
    for split, samples in summary.skipped_samples.items():
        console.say(f"Samples that became unreadable during the run ({split}): {len(samples)}")
    if (report := finished.path / "report.html").is_file():
        console.say(f"Report: {report}")
    console.say(f"Run: {finished.path}")
    return finished.summary
