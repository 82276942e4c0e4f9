"""CSV series: every spelling gives the same windows, and what is unclear is refused."""

import datetime as dt
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import DataError
from readers.series.clock import format_times
from readers.series.inputs import ForecastInputs
from readers.series.numbers import read_numbers
from readers.series.read import read_split, read_training_data
from readers.series.settings import SeriesDataConfig

TIMES = [dt.datetime(2021, 1, 9) + dt.timedelta(hours=6 * n) for n in range(40)]
A = [1000.5 + 10 * n + n % 3 for n in range(40)]
B = [-2.25 * (n % 5) for n in range(40)]


def lines(header="time,a,b", row="{t:%Y-%m-%d %H:%M},{a},{b}", times=TIMES):
    cells = zip(times, A, B, strict=False)
    return [header, *(row.format(t=t, a=a, b=b, n=n + 1, s=int(unix(t))) for n, (t, a, b) in enumerate(cells))]


def unix(time):
    return time.replace(tzinfo=dt.timezone.utc).timestamp()


def config(**settings):
    return SeriesDataConfig(**{"window": 3, "horizon": 2, "max_skipped": 0.5, **settings})


def read(rows, encoding="utf-8", **settings):
    Path("data.csv").write_bytes("\n".join([*rows, ""]).encode(encoding))
    return read_training_data(Path("data.csv"), config(**settings))


def windows(data, split="train"):
    """[windows, window + horizon, columns], in the data's units."""
    found = data.splits[split].dataset
    return np.array([np.concatenate([found.past[at], found.future[at]]) for at in range(len(found))])


def expected(starts):
    return np.array([np.array([A, B]).T[start : start + 5] for start in starts])


def counts(data, kind, split="train"):
    return list(data.splits[split].to_json()[kind].values())


def changed(rows, at, row):
    return [*rows[:at], row, *rows[at + 1 :]]


def next_times(rows, **settings):
    data = read(rows, **settings)
    request = ForecastInputs(["data.csv"], data.description, config(**settings)).load(0, None)["request"].item()
    return format_times(request.parts[0].next_times, request.clock)


def comma(rows):
    return [row.translate(str.maketrans(",.", ".,")) for row in rows]


ISO = "{t:%Y-%m-%d %H:%M}"
SAME = {
    "clean": lines(),
    "quoted": lines('"time","a","b"', '"' + ISO + '" ,"{a}", "{b}"'),
    "Chinese": lines("时间,温度,湿度", "{t.year}年{t.month}月{t.day}日 {t.hour}时,{a},{b}"),
    "text and index": lines(",time,a,note,b,No", "{n}," + ISO + ',{a},"one, ""two""\nthree",{b},{n}'),
    "blank rows": [*lines()[:9], "", ",,", *lines()[9:], ",,", ""],
    "tabs": [row.replace(",", "\t") for row in lines()],
    "spaces": lines("day  time a   b", ISO + "   {a} {b}"),
    "separator at the end": [f"{row}," for row in lines()],
    "decimal commas": comma(lines("time;a;b", ISO + ";{a};{b}")),
    "thousands": lines(row=ISO + ',"{a:,}",{b}'),
    "German": comma(lines("time;a;b", "{t:%d,%m,%Y %H:%M};{a:,};{b}")),
    "title": ["Sales 2021, by hour", "Exported,2022-01-01,", "", *lines()],
    "units row": [lines()[0], ",kW,°C", *lines()[1:]],
    "no header": lines()[1:],
    "numbered columns": lines("date,0,1"),
    "US dates": lines(row="{t.month}/{t.day}/{t:%y %I:%M %p},{a},{b}"),
    "year first": lines(row="{t:%y/%m/%d %H:%M},{a},{b}"),
    "month names": lines(row='"{t:%A, %B %d, %Y %H:%M:%S}",{a},{b}'),
    "ISO with a zone": lines(row="{t:%Y-%m-%dT%H:%M:%S.000}Z,{a},{b}"),
    "bare midnights": [row.replace(" 00:00", "") for row in lines()],
    "digits": lines(row="{t:%Y%m%d%H%M},{a},{b}"),
    "spreadsheet days": ["date,a,b", *(f"{44205 + n / 4},{A[n]},{B[n]}" for n in range(40))],
    "ledger": [
        "time,a,b",
        *(f"{t},{str(a).replace('.5', '．５')},{abs(b)}-" for t, a, b in zip(TIMES, A, B, strict=True)),
    ],
    "Unix time": lines("timestamp,a,b", "{s}000,{a},{b}"),
    "date and time": lines("Date,Time,a,b", "{t:%d-%b-%Y},{t:%H.%M.%S},{a},{b}"),
    "date and hour": lines("date,a,hour,b,month", "{t:%Y/%m/%d},{a},{t.hour},{b},{t.month}"),
    "four columns": lines("Hour,Day,Month,Year,a,b", "{t.hour},{t.day},{t.month},{t.year},{a},{b}"),
}


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_gives_the_same_windows_and_times(name):
    data = read(SAME[name], "gbk" if name == "Chinese" else "utf-8")
    np.testing.assert_array_equal(windows(data), expected(range(24)))
    np.testing.assert_array_equal(windows(data, "val"), expected(range(25, 30)))
    assert data.splits["val"].details["first_target"].startswith("2021-01-16 00:00:00")
    assert data.splits["train"].findings.lines() == []


MONTHLY = [dt.datetime(2015 + n // 12, n % 12 + 1, 1) for n in range(40)]
ZONES = [lines()[0], *lines(row=ISO + "Z,{a},{b}")[1:9]]
ZONES += lines(row=ISO + "+01:00,{a},{b}", times=[time + dt.timedelta(hours=1) for time in TIMES])[9:]
DECLARED = [
    (lines(row="{t:%d/%m/%Y},{a},{b}", times=MONTHLY), {"date_order": "dmy"}, "line 3, column time.*data.date_order"),
    (lines(row=ISO + ",{a} kW,{b}%"), {"units": ["kW", "%"]}, "line 2, column a.*'kW'.*data.units"),
    (ZONES, {"timezone": "UTC"}, "line 10, column time.*data.timezone"),
    (lines(row="{t:%Y day %j at %Hh},{a},{b}"), {"time_format": "%Y day %j at %Hh"}, "line 2.*data.time_format"),
    (lines("time,a,b,c", ISO + ",{a},{b},{n} kg"), {"features": ["A", "B"]}, "column c.*data.features"),
]


@pytest.mark.parametrize(("rows", "settings", "message"), DECLARED)
def test_what_is_unclear_is_refused_until_it_is_declared(rows, settings, message):
    with pytest.raises(DataError, match=message):
        read(rows)
    np.testing.assert_array_equal(windows(read(rows, **settings)), expected(range(24)))


@pytest.mark.parametrize(("mark", "other"), [(",", 1001.0), (".", 1.001)])
def test_a_mark_that_no_cell_explains_must_be_declared(mark, other):
    rows = lines("time;a", ISO + ";1" + mark + "{n:03}")
    with pytest.raises(DataError, match="line 2, column a.*data.decimal"):
        read(rows)
    assert windows(read(rows, decimal="point"))[0, 0, 0] == other
    assert windows(read(rows, decimal="comma"))[0, 0, 0] == pytest.approx(1002.001 - other)


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([(".", ""), (".", ","), (",", "."), (",", "\xa0"), (".", "'"), (",", "")]),
    st.sampled_from([1, 2, 4]),
)
def test_numbers_come_back_under_any_marks(wholes, marks, decimals):
    values = [whole / 10**decimals for whole in wholes]
    cells = [f"{value:,.{decimals}f}".translate({ord("."): marks[0], ord(","): marks[1]}) for value in values]
    assert read_numbers([*cells, "NA"], str, config()).values((), ";")[:-1].tolist() == values


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (changed(lines(), 7, "2021-01-10 12:00,1"), {}, "line 8: has 2 cells.*3 columns: time, a, b"),
        (changed(lines(), 1, "2021-01-09 00:00,1,2,3"), {}, "line 2: has 4 cells"),
        (lines("time,a"), {}, "line 2: has 3 cells.*time, a;"),
        (lines("time,a,a"), {}, "a is repeated in the header time, a, a"),
        (lines() + lines(), {}, "line 42: repeats the header"),
        (lines(), {"target": "tme"}, r"no column 'tme' \(did you mean time\?\), only time, a, b.*data.target"),
        (lines(), {"target": "time"}, "numeric ones are a, b"),
        ([*lines(), '2021-01-19 00:00,1,"2'], {}, "line 42.*cut off"),
        (changed(lines(), 1, "error,1,2"), {}, "line 2, column time: 'error'"),
        (changed(lines(), 5, "2021-02-30 00:00,1,2"), {}, "line 6, column time: '2021-02-30"),
        (changed(lines(), 5, "2021-01-10 00:00,oops,2"), {}, "line 6, column a: 'oops'.*data.missing_values"),
        (changed(lines(), 5, '2021-01-10 00:00,"1,5",2'), {}, "line 6, column a: '1,5'"),
        (changed(lines(row=ISO + ",{a}W,{b}"), 5, "2021-01-10,1kW,2"), {"units": ["W", "kW"]}, "line 6.*in kW"),
        ([*lines(), "2021-01-09 06:00,7,7"], {}, "lines 3 and 42.*data.series_id"),
        (lines("start,end,a", f"{ISO},{ISO},{{a}}"), {}, "start, end could each be the time"),
        (lines(), {"window": 30}, r"train has 28 of the 40 rows, but needs 32 rows.*together need about 48"),
        (lines()[:1], {}, "no rows"),
        (lines("time,note", ISO + ",fine"), {}, "no column of numbers"),
        (changed(lines(), 5, "2021-01-10 00:00,,2"), {"strict": True}, r"data.strict.*line 6 \(a\)"),
        (lines(), {"max_file_bytes": 100}, "data.max_file_bytes"),
    ],
)
def test_bad_tables_are_refused_with_place_and_remedy(rows, settings, message):
    with pytest.raises(DataError, match=message):
        read(rows, **settings)


@pytest.mark.parametrize("cell", ["", "NA", "nan", "-inf", "1e999", "-999.0"])
def test_windows_that_touch_a_missing_value_are_skipped_or_filled_from_the_past(cell):
    rows = changed(lines(), 11, f"{TIMES[10]},{cell},{B[10]}")
    data = read(rows, missing_values=-999)
    np.testing.assert_array_equal(windows(data), expected([*range(6), *range(11, 24)]))
    assert counts(data, "skipped") == [5]
    filled, wanted = read(rows, missing_values=-999, fill="previous"), expected([*range(6), *range(8, 24)])
    wanted[wanted == A[10]] = A[9]
    np.testing.assert_array_equal(windows(filled), wanted)
    assert (counts(filled, "skipped"), counts(filled, "repaired")) == ([2], [1])


@given(st.permutations(range(1, 41)), st.lists(st.integers(1, 40), max_size=3))
def test_rows_are_sorted_and_identical_repeats_read_once(tmp_path_factory, order, repeats):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.getbasetemp())
        rows = lines()
        data = read([rows[at] for at in (0, *order, *repeats)])
    np.testing.assert_array_equal(windows(data), expected(range(24)))
    assert data.splits["train"].to_json()["repaired"].get("repeated row was read once", 0) == len(repeats)


def test_no_window_crosses_a_gap_unless_rows_are_declared_consecutive():
    rows = lines(times=[time + dt.timedelta(hours=6 * (n >= 10)) for n, time in enumerate(TIMES)])
    np.testing.assert_array_equal(windows(read(rows)), expected([*range(6), *range(10, 24)]))
    np.testing.assert_array_equal(windows(read(rows, consecutive=True)), expected(range(24)))


def test_several_series_are_cut_at_the_same_time_and_never_mixed():
    north, south = lines("time,a,b,shop", ISO + ",{a},{b},north"), lines(row=ISO + ",-{a},{b},south")
    rows = [north[0], *(row for pair in zip(north[1:], south[1:], strict=True) for row in pair)]
    with pytest.raises(DataError, match="data.series_id=shop"):
        read(rows)
    data, wanted = read(rows, series_id="Shop"), expected(range(25, 30))
    np.testing.assert_array_equal(windows(data, "val"), np.concatenate([wanted, wanted * [-1, 1]]))
    assert data.splits["train"].findings.lines() == []


def test_each_series_has_its_own_repeated_autumn_hour():
    rows = lines("time,a,b,id", ISO + ",{a},{b},1", AUTUMN) + lines(row=ISO + ",{a},{b},2", times=AUTUMN)[1:]
    data = read(rows, series_id="id", timezone="Europe/Paris")
    np.testing.assert_array_equal(windows(data), expected([*range(24)] * 2))


def test_an_array_to_forecast_from_has_its_columns_in_the_order_of_the_table():
    rows = lines("time,a,b,c", ISO + ",{a},{b},7{n}")
    requests = ForecastInputs(
        ["data.csv", np.array([[A[n], B[n], int(f"7{n + 1}")] for n in (37, 38, 39)])],
        read(rows, target="c").description,
        config(),
    )
    from_file, from_array = (requests.load(at, None)["request"].item().parts[0].rows[-3:] for at in (0, 1))
    np.testing.assert_array_equal(from_array, from_file)


def test_scales_and_categories_come_from_the_training_rows_alone():
    rows = lines("time,a,b,wind,flat", ISO + ",{a},{b},NW,0.1")
    rows = [*changed(rows, 3, rows[3].replace("NW", "SE"))[:29], *(f"{t},9e9,5,E,7" for t in TIMES[28:])]
    data = read(rows, target="a", features="flat,wind")
    a, flat, wind = data.description.inputs
    assert (a.mean, a.deviation) == pytest.approx((np.mean(A[:26]), np.std(A[:26])))
    assert (flat.mean, flat.deviation, wind.categories) == (0.1, 1, ("NW", "SE"))
    assert (counts(data, "warnings"), counts(data, "warnings", "val")) == ([1], [1])
    assert data.splits["train"].dataset.load(0, None)["inputs"][:, -2:].tolist() == [[1, 0], [1, 0], [0, 1]]
    assert data.splits["val"].dataset.load(4, None)["inputs"][:, -2:].tolist() == [[0, 0]] * 3


def test_evaluation_repeats_the_cut_and_scores_another_table_whole():
    known = read(lines()).description
    test = read_split(Path("data.csv"), "test", known, config(val_fraction=0.5))
    np.testing.assert_array_equal(windows(test, "test"), expected(range(31, 36)))
    Path("other.csv").write_text("\n".join(lines("B,TIME,A", "{b}," + ISO + ",{a}")[:21]))
    other = read_split(Path("other.csv"), "val", known, config())
    np.testing.assert_array_equal(windows(other, "val"), expected(range(16)))
    assert "overlaps the time of training" in other.splits["val"].findings.lines()[0]
    Path("other.csv").write_text("\n".join(lines(times=MONTHLY)))
    with pytest.raises(DataError, match="every 1 month, but the model was trained on one every 6 hours"):
        read_split(Path("other.csv"), "val", known, config())


def test_one_column_needs_no_time_and_a_blank_line_in_it_is_a_missing_value():
    data = read(changed(comma(lines("a", "{a}")), 11, ""))
    np.testing.assert_array_equal(windows(data), expected([*range(6), *range(11, 24)])[..., :1])


WORKDAYS = [day for n in range(56) if (day := dt.datetime(2021, 1, 4) + dt.timedelta(n)).weekday() < 5]
ENDS = [time - dt.timedelta(1) for time in MONTHLY]
AUTUMN = [dt.datetime(2021, 10, 30) + dt.timedelta(hours=n - (n > 26)) for n in range(40)]


@pytest.mark.parametrize(
    ("rows", "settings", "times"),
    [
        (lines(), {}, ["2021-01-19 00:00:00", "2021-01-19 06:00:00"]),
        (lines(row="{t:%Y-%m},{a},{b}", times=MONTHLY), {}, ["2018-05-01", "2018-06-01"]),
        (lines(times=[TIMES[0] + dt.timedelta(28 * n) for n in range(40)]), {}, ["2024-02-03", "2024-03-02"]),
        (lines(times=ENDS), {}, ["2018-04-30", "2018-05-31"]),
        (lines(times=WORKDAYS), {"consecutive": True}, ["2021-03-01", "2021-03-02"]),
        (lines("Year,a,b", "19{n:02},{a},{b}"), {}, [1941, 1942]),
        (["q,a", *(f"{2000 + n // 4}Q{n % 4 + 1},{A[n]}" for n in range(40))], {}, ["2010-01-01", "2010-04-01"]),
        (lines(times=AUTUMN), {"timezone": "Europe/Paris"}, ["2021-10-31 15:00:00+01:00", "2021-10-31 16:00:00+01:00"]),
    ],
)
def test_the_next_times_follow_the_calendar(rows, settings, times):
    assert next_times(rows, **settings) == times
    assert len(read(rows, **settings).splits["train"].dataset) == 24


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lines()[:3], "has 2 rows, but a forecast needs 3"),
        (changed(lines(), 39, f"{TIMES[38]},1,"), "line 40, column b.*data.fill=previous"),
        (changed(lines(), 39, ""), "line 41: follows a gap.*data.consecutive"),
        (lines("time,a", ISO + ",{a}"), "no column 'b'"),
    ],
)
def test_a_forecast_needs_a_whole_last_window(rows, message):
    known = read(lines()).description
    Path("new.csv").write_text("\n".join(rows))
    with pytest.raises(DataError, match=message):
        ForecastInputs(["new.csv"], known, config()).load(0, None)
