"""Run a trained model on new inputs."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json, add_run
from zoo.errors import ConfigError
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="files, folders, videos, or a string for a text model",
    )
    parser.add_argument(
        "--out", metavar="DIR", help="a folder for predictions.json, and the task's pictures, subtitles or text"
    )
    parser.add_argument("--no-pictures", action="store_true", help="do not write pictures into --out")
    parser.add_argument("--embeddings", action="store_true", help="add the input of a classifier's last layer")
    parser.add_argument("--probabilities", action="store_true", help="add a classifier's probability for every class")
    parser.add_argument("--frame-step", type=int, default=1, metavar="N", help="take every N-th frame of a video")
    parser.add_argument(
        "--extractor",
        metavar="MODEL",
        action="append",
        default=[],
        help="the new path of the run's feature extractor, if it has moved; repeat it for each extractor",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    if (args.embeddings or args.probabilities) and not (args.json or args.out):
        raise ConfigError("Embeddings and probabilities are too long to print in a line; add --json or --out DIR.")
    loaded = zoo.load(args.folder, args.overrides, checkpoint=args.checkpoint)
    reports = loaded.predict(
        args.inputs,
        out=args.out,
        keep_going=True,
        embeddings=args.embeddings,
        probabilities=args.probabilities,
        pictures=not args.no_pictures,
        frame_step=args.frame_step,
        extractor=args.extractor,
    )
    for report in reports:
        if not args.json and "error" not in report:
            frame = f", frame {report['frame']}" if "frame" in report else ""
            Console().say(f"{report['input']}{frame}: {loaded.task.presenter.headline(report)}")
    errors = [report["error"] for report in reports if "error" in report]
    return {"predictions": reports, **({"error": "\n".join(errors)} if errors else {})}
