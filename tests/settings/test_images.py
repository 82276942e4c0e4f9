"""The `data` keys of the three tasks on images, on pictures from which the effect can be read."""

import colorsys
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

from readers.errors import DataError
from tests.readers.detection.files import annotation
from tests.readers.segmentation.pairs import save
from tests.settings.probes import draws, names, read, sizes

SIDE = 32
CONFIGS = {"classification": "vgg16", "segmentation": "deeplabv3p", "detection": "mask_rcnn"}
OWN_STILLNESS = {
    "classification": ["data.augment.crop_area=null", "data.eval_crop=1"],
    "segmentation": ["data.augment.scale=[1,1]"],
    "detection": ["data.augment.scales=[1]"],
}
STILL = [f"data.image_size={SIDE}", "data.augment.flip=false", "data.augment.color_jitter=0", "data.augment.hue=0"]
# A pixel's red is four times its column, and its green four times its row.
RAMP = np.stack([*np.meshgrid(4 * np.arange(SIDE), 4 * np.arange(SIDE)), np.zeros((SIDE, SIDE))], 2).astype(np.uint8)

each_task = pytest.mark.parametrize("task", CONFIGS)


def plain(*colour):
    return np.full((SIDE, SIDE, 3), colour, np.uint8)


def write_image(path, pixels):
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        save(path, pixels, format="png")
    else:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, pixels, photometric="minisblack", planarconfig="contig")


def write_coco(path, numbers):
    images = [{"id": number, "file_name": f"{number}.tif", "height": SIDE, "width": SIDE} for number in numbers]
    things = [annotation(number, number, 1, (4, 6, 10, 12)) for number in numbers]
    Path(path).write_text(json.dumps({"images": images, "annotations": things, "categories": [{"id": 1, "name": "a"}]}))


def write(task, pixels, count=10):
    """So many images without a split. They differ in their last pixel, so that none is a duplicate."""
    for number in range(count):
        own = pixels.copy()
        own[-1, -1] = number
        write_image(f"data/{'ab'[number % 2] if task == 'classification' else 'images'}/{number}.tif", own)
        if task == "segmentation":
            save(f"data/masks/{number}.png", np.eye(SIDE, dtype=np.uint8))
    if task == "detection":
        write_coco("data/annotations.json", range(count))


def read_still(task, *settings):
    return read(CONFIGS[task], "data", *STILL, *OWN_STILLNESS[task], *settings)


def images(task, pixels, count, *settings):
    write(task, pixels)
    return [sample["image"] for sample in draws(read_still(task, *settings), count)]


@each_task
def test_deep_images_are_scaled_from_their_range_and_cut_to_their_bands(task):
    pixels = np.full((SIDE, SIDE, 5), [0, 200, 400, 600, 1000], np.uint16)
    (image,) = images(task, pixels, 1, "data.value_range=[0,1000]", "data.bands=[4,1,3]")
    assert image[0, 0].tolist() == [255, 51, 153]


@each_task
def test_larger_images_than_allowed_are_not_read(task):
    write(task, RAMP)
    assert sizes(read_still(task, f"data.max_pixels={SIDE * SIDE}")) == {"train": 8, "val": 2}
    with pytest.raises(DataError, match="data.max_pixels"):
        read_still(task, f"data.max_pixels={SIDE * SIDE - 1}")


@each_task
def test_the_held_out_images_follow_their_share_and_their_own_seed(task):
    def held_out(*settings):
        return names(read_still(task, "data.val_fraction=0.4", *settings), "val")

    write(task, RAMP)
    assert len(held_out()) == len(held_out("data.split_seed=1")) == 4
    assert held_out() == held_out("seed=1") != held_out("data.split_seed=1")


@each_task
@pytest.mark.parametrize(("flip", "share"), [(False, 0), (True, 0.5)])
def test_the_share_of_mirrored_images(task, flip, share):
    is_mirrored = [image[0, 0, 0] > 0 for image in images(task, RAMP, 60, f"data.augment.flip={flip}")]
    assert np.mean(is_mirrored) == pytest.approx(share, rel=0.3)


@each_task
def test_brightness_varies_by_its_share(task):
    """Contrast and saturation leave a plain grey as it is."""
    greys = [image[0, 0, 0] for image in images(task, plain(100, 100, 100), 60, "data.augment.color_jitter=0.3")]
    assert [min(greys), max(greys)] == pytest.approx([70, 130], abs=6)


@each_task
def test_the_hue_turns_as_far_and_as_often_as_set(task):
    settings = ["data.augment.hue=0.2", "data.augment.color_chance=0.5"]
    colours = [image[0, 0] / 255 for image in images(task, plain(0, 200, 200), 120, *settings)]
    turns = np.array([colorsys.rgb_to_hsv(*colour)[0] - 0.5 for colour in colours])
    assert [turns.min(), turns.max()] == pytest.approx([-0.2, 0.2], abs=0.04)
    assert np.mean(turns == 0) == pytest.approx(0.5, abs=0.12)


def extent(image):
    """How many rows and columns of `RAMP` an image shows. Its last pixel is not the ramp's."""
    return [round(np.ptp(image[:, 0, 1]) / 4) + 1, round(np.ptp(image[0, :, 0]) / 4) + 1]


def test_evaluation_keeps_the_centre_at_the_models_size():
    write("classification", RAMP)
    (sample,) = draws(read_still("classification", "data.eval_crop=0.5", "data.image_size=[8,16]"), 1, "val")
    np.testing.assert_array_equal(sample["image"], RAMP[12:20, 8:24])


def test_a_random_crop_has_its_area_and_aspect():
    settings = ["data.augment.crop_area=[0.140625,0.140625]", "data.augment.crop_aspect=[4,4]"]
    assert [extent(image) for image in images("classification", RAMP, 3, *settings)] == [[6, 24]] * 3


def test_images_turn_by_up_to_the_rotation():
    rows = [image[SIDE // 2].astype(float) for image in images("classification", RAMP, 60, "data.augment.rotation=20")]
    degrees = [np.degrees(np.arctan2(row[24, 1] - row[8, 1], row[24, 0] - row[8, 0])) for row in rows]
    assert [min(degrees), max(degrees)] == pytest.approx([-20, 20], abs=3)


def test_detection_scales_the_short_side_and_caps_the_long_one():
    def sides(*settings):
        return {
            int(sample["size"][0]) for sample in draws(read_still("detection", "data.image_size=40", *settings), 20)
        }

    write("detection", RAMP)
    assert sides("data.augment.scales=[0.5,1.5]") == {20, 60}
    assert sides("data.augment.scales=[0.5,1.5]", "data.max_size=50") == {20, 50}


@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_lists_are_taken_by_name_or_passed_over(task):
    def lines(numbers):
        if task == "classification":
            return "".join(f"{'ab'[number % 2]}/{number}.tif {number % 2}\n" for number in numbers)
        return "".join(f"images/{number}.tif masks/{number}.png\n" for number in numbers)

    write(task, RAMP)
    Path("data/train.txt").write_text(lines(range(4)))
    Path("data/val.txt").write_text(lines([4, 5]))
    Path("data/first.txt").write_text(lines([2, 3]))
    Path("data/second.txt").write_text(lines([7, 8]))
    named = read_still(task, "data.train_list=first.txt", "data.val_list=second.txt")
    assert (names(named, "train"), names(named, "val")) == (["2", "3"], ["7", "8"])
    assert sizes(read_still(task)) == {"train": 4, "val": 2}
    assert sizes(read_still(task, "data.layout=folders")) == {"train": 8, "val": 2}


def test_images_masks_and_classes_are_taken_from_where_they_are_said_to_be():
    write("segmentation", RAMP)
    Path("data/images").rename("data/first")
    Path("data/masks").rename("data/second")
    Path("data/third.txt").write_text("sky\nwire\n")
    data = read_still("segmentation", "data.image_dir=first", "data.mask_dir=second", "data.class_list=third.txt")
    assert list(data.description.classes) == ["sky", "wire"]
    np.testing.assert_array_equal(draws(data, 1)[0]["mask"], np.eye(SIDE))


def test_listed_paths_start_at_the_image_root():
    write("segmentation", RAMP)
    Path("data").rename("elsewhere")
    Path("data").mkdir()
    Path("data/train.txt").write_text("".join(f"images/{number}.tif masks/{number}.png\n" for number in range(5)))
    assert sizes(read_still("segmentation", f"data.image_root={Path('elsewhere').absolute()}")) == {
        "train": 4,
        "val": 1,
    }


def test_annotations_and_images_are_taken_from_where_they_are_said_to_be():
    write("detection", RAMP)
    Path("data/images").rename("elsewhere")
    write_coco("data/first.json", [2, 3])
    write_coco("data/second.json", [7, 8])
    files = ["data.train_annotations=first.json", "data.val_annotations=second.json"]
    data = read_still("detection", *files, f"data.image_dir={Path('elsewhere').absolute()}")
    assert (names(data, "train"), names(data, "val")) == (["2", "3"], ["7", "8"])


def test_a_larger_annotation_file_than_allowed_is_not_read():
    write("detection", RAMP)
    size = Path("data/annotations.json").stat().st_size
    assert sizes(read_still("detection", f"data.max_file_bytes={size}")) == {"train": 8, "val": 2}
    with pytest.raises(DataError, match="data.max_file_bytes"):
        read_still("detection", f"data.max_file_bytes={size - 1}")
