"""The Python calls that measure speed, and compare measurements."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.api.arguments import PathLike, expanded
from zoo.config import Overrides
from zoo.data import is_path, stored
from zoo.errors import ConfigError
from zoo.runtime.console import Console

if TYPE_CHECKING:
    from zoo.benchmarking.case import BenchmarkCase


def benchmark(
    config: PathLike | None = None,
    data: Any = None,
    overrides: Overrides | None = None,
    *,
    suite: PathLike | None = None,
    only: Sequence[str] = (),
    out: PathLike | None = None,
    quiet: bool = False,
    torch_python: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Measures the speed or memory of a config, an operator or a suite. Returns what `benchmark --json` prints.

    - `suite`: a YAML file of cases, or the name of a shipped suite. A case that fails does not raise, but gets a
      `status` and a `cause` in the result.
    - `only`: the names of the suite's cases to run.
    - `out`: a new folder for JSON, CSV, Markdown, a chart and logs.
    - `torch_python`: the Python interpreter that runs PyTorch, if it is not this one.
    - `options`: the command's other flags, such as `mode="infer"`, `versus="torch"` or `batch_size=8`. With a suite,
      they apply to every case.
    """
    from zoo.benchmarking import files, interpreter
    from zoo.benchmarking.case import BenchmarkCase
    from zoo.benchmarking.modes import run_case
    from zoo.benchmarking.suite import find_suite, read_suite
    from zoo.runs.storage import make_empty_folder

    console = Console(quiet)
    _check_selection(config, suite, only)
    if data is not None and not is_path(data):
        case = BenchmarkCase.of({"config": _text(config), "overrides": overrides or {}}, "benchmark")
        data = stored(case.experiment().task, data, console)
    paths = {"config": _text(config), "data": _text(data), "torch_python": _text(torch_python)}
    paths["onnx_cache"] = _text(options.pop("onnx_cache", None))
    given = {key: value for key, value in {**paths, "overrides": overrides, **options}.items() if value is not None}
    if suite is None:
        cases = [BenchmarkCase.of(given, "benchmark")]
    else:
        cases = read_suite(find_suite(suite), given, [only] if isinstance(only, str) else only)
        for python in {case.torch_python for case in cases if case.torch_python}:
            interpreter.check(python)  # once, rather than fail in every case
    folder = expanded(out)
    if folder is not None:
        make_empty_folder(folder)  # now, so that no result is lost to a folder that cannot take it
    if suite is None:
        result = run_case(cases[0], console, folder)
        if folder is not None:
            files.write(result, folder)
        return result.to_json()
    return _suite_results(cases, console, folder)


def _suite_results(cases: Sequence["BenchmarkCase"], console: Console, folder: Path | None) -> dict[str, Any]:
    from zoo.benchmarking import files
    from zoo.benchmarking.modes import run_case
    from zoo.benchmarking.suite import run_suite
    from zoo.benchmarking.tables import progress_line

    for so_far in run_suite(cases, lambda case: run_case(case, console, folder, with_lines=False)):
        console.say(f"[{len(so_far.results)}/{len(cases)}] {progress_line(so_far.results[-1])}")
        if folder is not None:
            files.write(so_far, folder)  # after every case, so that an interruption loses only one
    return so_far.to_json()


def _check_selection(config: PathLike | None, suite: PathLike | None, only: Sequence[str]) -> None:
    if suite is not None and config is not None:
        raise ConfigError("A suite names its own configs; leave out -c, or pick some of its cases with --only.")
    if only and suite is None:
        raise ConfigError("--only picks cases of a suite; add --suite, or leave it out.")


def _text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)


def compare_benchmarks(old: PathLike, new: PathLike, tolerance: float | None = None) -> dict[str, Any]:
    """Compares two benchmark results, `old` and `new`, each a file or a folder.

    Returns a dict in which `changes` lists the figures, and `regressions` counts those that are worse beyond the noise.
    `tolerance` is the smallest relative change that counts, by default 0.03.
    """
    from zoo.benchmarking import files, regressions

    if tolerance is not None and not 0 <= tolerance < 1:
        raise ConfigError(f"--tolerance is {tolerance}; expected a fraction from 0 to 1, such as 0.05 for 5%.")
    least = regressions.TOLERANCE if tolerance is None else tolerance
    return regressions.compare(files.read(old), files.read(new), least).model_dump(exclude_defaults=True)
