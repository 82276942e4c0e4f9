"""Multi-label lists, columns of 0 and 1, aliases, `validate_on`, and balanced sampling."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.classification import Classes, ClassificationDataConfig, read_split, read_training_data
from readers.classification.sampling import Balanced
from readers.errors import DataError
from tests.support import write_class_folders, write_image

NAMES = ["a.png", "b c.png", "d.png", "e.png", "f.png"]
FLAGS = [[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1], [1, 0, 1]]
CLASSES = ("cat", "dog", "sea lion")
NUMBERS = ("0", "1", "2")


@pytest.fixture(autouse=True)
def images(isolated):
    for seed, name in enumerate(NAMES):
        write_image(name, seed, size=(4, 4))


def flag_lines(pattern, separator, flags=FLAGS, words="01"):
    rows = zip(NAMES, flags, strict=False)
    return "".join(pattern.format(name, separator.join(words[flag] for flag in own)) + "\n" for name, own in rows)


def name_lines(pattern, separator, classes=CLASSES):
    rows = zip(NAMES, FLAGS, strict=True)
    return "".join(pattern.format(name, separator.join(np.compress(own, classes))) + "\n" for name, own in rows)


def configured(**settings):
    return ClassificationDataConfig(cache=False, workers=0, **settings)


def read(train, val=None, classes=None, **settings):
    for name, text in (("train.txt", train), ("val.txt", val or train), ("label_list.txt", classes)):
        if text is not None:
            Path(name).write_text(text, encoding="utf-8")
    return read_training_data(Path(), configured(**settings))


def truths(data, split="train"):
    dataset = data.splits[split].dataset
    return [np.asarray(dataset.truth(index)).tolist() for index in range(len(dataset))]


def assert_read(data, classes, expected=FLAGS):
    """In training, and again as `eval` reads it."""
    assert (data.description.classes, truths(data)) == (classes, expected)
    again = read_split(Path(), "val", data.description, configured())
    assert truths(again, "val") == truths(data, "val")
    assert again.splits["val"].fingerprint == data.splits["val"].fingerprint


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        *((flag_lines(pattern, ","), NUMBERS) for pattern in ["{}\t{}", "{} {}", '{},"{}"', "{},{}", "{};{}"]),
        *((flag_lines(pattern, " "), NUMBERS) for pattern in ["{} {}", "{}\t{}", '"{}" {}', '{} "{}"', "{},[{}]"]),
        (flag_lines('{},"[{}]"', ", ", words=["0.0", "1.0"]), NUMBERS),
        ("path,0,1,2\n" + flag_lines("{},{}", ","), NUMBERS),
        ("filename, cat, dog, sea lion\n" + flag_lines("{}, {}", ", "), CLASSES),
        ("My photos\n\n;file;cat;dog;sea lion;\n" + flag_lines("7;{};{};", ";", words=["FALSE", "TRUE"]), CLASSES),
        ("cat\tdog\tsea lion\tpath\n" + flag_lines("{1}\t{0}", "\t"), CLASSES),
        ('path cat dog "sea lion"\n' + flag_lines("{} {}", " "), CLASSES),
        *((name_lines("{}\t{}", separator), CLASSES) for separator in [",", ", ", ";", "|"]),
        ("image,labels\n" + name_lines('{},"{}"', ","), CLASSES),
        (name_lines("{},\"['{}']\"", "', '"), CLASSES),
        *((name_lines("{}\t{}", separator, NUMBERS), NUMBERS) for separator in ", "),
    ],
)
def test_multi_label_data_is_detected_and_said_to_be(text, classes):
    data = read(text)
    assert_read(data, classes)
    assert data.description.summary() == {"classes": list(classes), "multi_label": True}
    assert any("is multi-label" in line for line in data.detected)


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        (name_lines("{},{}", ","), CLASSES),
        ("path,labels\n" + name_lines("{},{}", ","), CLASSES),
        (name_lines("{} {}", " ", ["cat", "dog", '"sea lion"']), CLASSES),
        (name_lines("{} {}", " ", NUMBERS), NUMBERS),
        (name_lines("{},{}", " ", ["a", "b", "c"]), ("a", "b", "c")),
        (name_lines("{}\t{}", ",", NUMBERS).replace("0,1", "0\nd.png\t1").replace("0,2", "2\nf.png\t0"), NUMBERS),
    ],
)
def test_the_forms_that_could_be_mistakes_need_the_setting_and_name_it(text, classes):
    try:
        data = read(text, strict=True)
    except DataError as error:
        assert "data.multi_label=true" in str(error)
    else:
        assert "data.multi_label=true" in " ".join(data.detected)
    assert_read(read(text, multi_label=True), classes)


def test_an_image_may_have_no_label():
    data = read(name_lines("{}\t{}", ",").replace("cat,dog", ""), multi_label=True)
    assert_read(data, CLASSES, [*FLAGS[:2], [0, 0, 0], *FLAGS[3:]])
    assert data.splits["train"].details["without_labels"] == 1


def test_a_class_list_names_the_flags_and_picks_the_columns():
    assert_read(read(flag_lines("{}\t{}", ","), classes="\n".join(CLASSES)), CLASSES)
    data = read("path,cat,dog,sea lion,width\n" + flag_lines("{},{},640", ","), classes="sea lion\ncat\ndog")
    assert_read(data, ("sea lion", "cat", "dog"), np.roll(FLAGS, 1, axis=1).tolist())
    assert any("not classes of" in line and "width" in line for line in data.detected)


def test_validations_columns_are_matched_by_name():
    data = read("path,cat,dog,sea lion\n" + flag_lines("{},{}", ","), "path,sea lion,cat\na.png,0,1\nd.png,1,1\n")
    assert truths(data, "val") == [[1, 0, 0], [1, 0, 1]]
    assert_read(data, CLASSES)


def test_names_with_separators_and_decimal_commas_stay_single_labels():
    data = read("a.png\ttench, Tinca tinca\nd.png\tcrane\ne.png\tcrane, machine\n")
    assert_read(data, ("crane", "crane, machine", "tench, Tinca tinca"), [2, 0, 1])
    assert not any("multi" in line for line in data.detected)
    assert_read(read("a.png;0,0\nd.png;1,0\n"), ("0", "1"), [0, 1])
    assert_read(read("0,a.png,1\n1,d.png,0\n"), ("0", "1"), [1, 0])


def test_the_setting_keeps_a_field_whole():
    data = read(flag_lines("{}\t{}", ","), multi_label=False)
    assert_read(data, ("0,0,1", "0,1,0", "1,0,0", "1,0,1", "1,1,0"), [2, 1, 4, 0, 3])


@pytest.mark.parametrize("pattern", ["{}\t{}", "{},{}"])
def test_rows_with_one_1_each_are_single_label_unless_set_otherwise(pattern):
    one_hot = np.eye(3, dtype=int)[[2, 0, 1, 0]].tolist()
    assert_read(read(flag_lines(pattern, ",", one_hot)), NUMBERS, [2, 0, 1, 0])
    assert_read(read(flag_lines(pattern, ",", one_hot), multi_label=True), NUMBERS, one_hot)


def test_roboflows_lists_lie_in_the_folders_of_their_splits():
    for seed, split in enumerate(("train", "valid")):
        for number in range(2):
            write_image(f"data/{split}/{number}.jpg", [seed, number])
        Path(f"data/{split}/_classes.csv").write_text("filename, ripe, rotten\n0.jpg, 0, 1\n1.jpg, 1, 0\n")
    data = read_training_data(Path("data"), configured())
    assert (data.description.classes, truths(data), truths(data, "val")) == (("ripe", "rotten"), [1, 0], [1, 0])
    assert data.splits["val"].dataset.name(0) == str(Path("data/valid/0.jpg").absolute())
    assert truths(read_split(Path("data/valid"), "val", data.description, configured()), "val") == [1, 0]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (flag_lines("{}\t{}", ",") + "a.png\t1,0\n", {}, "line 6: .*each of the 3 classes"),
        (flag_lines("{}\t{}", ",") + "a.png\t1,0,2\n", {}, "line 6: .*each of the 3 classes"),
        (flag_lines("{},{}", ",") + "a.png,1,0\n", {}, "line 6: has 3 fields"),
        ("p,a,b,c\n" + flag_lines("{},{}", ",") + "a.png,1,-1,0\n", {}, "line 7: column b holds '-1'"),
        ("p,a,b,a\n" + flag_lines("{},{}", ","), {}, "names 'a' 2 times"),
        ("p,a,b\n" + flag_lines("{},{}", ","), {}, "line 2: has 4 fields"),
        (flag_lines("{},{}", ","), {"multi_label": False}, "line 3: marks 2 classes"),
        (flag_lines("{}\t{}", ","), {"classes": "a\nb\n"}, "line 1: .*each of the 2 classes"),
        (name_lines("{}\t{}", ","), {"val": "a.png\tcat,dgo\n"}, "val.txt, line 1: 'dgo'"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(text, settings, message):
    with pytest.raises(DataError, match=message):
        read(text, **settings)


@given(
    st.lists(st.lists(st.sampled_from(["0", "1", "x", "", "[", "'", '"']), max_size=4), min_size=1, max_size=3),
    st.sampled_from(" \t,;"),
    st.sampled_from(" \t,|"),
    st.sampled_from(["", "path,x,y\n", "path\tlabel\n"]),
    st.sampled_from([True, False, "auto"]),
)
def test_any_labels_are_read_or_refused_with_a_message(rows, outer, inner, header, multi_label):
    text = header + "".join(f"{name}{outer}{inner.join(row)}\n" for name, row in zip(NAMES, rows, strict=False))
    try:
        data = read(text, multi_label=multi_label)
    except DataError as error:
        assert "train.txt" in str(error)
    else:
        assert len(truths(data)) == len(rows)


def test_a_rare_class_is_on_both_sides_of_the_hold_out_and_a_lost_image_is_missed():
    for number in range(20):
        write_image(f"{number}.png", 10 + number, size=(4, 4))
    Path("train.txt").write_text("".join(f"{number}.png\t1,{int(number < 2)},0\n" for number in range(20)))
    for seed in range(4):
        data = read_training_data(Path(), configured(split_seed=seed))
        assert [split.details["class_counts"]["1"] for split in data.splits.values()] == [1, 1]
        again = read_split(Path(), "val", data.description, configured(split_seed=seed))
        assert again.splits["val"].fingerprint == data.splits["val"].fingerprint
    data = read(flag_lines("{}\t{}", ","), "f.png\t1,0,1\ngone.png\t1,0,1\n")
    assert [truth.tolist() for truth in data.splits["val"].findings.missed] == [[1, 0, 1]]


@pytest.mark.parametrize("as_list", [False, True])
def test_evaluation_data_may_use_the_aliases_of_the_classes(as_list):
    write_class_folders(Path("data/val"), {"n01": 1, "n03": 2})
    if as_list:
        Path("data/val.txt").write_text("val/n01/0.png n01\nval/n03/0.png n03\nval/n03/1.png n03\n")
    data = read_split(Path("data"), "val", Classes(classes=CLASSES, aliases=("n03", "n02", "n01")), configured())
    assert truths(data, "val") == [2, 0, 0]
    assert data.splits["val"].details["class_counts"] == {"cat": 2, "dog": 0, "sea lion": 1}
    assert data.description.summary() == {"classes": list(CLASSES)}


@pytest.mark.parametrize(("validate_on", "sizes"), [("val", [8, 2]), ("test", [10, 6]), ("none", [10])])
def test_validating_on_test_or_on_nothing_holds_nothing_out(validate_on, sizes):
    write_class_folders(Path("data/train"), {"a": 5, "b": 5})
    with pytest.raises(DataError, match="has no test split"):
        read_training_data(Path("data"), configured(validate_on="test"))
    write_class_folders(Path("data/test"), {"a": 3, "b": 3}, seed=1)
    data = read_training_data(Path("data"), configured(validate_on=validate_on))
    assert {name: len(split.dataset) for name, split in data.splits.items()} == dict(
        zip(("train", "val"), sizes, strict=False)
    )


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6).filter(sum), st.integers(1, 9), st.integers(0, 9))
def test_a_balanced_epoch_draws_classes_and_their_samples_evenly(counts, batch_size, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    groups = [np.flatnonzero(labels == label) for label in range(len(counts))]
    order = Balanced(groups, len(labels), batch_size, seed)
    order.indices(0, 0)
    epoch = np.concatenate([order.indices(3, step) for step in range(len(order))])
    assert len(set(epoch)) == len(labels)  # so each draw has randomness of its own
    draws = np.bincount(epoch % len(labels), minlength=len(labels))
    assert np.ptp([draws[group].sum() for group in groups if len(group)]) <= 1
    assert all(np.ptp(draws[group]) <= 1 for group in groups if len(group))
    resumed = Balanced(groups, len(labels), batch_size, seed)
    np.testing.assert_array_equal(resumed.indices(3, len(order) - 1), order.indices(3, len(order) - 1))


def test_balanced_epochs_reach_every_sample_of_a_large_class():
    order = Balanced([np.arange(18), np.arange(18, 20)], 20, 20, seed=0)
    assert len(set(np.concatenate([order.indices(epoch, 0) % 20 for epoch in range(12)]).tolist())) == 20


def test_the_groups_of_multi_label_data_are_its_classes_and_the_unlabelled():
    data = read(flag_lines("{}\t{}", ",", [*FLAGS[:4], [0, 0, 0]]))
    assert [group.tolist() for group in data.splits["train"].dataset.groups()] == [[0, 2], [1, 2], [3], [4]]
