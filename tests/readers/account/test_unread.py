"""Files, splits and fields that are not used are listed, and class lists are found wherever they are."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import zoo
from readers.detection.boxes import enclose_turned
from tests.readers.account.checking import (
    CLASSIFY,
    DATA,
    DETECT,
    FORECAST,
    LOCALISE,
    MODEL_TEXT,
    SEGMENT,
    TRANSLATE,
    advice,
    check,
    pets,
    photos,
    put,
    refusal,
    said,
    sizes,
    warnings,
)
from tests.readers.detection import files as coco
from tests.readers.segmentation import pairs
from tests.readers.temporal import folders as videos


@pytest.mark.parametrize("config", [CLASSIFY, SEGMENT, DETECT, LOCALISE, FORECAST, MODEL_TEXT, TRANSLATE])
def test_every_task_reads_all_of_its_own_data_and_lists_a_stray_file(config):
    zoo.sample(config, DATA)
    put("extra/remarks.txt", ["Collected in May, by two of us."])
    report = check(config)
    assert report["account"]["unread_files"] == ["extra/remarks.txt"]
    assert "Not read: extra/remarks.txt." in report["detected"]
    assert warnings(report) == []


def test_images_that_no_list_names_and_columns_that_are_not_read_are_counted():
    put("train.csv", ["file,label,blurry", *(f"{name},{label},no" for name, label in pets(16)[:10])])
    report = check(CLASSIFY)
    assert report["account"]["unread_files"] == ["images/*.png (6)"]
    assert "In train.csv, blurry (10): not used. The rest of each record is read." in report["detected"]


def flagged(**fields):
    content = coco.document()
    for annotation in content["annotations"][:4]:
        annotation.update(fields)
    coco.write(content)


@pytest.mark.parametrize("fields", [{"ignore": 1}, {"difficult": True}, {"attributes": {"ignore": "true"}}])
def test_a_flag_is_counted_and_can_make_crowds(fields):
    flagged(**fields, score=0, occluded=True)
    report = check(DETECT)
    counts = {field["name"].removeprefix("attributes."): field["count"] for field in report["account"]["fields"]}
    assert counts in ({"ignore": 4, "occluded": 4}, {"difficult": 4, "occluded": 4})
    assert report["splits"]["train"]["objects"] == 6
    assert check(DETECT, *advice(said(report), "data.crowd_flags"))["splits"]["train"]["objects"] == 2


def test_many_crowds_are_warned_of_and_can_be_objects():
    flagged(iscrowd=1)
    report = check(DETECT)
    assert report["splits"]["train"]["objects"] == 2
    assert "4 of the 6 annotations" in warnings(report)[0]
    mended = check(DETECT, *advice(warnings(report)[0], "data.crowd_flags"))
    assert (mended["splits"]["train"]["objects"], warnings(mended)) == (6, [])


def test_a_turned_box_becomes_the_one_around_it_and_an_unknown_angle_is_questioned():
    flagged(attributes={"rotation": 90.0}, segmentation=[])
    boxes = coco.truths(coco.read(needs=coco.Needs(masks=False)))[0].boxes
    assert boxes.tolist() == [[3, 7, 15, 17], [32, 18, 48, 38]]
    flagged(angle=0.5)
    assert "have `angle`, but their boxes are read as axis-aligned" in warnings(check(DETECT))[0]


@given(st.floats(-720, 720), st.floats(1, 50), st.floats(1, 50))
def test_the_box_around_a_turned_one_touches_its_corners(degrees, width, height):
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    turned = (corners.real * width + 1j * corners.imag * height) / 2 * np.exp(1j * np.radians(degrees)) + 60 + 70j
    box = np.array([60 - width / 2, 70 - height / 2, 60 + width / 2, 70 + height / 2])
    expected = [turned.real.min(), turned.imag.min(), turned.real.max(), turned.imag.max()]
    np.testing.assert_allclose(enclose_turned(box, degrees), expected, atol=1e-5)


def test_unknown_fields_of_videos_and_segments_are_counted():
    database = videos.database()
    database["v1"]["corrupt"] = True
    database["v2"]["annotations"][0]["uncertain"] = 1
    videos.write(database)
    assert (
        "In annotations.json, corrupt (1), uncertain (1): not used. The rest of each record is read."
        in check(LOCALISE)["detected"]
    )


COLORS = [(0, 0, 0), (200, 30, 30), (30, 200, 30)]


def write_palette_masks(orders):
    pairs.write_set(DATA, classes="")
    for path, order in zip(sorted(DATA.glob("masks/*/*.png")), orders, strict=True):
        mask = Image.fromarray(np.argsort(order).astype(np.uint8)[pairs.blocks()]).convert("P")
        mask.putpalette([channel for index in order for channel in COLORS[index]])
        mask.save(path)


def test_palettes_that_disagree_are_refused_until_a_table_or_the_indices_decide():
    write_palette_masks([(0, 1, 2), (2, 0, 1), (1, 0, 2), (0, 1, 2), (2, 1, 0)])
    message = refusal(SEGMENT)
    assert "index 0 is (0, 0, 0) in masks/train/0.png but (30, 200, 30) in masks/train/1.png" in message
    assert "masks with a palette (3): read by index" in said(check(SEGMENT, *advice(message, "data.palette")))
    put("my_colours.txt", [f"{name} {r} {g} {b}" for name, (r, g, b) in zip("abc", COLORS, strict=True)])
    dataset = pairs.read(DATA).splits["val"].dataset
    for index in range(2):
        np.testing.assert_array_equal(dataset.load(index, np.random.default_rng(0))["mask"], pairs.blocks())


def test_characters_are_all_kept():
    text = "def f(x):\n    if x:\n\treturn x  \n" * 20
    report = check(MODEL_TEXT, "data.unit=characters", path=put("code.txt", text.encode()))
    assert sum(split["tokens"] for split in report["splits"].values()) == len(text)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("meta/category_idx.txt", ["cat", "dog"]),
        ("breeds.txt", ["cat", "dog"]),
        ("pets.names", ["cat", "dog"]),
        ("id2label.json", {"1": "dog", "0": "cat"}),
        ("mapping.json", {"cat": 0, "dog": 1}),
    ],
)
def test_a_class_list_is_found_by_its_content(name, content):
    put("train.txt", [f"{path} {label}" for path, label in pets()])
    put("remarks.txt", ["Taken in May.", "Two are blurred."])
    put("sites.txt", ["north", "south", "east"])
    put(name, content)
    report = check(CLASSIFY)
    assert (report["classes"], report["account"]["unread_files"]) == (["cat", "dog"], ["remarks.txt", "sites.txt"])


def test_a_class_list_beside_the_masks_may_have_a_class_that_never_occurs():
    pairs.write_set(DATA, pairs.blocks((0, 1, 3)), "", "{split}/{n}.jpg", "{split}/{n}_mask.png")
    for split in ("train", "val"):
        put(f"{split}/_classes.csv", ["Pixel Value, Class", "0, background", "1, door", "2, window", "3, stair"])
    report = check(SEGMENT, "data.strict=true")
    assert (report["classes"], report["account"]["unread_files"]) == (["background", "door", "window", "stair"], [])


@pytest.mark.parametrize("other", ["classes.txt", "meta/class_names.txt"])
def test_class_lists_that_disagree_are_refused(other):
    put("train.txt", [f"{path} {label}" for path, label in pets()])
    put("labels.txt", ["cat", "dog"])
    put("labels_zh.txt", ["猫", "狗"])
    assert check(CLASSIFY)["classes"] == ["cat", "dog"]
    put(other, ["dog", "cat"])
    message = refusal(CLASSIFY)
    assert f"lists the classes cat, dog, but {other} lists dog, cat" in message
    assert check(CLASSIFY, *advice(message, "data.class_list"))["classes"] == ["cat", "dog"]


def test_two_classes_of_one_name_are_told_apart_by_number_but_not_by_name():
    names = photos(*(f"{n}.png" for n in range(9)))
    put("labels.txt", ["crane", "heron", "crane"])
    put("train.txt", [f"{name} {n % 3}" for n, name in enumerate(names)])
    report = check(CLASSIFY)
    assert report["classes"] == ["crane (id 0)", "heron", "crane (id 2)"]
    assert "repeats the class name 'crane' (lines 1 and 3)" in warnings(report)[0]
    put("train.txt", [f"{name} {('crane', 'heron')[n % 2]}" for n, name in enumerate(names)])
    assert "lines 1 and 3: both name 'crane', which is used as a label" in refusal(CLASSIFY)


def test_opentads_layout_is_read_and_its_list_of_blocked_videos_is_pointed_out():
    put("annotations/anet.min.json", {"database": videos.database()})
    put("annotations/blocked.json", ["v1"])
    put("annotations/category_idx.txt", ["run", "jump"])
    videos.write_features(name="features/tsp/v{}.npy")
    report = check(LOCALISE)
    assert (report["classes"], sizes(report)) == (["run", "jump"], [4, 2])
    mended = check(LOCALISE, *advice(said(report), "data.exclude"))
    assert (sizes(mended), mended["splits"]["train"]["excluded"]) == ([3, 2], ["v1"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (["video,seconds,subset", "v0,10,testing"], "is in the subset training, but in testing according to"),
        (["video,seconds", "v0,100", "v1,110"], "disagree on the durations of 2 of 2 videos"),
    ],
)
def test_a_table_that_contradicts_the_annotations_is_refused(table, message):
    videos.write()
    put("clips.csv", table)
    assert message in refusal(LOCALISE)


def test_a_class_list_that_contradicts_label_ids_is_refused():
    database = videos.database()
    for video in database.values():
        for number, segment in enumerate(video["annotations"]):
            segment["label_id"] = number
    videos.write(database)
    put("category_idx.txt", ["jump", "run"])
    assert check(LOCALISE, *advice(refusal(LOCALISE), "data.class_list"))["classes"] == ["jump", "run"]
