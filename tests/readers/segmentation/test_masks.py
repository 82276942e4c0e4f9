"""What users bring as masks, and the right result."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from readers.errors import DataError
from readers.images.color_tables import CITYSCAPES, VOC
from readers.segmentation import IGNORED, SegmentationDataConfig, read_split
from readers.segmentation.masks import MaskDecoder
from tests.readers.segmentation.pairs import blocks, first, found, photo, read, save, sizes, write_set

COLORS = np.array([(0, 0, 0), (200, 10, 10), (10, 200, 10)], np.uint8)


def with_palette(mask):
    image = Image.fromarray(mask)
    image.putpalette([90, 90, 90, 255, 0, 0, 7, 7, 7])
    return image


@pytest.mark.parametrize(
    ("mask", "expected", "suffix"),
    [
        (with_palette(blocks()), blocks(), "png"),
        (blocks((0, 1)).astype(bool), blocks((0, 1)), "png"),
        (blocks(dtype=np.uint16), blocks(), "png"),
        (blocks(dtype=np.int32), blocks(), "tif"),
        (blocks(dtype=np.float32), blocks(), "tif"),
        (Image.fromarray(blocks()).convert("LA"), blocks(), "png"),
        (blocks((0, 1, 255)), blocks((0, 1, IGNORED), np.int16), "bmp"),
    ],
)
def test_every_depth_gives_its_indices(tmp_path, mask, expected, suffix):
    write_set(tmp_path, mask, masks="masks/{split}/{n}." + suffix)
    data = read(tmp_path)
    np.testing.assert_array_equal(first(data)["mask"], expected)
    assert found(data, "repaired") == found(data, "skipped") == {}


def test_more_than_256_classes(tmp_path):
    write_set(tmp_path, blocks((0, 255, 299, 65535), np.uint16), classes=None)
    mask = first(read(tmp_path, 300, ignore_index=65535))["mask"]
    np.testing.assert_array_equal(mask, blocks((0, 255, 299, IGNORED), np.int16))
    assert "Class '255' has the value of data.ignore_index" in read(tmp_path, 300, value_map={65535: 1}).detected[-1]


def test_a_negative_void_value(tmp_path):
    write_set(tmp_path, masks="masks/{split}/{n}.tif")
    tifffile.imwrite(tmp_path / "masks/val/3.tif", blocks((0, 1, -100), np.int16))
    with pytest.raises(DataError, match="data.ignore_index=-100"):
        read(tmp_path)
    np.testing.assert_array_equal(first(read(tmp_path, ignore_index=-100))["mask"], blocks((0, 1, -1), np.int16))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_three_equal_channels_are_repaired(tmp_path, mode):
    write_set(tmp_path, Image.fromarray(blocks()).convert(mode))
    data = read(tmp_path)
    np.testing.assert_array_equal(first(data)["mask"], blocks())
    assert found(data, "repaired") == {"three equal mask channels read as one": 3}


@pytest.mark.parametrize(
    "table",
    [
        "a 0 0 0\nb b 200 10 10\nc 10 200 10\n",
        "0 0 0\ta\n200 10 10\t\tb b\n10 200 10 c",
        'name,r,g,b\na, 0, 0, 0\n"b b",200,10,10\nc,10,200,10\n',
        "B;G;R;class\n0;0;0;a\n10;10;200;b b\n10;200;10;c\n",
        "# label:color_rgb:parts:actions\na:0,0,0::\nb b:200,10,10::\nc:10,200,10::\n",
    ],
)
def test_colours_need_a_table(tmp_path, table):
    write_set(tmp_path, COLORS[blocks()], classes=None)
    with pytest.raises(DataError, match=r"0.png.*\(200, 10, 10\) in 72 pixels.*data.color_table"):
        read(tmp_path)
    (tmp_path / "mine.txt").write_text(table)
    save(tmp_path / "masks/train/0.png", COLORS[blocks((0,))])  # its channels are equal, and still a colour
    data = read(tmp_path, color_table="mine.txt")
    np.testing.assert_array_equal(first(data)["mask"], blocks())
    assert (data.description.classes, data.description.colors[1]) == (("a", "b b", "c"), (200, 10, 10))
    assert found(data, "repaired") == {}
    with pytest.raises(DataError, match=r"data.color_table lacks: \(200, 10, 10\)"):
        read(tmp_path, color_table="voc")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a 0 0 0\nb 0 0 0", "lines 1 and 2"),
        ("a 0 0 0\nb 300 0 0", "line 2"),
        ("a 0 0\nb 1 1 1", "line 1"),
        ("a,0,0,0,255", "line 1"),
    ],
)
def test_a_bad_colour_table_is_refused(tmp_path, table, message):
    write_set(tmp_path)
    (tmp_path / "labelmap.txt").write_text(table)
    with pytest.raises(DataError, match=f"labelmap.txt, {message}"):
        read(tmp_path)


@pytest.mark.parametrize("classes", ["background thing", None])
def test_a_set_of_0_and_255_needs_a_value_map(tmp_path, classes):
    write_set(tmp_path, blocks((0, 255)), classes)
    with pytest.raises(DataError, match="would see no foreground.*data.value_map.255=1"):
        read(tmp_path)
    np.testing.assert_array_equal(first(read(tmp_path, value_map={255: 1}))["mask"], blocks((0, 1)))


def test_one_mask_of_0_and_255_is_ordinary(tmp_path):
    write_set(tmp_path)
    save(tmp_path / "masks/train/0.png", blocks((0, 255)))
    assert sizes(read(tmp_path, strict=True)) == [3, 2]


@pytest.mark.parametrize(
    ("stored", "classes", "message", "remedy", "expected"),
    [
        ((0, 1, 3), "a b c", r"3 \(180 pixels\).*data.ignore_index=3", {"ignore_index": 3}, (0, 1, -1)),
        ((1, 2, 3), "a b c", "data.label_offset=1", {"label_offset": 1}, (0, 1, 2)),
        ((1, 2, 3), None, "data.label_offset=1", {"label_offset": 1}, (0, 1, 2)),
        ((0, 1, 2), "a b", "ignore_index=0 and", {"ignore_index": 0, "label_offset": 1}, (-1, 0, 1)),
        ((0, 50, 90), None, r"50 \(216 pixels\).*data.value_map", {"value_map": {50: 1, 90: 2}}, (0, 1, 2)),
        ((4, 7, 8, 26), None, "data.value_map=cityscapes", {"value_map": "cityscapes"}, (-1, 0, 1, 13)),
    ],
)
def test_stray_ids_are_refused_with_the_setting_that_resolves_them(
    tmp_path, stored, classes, message, remedy, expected
):
    write_set(tmp_path, blocks(stored), classes)
    with pytest.raises(DataError, match=message):
        read(tmp_path)
    np.testing.assert_array_equal(first(read(tmp_path, **remedy))["mask"], blocks(expected, np.int16))


def test_a_stray_id_in_validation_alone_is_refused(tmp_path):
    write_set(tmp_path, classes=None)
    save(tmp_path / "masks/val/4.png", blocks((0, 1, 7)))
    with pytest.raises(DataError, match=r"7 \(60 pixels\), first in masks/val/4.png"):
        read(tmp_path)


@pytest.mark.parametrize("classes", ["background thing", None])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_edge_values_are_refused_unless_a_map_covers_them(tmp_path, classes, suffix):
    smooth = Image.fromarray(blocks((0, 255))).resize((25, 17)).resize((18, 12), Image.Resampling.BILINEAR)
    write_set(tmp_path, smooth, classes, masks="masks/{split}/{n}." + suffix)
    with pytest.raises(DataError, match=r"(?=.*JPEG)(?=.*pixels\)).*data.value_map"):
        read(tmp_path)
    mask = first(read(tmp_path, 2, value_map={"0-127": 0, "128-255": 1}))["mask"]
    assert (mask == blocks((0, 1))).mean() > 0.98


@pytest.mark.parametrize("value_map", [{"255:1": 1}, {"9-3": 1}, {"0-10": 0, "10": 1}])
def test_a_doubtful_value_map_is_refused(value_map):
    with pytest.raises(ValueError, match="expected"):
        SegmentationDataConfig(value_map=value_map)


def test_unusable_pairs_are_skipped_by_cause(tmp_path):
    write_set(tmp_path)
    for name in ("narrow", "void", "cut", "lone"):
        save(tmp_path / f"images/train/{name}.png", photo())
    save(tmp_path / "masks/train/narrow.png", blocks()[:, 1:])
    save(tmp_path / "masks/train/void.png", blocks((255,)))
    (tmp_path / "masks/train/cut.png").write_bytes((tmp_path / "masks/train/0.png").read_bytes()[:50])
    data = read(tmp_path)
    assert sizes(data) == [3, 2]
    causes = ["image without a mask", "mask: truncated image", "mask and image differ in size", "mask entirely ignored"]
    assert found(data, "skipped") == dict.fromkeys(causes, 1)
    assert "image 18x12, mask 17x12" in "".join(data.lines())
    with pytest.raises(DataError, match="data.strict"):
        read(tmp_path, strict=True)


def write_turned(root, orientation, mask_is_upright):
    """Returns the upright photo and mask, as Pillow turns them."""
    write_set(root)
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(root / "images/val/3.png", photo(9), exif=exif)
    save(root / "turned.png", blocks(), exif=exif)
    upright = [np.asarray(ImageOps.exif_transpose(Image.open(root / n))) for n in ("images/val/3.png", "turned.png")]
    save(root / "masks/val/3.png", upright[1] if mask_is_upright else blocks())
    return upright


@pytest.mark.parametrize("frame", ["upright", "stored"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_rotation_is_repaired_only_where_it_is_clear(tmp_path, orientation, frame):
    image, mask = write_turned(tmp_path, orientation, frame == "upright")
    if orientation < 5:
        with pytest.raises(DataError, match="3.png.*data.masks_drawn_on"):
            read(tmp_path)
    data = read(tmp_path, masks_drawn_on=frame if orientation < 5 else "auto")
    np.testing.assert_array_equal(first(data)["image"], image)
    np.testing.assert_array_equal(first(data)["mask"], mask)
    assert found(data, "repaired", "val") == {f"EXIF rotation, with a mask that fits the {frame} image": 1}


def test_a_class_that_never_occurs_is_warned_about(tmp_path):
    write_set(tmp_path, classes="a b c d")
    data = read(tmp_path)
    assert found(data, "warnings") == {"class without pixels is never learned": 1}
    assert found(data, "warnings", "val") == {"class without pixels is unscored": 1}
    assert data.description.pixel_counts == (252, 216, 180, 0)
    with pytest.raises(DataError, match="has 4 classes, but model.num_classes is 3"):
        read(tmp_path, 3)


def test_a_mask_that_changes_after_the_check_is_caught(tmp_path):
    write_set(tmp_path)
    data = read(tmp_path)
    save(tmp_path / "masks/val/3.png", blocks((0, 9)))
    with pytest.raises(DataError, match="3.png: has changed"):
        first(data)
    assert read(tmp_path, ignore_index=9).splits["val"].fingerprint != data.splits["val"].fingerprint


def test_evaluation_refuses_data_with_other_classes(tmp_path):
    write_set(tmp_path)
    known = read(tmp_path).description
    (tmp_path / "labels.txt").write_text("a\nc\nb")
    with pytest.raises(DataError, match="class 1 is 'c', but the model was trained with 'b'"):
        read_split(tmp_path, "val", known, SegmentationDataConfig(workers=0))


def test_real_voc_masks(shared_data):
    root = shared_data("formats_vision")
    data = read(root / "voc_palette")
    assert {name for name, count in found(data, "pixel_counts").items() if count} == {"background", "chair", "dog"}
    assert set(np.unique(first(data)["mask"])) == {IGNORED, 0, 9, 12}
    data = read(root / "voc_palette_labelme")
    assert (sizes(data), data.description.classes[0], len(data.description.classes)) == ([2, 1], "_background_", 21)
    for path in (root / "voc_rgb_masks").glob("*.png"):
        with pytest.raises(DataError, match="data.color_table"):
            MaskDecoder().decode(str(path))
        values = MaskDecoder(colors=VOC.values()).decode(str(path)).values
        palette = Image.open(root / "voc_palette/SegmentationClass/2007_000063.png").getpalette()
        np.testing.assert_array_equal(np.reshape(palette, (-1, 3))[values], Image.open(path).convert("RGB"))


def test_real_cityscapes_ids_map_to_the_published_train_ids(shared_data):
    root = shared_data("formats_vision") / "cityscapes"
    data = read(root)
    expected = np.asarray(Image.open(next(root.glob("gtFine/*labelTrainIds.png"))))
    mask = first(data)["mask"].astype(np.uint8)
    assert (mask != expected).mean() < 0.003  # the two files were shrunk apart, and differ along some edges
    assert all((expected[mask == value] == value).mean() > 0.5 for value in np.unique(mask))
    assert (data.description.classes, data.description.colors) == (CITYSCAPES.names, CITYSCAPES.colors)
    with pytest.raises(DataError, match="26000"):
        read(root, mask_suffix="_gtFine_instanceIds", value_map="cityscapes")


def test_camvid_names_the_setting_for_its_void_value(shared_data, tmp_path):
    root = shared_data("camvid")
    (tmp_path / "train.txt").write_text("\n".join((root / "train.txt").read_text().splitlines()[:5]))
    settings = {"image_root": str(root), "class_list": str(root / "labels.txt")}
    with pytest.raises(DataError, match="data.ignore_index=11"):
        read(tmp_path, **settings)
    assert sizes(read(tmp_path, ignore_index=11, **settings)) == [4, 1]
