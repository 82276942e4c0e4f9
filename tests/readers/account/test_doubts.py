"""Data that is legal but unlikely is questioned, and ordinary data is not."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.plausibility import far_values, find_parting
from tests.readers.account.checking import (
    CLASSIFY,
    DATA,
    DETECT,
    FORECAST,
    LOCALISE,
    MODEL_TEXT,
    SEGMENT,
    TRANSLATE,
    advice,
    check,
    corpus,
    hourly,
    pets,
    photos,
    put,
    readings,
    refusal,
    said,
    sentences,
    sizes,
    warnings,
)
from tests.readers.detection import files as coco
from tests.readers.segmentation import pairs
from tests.readers.temporal import folders as videos


@pytest.mark.parametrize(("markers", "count"), [([-200], 5), ([0], 5), ([9999.9], 1), ([-9999, -999], 2), ([2300], 1)])
def test_a_marker_or_a_slip_is_questioned_and_can_be_declared(markers, count):
    values = readings()
    assert warnings(check(FORECAST, path=put("load.csv", hourly(values)))) == []
    for at, marker in enumerate(markers):
        values[20 + at :: 17][:count] = marker
    put("load.csv", hourly(values))
    found = warnings(check(FORECAST))
    assert [float(warning.split()[1]) for warning in found] == markers
    assert "(line 22), far outside 16." in found[0]
    mended = check(FORECAST, *advice(found[0], "data.missing_values", "data.fill"))
    assert (warnings(mended), sizes(mended)) == ([], [136 - count * len(markers), 30])


@given(st.integers(0, 1000), st.sampled_from(["normal", "exponential", "lognormal", "rain", "counts"]))
def test_ordinary_columns_have_no_far_values(seed, kind):
    rng = np.random.default_rng(seed)
    special = {"rain": rng.exponential(3, 500).round(1) * (rng.random(500) < 0.2), "counts": rng.poisson(6, 500) - 1.0}
    assert far_values(special[kind] if kind in special else getattr(rng, kind)(size=500)) == []


def test_a_time_far_from_all_others_is_questioned():
    put("load.csv", [line.replace("2024-01-03T05", "2042-01-03T05") for line in hourly(readings())])
    assert "line 55 is for 2042-01-03 05:00:00, far from all other times" in said(check(FORECAST))


@pytest.mark.parametrize("heads", ["numbered", "dated", "years"])
def test_series_in_rows_are_questioned_and_can_be_read(heads):
    titles = {
        "numbered": [f"V{n}" for n in range(2, 42)],
        "dated": [str(np.datetime64("2024-01-01") + n) for n in range(40)],
        "years": [str(1980 + n) for n in range(40)],
    }[heads]
    put("sales.csv", [",".join(["V1", *titles]), *(",".join([f"H{n}", *map(str, readings(40, n))]) for n in range(30))])
    message = warnings(check(FORECAST))[0] if heads == "numbered" else refusal(FORECAST)
    report = check(FORECAST, *advice(message, "data.series_in"))
    assert (report["target_columns"], sizes(report), warnings(report)) == (["value"], [30 * 24, 30 * 6], [])


def test_a_target_that_is_among_its_inputs_is_questioned():
    x = np.random.default_rng(0).normal(size=(60, 5, 2))
    DATA.mkdir()
    np.savez(DATA / "a.npz", X=x, Y=x[:, -1, 1], dates=np.arange(60))
    assert "equals the last row of X in column 1" in said(check(FORECAST))
    assert "In a.npz, the array dates: not used." in said(check(FORECAST))


@pytest.mark.parametrize("rows", [20, 120])
def test_a_video_whose_rows_imply_another_rate_is_named(rows):
    database = {name: {**video, "duration": video["duration"] + 20} for name, video in videos.database().items()}
    videos.write(database, make=lambda index: videos.matrix(index, 60 + 2 * index))
    assert warnings(check(LOCALISE)) == []
    np.save(DATA / "features/v5.npy", videos.matrix(5, rows))
    assert f"v5 ({35 / rows:.3g} s a row, not 0.5" in said(check(LOCALISE))


def test_two_streams_that_are_the_same_are_questioned():
    videos.write(name="rgb/v{}.npy")
    videos.write_features(name="flow/v{}.npy")
    assert "two streams are the same features" in said(check(LOCALISE))


@pytest.mark.parametrize(("side", "lag"), [("de", 1), ("en", 1), ("de", 3)])
def test_sides_that_stop_agreeing_are_questioned_at_that_line(side, lag):
    sides = dict(zip(("en", "de"), corpus(count=150), strict=True))
    assert warnings(check(TRANSLATE)) == []
    put(f"train.{side}", [*sides[side][:40], *["x"] * lag, *sides[side][40:-lag]])
    (warning,) = warnings(check(TRANSLATE))
    assert "from line 41 to" in warning
    assert f"train.en has {lag} line{'s' * (lag > 1)} too {'many' if side == 'en' else 'few'}" in warning


def test_real_text_parts_only_where_it_is_made_to(shared_data):
    english, german = (
        np.array([len(line) for line in (shared_data("multi30k") / f"train.{side}").read_bytes().splitlines()])
        for side in ("en", "de")
    )
    for start in range(0, 29000, 100):
        assert find_parting(english[start : start + 100], german[start : start + 100]) is None
    order = np.argsort(english, kind="stable")
    assert find_parting(english, german) is find_parting(english[order], german[order]) is None
    start, end, lag = find_parting(english, np.insert(np.delete(german, 20000), 20200, 50))
    assert (abs(start - 20000) < 10, abs(end - 20200) < 10, lag) == (True, True, -1)
    assert find_parting(english, np.concatenate([german[:5000], german[:4999:-1]]))[::2] == (5000, None)


def test_sides_that_are_the_same_or_are_labels_are_questioned():
    english, _ = corpus()
    put("train.de", english)
    assert "are the same text in 60 of 60 pairs" in said(check(TRANSLATE))
    put("train.de", ["positive", "negative"] * 30)
    assert "holds only 'positive', 'negative', so it looks like ids or class labels" in said(check(TRANSLATE))


def test_a_table_given_as_a_text_is_questioned():
    path = put("pairs.txt", map("\t".join, zip(*sentences(60), strict=True)))
    assert "read as plain text, keys and separators too" in said(check(MODEL_TEXT, path=path))


def test_a_class_that_is_several_is_questioned_in_every_task():
    photos(*(f"{name}/{n}.png" for name in ("cat", "dog", "cat,dog") for n in range(3)))
    assert "class name that joins several other classes" in said(check(CLASSIFY))
    database = videos.database()
    database["v0"]["annotations"][0]["label"] = "run;jump"
    videos.write(database)
    assert "class name that joins several other classes" in said(check(LOCALISE))


@pytest.mark.parametrize(
    ("config", "header", "line", "cause"),
    [
        (CLASSIFY, [], "{0} masks/{1}.png", "as in a list of images and their masks"),
        (CLASSIFY, [], "{0} 5,6,40,50,{1}", "gives a box, so this list is for detection"),
        (CLASSIFY, ["filename,class,xmin,ymin,xmax,ymax"], "{0},{1},1,2,3,4\n{0},{1},2,2,5,5", "gives a box"),
        (SEGMENT, [], "{0} {1}", "this list is for a classifier"),
    ],
)
def test_a_list_for_another_task_is_named_as_such(config, header, line, cause):
    put("train.txt", [*header, *(line.format(*row) for row in pets())])
    assert cause in refusal(config)


def test_labels_that_are_transcriptions_are_questioned():
    put("train.txt", [f"{name}\tword{n}" for n, (name, _) in enumerate(pets(30))])
    assert "30 of the 30 images of train.txt have a class of their own" in said(
        check(CLASSIFY, "data.validate_on=none")
    )


@pytest.mark.parametrize(
    ("config", "name", "settings", "expected"),
    [
        (FORECAST, "etth1", [], []),
        (FORECAST, "beijing_pm25", ["data.fill=previous", "data.max_skipped=0.2"], []),
        (LOCALISE, "hapt", [], ["segment that no anchor"]),
        (DETECT, "formats_vision/coco_val2017", [], ["class without objects"]),
        (SEGMENT, "formats_vision/voc_palette_labelme", [], ["class without pixels"]),
    ],
)
def test_real_data_raises_no_false_alarm(config, name, settings, expected, shared_data):
    found = warnings(check(config, *settings, path=shared_data(name)))
    assert [warning for warning in found if not warning.startswith(tuple(expected))] == []


def test_a_marker_that_is_a_value_elsewhere_is_declared_for_its_column_alone():
    pressure = 1000 + readings()
    pressure[20:100:17] = 0
    put("a.csv", hourly([f"{p:.2f},{n % 9}" for n, p in enumerate(pressure)], header="time,air pressure,rain"))
    (warning,) = warnings(check(FORECAST))
    assert advice(warning, "data.missing_values") == ['data.missing_values=["air pressure=0"]']
    mended = check(FORECAST, *advice(warning, "data.missing_values", "data.fill"))
    assert (warnings(mended), sizes(mended)) == ([], [131, 30])


def test_a_marker_among_few_grades_and_a_change_of_unit_are_questioned():
    put("a.csv", hourly([-9999 if n == 7 else n % 4 for n in range(200)]))
    assert "-9999 occurs once in load (line 9), far outside 0 to 3" in said(check(FORECAST))
    put("a.csv", hourly(readings() * np.where(np.arange(200) < 150, 1, 1000)))
    assert "from line 152 on, load is about" in said(check(FORECAST))


def test_sides_that_are_swapped_or_shuffled_are_questioned():
    _, german = corpus()
    put("valid.de", sentences(20, 1)[0])
    put("train.de", [line.replace("AB", "x y z").replace("CDE", "u v").replace("J", "w") for line in german[::-1]])
    put("valid.en", (DATA / "train.de").read_text().splitlines()[:20])
    found = said(check(TRANSLATE))
    assert "look swapped" in found
    assert "from line 1 to 60, the lengths of train.en and train.de are unrelated" in found


def test_one_mask_or_box_in_another_convention_is_questioned():
    pairs.write_set(DATA, pairs.blocks((0, 1)), "a b")
    pairs.save(DATA / "masks/train/1.png", pairs.blocks((0, 255)))
    report = check(SEGMENT, *advice(warnings(check(SEGMENT))[0], "data.value_map.255"))
    assert (warnings(report), report["splits"]["train"]["class_counts"]) == ([], {"a": 3, "b": 3})
    shutil.rmtree(DATA)
    content = coco.document()
    content["annotations"][0].update(bbox=[0.1, 0.2, 0.3, 0.3], segmentation=[])
    coco.write(content)
    assert "box under a pixel in the corner" in said(check(DETECT, "model.masks=false"))


def test_cells_that_are_all_in_quotes_are_questioned():
    rows = list(zip(*sentences(40), strict=True))
    plain = check(TRANSLATE, path=put("a.tsv", map("\t".join, rows)))["splits"]
    put("a.tsv", [f'"{source}"\t"{target}"' for source, target in rows])
    assert check(TRANSLATE, *advice(said(check(TRANSLATE)), "data.quoted"))["splits"] == plain
