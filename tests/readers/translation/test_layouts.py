import pytest

from readers.errors import DataError
from readers.translation import read_split
from tests.readers.translation.corpora import ENGLISH, GERMAN, PAIRS, parallel, read, settings, texts, write

REVERSED = [pair[::-1] for pair in PAIRS]
TABLE = ["\t".join(pair) for pair in PAIRS]


@pytest.mark.parametrize(
    ("pattern", "source", "target"),
    [
        ("{split}.{side}", "en", "de"),
        ("{split}.{side}", "src", "tgt"),
        ("{side}-{split}.txt", "src", "tgt"),
        ("{split}_{side}.txt", "english", "german"),
        ("{split}.fr-en.{side}", "fr", "en"),
        ("{split}.tok.clean.32000.{side}", "EN", "zh-CN"),
        ("{side}.{split}", "eng", "deu"),
    ],
)
def test_files_are_paired_and_directed_by_their_names(pattern, source, target):
    files = {"README.md": ["notes"], ".DS_Store": b"\0"}
    for split, count in (("train", 4), ("dev", 1)):
        files[pattern.format(split=split, side=source)] = ENGLISH[:count]
        files[pattern.format(split=split, side=target)] = GERMAN[:count]
    data = read(write(files))
    assert (texts(data), texts(data, "val")) == (PAIRS, PAIRS[:1])


@pytest.mark.parametrize("values", [{"source": "de"}, {"target": "en"}, {"source": "DE", "target": "en"}])
def test_one_setting_reverses_the_direction_for_evaluation_too(values):
    data = read(parallel(), **values)
    assert texts(data) == REVERSED
    assert texts(read_split(parallel(), "val", data.description, settings()), "val")[0][1] == "A ball runs."


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.fr", "train.de"], "is unclear.*data.source=de data.target=fr"),
        (["train.en", "train.de", "train.fr"], "is unclear.*data.source=en"),
        (["train.en"], "holds train.en, and no split train"),
        (["test.en", "test.de"], "no split train"),
        (["train.en", "train.de", "val.en"], "val.de: does not exist"),
        (["train.en", "train.de", "train.tok.en", "train.tok.de"], "train, train.tok could each be.*data.train_file"),
        (["train.en", "train.de", "vocab.en", "vocab.de"], "vocab.de, vocab.en could each be the vocabulary"),
    ],
)
def test_a_folder_that_leaves_a_doubt_is_refused(names, message):
    with pytest.raises(DataError, match=message):
        read(write(dict.fromkeys(names, ENGLISH)))


def test_corpora_are_chosen_by_name():
    write({"train.tok.en": ENGLISH[:2], "train.tok.de": GERMAN[:2]})
    for year, index in ((2016, 0), (2017, 1)):
        write({f"test_{year}_flickr.en": [ENGLISH[index]], f"test_{year}_flickr.de": [GERMAN[index]]})
    assert texts(read(parallel(), train_file="train.tok.en")) == PAIRS[:2]
    trained = read(parallel(), train_file="train").description
    assert texts(read_split(parallel(), "test_2017", trained, settings()), "test_2017") == PAIRS[1:2]
    assert texts(read_split(parallel() / "test_2016_flickr.en", "val", trained, settings()), "val") == PAIRS[:1]
    with pytest.raises(DataError, match="test_2016_flickr, test_2017_flickr could each be the split test"):
        read_split(parallel(), "test", trained, settings())
    with pytest.raises(DataError, match="has no newstest; give --split to one of"):
        read_split(parallel(), "newstest", trained, settings())
    with pytest.raises(DataError, match="has files in en, fr, and none in de"):
        read_split(write({"val.en": ENGLISH, "val.fr": GERMAN}, "other"), "val", trained, settings())


@pytest.mark.parametrize(
    ("name", "lines", "values", "expected"),
    [
        ("train.tsv", ["", *TABLE, ""], {}, PAIRS),
        ("train.en-de", TABLE, {"source": "de"}, REVERSED),
        ("train.tsv", ["en\tde", *TABLE], {"header": True}, PAIRS),
        ("train.tsv", ["EN\tDE", *TABLE], {"header": True, "source": "de"}, REVERSED),
        ("train.tsv", ["id\tsource\ttarget", *(f"7\t{row}" for row in TABLE)], {"header": True}, PAIRS),
        ("train.tsv", ["German\tEnglish", *map("\t".join, REVERSED)], {"header": True}, PAIRS),
        ("train.txt", [f"{row}\tCC-BY" for row in TABLE], {"columns": (2, 1)}, REVERSED),
        ("train.tsv", ['"Run\tLauf"', '"Hi"\t"Hallo"'], {}, [('"Run', 'Lauf"'), ('"Hi"', '"Hallo"')]),
        ("train.csv", ['"a, b","c ""d"""', "e,f"], {}, [("a, b", 'c "d"'), ("e", "f")]),
        ("train.csv", ["a, b;c", "e;f"], {}, [("a, b", "c"), ("e", "f")]),
    ],
)
def test_tables(name, lines, values, expected):
    assert texts(read(write({name: lines, name.replace("train", "val"): lines}), **values)) == expected


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("a.tsv", [*TABLE, "one\ttwo\tthree"], "line 5: has 3 fields separated by tabs, but 2 are expected; correct"),
        ("a.tsv", [TABLE[0], "half a", "line\tZeile"], "line 2: has 1 field "),
        ("a.tsv", [f"{row}\tCC-BY" for row in TABLE], r"line 1: has 3 fields.*data.columns=\[1,2\]"),
        ("a.tsv", ["English\tGerman", *TABLE], "line 1: its 2 fields.*data.header=true"),
        ("a.csv", ["My title,", "en,de", "a,b"], "line 2: its 2 fields.*remove the lines above"),
        ("a.csv", ["a,b", '"broken', "line,c"], "line 2: a quoted field is not closed"),
        ("a.tsv", TABLE[:1], "has one pair, so no validation split"),
        ("a.tsv", ["only\t", "\tnur"], "no usable sample.*one side of the pair is empty x2"),
    ],
)
def test_a_bad_table_is_refused_at_its_line(name, lines, message):
    with pytest.raises(DataError, match=message):
        read(write({name: lines}) / name)


def test_held_out_pairs_reach_neither_training_nor_its_vocabulary():
    rows = [f"{number} {TABLE[number % 4]} {number}{'§' * (number % 20 == 0)}" for number in range(1, 46)]
    path = write({"pairs.tsv": rows, "new.tsv": TABLE}) / "pairs.tsv"
    data = read(path)
    assert ["\t".join(pair) for pair in texts(data, "val")] == [rows[19], rows[39]]
    assert ["\t".join(pair) for pair in texts(data)] == [row for row in rows if "§" not in row]
    assert "§" not in "".join(data.description.tokenizer().tokens)
    assert texts(read_split(path, "val", data.description, settings()), "val") == texts(data, "val")
    assert texts(read_split(path.with_name("new.tsv"), "val", data.description, settings()), "val") == PAIRS
    with pytest.raises(DataError, match="no split test"):
        read_split(path, "test", data.description, settings())
