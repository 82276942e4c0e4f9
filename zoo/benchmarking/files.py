"""A folder of results, and reading one back."""

import io
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from readers.errors import DataError
from readers.text.decoding import read_text
from readers.text.json_files import parse_json
from zoo.benchmarking import logs, tables
from zoo.benchmarking.record import FORMAT, Result
from zoo.runs.storage import make_empty_folder, make_folder, to_json, write_atomically
from zoo.spreadsheet import to_csv

RESULTS = "results.json"
_Positive = Annotated[float, Field(gt=0)]


def claim(out: str | os.PathLike[str]) -> Path:
    """Before anything is measured, so that no result is lost to a folder that cannot take it."""
    folder = Path(out).expanduser()
    make_empty_folder(folder)
    return folder


def write(document: Result, folder: Path) -> None:
    from zoo.benchmarking.chart import draw

    write_atomically(folder / RESULTS, to_json(document))
    write_atomically(folder / "results.csv", to_csv(tables.csv_rows(document)))
    texts = {"results.md": tables.markdown(document)}
    for position, result in enumerate(tables.results_of(document), 1):
        if result["status"] == "ok":
            name = logs.log_name(result)
            texts[f"train_log/{f'{position}_' * (f'train_log/{name}' in texts)}{name}"] = logs.log_text(result)
    make_folder(folder / "train_log")
    for name, text in texts.items():
        write_atomically(folder / name, text.encode("utf-8", "backslashreplace"))
    if (figure := draw(document)) is not None:
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        write_atomically(folder / "chart.png", picture.getvalue())


class _Stored(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Interval(_Stored):
    median: _Positive
    low: _Positive
    high: _Positive

    @model_validator(mode="after")
    def _ordered(self) -> "_Interval":
        if not self.low <= self.median <= self.high:
            raise ValueError("the median lies outside its interval")
        return self


class _Heading(_Stored):
    name: str
    mode: str
    case: dict[str, Any]
    status: Literal["ok", "failed", "void"]


class _Environment(_Stored):
    hardware: dict[str, Any]


class _Row(_Stored):
    ips: _Interval
    workers: int | None = None
    ranks: int | None = None


class _Measured(_Heading, _Row):
    """The parts that a comparison reads."""

    unit: str
    environment: _Environment
    precision: str = "fp32"
    ranks: int = 1
    by_workers: list[_Row] = []
    by_ranks: list[_Row] = []
    peak_tensor_bytes: _Positive = 1
    max_batch_size: _Positive = 1


def read(source: str | os.PathLike[str]) -> Result:
    """A folder of results, or the JSON of one case or of a suite."""
    path = Path(source).expanduser()
    path = path / RESULTS if path.is_dir() else path
    if not path.is_file():
        raise DataError(f"{path}: no such file; give what `zoo benchmark` wrote with --out or --json.")
    document = parse_json(read_text(path, encoding_remedy="save it as UTF-8").content, path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        is_newer = isinstance(document, dict) and type(document.get("format")) is int and document["format"] > FORMAT
        remedy = "upgrade paddle-zoo" if is_newer else "give what `zoo benchmark` wrote with --out or --json"
        raise DataError(f"{path}: holds no benchmark results of format {FORMAT}; {remedy}.")
    if not isinstance(document.get("results", []), list) or document.get("results") == []:
        raise DataError(f"{path}: `results` is not a list of results; measure again.")
    for number, result in enumerate(tables.results_of(document), 1):
        try:
            (_Measured if _Heading.model_validate(result).status == "ok" else _Heading).model_validate(result)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"])) or "it"
            raise DataError(f"{path}, result {number}: {key} is damaged ({problem['msg']}); measure again.") from None
    return document
