"""Tables in which each row is a series and time runs to the right, as in the M4 and M5 competitions."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from readers.series.dates import looks_like_date
from readers.series.numbers import is_missing, looks_like_number
from readers.series.settings import SeriesDataConfig
from readers.text.rows import MAX_HEADER_LINES, Row, without_empty_end

SERIES = "series"
SET_ROWS = "if each row is a series, set data.series_in=rows, and otherwise data.series_in=columns"

_MIN_STEPS = 8
_NUMBERED = re.compile(r"(\D*)([0-9]{1,9})")


def num_numbered(titles: Sequence[str]) -> int:
    """How many of the last titles count up, as V2, V3, ... do; 0 if too few to be steps in time."""
    matches = [_NUMBERED.fullmatch(title) for title in reversed(titles)]
    steps = (a and b and a[1] == b[1] and int(a[2]) == int(b[2]) + 1 for a, b in itertools.pairwise(matches))
    count = 1 + sum(1 for _ in itertools.takewhile(bool, steps))
    return count if count >= _MIN_STEPS else 0


def _num_dated(cells: Sequence[str]) -> int:
    titles = without_empty_end(list(cells))
    if titles and re.fullmatch("1[89][0-9]{2}|20[0-9]{2}|[34][0-9]{4}", titles[-1]):  # or a spreadsheet's days
        return num_numbered(titles)
    count = sum(1 for _ in itertools.takewhile(looks_like_date, reversed(titles)))
    return count if count >= _MIN_STEPS else 0


def dated_header(sample: Sequence[Row]) -> Row | None:
    """The row of dates or years above the values, if there is one."""
    pairs = itertools.pairwise(sample[: MAX_HEADER_LINES + 1])
    return next((row for row, below in pairs if _num_dated(row.fields) and not _num_dated(below.fields)), None)


def to_long_format(
    titles: Sequence[str], rows: Iterable[Row], config: SeriesDataConfig
) -> tuple[list[str], Iterator[Row]]:
    """Titles, and a row for each value: its series, its time if the titles are dates, and itself."""
    rows = (row for row in rows if any(row.fields))
    head = list(itertools.islice(rows, MAX_HEADER_LINES))
    titles = without_empty_end(list(titles))
    num_dated = _num_dated(titles)
    texts = (
        at
        for row in head
        for at, cell in enumerate(row.fields)
        if not (is_missing(cell, config) or looks_like_number(cell))
    )
    start = len(titles) - (num_dated or num_numbered(titles) or len(titles))
    if not num_dated:
        wordy = set(texts)
        start = next(at for at in itertools.count(start) if at not in wordy)

    def long_rows() -> Iterator[Row]:
        names: set[str] = set()
        for line, cells in itertools.chain(head, rows):
            name = next((cell for cell in cells[:start] if cell), "")
            name = name if name and name not in names else f"{name} (line {line})".strip()
            names.add(name)
            filled = [at for at in range(start, len(cells)) if not is_missing(cells[at], config)]
            for at in range(filled[0], filled[-1] + 1) if filled else ():  # series differ in length
                yield Row(line, [name, "".join(titles[at : at + 1]), cells[at]] if num_dated else [name, cells[at]])

    return [SERIES, "time", "value"] if num_dated else [SERIES, "value"], long_rows()
