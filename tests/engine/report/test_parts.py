import csv
import io
import re
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix

from readers.detection.truth import Detections, Truth
from readers.temporal.dataset import VideoWindows
from tests.engine.report.pages import Page
from tests.engine.rows import Rows
from zoo.cv.detection.metric import pairs
from zoo.drawing.raster import paint
from zoo.exhibits import Confusion, Exhibit, Label, Picture
from zoo.reporting import classes
from zoo.reporting.board import Board
from zoo.reporting.charts import chart, curves
from zoo.reporting.evaluation import Evaluation, Matrix, Shown, read_evaluation
from zoo.reporting.gallery import NUM_SHOWN, Gallery
from zoo.reporting.markup import render
from zoo.spreadsheet import to_csv


def parsed(part):
    Path("part.html").write_text(part, encoding="utf-8")
    return Page("part.html")


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(1, 9), st.integers(1, 3), st.integers(1, 4))
def test_the_gallery_is_the_same_however_the_split_is_cut(mistakes, batch_size, num_ranks, num_alike):
    presenter = SimpleNamespace(
        mistakes=lambda predictions, batch: predictions,
        num_alike=lambda: num_alike,
        exhibit=lambda case: Exhibit(notes={"row": str(case.sample["x"])}),
    )
    task = SimpleNamespace(presenter=presenter, architecture=SimpleNamespace(generate=lambda model: []))
    galleries = [Gallery(task, Rows(len(mistakes)), pytest.fail) for _ in range(num_ranks)]
    for number, start in enumerate(range(0, len(mistakes), batch_size)):
        rows = np.arange(len(mistakes))[start : start + batch_size]
        galleries[number % num_ranks].watch(rows.tolist(), {"x": rows}, [mistakes[row] for row in rows])
    found = galleries[0].evaluation(
        1, "val", SimpleNamespace(confusion=lambda: None), None, [g.picks() for g in galleries]
    )
    expected = {}
    for index in np.argsort(-np.array(mistakes), kind="stable")[: np.count_nonzero(mistakes)]:
        expected.setdefault(index // num_alike, index)
    assert [one.index for one in found.worst] == list(expected.values())[:NUM_SHOWN]
    assert len(found.samples) == min(NUM_SHOWN, len(mistakes))
    assert all(one.exhibit.notes["row"] == str(one.index) for one in found.worst + found.samples)


def test_the_gallery_keeps_neither_a_large_sample_nor_the_batch_of_a_small_one():
    presenter = SimpleNamespace(mistakes=lambda *_: [1], num_alike=lambda: 1, exhibit=lambda case: Exhibit())
    task = SimpleNamespace(presenter=presenter)
    gallery, small, large = Gallery(task, Rows(2), pytest.fail), np.zeros((1, 4)), np.zeros(2 << 20)
    gallery.watch([0], {"x": small}, [None])
    gallery.watch([1], {"video": [VideoWindows(large, small.copy(), 1.0, None)]}, [None])
    references = weakref.ref(small), weakref.ref(large)
    del small, large
    assert all(reference() is None for reference in references)
    assert [len(part) for part in gallery.picks()] == [2, 2]


def test_visualdl_gets_a_histogram_of_many_classes_and_ever_fewer_pictures():
    from visualdl import LogReader, LogWriter

    shown = Shown(name="a", exhibit=Exhibit(pictures={"": Picture(width=8, height=8)}))
    scores = {"top1": {f"class {number}": 1 - number / 1000 for number in range(1000)}}
    with LogWriter("visualdl") as writer:
        board = Board(Path(), writer, True, None)
        for step in range(1, 10):
            board.add(Evaluation(step=step, per_class=scores, samples=[shown]))
    reader = LogReader(file_path=str(next(Path("visualdl").glob("vdlrecords.*"))))
    assert "scalar" not in reader.get_tags()
    assert sum(reader.get_data("histogram", "val_top1_by_class/all")[0].histogram.hist) == 1000
    assert reader.get_data("text", "val_top1_by_class/weakest")[0].text.encoded_text_string.startswith("class 999:")
    assert [record.id for record in reader.get_data("image", "predictions/1")] == [1, 2, 4, 8]


@pytest.mark.parametrize("size", [3, 300])
def test_confusions_merge_into_those_of_scikit_learn(size):
    true, predicted = np.random.default_rng(0).integers(size, size=(2, 900))
    whole, rest = (Confusion(list(map(str, range(size))), "things") for _ in range(2))
    whole.add(true[:500], predicted[:500])
    rest.add(true[500:], predicted[500:])
    rest.add(true[:0], predicted[:0])
    whole.merge(rest)
    expected = confusion_matrix(true, predicted, labels=range(size))
    assert whole.counts == {tuple(cell): expected[tuple(cell)] for cell in np.argwhere(expected).tolist()}


def test_a_thousand_classes_stay_small_and_show_the_worst_pair():
    names, true = [f"class {number}" for number in range(1000)], np.arange(50_000) // 50
    rng = np.random.default_rng(0)
    predicted = np.where(true == 700, 12, np.where(rng.random(50_000) < 0.7, true, rng.integers(1000, size=50_000)))
    confusion = Confusion(names, "images")
    confusion.add(true, predicted)
    page = parsed(classes.confusion(Matrix.of(confusion)))
    assert "class 700 class 12 50 100.0%" in page.text()
    assert Path("part.html").stat().st_size < 150_000
    assert page.images()[0].getpixel((12 // 4, 700 // 4)) == (208, 59, 59)


def test_detections_pair_within_their_class_first_and_a_crowd_excuses():
    def boxes(*lefts):
        return np.array([[left, 0, left + 10, 10] for left in lefts], float)

    truth = Truth(1, (10, 200), boxes(0, 20, 40, 60), np.array([0, 0, 1, 1]), np.arange(4) == 3, np.ones(4), ())
    scores = np.array([0.9, 0.8, 0.7, 0.7, 0.1])
    found = pairs(truth, Detections((10, 200), boxes(0, 1, 20, 60, 40), np.array([1, 0, 1, 1, 1]), scores, ()), 2, 0.5)
    assert list(zip(found.true, found.predicted, strict=True)) == [(0, 0), (0, 1), (1, 2), (2, 1)]
    assert found.in_words() == "1 found, 1 missed, 1 in the wrong class, 1 false positive"


@given(st.lists(st.floats(-1e38, 1e38), min_size=1, max_size=6), st.booleans())
def test_any_curve_stays_inside_its_chart(values, from_zero):
    drawn = chart("loss", {"loss": list(enumerate(values, 1))}, from_zero)
    points = np.array(re.split("[ ,]", re.search('polyline points="(.*?)"', drawn)[1]), float).reshape(-1, 2)
    assert ((points >= 0) & (points <= [360, 200])).all()
    assert len(drawn) < 5000


def test_a_long_curve_is_small_and_keeps_its_spike():
    drawn = chart("loss", {"loss": [(step, 50.0 if step == 777 else 1.0) for step in range(100_000)]})
    assert len(drawn) < 20_000
    assert min(map(float, re.findall(r",([\d.]+)", re.search('polygon points="(.*?)"', drawn)[1]))) < 20


def test_a_name_that_is_no_utf_8_is_stored_and_shown():
    name = "caf\udce9\u202e.png"
    shown = Shown(name=name, exhibit=Exhibit(notes={name: name}, legend={name: (1, 2, 3)}))
    Evaluation(step=1, samples=[shown]).save(Path())
    assert read_evaluation(Path(), range(2)).samples == [shown]
    assert read_evaluation(Path(), range(1)) is None
    page = parsed(render("cards.html", shown=[shown], per_row="one", label_size=12))
    assert page.sections[""] == [r"caf\udce9\u202e.png"] * 4


def test_chinese_is_painted_as_letters_rather_than_as_equal_boxes():
    def painted(text):
        picture = Picture(width=80, height=20, labels=[Label(x=2, y=10, text=text)])
        return paint(Exhibit(pictures={"": picture})).tobytes()

    assert painted("猫") != painted("狗")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@a", " =1", "\t1", "\r=1", "＝1", '=A1,"\n'])
def test_a_csv_has_no_formula(text):
    assert list(csv.reader(io.StringIO(to_csv([[text, -1.5, "a"]]).decode("utf-8-sig")))) == [[f"'{text}", "-1.5", "a"]]


def test_a_name_stays_text_in_every_part_of_a_picture_and_a_chart():
    name = '"><u onclick=x>{{ 1 }}&amp;'
    picture = Picture(width=8, height=8, labels=[Label(x=0, y=0, text=name)])
    shown = Shown(name=name, exhibit=Exhibit(pictures={name: picture}, legend={name: (1, 2, 3)}, notes={name: name}))
    cards = render("cards.html", shown=[shown], per_row="one", label_size=12)
    page = parsed(cards + chart(name, {name: [(1, 1)], "other": [(1, 2)]}))
    assert page.is_inert()
    assert page.sections[""].count(name) == 8


def test_terms_that_come_and_go_logged_terms_and_each_update_are_charted():
    history = [{"step": step, "loss": 1.0, "lr": 0.1, "lr/critic": 0.1, "lr/generator": 0.2} for step in (1, 2, 3)]
    history[0] |= {f"loss/term {number}": 1.0 for number in range(7)}
    history[1] |= {"log/accuracy": 0.5, "gradient_norm": 5.0, "gradient_norm/critic": 3.0, "gradient_norm/other": 4.0}
    texts = parsed(curves(history, [""])).sections[""]
    assert {*(f"term {number}" for number in range(7)), "Logged accuracy", "generator", "other"} <= set(texts)
    assert {"step 2: 0.5", "step 3: 0.2", "step 2: 3"} <= set(texts)
    assert not any("Validation" in text for text in texts)
