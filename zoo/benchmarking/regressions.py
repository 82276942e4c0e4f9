"""Two sets of results side by side: what has changed by more than the noise."""

from collections.abc import Iterator
from typing import Any

from readers.errors import DataError
from zoo.benchmarking.case import Case
from zoo.benchmarking.intervals import Interval
from zoo.benchmarking.record import Result
from zoo.benchmarking.tables import label, results_of

TOLERANCE = 0.03
REGRESSIONS = ("worse", "failed", "missing")


def verdict(old: Interval, new: Interval, tolerance: float, more_is_better: bool = True) -> str:
    """A change counts if the intervals do not meet, and the medians differ by more than `tolerance`."""
    is_apart = new["high"] < old["low"] or new["low"] > old["high"]
    if not is_apart or abs(new["median"] / old["median"] - 1) <= tolerance:
        return "same"
    return "better" if (new["median"] > old["median"]) == more_is_better else "worse"


def compare(old: Result, new: Result, tolerance: float = TOLERANCE) -> Result:
    before, after = _by_case(old, "the old results"), _by_case(new, "the new results")
    if not before.keys() & after.keys():
        raise DataError("The two files have no case in common; compare results of the same command or suite.")
    rows: list[dict[str, Any]] = []
    warnings = []
    for key in before | after:
        first, second = before.get(key), after.get(key)
        either = first or after[key]
        name = label(either) + (f", batch {size}" if (size := either["case"].get("batch_size")) else "")
        if first is None or first["status"] != "ok":
            rows.append({"name": name, "verdict": "new" if second and second["status"] == "ok" else "unmeasured"})
        elif second is None or second["status"] != "ok":
            rows.append({"name": name, "verdict": "missing" if second is None else "failed"})
        else:
            rows += _changes(name, first, second, tolerance)
            if first["environment"]["hardware"] != second["environment"]["hardware"]:
                warnings.append("The two were measured on different hardware or threads, which may explain a change.")
            if second.get("warnings") or first.get("warnings"):
                warnings.append(f"{name} was measured with warnings; see the files before trusting its verdict.")
    count = sum(row["verdict"] in REGRESSIONS for row in rows)
    return {"tolerance": tolerance, "changes": rows, "regressions": count, "warnings": [*dict.fromkeys(warnings)]}


def _by_case(document: Result, source: str) -> dict[str, Result]:
    return {Case.of(result["case"], source).identity(): result for result in results_of(document)}


def _figures(result: Result) -> Iterator[tuple[str, Interval]]:
    def exact(value: float) -> Interval:
        return Interval(median=value, low=value, high=value)

    unit = result["unit"]
    rates = [
        (f"{unit}, {key}: {row.get(key)}", row["ips"])
        for key in ("workers", "ranks")
        for row in result.get(f"by_{key}", ())
    ]
    yield from rates or [(unit, result["ips"])]
    for mode, key in (("memory", "peak_tensor_bytes"), ("max-batch", "max_batch_size")):
        if result["mode"] == mode and key in result:
            yield key, exact(result[key])


def _changes(name: str, old: Result, new: Result, tolerance: float) -> Iterator[dict[str, Any]]:
    now = dict(_figures(new))
    for figure, before in _figures(old):
        if (after := now.get(figure)) is None:
            yield {"name": name, "figure": figure, "verdict": "missing"}
            continue
        found = verdict(before, after, tolerance, more_is_better=figure != "peak_tensor_bytes")
        change = after["median"] / before["median"] - 1
        yield {"name": name, "figure": figure, "old": before, "new": after, "change": change, "verdict": found}
