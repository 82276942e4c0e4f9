"""Evaluate a trained model, or score saved predictions."""

import argparse
from pathlib import Path

import zoo
from zoo.cli.invocation import Result, add_data, add_json, add_run, table
from zoo.errors import ConfigError
from zoo.runtime.console import Console, format_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser, "the data to evaluate on (default: the run's own)")
    parser.add_argument(
        "--split",
        default="val",
        metavar="NAME",
        help="the split to evaluate: train, val, test or the name of a corpus (default: val)",
    )
    parser.add_argument("--out", metavar="DIR", help="a folder for scores.json, result files and pictures")
    parser.add_argument(
        "-c",
        "--config",
        help="score saved predictions with this config's metric; RUN is then a file of results or a folder of masks",
    )
    add_json(parser)


def _holds_only_images(folder: Path) -> bool:
    from readers.side_files import glance

    names = [name for name in glance(folder)[1] if not name.endswith((".json", ".jsonl", ".csv"))]
    return bool(names) and all(name.lower().endswith(".png") for name in names)


def _report(args: argparse.Namespace) -> tuple[Result, list[str]]:
    """Returns the result, and the task's remarks on the scores."""
    if args.config is not None:
        if args.out or args.checkpoint or (Path(args.folder) / "config.yaml").is_file():
            raise ConfigError("-c scores a file of results; do not combine it with a run, --out or --checkpoint.")
        return zoo.score(args.config, args.folder, args.data, args.overrides, split=args.split), []
    if Path(args.folder).is_file() and Path(args.folder).suffix in (".json", ".txt", ".pkl"):
        raise ConfigError(f"{args.folder}: to score a file of results, add -c CONFIG and --data PATH.")
    if _holds_only_images(Path(args.folder)):
        raise ConfigError(f"{args.folder}: to score a folder of predicted masks, add -c CONFIG and --data PATH.")
    model = zoo.load(args.folder, args.overrides, checkpoint=args.checkpoint)
    report = model.evaluate(args.data, args.split, args.out)
    return report, model.task.score_remarks(report["metrics"])


def run(args: argparse.Namespace) -> Result:
    from zoo.runs.progress import Coverage

    report, remarks = _report(args)
    console = Console()
    per_class = report["per_class"]
    if per_class and not args.json:
        rows = [
            [name, *("unscored" if scores[name] is None else f"{scores[name]:.4f}" for scores in per_class.values())]
            for name in next(iter(per_class.values()))
        ]
        console.say(f"\n{table(['', *per_class], rows)}\n")
    scored = f"Step {report['step']}" if report.get("step") else args.folder
    unread = Coverage(**report["evaluated_samples"]).remark() if "evaluated_samples" in report else ""
    console.say(f"{scored} on {args.split}: {format_scores(report['metrics']) or 'no labels to score against'}{unread}")
    for remark in remarks:
        console.say(remark)
    if "signature" in report:
        console.say(f"Signature: {report['signature']}")
    if args.out:
        console.say(f"Results: {args.out}")
    return report
