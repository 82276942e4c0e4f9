"""What is unlikely in a table of series: markers taken for values, a stray value, and series that lie in rows."""

from collections.abc import Callable, Sequence

import numpy as np

from readers.errors import some
from readers.plausibility import far_values
from readers.reading import Reading
from readers.series.numbers import looks_like_number
from readers.series.settings import SeriesDataConfig
from readers.series.table import Table
from readers.series.wide import SET_ROWS, num_numbered


def question_values(
    values: np.ndarray,
    names: Sequence[str | None],
    place: Callable[[int], str],
    reading: Reading[SeriesDataConfig],
    can_fill: bool = True,
) -> None:
    """`values` are [rows, columns], and a column without a name is passed over. One sentence for each value."""
    config = reading.config
    found: dict[float, list[str]] = {}
    is_marker: dict[float, bool] = {}
    for name, column in zip(names, values.T, strict=True):
        for value, count, first, (low, high), looks_like_marker in far_values(column) if name else ():
            times = f"{count:,} times" if count > 1 else "once"
            found.setdefault(value, []).append(
                f"{times} in {name} ({place(first)}), far outside {low:.6g} to {high:.6g}"
            )
            is_marker[value] = is_marker.get(value, False) or looks_like_marker
    spelt = {value: np.format_float_positional(value, trim="-") for value in found}
    markers = [*config.missing_values, *(spelt[value] for value in found if is_marker[value])]
    fill = " and data.fill=previous" if can_fill and config.fill == "never" else ""
    for value, evidence in found.items():
        remedy = "if it marks a missing value" if is_marker[value] else "if it is a slip, correct it, or"
        listed = ",".join(markers if is_marker[value] else [*markers, spelt[value]])
        reading.warn(
            f"{value:.10g} occurs {some(evidence, 3)}; {remedy}{',' if is_marker[value] else ''} set "
            f"data.missing_values=[{listed}]{fill}."
        )


def question_layout(table: Table, reading: Reading[SeriesDataConfig]) -> None:
    """Of a table without a time column."""
    count = num_numbered(table.names)
    ids = table.cells(table.names[0], 1000)
    is_named = len(set(ids)) == len(ids) and not any(map(looks_like_number, ids))
    if reading.config.series_in == "auto" and count and is_named:
        reading.warn(
            f"there is no time column, {table.names[0]} has another name in each row ({some(ids[:2])}, ...), and the "
            f"columns up to {table.names[-1]} are numbered, so the rows look like series and not like times; "
            f"{SET_ROWS}."
        )
