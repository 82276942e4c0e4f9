"""Results as tables of text, for the terminal and for Markdown, and as CSV."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from tabulate import tabulate

from readers.sizes import format_bytes
from zoo.benchmarking import variants
from zoo.benchmarking.intervals import Interval
from zoo.benchmarking.results import (
    CaseResult,
    ExportTime,
    Figures,
    Latency,
    Measurement,
    Rival,
    ScalingRow,
    SuiteResult,
)
from zoo.drawing.text import one_line

Cells = dict[str, str]  # one row, by the heads of its columns
Table = tuple[list[str], list[list[str]]]  # head and rows
RIVALS = {"torch": "PyTorch", "stock": "Stock Paddle"}
_EXPORTS = {"paddle": "Paddle Inference", "onnx": "ONNX Runtime", "int8": "ONNX Runtime, INT8"}
_NUM_OPERATORS = 25
_OVERVIEW = (
    *("Case", "Input", "Unit", "paddle-zoo", *RIVALS.values(), "Ratio", "PyTorch variant"),
    *(*_EXPORTS.values(), "Peak memory", "PyTorch peak memory", "GFLOP per step", "Utilisation"),
)
_MAIN_RESULT_ONLY = ("step_s", "flops", "onnx")  # which the rows of other counts must not repeat
_CSV_KEYS = (
    *("name", "mode", "status", "unit", "ips.median", "ips.low", "ips.high", "step_s", "batch_size", "shapes"),
    *("micro_batch_size", "precision", "to_static", "ranks", "threads", "workers", "rival.name", "rival.variant"),
    *("rival.ips.median", "rival.ips.low", "rival.ips.high", "ratio.median", "ratio.low", "ratio.high"),
    *("flops.per_step", "flops.per_second", "flops.matmul_per_second", "flops.utilisation", "waiting_share"),
    *("latency_s.p50", "latency_s.p90", "latency_s.p99", "efficiency.median", "peak_tensor_bytes"),
    *("peak_resident_bytes", "max_batch_size", "estimated_max_batch_size", "errors", "environment.hardware.device"),
    *("environment.hardware.processor", "environment.versions", "environment.commit", "date", "warnings", "cause"),
    *("command", "rival.peak_resident_bytes", "rival.variants_tried", "rival.latency_s.p50", "framework_commit"),
    *("onnx.figures.ips.median", "onnx.figures.ips.low", "onnx.figures.ips.high", "onnx.figures.latency_s.p50"),
    "onnx.cause",
    *(
        f"exports.{kind}.{key}"
        for kind in _EXPORTS
        for key in ("figures.ips.median", "figures.latency_s.p50", "ratio.median", "ratio.low", "ratio.high", "cause")
    ),
)


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value) or 1)))}f}"


def with_interval(interval: Interval, spell: Callable[[float], str] = number) -> str:
    return f"{spell(interval.median)} ({spell(interval.low)} to {spell(interval.high)})"


def times(value: float) -> str:
    return f"{value:.2f}"


def label(result: CaseResult) -> str:
    """The name, with what sets the case apart from plain training."""
    precision = result.precision if isinstance(result, Measurement) else result.case.get("precision", "fp32")
    ranks = result.ranks if isinstance(result, Measurement) else result.case.get("nproc", 1)
    parts = [result.name]
    if result.mode not in ("train", "op"):
        parts.append(result.mode)
    if precision != "fp32":
        parts.append(precision)
    if result.case.get("to_static"):
        parts.append("to_static")
    if ranks > 1:
        parts.append(f"{ranks} processes")
    return ", ".join(parts)


def _rival_cells(result: Measurement | ScalingRow) -> Cells:
    if result.rival is None or result.ratio is None:
        return {}
    return {RIVALS[result.rival.name]: with_interval(result.rival.ips), "Ratio": with_interval(result.ratio, times)}


def _variant_cells(rival: Rival | None) -> Cells:
    return {"PyTorch variant": variants.spelt(rival.variant)} if rival and rival.variant else {}


def _peak_cells(result: Measurement) -> Cells:
    """A reader's memory is mostly in its workers, which are not counted."""
    if result.rival is None or result.rival.name != "torch" or result.mode == "reader":
        return {}
    peaks = {"Peak memory": result.peak_resident_bytes, "PyTorch peak memory": result.rival.peak_resident_bytes}
    return {head: format_bytes(peak) for head, peak in peaks.items() if peak}


def _exports(result: Measurement) -> dict[str, ExportTime]:
    """By title."""
    found = result.exports | ({"onnx": result.onnx} if result.onnx else {})
    return {_EXPORTS[kind]: one for kind, one in found.items()}


def _export_cells(result: Measurement) -> Cells:
    exports = _exports(result).items()
    return {title: with_interval(one.figures.ips) if one.figures else f"none: {one.cause}" for title, one in exports}


def _latency_cells(latency: Latency | None) -> Cells:
    if latency is None:
        return {}
    percentiles = {"p50": latency.p50, "p90": latency.p90, "p99": latency.p99}
    cells = {f"{name}, ms": number(1e3 * seconds) for name, seconds in percentiles.items()}
    return cells | {"Calls": str(latency.calls)}


def _thread_rows(result: Measurement, row: ScalingRow) -> Iterator[Cells]:
    """Each side's rate and latency at one count of threads."""
    sides = {"paddle-zoo": (row.ips, row.ratio, row.latency_s)}
    if row.rival:
        sides[RIVALS[row.rival.name]] = (row.rival.ips, None, row.rival.latency_s)
    for kind, one in row.exports.items():
        if one.figures:
            sides[_EXPORTS[kind]] = (one.figures.ips, one.ratio, one.figures.latency_s)
    has_ratios = len(sides) > 1
    head = f"Ratio to {RIVALS[row.rival.name] if row.rival else 'paddle-zoo'}"
    for title, (ips, ratio, latency) in sides.items():
        is_rival = row.rival is not None and title == RIVALS[row.rival.name]
        threads = (row.rival.threads if row.rival and is_rival else None) or row.threads  # stock Paddle keeps its own
        cells = {label(result): title, "Threads": str(threads), result.unit: with_interval(ips)}
        if has_ratios:
            cells[head] = with_interval(ratio, times) if ratio else ""
        yield cells | _latency_cells(latency)


def _overview(result: CaseResult) -> Cells:
    if not isinstance(result, Measurement):
        return {"Case": label(result), "paddle-zoo": result.status}
    shape = next(iter(result.shapes.values())) if result.shapes else [result.batch_size]
    cells = {
        "Case": label(result),
        "Input": "x".join(map(str, shape)),
        "Unit": result.unit,
        "paddle-zoo": with_interval(result.ips),
        **_rival_cells(result),
    }
    cells |= _variant_cells(result.rival) | _peak_cells(result) | _export_cells(result)
    if flops := result.flops:
        cells |= {"GFLOP per step": number(flops.per_step / 1e9), "Utilisation": f"{flops.utilisation:.0%}"}
    return cells


def _side_cells(side: Figures, mode: str) -> Cells:
    cells = {}
    if side.waiting_share is not None:
        cells["Waiting for data"] = f"{side.waiting_share:.1%}"
    cells |= _latency_cells(side.latency_s)
    if mode == "memory":
        peaks = {"Peak tensor memory": side.peak_tensor_bytes, "Peak host memory": side.peak_resident_bytes}
        cells |= {head: format_bytes(peak) for head, peak in peaks.items() if peak is not None}
    if isinstance(side, Measurement) and side.estimate:
        cells["Estimated tensor memory"] = f"{format_bytes(side.estimate.tensor_bytes)} ({side.estimate.error:+.1%})"
    return cells


def _details(result: Measurement) -> Iterator[Cells]:
    """What a mode finds besides the rate. Each mode fills only its own fields."""
    if result.by_threads:
        for row in result.by_threads:
            yield from _thread_rows(result, row)
        return
    name = label(result)
    sides: dict[str, Figures] = {"paddle-zoo": result}
    if result.rival:
        sides[RIVALS[result.rival.name]] = result.rival
    if result.onnx and result.onnx.figures:
        sides["ONNX Runtime"] = result.onnx.figures
    for row in result.by_workers:
        rival = _rival_cells(row) | _variant_cells(row.rival)
        yield {"Workers": str(row.workers), result.unit: with_interval(row.ips), **rival}
    for row in result.by_ranks:
        efficiency = with_interval(row.efficiency, "{:.0%}".format) if row.efficiency else ""
        yield {"Processes": str(row.ranks), result.unit: with_interval(row.ips), "Efficiency": efficiency}
    if result.memory_bytes is not None:
        head = f"Largest batch in {format_bytes(result.memory_bytes)}"
        yield {name: "Measured", head: f"{result.max_batch_size:,}"}
        yield {name: "Estimated", head: f"{result.estimated_max_batch_size:,}"}
    for one in result.operators[:_NUM_OPERATORS]:
        cost = {"ms per step": number(1e3 * one.seconds), "Share": f"{one.share:.1%}"}
        yield {name: one.name, "Calls per step": f"{one.calls:g}", **cost}
    for part, error in result.errors.items():
        yield {name: part, "Error against PyTorch": f"{error:.1e}"}
    for title, side in sides.items():
        for part, seconds in side.passes_s.items():
            yield {name: f"{title}, {part}", "ms": number(1e3 * seconds)}
        if cells := _side_cells(side, result.mode):
            yield {name: title, **cells}


def _table(rows: Sequence[Cells], order: Sequence[str] = ()) -> Table:
    used = dict.fromkeys(key for row in rows for key in row)
    head = [key for key in order or used if key in used]
    return head, [[row.get(key, "") for key in head] for row in rows]


def tables_of(suite: SuiteResult) -> Iterator[Table]:
    """An overview, and then the details of each case that has some."""
    yield _table([_overview(result) for result in suite.results], _OVERVIEW)
    for result in suite.measured:
        if rows := list(_details(result)):
            yield _table(rows)


def remarks(suite: SuiteResult) -> Iterator[str]:
    """The means, the machine, and whatever went wrong."""
    for mean in suite.means:
        yield (
            f"Geometric mean of {mean.cases} ratios to {RIVALS[mean.versus]} ({mean.mode}, {mean.precision}): "
            f"{with_interval(mean.geometric_mean, times)}. "
            f"The lowest is {times(mean.lowest.median)}, for {mean.lowest.name}."
        )
    yield from _variants_tried(suite.measured)
    yield from dict.fromkeys(map(_machine, suite.measured))
    for result in suite.results:
        if not isinstance(result, Measurement):
            yield f"{label(result)} ({result.status}): {result.cause}"
            continue
        if result.trace:
            yield f"Chrome trace: {result.trace}"
        for warning in result.warnings:
            yield f"Warning for {label(result)}: {warning}"


def _variants_tried(results: Sequence[Measurement]) -> Iterator[str]:
    """What the ratios were measured against."""
    names: dict[str, list[str]] = {}
    for result in results:
        rival = result.rival
        if rival is None or not rival.variants_tried:
            continue
        ran = [variant for variant in rival.variants_tried if variant not in rival.variants_failed]
        text = f"PyTorch used the fastest of {', '.join(ran)}" if ran[1:] else f"PyTorch used only {ran[0]}"
        untried = rival.variants_untried
        if any(map(variants.is_compiled, untried)) and not any(map(variants.is_compiled, rival.variants_tried)):
            untried = [*(variant for variant in untried if not variants.is_compiled(variant)), "torch.compile"]
        if untried:
            text += f". Not tried: {', '.join(untried)} (--variant all tries every one)"
        names.setdefault(text, []).append(result.name)
    for text, cases in names.items():
        yield f"For {', '.join(dict.fromkeys(cases))}, {text}."


def progress_line(result: CaseResult) -> str:
    if not isinstance(result, Measurement):
        return f"{label(result)}: {result.status}. {result.cause}"
    cells = _rival_cells(result) | _variant_cells(result.rival) | _export_cells(result)
    rival = "".join(f", {name} {text}" for name, text in cells.items())
    return f"{label(result)}: {with_interval(result.ips)} {result.unit}{rival}"


def statistic(results: Sequence[Measurement]) -> str:
    is_sure = all(result.method.confidence for result in results)
    return "Medians with 95% intervals" if is_sure else "Medians with the range of a few samples"


def _machine(result: Measurement) -> str:
    machine = result.environment
    hardware = machine.hardware
    software = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    if machine.commit:
        software += f"; commit {machine.commit}"
    return f"{statistic([result])}, on {hardware.device}; {hardware.processor}, {hardware.cores} cores; {software}."


def _escaped(text: str) -> str:
    """An underscore inside a word is no markup."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def markdown(suite: SuiteResult) -> str:
    blocks = []
    for head, rows in tables_of(suite):
        cells = [list(map(_escaped, row)) for row in (head, *rows)]
        blocks.append(tabulate(cells, headers="firstrow", tablefmt="github", disable_numparse=True))
    return "\n\n".join([*blocks, *map(_escaped, remarks(suite))]) + "\n"


def csv_rows(suite: SuiteResult) -> Iterator[list[object]]:
    """A row for each case, and for each count of workers, ranks or threads."""
    yield [key.replace("environment.", "").replace("figures.", "").replace(".", "_") for key in _CSV_KEYS]
    for result in (one.to_json() for one in suite.results):
        parts = result.get("by_workers") or result.get("by_ranks") or result.get("by_threads") or [{}]
        shared = {key: value for key, value in result.items() if key not in _MAIN_RESULT_ONLY or len(parts) == 1}
        yield from ([_field(shared | part, key) for key in _CSV_KEYS] for part in parts)


def _field(value: object, key: str) -> object:
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    if isinstance(value, dict):
        value = [f"{name} {item}" for name, item in value.items()]
    return "; ".join(value) if isinstance(value, list) else value
