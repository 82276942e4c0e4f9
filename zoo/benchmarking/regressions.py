"""Two sets of results side by side: what has changed by more than the noise."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from readers.errors import DataError
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.intervals import Interval
from zoo.benchmarking.results import CaseResult, Measurement
from zoo.benchmarking.tables import label

TOLERANCE = 0.03
REGRESSIONS = ("worse", "failed", "missing")


class FigureChange(BaseModel):
    name: str
    figure: str = ""
    old: Interval | None = None
    new: Interval | None = None
    change: float | None = None
    verdict: str


class Comparison(BaseModel):
    tolerance: float
    changes: list[FigureChange]
    regressions: int
    warnings: list[str]


def verdict(old: Interval, new: Interval, tolerance: float, more_is_better: bool = True) -> str:
    """A change counts if the intervals do not overlap, and the medians differ by more than `tolerance`."""
    is_apart = new.high < old.low or new.low > old.high
    if not is_apart or abs(new.median / old.median - 1) <= tolerance:
        return "same"
    return "better" if (new.median > old.median) == more_is_better else "worse"


def compare(old: Sequence[CaseResult], new: Sequence[CaseResult], tolerance: float = TOLERANCE) -> Comparison:
    before = {BenchmarkCase.of(result.case, "the old results").identity(): result for result in old}
    after = {BenchmarkCase.of(result.case, "the new results").identity(): result for result in new}
    if not before.keys() & after.keys():
        raise DataError("The two files have no case in common; compare results of the same command or suite.")
    rows = []
    warnings = []
    for key in before | after:
        first = before.get(key)
        second = after.get(key)
        either = first or after[key]
        name = label(either)
        if size := either.case.get("batch_size"):
            name += f", batch {size}"
        if not isinstance(first, Measurement):
            rows.append(FigureChange(name=name, verdict="new" if isinstance(second, Measurement) else "unmeasured"))
        elif not isinstance(second, Measurement):
            rows.append(FigureChange(name=name, verdict="missing" if second is None else "failed"))
        else:
            rows += _changes(name, first, second, tolerance)
            if first.environment.hardware != second.environment.hardware:
                warnings.append("The two were measured on different hardware or threads, which may explain a change.")
            if second.warnings or first.warnings:
                warnings.append(
                    f"{name} was measured with warnings; read them in the result files before trusting its verdict."
                )
    count = sum(row.verdict in REGRESSIONS for row in rows)
    return Comparison(tolerance=tolerance, changes=rows, regressions=count, warnings=list(dict.fromkeys(warnings)))


def _figures(result: Measurement) -> dict[str, Interval]:
    rates = {f"{result.unit}, workers: {row.workers}": row.ips for row in result.by_workers}
    rates |= {f"{result.unit}, ranks: {row.ranks}": row.ips for row in result.by_ranks}
    for row in result.by_threads:
        name = f"{result.unit}, threads: {row.threads}"
        rates[name] = row.ips
        rates |= {f"{name}, {kind} export": one.figures.ips for kind, one in row.exports.items() if one.figures}
    figures = rates or {result.unit: result.ips}
    peak = result.peak_tensor_bytes if result.mode == "memory" else None
    for name, exact in (("peak_tensor_bytes", peak), ("max_batch_size", result.max_batch_size)):
        if exact:
            figures[name] = Interval(median=exact, low=exact, high=exact)
    return figures


def _changes(name: str, old: Measurement, new: Measurement, tolerance: float) -> Iterator[FigureChange]:
    now = _figures(new)
    for figure, before in _figures(old).items():
        if (after := now.get(figure)) is None:
            yield FigureChange(name=name, figure=figure, verdict="missing")
            continue
        found = verdict(before, after, tolerance, more_is_better=figure != "peak_tensor_bytes")
        change = after.median / before.median - 1
        yield FigureChange(name=name, figure=figure, old=before, new=after, change=change, verdict=found)
