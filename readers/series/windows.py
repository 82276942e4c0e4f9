"""Windows and the rows that follow them, scaled for the model by what the training rows showed."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from readers.dataset import Dataset, Sample
from readers.findings import Findings
from readers.overlap import NO_KEY, Keys, KeySet
from readers.series.description import Column, Series

_MAX_LEADS = 8  # distances at which a column's change is measured
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MANY_WINDOWS = 0.1  # a few windows of counts or states recur by chance


def _mixed(numbers: np.ndarray) -> np.ndarray:
    product = (numbers + np.uint64(1)) * _MIXER
    return product ^ product >> np.uint64(29)


@dataclass(frozen=True)
class Spans:
    """Runs of rows, which may overlap, without a copy of any."""

    rows: np.ndarray  # [rows, columns], of any real type
    starts: np.ndarray
    length: int

    def __getitem__(self, index: int) -> np.ndarray:
        return self.rows[self.starts[index] : self.starts[index] + self.length].astype(np.float64)

    def at(self, offset: int, column: int) -> np.ndarray:
        return self.rows[self.starts + offset, column].astype(np.float64)

    def where(self, chosen: np.ndarray) -> "Spans":
        return replace(self, starts=self.starts[chosen])

    def covered(self) -> np.ndarray:
        edges = np.zeros(len(self.rows) + 1, np.int64)
        np.add.at(edges, self.starts, 1)
        np.add.at(edges, self.starts + self.length, -1)
        return edges.cumsum()[:-1] > 0

    @property
    def _offsets(self) -> np.ndarray:
        return np.unique(np.linspace(0, self.length - 1, _MAX_LEADS).round().astype(int))

    def hashes(self) -> np.ndarray:
        """[offsets, runs], of a few evenly spread rows of each run."""
        weights = np.arange(1, 2 * self.rows.shape[1], 2, dtype=np.uint64) * _MIXER
        bits = (self.rows[self.starts + offset].astype(np.float32).view(np.uint32) for offset in self._offsets)
        return np.array([_mixed(_mixed(row.astype(np.uint64)) @ weights) for row in bits])

    def change_from(self, last: np.ndarray, column: int) -> float:
        return float(np.sqrt(np.mean([np.mean((self.at(offset, column) - last) ** 2) for offset in self._offsets])))


def fit_columns(
    past: Spans,
    future: Spans,
    names: tuple[Sequence[str], Sequence[str]],
    sources: Sequence[int] | None,
    findings: Findings,
) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
    """The scales of the inputs and of the targets, whose `names` these are, from the training windows alone."""

    def fit(spans: Spans, rows: np.ndarray, at: int, name: str, source: int | None) -> Column:
        values = spans.rows[rows, at].astype(np.float64)
        if values.min() == values.max():
            if spans is past or sources is None:
                findings.warn("column is constant in training", name)
            return Column(name=name, mean=float(values[0]))
        deviation = float(values.std()) or 1.0
        change = None if source is None else spans.change_from(past.at(past.length - 1, source), at)
        return Column(name=name, mean=float(values.mean()), deviation=deviation, change=change or deviation)

    seen = past.covered()
    in_targets = future.covered()
    return (
        tuple(fit(past, seen, at, name, at) for at, name in enumerate(names[0])),
        tuple(fit(future, in_targets, at, name, sources[at] if sources else None) for at, name in enumerate(names[1])),
    )


class Scaler:
    """Between the data's units and the model's, in float64, so that a large level does not swallow a small change.

    The model forecasts the departure from the baseline, in units of the baseline's error in training.
    """

    def __init__(self, series: Series) -> None:
        self._series = series
        self._numeric = [at for at, column in enumerate(series.inputs) if column.categories is None]
        self._categories = {at: len(c.categories) for at, c in enumerate(series.inputs) if c.categories is not None}
        numeric = [series.inputs[at] for at in self._numeric]
        self._mean, self._deviation, self._change = np.array([(c.mean, c.deviation, c.change) for c in numeric]).T
        self._target_mean, self.target_scale = np.array([(c.mean, c.change) for c in series.targets]).T

    def inputs(self, window: np.ndarray) -> np.ndarray:
        """[window, columns] -> [window, width]"""
        numbers = window[:, self._numeric]
        parts = []
        if self._series.sources is not None:
            parts.append((numbers - numbers[-1]) / self._change)
        if self._series.sources is None or self._series.levels:
            parts.append((numbers - self._mean) / self._deviation)
        parts += [window[:, [at]] == np.arange(count) for at, count in self._categories.items()]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def baseline(self, window: np.ndarray) -> np.ndarray:
        return self._target_mean if self._series.sources is None else window[-1, list(self._series.sources)]


class Windows(Dataset):
    """`labels` are each window's first line in its file, or its position in its array."""

    def __init__(self, past: Spans, future: Spans, series: Series, source: str, labels: np.ndarray) -> None:
        self.past = past
        self.future = future
        self._scaler = Scaler(series)
        self._where = f"{source}, {'sample' if series.kind == 'arrays' else 'the window from line'}"
        self._labels = labels

    def __len__(self) -> int:
        return len(self._labels)

    def name(self, index: int) -> str:
        return f"{self._where} {self._labels[index]}"

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        window = self.past[index]
        targets = (self.future[index] - self._scaler.baseline(window)) / self._scaler.target_scale
        return {"inputs": self._scaler.inputs(window), "targets": targets.astype(np.float32)}

    def keys(self) -> Keys:
        """A window in which nothing changes matches none."""
        past = self.past.hashes()
        values = np.zeros(len(self), np.uint64)
        for row in (*past, *self.future.hashes()):
            values = _mixed(values ^ row)
        if len(past) > 1:
            values[(past == past[0]).all(axis=0)] = NO_KEY
        return [KeySet("also in training, so the score is inflated", values, self.name, _MANY_WINDOWS)]

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for spans in (self.past, self.future):
            digest.update((spans.starts - spans.starts[0]).astype("<i8").tobytes())
            rows = spans.covered()
            for column in spans.rows.T:
                digest.update((column[rows].astype("<f8") + 0.0).tobytes())
        return digest.hexdigest()
