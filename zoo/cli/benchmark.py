"""Measure speed and memory, alone or against PyTorch, and compare measurements."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_data, add_json, add_overrides, table
from zoo.errors import ConfigError
from zoo.runtime.console import Console

_MODES = ("train", "e2e", "reader", "infer", "memory", "max-batch", "scaling", "profile", "op")
_REGRESSED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", help="a YAML file, or a shipped config's name such as vgg16")
    add_data(parser)
    add_overrides(parser)
    add = parser.add_argument
    add("--mode", choices=_MODES, help="what to measure (default: train, on random batches)")
    add("--versus", choices=("torch", "stock"), help="take turns with the PyTorch twin, or with Paddle as installed")
    add("--batch-size", type=int, metavar="N", help="of one rank (default: the recipe's whole batch)")
    add("--precision", choices=("fp32", "fp16", "bf16", "auto"), help="default: as train.amp says")
    add("--to-static", action="store_true", default=None, help="convert the model with paddle.jit.to_static")
    add("--name", help="of the case, in tables (default: the config's)")
    add("--out", metavar="DIR", help="a new folder for JSON, CSV, Markdown, a chart, logs and a profile's trace")
    add_json(parser)
    add = parser.add_argument_group("for some modes").add_argument
    add("--nproc", type=int, metavar="N", help="train: ranks; scaling: the most ranks (default: all cards or cores)")
    add("--workers", type=int, nargs="+", metavar="N", help="reader: worker counts (default: 0, 1, 2, 4, ... cores)")
    add("--memory", metavar="SIZE", help="max-batch: the limit, such as 8GB (default: what is free)")
    add("--op", metavar="NAME", help="op: the operator, such as conv2d")
    add("--shapes", nargs="+", metavar="SHAPE", help="op: of its operands, such as 8x64x56x56 64x64x3x3")
    add("--args", nargs="+", metavar="KEY=VALUE", help="op: its other arguments, such as padding=1")
    add("--twin", metavar="MODULE:CLASS", help="your own PyTorch twin")
    add(
        "--variant",
        nargs="+",
        metavar="NAME",
        help="PyTorch's variants to try, of which the fastest is kept: all, eager (default), compile, or names such "
        "as channels_last",
    )
    add("--export", nargs="+", choices=("paddle", "onnx", "int8"), help="infer: time these exports of the model too")
    add(
        "--threads",
        type=int,
        nargs="+",
        metavar="N",
        help="infer: thread counts (default: cpu.threads; with --export 1, 2, 4, ... cores, unless -o sets that)",
    )
    add("--onnx", action=argparse.BooleanOptionalAction, help="infer: as --export onnx, but at one thread count")
    add("--onnx-cache", metavar="DIR", help="a folder that keeps the exports, of any format, for later runs")
    add("--torch-python", metavar="PATH", help="PyTorch's interpreter, which needs paddle-zoo but no Paddle")
    add = parser.add_argument_group("method").add_argument
    add("--rounds", type=int, metavar="N", help="fresh processes for each side (default: 3)")
    add("--samples", type=int, metavar="N", help="timed samples in a round (default: 11)")
    add("--seconds", type=float, metavar="S", help="a sample takes as many steps as fill this (default: 0.5)")
    add("--warmup", type=int, metavar="N", help="the least steps that are left out in each round (default: 2)")
    add("--timeout-s", type=float, metavar="S", help="how long a process may take to answer (default: 3600)")
    add = parser.add_argument_group("many cases").add_argument
    add("--suite", metavar="FILE", help="a YAML file of cases, or a shipped one such as cpu; flags apply to every case")
    add("--only", nargs="+", default=(), metavar="NAME", help="run just these cases of the suite")
    add("--compare", nargs=2, metavar=("OLD", "NEW"), help="two results; exit with status 1 after a regression")
    add("--tolerance", type=float, metavar="SHARE", help="the least change that --compare counts (default: 0.03)")


def run(args: argparse.Namespace) -> Result:
    from zoo.benchmarking import paddle_logs, tables
    from zoo.benchmarking.case import BenchmarkCase
    from zoo.benchmarking.results import SuiteResult

    options = {key: getattr(args, key) for key in BenchmarkCase.model_fields}
    if args.compare:
        if args.suite or args.out or any(options.values()):
            raise ConfigError("--compare reads results and measures nothing; give it only --tolerance and --json.")
        return _compare(args)
    if args.tolerance is not None:
        raise ConfigError("--tolerance is for --compare; leave it out.")
    document = zoo.benchmark(suite=args.suite, only=args.only, out=args.out, **options)
    suite = SuiteResult.from_json(document)
    notes = list(tables.remarks(suite))
    if args.out:
        notes += [*paddle_logs.remarks(suite), f"Results: {args.out}"]
    Console().say("\n" + "\n\n".join([*(table(*one) for one in tables.tables_of(suite)), "\n".join(notes)]))
    total = len(suite.results)
    if num_lost := total - len(suite.measured):
        return {**document, "error": f"{num_lost} of {total} cases gave no result; their causes are above."}
    return document


def _compare(args: argparse.Namespace) -> Result:
    from zoo.benchmarking.regressions import Comparison
    from zoo.benchmarking.tables import with_interval

    document = zoo.compare_benchmarks(args.compare[0], args.compare[1], args.tolerance)
    found = Comparison.model_validate(document)
    rows = []
    for row in found.changes:
        figures = ["", "", ""]
        if row.old and row.new:
            figures = [with_interval(row.old), with_interval(row.new), f"{row.change:+.1%}"]
        rows.append([row.name, row.figure, *figures, row.verdict])
    Console().say(table(["Case", "Figure", "Old", "New", "Change", "Verdict"], rows))
    for line in [*found.warnings, f"Regressions beyond the noise: {found.regressions}"]:
        Console().say(line)
    return {**document, "exit_status": _REGRESSED if found.regressions else 0}
