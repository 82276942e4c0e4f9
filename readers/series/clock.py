"""Which columns are the time, the usual step between rows, and the times that come after the last."""

import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from readers.errors import DataError, some
from readers.series import dates
from readers.series.description import Clock
from readers.series.numbers import is_missing, read_numbers
from readers.series.settings import SeriesDataConfig
from readers.series.table import Table, folded

_DAY = 86400 * dates.SECOND
_SAMPLE_ROWS = 200
_SERIAL_OF_1970 = 25569  # spreadsheets count days from the end of 1899
_PARTS = {
    "year": ("year", "yr", "yyyy", "年", "年份"),
    "month": ("month", "mon", "mo", "mnth", "月", "月份"),
    "day": ("day", "dy", "dd", "日"),
    "hour": ("hour", "hr", "hh", "时", "小时"),
    "minute": ("minute", "min", "分", "分钟"),
    "second": ("second", "sec", "秒"),
}
_TIME_NAMES = re.compile(
    r"(unix|epoch)?_?(date_?time|time_?stamp|date|time|time_?step|step|ds|ts|时间|日期|时间戳)(_m?s)?"
)
_WEEK_NAMES = re.compile(r"(iso|year|yr|calendar|epi)?_?(week|wk)(_?(id|no|number|of_year))?|yyyyww|周次?")
_YEAR_WEEK = re.compile(r"((?:19|20)[0-9]{2})[-/ ]?(0[1-9]|[1-4][0-9]|5[0-3])")
# These are also names of measurements, so their values must rise or fall throughout.
_WEAK_NAMES = ("t", "period", "week", "epoch", *(name for names in _PARTS.values() for name in names))


def _key(name: str) -> str:
    return re.sub(r"\s*[(\[（].*", "", folded(name)).replace(" ", "_")


def calendar_parts(names: Sequence[str]) -> dict[str, str]:
    """The columns that are called year, month, ..., by part."""
    found = {part: next((name for name in names if _key(name) in known), None) for part, known in _PARTS.items()}
    return {part: name for part, name in found.items() if name}


def _leading(parts: dict[str, str], wanted: Sequence[str]) -> list[str]:
    count = next((at for at, part in enumerate(wanted) if part not in parts), len(wanted))
    return [parts[part] for part in wanted[:count]]


def _sample(table: Table, name: str, config: SeriesDataConfig) -> list[str]:
    return [cell for cell in table.cells(name, _SAMPLE_ROWS) if not is_missing(cell, config)]


def _mostly(cells: list[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(cell)) for cell in cells[:20]) > len(cells[:20])


def _dotted_clock(cell: str) -> str:
    return cell.replace(".", ":") if re.fullmatch(r"[0-9]{1,2}\.[0-9]{2}\.[0-9]{2}", cell) else cell


def find_time_columns(table: Table, config: SeriesDataConfig) -> list[str]:
    if config.time is not None:
        return table.find(config.time, "data.time")
    named = [name for name in table.names if _TIME_NAMES.fullmatch(_key(name))]
    samples = {name: _sample(table, name, config) for name in table.names}
    clocks = [name for name in samples if _mostly(samples[name], dates.looks_like_clock)]
    clocks += [n for n in named if _key(n) == "time" and _mostly(samples[n], lambda cell: _dotted_clock(cell) != cell)]
    days = [name for name in samples if _mostly(samples[name], dates.looks_like_date)]
    days = [name for name in days if name not in clocks] or days
    days = days or [name for name in named if _mostly(samples[name], dates.is_compact_date)]
    clocks = [name for name in clocks if name not in days]
    days = [name for name in days if name in named] or days
    if len(days) > 1:
        raise DataError(f"{table.source}: {some(days)} could each be the time; set data.time.")
    whole = [n for n in table.names if _mostly(samples[n], re.compile(r"[0-9]+(\.0+)?|[A-Za-z]{3,9}").fullmatch)]
    parts = calendar_parts(whole)
    if days and any(map(dates.has_clock, table.cells(days[0], 50 * _SAMPLE_ROWS))):
        return days
    if not days and not config.has_first_rules and (weeks := _week_columns(samples, parts)):
        return weeks
    if not days:
        days = _leading(parts, ("year", "month", "day"))
        if len(days) < 3:
            return days if len(days) == 2 else _counter(table, [n for n in named if n not in clocks])
    return days + (clocks[:1] or _leading(parts, ("hour", "minute", "second")))


def _week_columns(samples: dict[str, list[str]], parts: dict[str, str]) -> list[str]:
    """One column such as 202452, or a week's number beside its year."""
    for name in (name for name in samples if _WEEK_NAMES.fullmatch(_key(name)) and samples[name]):
        if all(map(_YEAR_WEEK.fullmatch, samples[name])):
            return [name]
        is_number = all(cell.isdecimal() and int(cell[:9]) <= 53 for cell in samples[name])
        if is_number and "year" in parts and "day" not in parts and len(set(samples[name])) > 12:
            return [parts["year"], name]
    return []


def _as_weeks(columns: list[str], texts: list[list[str]], config: SeriesDataConfig) -> list[str] | None:
    """Year-week numbers as ISO 8601 spells them. None for other times, such as 202412 where that is a month."""
    is_named = _WEEK_NAMES.fullmatch(_key(columns[-1])) is not None
    if config.time_format or config.has_first_rules or len(columns) > 1 + is_named:
        return None
    matches = []
    for *year, week in zip(*texts, strict=True):
        if (match := _YEAR_WEEK.fullmatch("".join(year) + week.zfill(2))) is None:
            return None
        matches.append(match)
    if not is_named and all(int(match[2]) <= 12 for match in matches):
        return None
    return [f"{match[1]}-W{match[2]}" for match in matches]


def _counter(table: Table, named: list[str]) -> list[str]:
    """A time that is a plain number, or that is spelt in a way that only its header gives away."""
    if named:
        return named[:1]
    for name in (name for name in table.names if _key(name) in _WEAK_NAMES):
        values = pd.to_numeric(pd.Series(table.cells(name))[~table.is_blank], errors="coerce").to_numpy(float)
        steps = np.diff(values)
        is_year = _key(name) in _PARTS["year"] and not np.isnan(values).any()
        if len(table.names) > 1 and ((steps > 0).all() or (steps < 0).all() or is_year):
            return [name]
    return []


@dataclass(frozen=True)
class Times:
    values: np.ndarray  # NaN where a row has none
    clock: Clock


def read_times(
    table: Table, columns: list[str], series: np.ndarray, config: SeriesDataConfig, trained: Clock | None
) -> Times:
    """The clock's step is left for `usual_step`, since the rows must be sorted first."""
    texts = [table.cells(name) for name in columns]
    rows = [row for row, cells in enumerate(zip(*texts, strict=True)) if not any(is_missing(c, config) for c in cells)]
    if not rows:
        raise DataError(f"{table.source}: no row has a time in {some(columns)}; set data.time.")

    def place(index: int) -> str:
        return table.place(rows[index], "+".join(columns))

    texts = [[column[row] for row in rows] for column in texts]
    values = np.full(len(table.lines), np.nan)
    if (weeks := _as_weeks(columns, texts, config)) and (counted := _counted_weeks(weeks)) is not None:
        values[rows] = counted
        return Times(values, Clock(columns=tuple(columns), is_date=False))
    cells = weeks or _joined(columns, texts, config)
    is_date_text = config.time_format or len(columns) > 1 or all(map(dates.is_compact_date, cells))
    numbers = None if is_date_text or _mostly(cells, dates.looks_like_date) else read_numbers(cells, place, config)
    if numbers is None:
        instants = dates.read_dates(cells, series[rows], place, config, trained.date_order if trained else None)
        values[rows] = instants.values
        return Times(values, Clock(columns=tuple(columns), zone=instants.zone, date_order=instants.order))
    values[rows] = numbers.values((), table.separator)
    if re.search("date|日期", _key(columns[0])) and np.nanmin(values) > 1e4 and np.nanmax(values) < 8e4:
        seconds = np.round((values - _SERIAL_OF_1970) * 86400)
        return Times(seconds * dates.SECOND, Clock(columns=tuple(columns)))
    # Seconds since 1970, or their thousandths and so on, from 1990 to 2096.
    for per_second in (1, 1e3, 1e6, 1e9):
        if 6.3e8 * per_second < np.nanmin(values) and np.nanmax(values) < 4e9 * per_second:
            return Times(
                np.round(values * (dates.SECOND / per_second)), Clock(columns=tuple(columns), zone=config.timezone)
            )
    return Times(values, Clock(columns=tuple(columns), is_date=False))


def _counted_weeks(weeks: list[str]) -> np.ndarray | None:
    """A running number, for a calendar whose long years are not those of ISO 8601. None for one whose are."""
    years, numbers = np.array([week.split("-W") for week in weeks], np.int64).T
    longest = {year: int(numbers[years == year].max()) for year in np.unique(years).tolist()}
    iso = {year: datetime.date(year, 12, 28).isocalendar().week for year in longest}
    if all(
        count == iso[year] or (count < 52 or (count < iso[year] and year + 1 not in longest))
        for year, count in longest.items()
    ):
        return None
    lengths = [max(longest.get(year, 52), 52) for year in range(years.min(), years.max())]
    return np.cumsum([0, *lengths])[years - years.min()] + numbers


def _joined(columns: list[str], texts: list[list[str]], config: SeriesDataConfig) -> list[str]:
    """Several columns as one text. Whole numbers fill year, month, day, hour and so on, by name or else in turn."""
    if len(columns) == 1 or config.time_format:
        return list(map(" ".join, zip(*texts, strict=True)))
    parts = calendar_parts(columns)
    if len(parts) == len(columns):
        texts = [texts[columns.index(name)] for name in parts.values()]
    num_days = 1 if dates.looks_like_date(texts[0][0]) or dates.is_compact_date(texts[0][0]) else 3

    def join(cells: tuple[str, ...]) -> str:
        cells = tuple(cell.removesuffix(".0") for cell in cells)
        clock = ":".join(map(_dotted_clock, cells[num_days:]))
        if clock.isdecimal():
            clock += ":00"
        return f"{'-'.join(cells[:num_days])} {clock}".strip()

    return list(map(join, zip(*texts, strict=True)))


def usual_step(steps: np.ndarray) -> float | None:
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else None


def is_regular(steps: np.ndarray, step: float) -> np.ndarray:
    """Nearer to one step than to none or two, which allows for months, summer time and a logger's jitter."""
    return (steps > 0.5 * step) & (steps < 1.5 * step)


def _months(step: float) -> int:
    count = round(step / _DAY / 30.44)
    return count if count and abs(step / _DAY - 30.44 * count) < 2.6 else 0


def describe_step(step: float, is_date: bool) -> str:
    if not is_date:
        return f"{step:g}"
    units = {"day": _DAY, "hour": _DAY / 24, "minute": 60 * dates.SECOND, "second": dates.SECOND}
    unit = next((name for name, size in units.items() if step % size == 0), "second")
    count, unit = (_months(step), "month") if _months(step) and step != 28 * _DAY else (step / units[unit], unit)
    return f"1 {unit}" if count == 1 else f"{count:g} {unit}s"


def to_stamps(values: np.ndarray, clock: Clock) -> pd.DatetimeIndex:
    stamps = pd.DatetimeIndex(values.astype(np.int64).view("datetime64[us]"))
    if clock.zone is None:
        return stamps
    zone = clock.zone if isinstance(clock.zone, str) else datetime.timezone(datetime.timedelta(seconds=clock.zone))
    return stamps.tz_localize("UTC").tz_convert(zone)


def format_times(values: np.ndarray, clock: Clock) -> list[str] | list[float]:
    if not clock.is_date:
        return [float(f"{value:.15g}") for value in values]
    stamps = to_stamps(values, clock)
    if (clock.step or 0) >= 0.9 * _DAY and (stamps == stamps.normalize()).all():
        return [stamp.date().isoformat() for stamp in stamps]
    return [stamp.isoformat(" ") for stamp in stamps]


def following(past: np.ndarray, clock: Clock, count: int) -> np.ndarray:
    """The next times: by the calendar for days and months, and without weekends if the past has none."""
    assert clock.step is not None
    leads = np.arange(1, count + 1)
    stamps = to_stamps(past[-200:], clock) if clock.is_date else None
    if stamps is None or clock.step % _DAY:
        return past[-1] + clock.step * leads
    local = stamps.tz_localize(None)
    days = round(clock.step / _DAY)
    is_at_end = local.is_month_end.all()
    is_by_calendar = is_at_end or local.day.nunique() == 1 or local.diff().nunique() > 1
    if (months := _months(clock.step)) and is_by_calendar:
        offsets = [pd.offsets.MonthEnd(n) if is_at_end else pd.DateOffset(months=n) for n in (months * leads).tolist()]
    elif days == 1 and (local.day_of_week < 5).all() and (local[-1] - local[0]).days >= 7:
        offsets = [pd.offsets.BDay(n) for n in leads.tolist()]
    else:
        offsets = [pd.Timedelta(days=days * n) for n in leads.tolist()]
    future = pd.DatetimeIndex([local[-1] + offset for offset in offsets])
    future = future.tz_localize(stamps.tz, ambiguous=np.ones(count, bool), nonexistent="shift_forward")
    return future.as_unit("us").asi8.astype(float)
