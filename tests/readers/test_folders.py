import shutil
from pathlib import Path

import numpy as np
import pytest

from readers.classification import Augmentation, ClassificationDataConfig, read_split, read_training_data
from readers.errors import DataError
from tests.support import write_class_folders, write_image

ROOT = Path("data")


def read(root=ROOT, **settings):
    return read_training_data(root, ClassificationDataConfig(**settings))


def write(train, val=None):
    write_class_folders(ROOT / "train", train)
    write_class_folders(ROOT / "val", val or dict.fromkeys(train, 1), seed=1)


def names(data, split):
    dataset = data.splits[split].dataset
    return [dataset.name(index) for index in range(len(dataset))]


def test_leftovers_are_ignored_and_other_files_skipped():
    write({"猫": 2, "dog": 2})
    for name in (".ipynb_checkpoints/a.png", "__MACOSX/dog/a.png", "dog/.ipynb_checkpoints/a.png", "dog/B.JPG"):
        write_image(ROOT / "train" / name)
    for name in ("dog/Thumbs.db", "dog/.DS_Store", "dog/._0.png", "dog/notes.txt", "README.md"):
        (ROOT / "train" / name).write_text("text")
    report = read().to_json()
    assert report["classes"] == ["dog", "猫"]
    assert report["splits"]["train"]["class_counts"] == {"dog": 3, "猫": 2}
    assert report["splits"]["train"]["skipped"] == {"not an image": 1}


@pytest.mark.parametrize("val", [{"10": 1}, {"1": 0, "2": 0, "10": 1}])
def test_classes_are_in_natural_order_and_validation_matches_by_name(val):
    write({"10": 1, "2": 1, "1": 1}, val)
    data = read()
    assert data.description.classes == ("1", "2", "10")
    assert data.splits["val"].dataset.labels.tolist() == [2]
    assert data.splits["val"].to_json()["warnings"] == {"class without images is unscored": 2}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["train/a/0", "train/b/0", "val/c/0"], "val: has classes that training lacks: 'c'"),
        (["train/a/0", "train/b/0", "train/c/.hidden"], "train/c: this class folder is empty"),
        (["0", "1"], "data: holds 2 images but no class folders"),
        (["train/0", "val/0"], "train: holds 1 images but no class folders"),
        (["train/a/a/0", "train/b/b/0"], "train/a: images are nested"),
        (["set/train/a/0", "set/train/b/0"], "data/set: images are nested"),
        (["a/0", "a/1"], "only class"),
        (["val/a/0", "val/b/0"], "no training split"),
    ],
)
def test_wrong_layouts_are_refused_with_the_folder_and_the_right_one(files, message):
    for name in files:
        write_image(ROOT / f"{name}.png")
    with pytest.raises(DataError, match=f"{message}.*DIR/train/<class>"):
        read()


def test_nesting_can_be_allowed_but_not_a_loop():
    write({"a": 1, "b": 1})
    write_image(ROOT / "train/a/more/1.png")
    assert len(read(recursive=True).splits["train"].dataset) == 3
    (ROOT / "train/a/more/loop").symlink_to("..")
    with pytest.raises(DataError, match="leads back"):
        read(recursive=True)


def test_an_unsplit_folder_is_cut_by_class_and_seed():
    write_class_folders(ROOT, {"train": 20, "bus": 10, "car": 1})
    data = read()
    assert data.splits["val"].details["class_counts"] == {"bus": 2, "car": 0, "train": 4}
    assert len({*names(data, "train"), *names(data, "val")}) == 31
    assert names(read(), "val") == names(data, "val") != names(read(split_seed=1), "val")


def test_evaluation_repeats_the_cut_after_a_move_and_scores_other_data_whole():
    data = read(write_class_folders(ROOT, {"a": 10, "b": 10}))
    shutil.move(ROOT, "moved")
    config = ClassificationDataConfig()
    again = read_split(Path("moved"), "val", data.description, config)
    assert again.splits["val"].fingerprint == data.splits["val"].fingerprint
    other = read_split(write_class_folders(Path("other"), {"b": 7}, seed=2), "val", data.description, config)
    assert other.splits["val"].dataset.labels.tolist() == [1] * 7


def damage(count, label="a"):
    for index in range(count):
        (ROOT / "train" / label / f"{index}.png").write_bytes(b"")


def test_the_share_that_may_be_skipped():
    write({"a": 20, "b": 2})
    damage(10)
    assert read().splits["train"].to_json()["skipped"] == {"empty file": 10}
    with pytest.raises(DataError, match="data.strict.*a/0.png"):
        read(strict=True)
    damage(11)
    with pytest.raises(DataError, match="11 of 22.*data.max_skipped"):
        read()
    assert len(read(max_skipped=0.5).splits["train"].dataset) == 11


def test_losing_a_whole_class_is_refused():
    write({"a": 5, "b": 2})
    damage(2, "b")
    with pytest.raises(DataError, match="no usable image is left of class 'b'"):
        read()


def test_mixup_blends_by_the_share_that_it_reports():
    write({"a": 1, "b": 1})
    plain = Augmentation(crop_area=None, flip=False)
    pure, mixed = (
        read(image_size=16, augment=augment).splits["train"].dataset
        for augment in (plain, plain.model_copy(update={"mixup": 1.0}))
    )
    images = [pure.load(index, np.random.default_rng(0))["image"] for index in range(2)]
    samples = [mixed.load(0, np.random.default_rng(seed)) for seed in range(10)]
    assert {int(sample["other_label"]) for sample in samples} == {0, 1}
    for sample in samples:
        expected = sample["share"] * images[0] + (1 - sample["share"]) * images[sample["other_label"]]
        assert np.abs(sample["image"] - expected).max() <= 0.51


def test_the_real_flowers(shared_data):
    report = read(shared_data("flowers")).to_json()
    assert report["classes"] == ["daisy", "dandelion", "roses", "sunflowers", "tulips"]
    assert [(split["samples"], split["skipped"]) for split in report["splits"].values()] == [(2500, {}), (500, {})]


def test_photos_in_a_format_that_is_not_read_count_as_lost(tmp_path):
    write_class_folders(tmp_path / "photos", {"a": 3, "b": 3})
    for index in range(11):
        (tmp_path / f"photos/a/{index}.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    with pytest.raises(DataError, match="11 of 17 samples are unusable .*HEIC; save it as JPEG"):
        read_training_data(tmp_path / "photos", ClassificationDataConfig())


def test_a_validation_folder_of_another_name_is_pointed_out(tmp_path):
    for split in ("train", "holdout"):
        write_class_folders(tmp_path / "photos" / split, {"a": 3, "b": 3})
    data = read_training_data(tmp_path / "photos", ClassificationDataConfig())
    assert "Folders that are not used: holdout; to validate on one, name it in data.val_list." in data.detected
    data = read_training_data(tmp_path / "photos", ClassificationDataConfig(val_list="holdout"))
    assert [len(split.dataset) for split in data.splits.values()] == [6, 6]
