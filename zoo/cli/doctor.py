"""Check Paddle, the GPU, CPU tuning, extras, fonts and the cache, and say what to fix."""

import argparse
from dataclasses import asdict

from zoo.cli.invocation import Result, add_json
from zoo.runtime.console import Console

_MARKS = {"ok": "ok", "note": "note", "warning": "WARNING", "problem": "PROBLEM"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    from zoo.doctor.checks import examine

    console = Console(quiet=args.json)
    checks = []
    for check in examine():
        checks.append(check)
        console.say(f"{_MARKS[check.status]:<9}{check.name:<13}{check.found}")
        if check.advice:
            console.say(f"{'':<22}-> {check.advice}")
    problems = [check.name for check in checks if check.status == "problem"]
    result: Result = {"ready": not problems, "checks": [asdict(check) for check in checks]}
    if problems:
        return {**result, "error": f"Not ready to train; fix these first: {', '.join(dict.fromkeys(problems))}."}
    console.say("\nReady to train: try `zoo train -c vgg16`.")
    return result
