"""From a path, or from values in Python, to the checked splits of a forecaster."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from readers.dataset import Data
from readers.errors import DataError, some
from readers.files import list_folder
from readers.series.arrays import read_arrays_split, read_training_arrays, real
from readers.series.description import Series
from readers.series.settings import SeriesDataConfig
from readers.series.tabular import SPLITS, read_table_split, read_training_table

_EXPECTED = "expected a CSV file, or an .npz file with X and Y"


def locate(path: Path) -> tuple[Path, bool]:
    """The data's file, or its folder of .npy files, and whether it is arrays."""
    if not path.exists():
        raise DataError(f"{path}: does not exist; {_EXPECTED}.")
    if path.is_dir():
        names = list_folder(path)[1]
        found = [name for name in names if name.lower().endswith((".csv", ".tsv", ".npz"))]
        if not found and any(name.endswith(".npy") for name in names):
            return path, True
        if len(found) != 1:
            raise DataError(f"{path}: holds {some(found or names) or 'no files'}; name one file: {_EXPECTED}.")
        path /= found[0]
    return path, path.suffix.lower() in (".npz", ".npy")


def read_training_data(path: Path, config: SeriesDataConfig) -> Data[Series]:
    """The splits `train` and `val`. The scales come from the first alone."""
    path, is_arrays = locate(path)
    return (read_training_arrays if is_arrays else read_training_table)(path, config)


def read_split(path: Path, split: str, known: Series, config: SeriesDataConfig) -> Data[Series]:
    path, is_arrays = locate(path)
    if split not in SPLITS:
        raise DataError(f"{path}: has no split {split!r}; choose {', '.join(SPLITS)}.")
    if is_arrays != (known.kind == "arrays"):
        raise DataError(f"{path}: the model was trained on {'a table' if is_arrays else 'arrays'}; give the same kind.")
    return (read_arrays_split if is_arrays else read_table_split)(path, split, known, config)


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
            raise DataError(f"data: is one array of shape {list(rows.shape)}; give (X, Y), or rows by columns.")
        value = pd.DataFrame(rows.astype(np.float64))
    path = folder / "table.csv"
    path.write_text(as_csv(value), encoding="utf-8")
    return path
