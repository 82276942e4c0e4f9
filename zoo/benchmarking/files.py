"""A folder of results, and reading one back."""

import io
import os
from pathlib import Path

from pydantic import ValidationError

from readers.errors import DataError
from readers.text.decoding import read_text
from readers.text.json_files import parse_json
from zoo.benchmarking import paddle_logs, tables
from zoo.benchmarking.results import FORMAT, CaseResult, Measurement, SuiteResult, Unmeasured
from zoo.runs.storage import make_folder, to_json, write_atomically
from zoo.spreadsheet import to_csv

RESULTS = "results.json"
_REMEDY = "give the output of `zoo benchmark --out` or `--json`"


def write(document: Measurement | SuiteResult, folder: Path) -> None:
    from zoo.benchmarking.chart import draw

    suite = document if isinstance(document, SuiteResult) else SuiteResult(format=FORMAT, results=[document])
    write_atomically(folder / RESULTS, to_json(document.to_json()))
    write_atomically(folder / "results.csv", to_csv(tables.csv_rows(suite)))
    texts = {"results.md": tables.markdown(suite), **paddle_logs.texts_of(suite)}
    for name in paddle_logs.FOLDERS:
        make_folder(folder / name)
    for name, text in texts.items():
        write_atomically(folder / name, text.encode("utf-8", "backslashreplace"))
    if (figure := draw(suite)) is not None:
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        write_atomically(folder / "chart.png", picture.getvalue())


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
        raise DataError(f"{path}: contains no benchmark results of format {FORMAT}; {remedy}.")
    entries = document.get("results", [document])
    if not isinstance(entries, list) or not entries:
        raise DataError(f"{path}: `results` is not a list of results; run the benchmark again.")
    results = []
    for number, entry in enumerate(entries, 1):
        is_measured = isinstance(entry, dict) and entry.get("status") == "ok"
        try:
            results.append(Measurement.model_validate(entry) if is_measured else Unmeasured.model_validate(entry))
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"])) or "it"
            raise DataError(
                f"{path}, result {number}: {key} is damaged ({problem['msg']}); run the benchmark again."
            ) from None
    return results
