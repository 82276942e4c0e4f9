"""Results as tables of text, for the terminal and for Markdown, and as CSV."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from zoo.benchmarking.record import Result
from zoo.memory.budget import format_bytes

Table = tuple[list[str], list[list[str]]]  # head and rows
RIVALS = {"torch": "PyTorch", "stock": "Stock Paddle"}
_NUM_OPERATORS = 25
_CSV_KEYS = (
    *("name", "mode", "status", "unit", "ips.median", "ips.low", "ips.high", "step_s", "batch_size", "shapes"),
    *("micro_batch_size", "precision", "to_static", "ranks", "threads", "workers", "rival.name", "rival.variant"),
    *("rival.ips.median", "rival.ips.low", "rival.ips.high", "ratio.median", "ratio.low", "ratio.high"),
    *("flops.per_step", "flops.per_second", "flops.matmul_per_second", "flops.utilisation", "waiting_share"),
    *("latency_s.p50", "latency_s.p90", "latency_s.p99", "efficiency.median", "peak_tensor_bytes"),
    *("peak_resident_bytes", "max_batch_size", "estimated_max_batch_size", "errors", "environment.hardware.device"),
    *("environment.hardware.processor", "environment.versions", "environment.commit", "date", "warnings", "cause"),
    "command",
)


def results_of(document: Result) -> list[Result]:
    """Of a suite, or of one case."""
    return list(document.get("results", [document]))


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value) or 1)))}f}"


def with_interval(interval: Mapping[str, float], spell: Callable[[float], str] = number) -> str:
    return f"{spell(interval['median'])} ({spell(interval['low'])} to {spell(interval['high'])})"


def times(value: float) -> str:
    return f"{value:.2f}"


def label(result: Result) -> str:
    """The name, with what sets the case apart from plain training."""
    case = result["case"]
    precision = result.get("precision", case.get("precision", "fp32"))
    ranks = result.get("ranks", case.get("nproc", 1))
    parts = [
        result["name"],
        result["mode"] * (result["mode"] not in ("train", "op")),
        precision * (precision != "fp32"),
    ]
    return ", ".join(filter(None, [*parts, "to_static" * case.get("to_static", False), f"{ranks} ranks" * (ranks > 1)]))


def _rival_cells(result: Result) -> dict[str, str]:
    if "rival" not in result:
        return {}
    rival = result["rival"]
    return {RIVALS[rival["name"]]: with_interval(rival["ips"]), "Ratio": with_interval(result["ratio"], times)}


def _cells(result: Result) -> dict[str, str]:
    if result["status"] != "ok":
        return {"Case": label(result), "paddle-zoo": result["status"]}
    cells = {
        "Case": label(result),
        "Input": "x".join(map(str, next(iter(result["shapes"].values()), [result["batch_size"]]))),
        "Unit": result["unit"],
        "paddle-zoo": with_interval(result["ips"]),
        **_rival_cells(result),
    }
    if variant := result.get("rival", {}).get("variant"):
        cells["PyTorch's best"] = variant.replace("_", " ").replace("+", ", ")
    if flops := result.get("flops"):
        cells |= {"GFLOP a step": number(flops["per_step"] / 1e9), "Utilisation": f"{flops['utilisation']:.0%}"}
    return cells


def _table(rows: Sequence[Mapping[str, str]], order: Sequence[str] = ()) -> Table:
    used = dict.fromkeys(key for row in rows for key in row)
    head = [key for key in order or used if key in used]
    return head, [[row.get(key, "") for key in head] for row in rows]


def overview(results: Sequence[Result]) -> Table:
    order = ("Case", "Input", "Unit", "paddle-zoo", *RIVALS.values(), "Ratio", "PyTorch's best")
    return _table([_cells(result) for result in results], (*order, "GFLOP a step", "Utilisation"))


def _sides(result: Result) -> Iterator[tuple[str, Result]]:
    yield "paddle-zoo", result
    if "rival" in result:
        yield RIVALS[result["rival"]["name"]], result["rival"]


def _by_side(result: Result, cells: Callable[[Result], Mapping[str, str]]) -> Table:
    return _table([{label(result): name, **cells(side)} for name, side in _sides(result)])


def _latency(side: Result) -> dict[str, str]:
    latency = side["latency_s"]
    return {
        **{f"{key}, ms": number(1e3 * latency[key]) for key in ("p50", "p90", "p99")},
        "Calls": str(latency["calls"]),
    }


def _peaks(side: Result) -> dict[str, str]:
    heads = {"peak_tensor_bytes": "Tensors at their peak", "peak_resident_bytes": "The process on the host"}
    cells = {head: format_bytes(side[key]) for key, head in heads.items() if key in side}
    if estimate := side.get("estimate"):
        cells["Estimate of tensors"] = f"{format_bytes(estimate['tensor_bytes'])} ({estimate['error']:+.1%})"
    return cells


def details(result: Result) -> Table | None:
    """What a mode finds besides the rate."""
    mode, name, unit = result["mode"], label(result), result.get("unit", "")
    if result["status"] != "ok" or mode == "train":
        return None
    if mode in ("e2e", "infer", "memory"):
        cells = {"infer": _latency, "memory": _peaks}
        return _by_side(result, cells.get(mode, lambda side: {"Waiting for data": f"{side['waiting_share']:.1%}"}))
    if mode == "reader":
        rows = [
            {"Workers": str(row["workers"]), unit: with_interval(row["ips"]), **_rival_cells(row)}
            for row in result["by_workers"]
        ]
    elif mode == "scaling":
        rows = [
            {"Ranks": str(row["ranks"]), unit: with_interval(row["ips"])}
            | {"Efficiency": with_interval(row["efficiency"], "{:.0%}".format)}
            for row in result["by_ranks"]
        ]
    elif mode == "max-batch":
        sizes = {"Found by trying": result["max_batch_size"], "Estimated": result["estimated_max_batch_size"]}
        head = f"Largest batch in {format_bytes(result['memory_bytes'])}"
        rows = [{name: how, head: f"{size:,}"} for how, size in sizes.items()]
    elif mode == "profile":
        rows = [
            {name: row["name"], "Calls a step": f"{row['calls']:g}", "ms a step": number(1e3 * row["seconds"])}
            | {"Share": f"{row['share']:.1%}"}
            for row in result["operators"][:_NUM_OPERATORS]
        ]
    else:
        rows = [{name: part, "Error against PyTorch": f"{error:.1e}"} for part, error in result["errors"].items()]
        rows += [
            {name: f"{side}, {part}", "ms": number(1e3 * seconds)}
            for side, found in _sides(result)
            for part, seconds in found["passes_s"].items()
        ]
    return _table(rows)


def remarks(document: Result) -> Iterator[str]:
    """The means, the machine, and whatever went wrong."""
    results = results_of(document)
    for mean in document.get("summary", {}).get("ratios", ()):
        yield (
            f"Geometric mean of {mean['cases']} ratios to {RIVALS[mean['versus']]} ({mean['mode']}, "
            f"{mean['precision']}): {with_interval(mean['geometric_mean'], times)}. "
            f"The lowest is {times(mean['lowest']['median'])}, for {mean['lowest']['name']}."
        )
    yield from dict.fromkeys(machine(result) for result in results if result["status"] == "ok")
    for result in results:
        if "cause" in result:
            yield f"{label(result)} ({result['status']}): {result['cause']}"
        if result.get("trace"):
            yield f"Chrome trace: {result['trace']}"
        for warning in result.get("warnings", ()):
            yield f"Warning for {label(result)}: {warning}"


def progress_line(suite: Result) -> str:
    """Of the case that has just ended."""
    result = suite["results"][-1]
    if result["status"] == "ok":
        rival = "".join(f", {name} {text}" for name, text in _rival_cells(result).items())
        outcome = f"{with_interval(result['ips'])} {result['unit']}{rival}"
    else:
        outcome = f"{result['status']}. {result['cause']}"
    return f"[{len(suite['results'])}/{suite['summary']['planned']}] {label(result)}: {outcome}"


def statistic(results: Sequence[Result]) -> str:
    is_sure = all(result["method"]["confidence"] for result in results)
    return "Medians with 95% intervals" if is_sure else "Medians with the range of a few samples"


def machine(result: Result) -> str:
    environment = result["environment"]
    hardware, commit = environment["hardware"], environment["commit"]
    versions = ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    return (
        f"{statistic([result])}, on {hardware['device']} ({hardware['processor']}, {hardware['cores']} cores); "
        f"{versions}{f'; commit {commit}' if commit else ''}."
    )


def _escaped(text: str) -> str:
    """An underscore inside a word is no markup."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def markdown(document: Result) -> str:
    results, blocks = results_of(document), []
    for head, rows in filter(None, [overview(results), *map(details, results)]):
        lines = ["| " + " | ".join(map(_escaped, row)) + " |" for row in (head, *rows)]
        blocks.append("\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]))
    return "\n\n".join([*blocks, *map(_escaped, remarks(document))]) + "\n"


def csv_rows(document: Result) -> Iterator[list[Any]]:
    """A row for each case, and for each count of workers or ranks."""
    yield [key.replace("environment.", "").replace(".", "_") for key in _CSV_KEYS]
    for result in results_of(document):
        parts = result.get("by_workers") or result.get("by_ranks") or [{}]
        shared = {key: value for key, value in result.items() if key not in ("step_s", "flops") or len(parts) == 1}
        yield from ([_field(shared | part, key) for key in _CSV_KEYS] for part in parts)


def _field(value: Any, key: str) -> Any:
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    if isinstance(value, dict | list):
        value = "; ".join(map("{0[0]} {0[1]}".format, value.items()) if isinstance(value, dict) else value)
    return value
