"""What all commands share: their common flags, tables, `--json`, and exit statuses."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

from readers.errors import InputError
from zoo.errors import Diverged, RankLost, exit_status, output_error
from zoo.runtime.console import printable
from zoo.runtime.signals import raised_signals
from zoo.runtime.trust import trusting

BAD_INPUT = 2
CLOSED_PIPE = 128 + 13
_DATA_HELP = "the folder or file of your data; its format is detected"
Result = dict[str, Any]  # printed by `--json`; an `error` in it makes the exit status 2, and `exit_status` sets it


def add_config(parser: argparse.ArgumentParser, data_help: str = _DATA_HELP) -> None:
    parser.add_argument("-c", "--config", required=True, help="a YAML file, or a shipped config's name such as vgg16")
    add_data(parser, data_help)
    add_overrides(parser)


def add_data(parser: argparse.ArgumentParser, meaning: str = _DATA_HELP) -> None:
    parser.add_argument("--data", metavar="PATH", help=meaning)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--override",
        dest="overrides",
        metavar="KEY=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="override config keys, such as train.epochs=3",
    )


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        metavar="RUN",
        help="a run's folder, a checkpoint, a converted folder, an export, or a model from the Hugging Face Hub "
        "such as timm/resnet18.a1_in1k",
    )
    parser.add_argument(
        "--checkpoint",
        choices=("best", "latest"),
        help="which weights of a run to use (default: latest, or best if the run used early stopping)",
    )
    add_overrides(parser)


def add_nproc(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nproc", type=int, default=1, metavar="N", help="data-parallel training in N processes (default: 1)"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON, and all else to stderr")


def table(head: Sequence[str], rows: Sequence[Sequence[str]], num_text_columns: int = 1) -> str:
    """The text columns come first and are left-aligned. The others are right-aligned."""
    from tabulate import tabulate

    cells = [[printable(cell.replace("\n", "\\n"), sys.stdout) for cell in row] for row in (head, *rows)]
    sides = ["left" if at < num_text_columns else "right" for at in range(len(head))]
    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True, preserve_whitespace=True)


@contextlib.contextmanager
def _only_json_on_stdout() -> Iterator[None]:
    """Sends all output to standard error, that of native libraries too."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def invoke(run: Callable[[argparse.Namespace], Result], args: argparse.Namespace) -> int:
    as_json = getattr(args, "json", False)
    try:
        with raised_signals(), trusting(args.trust), _only_json_on_stdout() if as_json else contextlib.nullcontext():
            result = run(args)
        status = BAD_INPUT if "error" in result else result.get("exit_status", 0)
    except BrokenPipeError:  # as after `| head`
        result = {}
        status = CLOSED_PIPE
        as_json = False
    except (InputError, Diverged, RankLost, KeyboardInterrupt, PermissionError, MemoryError) as error:
        if args.debug:
            raise
        result, status = _failure(error)
    lost = _finish(sys.stdout, json.dumps(result, indent=2, allow_nan=False) + "\n" if as_json else "")
    if isinstance(lost, BrokenPipeError):
        status = status or CLOSED_PIPE
    elif lost and not status:
        result, status = _failure(output_error(lost))
    _finish(sys.stderr, printable(result["error"], sys.stderr) + "\n" if "error" in result else "")
    return status


def _finish(stream: TextIO, text: str) -> OSError | None:
    """Writes and flushes. A failed stream is redirected to the null device, or Python would fail on it at exit."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None


def _failure(error: BaseException) -> tuple[Result, int]:
    if isinstance(error, PermissionError):
        return {"error": f"{error.filename}: permission denied; check its owner and mode."}, BAD_INPUT
    if isinstance(error, MemoryError):
        return {"error": "Out of memory; free some memory, or add --debug to see where it ran out."}, BAD_INPUT
    return {"error": str(error) or "Interrupted."}, exit_status(error)
