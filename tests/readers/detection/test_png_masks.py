"""Masks of objects as PNG files, and the images inside LabelMe's files."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from readers.detection import Needs
from readers.detection.png_probe import ObjectsProbe
from tests.readers.detection.files import HEIGHT, WIDTH, bitmap, found, read, truths
from tests.readers.detection.formats import PETS, ids, objects, photo, put, read_boxes, refusal, said, voc
from tests.readers.segmentation.pairs import save

UNNAMED = tuple(("object", box) for _, box in PETS)


def painted(*values, dtype=np.uint8):
    mask = np.zeros((HEIGHT, WIDTH, *np.shape(values[0])), dtype)
    for value, (_, (left, top, right, bottom)) in zip(values, PETS, strict=True):
        mask[top:bottom, left:right] = value
    return mask


def write(mask, image="images/{}.png", name="masks/{}.png"):
    for stem in "ab":
        photo(image.format(stem))
        save(Path("data", name.format(stem)), mask)


@given(arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6)), elements=st.integers(0, 3)))
def test_run_lengths_are_the_pixels_of_each_value(mask):
    save("mask.png", mask)
    for kind in ("values", "regions"):
        again = np.zeros_like(mask)
        for one in ObjectsProbe(kind, 100, 100)("mask.png")["objects"]:
            pixels = bitmap(one["counts"].encode(), mask.shape)
            assert pixels.sum() == one["area"] > 0
            again[pixels] += one["value"]
        np.testing.assert_array_equal(again, mask)


@pytest.mark.parametrize(
    ("mask", "image", "name"),
    [
        (painted(1, 2), "PNGImages/{}.png", "PedMasks/{}_mask.png"),
        (painted(1, 2), "images/{}.jpg", "masks/{}_segmentation.png"),
        (painted(1, 2, dtype=np.uint16), "{}.jpg", "{}_mask.tif"),
        (painted((0, 9, 0), (200, 0, 0)), "images/{}.jpg", "instances/{}.png"),
    ],
)
def test_each_value_is_an_object(mask, image, name):
    write(mask, image, name)
    data = read(strict=True)
    assert objects(data) == objects(data, "val") == objects(read_boxes()) == [UNNAMED]
    np.testing.assert_array_equal(bitmap(truths(data)[0].masks[1]), painted(0, 1))
    assert (found(data), data.account["unread_files"]) == (({}, {}), [])


@pytest.mark.parametrize(
    ("mask", "doubt", "values", "expected"),
    [
        (painted(255, 255), "several separate regions", "classes", ["255", "255"]),
        (painted(3, 7), "are not 1, 2, 3", "classes", ["3", "7"]),
        (painted(3, 7), "are not 1, 2, 3", "objects", ["object", "object"]),
        (painted(1001, 2001, dtype=np.uint16), "are not 1, 2, 3", "thousands", ["1", "2"]),
    ],
)
def test_values_that_may_be_classes_are_refused_until_declared(mask, doubt, values, expected):
    write(mask)
    assert doubt in refusal()
    assert objects(read(mask_values=values)) == [tuple(zip(expected, (box for _, box in PETS), strict=True))]


@pytest.mark.parametrize("names", ["background\ncat\ndog\n", "cat\ndog\n"])
def test_a_class_list_names_the_values(names):
    write(painted(1, 2))
    put("labels.txt", names)
    assert "names the classes cat, dog" in refusal()
    assert objects(read(mask_values="classes")) == [PETS]
    write(painted(1, 3))
    assert "has the class 3, but only cat, dog are named" in refusal(mask_values="classes")


@pytest.mark.parametrize("classes", [painted(8, 12), painted((64, 0, 0), (64, 0, 128))])
def test_vocs_objects_take_their_classes_and_leave_the_borders(classes):
    mask = painted(1, 2)
    mask[:2] = 255
    write(mask, "JPEGImages/2007_00000{}.jpg", "SegmentationObject/2007_00000{}.png")
    for path in Path("data").glob("*/*"):
        path.rename(path.with_stem(path.stem.replace("a", "1").replace("b", "2")))
    for number, split in ((1, "val"), (2, "train")):
        save(f"data/SegmentationClass/2007_00000{number}.png", classes)
        put(f"ImageSets/Segmentation/{split}.txt", f"2007_00000{number}\n")
        put(f"Annotations/2007_00000{number}.xml", voc(PETS[:1]))
    data = read(strict=True)
    assert (ids(data), objects(data)) == ({"train": ["2007_000002"], "val": ["2007_000001"]}, [PETS])
    assert len(data.description.classes) == 20
    assert objects(read_boxes()) == [PETS[:1]]


def test_cityscapes_has_objects_crowds_and_road():
    mask = painted(26001, 24, dtype=np.uint16)
    mask[:2] = 7
    for split in ("train", "val"):
        write(mask, f"leftImg8bit/{split}/ulm/{{}}_leftImg8bit.png", f"gtFine/{split}/ulm/{{}}_gtFine_instanceIds.png")
        save(f"data/gtFine/{split}/ulm/a_gtFine_labelIds.png", painted(26, 24))
    data = read(strict=True)
    assert objects(data, "val") == [(("person", PETS[1][1]), ("car", PETS[0][1]))] * 2
    assert truths(data)[0].is_crowd.tolist() == [True, False]


@pytest.mark.parametrize(
    ("image", "names", "expected"),
    [
        ("{0}/images/{0}.png", ("{}/masks/07f3.png", "{}/masks/e91c.png"), UNNAMED),
        ("images/{}.png", ("masks/{}/cat_1.png", "masks/{}/dog.png"), PETS),
        ("images/{}.jpg", ("annotations/{}_cat_0.png", "annotations/{}_dog_1.png"), PETS),
        ("images/{}.jpg", ("masks/{}_0.png", "masks/{}_1.png"), UNNAMED),
    ],
)
def test_a_file_for_each_object(image, names, expected):
    write(painted(255, 20), image, names[0])
    write(painted(0, 1), image, names[1])
    assert objects(read(strict=True)) == [expected]
    put(names[0].format("a"), b"damaged")
    assert found(read(validate_on="none"))[0] == {"mask: undecodable image": 1}
    assert ids(read(validate_on="none")) == {"train": ["b"]}


def test_what_does_not_pair_is_counted():
    write(painted(1, 2))
    photo("images/alone.png")
    photo("images/c.png", (20, 30))
    for name in ("c", "gone"):
        save(f"data/masks/{name}.png", painted(1, 2))
    causes = ("mask without an image", "image without a mask", "mask and image differ in size")
    assert found(read(validate_on="none"))[0] == dict.fromkeys(causes, 1)


def test_labelmes_masks_are_its_polygons(shared_data):
    sets = [
        read(shared_data(f"formats_vision/{name}"), validate_on="none") for name in ("labelme", "voc_palette_labelme")
    ]
    for drawn, exported in zip(*map(objects, sets), strict=True):
        for name, box in exported:
            assert min(np.abs(np.subtract(box, own)).max() for label, own in drawn if label == name) < 8
    assert [data.splits["train"].details["objects"] for data in sets] == [12, 12]


def test_an_embedded_image_stands_in_for_its_file():
    shapes = [{"label": "cat", "points": [[4, 6], [14, 6], [14, 18]]}]
    for name in "abc":
        photo(f"{name}.jpg")
        encoded = base64.encodebytes(Path(f"data/{name}.jpg").read_bytes()).decode()
        sides = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
        put(f"{name}.json", json.dumps({"shapes": shapes, "imagePath": f"{name}.jpg", "imageData": encoded, **sides}))
    whole = read(validate_on="none").splits["train"]
    pixels = np.asarray(Image.open("data/a.jpg"))
    Path("data/a.jpg").unlink()
    assert found(read(validate_on="none", rules=2))[0] == {"missing file": 1}
    for name in "bc":
        data = read(needs=Needs(anchors=None), validate_on="none", strict=True, augment={"flip": False})
        assert data.splits["train"].fingerprint == whole.fingerprint
        Path(f"data/{name}.jpg").unlink()
    sample = data.splits["train"].dataset.load(0, np.random.default_rng(0))
    np.testing.assert_allclose(sample["image"][:HEIGHT, :WIDTH].astype(int), pixels, atol=3)
    put("c.json", json.dumps({"shapes": shapes, "imagePath": "c.jpg", "imageData": "abc"}))
    data = read(validate_on="none")
    assert found(data)[0] == {"undecodable image": 1}
    assert "3 images have no image file" in said(data)
