"""Run a trained model on new inputs."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json, add_run
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+", help="files, folders of them, or text for a model of text"
    )
    parser.add_argument("--out", metavar="DIR", help="write predictions.json, and the task's pictures or text")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    loaded = zoo.load(args.folder, args.overrides, checkpoint=args.checkpoint)
    reports = loaded.predict(args.inputs, out=args.out, keep_going=True)
    for report in reports:
        if not args.json and "error" not in report:
            Console().say(f"{report['input']}: {loaded.task.presenter.headline(report)}")
    errors = [report["error"] for report in reports if "error" in report]
    return {"predictions": reports, **({"error": "\n".join(errors)} if errors else {})}
