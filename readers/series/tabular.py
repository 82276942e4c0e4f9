"""From a table to the windows of each split, cut by time."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from readers.dataset import Split
from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.series.clock import format_times
from readers.series.description import Column, Origin, Series
from readers.series.history import SeriesHistory, read_history
from readers.series.settings import SeriesDataConfig
from readers.series.table import read_table
from readers.series.windows import Spans, Windows, fit_columns
from readers.splits import SPLIT_NAMES, no_test_split

SPLITS = tuple(SPLIT_NAMES)
_MAX_CATEGORIES = 100
_GAP = "window across a gap in time"
_BLANK = "window with a missing value"


def split_ends(count: int, val_fraction: float, test_fraction: float) -> tuple[int, int]:
    """Where training and validation end."""
    test = round(count * test_fraction)
    return count - test - round(count * val_fraction), count - test


def _split_of_rows(history: SeriesHistory, origin: Origin) -> np.ndarray:
    """Positions in SPLITS. All series are cut at the same times, or without times each at the same share."""
    fractions = (origin.val_fraction, origin.test_fraction)
    if (stated := history.stated) is not None:
        if not (stated == 1).any():
            is_train = stated == 0
            times = None if history.times is None else history.times[is_train]
            train = replace(history, times=times, series=history.series[is_train], stated=None)
            stated = stated.copy()
            stated[is_train] = _split_of_rows(train, origin.model_copy(update={"test_fraction": 0.0}))
        return stated
    if history.times is not None:
        distinct, ranks = np.unique(history.times, return_inverse=True)
        return np.searchsorted(split_ends(len(distinct), *fractions), ranks, "right")
    counts = np.bincount(history.series).tolist()
    return np.concatenate([np.searchsorted(split_ends(n, *fractions), np.arange(n), "right") for n in counts])


def _first_in(flags: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """The first flagged row of each run of rows, or -1."""
    flagged = np.append(np.flatnonzero(flags), len(flags) + length)
    first = flagged[np.searchsorted(flagged, starts)]
    return np.where(first < starts + length, first, -1)


@dataclass(frozen=True)
class _WindowCutter:
    history: SeriesHistory
    config: SeriesDataConfig
    horizon: int

    def spans(self, name: str, rows: np.ndarray, findings: Findings) -> tuple[Spans, Spans]:
        """The windows whose targets all lie in `rows`. Their inputs may be earlier rows, which are known by then."""
        history = self.history
        window = self.config.window
        horizon = self.horizon
        starts = np.arange(max(len(rows) - window - horizon + 1, 0))
        if len(starts):
            is_inside = _first_in(~rows, starts + window, horizon) < 0
            starts = starts[is_inside & (history.series[starts] == history.series[starts + window + horizon - 1])]
        if not len(starts):
            raise self._too_short(name, int(rows.sum()))
        inputs = history.inputs(self.config)
        targets = history.values[:, : history.num_targets]
        gaps = _first_in(history.follows_gap(self.config), starts + 1, window + horizon - 1)
        unknown = _first_in(np.isnan(inputs).any(axis=1), starts, window)
        blanks = np.where(unknown >= 0, unknown, _first_in(np.isnan(targets).any(axis=1), starts + window, horizon))
        self._count(findings, _GAP, gaps)
        self._count(findings, _BLANK, np.where(gaps < 0, blanks, -1))
        usable = starts[(gaps < 0) & (blanks < 0)]
        self._enforce(name, findings, len(usable))
        past = Spans(inputs, usable, window)
        for row in np.flatnonzero(past.covered() & np.isnan(history.values).any(axis=1)).tolist():
            findings.repair("missing input was filled from the past", self._place(_BLANK, row))
        if history.series_names:
            for code in np.setdiff1d(history.series[rows], history.series[usable]):
                findings.warn("series without a usable window", history.series_names[code])
        return past, Spans(targets, usable + window, horizon)

    def _place(self, cause: str, row: int) -> str:
        line = self.history.lines[row]
        if cause == _GAP:
            return f"before line {line}"
        return f"line {line} ({self.history.names[np.isnan(self.history.values[row]).argmax()]})"

    def _count(self, findings: Findings, cause: str, culprits: np.ndarray) -> None:
        """Counts every skipped window, but lists each faulty row only once."""
        rows, counts = np.unique(culprits[culprits >= 0], return_counts=True)
        for row in rows:
            findings.skip(cause, self._place(cause, row))
        if len(rows):
            findings.skipped[cause].count += int(counts.sum()) - len(rows)
            findings.num_lost += int(counts.sum()) - len(rows)

    def _enforce(self, name: str, findings: Findings, num_usable: int) -> None:
        remedies = {
            _GAP: " If gaps such as weekends do not matter, set data.consecutive=true.",
            _BLANK: " Set data.fill=previous to fill missing inputs, or leave columns out with data.target and "
            "data.features.",
        }
        try:
            findings.enforce(f"{self.history.source}, {name}", num_usable, self.config)
        except DataError as error:
            raise DataError(str(error) + "".join(remedies.get(cause, "") for cause in findings.skipped)) from None

    def _too_short(self, name: str, num_rows: int) -> DataError:
        config = self.config
        window = self.config.window
        horizon = self.horizon
        each = " of one series" if self.history.series_names else ""
        whole = ""
        if num_rows < len(self.history.lines):
            held_out = config.held_out_fraction
            shares = (1 - held_out - config.test_fraction, held_out or 1, config.test_fraction or 1)
            rows = max((window + horizon + 1) / shares[0], horizon / shares[1], horizon / shares[2])
            whole = f", and all splits together need about {math.ceil(rows):,}"
        needed = f"{window + horizon:,} rows{each} (window {window} + horizon {horizon})"
        if name != "train" and whole:
            needed = f"{horizon:,} rows{each} (the horizon) after a window of {window}"
        remedy = "give more rows, lower data.window or data.horizon, or change data.val_fraction and data.test_fraction"
        if name != "train" and not whole:
            remedy = f"start it with the {window} rows before it, or give one table with a column `split`"
        return DataError(
            f"{self.history.source}: the split {name} has {num_rows:,} of the {len(self.history.lines):,} rows, but "
            f"needs {needed}{whole}; {remedy}."
        )


def _split(
    history: SeriesHistory, past: Spans, future: Spans, series: Series, findings: Findings, has_keys: bool
) -> Split:
    """Later splits of the training table get no overlap keys, since a series that repeats itself is not a leak."""
    windows = Windows(past, future, series, history.source, history.lines[past.starts])
    rows = future.covered()
    details: dict[str, object] = {"target_rows": int(rows.sum())}
    if history.times is not None and history.clock is not None:
        ends = np.array([history.times[rows].min(), history.times[rows].max()])
        details["first_target"], details["last_target"] = format_times(ends, history.clock)
    return Split(windows, windows.fingerprint(), findings, details, windows.keys() if has_keys else ())


def _with_categories(history: SeriesHistory, columns: tuple[Column, ...], past: Spans) -> tuple[Column, ...]:
    def categories(at: int, name: str) -> Column:
        codes = np.unique(past.rows[past.covered(), at]).astype(int)
        if len(codes) > _MAX_CATEGORIES:
            raise DataError(
                f"{history.source}: the text column {name} has {len(codes):,} different values, too many for "
                f"categories (at most {_MAX_CATEGORIES}); take it out of data.features."
            )
        return Column(name=name, categories=tuple(history.labels[name][code] for code in codes))

    return tuple(categories(at, c.name) if c.name in history.labels else c for at, c in enumerate(columns))


def _describe_split(counts: np.ndarray, is_stated: bool, config: SeriesDataConfig, horizon: int) -> str:
    train, val, test = counts.tolist()[:3]
    windows = f"Each window of {config.window} rows forecasts the next {horizon} (data.window, data.horizon)."
    if is_stated:
        return f"Split by the table's split column: train {train:,} rows, val {val:,}, test {test:,}. {windows}"
    if not val + test:
        return windows
    rest = {
        "val": f"{val:,} for validation, and the last {test:,} for `eval --split test`",
        "test": f"and the last {test:,} for validation",
        "none": f"and the last {test:,} for `eval --split test` (data.test_fraction)",
    }
    return f"Split by time: {train:,} rows for training, {rest[config.validate_on]}. {windows}"


def read_training_table(path: Path, reading: Reading[SeriesDataConfig]) -> tuple[Series, dict[str, Split]]:
    """What is found in the file as a whole is counted under `train`."""
    config = reading.config
    if config.validate_on == "test" and not config.test_fraction:
        raise no_test_split(path, "raise data.test_fraction")
    findings = {"train": Findings(), "val": Findings()}
    history = read_history(read_table(path, reading, findings["train"]), reading, findings["train"])
    origin = Origin(
        fingerprint=history.fingerprint(), val_fraction=config.held_out_fraction, test_fraction=config.test_fraction
    )
    split_of = _split_of_rows(history, origin)
    horizon = config.horizon or 1
    if history.times is not None and (split_of == 0).any():
        times = history.times[split_of == 0]
        origin = origin.model_copy(update={"first_time": float(times.min()), "last_time": float(times.max())})
    past, future = _WindowCutter(history, config, horizon).spans("train", split_of == 0, findings["train"])
    sources = tuple(range(history.num_targets))
    names = (history.names, history.names[: history.num_targets])
    inputs, targets = fit_columns(past, future, names, sources, findings["train"])
    series = Series(
        inputs=_with_categories(history, inputs, past),
        targets=targets,
        sources=sources,
        table_order=tuple(np.argsort(np.argsort(history.positions)).tolist()),
        horizon=horizon,
        levels=config.levels,
        clock=history.clock,
        decimal=history.decimal,
        origin=origin,
    )
    history = history.recoded(series.inputs, findings["val"])
    cutter = _WindowCutter(history, config, horizon)
    spans = {"train": (Spans(history.inputs(config), past.starts, past.length) if history.labels else past, future)}
    if config.validate_on != "none":
        spans["val"] = cutter.spans(config.validate_on, split_of == SPLITS.index(config.validate_on), findings["val"])
    counts = np.bincount(split_of, minlength=3)
    if config.test_fraction and counts[2] < horizon and history.stated is None:
        cutter.spans("test", split_of == 2, Findings())
    reading.note(_describe_split(counts, history.stated is not None, config, horizon))
    if counts[2] and config.validate_on != "test":
        reading.unused_splits["test"] = {"rows": int(counts[2])}
    return series, {name: _split(history, *spans[name], series, findings[name], name == "train") for name in spans}


def read_table_split(path: Path, split: str, known: Series, reading: Reading[SeriesDataConfig]) -> Split:
    """The training table is split as in training. Any other is scored whole."""
    findings = Findings()
    origin = known.origin
    config = reading.config
    history = read_history(read_table(path, reading, findings), reading, findings, known)
    is_same = origin is not None and origin.fingerprint == history.fingerprint()
    if history.stated is not None and (history.stated == SPLITS.index(split)).any() and not is_same:
        rows = history.stated == SPLITS.index(split)
    elif origin is not None and is_same:
        if split == "test" and not origin.test_fraction and history.stated is None:
            raise DataError(
                f"{path}: no rows were kept for a test split (data.test_fraction); give later rows with --data."
            )
        if split == "val" and not origin.val_fraction and history.stated is None:
            raise DataError(f"{path}: no rows were held out for validation; choose another --split.")
        rows = _split_of_rows(history, origin) == SPLITS.index(split)
    else:
        rows = np.ones(len(history.lines), bool)
        reading.note(f"{path.name} is not the training table, so all of it is scored.")
    history = history.recoded(known.inputs, findings)
    past, future = _WindowCutter(history, config, known.horizon).spans(split, rows, findings)
    if not is_same and origin and history.times is not None and None not in (origin.first_time, origin.last_time):
        times = history.times[future.covered()]
        if count := np.count_nonzero((times >= origin.first_time) & (times <= origin.last_time)):
            findings.warn("overlaps the time of training, so the score may be inflated", f"{count:,} rows")
    return _split(history, past, future, known, findings, not is_same)
