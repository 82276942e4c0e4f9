"""Turn published or your own weights into a folder that predicts like a run."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json, add_overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "weights",
        metavar="WEIGHTS",
        help="a .pdparams, .pth or .safetensors file, a URL, a hub name, a run, or official",
    )
    parser.add_argument("-c", "--config", help="the config of their network; a run or a hub's model needs none")
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument("--classes", metavar="FILE", help="one name a line, or imagenet, coco, voc or cityscapes")
    add_overrides(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    return zoo.convert(args.weights, args.config, args.out, args.classes, args.overrides)
