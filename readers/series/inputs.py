"""The inputs of a forecaster's `predict`: tables to continue past their end, or windows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from readers.dataset import Dataset, Sample
from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.series.arrays import load_arrays
from readers.series.clock import following
from readers.series.description import Clock, Series
from readers.series.history import SeriesHistory, read_history
from readers.series.numbers import without_markers
from readers.series.read import as_array, as_csv, locate
from readers.series.settings import SeriesDataConfig
from readers.series.table import parse_table, read_table


@dataclass(frozen=True)
class Recent:
    """The end of one series, or one window."""

    rows: np.ndarray  # [rows, inputs], which end with the window
    name: str | None = None
    times: np.ndarray | None = None
    next_times: np.ndarray | None = None


@dataclass(frozen=True)
class ForecastInput:
    parts: list[Recent]
    is_several: bool  # whether the input has an axis of series or of windows, however long
    clock: Clock | None = None
    notes: list[str] = field(default_factory=list)


class ForecastInputs(Dataset):
    def __init__(self, inputs: Sequence[Any], series: Series, config: SeriesDataConfig) -> None:
        self._inputs = inputs
        self._series = series
        self._config = config
        self._window = series.window or config.window

    def __len__(self) -> int:
        return len(self._inputs)

    def name(self, index: int) -> str:
        given = self._inputs[index]
        return os.fspath(given) if isinstance(given, str | os.PathLike) else f"input {index}"

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {"request": np.array(self._request(self._inputs[index], self.name(index)))}

    def _request(self, given: Any, name: str) -> ForecastInput:
        config = self._config
        findings = Findings()
        is_table = self._series.kind == "table"
        reading = Reading(config)
        if isinstance(given, str | os.PathLike):
            path, is_arrays = locate(Path(given).expanduser())
            if is_arrays:
                arrays = load_arrays(path, config)
                x = next(arrays["X", split] for split in ("", "test", "val", "train") if ("X", split) in arrays)
                return self._from_array(x, name)
            if not is_table:
                raise DataError(f"{name}: the model was trained on arrays; give windows as an .npy or .npz file.")
            table = read_table(path, reading, findings)
        elif isinstance(given, pd.DataFrame | pd.Series) and is_table:
            config = config.model_copy(update={"separator": "comma", "header_line": 1, "decimal": "point"})
            kinds = (given.index.dtype, *np.atleast_1d(given.dtypes))
            if any(map(pd.api.types.is_datetime64_any_dtype, kinds)):
                config = config.model_copy(update={"time_format": None})
            table = parse_table(name, iter(as_csv(given).split("\n")), Reading(config))
        else:
            return self._from_array(as_array(given, name), name)
        history = read_history(table, reading, findings, self._series).recoded(self._series.inputs, findings)
        inputs = history.inputs(config)
        gaps = history.follows_gap(config)
        groups = np.split(np.arange(len(inputs)), np.flatnonzero(history.starts_series())[1:])
        parts = [self._recent(history, inputs, gaps, rows, findings) for rows in groups]
        return ForecastInput(
            parts, history.series_names is not None, history.clock, [*reading.warnings, *findings.lines()]
        )

    def _recent(
        self, history: SeriesHistory, inputs: np.ndarray, gaps: np.ndarray, rows: np.ndarray, findings: Findings
    ) -> Recent:
        name = history.series_names[history.series[rows[0]]] if history.series_names else None
        where = history.source + (f", series {name}" if name else "")
        window = rows[-self._window :]
        if len(rows) < self._window:
            raise DataError(f"{where}: has {len(rows)} rows, but a forecast needs {self._window}; give more rows.")
        if len(missing := np.argwhere(np.isnan(inputs[window]))):
            row, column = missing[-1]
            raise DataError(
                f"{where}, line {history.lines[window[row]]}, column {history.names[column]}: a value of the last "
                f"{self._window} rows is missing; complete it, or set data.fill=previous."
            )
        if gaps[window[1:]].any():
            raise DataError(
                f"{where}, line {history.lines[window[gaps[window]][-1]]}: follows a gap in the last {self._window} "
                "rows; add the missing rows, or set data.consecutive=true."
            )
        for row in window[np.isnan(history.values[window]).any(axis=1)]:
            findings.repair("missing input was filled from the past", f"line {history.lines[row]}")
        shown = rows[-max(2 * self._window, 4 * self._series.horizon) :]
        if history.times is None or history.clock is None or history.clock.step is None:
            return Recent(inputs[shown], name)
        next_times = following(history.times[rows], history.clock, self._series.horizon)
        return Recent(inputs[shown], name, history.times[shown], next_times)

    def _from_array(self, array: np.ndarray, name: str) -> ForecastInput:
        columns = self._series.inputs
        window = self._window
        shape = list(array.shape)
        if any(column.categories is not None for column in columns):
            raise DataError(f"{name}: the model reads a column of text, so give it a table and not an array.")
        if len(columns) == 1 and (array.ndim == 1 or (array.ndim == 2 and array.shape[1] > 1)):
            array = array[..., None]
        if array.ndim not in (2, 3) or array.shape[-1] != len(columns) or array.shape[-2] < window or not array.size:
            raise DataError(
                f"{name}: has the shape {shape}; give an array of [{window} or more rows, {len(columns)} columns], or "
                "several of them stacked on a new first axis."
            )
        windows = without_markers(array[..., -window:, :].astype(np.float64), self._config)
        if len(missing := np.argwhere(np.isnan(windows))):
            position = missing[0] + np.array(array.shape) - windows.shape
            raise DataError(f"{name}: the value at {position.tolist()} is missing or infinite; complete the window.")
        windows = windows[..., list(self._series.table_order or range(len(columns)))]
        return ForecastInput([Recent(rows) for rows in windows.reshape(-1, window, len(columns))], array.ndim == 3)
