"""Write a trained model for Paddle Inference or ONNX Runtime, and check it."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json, add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument("--format", choices=("paddle", "onnx"), help="default: paddle, or with --int8 onnx")
    samples = parser.add_mutually_exclusive_group()
    samples.add_argument("--data", metavar="PATH", help="compare on this data's validation split; default: the run's")
    samples.add_argument("--inputs", metavar="INPUT", nargs="+", help="or on unlabelled inputs, as `predict` takes")
    add_json(parser)
    add = parser.add_argument_group("quantisation").add_argument
    add("--int8", action="store_true", help="for CPUs; calibrated on the training split, and scored on validation")
    add("--max-drop", type=float, metavar="DROP", help="the most score that INT8 may lose (default: 0.01, one point)")


def run(args: argparse.Namespace) -> Result:
    loaded = zoo.load(args.folder, args.overrides, checkpoint=args.checkpoint)
    return loaded.export(
        args.out, args.format, data=args.data, inputs=args.inputs, int8=args.int8, max_drop=args.max_drop
    )
