"""Heuristics for data that is valid but suspicious. Each returns evidence, and its caller writes the warning."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from readers.findings import Findings

_MIN_RECORDS = 4
_AGREEING_SHARE = 0.7
_MIN_DISTINCT = 8
_MAX_EXTREMES = 3  # distinct values at one end of a column that may be markers of missing values
_USUAL_MARKER = re.compile(r"-?9{2,}(?:\.9+)?|-9|-1|-[1-9]0{2,}|-?3276[78]|65535")
_MAX_LAG = 10
_MIN_SHIFTED = 12
_BLOCK = 200
_MIN_UNRELATED = 50
_MIN_MATCHES = 4


def usual_value(values: np.ndarray, tolerance: float) -> tuple[float, float] | None:
    """The value that most records imply, within a relative `tolerance`, and their share. None if they do not agree."""
    if len(values) < _MIN_RECORDS:
        return None
    usual = float(np.median(values))
    share = float(np.mean(np.abs(values - usual) <= tolerance * usual))
    return (usual, share) if share >= _AGREEING_SHARE else None


class Extreme(NamedTuple):
    value: float
    occurrences: int
    first: int  # position
    usual_range: tuple[float, float]
    looks_like_marker: bool


def far_values(column: np.ndarray) -> list[Extreme]:
    """Outliers: values that a wide gap separates from the rest of a column, such as -999 among temperatures."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(distinct) < 3:
        return []
    count_apart = _num_apart if len(distinct) >= _MIN_DISTINCT else _num_apart_of_few
    low = count_apart(distinct, counts)
    high = len(distinct) - count_apart(distinct[::-1], counts[::-1])
    usual = (float(distinct[low]), float(distinct[high - 1]))
    apart = [(float(distinct[at]), int(counts[at])) for at in (*range(low), *range(high, len(distinct)))]
    return [
        Extreme(value, count, int((column == value).argmax()), usual, count > 1 or _is_usual_marker(value))
        for value, count in apart
    ]


def _is_usual_marker(value: float) -> bool:
    return _USUAL_MARKER.fullmatch(f"{value:.10g}") is not None


def _num_apart_of_few(distinct: np.ndarray, counts: np.ndarray) -> int:
    """A column of states or grades has no usual spacing, so only a usual marker far away counts."""
    is_far = abs(distinct[1] - distinct[0]) > 10 * abs(distinct[-1] - distinct[1])
    return int(is_far and _is_usual_marker(distinct[0]))


def _num_apart(distinct: np.ndarray, counts: np.ndarray) -> int:
    """How many of the first sorted values stand apart. The more one looks like a marker, the less of a gap it needs."""
    span = abs(distinct[-1 - _MAX_EXTREMES] - distinct[_MAX_EXTREMES])
    spacing = np.median(np.abs(np.diff(distinct)))
    for count in range(_MAX_EXTREMES, 0, -1):
        value, neighbour = distinct[count - 1 : count + 1]
        if _is_usual_marker(value):
            needed = max(10 * spacing, 0 if value < 0 <= neighbour else span / 2)
        else:
            needed = span * (2 if counts[count - 1] > 2 else 10)
        if abs(neighbour - value) > needed and 2 * counts[:count].sum() < counts.sum():
            return count
    return 0


def lasting_jump(column: np.ndarray) -> tuple[int, float] | None:
    """The row from which all values are over ten times all earlier ones, or under a tenth, and the ratio of medians."""
    rows = np.flatnonzero(~np.isnan(column))
    values = column[rows]
    if len(values) < 4 * _MIN_DISTINCT or values.min() <= 0:
        return None
    for own in (values, 1 / values):
        is_jump = np.minimum.accumulate(own[::-1])[::-1][1:] > 10 * np.maximum.accumulate(own)[:-1]
        if len(found := np.flatnonzero(is_jump[_MIN_DISTINCT:-_MIN_DISTINCT])):
            at = int(found[0]) + _MIN_DISTINCT + 1
            return int(rows[at]), float(np.median(values[at:]) / np.median(values[:at]))
    return None


class Parting(NamedTuple):
    start: int  # the first position at which two sides disagree
    end: int
    lag: int | None  # the second side's position minus the first's, if the two agree again when shifted


def find_parting(first: np.ndarray, second: np.ndarray) -> Parting | None:
    """Where a parallel corpus becomes misaligned, judged by the lengths of its source and target lines."""
    if len(first) <= _MIN_SHIFTED:
        return None
    left, right = (np.log1p(lengths, dtype=np.float32) for lengths in (first, second))
    right -= np.median(right) - np.median(left)
    lags = [lag for lag in range(-_MAX_LAG, _MAX_LAG + 1) if lag]
    gain, shifted = max((_shifted_run(left, right, lag) for lag in lags), key=lambda found: found[0])
    unrelated = _unrelated_run(left, right)
    is_earlier = unrelated is not None and unrelated.start and shifted.start >= unrelated.start + 2 * _BLOCK
    return shifted if gain and not is_earlier else unrelated


def _shifted_run(left: np.ndarray, right: np.ndarray, lag: int) -> tuple[float, Parting]:
    """The run that fits the shifted side far better than its own, and by how much; 0 if chance could explain it."""
    own = np.abs(left - right).clip(max=1)
    shifted = np.abs(left - np.roll(right, -lag)).clip(max=1)
    totals = np.concatenate([[0], np.cumsum(0.7 * own - shifted, dtype=np.float64)])
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    start = end - int(totals[end::-1].argmin()) if end else 0
    gain = float(totals[end] - totals[start])
    is_sure = end - start >= _MIN_SHIFTED and gain > max(2, (4 + np.log10(len(left))) * own[start:end].mean())
    if is_sure and 2 * (end - start) < len(left):  # where nothing agrees, a short run fits some lag by chance
        is_sure = own.sum() - own[start:end].sum() < 0.8 * (shifted.sum() - shifted[start:end].sum())
    return gain if is_sure else 0.0, Parting(max(start + min(lag, 0), 0), end, lag)


def _unrelated_run(left: np.ndarray, right: np.ndarray) -> Parting | None:
    """Blocks in which the lengths vary but are unrelated, after one in which they agreed; or else the whole."""
    if len(left) >= _MIN_UNRELATED and min(left.std(), right.std()) > 0.15 and np.corrcoef(left, right)[0, 1] < 0.25:
        whole: Parting | None = Parting(0, len(left), None)
    else:
        whole = None
    count = len(left) // _BLOCK
    ours, theirs = (side[: count * _BLOCK].reshape(count, _BLOCK) for side in (left, right))
    ours, theirs = (side - side.mean(axis=1, keepdims=True) for side in (ours, theirs))
    spreads = ours.std(axis=1), theirs.std(axis=1)
    correlation = (ours * theirs).mean(axis=1) / np.maximum(spreads[0] * spreads[1], 1e-9)
    has_agreed = np.maximum.accumulate(correlation) > 0.7
    unrelated = np.flatnonzero(has_agreed & (correlation < 0.2) & (np.minimum(*spreads) > 0.2))
    if not len(unrelated):
        return whole
    start = int(unrelated[0]) - (correlation[unrelated[0] - 1] <= 0.7)
    return Parting(int(start) * _BLOCK, (int(unrelated[-1]) + 1) * _BLOCK, None)


def question_class_names(classes: Collection[str], findings: Findings) -> None:
    first: dict[str, str] = {}
    for name in classes:
        key = re.sub(r"[\s_.,;'\"-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
        if (other := first.setdefault(key, name)) != name and not re.fullmatch(r"[+-]?[0-9]*", name):
            findings.warn("separate classes that differ only in case or punctuation", f"{other!r} and {name!r}")
    known = set(classes)
    for name in classes:
        parts = [part.strip() for part in re.split(r"[,;|+&]", name)]
        if len(parts) > 1 and known.issuperset(parts):
            findings.warn("class name that joins several other classes; give each as a separate label", name)


def renumbering(matches: Sequence[tuple[int, int]]) -> dict[int, int]:
    """The class that each predicted class seems to stand for, if results find the right places under other classes.

    `matches` are the predicted and the true class of each result that overlaps an annotation. A weak model confuses
    classes too, but not one to one.
    """
    likeliest: dict[int, tuple[int, int]] = {}
    for (found, true), count in Counter(matches).most_common():
        likeliest.setdefault(found, (true, count))
    meaning = {found: true for found, (true, _) in sorted(likeliest.items())}
    num_explained = sum(count for _, count in likeliest.values())
    num_right = sum(found == true for found, true in matches)
    is_one_to_one = len(set(meaning.values())) >= 0.8 * len(meaning)
    is_clear = num_explained >= max(_MIN_MATCHES, 0.7 * len(matches), 2 * len(meaning), 2 * num_right)
    return {found: true for found, true in meaning.items() if found != true} if is_clear and is_one_to_one else {}
