"""Pascal VOC XML: its layouts, its corners, and what is wrong with it in the wild."""

from pathlib import Path

import pytest

from readers.detection import Needs
from readers.ledger import Ledger, read_rows
from tests.readers.detection.files import found, truths
from tests.readers.detection.formats import (
    PETS,
    bndbox,
    ids,
    objects,
    photo,
    put,
    read_boxes,
    refusal,
    said,
    scored,
    voc,
    yolo,
)


def devkit(lists, home="", content=None):
    """`lists` gives each list's names as letters."""
    for name in set("".join(lists.values())):
        photo(f"{home}JPEGImages/{name}.jpg")
        put(f"{home}Annotations/{name}.xml", content or voc())
    for split, names in lists.items():
        put(f"{home}ImageSets/Main/{split}.txt", "\n".join(names))


def plain(content):
    devkit({"train": "ab", "val": "c"}, content=content)


def test_the_devkits_lists_are_the_splits_and_a_class_list_is_none():
    devkit({"train": "ab", "val": "c", "trainval": "abc", "test": "de"})
    put("ImageSets/Main/cat_val.txt", "a  1\nb -1\n")
    data = read_boxes(strict=True)
    assert ids(data) == {"train": ["a", "b"], "val": ["c"]}
    assert objects(data) == [PETS, PETS]
    assert data.account["unread_files"] == ["ImageSets/Main/cat_val.txt", "ImageSets/Main/trainval.txt"]
    assert ids(scored("test")) == {"test": ["d", "e"]}
    assert ids(scored("val", "data/ImageSets/Main/test.txt")) == {"val": ["d", "e"]}
    assert len(ids(read_boxes(split_files=()))["train"]) == 4


def test_trainval_stands_in_for_training():
    devkit({"trainval": "abcde", "test": "f", "train": ""})
    data = read_boxes()
    assert [len(own) for own in ids(data).values()] == [4, 1]
    assert ids(scored("val", known=data.description))["val"] == ids(data)["val"]
    put("ImageSets/Main/val.txt", "a\nb")
    assert ids(read_boxes()) == {"train": ["c", "d", "e"], "val": ["a", "b"]}


def test_without_a_training_list_the_rest_is_trained_on():
    devkit({"all": "abc", "train": "", "val": "b"})
    assert ids(read_boxes()) == {"train": ["a", "c"], "val": ["b"]}


def test_two_years_are_joined():
    devkit({"train": "a", "val": "b", "trainval": "ab", "test": "c"}, "VOCdevkit/VOC2007/")
    devkit({"train": "d", "val": "e", "trainval": "de", "test": "f"}, "VOCdevkit/VOC2012/")
    Path("data/VOCdevkit/VOC2012/Annotations/f.xml").unlink()
    assert ids(read_boxes()) == {"train": ["a", "d"], "val": ["b", "e"]}
    usual = read_boxes(train_annotations="trainval", validate_on="test")
    assert ids(usual) == {"train": ["a", "b", "d", "e"], "val": ["c"]}
    assert objects(scored("test", "data/VOCdevkit/VOC2012"), "test") == [()]


def test_paddledetections_lists():
    for name in ("a 1", "b", "c"):
        photo(f"images/{name}.png")
        put(f"annotations/{name[0]}_.xml", voc())
    put("train.txt", "./images/a 1.png ./annotations/a_.xml\r\nimages\\b.png\tannotations\\b_.xml\n")
    put("valid.txt", "/old/images/c.png /old/annotations/c_.xml\n")
    put("label_list.txt", "background\ndog\nbird\ncat\n")
    data = read_boxes()
    assert ids(data) == {"train": ["a 1", "b"], "val": ["c"]}
    assert (data.description.classes, objects(data, "val")) == (("dog", "bird", "cat"), [PETS])
    put("other.txt", "cat\ndog\n")
    assert read_boxes(class_list="other.txt").description.classes == ("cat", "dog")
    put("label_list.txt", "dog\nbird\n")
    assert "label_list.txt: lacks 'cat'" in refusal()
    put("train.txt", "images/b.png annotations/b_.xml\nimages/c.png\n")
    assert "train.txt, line 2: expected an image and its XML file" in refusal()


@pytest.mark.parametrize(
    ("image", "xml"),
    [("{}/1.jpg", "{}/1.xml"), ("images/{}/1.JPG", "Annotations/{}/1.xml"), ("{}_images/1.png", "{}_labels/1.xml")],
)
def test_split_folders_with_the_same_names(image, xml):
    for split, own in (("train", PETS), ("valid", PETS[1:])):
        photo(image.format(split))
        put(xml.format(split), voc(own))
    photo(image.format("train").replace("1", "unlabelled"))
    data = read_boxes()
    assert (objects(data), objects(data, "val")) == ([PETS], [PETS[1:]])
    assert data.splits["val"].dataset.name(0).endswith(image.format("valid"))
    assert found(data) == ({"image without an XML file": 1}, {})
    assert scored("val").description == data.description  # so the dog keeps its id in a file of results


def test_a_part_is_no_object_and_a_difficult_one_is_a_crowd():
    head = f"<part><name>head</name>{bndbox((5, 7, 8, 9))}</part>"
    plain(voc([(*PETS[0], head, "<difficult>0</difficult>"), (*PETS[1], "<difficult>1</difficult>")]))
    data = read_boxes()
    assert objects(data)[0] == PETS
    assert truths(data)[0].is_crowd.tolist() == [False, True]
    assert "difficult (2): crowds" in said(data)
    assert "part (2): not used" in said(data)
    assert not truths(read_boxes(crowd_flags=()))[0].is_crowd.any()


@pytest.mark.parametrize(
    ("box", "origin"), [((0, 0, 60, 40), 1), ((0, 0, 60, 40), 0), ((3.5, 4.25, 20.5, 30), 0), ((9, 9, 10, 10), 1)]
)
def test_the_corners_show_where_they_count_from(box, origin):
    plain(voc([("cat", box)], origin=origin))
    data = read_boxes()
    assert objects(data)[0] == (("cat", box),)
    assert f"counted from {origin}" in said(data)
    assert ("stray click" in said(data)) == (box[0] == 9)


def test_the_origin_is_one_for_all_splits_and_can_be_set():
    plain(voc(origin=0))
    assert objects(read_boxes())[0][0] == ("cat", (3, 5, 14, 18))
    assert objects(read_boxes(voc_origin=0))[0] == PETS
    put("Annotations/c.xml", voc([("cat", (0, 0, 9, 9))], origin=0))
    assert objects(read_boxes())[0] == PETS


def test_a_size_that_is_zero_or_wrong():
    plain(voc(size=(0, 0)))
    assert found(read_boxes())[1] == {"width and height absent, taken from the file": 2}
    assert "no <size> to scale" in refusal(voc_size="scale")
    plain(voc(size=(80, 120)))
    assert "set data.voc_size=scale, else ignore" in refusal()
    assert objects(read_boxes(voc_size="ignore"))[0] == PETS
    assert objects(read_boxes(voc_size="scale"))[0] == (("cat", (2, 3, 7, 9)), ("dog", (15, 10, 25, 18)))


def test_a_stale_filename_is_passed_over_unless_it_is_all_there_is():
    plain(voc(head="<filename>C:\\old\\c.jpg</filename>"))
    assert ids(read_boxes())["train"] == ["a", "b"]
    Path("data/JPEGImages/a.jpg").rename("data/JPEGImages/photo.png")
    put("Annotations/a.xml", voc(head="<filename>photo.png</filename>"))
    assert ids(read_boxes())["train"] == ["photo", "b"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_chinese_names_in_any_encoding(encoding):
    content = voc([("红色的苹果", PETS[0][1])], head="<folder>我的数据集和图片</folder>")
    plain(f'<?xml version="1.0" encoding="{encoding}"?>\n{content}'.encode(encoding))
    assert read_boxes().description.classes == ("红色的苹果",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY pet "cat">]>' + voc([("&pet;", PETS[0][1])]), "declares XML entities"),
        (voc()[:-30], "is not valid XML"),
        (voc([("", PETS[0][1])]), "object 1 has no <name>"),
        (voc([(*PETS[0], "<robndbox/>")]), "object 1 is an oriented box"),
    ],
)
def test_a_bad_file_is_named(content, message):
    plain(voc())
    put("Annotations/b.xml", content)
    assert f"b.xml: {message}" in refusal()


def test_fractions_are_refused_until_declared():
    plain(voc([("cat", (0.1, 0.25, 0.5, 0.75))], origin=0))
    assert "set data.box_format=xyxy_fraction" in refusal()
    assert objects(read_boxes(box_format="xyxy_fraction"))[0] == (("cat", (6, 10, 30, 30)),)


def test_what_is_missing_is_counted_and_images_elsewhere_are_asked_for():
    devkit({"train": "abd", "val": "c"})
    Path("data/Annotations/a.xml").unlink()
    Path("data/JPEGImages/b.jpg").unlink()
    assert found(read_boxes())[0] == {"listed image without an XML file": 1, "missing file": 1}
    Path("data/JPEGImages").rename("photos")
    assert "set data.image_dir" in refusal()
    assert objects(read_boxes(image_dir="../photos")) == [PETS]


def test_a_lost_image_leaves_a_resumed_runs_splits_as_they_were():
    devkit({"trainval": "abcde"})
    first = Ledger(Path("data").absolute())
    with first.opened():
        before = read_boxes()
    Path("files.gz").write_bytes(first.content())
    Path("data/JPEGImages/b.jpg").unlink()
    with Ledger(Path("data").absolute(), lambda: read_rows(Path("files.gz"))).opened():
        assert read_boxes().to_json()["splits"] == before.to_json()["splits"]


def test_the_layout_chooses_among_formats():
    plain(voc())
    for name in "abc":
        put(f"labels/{name}.txt", yolo(PETS[:1]))
    put("notes.json", '{"categories": [{"id": 0, "name": "cat"}]}')
    assert read_boxes().description.classes == ("cat", "dog")
    assert read_boxes(layout="yolo").description.classes == ("0",)
    assert "has no PNG masks" in refusal(layout="masks")
    assert "-o model.masks=false" in refusal(needs=Needs())


def test_bccd(shared_data):
    data = read_boxes(shared_data("bccd_voc"), strict=True)
    assert [(len(part.dataset), part.details["objects"]) for part in data.splits.values()] == [(205, 2805), (87, 1138)]
    assert data.account["unused_splits"]["test"]["samples"] == 72
