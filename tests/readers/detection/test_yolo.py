"""YOLO labels with and without data.yaml, and one set in three formats."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from readers.detection import Needs
from tests.readers.detection.files import HEIGHT, WIDTH, annotation, bitmap, document, found, read, truths, write_split
from tests.readers.detection.formats import PETS, ids, objects, photo, put, read_boxes, refusal, said, scored, voc, yolo

YAML = "train: images/train\nval: images/val\nnames: [cat, dog]\n"


def write(content=None, image="images/{}/{}.png", label="labels/{}/{}.txt", yaml=YAML):
    for split, name in (("train", "a"), ("train", "b"), ("val", "a")):
        photo(image.format(split, name))
        put(label.format(split, name), content or yolo())
    if yaml:
        put("data.yaml", yaml)


@st.composite
def boxes(draw):
    across, down = (sorted(draw(st.sets(st.integers(0, side), min_size=2, max_size=2))) for side in (WIDTH, HEIGHT))
    return across[0], down[0], across[1], down[1]


@given(st.lists(st.tuples(st.sampled_from(["cat", "dog"]), boxes()), min_size=1, max_size=5, unique=True))
def test_one_set_in_three_formats_gives_the_same_boxes(drawn):
    content = document(1)
    content["annotations"] = [
        annotation(number, 1, 1 + (name == "dog"), (left, top, right - left, bottom - top))
        for number, (name, (left, top, right, bottom)) in enumerate(drawn)
    ]
    write_split("data/coco.json", "data", content, count=1)
    put("1.xml", voc(drawn))
    put("1.txt", yolo(drawn))
    put("classes.txt", "cat\ndog\n")
    for layout in ("json", "voc", "yolo"):
        data = read_boxes(layout=layout, validate_on="none")
        assert (objects(data), found(data)) == ([tuple(drawn)], ({}, {}))


@pytest.mark.parametrize(
    "yaml",
    [
        YAML.replace("\n", "\r"),
        "path: ../datasets/gone\ntrain: [images/train]\nval: ./images/val/\ntest:\nnames:\n  1: dog\n  0: cat\n",
        "train: /content/set/images/train\nvalid: C:\\set\\images\\val\nnc: 2\nnames: ['cat', 'dog']\n",
        "train: lists/one.txt\nval: lists/two.txt\nnames: [cat, dog]\n",
        None,
    ],
)
def test_ways_to_name_the_splits(yaml):
    write(yaml=yaml)
    put("lists/one.txt", "../images/train/a.png\n/old/images/train/b.png\n")
    put("lists/two.txt", "./images/val/a.png\n")
    put("labels/train/classes.txt", "cat\ndog\n")
    photo("masks/train/a.png")
    for path in ("data", "data/data.yaml") if yaml else ("data",):
        data = read_boxes(path, strict=True)
        assert ids(data) == {"train": ["a", "b"], "val": ["a"]}
        assert data.splits["val"].dataset.name(0).endswith("val/a.png")
        assert (objects(data), data.description.category_ids) == ([PETS, PETS], (0, 1))


def test_roboflows_paths_stay_in_the_export():
    yaml = (
        "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: [no, 010]\nroboflow: {version: 1}\n"
    )
    write(None, "{}/images/{}.jpg", "{}/labels/{}.txt", yaml)
    photo("../train/images/other.jpg")
    data = read_boxes()
    assert (ids(data)["train"], data.description.classes) == (["a", "b"], ("no", "010"))
    assert "names the split test, but ../test/images does not exist" in said(data)
    assert "`test` names ../test/images, which is not in" in refusal(validate_on="test")


def test_a_yaml_file_elsewhere_leads_to_its_data():
    write(None, "images/{}/more_images/{}.png", "labels/{}/more_images/{}.txt", None)
    put("../configs/pets.yaml", f"path: {Path('data').absolute()}\n{YAML}")
    assert objects(read_boxes("configs/pets.yaml"), "val") == [PETS]


def test_darknets_lists_and_names():
    for name in "abc":
        photo(f"obj/{name}.jpg")
        put(f"obj/{name}.txt", yolo())
    put("pets.names", "cat\ndog\n")
    put("train.txt", "data/obj/a.jpg\ndata/obj/c.jpg\n")
    put("valid.txt", "data/obj/b.jpg\n")
    data = read_boxes()
    assert (ids(data), objects(data, "val")) == ({"train": ["a", "c"], "val": ["b"]}, [PETS])
    assert ids(scored("val", known=data.description)) == {"val": ["b"]}


def test_nothing_in_the_yaml_is_run():
    write(yaml=YAML + "download: open('ran', 'w')\nother: !!python/object/apply:os.mkdir [ran]\n")
    assert "download (1): never run" in said(read_boxes())
    assert not Path("ran").exists()


def test_images_without_labels_are_background():
    write()
    put("labels/train/b.txt", "\ufeff\r\n")
    put("labels/train/gone.txt", yolo())
    photo("images/train/c.png")
    data = read_boxes()
    assert objects(data) == [PETS, (), ()]
    assert found(data) == ({"label file without an image": 1}, {})
    assert "without a label file, taken as background x1: images/train/c.png" in said(data)
    shutil.rmtree("data/labels/val")
    assert "none of its images has a label file; expected one such as" in refusal()


def test_polygons_are_masks_and_give_their_boxes():
    write("0 0.1 0.25 0.5 0.25 0.5 0.75 0.1 0.75\n1 0.5 0 1 0 1 1\n")
    data = read()
    assert objects(data)[0] == (("cat", (6, 10, 30, 30)), ("dog", (30, 0, 60, 40))) == objects(read_boxes())[0]
    assert [bitmap(mask).sum() for mask in truths(data)[0].masks] == pytest.approx([480, 600], rel=0.02)
    assert found(data) == ({}, {})
    write("0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5\n0 0.5 0.5 0.6 0.5 0.6 0.6 0.5 0.6\n")
    assert "like an oriented box" in said(read_boxes())
    write("1 0.5 0 1 0 1 1\n" + yolo() * 3)
    assert "train on boxes only with -o model.masks=false, fix them" in refusal(needs=Needs())


@pytest.mark.parametrize(
    ("more", "message"),
    [(" 0.93", "a sixth number"), (" 0.2 0.3 2 0 0 0", "keypoints"), (" 0 0 {x} {y} {x} {y}", "keypoints")],
)
def test_further_columns_are_refused_until_declared(more, message):
    write("".join(line + more.format(x=line.split()[1], y=line.split()[2]) + "\n" for line in yolo().splitlines()))
    assert message in refusal()
    assert "a.txt, line 1" in refusal()
    assert objects(read_boxes(yolo_lines="box"))[0] == PETS
    put("data.yaml", YAML + "kpt_shape: [2, 3]\n")
    assert objects(read_boxes())[0] == PETS


def test_a_confidence_after_a_polygon():
    write("1 0.5 0 1 0 1 1 0.87\n")
    assert "set data.yolo_lines=polygon" in refusal()
    assert objects(read(yolo_lines="polygon"))[0] == (("dog", (30, 0, 60, 40)),)


@pytest.mark.parametrize(
    ("content", "box_format", "box"),
    [("0 40 28 20 16\n", "cxcywh", (30, 20, 50, 36)), ("0 0.5 0.1 1 0.9\n" * 2, "xyxy_fraction", (30, 4, 60, 36))],
)
def test_other_numbers_are_refused_until_declared(content, box_format, box):
    write(content)
    assert f"set data.box_format={box_format}," in refusal()
    assert objects(read_boxes(box_format=box_format))[0] == (("cat", box),)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels/train/b.txt", "\n2 0.5 0.5 0.1 0.1", "b.txt, line 2: has the class 2, but"),
        ("labels/train/b.txt", "0 0.5 0.5 0.1", "b.txt, line 1: expected a class number"),
        ("labels/train/b.txt", "cat 0.5 0.5 0.1 0.1", "b.txt, line 1: 'cat' is not a plain number"),
        ("labels/train/b.txt", "0 None 0.5 0.1 0.1\n" + yolo(), "b.txt, line 1: 'None' is not a plain number"),
        ("data.yaml", "", "data.yaml: the file is empty"),
        ("data.yaml", YAML + "nc: 3", "`nc` is 3, but `names` has 2"),
        ("data.yaml", YAML + "names: [a]", "the key 'names' is repeated"),
        ("data.yaml", YAML.replace("[cat, dog]", "{1: cat, 2: dog}"), "number the classes 0, 1, 2"),
        ("data.yaml", YAML.replace("]", ""), "data.yaml, line 4: is not valid YAML"),
        ("data.yaml", YAML.replace("images/val", "gone/val"), "`val` names gone/val"),
    ],
)
def test_a_bad_file_is_named(name, content, message):
    write()
    put(name, content)
    assert message in refusal()


def test_a_class_list_in_another_order_is_questioned():
    write()
    put("labels/train/classes.txt", "dog\ncat\n")
    assert "set data.class_list=labels/train/classes.txt" in said(read_boxes())
    assert read_boxes(class_list="labels/train/classes.txt").description.classes == ("dog", "cat")


def test_fractions_are_of_the_upright_image():
    write(image="images/{}/{}.jpg")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.zeros((WIDTH, HEIGHT, 3), np.uint8)).save("data/images/train/a.jpg", exif=exif)
    assert objects(read_boxes())[0] == PETS


def test_txl_pbc(shared_data):
    data = read_boxes(shared_data("txl_pbc_yolo"))
    assert data.splits["val"].details["class_counts"] == {"WBC": 42, "RBC": 600, "Platelets": 11}
    assert (data.splits["train"].details["objects"], found(data)[0]) == (2863, {"duplicate object": 1})
