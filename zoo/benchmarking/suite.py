"""Suite files: many cases from a few lines, run one after the other whatever becomes of each."""

import itertools
import math
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from readers.errors import nearest, some
from readers.text.decoding import read_text
from zoo.benchmarking import intervals
from zoo.benchmarking.case import BenchmarkCase, is_overrides
from zoo.benchmarking.results import (
    FORMAT,
    CaseResult,
    Heading,
    MeanRatio,
    Measurement,
    NamedRatio,
    SuiteResult,
    SuiteSummary,
    Unmeasured,
)
from zoo.config import parse_overrides, plain_yaml
from zoo.distributed import failures
from zoo.errors import ConfigError, Diverged

SWEPT = ("config", "mode", "versus", "batch_size", "precision", "to_static", "nproc")
_MAX_CASES = 10_000


def find_suite(name: str | os.PathLike[str]) -> Path:
    """A file, or the name of a shipped suite."""
    package = Path(__file__).parents[1]
    folder = package / "suites" if (package / "suites").is_dir() else package.parent / "benchmarks" / "suites"
    shipped = {path.stem: path for path in sorted(folder.glob("*.yaml"))}
    if (path := Path(name).expanduser()).is_file():
        return path
    if str(name) not in shipped:
        raise ConfigError(f"{name}: no such suite; give a YAML file, or one of {', '.join(shipped)}.")
    return shipped[str(name)]


def read_suite(path: Path, given: Mapping[str, Any], only: Sequence[str] = ()) -> list[BenchmarkCase]:
    """Each case overrides the file's `defaults`, and `given`, from the command line, overrides both."""
    text = read_text(path, max_bytes=plain_yaml.MAX_BYTES)
    document = plain_yaml.parse(text, str(path)).value
    if not isinstance(document, dict):
        document = {}
    for key in document:
        if key not in ("defaults", "cases"):
            guess = nearest(key, ("defaults", "cases"))
            hint = f"did you mean {guess}?" if guess else "a suite has `defaults` and `cases`."
            raise ConfigError(f"{path}: unknown key {key}; {hint}")
    if not isinstance(document.get("cases"), list) or not document["cases"]:
        raise ConfigError(f"{path}: has no cases; list them under `cases`, such as `- {{config: NAME}}`.")
    cases: dict[str, BenchmarkCase] = {}
    for number, entry in enumerate(document["cases"], 1):
        source = f"{path}, case {number}"
        values = _merged(source, document.get("defaults") or {}, entry)
        for swept in _sweep(
            _merged(source, _with_resolved_paths(path, values), given), source, _MAX_CASES - len(cases)
        ):
            case = _case(swept, source)
            cases.setdefault(case.identity(), case)  # a flag may have made two alike
    labels = dict.fromkeys(case.label for case in cases.values())
    if unknown := [name for name in only if name not in labels]:
        raise ConfigError(f"--only {some(unknown)}: {path} has no such case; choose from {some(labels, 20)}.")
    return [case for case in cases.values() if not only or case.label in only]


def _case(values: dict[str, Any], source: str) -> BenchmarkCase:
    """PyTorch's interpreter is for those of a suite's cases that run PyTorch."""
    case = BenchmarkCase.of(values | {"torch_python": None}, source)
    return BenchmarkCase.of(values, source) if case.uses_torch else case


def _merged(source: str, *layers: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for layer in layers:
        if not isinstance(layer, Mapping):
            raise ConfigError(f"{source}: expected keys such as `config: NAME`, found {repr(layer)[:60]}.")
        overrides = layer.get("overrides") or {}
        if not is_overrides(overrides):
            raise ConfigError(f"{source}: overrides is {repr(overrides)[:60]}; expected keys such as `seed: 1`.")
        values |= {**layer, "overrides": values.get("overrides", {}) | parse_overrides(overrides)}
    return values


def _with_resolved_paths(suite: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Paths are looked for beside the suite first."""

    def located(value: Any, is_there: Callable[[Path], bool]) -> Any:
        if isinstance(value, list):
            return [located(item, is_there) for item in value]
        return str(suite.parent / value) if isinstance(value, str) and is_there(suite.parent / value) else value

    tests = {"config": Path.is_file, "data": Path.exists, "torch_python": Path.is_file}
    return {key: located(value, tests[key]) if key in tests and value else value for key, value in values.items()}


def _sweep(values: dict[str, Any], source: str, room: int) -> Iterator[dict[str, Any]]:
    axes = {key: value for key, value in values.items() if key in SWEPT and isinstance(value, list | tuple)}
    if empty := [key for key, axis in axes.items() if not axis]:
        raise ConfigError(f"{source}: {empty[0]} is an empty list; give it a value, or remove it.")
    if math.prod(map(len, axes.values())) > room:
        raise ConfigError(f"{source}: the suite expands to over {_MAX_CASES:,} cases; sweep fewer values.")
    for choice in itertools.product(*axes.values()):
        yield values | dict(zip(axes, choice, strict=True))


def run_suite(cases: Sequence[BenchmarkCase], run: Callable[[BenchmarkCase], Measurement]) -> Iterator[SuiteResult]:
    """The suite's result so far, after each case."""
    results: list[CaseResult] = []
    for case in cases:
        try:
            results.append(run(case))
        except BrokenPipeError:
            raise
        except Exception as error:  # even a fault in one task's code must not cost the other cases
            cause = str(error)
            if not failures.is_expected(error):
                traceback.print_exc()
                cause = f"{type(error).__name__}: {error}"
            heading = dict(Heading.of(case))
            results.append(
                Unmeasured(**heading, status="void" if isinstance(error, Diverged) else "failed", cause=cause)
            )
        suite = SuiteResult(format=FORMAT, results=results)
        suite.summary = SuiteSummary(planned=len(cases), measured=len(suite.measured), ratios=_means(suite.measured))
        yield suite


def _means(results: Sequence[Measurement]) -> list[MeanRatio]:
    """Ratios are averaged only over cases of one mode, baseline and precision."""
    groups: dict[tuple[str, str, str], list[NamedRatio]] = {}
    for result in results:
        if result.rival and result.ratio:
            ratio = NamedRatio(name=result.name, **dict(result.ratio))
            groups.setdefault((result.mode, result.rival.name, result.precision), []).append(ratio)
    return [
        MeanRatio(
            mode=mode,
            versus=versus,
            precision=precision,
            cases=len(ratios),
            geometric_mean=intervals.geometric_mean(ratios),
            lowest=min(ratios, key=lambda ratio: ratio.median),
        )
        for (mode, versus, precision), ratios in groups.items()
    ]
