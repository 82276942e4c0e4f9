"""From a path, or from values in Python, to the checked splits of a forecaster."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from readers.account import leave_split, split_result, training_result
from readers.dataset import Data, Split
from readers.errors import DataError, some
from readers.files import list_folder
from readers.formats import other_format, unrecognised
from readers.overlap import Keys
from readers.reading import Reading
from readers.series.arrays import read_arrays_split, read_training_arrays, real
from readers.series.description import Series
from readers.series.settings import SeriesDataConfig
from readers.series.tabular import SPLITS, read_table_split, read_training_table
from readers.side_files import suffix_of, unpacked, without_packed_copies
from readers.splits import no_such_split, no_test_split, split_of_name

_EXPECTED = "expected a CSV file, or an .npz file with X and Y"


def _data_files(folder: Path) -> list[str]:
    names = [
        name for name in without_packed_copies(list_folder(folder)[1]) if suffix_of(name) in (".csv", ".tsv", ".npz")
    ]
    return [name for name in names if unpacked(name) == name] or names


def locate(path: Path) -> tuple[Path, bool]:
    """The data's file, or its folder of .npy files, and whether it is arrays."""
    if not path.exists():
        raise DataError(f"{path}: does not exist; {_EXPECTED}.")
    if path.is_dir():
        names = list_folder(path)[1]
        found = _data_files(path)
        if not found and any(name.endswith(".npy") for name in names):
            return path, True
        if len(found) != 1:
            message = f"{path}: holds {some(found or names) or 'no files'}; name one file: {_EXPECTED}."
            raise DataError(message) if found else unrecognised(path, message)
        path /= found[0]
    elif suffix_of(path) not in (".csv", ".txt") and (known := other_format(path)):
        raise DataError(known)
    return path, path.suffix.lower() in (".npz", ".npy")


def _split_files(path: Path) -> dict[str, Path]:
    """Of a folder with a file for each split, such as train.csv and val.csv. Empty for any other data."""
    named = [(split, name) for name in (_data_files(path) if path.is_dir() else ()) if (split := split_of_name(name))]
    files = {split: path / name for split, name in named}
    return files if len(files) == len(named) > 1 and "train" in files else {}


def read_training_data(path: Path, config: SeriesDataConfig) -> Data[Series]:
    """The splits `train` and `val`. The scales come from the first alone."""
    files = _split_files(path)
    reading = Reading(config, path=path)
    scored = files.get(config.validate_on)
    if files and config.validate_on == "test" and scored is None:
        raise no_test_split(path, "add test.csv")
    uncut = config.model_copy(update={"test_fraction": 0.0, "validate_on": "none" if scored else config.validate_on})
    file, is_arrays = locate(files.get("train", path))
    read = read_training_arrays if is_arrays else read_training_table
    series, splits = read(file, replace(reading, config=uncut) if files else reading)
    if scored:
        splits["val"] = _read_split(scored, config.validate_on, series, reading)

    def keys(split: str, reading: Reading[SeriesDataConfig]) -> Keys:
        return _read_split(files[split], split, series, reading).keys

    for split in (split for split in files if split not in ("train", config.validate_on)):
        leave_split(split, partial(keys, split), splits["train"].keys, reading)
    is_cut = config.validate_on == "val" and not scored
    remedy = "give --data the folder, with files named like train.csv and val.csv" if is_cut else None
    return training_result(series, splits, reading, remedy)


def read_split(path: Path, split: str, known: Series, config: SeriesDataConfig) -> Data[Series]:
    if split not in SPLITS:
        raise no_such_split(path, split, some(SPLITS))
    files = _split_files(path)
    reading = Reading(config, path=path)
    file = files.get(split) or files.get("train", path)
    return split_result(known, {split: _read_split(file, split, known, reading)}, reading)


def _read_split(path: Path, split: str, known: Series, reading: Reading[SeriesDataConfig]) -> Split:
    path, is_arrays = locate(path)
    if is_arrays != (known.kind == "arrays"):
        raise DataError(
            f"{path}: the model was trained on {'a table' if is_arrays else 'arrays'}; give the same kind of data."
        )
    if known.origin and reading.path and split != "train" and _split_files(reading.path).get(split) == path:
        # A split's own file is scored whole, even if it is a copy of training's.
        known = known.model_copy(update={"origin": known.origin.model_copy(update={"fingerprint": ""})})
    return (read_arrays_split if is_arrays else read_table_split)(path, split, known, reading)


def as_array(value: Any, where: str) -> np.ndarray:
    """From an array, a tensor, a data frame or nested lists."""
    try:
        array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
        return real(array.astype(np.float64) if array.dtype == object else array, where)
    except DataError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"{where}: is not an array of numbers ({error}); give one of a regular shape.") from error


def as_csv(frame: pd.DataFrame | pd.Series) -> str:
    """An index that is named, or holds times, becomes a column."""
    frame = frame.to_frame("value" if frame.name is None else frame.name) if isinstance(frame, pd.Series) else frame
    keeps_index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    if len(frame.columns) and not any(isinstance(name, str) for name in frame.columns):
        frame = frame.add_prefix("x")
    labels = [name or "time" for name in frame.index.names] if keeps_index else None
    return str(frame.to_csv(index=keeps_index, index_label=labels, lineterminator="\n"))


def store(value: Any, folder: Path) -> Path:
    """Write a pair (X, Y), a mapping of such arrays, a data frame, or one array of rows, as the file to read."""
    if isinstance(value, tuple | list) and len(value) == 2:
        value = dict(zip("XY", value, strict=True))
    if isinstance(value, Mapping):
        path = folder / "arrays.npz"
        arrays: dict[str, Any] = {str(key): as_array(array, f"data, {key}") for key, array in value.items()}
        np.savez(path, **arrays)
        return path
    if not isinstance(value, pd.DataFrame | pd.Series):
        rows = as_array(value, "data")
        if rows.ndim not in (1, 2):
            raise DataError(
                f"data: is one array of shape {list(rows.shape)}; give (X, Y), or one array of [rows, columns]."
            )
        value = pd.DataFrame(rows.astype(np.float64))
    path = folder / "table.csv"
    path.write_text(as_csv(value), encoding="utf-8")
    return path
