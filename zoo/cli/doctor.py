"""Check Paddle, the GPU, CPU tuning, extras, fonts and the cache, and explain how to fix any problem."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.cli.invocation import Result, add_json
from zoo.errors import ConfigError
from zoo.runtime.console import Console

if TYPE_CHECKING:
    from zoo.doctor.checks import Check

_MARKS = {"ok": "ok", "note": "note", "warning": "WARNING", "problem": "PROBLEM"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="auto", help="the device to check, such as gpu:1 or npu (default: the one that train uses)")
    add(
        "--verify",
        action="store_true",
        help="also run a training step of every model on the device and compare it with the CPU (takes a few minutes)",
    )
    add("--out", metavar="FILE", help="a new file for the results of --verify (default: zoo-verify-TIME.md)")
    add(
        "--save-allowances",
        action="store_true",
        help="with --verify, save the measured GPU memory overhead for `estimate` and `train`",
    )
    add_json(parser)


def _checks(args: argparse.Namespace) -> Iterator[Check]:
    from zoo.doctor.checks import examine
    from zoo.doctor.trial import run_trials

    trials = run_trials(args.device)
    basic = []
    for check in examine(trials):
        basic.append(check)
        yield check
    if args.verify and all(check.status != "problem" for check in basic):
        from zoo.doctor.verify import Verification

        started = trials["start"].found
        verification = Verification(started["name"], started["num_devices"])
        yield from verification.checks()
        yield verification.allowances(args.save_allowances)


def _lines(check: Check, width: int) -> list[str]:
    advice = [f"{'':<{9 + width}}-> {check.advice}"] if check.advice else []
    return [f"{_MARKS[check.status]:<9}{check.name:<{width - 1}} {check.found}", *advice]


def _report_file(args: argparse.Namespace) -> Path | None:
    """Created now, so that a wrong path is reported before the minutes of work."""
    if not args.verify:
        if args.out or args.save_allowances:
            raise ConfigError("--out and --save-allowances only work with --verify; add --verify.")
        return None
    path = Path(args.out or time.strftime("zoo-verify-%Y%m%d-%H%M%S.md")).expanduser()
    try:
        path.touch(exist_ok=False)
    except OSError as error:
        raise ConfigError(f"{path} cannot be created ({error.strerror}); name a new file with --out.") from None
    return path


def run(args: argparse.Namespace) -> Result:
    from zoo.doctor.checks import bug_report

    console = Console(quiet=args.json)
    path = _report_file(args)
    checks = []
    lines: list[str] = []
    for check in _checks(args):
        checks.append(check)
        for line in _lines(check, width=21 if args.verify else 13):
            lines.append(line)
            console.say(line)
        if path is not None:  # after each check, so that it has what came before a hang
            path.write_text(bug_report(lines), "utf-8", "backslashreplace")
    problems = [check.name for check in checks if check.status == "problem"]
    result: Result = {"ready": not problems, "checks": [asdict(check) for check in checks]}
    if path is not None:
        result["file"] = str(path)
        console.say(f"\nThe results are in {path}, ready to paste into a bug report.")
    if problems:
        return {**result, "error": f"Not ready to train; fix these first: {', '.join(dict.fromkeys(problems))}."}
    device = "" if args.device == "auto" else f" -o device={args.device}"
    console.say(f"\nReady to train: try `zoo train -c vgg16{device}`.")
    return result
