"""Dates and times of day, in many formats, converted to microseconds since 1970."""

import calendar
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from readers.errors import DataError
from readers.series.settings import DateOrder, SeriesDataConfig

SECOND = 1e6
_CLOCK = re.compile(
    r"(?:^|(?<=[\sT_:,日]))(?P<half1>上午|下午)?\s*(?P<hour>[0-9]{1,2})"
    r"(?:[:时](?P<minute>[0-9]{1,2})(?:[:分](?P<second>[0-9]{1,2}(?:[.,][0-9]+)?)秒?|分)?|时|(?=\s*[ap]\.?m))"
    r"\s*(?P<half>[ap]\.?m\.?)?\s*(?P<zone>(?:utc|gmt)?\s*[-+][0-9]{1,2}(?::?[0-9]{2})?|[a-z]{1,5})?$",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"([12][0-9]{3})([01][0-9])(?:([0-3][0-9])(?:T?([0-9]{2})([0-9]{2})?([0-9]{2})?(Z)?)?)?")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = re.compile(rf"({_MONTHS})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?")
_DECORATION = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=[0-9])(?:st|nd|rd|th)\b|\bof\b|\bat\b|t$")
_DATE_SHAPE = re.compile(
    rf"[0-9]{{1,4}}-[0-9]{{1,2}}-[0-9]{{1,4}}|[12][0-9]{{3}}-[01]?[0-9]|[01]?[0-9]-[12][0-9]{{3}}"
    rf"|(?:[0-9]{{1,4}}-)?(?:{_MONTHS})(?:-[0-9]{{1,4}}){{1,2}}|[0-9]{{4}}-(?:{_MONTHS}|w-[0-9]{{2}}-1)"
)
_PLAIN = ("%Y-%m-%d", "%Y-%m", "%m-%Y", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%b-%Y", "%Y-%b", "%b-%y", "%G-w-%V-%u")
_ORDERED: dict[DateOrder, tuple[str, ...]] = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y", "%d-%b-%y", "%b-%d-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y", "%d-%b-%y", "%b-%d-%y"),
    "ymd": ("%y-%m-%d", "%y-%b-%d"),
}
_OFFSET = re.compile(r"(?:z|utc|gmt)?\s*(?:([-+])([0-9]{1,2}):?([0-9]{2})?)?")


class _Parts(NamedTuple):
    date: str
    seconds: float  # NaN for an impossible time of day
    zone: str


@dataclass(frozen=True)
class Instants:
    values: np.ndarray  # in UTC if there is a zone
    zone: str | float | None = None  # a name, or an offset in seconds
    order: DateOrder | None = None  # if the dates depend on one


def _parts(cell: str) -> _Parts:
    if compact := _COMPACT.fullmatch(cell):
        year, month, day, *clock, zone = compact.groups("")
        cell = f"{year}-{month}-{day or 1} {':'.join(part or '0' for part in clock)}{zone}"
    match = _CLOCK.search(cell)
    if match is None:
        return _Parts(cell, 0.0, "")
    hour = int(match["hour"])
    minute = int(match["minute"] or 0)
    second = (match["second"] or "0").replace(",", ".")
    is_possible = minute < 60 and float(second) < 61 and (hour < 24 or (hour, minute, float(second)) == (24, 0, 0))
    if half := (match["half"] or match["half1"] or "").lower():
        hour = hour % 12 + 12 * half.startswith(("p", "下"))
    seconds = 3600 * hour + 60 * minute + float(second) if is_possible else np.nan
    return _Parts(cell[: match.start()], seconds, (match["zone"] or "").lower())


def _normal(date: str) -> str:
    """One spelling: lower case, short month names, and hyphens between the parts."""
    text = _MONTH.sub(r"\1", _DECORATION.sub("", date.lower().strip()))
    text = "-".join(re.findall(r"[0-9]+|[^\W\d_年月日]+", text))
    if quarter := re.fullmatch(r"(?:([0-9]{4})-)?q-([1-4])(?:-([0-9]{4}))?", text):
        return f"{quarter[1] or quarter[3]}-{3 * int(quarter[2]) - 2}"
    text = re.sub(r"^([0-9]{4})-m-([0-9]{1,2})$", r"\1-\2", text)
    text = re.sub(r"^([12][0-9]{3})([0-9]{2})([0-9]{2})$", r"\1-\2-\3", text)
    return f"{text}-1" if re.fullmatch("[0-9]{4}-w-[0-9]{2}", text) else text


def looks_like_date(cell: str) -> bool:
    """A bare number does not, though under a header such as `date` it may be read as one."""
    if len(cell) > 60 or re.fullmatch(r"[-+]?[0-9]*[.,]?[0-9]*|[0-9.]*,[0-9,]*|[0-9]*,[0-9,.]*", cell):
        return False
    return not re.fullmatch(r"[0-9]{1,3}([. '][0-9]{3})+", cell) and bool(
        _DATE_SHAPE.fullmatch(_normal(_parts(cell).date))
    )


def looks_like_clock(cell: str) -> bool:
    return len(cell) <= 60 and _CLOCK.match(cell) is not None


def looks_like_time(cell: str) -> bool:
    return looks_like_clock(cell) or looks_like_date(cell)


def has_clock(cell: str) -> bool:
    return _parts(cell).seconds != 0


def is_compact_date(cell: str) -> bool:
    """Such as 20240131 or 202401311500."""
    if (match := _COMPACT.fullmatch(cell)) is None or not 1 <= int(match[2]) <= 12 or not 1700 < int(match[1]) < 2200:
        return False
    return 1 <= int(match[3] or 1) <= calendar.monthrange(int(match[1]), int(match[2]))[1] and int(match[4] or 0) < 25


def _microseconds(stamps: pd.DatetimeIndex) -> np.ndarray:
    return np.where(stamps.isna(), np.nan, stamps.as_unit("us").asi8)


def _parse(texts: np.ndarray, formats: Sequence[str], values: np.ndarray) -> np.ndarray:
    values = values.copy()
    for spelling in formats:
        if (rest := np.isnan(values)).any():
            values[rest] = _microseconds(pd.to_datetime(texts[rest], format=spelling, errors="coerce"))
    return values


def _days(
    dates: list[str], describe: Callable[[int], str], declared: DateOrder | None, usual: DateOrder | None
) -> tuple[np.ndarray, DateOrder | None]:
    codes, distinct = pd.factorize(np.array(dates, object))
    texts = np.array([_normal(date) for date in distinct], object)
    plain = _parse(texts, _PLAIN, np.full(len(texts), np.nan))
    if not np.isnan(plain).any():
        return plain[codes], None
    readings = {order: _parse(texts, forms, plain) for order, forms in _ORDERED.items() if declared in (None, order)}
    whole = {order: values for order, values in readings.items() if not np.isnan(values).any()}
    if not whole:
        best = min(readings.values(), key=lambda values: int(np.isnan(values).sum()))
        raise DataError(
            f"{describe(int(np.isnan(best[codes]).argmax()))} is not a date like the others; "
            "correct it, or set data.date_order, data.time_format or data.time."
        )
    if usual in whole:
        return whole[usual][codes], usual
    # Days taken for two-digit years would scatter a few weeks over decades.
    if "ymd" in whole and len(whole) > 1:
        ours = np.ptp(whole["ymd"])
        theirs = min(np.ptp(whole[order]) for order in whole if order != "ymd")
        if ours > theirs:
            del whole["ymd"]
        elif 4 * ours < theirs:
            whole = {"ymd": whole["ymd"]}
    (order, values), *others = whole.items()
    for other, differing in others:
        if (differs := values != differing).any():
            raise DataError(
                f"{describe(int(differs[codes].argmax()))} can be read in two ways, and no other date shows which is "
                f"right; set data.date_order to {order} or {other} (d is the day, m the month)."
            )
    return values[codes], None if others else order


def _offset(zone: str) -> float:
    """In seconds; NaN for no zone, and for an abbreviation, which may stand for several."""
    if not zone or (match := _OFFSET.fullmatch(zone)) is None:
        return np.nan
    return (3600.0 * int(match[2] or 0) + 60 * int(match[3] or 0)) * (-1 if match[1] == "-" else 1)


def _in_utc(
    local: np.ndarray, zones: list[str], series: np.ndarray, describe: Callable[[int], str], timezone: str | None
) -> tuple[np.ndarray, str | float | None]:
    codes, distinct = pd.factorize(np.array(zones, object))
    offsets = np.array([_offset(zone) for zone in distinct])[codes]
    if timezone is None:
        if len(distinct) > 1 and (differs := (codes != 0) & (offsets != offsets[0])).any():
            raise DataError(
                f"{describe(int(differs.argmax()))} is in a different time zone from the rows above; set "
                "data.timezone, such as UTC or Europe/Paris, to convert all times to one zone."
            )
        return (local, None) if np.isnan(offsets[0]) else (local - offsets * SECOND, float(offsets[0]))
    values = local - offsets * SECOND
    rest = np.flatnonzero(np.isnan(offsets))
    naive = pd.DatetimeIndex(local[rest].astype(np.int64).view("datetime64[us]"))
    # When the clocks go back an hour comes twice, and the second time it is winter.
    is_second = pd.DataFrame({"series": series[rest], "time": local[rest]}).duplicated().to_numpy()
    stamps = naive.tz_localize(timezone, ambiguous=~is_second ^ _is_descending(local[rest]), nonexistent="NaT")
    values[rest] = _microseconds(stamps)
    if np.isnan(values).any():
        raise DataError(
            f"{describe(int(np.isnan(values).argmax()))} does not exist in {timezone}, because the clocks went "
            "forward; correct data.timezone."
        )
    for name in (zone for zone in distinct if zone and np.isnan(_offset(zone))):
        rows = np.flatnonzero(np.array(zones, object)[rest] == name)
        if (wrong := stamps[rows].strftime("%Z").str.lower() != name).any():
            raise DataError(
                f"{describe(int(rest[rows[wrong.argmax()]]))} does not fit data.timezone={timezone}; "
                "write offsets such as +01:00."
            )
    return values, timezone


def _is_descending(values: np.ndarray) -> bool:
    return bool(np.sign(np.diff(values)).sum() < 0)


def read_dates(
    cells: Sequence[str],
    series: np.ndarray,
    place: Callable[[int], str],
    config: SeriesDataConfig,
    usual: DateOrder | None = None,
) -> Instants:
    """`usual` settles an order that these cells leave open: it is that of the data which a model was trained on."""

    def describe(row: int) -> str:
        return f"{place(row)}: {cells[row][:60]!r}"

    if config.time_format is not None:
        local = _formatted(cells, config.time_format)
        order = None
        zones = ["z" if re.search("%[zZ]", config.time_format) else ""] * len(cells)
    else:
        parts = [_parts(cell[:100]) for cell in cells]
        days, order = _days([part.date for part in parts], describe, config.date_order, usual)
        local = days + np.round(np.array([part.seconds for part in parts]) * SECOND)
        zones = [p.zone for p in parts]
    if np.isnan(local).any():
        raise DataError(
            f"{describe(int(np.isnan(local).argmax()))} is not a valid time; correct it, or correct data.time_format."
        )
    return Instants(*_in_utc(local, zones, series, describe, config.timezone), order)


def _formatted(cells: Sequence[str], spelling: str) -> np.ndarray:
    if re.search("%[UVW]", spelling) and not re.search("%[aAuw]", spelling):  # a week stands for its Monday
        cells = [f"{cell} 1" for cell in cells]
        spelling += " %u"
    try:
        return _microseconds(pd.to_datetime(list(cells), format=spelling, errors="coerce", utc=True))
    except (ValueError, re.error) as error:
        raise DataError(
            f"data.time_format: {spelling!r} is not a valid format ({error}); write one like %d.%m.%Y."
        ) from None
