"""A folder of results, and reading one back. Its logs are as PaddlePaddle/benchmark's parser wants them."""

import io
import os
from pathlib import Path

from pydantic import ValidationError

from readers.errors import DataError
from readers.files import as_file_name
from readers.text.decoding import read_text
from readers.text.json_files import parse_json
from zoo.benchmarking import tables
from zoo.benchmarking.results import FORMAT, CaseResult, Measurement, SuiteResult, TimedSample, Unmeasured
from zoo.benchmarking.runner import LEARNING_RATE, Sample
from zoo.runs.storage import make_folder, to_json, write_atomically
from zoo.spreadsheet import to_csv

RESULTS = "results.json"
_REMEDY = "give what `zoo benchmark` wrote with --out or --json"


def write(document: Measurement | SuiteResult, folder: Path) -> None:
    from zoo.benchmarking.chart import draw

    suite = document if isinstance(document, SuiteResult) else SuiteResult(format=FORMAT, results=[document])
    write_atomically(folder / RESULTS, to_json(document.to_json()))
    write_atomically(folder / "results.csv", to_csv(tables.csv_rows(suite)))
    texts = {"results.md": tables.markdown(suite)}
    for position, result in enumerate(suite.results, 1):
        if isinstance(result, Measurement):
            name = _log_name(result)
            if f"train_log/{name}" in texts:
                name = f"{position}_{name}"
            texts[f"train_log/{name}"] = _log_text(result)
    make_folder(folder / "train_log")
    for name, text in texts.items():
        write_atomically(folder / name, text.encode("utf-8", "backslashreplace"))
    if (figure := draw(suite)) is not None:
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        write_atomically(folder / "chart.png", picture.getvalue())


def log_line(sample: Sample | TimedSample, epoch: int, number: int, total: int, unit: str, num_ranks: int) -> str:
    """`ips:` is followed by a bare number, that of one card."""
    kind = "[BENCH]" if sample.loss is None else "[TRAIN]"
    loss = "" if sample.loss is None else f"loss: {sample.loss:.4f}, lr: {LEARNING_RATE:.6f}, "
    costs = f"batch_cost: {sample.seconds / sample.steps:.6f}, reader_cost: {sample.waiting_s / sample.steps:.6f}"
    rate = sample.count / sample.seconds / num_ranks
    return f"{kind} epoch: {epoch}, iter: {number}/{total}, {loss}{costs}, ips: {rate:.4f} {unit}"


def _log_text(result: Measurement) -> str:
    """A line for each timed sample of ours. Its round stands as the epoch."""
    samples = [(epoch, sample) for epoch, one in enumerate(result.samples, 1) for sample in one]
    return "".join(
        log_line(sample, epoch, number, len(samples), result.unit, result.ranks) + "\n"
        for number, (epoch, sample) in enumerate(samples, 1)
    )


def _log_name(result: Measurement) -> str:
    model = as_file_name(result.name, 80) + ("" if result.mode == "train" else f"_{result.mode}")
    ending = "d2sT_log" if result.to_static else "log"
    return f"paddle-zoo_{model}_bs{result.batch_size}_{result.precision}_DP_N1C{result.ranks}_{ending}"


def read(source: str | os.PathLike[str]) -> list[CaseResult]:
    """A folder of results, or the JSON of one case or of a suite."""
    path = Path(source).expanduser()
    path = path / RESULTS if path.is_dir() else path
    if not path.is_file():
        raise DataError(f"{path}: no such file; {_REMEDY}.")
    document = parse_json(read_text(path), path)
    version = document.get("format") if isinstance(document, dict) else None
    if version != FORMAT:
        remedy = "upgrade paddle-zoo" if isinstance(version, int) and version > FORMAT else _REMEDY
        raise DataError(f"{path}: holds no benchmark results of format {FORMAT}; {remedy}.")
    entries = document.get("results", [document])
    if not isinstance(entries, list) or not entries:
        raise DataError(f"{path}: `results` is not a list of results; measure again.")
    results = []
    for number, entry in enumerate(entries, 1):
        is_measured = isinstance(entry, dict) and entry.get("status") == "ok"
        try:
            results.append(Measurement.model_validate(entry) if is_measured else Unmeasured.model_validate(entry))
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"])) or "it"
            raise DataError(f"{path}, result {number}: {key} is damaged ({problem['msg']}); measure again.") from None
    return results
