"""Convert pretrained weights into a folder that predict, eval and export accept like a run."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json, add_overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "weights",
        metavar="WEIGHTS",
        help="a .pdparams, .pth or .safetensors file, a URL, a Hugging Face Hub name, a run, or the word official",
    )
    parser.add_argument("-c", "--config", help="the network's config (not needed for a run or a known Hub model)")
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument(
        "--classes", metavar="FILE", help="the class names, one on each line, or one of imagenet, coco, voc, cityscapes"
    )
    add_overrides(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    return zoo.convert(args.weights, args.config, args.out, args.classes, args.overrides)
