"""What people's COCO files hold, and the right result for each."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from readers.detection import Needs, masks
from readers.errors import DataError
from tests.readers.detection.files import annotation, bitmap, document, found, meaning, read, rle, truths, write

BOXES_ONLY = Needs(masks=False)
CAT = np.zeros((40, 60), bool)
CAT[6:18, 4:14] = True


def changed(change, count=3):
    content = document(count)
    change(content)
    write(content, count=count)


def each(key, change):
    return lambda content: [change(record) for record in content[key]]


def first(**values):
    return lambda content: content["annotations"][0].update(values)


def text_ids(content):
    each("images", lambda image: image.update(id=f"photo-{image['id']}"))(content)
    each("annotations", lambda a: a.update(image_id=f"photo-{a['image_id']}"))(content)


def gaps_from_zero(content):
    content["categories"] = [{"id": 90, "name": "dog"}, {"id": 0, "name": "cat"}]
    each("annotations", lambda a: a.update(category_id=90 * (a["category_id"] - 1)))(content)


RENUMBERED = "annotation id absent or repeated, so renumbered"
FROM_MASK = "box absent or unusable, taken from the mask"


@pytest.mark.parametrize(
    ("change", "repairs"),
    [
        (each("annotations", lambda a: a.pop("iscrowd")), {}),
        (text_ids, {}),
        (gaps_from_zero, {}),
        (each("annotations", lambda a: a.update(image_id=str(a["image_id"]), category_id=1.0 * a["category_id"])), {}),
        (each("annotations", lambda a: a.update(id=a["id"] - 1)), {}),
        (each("annotations", lambda a: a.pop("id")), {RENUMBERED: 6}),
        (each("annotations", lambda a: a.update(id=7)), {RENUMBERED: 5}),
        (first(area=0), {"area absent or zero, computed": 1}),
        (each("annotations", lambda a: a.pop("area")), {"area absent or zero, computed": 6}),
        (each("annotations", lambda a: a.pop("bbox")), {FROM_MASK: 6}),
        (each("annotations", lambda a: a.update(bbox=[0, 0, 0, 0])), {FROM_MASK: 6}),
        (first(bbox=[float("nan"), 6, 10, 12]), {FROM_MASK: 1}),
        (first(bbox=[100, 6, 10, 12]), {FROM_MASK: 1}),
        (first(bbox=[14, 18, -10, -12]), {FROM_MASK: 1}),
        (first(bbox=[40, 2, 10, 12]), {"box replaced by that of its mask": 1}),
        (each("annotations", lambda a: a.update(bbox=[1, 1, 50, 3])), {"box replaced by that of its mask": 6}),
        (first(segmentation=rle(CAT)), {}),
        (first(segmentation={"size": [40, 60], "counts": [166, *[12, 28] * 9, 12, 1862]}), {}),
        (first(segmentation=[4, 6, 14, 6, 14, 18, 4, 18]), {"polygon's nesting": 1}),
        (first(segmentation=[[4, 6], [14, 6], [14, 18], [4, 18]]), {"polygon's nesting": 1}),
        (first(segmentation=[[[4, 6], [14, 6], [14, 18], [4, 18]]]), {"polygon's nesting": 1}),
        (each("images", lambda image: image.pop("width")), {"width and height absent, taken from the file": 3}),
        (
            each("images", lambda i: i.update(file_name=f"C:\\photos\\{i['file_name']}")),
            {"image found under another path": 3},
        ),
    ],
)
def test_it_reads_as_the_clean_file_does(change, repairs):
    changed(change)
    data = read()
    assert meaning(data) == meaning(data, "val")
    assert meaning(data)[0][0] == ("cat", [4, 6, 14, 18], 120, False, CAT.tobytes())
    assert found(data) == ({}, repairs)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_names_survive_any_encoding(encoding):
    content = document()
    content["categories"][0]["name"] = "波斯猫"
    write(content, content)
    Path("data/train/_annotations.coco.json").write_bytes(json.dumps(content, ensure_ascii=False).encode(encoding))
    assert read().description.classes == ("波斯猫", "dog")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c["images"][1].update(id=1), "id 1 is repeated in images, for '1.png' and '2.png'"),
        (lambda c: c["categories"][1].update(id="1"), "id '1' is repeated in categories"),
        (first(category_id=0), r"category_id 0 \(annotation 1\) is not among the declared 1, 2"),
        (lambda c: c.update(annotation=c.pop("annotations")), "rename 'annotation'"),
        (lambda c: c["images"][2].pop("file_name"), r"images\[2\] needs an id and a file_name"),
        (each("annotations", lambda a: a.update(segmentation=[])), "no masks.*model.masks=false"),
        (lambda c: c.update(annotations=[]), "no object to train on"),
        (each("images", lambda i: i.update(file_name=f"x{i['id']}.png")), "x1.png.*data.image_dir"),
        (lambda c: [a.update(segmentation=[[1, 2]]) for a in c["annotations"][::2]], "every object of 'cat'"),
    ],
)
def test_it_is_refused(change, message):
    changed(change)
    with pytest.raises(DataError, match=f"_annotations.coco.json.*{message}"):
        read()


def test_a_configured_class_count_must_agree():
    write()
    with pytest.raises(DataError, match="has 2 categories, but model.num_classes is 80"):
        read(needs=Needs(num_classes=80))


@pytest.mark.parametrize(
    ("change", "needs", "cause"),
    [
        (first(image_id=99), None, "annotation for an unknown image"),
        (lambda c: c["annotations"][0].update(c["annotations"][1], id=1), None, "duplicate object"),
        (first(segmentation=[[4, 6, 14, 6]]), None, "polygon with under three points or an odd count"),
        (first(segmentation=[[4, 6, 14, 6, 14, 18, 4]]), None, "polygon with under three points or an odd count"),
        (first(segmentation=[[4, 6, 1e12, 6, 14, 18]]), None, "polygon that is not finite or absurdly long"),
        (first(segmentation=[[4, 6, 8, 6, 14, 6]]), None, "empty mask"),
        (first(segmentation=[]), None, "object without a mask"),
        (first(segmentation=rle(CAT.T)), None, "run-length mask of another size than the image"),
        (first(segmentation={"size": [40, 60], "counts": [5, 5]}), None, "damaged run-length mask"),
        (first(segmentation={"size": [40, 60], "counts": "ooo"}), None, "damaged run-length mask"),
        (first(segmentation=[], bbox=[60, 6, 10, 12]), BOXES_ONLY, "box wholly outside the image"),
        (first(segmentation=[], bbox=[4, 6, 0, 12]), BOXES_ONLY, "box of zero or negative size"),
        (first(segmentation=[], bbox=[4, 6, float("inf"), 12]), BOXES_ONLY, "box absent or not four finite numbers"),
    ],
)
def test_one_object_is_skipped(change, needs, cause):
    changed(change)
    data = read(needs=needs)
    assert found(data) == ({cause: 1}, {})
    assert [truth.labels.tolist() for truth in truths(data)] == [[1], [0, 1], [0, 1]]
    with pytest.raises(DataError, match="data.strict"):
        read(needs=needs, strict=True)


def test_a_bad_part_leaves_the_rest_of_its_mask():
    changed(lambda content: content["annotations"][0]["segmentation"].append([20, 20, 30, 30]))
    data = read()
    assert found(data) == ({"part of a mask: polygon with under three points or an odd count": 1}, {})
    assert meaning(data) == meaning(data, "val")


def test_an_empty_image_is_background_and_an_emptied_one_is_not():
    def change(content):
        del content["annotations"][:2]
        for record in content["annotations"][:2]:
            record["segmentation"] = [[1, 1]]

    changed(change)
    data = read()
    assert [(truth.image_id, len(truth.labels)) for truth in truths(data)] == [(1, 0), (3, 2)]
    assert found(data)[0]["image whose objects are all unusable"] == 1


def test_too_many_lost_objects_are_refused():
    changed(lambda content: [record.update(segmentation=[]) for record in content["annotations"][::3]], count=18)
    with pytest.raises(DataError, match="12 of 36 objects are unusable.*data.max_skipped"):
        read()
    assert read(max_skipped=0.5).splits["train"].details["objects"] == 24


def test_unusable_images_are_skipped():
    def change(content):
        content["images"][0].update(width=61)
        content["annotations"].append(annotation(99, 3, 1, (1, 1, 5, 5)))

    changed(change, count=4)
    Path("data/train/2.png").unlink()
    data = read(max_objects=2)
    assert [truth.image_id for truth in truths(data)] == [4]
    assert found(data)[0].keys() == {
        "stated size differs from the file's",
        "missing file",
        "more objects than data.max_objects",
    }
    assert "1.png (61x40, but 60x40)" in "".join(data.lines())


def test_a_box_past_the_edge_is_clipped_for_training_and_scored_as_it_is():
    changed(lambda content: content["annotations"][1].update(annotation(2, 1, 2, (50, 20, 20, 16))))
    data = read(augment={"flip": False})
    assert found(data) == ({}, {"box partly outside the image, clipped for training": 1})
    assert truths(data)[0].boxes[1].tolist() == [50, 20, 70, 36]
    sample = data.splits["train"].dataset.load(0, np.random.default_rng(0))
    assert sample["objects"].boxes[1].tolist() == [50, 20, 60, 36]


@pytest.mark.parametrize("with_masks", [True, False])
@pytest.mark.parametrize("name", ["xyxy", "xywh_fraction"])
def test_another_box_format_is_refused_until_declared(name, with_masks):
    def convert(record):
        x, y, across, down = record["bbox"]
        record["bbox"] = [x, y, x + across, y + down] if name == "xyxy" else [x / 60, y / 40, across / 60, down / 40]
        record["segmentation"] *= with_masks

    content, needs = document(), Needs(masks=with_masks)
    each("annotations", convert)(content)
    write(content, content)
    with pytest.raises(DataError, match=f"look like.*in a 60x40 image; set data.box_format={name}"):
        read(needs=needs)
    np.testing.assert_allclose(truths(read(needs=needs, box_format=name))[0].boxes, [[4, 6, 14, 18], [30, 20, 50, 36]])


def test_an_unused_parent_may_repeat_a_name():
    content = document()
    content["categories"].insert(0, {"id": 0, "name": "dog"})
    write(content, content)
    data = read()
    assert data.splits["val"].details["class_counts"] == {"dog (id 0)": 0, "cat": 3, "dog": 3}
    assert found(data, "val") == ({}, {})


def test_validation_is_matched_by_name_and_keeps_its_own_ids():
    content = document()
    content["categories"] = [{"id": 2, "name": "cat"}, {"id": 1, "name": "dog"}]
    each("annotations", lambda a: a.update(category_id=3 - a["category_id"]))(content)
    write(val=content)
    data = read()
    assert meaning(data, "val") == meaning(data)
    assert data.splits["val"].dataset.category_ids == (2, 1)
    assert found(data, "val") == ({}, {"category numbered otherwise than in training, matched by name": 2})
    content["categories"][0]["name"] = "kitten"
    write(val=content)
    with pytest.raises(DataError, match=r"'kitten' \(id 2\) is not one of the training classes"):
        read()


def store_turned(number, orientation, stored):
    """Rewrites a training image as `stored(pixels)` with an EXIF orientation, and returns the first pixels."""
    path, exif = Path(f"data/train/{number}.png"), Image.Exif()
    pixels, exif[0x0112] = np.array(Image.open(path)), orientation
    Image.fromarray(stored(pixels)).save(path, exif=exif)
    return pixels


def shown(data, index):
    return data.splits["train"].dataset.load(index, np.random.default_rng(0))["image"][:40, :60]


@pytest.mark.parametrize(("stored", "repair"), [(np.rot90, "applied"), (np.array, "ignored")])
def test_the_stated_size_tells_whether_exif_was_applied(stored, repair):
    write()
    pixels = store_turned(1, 6, stored)
    half_turned = store_turned(2, 3, lambda image: image[::-1, ::-1] if repair == "applied" else image)
    data = read(augment={"flip": False})
    assert found(data) == ({}, {f"EXIF rotation {repair} to fit the objects": 2})
    np.testing.assert_array_equal([shown(data, 0), shown(data, 1)], [pixels, half_turned])


def test_a_half_turn_alone_needs_a_policy():
    write()
    pixels = store_turned(1, 3, np.array)
    with pytest.raises(DataError, match="1.png has an EXIF rotation.*data.drawn_on"):
        read()
    np.testing.assert_array_equal(shown(read(drawn_on="upright", augment={"flip": False}), 0), pixels[::-1, ::-1])


_SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("0o1a ", max_size=4)
_VALUES = st.recursive(
    _SCALARS, lambda inner: st.lists(inner, max_size=7) | st.dictionaries(st.sampled_from(["size", "counts"]), inner)
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["id", "image_id", "category_id", "bbox", "area", "segmentation", "iscrowd"]), _VALUES)
def test_any_value_gives_sound_objects_or_a_message(key, value):
    changed(first(**{key: value}))
    try:
        data = read()
    except DataError as error:
        assert key == "category_id", error
        return
    for truth in truths(data):
        assert np.isfinite(truth.boxes).all()
        assert (truth.areas > 0).all()
        assert all(bitmap(mask).sum() == masks.area(mask, 40, 60) > 0 for mask in truth.masks)
    assert np.isfinite(data.splits["train"].dataset.load(0, np.random.default_rng(0))["anchor_offsets"]).all()


@pytest.mark.parametrize(
    ("flag", "is_crowd"), [("True", True), ("1.0", True), (True, True), ("0", False), (None, False)]
)
def test_a_crowd_is_known_however_its_flag_is_spelled(flag, is_crowd):
    content = document()
    content["annotations"][0]["iscrowd"] = flag
    write(content)
    assert truths(read())[0].is_crowd[0] == is_crowd
