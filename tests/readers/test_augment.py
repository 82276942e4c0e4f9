"""Classification's augmentations and evaluation crops, against torchvision and timm."""

import random
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import ks_2samp
from timm.data import create_transform
from timm.data.mixup import cutmix_bbox_and_lam
from timm.data.random_erasing import RandomErasing
from torchvision.transforms import v2

from readers.classification import ClassificationDataConfig
from readers.classification.dataset import ClassificationInputs, LabelledImages
from readers.images import transforms
from readers.images.randaugment import OPERATIONS

STILL = {"crop_area": None, "flip": False}


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(20, 230, (height, width, 3), dtype=np.uint8)


def dataset(tmp_path, images, training=True, **settings):
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    names = [f"{number}.png" for number in range(len(images))]
    return LabelledImages(tmp_path, names, range(len(images)), ClassificationDataConfig(**settings), training)


def draws(tmp_path, images, count, **augment):
    data = dataset(tmp_path, images, image_size=images[0].shape[:2], eval_crop=1.0, augment=STILL | augment)
    return [data.load(0, np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize("name", v2.RandAugment._AUGMENTATION_SPACE)
def test_randaugments_operations_are_torchvisions(name):
    image = Image.fromarray(noise(23, 37))
    theirs = v2.RandAugment()
    scale, is_signed = theirs._AUGMENTATION_SPACE[name]
    amounts = scale(31, 23, 37)
    for magnitude in (0, 9, 17, 29):
        for sign in (-1, 1):
            amount = 0.0 if amounts is None else float(amounts[magnitude]) * (sign if is_signed else 1)
            fill = {"others": [1, 2, 3]}
            expected = theirs._apply_image_or_video_transform(image, name, amount, v2.InterpolationMode.BILINEAR, fill)
            ours = OPERATIONS[name](image, sign * magnitude / 30, (1, 2, 3))
            # torchvision's magnitudes are float32, and Pillow truncates.
            np.testing.assert_allclose(np.asarray(ours, int), np.asarray(expected, int), atol=1)


def test_randaugment_makes_so_many_operations_of_that_strength(tmp_path):
    levels = []
    with mock.patch("readers.images.randaugment._CHOICES", [lambda image, level, fill: levels.append(level) or image]):
        draws(tmp_path, [noise(8, 8)], 10, randaugment=3, randaugment_magnitude=15.0)
    assert len(levels) == 30
    assert set(levels) == {-0.5, 0.5}


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 99))
def test_cutmixs_box_and_share_are_timms(height, width, wanted, seed):
    first = np.zeros((height, width, 3), np.uint8)
    mixed, share = transforms.cutmix(first, first + 1, wanted, np.random.default_rng(seed))
    rng = np.random.default_rng(seed)
    with mock.patch("numpy.random.randint", lambda low, high, size: rng.integers(low, high)):
        (top, bottom, left, right), their_share = cutmix_bbox_and_lam((height, width), wanted)
    assert not first.any()
    first[top:bottom, left:right] = 1
    np.testing.assert_array_equal(mixed, first)
    assert share == pytest.approx(their_share)


@pytest.mark.parametrize(("mixup", "share_cut"), [(0.0, 1), (8.0, 0.5)])
def test_a_mixed_samples_share_is_what_its_pixels_show(tmp_path, mixup, share_cut):
    images = [np.full((16, 16, 3), value, np.uint8) for value in (0, 200)]
    samples = draws(tmp_path, images, 300, cutmix=8.0, mixup=mixup, mix_chance=0.6)
    mixed = [sample for sample in samples if sample["other_label"] == 1]
    assert len(mixed) / len(samples) == pytest.approx(0.6 / 2, abs=0.07)
    for sample in mixed:
        assert sample["image"].mean() == pytest.approx(200 * (1 - sample["share"]), abs=0.51)
    assert np.mean([sample["image"].max() == 200 for sample in mixed]) == pytest.approx(share_cut, abs=0.15)


def test_erased_boxes_are_distributed_as_timms(tmp_path):
    def measures(masks):
        boxes = [np.argwhere(mask) for mask in masks if mask.any()]
        return np.array([[*box.min(0), *np.ptp(box, axis=0), len(box)] for box in boxes]).T

    samples = draws(tmp_path, [np.zeros((24, 40, 3), np.uint8)], 600, erase=0.7, erase_area=(0.1, 0.5))
    assert {tuple(sample["image"].max((0, 1)).tolist()) for sample in samples} == {(0, 0, 0), (124, 116, 104)}
    random.seed(0)
    erasing = RandomErasing(0.7, 0.1, 0.5, device="cpu")
    theirs = measures(erasing(torch.ones(3, 24, 40))[0].numpy() == 0 for _ in range(600))
    ours = measures(sample["image"][..., 0] > 0 for sample in samples)
    assert ours.shape[1] / 600 == pytest.approx(0.7, abs=0.06)
    assert min(ks_2samp(one, other, method="asymp").pvalue for one, other in zip(ours, theirs, strict=True)) > 0.01


def test_pad_and_crop_gives_the_windows_that_torchvision_does(tmp_path):
    image = noise(5, 7)
    torch.manual_seed(0)
    crop = v2.RandomCrop((5, 7), padding=2)
    theirs = {crop(Image.fromarray(image)).tobytes() for _ in range(250)}
    assert {sample["image"].tobytes() for sample in draws(tmp_path, [image], 250, pad=2)} == theirs
    assert len(theirs) == 25


def test_half_of_the_samples_are_turned_upside_down(tmp_path):
    image = noise(4, 4)
    found = [sample["image"].tobytes() for sample in draws(tmp_path, [image], 100, vertical_flip=True)]
    assert set(found) == {image.tobytes(), image[::-1].tobytes()}
    assert 35 < found.count(image.tobytes()) < 65


def test_what_is_off_draws_no_random_number(tmp_path):
    rng = np.random.default_rng(0)
    dataset(tmp_path, [noise(8, 8)], image_size=8, augment=STILL).load(0, rng)
    assert rng.random() == np.random.default_rng(0).random()


def predicted(image, **settings):
    inputs = ClassificationInputs([image], ClassificationDataConfig(**settings))
    return inputs.load(0, np.random.default_rng(0))["image"]


def timms_crop(image, size, fraction, interpolation):
    transform = create_transform((3, *size), crop_pct=fraction, interpolation=interpolation, normalize=False)
    return transform(Image.fromarray(image)).numpy().transpose(1, 2, 0)


@given(
    st.tuples(st.integers(30, 90), st.integers(30, 90)),
    st.sampled_from([(16, 16), (33, 33), (64, 64), (20, 31)]),
    st.sampled_from([0.875, 0.95, 1.0]),
    st.sampled_from(["bilinear", "bicubic"]),
)
def test_evaluations_crop_is_timms_to_the_bit(shape, size, fraction, interpolation):
    image = noise(*shape)
    ours = predicted(image, eval_size=size, eval_crop=fraction, interpolation=interpolation)
    np.testing.assert_array_equal(ours, timms_crop(image, size, fraction, interpolation))


@pytest.mark.parametrize(("rounding", "left"), [("even", 2), ("down", 1)])
def test_a_crop_between_two_pixels_is_rounded_as_set(rounding, left):
    image = noise(8, 11)
    ours = predicted(image, image_size=8, eval_crop=1.0, interpolation="bicubic", crop_rounding=rounding)
    np.testing.assert_array_equal(ours, image[:, left : left + 8])


def test_a_long_thin_image_is_never_resized_whole():
    image = noise(3, 900)
    with mock.patch.object(Image.Image, "resize", autospec=True, side_effect=Image.Image.resize) as resize:
        ours = predicted(image, image_size=32, interpolation="bicubic")
    assert [call.args[1] for call in resize.call_args_list] == [(32, 32)]
    np.testing.assert_allclose(ours.astype(int), timms_crop(image, (32, 32), 0.875, "bicubic"), atol=1)


@pytest.mark.parametrize("interpolation", ["area", "bicubic"])
def test_validation_sees_what_predict_does_and_training_keeps_its_size(tmp_path, interpolation):
    image = noise(40, 55)
    settings = {"image_size": 16, "eval_size": 24, "interpolation": interpolation, "augment": STILL}
    rng = np.random.default_rng(0)
    scored = dataset(tmp_path, [image], False, **settings).load(0, rng)["image"]
    assert scored.shape == (24, 24, 3)
    np.testing.assert_array_equal(scored, predicted(image, **settings))
    assert dataset(tmp_path, [image], True, **settings).load(0, rng)["image"].shape == (16, 16, 3)
