"""The tables of throughput, from the raw results in benchmarks/results."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from zoo.benchmarking import files, tables
from zoo.benchmarking.results import Measurement

RAW = Path(__file__).parents[1] / "benchmarks" / "results"
TRAINING = ("cpu", "cpu_vision", "cpu_gans", "cpu_text", "cpu_more")


def read(*names: str) -> list[Measurement]:
    return [result for name in names for result in files.read(RAW / f"{name}.json")]


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return tabulate(rows, head, tablefmt="github", disable_numparse=True) + "\n"


def _row(result: Measurement) -> dict[str, str]:
    shape = next(iter(result.shapes.values())) if result.shapes else [result.batch_size]
    row = {
        "Case": f"`{result.case.get('data') or result.name}`",
        "Input": "x".join(map(str, shape)),
        "Unit": result.unit,
        "paddle-zoo": tables.with_interval(result.ips),
        "PyTorch": tables.with_interval(result.rival.ips),
        "Ratio": tables.with_interval(result.ratio, tables.times),
        "Fastest PyTorch variant": result.rival.variant,
    }
    if result.mode != "reader":
        row["Peak GiB, ours / PyTorch's"] = " / ".join(
            f"{side.peak_resident_bytes / 2**30:.2f}" for side in (result, result.rival)
        )
    if result.mode == "infer":
        onnx = result.onnx and result.onnx.figures
        row["ONNX Runtime"] = tables.with_interval(onnx.ips) if onnx else "not timed"
    return row | {"Commit": result.environment.commit}


def _span(results: Sequence[Measurement]) -> tuple[str, str, str]:
    ratios = [result.ratio.median for result in results]
    return tuple(map(tables.times, (statistics.geometric_mean(ratios), min(ratios), max(ratios))))


def _hardware(results: Sequence[Measurement]) -> str:
    machines = {f"{one.environment.hardware.cores} cores of {one.environment.hardware.processor}" for one in results}
    return f"Hardware: {'; '.join(sorted(machines))}.\n"


def _overview(*names: str) -> str:
    results = read(*names)
    rows = list(map(_row, results))
    mean, low, high = _span(results)
    summary = f"The geometric mean of these {len(rows)} ratios is **{mean}**. They range from {low} to {high}.\n"
    return f"{table(list(rows[0]), [list(row.values()) for row in rows])}\n{summary}{_hardware(results)}"


def _by_threads(name: str) -> str:
    (result,) = read(name)
    rows = []
    for one in result.by_threads:
        sides = {"PyTorch": (one.rival.latency_s, None), "paddle-zoo": (one.latency_s, one.ratio)}
        for kind, title in (("onnx", "ONNX Runtime, float32"), ("int8", "ONNX Runtime, INT8")):
            sides[title] = (one.exports[kind].figures.latency_s, one.exports[kind].ratio)
        for title, (latency, ratio) in sides.items():
            speed = tables.with_interval(ratio, tables.times) if ratio else ""
            rows.append([str(one.threads), title, tables.number(1e3 * latency.p50), speed, result.environment.commit])
    head = ["Threads", "Runtime", "Median latency, ms", "Speed relative to PyTorch", "Commit"]
    return f"{table(head, rows)}\n{_hardware([result])}"


def _software() -> str:
    results = read(*(path.stem for path in sorted(RAW.glob("*.json"))))
    versions = {f"{name} {version}" for one in results for name, version in one.environment.versions.items()}
    return f"Software: {', '.join(sorted(versions))}.\n"


def blocks() -> dict[str, str]:
    """By the text of the comment that opens each."""
    training = read(*TRAINING)
    mean, low, high = _span(training)
    return {
        "throughput: software": _software(),
        "throughput: training": _overview(*TRAINING),
        "throughput: training_other": _overview("cpu_other"),
        "throughput: inference": _overview("cpu_infer"),
        "throughput: inference_other": _overview("cpu_infer_other"),
        "throughput: int8": _by_threads("bert_infer"),
        "throughput: reader": _overview("reader", "reader_other"),
        "throughput: en": (
            f"On two CPU cores, training runs at **{mean}x the speed of PyTorch**. That is the geometric mean of\n"
            f"[{len(training)} cases](docs/reference/benchmarks.md), which range from {low}x to {high}x.\n"
        ),
        "throughput: zh": (
            f"在两个 CPU 核心上，训练速度是 **PyTorch 的 {mean} 倍**。"
            f"这是 [{len(training)} 项测试](docs/reference/benchmarks.md)的几何平均值，"
            f"各项在 {low} 倍到 {high} 倍之间。\n"
        ),
    }
