"""Finding the pairs: folders, lists, VOC and Cityscapes."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import DataError
from readers.segmentation import SegmentationDataConfig, read_split
from readers.segmentation.lists import parse_pairs
from tests.readers.segmentation.pairs import blocks, first, found, photo, read, save, sizes, write_set


def write_lists(root, names, line="{} {}", head="", encoding="utf-8"):
    for split, pairs in names.items():
        (root / f"{split}.txt").write_bytes((head + "\n".join(line.format(*p) for p in pairs)).encode(encoding))


@pytest.mark.parametrize(
    ("images", "masks", "settings"),
    [
        ("images/{split}/{n}.png", "annotations/{split}/{n}.png", {}),
        ("{split}/Images/{n}.png", "{split}/Masks/{n}.tif", {}),
        ("{split}_images/{n}.png", "{split}_masks/{n}_mask.bmp", {}),
        ("{split}/{n}.png", "{split}annot/{n}.png", {}),
        ("{split}/{n}.png", "{split}_labels/{n}_L.png", {}),
        ("{split}/{n}.png", "{split}/{n}_mask.png", {}),
        ("img_dir/{split}/day {n}/0.png", "ann_dir/{split}/day {n}/0.png", {}),
        (
            "照片/{split}/{n}.png",
            "真值/{split}/{n}m.png",
            {"image_dir": "照片", "mask_dir": "真值", "mask_suffix": "m"},
        ),
    ],
)
def test_folders_are_paired(tmp_path, images, masks, settings):
    write_set(tmp_path, images=images, masks=masks)
    data = read(tmp_path, strict=True, **settings)
    assert sizes(data) == [3, 2]
    np.testing.assert_array_equal(first(data)["image"], photo(3))
    np.testing.assert_array_equal(first(data)["mask"], blocks())


def test_pairs_go_by_name_and_never_by_order(tmp_path):
    write_set(tmp_path)
    (tmp_path / "masks/val/3.png").rename(tmp_path / "masks/val/5.png")
    save(tmp_path / "masks/val/4.png", blocks((2, 1, 0)))
    data = read(tmp_path)
    np.testing.assert_array_equal(first(data)["image"], photo(4))
    np.testing.assert_array_equal(first(data)["mask"], blocks((2, 1, 0)))
    assert found(data, "skipped", "val") == {"image without a mask": 1, "mask without an image": 1}


def test_two_masks_for_one_name_are_refused(tmp_path):
    names = write_set(tmp_path)
    save(tmp_path / "masks/train/0.tif", blocks())
    with pytest.raises(DataError, match="0.png and 0.tif"):
        read(tmp_path)
    names["train"].append(("images/train/0.png", "masks/train/0.tif"))
    write_lists(tmp_path, names)
    with pytest.raises(DataError, match="lines 1 and 4.*two masks"):
        read(tmp_path)


def test_unknown_layouts_say_what_is_expected(tmp_path):
    write_set(tmp_path, images="x/{n}.png", masks="y/m{n}.png")
    with pytest.raises(DataError, match="folders x, y; expected.*data.image_dir"):
        read(tmp_path)
    with pytest.raises(DataError, match=r"no image \(0.png\) is named like a mask \(m0.png\)"):
        read(tmp_path, image_dir="x", mask_dir="y")


def test_the_held_out_part_is_the_same_in_evaluation(tmp_path):
    write_set(tmp_path, images="images/{n}.png", masks="masks/{n}.png")
    save(tmp_path / "test/unlabelled.png", photo())
    data = read(tmp_path, val_fraction=0.4)
    names = [{split.dataset.name(i) for i in range(len(split.dataset))} for split in data.splits.values()]
    assert (sizes(data), names[0] & names[1]) == ([3, 2], set())
    again = read_split(tmp_path, "val", data.description, SegmentationDataConfig(workers=0, val_fraction=0.4))
    assert again.splits["val"].fingerprint == data.splits["val"].fingerprint


def test_voc_takes_its_splits_from_image_sets(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2012"
    write_set(root, classes=None, images="JPEGImages/2007_00000{n}.jpg", masks="SegmentationClass/2007_00000{n}.png")
    save(root / "JPEGImages/2007_000009.jpg", photo())  # most of VOC's photos have no mask
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    for name, numbers in {"train": "012", "val": "34", "trainval": "01234"}.items():
        (root / f"ImageSets/Segmentation/{name}.txt").write_text("".join(f"2007_00000{n}\r\n" for n in numbers))
    data = read(tmp_path, strict=True)
    assert (sizes(data), len(data.description.classes), data.description.classes[1]) == ([3, 2], 21, "aeroplane")
    data = read(tmp_path, train_list="trainval.txt")
    assert found(data, "warnings", "val")["also in training, so the score is inflated"] == 2


@pytest.mark.parametrize(("kind", "stored"), [("labelIds", (7, 26, 3)), ("labelTrainIds", (0, 13, 255))])
def test_cityscapes_ids_are_mapped_once(tmp_path, kind, stored):
    stem = "{split}/ulm/ulm_00000{n}_000019"
    write_set(tmp_path, blocks(stored), None, f"leftImg8bit/{stem}_leftImg8bit.png", f"gtFine/{stem}_gtFine_{kind}.png")
    save(tmp_path / "gtFine/val/ulm/ulm_000003_000019_gtFine_color.png", photo())
    (tmp_path / "gtFine/val/ulm/ulm_000003_000019_gtFine_polygons.json").write_text("{}")
    data = read(tmp_path, strict=True)
    assert (sizes(data), data.description.classes[13]) == ([3, 2], "car")
    np.testing.assert_array_equal(first(data)["mask"], blocks((0, 13, -1), np.int16))


@pytest.mark.parametrize(
    ("line", "head", "encoding"),
    [
        ("{} {}", "", "utf-8"),
        ("  {}\t {} \r\n", "My pairs\r\n", "utf-16"),
        ('"{}","{}",', "image,mask\n", "utf-8-sig"),
        ("7;{1};{0}", "id;mask_path;image_path\n", "utf-8"),
        ("{}|{}", "# old.png old_mask.png\n", "gb18030"),
    ],
)
def test_lists_in_every_spelling(tmp_path, line, head, encoding):
    names = write_set(tmp_path, images="我的 照片/a (1) {n}.png", masks="my masks/a (1) {n}.png")
    names["val"] = [(image.replace("/", "\\"), mask) for image, mask in names["val"]]
    write_lists(tmp_path, names, line, head, encoding)
    data = read(tmp_path, strict=True)
    assert sizes(data) == [3, 2]
    np.testing.assert_array_equal(first(data)["image"], photo(3))


def test_the_disk_decides_where_a_line_splits():
    line, files = ["a.png b.png c.png"], {"a.png b.png", "c.png", "a.png"}
    assert parse_pairs(Path("list"), line, files.__contains__)[0] == [(1, "a.png b.png", "c.png")]
    with pytest.raises(DataError, match="line 1: can be split as"):
        parse_pairs(Path("list"), line, {*files, "b.png c.png"}.__contains__)


def test_missing_and_misspelt_files(tmp_path):
    names = write_set(tmp_path)
    names["train"][0] = ("Images/train/0.PNG", "masks/train/0.png")
    names["train"] += [("images/train/1.png", "masks/train/gone.png"), names["train"][2]]
    write_lists(tmp_path, names)
    data = read(tmp_path)
    assert found(data, "skipped") == {"missing file": 1}
    assert found(data, "repaired") == {"letter case differs from the disk": 1}
    assert (found(data, "warnings"), sizes(data)) == ({"repeated path kept": 1}, [4, 2])
    with pytest.raises(DataError, match="5 of 5 lines.*data.image_root"):
        read(tmp_path, image_root="images")


@pytest.mark.parametrize("line", ["images/train/0.png", "images/train/0.png masks/tra", "images/train/0.png 3", "end"])
def test_a_line_without_a_pair_is_refused(tmp_path, line):
    write_lists(tmp_path, write_set(tmp_path))
    with (tmp_path / "train.txt").open("a") as file:
        file.write(f"\n{line}")
    with pytest.raises(DataError, match="train.txt, line 4: expected an image's path and then its mask's"):
        read(tmp_path)


paths = st.tuples(st.sampled_from("ab图("), st.text("ab图()_ ,./", max_size=8), st.sampled_from([".png", ".JPG"])).map(
    "".join
)


@given(st.lists(st.tuples(paths, paths), min_size=1, max_size=4), st.sampled_from([" ", "   ", "\t", ",", "; ", "|"]))
def test_any_pairs_survive_being_listed(pairs, separator):
    files = {path for pair in pairs for path in pair}
    rows, _ = parse_pairs(Path("list"), [separator.join(pair) for pair in pairs], files.__contains__)
    assert [(row.image, row.mask) for row in rows] == pairs


@given(st.lists(st.lists(st.sampled_from(["a.png", "b", " ", "\t", ",", '"', "'", "#", "\r", "\\"])).map("".join)))
def test_any_text_gives_rows_or_a_message(lines):
    try:
        rows, _ = parse_pairs(Path("list"), lines, lambda name: False)
    except DataError as error:
        assert str(error).startswith("list")
    else:
        assert all(row.image.endswith(".png") and row.mask.endswith(".png") for row in rows)
