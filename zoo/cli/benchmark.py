"""Measure speed and memory, alone or against PyTorch, and compare measurements."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_data, add_json, add_overrides, table
from zoo.errors import ConfigError
from zoo.runtime.console import Console

_MODES = ("train", "e2e", "reader", "infer", "memory", "max-batch", "scaling", "profile", "op")
_REGRESSED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", help="a YAML file, or the name of a shipped config such as vgg16")
    add_data(parser)
    add_overrides(parser)
    add = parser.add_argument
    add("--mode", choices=_MODES, help="what to measure (default: train, the training step on random batches)")
    add(
        "--versus",
        choices=("torch", "stock"),
        help="compare with the PyTorch reference implementation (torch), or with Paddle without our tuning (stock)",
    )
    add("--batch-size", type=int, metavar="N", help="batch size per process (default: the config's batch size)")
    add(
        "--precision",
        choices=("fp32", "fp16", "bf16", "auto"),
        help="float32 or mixed precision (default: the config's train.amp)",
    )
    add("--to-static", action="store_true", default=None, help="convert the model with paddle.jit.to_static")
    add("--name", help="the name of this benchmark in the tables (default: the config's name)")
    add("--out", metavar="DIR", help="a new folder for the results: JSON, CSV, Markdown, chart, logs and trace")
    add_json(parser)
    _add_mode_options(parser)
    _add_timing_options(parser)
    _add_suite_options(parser)


def _add_mode_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("options for particular modes").add_argument
    add(
        "--nproc",
        type=int,
        metavar="N",
        help="train: number of processes; scaling: the largest number (default for scaling: all GPUs or cores)",
    )
    add(
        "--workers",
        type=int,
        nargs="+",
        metavar="N",
        help="reader: numbers of workers to try (default: 0, 1, 2, 4, ... up to the number of cores)",
    )
    add("--memory", metavar="SIZE", help="max-batch: the memory limit, such as 8GB (default: the free memory)")
    add("--op", metavar="NAME", help="op: the operator, such as conv2d")
    add("--shapes", nargs="+", metavar="SHAPE", help="op: the shapes of its inputs, such as 8x64x56x56 64x64x3x3")
    add("--args", nargs="+", metavar="KEY=VALUE", help="op: its other arguments, such as padding=1")
    add("--twin", metavar="MODULE:CLASS", help="your own PyTorch reference implementation, a subclass of Twin")
    add(
        "--variant",
        nargs="+",
        metavar="NAME",
        help="the ways to run PyTorch: all, eager (default), compile, or names such as channels_last. "
        "The fastest one is reported",
    )
    add(
        "--export",
        nargs="+",
        choices=("paddle", "onnx", "int8"),
        help="infer: also time the model exported to these formats",
    )
    add(
        "--threads",
        type=int,
        nargs="+",
        metavar="N",
        help="infer: numbers of threads to try (default: cpu.threads; with --export, 1, 2, 4, ... up to the number "
        "of cores unless -o sets cpu.threads)",
    )
    add("--onnx", action=argparse.BooleanOptionalAction, help="infer: like --export onnx, with one thread count")
    add("--onnx-cache", metavar="DIR", help="infer: keep the exported models (any format) here, and reuse them later")
    add("--torch-python", metavar="PATH", help="run PyTorch with this Python; it needs paddle-zoo but not Paddle")


def _add_timing_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("timing").add_argument
    add("--rounds", type=int, metavar="N", help="number of rounds; each starts new processes (default: 3)")
    add("--samples", type=int, metavar="N", help="number of timing samples per round (default: 11)")
    add("--seconds", type=float, metavar="S", help="target duration of one timing sample (default: 0.5)")
    add("--warmup", type=int, metavar="N", help="minimum number of untimed warm-up steps per round (default: 2)")
    add("--timeout-s", type=float, metavar="S", help="stop if a process does not respond for this long (default: 3600)")


def _add_suite_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("suites and comparisons").add_argument
    add(
        "--suite",
        metavar="FILE",
        help="a YAML file of benchmark cases, or a shipped suite such as cpu. Other flags apply to every case",
    )
    add("--only", nargs="+", default=(), metavar="NAME", help="run only these cases of the suite")
    add(
        "--compare",
        nargs=2,
        metavar=("OLD", "NEW"),
        help="compare two saved results; exit with status 1 if there is a regression",
    )
    add(
        "--tolerance", type=float, metavar="SHARE", help="--compare ignores changes below this fraction (default: 0.03)"
    )


def run(args: argparse.Namespace) -> Result:
    from zoo.benchmarking import paddle_logs, tables
    from zoo.benchmarking.case import BenchmarkCase
    from zoo.benchmarking.results import SuiteResult

    options = {key: getattr(args, key) for key in BenchmarkCase.model_fields}
    if args.compare:
        if args.suite or args.out or any(options.values()):
            raise ConfigError(
                "--compare reads saved results and measures nothing; use it only with --tolerance and --json."
            )
        return _compare(args)
    if args.tolerance is not None:
        raise ConfigError("--tolerance needs --compare; remove it.")
    document = zoo.benchmark(suite=args.suite, only=args.only, out=args.out, **options)
    suite = SuiteResult.from_json(document)
    notes = list(tables.remarks(suite))
    if args.out:
        notes += [*paddle_logs.remarks(suite), f"Results: {args.out}"]
    Console().say("\n" + "\n\n".join([*(table(*one) for one in tables.tables_of(suite)), "\n".join(notes)]))
    total = len(suite.results)
    if num_lost := total - len(suite.measured):
        return {**document, "error": f"{num_lost} of {total} cases gave no result; see the errors above."}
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
    Console().say(table(["Case", "Quantity", "Old", "New", "Change", "Verdict"], rows))
    for line in [*found.warnings, f"Regressions larger than the noise: {found.regressions}"]:
        Console().say(line)
    return {**document, "exit_status": _REGRESSED if found.regressions else 0}
