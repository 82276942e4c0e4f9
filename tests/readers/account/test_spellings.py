"""Ordinary spellings are read, and a known format that is not read is named."""

import bz2
import csv
import datetime
import gzip
import io
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.temporal.arrays import ArrayReader
from readers.text.rows import join_quoted, split_line
from tests.readers.account.checking import (
    CLASSIFY,
    DATA,
    DETECT,
    FORECAST,
    LOCALISE,
    MODEL_TEXT,
    SEGMENT,
    TRANSLATE,
    check,
    corpus,
    hourly,
    pets,
    put,
    readings,
    refusal,
    sentences,
    sizes,
)
from tests.readers.detection import files as coco
from tests.readers.segmentation import pairs
from tests.readers.temporal import folders as videos


def meaning(report):
    return report["classes"], [split["fingerprint"] for split in report["splits"].values()]


PLAIN = {
    CLASSIFY: lambda: put("train.txt", [f"{path} {label}" for path, label in pets()]),
    DETECT: coco.write,
    LOCALISE: videos.write,
    FORECAST: lambda: put("load.csv", hourly(readings())),
    MODEL_TEXT: lambda: put("wiki.train.txt", sentences(60)[0]),
    TRANSLATE: corpus,
}


@pytest.mark.parametrize("config", PLAIN)
def test_gzipped_files_read_the_same_also_beside_their_unpacked_copies(config):
    PLAIN[config]()
    expected = meaning(check(config))
    texts = [path for path in DATA.rglob("*.*") if path.suffix not in (".png", ".npy")]
    for path in texts:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert meaning(check(config)) == expected
    for path in texts:
        path.unlink()
    assert meaning(check(config)) == expected


def test_a_packed_file_that_is_cut_off_misnamed_or_a_bomb_is_refused():
    content = "\n".join(hourly(readings())).encode()
    assert sizes(check(FORECAST, path=put("a.csv.bz2", bz2.compress(content)))) == [136, 30]
    assert "cannot be unpacked" in refusal(FORECAST, path=put("a.csv.gz", gzip.compress(content)[:-40]))
    assert "take .gz off its name" in refusal(FORECAST, path=put("a.csv.gz", content))
    assert "add .gz to its name" in refusal(FORECAST, path=put("b.csv", gzip.compress(content)))
    bomb = put("a.csv.gz", gzip.compress(content * 100))
    assert "unpacks to over 100,000 bytes" in refusal(FORECAST, "data.max_file_bytes=100000", path=bomb)


def test_a_quoted_line_break_and_a_huge_cell_are_read():
    limit = csv.field_size_limit()
    values = readings()
    expected = meaning(check(FORECAST, path=put("load.csv", hourly(values))))
    notes = [f'{value},"{"x" * 200_000 if n == 7 else "fine"}"' for n, value in enumerate(values)]
    report = check(FORECAST, path=put("load.csv", hourly(notes, header='time,"load\n(kW)",note')))
    assert (meaning(report), report["target_columns"], csv.field_size_limit()) == (expected, ["load (kW)"], limit)
    rows = [f'{path},{label},"{"x" * 200_000}"' for path, label in pets()]
    assert sizes(check(CLASSIFY, path=put("train.csv", ['"file\nname",label,note', *rows]))) == [8, 2]


@given(st.lists(st.lists(st.text('ab,"\n', min_size=1, max_size=6), min_size=2, max_size=3), max_size=5))
def test_joined_lines_are_the_rows_that_pythons_csv_wrote(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    lines = text.getvalue().split("\n")
    joined = list(join_quoted(lines))
    assert len(joined) == len(lines)
    expected = [[cell.replace("\n", " ").strip() for cell in row] for row in rows]
    assert [split_line(line, ",") for line in joined if line] == expected


@pytest.mark.parametrize(
    ("header", "settings", "columns"),
    [
        ("Price,Close,Open\nTicker,ACME,ACME\nDate,,", [], ["Close", "Open"]),
        ("Price,Close,Open\nTicker,ACME,ACME\nDate,,", ["data.header_line=1"], ["Close", "Open"]),
        ("Price,Close,Close\nTicker,ACME,INIT\nDate,,", [], ["ACME", "INIT"]),
    ],
)
def test_a_header_of_several_rows(header, settings, columns):
    put("stock.csv", hourly([f"{value},{value + 1}" for value in readings()], header=header))
    report = check(FORECAST, *settings)
    assert (report["target_columns"], sizes(report)) == (columns, [136, 30])


@pytest.mark.parametrize(
    ("header", "spelling", "settings"),
    [
        ("week", "%G%V", []),
        ("yearweek", "%G%V", []),
        ("week", "%G-%V", []),
        ("year,week", "%G,%V", []),
        ("week", "%G%V", ["data.time_format=%G%V"]),
    ],
)
def test_year_week_numbers_have_no_gap_at_a_new_year(header, spelling, settings):
    mondays = [datetime.date(2019, 1, 7) + datetime.timedelta(weeks=n) for n in range(200)]
    put(
        "sales.csv", [f"{header},sales", *(f"{day:{spelling}},{n}" for day, n in zip(mondays, readings(), strict=True))]
    )
    report = check(FORECAST, "data.strict=true", *settings)
    assert (sizes(report), report["splits"]["val"]["last_target"]) == ([136, 30], str(mondays[169]))


def test_years_of_52_weeks_each_have_no_gap_either():
    put("sales.csv", ["week,sales", *(f"{2019 + n // 52}{n % 52 + 1:02},{v}" for n, v in enumerate(readings()))])
    assert sizes(check(FORECAST, "data.strict=true")) == [136, 30]


def test_actions_as_triples_read_the_same():
    videos.write()
    expected = meaning(check(LOCALISE))
    database = videos.database()
    for video in database.values():
        video["actions"] = [[one["label"], *one["segment"]] for one in video.pop("annotations")]
    put("annotations.json", database)
    assert meaning(check(LOCALISE)) == expected


@pytest.mark.parametrize("stale", ["/home/someone/pets/images/", "C:/pets/images/", "old/"])
def test_paths_of_which_some_are_stale_are_found(stale):
    def some_stale(names):
        return [stale + name.removeprefix("images/") if n % 3 else name for n, name in enumerate(names)]

    names = [name for name, _ in pets()]
    expected = meaning(check(CLASSIFY, path=put("all.txt", [f"{name} {n % 2}" for n, name in enumerate(names)])))
    put("all.txt", [f"{name} {n % 2}" for n, name in enumerate(some_stale(names))])
    report = check(CLASSIFY, path=DATA / "all.txt")
    assert (meaning(report), report["splits"]["train"]["repaired"]) == (expected, {"image found under another path": 6})
    shutil.rmtree(DATA)
    content = coco.document(6)
    for image, name in zip(content["images"], some_stale([f"images/{n}.png" for n in range(1, 7)]), strict=True):
        image["file_name"] = name
    coco.write_split("data/instances.json", "data/images", content, 6)
    assert sum(sizes(check(DETECT, "data.strict=true"))) == 6


def test_stale_pairs_are_found_but_a_missing_file_is_not_replaced_by_its_namesake():
    names = pairs.write_set(DATA)["train"]
    put("train.txt", [f"{'/old/' * (n % 2)}{image} {'/old/' * (n % 2)}{mask}" for n, (image, mask) in enumerate(names)])
    assert sum(sizes(check(SEGMENT, "data.strict=true"))) == 3
    shutil.rmtree(DATA)
    put("train.txt", [*(f"{path} {label}" for path, label in pets()), "gone/p1.png 0"])
    assert check(CLASSIFY)["splits"]["train"]["skipped"] == {"missing file": 1}


@pytest.mark.parametrize(
    ("config", "name", "content", "known"),
    [
        (SEGMENT, "Annotations/a.xml", ["<annotation><object/></annotation>"], "Pascal VOC XML"),
        (SEGMENT, "labels/train/a.txt", ["0 0.5 0.5 0.2 0.1", "1 0.4 0.5 0.2 0.1"], "YOLO labels"),
        (DETECT, "export.json", [{"annotations": [{"result": [{"from_name": "label"}]}]}], "a Label Studio export"),
        (SEGMENT, "annotations/instances.json", coco.document(), "COCO annotations"),
        (CLASSIFY, "train-00000.parquet", b"PAR1", "Parquet or Arrow"),
        (FORECAST, "sales.xlsx", b"PK\x03\x04", "a spreadsheet"),
        (TRANSLATE, "memory.tmx", ["<tmx/>"], "TMX or XLIFF"),
        (MODEL_TEXT, "train.jsonl", ['{"text": "a"}'], "JSON Lines"),
        (LOCALISE, "clips/a.mp4", b"\0\0\0\x18ftypmp42", "videos"),
    ],
)
def test_a_known_format_is_named(config, name, content, known):
    put(name, content)
    assert f"holds {known}" in refusal(config)


def test_a_video_given_for_its_features_is_not_called_damaged():
    path = put("clip.mp4", b"\0\0\0\x18ftypmp42" + bytes(100))
    with pytest.raises(ValueError, match="holds videos, which this task does not read; extract features"):
        ArrayReader(None, None, 1000).read(str(path))
