"""Export a trained model for Paddle Inference or ONNX Runtime, and check the export against it."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json, add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument(
        "--format", choices=("paddle", "onnx"), help="the format (default: paddle, or onnx with --int8)"
    )
    samples = parser.add_mutually_exclusive_group()
    samples.add_argument("--data", metavar="PATH", help="check on this data's val split (default: the run's data)")
    samples.add_argument("--inputs", metavar="INPUT", nargs="+", help="check on these unlabelled inputs instead")
    add_json(parser)
    add = parser.add_argument_group("quantisation").add_argument
    add("--int8", action="store_true", help="quantise to INT8 for CPUs, calibrating on the training split")
    add("--max-drop", type=float, metavar="DROP", help="the most that INT8 may lower the score (default: 0.01)")


def run(args: argparse.Namespace) -> Result:
    loaded = zoo.load(args.folder, args.overrides, checkpoint=args.checkpoint)
    return loaded.export(
        args.out, args.format, data=args.data, inputs=args.inputs, int8=args.int8, max_drop=args.max_drop
    )
