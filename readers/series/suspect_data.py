"""Warnings about a table of series: outliers, markers of missing values, a change of unit, and a wide layout."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from readers.errors import some
from readers.plausibility import Extreme, far_values, lasting_jump
from readers.reading import Reading
from readers.series.numbers import looks_like_number
from readers.series.settings import SeriesDataConfig
from readers.series.table import Table
from readers.series.wide import SET_ROWS, num_numbered


def warn_of_outliers(
    values: np.ndarray,
    names: Sequence[str | None],
    place: Callable[[int], str],
    reading: Reading[SeriesDataConfig],
    is_table: bool = True,
) -> None:
    """`values` are [rows, columns], and a column without a name is skipped. One warning for each value."""
    config = reading.config
    columns = {name: column for name, column in zip(names, values.T, strict=True) if name}
    found: dict[float, dict[str, Extreme]] = {}
    for name, column in columns.items():
        for extreme in far_values(column):
            found.setdefault(extreme.value, {})[name] = extreme
    entries = {value: _entries(value, own, columns) for value, own in found.items()}
    markers = [value for value, own in found.items() if any(extreme.looks_like_marker for extreme in own.values())]
    fill = " and data.fill=previous" if config.fill == "never" else ""
    for value, own in found.items():
        evidence = (_evidence(name, extreme, place) for name, extreme in own.items())
        listed = [
            *config.missing_values,
            *(entry for one in dict.fromkeys([*markers, value]) for entry in entries[one]),
        ]
        remedy = f"set data.missing_values=[{','.join(map(_as_yaml, listed))}]{fill}" if is_table else "make it NaN"
        doubt = "if it marks a missing value," if value in markers else "if it is a mistake, correct it, or"
        reading.warn(f"{value:.10g} occurs {some(evidence, 3)}; {doubt} {remedy}.")


def _evidence(name: str, extreme: Extreme, place: Callable[[int], str]) -> str:
    times = f"{extreme.occurrences:,} times" if extreme.occurrences > 1 else "once"
    low, high = extreme.usual_range
    return f"{times} in {name} ({place(extreme.first)}), far outside {low:.6g} to {high:.6g}"


def _entries(value: float, far_in: Collection[str], columns: Mapping[str, np.ndarray]) -> list[str]:
    """For data.missing_values: for single columns, if it is an ordinary value of another."""
    spelt = np.format_float_positional(value, trim="-")
    is_ordinary = any((column == value).any() for name, column in columns.items() if name not in far_in)
    return [f"{name}={spelt}" for name in far_in] if is_ordinary else [spelt]


def _as_yaml(text: str) -> str:
    return text if re.fullmatch(r"[\w.=+-]+", text) else json.dumps(text, ensure_ascii=False)


def warn_of_unit_change(
    values: np.ndarray, names: Sequence[str | None], place: Callable[[int], str], reading: Reading[SeriesDataConfig]
) -> None:
    """Of one series, in time order."""
    for name, column in zip(names, values.T, strict=True):
        if name and (jump := lasting_jump(column)):
            reading.warn(
                f"from {place(jump[0])} on, {name} is about {jump[1]:.3g} times what it was before; if its unit "
                "changed there, convert all its values to one unit."
            )


def warn_of_wide_layout(table: Table, reading: Reading[SeriesDataConfig]) -> None:
    """Of a table without a time column."""
    count = num_numbered(table.names)
    ids = table.cells(table.names[0], 1000)
    counts_time = re.fullmatch(r"(?i)(?:d|day|t|time|w|week|month|hour)[ _]?\d+", table.names[-1]) is not None
    is_named = len(set(ids)) == len(ids) and (counts_time or not any(map(looks_like_number, ids)))
    if reading.config.series_in == "auto" and count and is_named:
        reading.warn(
            f"there is no time column, {table.names[0]} has a different name in each row ({some(ids[:2])}, ...), and "
            f"the columns up to {table.names[-1]} are numbered, so each row looks like a series rather than a time "
            f"step; {SET_ROWS}."
        )
