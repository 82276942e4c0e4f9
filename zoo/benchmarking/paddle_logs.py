"""Logs and result files in the form of PaddlePaddle/benchmark, for our side and for the baseline's."""

import json
import statistics
from collections.abc import Iterator, Sequence

from readers.files import as_file_name
from zoo.benchmarking.results import Figures, Measurement, SuiteResult, TimedSample
from zoo.benchmarking.runner import LEARNING_RATE, Sample

FOLDERS = ("train_log", "index")
_SKIP_STEPS = 10  # as most of that project's jobs have it. Nearly all others skip 20, or fewer than 10
_TRIMMED = 5  # its parser drops at least this many of the highest rates, and of the lowest
ENOUGH_LINES = 20 + 2 * _TRIMMED + 1
_REPOSITORIES = {"torch": "pytorch", "stock": "stock-paddle"}


def log_line(sample: Sample | TimedSample, epoch: int, number: int, total: int, unit: str, num_ranks: int) -> str:
    """`ips:` is followed by a bare number, that of one GPU."""
    kind = "[BENCH]" if sample.loss is None else "[TRAIN]"
    loss = "" if sample.loss is None else f"loss: {sample.loss:.4f}, lr: {LEARNING_RATE:.6f}, "
    costs = f"batch_cost: {sample.seconds / sample.steps:.6f}, reader_cost: {sample.waiting_s / sample.steps:.6f}"
    return f"{kind} epoch: {epoch}, iter: {number}/{total}, {loss}{costs}, ips: {_rate(sample, num_ranks):.4f} {unit}"


def texts_of(suite: SuiteResult) -> dict[str, str]:
    """By their paths in a folder of results."""
    texts: dict[str, str] = {}
    for position, result in enumerate(suite.results, 1):
        if not isinstance(result, Measurement):
            continue
        paddle = result.environment.versions.get("paddle")
        sides: list[tuple[str, Figures, str | None]] = [("paddle-zoo", result, paddle)]
        if rival := result.rival:
            sides.append((_REPOSITORIES[rival.name], rival, rival.versions.get("torch", paddle)))
        ending = f"{_model_name(result)}_N1C{result.ranks}{'_d2sT' if result.to_static else ''}"
        prefix = f"{position}_" if f"train_log/paddle-zoo_{ending}_log" in texts else ""
        for repository, side, version in sides:
            stem = f"{prefix}{repository}_{ending}"
            texts[f"train_log/{stem}_log"] = _log_text(result, side)
            texts[f"index/{stem}_speed"] = json.dumps(_speed(result, side, version))
    return texts


def remarks(suite: SuiteResult) -> Iterator[str]:
    if short := [result.name for result in suite.measured if sum(map(len, result.samples)) < ENOUGH_LINES]:
        yield (
            f"The logs of {', '.join(dict.fromkeys(short))} have under {ENOUGH_LINES} lines, so the log parser of "
            f"PaddlePaddle/benchmark may report an ips of 0 (it needs {2 * _TRIMMED + 1} lines after those it skips). "
            "If you use that parser, add --rounds 3 --samples 11."
        )


def _rate(sample: Sample | TimedSample, num_ranks: int) -> float:
    return round(sample.count / sample.seconds / num_ranks, 4)


def _model_name(result: Measurement) -> str:
    model = as_file_name(result.name, 80) + ("" if result.mode == "train" else f"_{result.mode}")
    return f"{model}_bs{result.batch_size}_{result.precision}_DP"


def _log_text(result: Measurement, side: Figures) -> str:
    """A line for each timed sample. Its round stands as the epoch."""
    samples = [(epoch, sample) for epoch, one in enumerate(side.samples, 1) for sample in one]
    return "".join(
        log_line(sample, epoch, number, len(samples), result.unit, result.ranks) + "\n"
        for number, (epoch, sample) in enumerate(samples, 1)
    )


def _parsed_rate(rates: Sequence[float]) -> float:
    """The trimmed mean that the parser finds. Where it would find too few lines, the median of all."""
    counted = sorted(rates[_SKIP_STEPS:])
    cut = max(_TRIMMED, len(counted) // 20)
    return statistics.mean(counted[cut:-cut]) if len(counted) > 2 * cut else statistics.median(rates)


def _speed(result: Measurement, side: Figures, version: str | None) -> dict[str, object]:
    """The keys and the types are those that its parser writes."""
    samples = [sample for one in side.samples for sample in one]
    loss = samples[-1].loss
    return {
        "model_branch": None,
        "model_commit": result.environment.commit,
        "model_name": _model_name(result),
        "batch_size": result.batch_size,
        "fp_item": result.precision,
        "run_mode": "DP",
        "convergence_value": 0 if loss is None else f"{loss:.4f}",
        "convergence_key": "" if loss is None else "loss:",
        "ips": round(result.ranks * _parsed_rate([_rate(sample, result.ranks) for sample in samples]), 3),
        "speed_unit": result.unit,
        "device_num": f"N1C{result.ranks}",
        "model_run_time": str(round(sum(sample.seconds for sample in samples))),
        "frame_commit": side.framework_commit,
        "frame_version": version,
    }
