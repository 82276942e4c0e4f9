"""Labelled text from a folder to checked splits: layouts, labels, leaks and the order of batches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import DataError
from readers.labelled_text import LabelledTextConfig, read_split, read_training_data
from readers.labelled_text.order import LengthGrouped, LongestFirst
from readers.labelled_text.overlap import SAME, SHARED_PASSAGE, SHARED_TEXT, passage_keys, plain_text
from readers.subwords.files import WORDPIECE_SPECIALS, wordpiece
from tests.readers.account.checking import CLASSIFY_TEXT, DATA, advice, check, put, refusal, said, sentences, sizes

LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
SUBWORDS = wordpiece([*WORDPIECE_SPECIALS, *LETTERS, *(f"##{letter}" for letter in LETTERS), ".", "!"], True)


def texts(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        " ".join("".join(rng.choice(list(LETTERS[:26]), 4)) for _ in range(rng.integers(3, 14))) for _ in range(count)
    ]


def table(name, count=40, seed=0, labels="01", rows=None):
    lines = [f"{text}\t{labels[at % len(labels)]}" for at, text in enumerate(rows or texts(count, seed))]
    return put(name, ["text\tlabel", *lines])


def read(path=DATA, **settings):
    return read_training_data(path, LabelledTextConfig(**settings), None, SUBWORDS)


def texts_of(data, split):
    dataset = data.splits[split].dataset
    return [tuple(dataset.texts(index)) for index in range(len(dataset))]


def test_files_are_found_by_their_names_or_by_the_settings():
    for name, count in (("msr_train.txt", 20), ("dev_matched.tsv", 6), ("dev_mismatched.tsv", 7), ("b.tsv", 8)):
        table(name, count, seed=count)
    assert "dev_matched.tsv, dev_mismatched.tsv could each be the split val; set data.val_file" in refusal(
        CLASSIFY_TEXT
    )
    assert sizes(check(CLASSIFY_TEXT, "data.val_file=dev_matched.tsv")) == [20, 6]
    report = check(
        CLASSIFY_TEXT, "data.train_file=b.tsv", "data.val_file=msr_train.txt", "data.test_file=dev_matched.tsv"
    )
    assert (sizes(report), report["account"]["unused_splits"]["test"]["samples"]) == ([8, 20], 6)
    assert report["account"]["unread_files"] == ["dev_mismatched.tsv"]


def test_a_column_of_splits_is_followed():
    splits = ["train"] * 12 + ["dev"] * 5 + ["test"] * 3
    put(
        "all.csv",
        ["split,text,label", *(f"{s},{t},{at % 2}" for at, (s, t) in enumerate(zip(splits, texts(20), strict=True)))],
    )
    data = read()
    assert [len(split.dataset) for split in data.splits.values()] == [12, 5]
    assert len(read_split(DATA, "test", data.description, LabelledTextConfig()).splits["test"].dataset) == 3
    assert [len(split.dataset) for split in read(validate_on="test").splits.values()] == [12, 3]


def test_rows_that_a_column_of_splits_leaves_out_are_told_of():
    splits = [("train", 0), ("train", 1)] * 6 + [("", 0), ("val", 1), *[("test", "")] * 20]
    put("train.csv", ["split,text,label", *(f"{s},{t},{y}" for (s, y), t in zip(splits, texts(34), strict=True))])
    table("dev.tsv", 5, seed=1)
    report = read().to_json()
    assert sizes(report) == [12, 5]
    told = [
        "none of train, val and test: train.csv line 14",
        "are marked val are not used",
        "20 rows of the test split",
    ]
    assert [phrase for phrase in told if phrase not in said(report)] == []


def test_another_file_is_not_read_by_trainings_positions_or_scored_against_another_column():
    put("train.tsv", [f"{at % 2}\t{text}" for at, text in enumerate(texts(20))])
    put("dev.tsv", [f"{at % 2}\tdoc{at}\t{text}" for at, text in enumerate(texts(6, seed=1))])
    assert texts_of(read(), "val") == [(text,) for text in texts(6, seed=1)]
    pairs = list(zip(texts(9), texts(9, seed=2), strict=True))
    for name in ("train.tsv", "dev.tsv"):
        put(name, ["text\ttext\tlabel", *(f"{one}\t{two}\t{at % 2}" for at, (one, two) in enumerate(pairs))])
    assert texts_of(read(), "val") == pairs
    put("train.tsv", ["text\tstars\tuseful", *(f"{text}\t{at % 2}\t{at % 3}" for at, text in enumerate(texts(9)))])
    put("dev.tsv", ["text\tuseful", *(f"{text}\t{at % 2}" for at, text in enumerate(texts(9)))])
    with pytest.raises(DataError, match="dev.tsv: has no column of labels"):
        read()


def test_a_rare_minus_one_is_questioned_and_not_taken_for_a_misspelt_one():
    report = read(table("a.tsv", 42, labels=[*"01" * 20, "2", "-1"]), validate_on="none").to_json()
    assert "1 rows of a.tsv have the label -1" in said(report) and "punctuation" not in said(report)


def test_a_test_split_without_labels_stops_nothing():
    table("train.tsv")
    put("test.tsv", ["index\tsentence", *(f"{at}\t{text}" for at, text in enumerate(texts(40)[:9]))])
    assert "The split test is not used in training, and cannot be scored as it is" in "".join(read().detected)
    for columns in ((), ("text",)):
        assert sum(len(split.dataset) for split in read(drop_leaked=True, text_columns=columns).splits.values()) == 31


def test_the_hold_out_has_its_size_and_seed_and_evaluation_repeats_it():
    path = table("reviews.tsv", 100, labels="0001")
    data = read(path, val_fraction=0.2)
    assert data.splits["val"].details["class_counts"] == {"0": 15, "1": 5}
    assert texts_of(read(path, val_fraction=0.2, split_seed=1), "val") != texts_of(data, "val")
    config = LabelledTextConfig(val_fraction=0.2)
    for split in ("train", "val"):
        assert (
            read_split(path, split, data.description, config).splits[split].fingerprint
            == data.splits[split].fingerprint
        )
    with pytest.raises(DataError, match="has no split 'test', only train, val"):
        read_split(path, "test", data.description, config)
    other = read_split(table("other.tsv", 30, seed=1), "val", data.description, config)
    assert len(other.splits["val"].dataset) == 30


def test_rows_that_repeat_one_another_are_held_out_together():
    path = table(
        "single.tsv", rows=[form(text) for text in texts(50) for form in (str.lower, str.upper)], labels="0011"
    )
    data = read(path)
    assert len(data.splits["val"].dataset) >= 8
    assert data.splits["val"].findings.warnings == {}
    first, second = sentences(60)
    rows = [f"{first[at // 2]}\t{second[at]}\t{at // 2 % 2}" for at in range(60)]
    data = read(put("pairs.tsv", rows))
    train, val = ({text for pair in texts_of(data, split) for text in pair} for split in ("train", "val"))
    assert val and not train & val


def test_leaks_are_found_and_can_be_dropped():
    known = texts(60)
    table("train.tsv", rows=known)
    parts = [text[5:] for text in known if len(text) > 55]
    table("dev.tsv", rows=[known[0].upper(), known[1], *parts, *texts(10, seed=1)])
    found = read().splits["val"].findings.warnings
    assert found[SAME].examples == ["dev.tsv line 2", "dev.tsv line 3"]
    assert 0.6 * len(parts) <= found[SHARED_PASSAGE].count <= len(parts)
    data = read(drop_leaked=True)
    assert data.account["fields"] == []
    assert (len(data.splits["train"].dataset), SAME in data.splits["val"].findings.warnings) == (58, False)


def test_a_pair_leaks_in_either_order_and_by_either_text():
    a, b = texts(20), texts(20, seed=1)
    put("train.tsv", [f"{one}\t{two}\t{at % 2}" for at, (one, two) in enumerate(zip(a[:10], b, strict=False))])
    put("dev.tsv", [f"{b[0]}\t{a[0]}\t0", f"{a[11]}\t{a[1]}\t1", f"{b[2]}\t{b[12]}\t0", f"{a[13]}\t{b[13]}\t1"])
    assert {cause: tally.count for cause, tally in read().splits["val"].findings.warnings.items()} == {
        SAME: 1,
        SHARED_TEXT: 2,
    }


@given(st.lists(st.text("ab 中", max_size=60), min_size=1, max_size=6))
def test_a_texts_passage_key_is_its_own_whatever_stands_beside_it(given_texts):
    keys = passage_keys(given_texts, 0)
    assert keys.tolist() == [passage_keys([text], 0)[0] for text in given_texts]
    assert (keys > 0).tolist() == [len(plain_text(text).encode()) >= 32 for text in given_texts]


@pytest.mark.parametrize(
    ("labels", "classes", "targets"),
    [
        (["10", "2", "-1"], ("-1", "2", "10"), [2, 1, 0]),
        (["1.0", "0", "1"], ("0", "1"), [1, 0, 1]),
        (["TRUE", "false", "True"], ("false", "true"), [1, 0, 1]),
        (["spam", "ham"], ("ham", "spam"), [1, 0, 1]),
        (["0.5", "2", "4.25"], (), [0.5, 2, 4.25]),
        (["01", "1", "001"], ("001", "01", "1"), [1, 2, 0]),
        (["+", "-"], ("+", "-"), [0, 1, 0]),
    ],
)
def test_labels_are_classes_or_numbers(labels, classes, targets):
    data = read(table("a.tsv", 12, labels=labels), validate_on="none")
    assert (data.description.classes, data.splits["train"].dataset.targets[:3].tolist()) == (classes, targets)


def test_whole_numbers_that_are_a_quantity_are_questioned_and_the_setting_reads_them_so():
    path = table("a.tsv", 120, labels=[str(at**2) for at in range(30)])
    (setting,) = advice(said(check(CLASSIFY_TEXT, path=path)), "data.labels")
    report = check(CLASSIFY_TEXT, setting, path=path)
    assert (sizes(report), "classes" in report) == ([108, 12], False)
    assert report["target_mean"] == pytest.approx(np.mean(np.arange(30) ** 2))


def test_a_class_list_names_numbered_classes():
    table("train.tsv")
    put("label.txt", ["negative", "positive"])
    assert read().description.classes == ("negative", "positive")
    put("mine.txt", ["no", "yes", "unsure"])
    assert read(class_list="mine.txt").description.classes == ("no", "yes", "unsure")


@pytest.mark.parametrize(
    ("train", "dev", "message"),
    [
        ("01", "02", r"dev.tsv, line 3: the label '2' is not one of the classes 0, 1"),
        (["good", "bad"], ["good", "Bad"], "line 3: the label 'Bad' is not one of.*did you mean 'bad'"),
        ([*"01" * 19, "0", "one"], "01", "train.tsv, line 41: the label is 'one', but the other labels are numbers"),
        (["2", "3", "2,3"], "23", "train.tsv, line 4: the label '2,3' may be a list"),
        ("1", "1", "'1' is the only class"),
        (["0.5", "1.5"], ["0.5", "inf"], "dev.tsv, line 3: the label 'inf' is not a plain number"),
        (["[0, 1]", "[1]"], "01", "which are lists; give each row one label"),
    ],
)
def test_bad_labels_are_refused_with_their_line(train, dev, message):
    table("train.tsv", labels=train)
    table("dev.tsv", 6, seed=1, labels=dev)
    with pytest.raises(DataError, match=message):
        read()


def test_one_text_with_two_labels_is_a_warning():
    data = read(table("a.tsv", rows=[*texts(5), texts(5)[0]]), validate_on="none")
    assert data.splits["train"].findings.warnings["same text with another label"].examples == ["a.tsv line 2 and 7"]


def test_a_long_text_is_cut_and_counted():
    data = read(table("a.tsv", rows=["a b c", "a b c d e f", "a b c d e f g"]), validate_on="none", max_length=8)
    train = data.splits["train"]
    assert train.findings.repaired["text cut to data.max_length"].examples == ["a.tsv line 4"]
    batch = train.dataset.collate([train.dataset.load(index, None) for index in range(3)])
    assert batch["mask"].sum(axis=1).tolist() == train.dataset.lengths.tolist() == [5, 8, 8]
    assert SUBWORDS.decode(batch["ids"][2].tolist()) == "[CLS] a b c d e f [SEP]"


def test_a_vocabulary_for_another_language_is_refused():
    path = table("a.tsv", rows=["a b", "这个很好", "不好 a"])
    with pytest.raises(DataError, match=r"66.7% of the tokens are not in the vocabulary \(as in a.tsv line 3\)"):
        read(path, validate_on="none")
    assert read(path, validate_on="none", max_unknown=0.7).splits["train"].details["unknown_rate"] == 6 / 9


@given(st.lists(st.integers(1, 50), min_size=1, max_size=80), st.integers(1, 9), st.integers(1, 5), st.booleans())
def test_an_epoch_has_every_sample_once_in_whole_batches(lengths, size, pool, drop_last):
    lengths = np.array(lengths)
    order = LengthGrouped(lengths, size, pool, 3, drop_last)
    batches = [order.indices(1, step).tolist() for step in range(len(order))]
    dropped = len(lengths) % size if drop_last and len(lengths) > size else 0
    assert len({index for batch in batches for index in batch}) == sum(map(len, batches)) == len(lengths) - dropped
    assert all(len(batch) == size for batch in batches[:-1])
    assert LengthGrouped(lengths, size, pool, 3, drop_last).indices(1, len(order) - 1).tolist() == batches[-1]
    scored = LongestFirst(lengths, size)
    assert sorted(np.concatenate([scored.indices(0, step) for step in range(len(scored))])) == list(range(len(lengths)))


@pytest.mark.parametrize(
    ("name", "counts", "cause", "leaks"),
    [
        ("mrpc", [3666, 410], SHARED_TEXT, {"test": 233}),
        ("chnsenticorp", [9600, 1200], SAME, {"val": 338, "test": 331}),
    ],
)
def test_the_real_sets_are_read_whole_and_their_leaks_are_found(name, counts, cause, leaks, shared_data, monkeypatch):
    monkeypatch.setattr(type(SUBWORDS), "split", lambda _, given: [[5]] * len(given))  # which would take the longest
    report = read(shared_data(name)).to_json()
    splits = {**report["splits"], **report["account"]["unused_splits"]}
    assert sizes(report) == counts
    assert {split: splits[split]["warnings"][cause] for split in leaks} == leaks
