import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.classification import ClassificationDataConfig, read_training_data
from readers.errors import DataError
from readers.images.lists import ImageList
from tests.support import write_image

NAMES = ["img/a.png", "img/b c (1).png", "图片/猫.png", "img/d.png"]
PAIRS = list(zip(NAMES, [0, 1, 2, 1], strict=True))
CLASSES = ["cat", "sea lion", "狗"]


@pytest.fixture(autouse=True)
def images(isolated):
    for seed, name in enumerate([*NAMES, "v.png"]):
        write_image(name, seed)


def lines(pattern="{} {}", pairs=PAIRS):
    return "".join(f"{pattern.format(*pair)}\n" for pair in pairs)


def read(train, val="v.png 1\n", classes=None, encoding="utf-8", **settings):
    for name, text in (("train.txt", train), ("val.txt", val), ("label_list.txt", classes)):
        if text is not None:
            Path(name).write_bytes(text.encode(encoding))
    return read_training_data(Path(), ClassificationDataConfig(**settings))


def samples(data, split="train"):
    dataset = data.splits[split].dataset
    names = [Path(dataset.name(index)).relative_to(Path.cwd()).as_posix() for index in range(len(dataset))]
    return list(zip(names, dataset.labels.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        *(lines(pattern) for pattern in ["{} {}", "{}\t{}", "{}   {}  \n", "{},{}", "{}; {}", "{}|{}", "{},{},,"]),
        *(lines(pattern) for pattern in ['"{}","{}"', '"{}" {}', "'{}' '{}'", "./{} {}.0", "{} {}\r"]),
        "path,label\n" + lines("{},{}"),
        "Training images, March\n\nfile\tclass\n" + lines("{}\t{}"),
        "sep=;\n" + lines("{};{}") + ";\n",
        "# exported\n" + lines() + "# end\n",
        "label,path,width\n" + lines("{1},{0},640"),
        "label,path\n" + lines("{1},{0}"),
        ",path,label\n" + lines("7,{},{}"),
        lines().replace("/", "\\"),
        lines("{}\t{}", PAIRS[:3]) + lines("{} {}", PAIRS[3:]),
    ],
)
def test_every_spelling_of_a_list_reads_the_same(text):
    data = read(text)
    assert samples(data) == PAIRS
    assert data.description.classes == ("0", "1", "2")
    assert data.splits["train"].findings.lines() == []


@pytest.mark.parametrize(
    "classes",
    [
        "cat\nsea lion\n狗",
        "0 cat\n1 sea lion\n2 狗\n\n",
        "狗 2\ncat 0\nsea lion 1\n",
        'id,name\n0,cat\n1,"sea lion"\n2,狗\n',
        "My classes\n0: cat\n1: sea lion\n2: 狗\n",
    ],
)
@pytest.mark.parametrize("pattern", ["{} {}", "{},{}", '{} "{}"'])
@pytest.mark.parametrize("by_name", [False, True])
def test_class_lists_and_names_as_labels(classes, pattern, by_name):
    pairs = [(name, CLASSES[label] if by_name else label) for name, label in PAIRS]
    data = read(lines(pattern, pairs), lines(pattern, [("v.png", pairs[1][1])]), classes)
    assert data.description.classes == tuple(CLASSES)
    assert (samples(data), samples(data, "val")) == (PAIRS, [("v.png", 1)])


def test_class_names_that_end_in_numbers_stay_whole():
    assert read(lines(), classes="grade 1\ngrade 2\ngrade 3\n").description.classes == ("grade 1", "grade 2", "grade 3")


def test_numeric_names_are_told_from_indices_or_refused():
    named = [(name, [1, 2, 10][label]) for name, label in PAIRS]
    assert samples(read(lines(pairs=named), "v.png 2\n", "1\n2\n10\n")) == PAIRS
    with pytest.raises(DataError, match="data.labels"):
        read(lines(), classes="2\n1\n0\n")
    assert samples(read(lines(), classes="2\n1\n0\n", labels="indices")) == PAIRS


def test_a_gbk_list_is_read_with_a_warning():
    data = read("# 训练用的照片\n" + lines(), encoding="gbk")
    assert samples(data) == PAIRS
    assert any("gb18030" in line for line in data.detected)


def test_a_gbk_list_that_is_valid_utf8_too_needs_the_setting_that_the_error_names():
    with pytest.raises(DataError, match="listed files are missing.*data.encoding"):
        read(lines(pairs=[*PAIRS, *[PAIRS[2]] * 4]), encoding="gbk")
    assert samples(read_training_data(Path(), ClassificationDataConfig(encoding="gbk")))[: len(PAIRS)] == PAIRS


def test_case_is_repaired_only_if_one_file_fits():
    write_image("img/twin.png"), write_image("img/TWIN.png"), write_image(unicodedata.normalize("NFD", "é.png"), 9)
    if len(list(Path("img").glob("[tT]*"))) == 1:
        pytest.skip("this file system ignores letter case")
    data = read(lines().replace("img/a", "IMG/A") + "img/Twin.png 0\ngone.png 0\né.png 0\n")
    assert samples(data)[:4] == PAIRS
    report = data.splits["train"].to_json()
    assert (report["samples"], report["skipped"]) == (5, {"missing file": 2})
    assert report["repaired"] == {"letter case differs from the disk": 1}


def test_mostly_missing_files_are_refused_with_the_root():
    with pytest.raises(DataError, match=r"4 of 4 .*x/img/a.png \(line 1\).*root.*data.image_root"):
        read(lines("x/{} {}"))


@pytest.mark.parametrize("classes", [None, "a\nb\nc\n", "1 a\n2 b\n3 c\n"])
def test_labels_from_one_are_never_shifted_unasked(classes):
    text = lines(pairs=[(name, label + 1) for name, label in PAIRS])
    with pytest.raises(DataError, match="from 1 to 3.*data.label_offset=1"):
        read(text, classes=classes)
    assert samples(read(text, classes=classes, label_offset=1)) == PAIRS


@pytest.mark.parametrize("classes", [None, "a\nb\nc\n"])
@pytest.mark.parametrize("label", ["", "-1", "1.5", "99", "1e30", "nan", "bird", "0 1"])
def test_a_bad_label_is_refused_with_its_line(label, classes):
    with pytest.raises(DataError, match="train.txt, line 5"):
        read(lines() + f"v.png {label}\n", classes=classes)


def test_an_unknown_name_is_refused_with_the_nearest():
    with pytest.raises(DataError, match="val.txt, line 1.*did you mean 'cat'"):
        read("img/a.png cat\nimg/d.png dog\n", "v.png catt\n")


@pytest.mark.parametrize("classes", ["0 a\n1 b\n1 c\n", "0 a\n1 b\n3 c\n", "0 a\n1 b\nc\n"])
def test_a_broken_class_list_is_refused_with_its_line(classes):
    with pytest.raises(DataError, match="label_list.txt, lines? .*3"):
        read(lines(), classes=classes)


def test_repeated_paths():
    data = read(lines() + "img/a.png 0\nimg/d.png 2\n", "img/a.png 0\n")
    assert samples(data) == [*PAIRS[:3], PAIRS[0]]
    train, val = (split.to_json() for split in data.splits.values())
    assert (train["skipped"], train["warnings"]) == ({"one path with different labels": 2}, {"repeated path kept": 1})
    assert "lines 4 and 6" in train["examples"]["one path with different labels"][0]
    assert val["warnings"]["also in training, so the score is inflated"] == 1


def test_a_repeated_path_is_never_held_out_and_trained_on():
    data = read(lines() * 3, val=None)
    assert not {name for name, _ in samples(data)} & {name for name, _ in samples(data, "val")}


PATHS = st.from_regex(r"[a-z猫][a-z猫 ()\[\],;/0-9]{0,12}\.(jpg|PNG)", fullmatch=True)


@given(
    st.lists(st.tuples(PATHS, st.integers(0, 999)), min_size=1, max_size=6), st.sampled_from(" \t,;|"), st.booleans()
)
def test_written_rows_parse_back(pairs, separator, quoted):
    written = [f'"{path}"{separator}{label}' if quoted else f"{path}{separator}{label}" for path, label in pairs]
    image_list = ImageList(Path("list"), written, lambda name: False)
    assert ([(row.path, int(row.label)) for row in image_list.rows()], image_list.heading) == (pairs, [])


@given(st.lists(st.text("a.jpg ,;|\t\"'01#\r", max_size=16), max_size=4))
def test_any_text_gives_rows_or_a_message(written):
    try:
        rows = ImageList(Path("list"), written, lambda name: False).rows()
    except DataError as error:
        assert str(error).startswith("list")
    else:
        assert all(row.path and row.label for row in rows)


def test_class_names_that_differ_only_in_spelling_are_pointed_out():
    data = read(lines("{},{}", zip(NAMES, ["sea lion", "Sea_lion", "c++", "c"], strict=True)), "v.png,c\n")
    (tally,) = data.splits["train"].findings.warnings.values()
    assert tally.examples == ["'Sea_lion' and 'sea lion'"]


def test_paths_in_settings_may_start_at_the_home_folder(monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path.cwd()))
    Path("elsewhere").mkdir()
    Path("mine.txt").write_text(lines(), encoding="utf-8")
    Path("~names.txt").write_text("\n".join(CLASSES), encoding="utf-8")
    config = ClassificationDataConfig(train_list="~/mine.txt", class_list="~/~names.txt", image_root="~")
    data = read_training_data(Path("elsewhere"), config)
    assert list(data.description.classes) == CLASSES
    assert sorted(samples(data) + samples(data, "val")) == sorted(PAIRS)
    assert list(read(lines(), class_list="~names.txt").description.classes) == CLASSES


@pytest.mark.parametrize("head", ["split", "data set"])
def test_a_column_that_divides_nothing_is_not_passed_over_in_silence(head):
    data = read(f"path,label,{head}\n" + lines("{},{},test"))
    assert f"In train.txt, {head} (4): not used. The rest of each record is read." in data.detected
