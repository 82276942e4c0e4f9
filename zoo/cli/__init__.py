"""The commands. Each module has `add_arguments` and `run`, and imports what is heavy only inside `run`."""

import argparse
import importlib
import sys
from collections.abc import Callable, Sequence

import zoo
from zoo.cli.invocation import invoke

# For `--help` and docs/reference/commands.md. In this order they work in an empty folder, but for those that name MY_*.
EXAMPLES = {
    "sample": ["-c vgg16 --out digits"],
    "check": ["-c vgg16 --data digits"],
    "train": [
        "-c vgg16 --out runs/demo",
        "-c small/resnet18_finetune --data MY_PHOTOS -o train.epochs=3 optimizer.lr=0.003",
        "-c vgg16 --out runs/demo --resume",
    ],
    "eval": ["runs/demo", "runs/demo --data digits --split train --out scores"],
    "predict": ["runs/demo digits/val/7 --out predictions"],
    "report": ["runs/demo --split train"],
    "export": ["runs/demo --out exported", "runs/demo --out exported_onnx --format onnx"],
    "average": ["runs/demo --last 2"],
    "sweep": ["-c lstm_series --out runs/sweep --seeds 2 --over optimizer.lr=0.001,0.01"],
    "compare": ["runs/sweep --out compare.html"],
    "convert": ["MY_WEIGHTS.pth -c resnet18 --out converted --classes imagenet"],
    "extract": ["MY_VIDEOS --model timm/resnet18.a1_in1k --out features"],
    "estimate": ["-c vgg16 --memory 16GB --device gpu"],
    "benchmark": ["-c resnet18 --batch-size 8", "-c resnet18 --batch-size 8 --versus torch"],
    "list": ["--task detection"],
    "doctor": ["", "--device gpu --verify"],
}
COMMANDS = tuple(EXAMPLES)
_START = (
    "Start with `zoo list`, then `zoo train -c vgg16`. `zoo COMMAND --help` shows a command's options and examples."
)


def example_lines(name: str) -> list[str]:
    return [f"zoo {name} {arguments}".rstrip() for arguments in EXAMPLES[name]]


def _add_command(add_parser: Callable[..., argparse.ArgumentParser], name: str) -> argparse.ArgumentParser:
    """Makes one command's parser. `add_parser` is that of `add_subparsers`."""
    module = importlib.import_module(f"zoo.cli.{name}")
    command = add_parser(
        name,
        help=module.__doc__,
        description=module.__doc__,
        epilog="\n  ".join(["examples:", *example_lines(name)]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    module.add_arguments(command)
    command.add_argument("--debug", action="store_true", help="show the traceback of an error")
    command.add_argument("--trust", action="store_true", help="allow importing code from a run's or export's folder")
    command.set_defaults(run=module.run)
    return command


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser of `zoo`, and that of each command."""
    parser = argparse.ArgumentParser(
        prog="zoo", description="Train, evaluate, export and benchmark PaddlePaddle models.", epilog=_START
    )
    parser.add_argument("--version", action="version", version=f"paddle-zoo {zoo.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND")
    return parser, {name: _add_command(commands.add_parser, name) for name in COMMANDS}


def main(arguments: Sequence[str] | None = None) -> int:
    parser, _ = build_parsers()
    args = parser.parse_args(arguments)
    if "run" not in args:
        parser.print_help()
        return 0
    return invoke(args.run, args)


def run_tool(name: str) -> None:
    """For the scripts in tools/."""
    sys.exit(main([name, *sys.argv[1:]]))
