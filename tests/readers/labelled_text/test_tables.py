"""Tables of labelled text as people and programs write them, and their columns."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import DataError
from readers.labelled_text import LabelledTextConfig
from readers.labelled_text.examples import read_examples
from readers.labelled_text.inputs import text_inputs
from readers.labelled_text.tables import store_table
from readers.reading import Reading
from tests.readers.account.checking import advice, put
from zoo.config import parse_overrides

TEXTS = [
    'He said "no", twice.',
    "A fine film; really",
    '"An open quote',
    "今天天气很好，我们出去玩",
    'closed" at last',
    "ok | fine",
]
ROWS = [(text, "good" if at % 2 else "bad") for at, text in enumerate(TEXTS)]
EXPECTED = [((text,), label) for text, label in ROWS]


def read(path, *settings):
    config = {key.removeprefix("data."): value for key, value in parse_overrides(settings).items()}
    reading = Reading(LabelledTextConfig(**config), path=path)
    return read_examples(path, reading), reading


def rows_of(path, *settings):
    return [(row.texts, row.label) for row in read(path, *settings)[0].rows]


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue().encode()


def plain(rows):
    return ["\t".join(row) for row in rows]


HEADED = [("text", "label"), *ROWS]
FORMS = {
    "plain.tsv": plain(HEADED),
    "no header.tsv": plain(ROWS),
    "label first.txt": plain(row[::-1] for row in ROWS),
    "other names.tsv": plain([("Review Body", "Sentiment"), *ROWS]),
    "titled.tsv": ["Reviews of March", "", *plain(HEADED), "", "\t"],
    "joined.tsv": plain([*HEADED[:3], HEADED[0], *HEADED[3:]]),
    "trailing tabs.tsv": [f"{line}\t" for line in plain(HEADED)],
    "windows.tsv": "\r\n".join(plain(HEADED)).encode("utf-16"),
    "pandas.tsv": as_csv([("", *HEADED[0]), *((str(at), *row) for at, row in enumerate(ROWS))], delimiter="\t"),
    "pandas without names.csv": as_csv([("0", "1"), *ROWS]),
    "excel.csv": b"\xef\xbb\xbf" + as_csv(HEADED),
    "excel with a title.csv": as_csv([("Reviews", ""), *HEADED]),
    "semicolons.csv": as_csv(HEADED, delimiter=";"),
    "all quoted.csv": as_csv(HEADED, quoting=csv.QUOTE_ALL),
    "ids.csv": as_csv([(f"r{at}x", *row) for at, row in enumerate(ROWS)]),
    "records.jsonl": [json.dumps({"idx": at, "label": label, "text": text}) for at, (text, label) in enumerate(ROWS)],
    "wrapped.json": json.dumps({"data": [{"text": t, "label": y} for t, y in ROWS]}, indent=1).encode(),
    "chinese names.csv": as_csv([("评论", "情感"), *ROWS]),
    "dated.csv": as_csv(
        [("date", "headline", "category"), *(("2024-01-0" + "112345"[at], *row) for at, row in enumerate(ROWS))]
    ),
    "list.json": [{"text": text, "label": label} for text, label in ROWS],
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(name):
    assert rows_of(put(name, FORMS[name])) == EXPECTED


WORDS = st.text("ab \"',;|#\\中", min_size=1, max_size=12).map(lambda text: f"some {text} words".strip())
EDGED = st.tuples(st.sampled_from(["", '"']), WORDS, st.sampled_from(["", '"'])).map("".join)


@given(st.lists(EDGED, min_size=4, max_size=8, unique=True), st.sampled_from([",", ";", "\t"]), st.booleans())
def test_quotation_marks_never_lose_or_change_a_row(texts, separator, has_break):
    texts = ['a "quoted" word', "two\nlines" if has_break and separator != "\t" else "one line", *texts]
    rows = [("text", "label"), *((text, str(at % 2)) for at, text in enumerate(texts))]
    expected = [((text,), label) for text, label in rows[1:]]
    assert rows_of(put("quoted.csv", as_csv(rows, delimiter=separator))) == expected
    if separator == "\t":
        assert rows_of(put("plain.tsv", plain(rows))) == expected


def test_a_lone_quotation_mark_in_csv_swallows_no_row():
    path = put("a.csv", ["text,label", '"open here,0', "between the two,1", 'closed here",0'])
    assert [texts[0] for texts, _ in rows_of(path)] == ['"open here', "between the two", 'closed here"']


def sentence(at, side=""):
    return f"This is sentence {side}{at} of the table"


@pytest.mark.parametrize(
    ("header", "cells", "chosen"),
    [
        ("Quality,#1 ID,#2 ID,#1 String,#2 String", "{label},7{at}1,8{at}2,{one},{two}", "#1 String,#2 String,Quality"),
        (
            "id,qid1,qid2,question1,question2,is_duplicate",
            "{at},1,2,{one},{two},{label}",
            "question1,question2,is_duplicate",
        ),
        (
            "genre,year,sentence2,sentence1,score",
            "g{label},200{label},{two},{one},{label}",
            "sentence1,sentence2,score",
        ),
        ("hypothesis,premise,label1,gold_label", "{two},{one},x,{label}", "premise,hypothesis,gold_label"),
        ("Class Index,Title,Description", "{label},{one},{two}", "Title,Description,Class Index"),
        ("question,answer,passage", "{one},{label},{two}", "question,passage,answer"),
        ("甲,乙,丙", "{one},{two},{label}", "甲,乙,丙"),
        (None, "{label},{one},{two}", "2,3,1"),
    ],
)
def test_pairs_are_found_by_their_names_or_their_content(header, cells, chosen):
    lines = [cells.format(at=at, label=at % 2, one=sentence(at, "a"), two=sentence(at, "b")) for at in range(12)]
    examples, _ = read(put("pairs.csv", [header, *lines] if header else lines))
    assert examples.columns == tuple(chosen.split(","))
    assert examples.rows[3][1:3] == ((sentence(3, "a"), sentence(3, "b")), "1")


def test_queries_that_repeat_are_a_text_and_many_intents_are_the_label():
    examples, _ = read(put("a.tsv", [f"query {at // 4}\t{sentence(at)}\t{at % 2}" for at in range(100)]))
    assert examples.columns == ("1", "2", "3")
    examples, _ = read(put("b.tsv", [f"intent {at // 4}\t{sentence(at)}" for at in range(100)]))
    assert examples.columns == ("2", "1")


def test_a_class_with_the_name_of_a_column_makes_no_header():
    rows = [(sentence(at), ("question", "review")[at % 2]) for at in range(6)]
    assert len(rows_of(put("a.tsv", plain(rows)))) == 6
    assert len(rows_of(put("b.tsv", plain([(sentence(9), "rare"), *rows * 9])))) == 55


def test_the_header_setting_decides_where_the_content_cannot():
    path = put("a.tsv", plain([("Remark made", "Kind"), *ROWS[:2]]))
    assert [len(rows_of(path, f"data.header={value}")) for value in ("true", "false")] == [2, 3]


def test_doubt_about_columns_is_refused_and_the_settings_settle_it():
    lines = [f"{at % 2}\t{at % 3}\t{sentence(at)}\t{sentence(at, 'b')}\t{sentence(at, 'c')}" for at in range(12)]
    path = put("a.tsv", lines)
    with pytest.raises(DataError, match=r"3 \('This is.*could each be a text.*data.text_columns"):
        read(path)
    with pytest.raises(DataError, match=r"1 \('0'\), 2 \('0'\) could each be the label; set data.label_column"):
        read(path, "data.text_columns=4")
    examples, reading = read(path, "data.text_columns=[5,3]", "data.label_column=2")
    assert examples.rows[2][1:3] == ((sentence(2, "c"), sentence(2)), "2")
    assert {name for _, name, _ in reading.fields} == {"column 1", "column 4"}
    with pytest.raises(DataError, match="has no column 'lable'.*did you mean 'label'"):
        read(put("b.tsv", plain(HEADED)), "data.label_column=lable")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.tsv",
            [*plain(HEADED), "an\textra tab\tgood"],
            "line 8: has 3 fields separated by tabs, but the table has 2",
        ),
        ("a.tsv", [*plain(HEADED), "a broken", "line\tgood"], "line 8: has 1 fields.*join the line"),
        ("a.csv", ["text,label", "fine,1", "good,1", "well, no,0"], "line 4: has 3 fields.*quote a text"),
        ("a.csv", ["text,label", '"a, b",1', '"open,1', "more,0"], "line 3: a quotation mark opens a cell"),
        ("a.txt", ["One text, with a comma.", "Another text.", "A third."], "has no column of labels"),
        ("a.jsonl", ['{"text": ["a", "b"], "label": 1}'] * 2, "line 1: 'text' is a list or an object"),
        ("a.json", {"text": {"0": "a"}, "label": {"0": 1}}, "'text' is a list or an object; give each record one text"),
        ("a.tsv", ["text\tlabel"], "has no data rows"),
        ("a.jsonl", ['{"text": "a", "label": 1}', '{"text": "b",'], "line 2, column 14.*whole record on one line"),
        ("a.jsonl", ['{"text": "a", "label": 1}', "[1]"], r"line 2: is \[1\]; expected"),
        ("a.jsonl", ['{"text": "a", "label": 1, "label": 0}'], "line 1: the key 'label' is repeated"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(name, content, message):
    with pytest.raises(DataError, match=message):
        read(put(name, content))


def test_the_settings_that_messages_give_for_quotation_marks_work():
    path = put("a.tsv", as_csv([*HEADED, ("two\nlines", "bad")], delimiter="\t"))
    with pytest.raises(DataError) as raised:
        read(path)
    assert rows_of(path, *advice(str(raised.value), "data.quoted")) == [*EXPECTED, (("two\nlines",), "bad")]
    path = put("b.tsv", [*as_csv(HEADED, delimiter="\t").decode().splitlines(), 'a 5" disk\tbad'])
    assert rows_of(path, *advice(read(path)[1].warnings[0], "data.quoted"))[:-1] == EXPECTED
    path = put("c.csv", ["text,label,note", '"open,1,', "more,0,,"])
    with pytest.raises(DataError) as raised:
        read(path)
    assert len(rows_of(path, *advice(str(raised.value), "data.quoted"))) == 2


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.txt", [f"{at % 3}\t{text}" for at, text in enumerate(TEXTS)], ["2"]),
        ("a.txt", [f"{text}\t{at % 3 + 1}" for at, text in enumerate(TEXTS)], ["1"]),
        ("a.csv", as_csv([["", "text"], *enumerate(TEXTS)]), ["sentence"]),
        ("a.csv", as_csv([["headline"], *zip(TEXTS)]), ["headline"]),
        ("a.tsv", plain([("index", "sentence"), *((str(at), text) for at, text in enumerate(TEXTS))]), ["4"]),
    ],
)
def test_predict_finds_the_texts_of_a_table(name, content, columns):
    config = LabelledTextConfig(text_columns=tuple(column for column in columns if column == "4"))
    assert [one.texts for one in text_inputs([put(name, content)], columns, 1, config)] == list(zip(TEXTS))


@pytest.mark.parametrize("texts", [["one; two", "three; four", "five; six"], ["Great film\nwould watch again", "Dull"]])
def test_a_csv_of_one_column_keeps_its_cells_whole(texts):
    path = put("a.csv", as_csv([["text"], *zip(texts)]))
    assert [one.texts for one in text_inputs([path], ["text"], 1, LabelledTextConfig())] == list(zip(texts))


def test_the_columns_of_rows_from_python_count_from_one(tmp_path):
    path = store_table([(sentence(at, "a"), sentence(at, "b"), at % 2) for at in range(4)], tmp_path)
    assert rows_of(path, "data.text_columns=1")[0] == ((sentence(0, "a"),), "0")


def test_rows_without_a_text_or_a_label_are_skipped_and_counted():
    records = [{"text": text, "label": label} for text, label in ROWS]
    records += [
        {"text": " ", "label": "bad"},
        {"text": "a"},
        {"text": "b", "label": "-"},
        {"text": "\ud83d", "label": 1},
    ]
    path = put("a.jsonl", list(map(json.dumps, records)))
    examples, _ = read(path)
    assert len(examples.rows) == len(ROWS)
    assert examples.findings.to_json()["skipped"] == {"no text": 1, "no label": 2, "half of a Unicode character": 1}
    with pytest.raises(DataError, match="data.strict"):
        read(path, "data.strict=true")
