"""Folders of unpaired images and tables of attributes, as `check`, training and `eval` read them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import DataError
from readers.image_translation import ImageTranslationDataConfig, read_split, read_training_data
from readers.image_translation.tables import AttributeTable
from readers.reading import Reading
from tests.readers.account.checking import DATA, photos, put


def config(**settings):
    return ImageTranslationDataConfig(image_size=8, workers=0, **settings)


def read(path=DATA, in_pairs=False, **settings):
    return read_training_data(Path(path), config(**settings), in_pairs=in_pairs)


def labels(data, split):
    """Each image's attributes, by its name."""
    dataset = data.splits[split].dataset
    vectors = (dataset.load(index, np.random.default_rng(0))["attributes"] for index in range(len(dataset)))
    found = (np.array(data.description.classes)[vector == 1].tolist() for vector in vectors)
    return {Path(dataset.name(index)).stem: own for index, own in enumerate(found)}


def folders(*names, count=4):
    photos(*(f"{name}/{name.replace('/', '')}{number}.png" for name in names for number in range(count)))


def celeba(images="img_align_celeba", lists=""):
    photos(*(f"{images}/{number}.jpg" for number in range(6)))
    rows = [f"{number}.jpg {'-1' if number % 2 else ' 1'} {'-1' if number % 3 else ' 1'} -1" for number in range(6)]
    return put(f"{lists}list_attr_celeba.txt", ["6", "Bald Male Young ", *rows])


CELEBA = {"0": ["Bald", "Male"], "1": [], "2": ["Bald"], "3": ["Male"], "4": ["Bald"], "5": []}
PARTITION = [f"{number}.jpg {part}" for number, part in enumerate("000012")]


@pytest.mark.parametrize("names", [("trainA", "trainB", "valA", "valB"), ("train_a", "train_b", "val_a", "val_b")])
def test_the_folders_of_two_domains(names):
    folders(*names)
    folders(f"{names[1]}/more", count=3)
    data = read(in_pairs=True)
    assert (data.description.classes, data.description.are_domains) == (("A", "B"), True)
    assert data.splits["train"].details["class_counts"] == {"A": 4, "B": 7}
    assert len(data.splits["train"].dataset) == 7
    assert labels(data, "val") == {f"{name}{n}": [name[-1].upper()] for name in names[2:] for n in range(4)}


def test_test_folders_are_left_for_eval_and_the_hold_out_repeats():
    folders("trainA", "trainB", "testA", "testB", count=10)
    data = read(in_pairs=True, val_fraction=0.3)
    assert data.splits["val"].details["class_counts"] == {"A": 3, "B": 3}
    assert data.account["unused_splits"]["test"]["samples"] == 20
    assert labels(read_split(DATA, "val", data.description, config(val_fraction=0.3)), "val") == labels(data, "val")
    assert all(name.startswith("test") for name in labels(read_split(DATA, "test", data.description, config()), "test"))
    assert labels(read(val_fraction=0.3, split_seed=1), "val").keys() != labels(data, "val").keys()
    assert len(labels(read(validate_on="test"), "val")) == 20


@pytest.mark.parametrize("splits", [[""], ["train/", "val/"]])
def test_class_folders_are_domains_of_which_two_can_be_chosen(splits):
    folders(*(f"{split}{name}" for split in splits for name in ("cat", "dog", "fox")))
    assert read().description.classes == ("cat", "dog", "fox")
    with pytest.raises(DataError, match=r"two domains; choose two of them, as in -o data.attributes=\[cat,dog\]"):
        read(in_pairs=True)
    put("quality.csv", ["file,sharp", "cat/cat0.png,1", "cat/cat1.png,0"])
    data = read(in_pairs=True, attributes=("FOX", "cat"))
    assert data.description.classes == ("fox", "cat")
    assert {own[0] for own in labels(data, "val").values()} == {"fox", "cat"}
    again = read_split(DATA, "val", data.description, config(attributes=("FOX", "cat")))
    assert labels(again, "val") == labels(data, "val")


def test_deeper_images_are_taken_when_asked_for():
    folders("cat/young", "dog/young")
    with pytest.raises(DataError, match="data.recursive=true"):
        read()
    assert read(recursive=True).description.classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("images", "lists", "partition", "path"),
    [
        ("Img/img_align_celeba", "Anno/", "Eval/", ""),
        ("Img/img_align_celeba", "Anno/", "Eval/", "Anno/list_attr_celeba.txt"),
        ("img_align_celeba/img_align_celeba", "", "", ""),
    ],
)
def test_celeba_as_it_is_published(images, lists, partition, path):
    celeba(images, lists)
    put(f"{partition}list_eval_partition.txt", PARTITION)
    put(f"{lists}list_bbox_celeba.txt", ["6", "image_id x_1 y_1", *(f"{number}.jpg 1 0" for number in range(6))])
    data = read(DATA / path)
    assert data.description.classes == ("Bald", "Male", "Young")
    assert labels(data, "train") == {name: CELEBA[name] for name in "0123"}
    assert labels(data, "val") == {"4": ["Bald"]}
    assert labels(read_split(DATA / path, "test", data.description, config()), "test") == {"5": []}
    assert not [note for note in data.detected if note.startswith("Warning")]
    assert "class without images is never learned" in data.splits["train"].findings.warnings
    assert len(labels(read(DATA / path, split_files=(), validate_on="none"), "train")) == 6


def test_the_recipes_attributes_give_way_to_the_data_and_to_the_users():
    celeba()
    recipe = {"recipe_attributes": ("male", "Bald")}
    assert read(**recipe).description.classes == ("Male", "Bald")
    assert read(recipe_attributes=("Male", "Hat")).description.classes == ("Bald", "Male", "Young")
    assert read(attributes=("Young",), **recipe).description.classes == ("Young",)
    assert read(exclusive=(("young", "Hat", "Bald"), ("Male", "Cap"))).description.exclusive == ((2, 0),)
    with pytest.raises(DataError, match=r"data.attributes: .*has no 'Mael' \(did you mean Male\?\); choose from Bald"):
        read(attributes=("Mael",))


def test_one_attribute_makes_two_domains():
    celeba()
    with pytest.raises(DataError, match="two domains; .* as in -o data.attributes=Bald, or train stargan"):
        read(in_pairs=True)
    data = read(in_pairs=True, attributes=("Male",), validate_on="none")
    assert data.splits["train"].details["class_counts"] == {"no_Male": 4, "Male": 2}
    found = labels(read_split(DATA, "train", data.description, config()), "train")
    assert found == {name: ["Male" if "Male" in own else "no_Male"] for name, own in CELEBA.items()}
    with pytest.raises(DataError, match="the domain Young has no training image"):
        read(in_pairs=True, attributes=("Young",))


def test_a_csv_with_its_split_and_columns_of_categories():
    names = photos(*(f"pictures/{number}.png" for number in range(5)))
    cells = ["train,red,yes", "train,blue,no", "train,red,no", "val,blue,yes", "val,red,no"]
    put("labels.csv", ["id,file,split,hair,hat", *(f"{at},{names[at]},{own}" for at, own in enumerate(cells))])
    assert labels(read(), "val") == {"3": ["hat"], "4": []}
    both = read(attributes=("hat", "hair"))
    assert (both.description.classes, both.description.exclusive) == (("hat", "hair=blue", "hair=red"), ((1, 2),))
    assert labels(read_split(DATA, "val", both.description, config()), "val") == {
        "3": ["hat", "hair=blue"],
        "4": ["hair=red"],
    }
    assert read(in_pairs=True, attributes=("hair",)).description.classes == ("hair=blue", "hair=red")


def test_a_table_for_each_split_may_order_its_columns_as_it_likes():
    photos("train/1.png", "train/2.png", "val/1.png", "val/3.png")
    put("train.csv", ["file,hat,smile", "1.png,1,0", "2.png,0,1"])
    put("val.csv", ["Smile,file,hat", "1,1.png,0", "1,3.png,1"])
    assert labels(read(), "val") == {"1": ["smile"], "3": ["hat", "smile"]}


def test_images_in_two_folders_need_the_root():
    celeba()
    shutil.copytree(DATA / "img_align_celeba", DATA / "wild")
    with pytest.raises(DataError, match="its images are in each of .*; set data.image_root"):
        read()
    assert "wild" in read(image_root="wild").splits["train"].dataset.name(0)


ROWS = [f"{number}.jpg,{number % 2}" for number in range(30)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["file,hat", *ROWS, "30.jpg,2"], "line 32: column hat holds '2', but the other rows are binary"),
        (["file,hat,cap", "1.jpg,1,1", "2.jpg,n/a,0", "3.jpg,0,1"], "line 3: column hat holds 'n/a'"),
        (["file,hat", *ROWS, "Total,15"], "line 32: 'Total,15' names no image"),
        (["file,hat", *ROWS, "30.jpg,-1"], "holds 0 in line 2 and -1 in line 32, so one may mean unknown"),
        (["file,hat", *ROWS, "30.jpg,"], "line 32: has 1 fields, where the table has 2"),
        (["file,hat", *ROWS, "30.jpg,1,1"], "line 32: has 3 fields, where the table has 2"),
        (["file,hat,hat", *(f"{row},1" for row in ROWS)], "the header names 'hat' twice"),
        (ROWS, "no header with as many names; add a header"),
        (["file,age", "1.jpg,30", "2.jpg,41"], "none of its columns .age. holds only 1 and -1"),
        (["file,hat", "1,0", "2,1"], "no line names an image"),
        (["file,hat", *ROWS], "30 of 30 listed files are missing"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(lines, message):
    with pytest.raises(DataError, match=message):
        read(put("table.csv", lines))


def test_a_short_list_a_wrong_partition_and_no_layout_are_told():
    path = celeba()
    path.write_text(path.read_text().replace("6", "9", 1))
    assert any("starts with the count 9, but lists 6 images" in note for note in read().detected)
    put("list_eval_partition.txt", [*PARTITION[:5], "5.jpg 3"])
    with pytest.raises(DataError, match="line 6: expected an image and 0, 1 or 2"):
        read()
    path.unlink()
    with pytest.raises(DataError, match="neither two folders of images nor a table of attributes"):
        read()
    folders("trainA")
    with pytest.raises(DataError, match="'A' is the only domain"):
        read()


def test_a_damaged_image_is_skipped_and_a_large_one_refused():
    folders("trainA", "trainB")
    put("trainA/broken.png", b"\x89PNG\r\n\x1a\n")
    assert read(validate_on="none").splits["train"].details["images"] == 8
    with pytest.raises(DataError, match="no usable sample"):
        read(max_pixels=10)


@given(
    st.lists(st.lists(st.booleans(), min_size=3, max_size=3), min_size=1, max_size=6),
    st.sampled_from([",", ";", "\t", " ", "  "]),
    st.sampled_from([("-1", "1"), ("0", "1"), ("0.0", "1.0"), ("False", "True"), ("no", "YES")]),
    st.sampled_from([[], ["6"], ["My faces"]]),
    st.booleans(),
)
def test_every_spelling_of_a_table_gives_its_flags(rows, separator, words, title, names_the_path):
    header = separator.join(["image"] * names_the_path + ["a", "b", "c"])
    lines = [separator.join([f"dir/{at}.jpg", *(words[flag] for flag in row)]) for at, row in enumerate(rows)]
    table = AttributeTable(put("table.txt", [*title, header, *lines]), Reading(config()))
    found = table.read(table.chosen_columns(), ())
    assert [row.path for row in found.rows] == [f"dir/{at}.jpg" for at in range(len(rows))]
    assert found.labels == [tuple(name for name, flag in zip("abc", row, strict=True) if flag) for row in rows]


def test_the_cartoons_give_the_same_glasses_in_both_of_their_tables(shared_data):
    path = shared_data("cartoons")
    listed, table = read(path, attributes=("Dark_Glasses",)), read(path / "labels.csv")
    assert table.description.classes == ("dark_glasses",)
    assert [len(split.dataset) for split in listed.splits.values()] == [1120, 280]
    assert list(map(bool, labels(listed, "val").values())) == list(map(bool, labels(table, "val").values()))
