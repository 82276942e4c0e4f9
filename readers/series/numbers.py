"""Columns of text as numbers: decimal and thousands marks, units, and missing values."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from readers.errors import DataError
from readers.series.settings import DecimalMark, SeriesDataConfig

MISSING = frozenset(
    {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "\\n", "none", "nil"}
    | {"missing", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "inf", "+inf", "-inf", "infinity", "-infinity", "∞"}
)
_LARGEST = 1e150  # beyond it, a square is infinite
_LONGEST = 400
_SPACES = "[ \xa0\u202f\u2009'’]"
_CELL = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−]?)(?P<before>[$€£¥￥₹]?)\s*(?P<sign2>[-+−]?)"
    rf"(?P<digits>[0-9]{{1,3}}(?:{_SPACES}[0-9]{{3}})+(?:[.,][0-9]*)?|[.,]?[0-9][0-9.,]*)(?P<power>[eE][-+]?[0-9]+)?"
    r"\s*(?P<after>[^\d\s.,:/()_+-][^\d\s_()]{0,7}[23]?)?(?(open)\))"
)


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?:[1-9][0-9]{{0,2}}(?:(?:[{thousands}][0-9]{{2,3}})*[{thousands}][0-9]{{3}})|[0-9]*)(?:[{decimal}][0-9]*)?"
    )


_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_GRAMMARS = {name: _grammar(*marks) for name, marks in _MARKS.items()}


def _match(cell: str) -> re.Match[str] | None:
    """Chinese keyboards type full-width digits, and ledgers put the minus last."""
    if len(cell) > _LONGEST:
        return None
    cell = re.sub("[＋-９]", lambda match: unicodedata.normalize("NFKC", match[0]), cell)
    match = _CELL.fullmatch(f"-{cell[:-1]}" if cell.endswith("-") else cell)
    return match if match and _marks(match) else None


def looks_like_number(cell: str) -> bool:
    return _match(cell) is not None


def _digits(match: re.Match[str]) -> str:
    return re.sub(_SPACES, "", match["digits"])


def _marks(match: re.Match[str]) -> set[DecimalMark]:
    """The decimal marks under which the digits are a number."""
    digits = _digits(match)
    return {name for name, grammar in _GRAMMARS.items() if grammar.fullmatch(digits)}


def _value(match: re.Match[str], mark: DecimalMark) -> float:
    decimal, thousands = _MARKS[mark]
    value = float(_digits(match).replace(thousands, "").replace(decimal, ".") + (match["power"] or ""))
    return -value if match["open"] or {match["sign"], match["sign2"]} & {"-", "−"} else value


@dataclass(frozen=True)
class Numbers:
    """A column's values under each decimal mark that fits all of it, or why it cannot be read."""

    readings: dict[DecimalMark, np.ndarray]
    problem: str | None = None
    marked: tuple[str, str] | None = None  # the place and text of a cell that depends on the mark
    has_whole_numbers: bool = False

    @property
    def evidence(self) -> DecimalMark | None:
        return next(iter(self.readings)) if self.marked and len(self.readings) == 1 else None

    def values(self, others: Collection[DecimalMark], separator: str) -> np.ndarray:
        """`others` are the marks that the rest of the table shows."""
        if self.problem:
            raise DataError(self.problem)
        if self.marked is None or len(self.readings) == 1:
            return next(iter(self.readings.values()))
        place, cell = self.marked
        if len(others) == 1:
            return self.readings[next(iter(others))]
        # Three decimals throughout are common. Where semicolons part the cells, so is a point between thousands.
        is_usual = separator == "," or (separator != ";" and not self.has_whole_numbers)
        if not others and "," not in cell and is_usual:
            return self.readings["point"]
        raise DataError(
            f"{place}: {cell!r} may have a decimal mark or a thousands mark, and no other cell shows which; set "
            "data.decimal to point or comma."
        )


def is_missing(cell: str, config: SeriesDataConfig) -> bool:
    return cell.lower() in MISSING or cell in config.missing_values


def read_numbers(cells: Sequence[str], place: Callable[[int], str], config: SeriesDataConfig) -> Numbers | None:
    """None for a column of text. Missing and infinite values are NaN."""
    distinct = [cell for cell in dict.fromkeys(cells) if not is_missing(cell, config)]
    if config.decimal != "comma" and (plain := _plain(distinct)) is not None:
        example = next((cell for cell in distinct if "." in cell), None)
        marked = None if example is None else (place(cells.index(example)), example)
        return Numbers({"point": _spread(cells, distinct, plain, config)}, marked=marked)
    matches = list(map(_match, distinct))
    readable = {cell for cell, match in zip(distinct, matches, strict=True) if match}
    unreadable = set(distinct) - readable
    if unreadable and sum(cell in unreadable for cell in cells) >= sum(cell in readable for cell in cells):
        return None

    def at(cell: str) -> str:
        return place(cells.index(cell))

    marks = {config.decimal} if config.decimal else set(_MARKS)
    if problem := _first_problem(distinct, matches, marks, at, config):
        return Numbers({}, problem)
    found = [match for match in matches if match]
    readings = {mark: _spread(cells, distinct, [_value(m, mark) for m in found], config) for mark in sorted(marks)}
    has_mark = [re.search("[.,]", match["digits"]) is not None for match in found]
    example = next((cell for cell, has in zip(distinct, has_mark, strict=True) if has), None)
    return Numbers(readings, None, None if example is None else (at(example), example), not all(has_mark))


def _plain(distinct: list[str]) -> list[float] | None:
    """The quick way, for numbers that Python reads and that cannot have a point between thousands."""
    try:
        values = list(map(float, distinct))
    except ValueError:
        return None
    pointed = [cell.lstrip("+-") for cell in distinct if "." in cell]
    is_open = pointed and all(_GRAMMARS["comma"].fullmatch(cell) for cell in pointed)
    return None if is_open or "_" in "".join(distinct) else values


def _first_problem(
    distinct: list[str],
    matches: list[re.Match[str] | None],
    marks: set[DecimalMark],
    at: Callable[[str], str],
    config: SeriesDataConfig,
) -> str | None:
    """Narrows `marks` to those that fit every cell."""
    leave_out = "or leave the column out with data.target and data.features"
    first_unit = None
    for cell, match in zip(distinct, matches, strict=True):
        if match is None:
            return f"{at(cell)}: {cell[:40]!r} is not a number; correct it, add it to data.missing_values, {leave_out}."
        unit = match["before"] + (match["after"] or "")
        if unit and unit not in config.units:
            return f"{at(cell)}: {cell!r} has the unit {unit!r}; add it to data.units, {leave_out}."
        first_unit = first_unit or unit
        if unit not in ("", first_unit):
            return (
                f"{at(cell)}: {cell!r} is in {unit}, but earlier cells are in {first_unit}; convert them all to one "
                "unit."
            )
        if not marks & _marks(match):
            rule = "data.decimal requires" if config.decimal else "the cells above use"
            return (
                f"{at(cell)}: {cell!r} is not a number with a decimal {marks.pop()}, which {rule}; use one decimal "
                "mark throughout."
            )
        marks &= _marks(match)
    return None


def _spread(cells: Sequence[str], distinct: list[str], values: list[float], config: SeriesDataConfig) -> np.ndarray:
    known = dict(zip(distinct, values, strict=True))
    column = np.array([known.get(cell, math.nan) for cell in cells])
    return without_markers(column, config)


def without_markers(values: np.ndarray, config: SeriesDataConfig) -> np.ndarray:
    """NaN in place of what is infinite or marks a missing value: -999 also stands for -999.0."""
    markers = [float(text) for text in config.missing_values if re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", text)]
    return np.where(np.isin(values, markers) | (np.abs(values) > _LARGEST), math.nan, values)
