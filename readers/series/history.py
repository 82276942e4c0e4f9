"""A table as series in time order: which columns count, sorting, repeated times, and gaps."""

import hashlib
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from readers.errors import DataError, some
from readers.files import natural_key
from readers.findings import Findings
from readers.plausibility import far_values
from readers.reading import Reading
from readers.series import clock as clocks
from readers.series.description import Clock, Column, Series
from readers.series.numbers import Numbers, is_missing, read_numbers
from readers.series.settings import DecimalMark, SeriesDataConfig
from readers.series.suspect_data import warn_of_outliers, warn_of_unit_change, warn_of_wide_layout
from readers.series.table import Table, folded
from readers.splits import SPLIT_NAMES, split_of_word
from readers.text.rows import number
from readers.text.split_files import SPLIT_FIELDS

_INDEX_NAMES = re.compile(r"unnamed: ?0|index|idx|id|no\.?|nr\.?|#|row|row[ _]?(id|no|number)|instant|序号|编号")
_TRAINED = "train on these columns"


@dataclass(frozen=True)
class SeriesHistory:
    """Rows by series, then by time."""

    source: str
    names: list[str]  # the targets come first
    num_targets: int
    positions: list[int]  # of these columns in the file
    values: np.ndarray  # [rows, columns], NaN where missing; a text column holds positions in `labels`
    labels: dict[str, list[str]]
    lines: np.ndarray
    series: np.ndarray  # positions in `series_names`
    series_names: list[str] | None
    times: np.ndarray | None
    clock: Clock | None
    decimal: DecimalMark | None
    stated: np.ndarray | None = None  # each row's position among train, val and test, if a column gives it

    def fingerprint(self) -> str:
        digest = hashlib.sha256(np.nan_to_num(self.values, nan=np.inf).tobytes())
        digest.update(self.series.astype("<i8").tobytes())
        digest.update(b"" if self.times is None else self.times.tobytes())
        return digest.hexdigest()

    def starts_series(self) -> np.ndarray:
        return np.diff(self.series, prepend=-1) != 0

    def follows_gap(self, config: SeriesDataConfig) -> np.ndarray:
        if config.consecutive or self.times is None or self.clock is None or self.clock.step is None:
            return np.zeros(len(self.lines), bool)
        return ~clocks.is_regular(np.diff(self.times, prepend=self.times[0]), self.clock.step) & ~self.starts_series()

    def inputs(self, config: SeriesDataConfig) -> np.ndarray:
        """The values, filled from the past of their own series if that was asked for."""
        if config.fill == "never":
            return self.values
        return pd.DataFrame(self.values).groupby(self.series).ffill().to_numpy()

    def recoded(self, columns: tuple[Column, ...], findings: Findings) -> "SeriesHistory":
        """With text numbered as in training, and -1 for what training never saw."""
        values = self.values.copy() if self.labels else self.values
        for at, (name, column) in enumerate(zip(self.names, columns, strict=True)):
            if column.categories is not None:
                known = {label: code for code, label in enumerate(column.categories)}
                codes = np.array([*(known.get(label, -1) for label in self.labels[name]), np.nan])
                values[:, at] = codes[np.nan_to_num(values[:, at], nan=-1).astype(int)]
                for label in (label for label in self.labels[name] if label not in known):
                    findings.warn("category that training never saw counts as none", f"{label[:40]} in {name}")
        return replace(self, values=values)


def read_history(
    table: Table, reading: Reading[SeriesDataConfig], findings: Findings, trained: Series | None = None
) -> SeriesHistory:
    """With `trained`, the columns and the step are that model's."""
    config = reading.config
    usual = trained.clock if trained else None
    id_column = table.find([config.series_id], "data.series_id")[0] if config.series_id else table.series_column
    time_columns = [] if trained and not usual else clocks.find_time_columns(table, config)
    if usual and not time_columns and config.time is None:
        time_columns = table.find(usual.columns, "data.time")
    series, series_names = _series(table, id_column)
    times = clocks.read_times(table, time_columns, series, config, usual) if time_columns else None
    if not time_columns:
        warn_of_wide_layout(table, reading)
    split_column = _split_column(table, config)
    others = [name for name in table.names if name not in (*time_columns, id_column, split_column)]
    numbers = {name: _numbers(table, name, config) for name in others}
    if trained is None:
        targets, names = _choose(table, numbers, bool(time_columns), reading)
        texts = [name for name in names if numbers[name] is None]
    else:
        names = [table.find([column.name], _TRAINED)[0] for column in trained.inputs]
        targets = names[: len(trained.targets)]
        texts = [name for name, column in zip(names, trained.inputs, strict=True) if column.categories is not None]
    values, labels, decimal = _values(table, names, texts, numbers, config, trained)
    history = SeriesHistory(
        source=table.source,
        names=names,
        num_targets=len(targets),
        positions=list(map(table.names.index, names)),
        values=values,
        labels=labels,
        lines=table.lines,
        series=series,
        series_names=series_names,
        times=times.values if times else None,
        clock=times.clock if times else None,
        decimal=decimal,
    )
    history = _in_order(history, table, config, findings)
    _warn_of_suspect_data(history, reading)
    return _with_step(_with_splits(history, table, split_column), usual, reading)


def _warn_of_suspect_data(history: SeriesHistory, reading: Reading[SeriesDataConfig]) -> None:
    numeric = [None if name in history.labels else name for name in history.names]
    warn_of_outliers(history.values, numeric, lambda row: f"line {history.lines[row]}", reading)
    if history.series_names is None:
        warn_of_unit_change(history.values, numeric, lambda row: f"line {history.lines[row]}", reading)


def _split_column(table: Table, config: SeriesDataConfig) -> str | None:
    for name in (name for name in table.names if folded(name) in SPLIT_FIELDS and not config.has_first_rules):
        splits = {split_of_word(cell) for cell in set(table.cells(name)) if cell}
        if "train" in splits and None not in splits and len(splits) > 1:
            return name
    return None


def _with_splits(history: SeriesHistory, table: Table, column: str | None) -> SeriesHistory:
    if column is None:
        return history
    cells = np.array(table.cells(column), object)[np.searchsorted(table.lines, history.lines)]
    codes = {cell: list(SPLIT_NAMES).index(split) for cell in set(cells) if (split := split_of_word(cell))}
    return replace(history, stated=np.array([codes.get(cell, len(SPLIT_NAMES)) for cell in cells]))


def _with_step(history: SeriesHistory, usual: Clock | None, reading: Reading[SeriesDataConfig]) -> SeriesHistory:
    if history.times is None or history.clock is None:
        reading.note("No time column, so the rows are taken in the file's order (data.time).")
        return history
    step = clocks.usual_step(np.diff(history.times)[~history.starts_series()[1:]])
    clock = history.clock.model_copy(update={"step": step})
    if usual is not None and usual.step is not None:
        _check_step(history.source, clock, usual, reading.config)
        clock = clock.model_copy(update={"step": usual.step if clock.is_date == usual.is_date else step})
    for stray in far_values(history.times):
        (time,) = clocks.format_times(np.array([stray.value]), clock)
        reading.warn(
            f"line {history.lines[stray.first]} is for {time}, far from all other times; "
            "if that is a mistake, correct it."
        )
    first, last = clocks.format_times(np.array([history.times.min(), history.times.max()]), clock)
    every = f", every {clocks.describe_step(clock.step, clock.is_date)}" if clock.step else ""
    reading.note(f"Time: {some(clock.columns)} (data.time), from {first} to {last}{every}.")
    return replace(history, clock=clock)


def _check_step(source: str, own: Clock, trained: Clock, config: SeriesDataConfig) -> None:
    if own.step is None or trained.step is None or config.consecutive:
        return
    if own.is_date != trained.is_date or not clocks.is_regular(np.array(own.step), trained.step):
        here, there = (clocks.describe_step(clock.step or 0, clock.is_date) for clock in (own, trained))
        raise DataError(
            f"{source}: has a row every {here}, but the model was trained on one every {there}; resample the rows, or "
            "set data.consecutive=true to use them as they are."
        )


def _numbers(table: Table, name: str, config: SeriesDataConfig) -> Numbers | None:
    return read_numbers(table.cells(name), lambda row: table.place(row, name), config)


def _is_index(table: Table, name: str, values: np.ndarray) -> bool:
    """Whole numbers without repeats under a name like `id`, or a first column that counts the rows."""
    values = values[~table.is_blank]
    if _INDEX_NAMES.fullmatch(folded(name)) or name == "column_1":
        is_whole = (values == np.round(values)).all()
        return bool(
            is_whole and len(np.unique(values)) > 0.9 * len(values) and (name != "column_1" or values.min() < 2)
        )
    return name == table.names[0] and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _choose(
    table: Table, numbers: dict[str, Numbers | None], has_time: bool, reading: Reading[SeriesDataConfig]
) -> tuple[list[str], list[str]]:
    """The targets, and all the columns to read."""
    config = reading.config
    unused: dict[str, str] = {}
    parts = clocks.calendar_parts(list(numbers)).values() if has_time else ()
    for name, column in numbers.items():
        values = next(iter(column.readings.values()), None) if column else None
        if column is None:
            unused[name] = "text"
        elif values is not None and np.isnan(values).all():
            unused[name] = "empty"
        elif values is not None and len(numbers) > 1 and _is_index(table, name, values):
            unused[name] = "row numbers"
        elif name in parts and column.marked is None and folded(name) not in ("min", "mo", "hr"):
            unused[name] = "part of the time"
    numeric = [name for name in numbers if name not in unused]
    features = numeric if config.features is None else table.find(config.features, "data.features")
    chosen = table.find(config.target, "data.target") if config.target else None
    targets = chosen or [name for name in features if numbers.get(name)] or numeric
    for name in (*targets, *features):
        if name not in numbers or unused.get(name) == "empty" or (name in targets and numbers[name] is None):
            what = unused.get(name, "the time or the series id")
            raise DataError(
                f"{table.source}: the column {name} is {what}, and the numeric ones are {some(numeric, 30) or 'none'}; "
                f"correct data.{'target' if name in targets else 'features'}."
            )
    if not targets:
        raise DataError(
            f"{table.source}: has no column of numbers to forecast among {some(table.names, 30)}; "
            "set data.target, or correct data.separator or data.time."
        )
    names = list(dict.fromkeys([*targets, *features]))
    extra = f", also reading {some(names[len(targets) :])} (data.features)" if len(names) > len(targets) else ""
    reading.note(f"Forecasting {some(targets)} (data.target){extra}.")
    if left := [f"{name} ({why})" for name, why in unused.items() if name not in names]:
        reading.note(f"Not used: {some(left)}; to use a text column as categories, name it in data.features.")
    return targets, names


def _values(
    table: Table,
    names: list[str],
    texts: list[str],
    numbers: dict[str, Numbers | None],
    config: SeriesDataConfig,
    trained: Series | None,
) -> tuple[np.ndarray, dict[str, list[str]], DecimalMark | None]:
    marks = {column.evidence for column in numbers.values() if column and column.evidence}
    marks = marks or ({trained.decimal} if trained and trained.decimal else set())
    values = np.empty((len(table.lines), len(names)))
    labels = {}
    for at, name in enumerate(names):
        if name in texts:
            cells = [None if is_missing(cell, config) else cell for cell in table.cells(name)]
            codes, found = pd.factorize(np.array(cells, object), sort=True)
            values[:, at] = np.where(codes < 0, np.nan, codes)
            labels[name] = list(found)
        elif (column := numbers.get(name)) is None:
            raise DataError(
                f"{table.source}: the column {name} held numbers in training, but does not here; correct it."
            )
        else:
            values[:, at] = column.values(marks, table.separator)
            own = (entry.rpartition("=") for entry in config.missing_values)
            markers = [number(text) for owner, _, text in own if folded(owner) == folded(name)]
            values[np.isin(values[:, at], [marker for marker in markers if marker is not None]), at] = np.nan
    return values, labels, next(iter(marks)) if len(marks) == 1 else None


def _series(table: Table, column: str | None) -> tuple[np.ndarray, list[str] | None]:
    if column is None:
        return np.zeros(len(table.lines), np.int64), None
    cells = table.cells(column)
    if (nameless := np.array([not cell for cell in cells]) & ~table.is_blank).any():
        raise DataError(f"{table.place(int(nameless.argmax()), column)}: is blank; name the series in every row.")
    names = sorted(set(cells) - {""}, key=natural_key)
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(cell, -1) for cell in cells]), names


def _in_order(history: SeriesHistory, table: Table, config: SeriesDataConfig, findings: Findings) -> SeriesHistory:
    times = history.times
    series = history.series
    lines = history.lines
    if times is None:
        rows = np.flatnonzero(series >= 0)
        rows = rows[np.argsort(series[rows], kind="stable")]
        return replace(history, values=history.values[rows], lines=lines[rows], series=series[rows])
    for row in np.flatnonzero(np.isnan(times) & ~table.is_blank):
        findings.skip("row without a time", f"line {lines[row]}", sample=False)
    rows = np.flatnonzero(~np.isnan(times))
    grouped = rows[np.argsort(series[rows], kind="stable")]
    for row in grouped[1:][(np.diff(times[grouped]) < 0) & (np.diff(series[grouped]) == 0)]:
        findings.repair("row out of time order was sorted", f"line {lines[row]}")
    rows = rows[np.lexsort((times[rows], series[rows]))]
    repeats = np.flatnonzero((np.diff(times[rows]) == 0) & (np.diff(series[rows]) == 0)) + 1
    later, earlier = history.values[rows[repeats]], history.values[rows[repeats - 1]]
    if (differs := ((later != earlier) & ~(np.isnan(later) & np.isnan(earlier))).any(axis=1)).any():
        at = repeats[differs.argmax()]
        raise _repeated_time(history, table, rows[at - 1], rows[at], config)
    for row in rows[repeats]:
        findings.repair("repeated row was read once", f"line {lines[row]}")
    rows = np.delete(rows, repeats)
    return replace(history, values=history.values[rows], lines=lines[rows], series=series[rows], times=times[rows])


def _repeated_time(
    history: SeriesHistory, table: Table, first: int, second: int, config: SeriesDataConfig
) -> DataError:
    assert history.times is not None and history.clock is not None
    rows = ~np.isnan(history.times)

    def tells_apart(name: str) -> bool:
        frame = pd.DataFrame({"time": history.times, "id": table.cells(name)})[rows]
        return frame["id"].nunique() <= len(frame) / 4 and frame.duplicated().mean() < 0.01

    unread = [name for name in table.names if name not in history.names] + history.names[:3]
    candidate = next((name for name in unread if name not in history.clock.columns and tells_apart(name)), None)
    remedy = "if the file holds several series, set data.series_id to the column that names them"
    if candidate and not config.series_id and pd.Series(history.times).duplicated().mean() > 0.1:
        remedy = f"if the file holds several series, set data.series_id={candidate}"
    return DataError(
        f"{table.source}, lines {table.lines[first]} and {table.lines[second]}: have different values, but both are "
        f"for {clocks.format_times(history.times[[first]], history.clock)[0]}; {remedy}. "
        "Otherwise remove one row or set data.time. If the clocks went back, set data.timezone."
    )
