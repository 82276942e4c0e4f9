"""What a sample holds: its crop, its random partner or target, and the edit that evaluation makes."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from readers.image_translation import Attributes, ImageTranslationDataConfig
from readers.image_translation.dataset import HeldOutEdits, ImageFiles, ImagePairs, RandomEdits, fitted
from readers.image_translation.settings import ZoomAugmentation
from tests.settings.test_images import RAMP, write_image

STILL = ZoomAugmentation(flip=False)


def files(images, vectors, **settings):
    for number, image in enumerate(images):
        write_image(f"{number}.tif", image)
    config = ImageTranslationDataConfig(**{"image_size": 16, "augment": STILL, **settings})
    names = [f"{number}.tif" for number in range(len(images))]
    return ImageFiles(Path.cwd(), names, [0] * len(names), np.array(vectors, bool), config)


def greys(vectors):
    """The n-th image has the value n."""
    return files([np.full((16, 16, 3), number, np.uint8) for number in range(len(vectors))], vectors)


def draws(dataset, index, count):
    return [dataset.load(index, np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize(
    ("settings", "crop"),
    [({"interpolation": "bilinear"}, 178), ({"centre_crop": 0.955}, 170), ({"centre_crop": None}, None)],
)
def test_the_crop_and_the_resize_are_torchvisions(settings, crop):
    transforms = pytest.importorskip("torchvision.transforms")
    image = np.random.default_rng(0).integers(256, size=(218, 178, 3), dtype=np.uint8)
    config = ImageTranslationDataConfig(**settings)
    resize = transforms.Resize([128, 128], transforms.InterpolationMode(config.interpolation))
    expected = transforms.Compose([transforms.CenterCrop(crop), resize] if crop else [resize])(Image.fromarray(image))
    np.testing.assert_array_equal(fitted(image, config.size, config), expected)


def test_training_crops_a_zoomed_image_anywhere_and_evaluation_has_its_own_size():
    own = files(
        [RAMP],
        [[1]],
        image_size=(16, 24),
        eval_size=12,
        centre_crop=None,
        augment=STILL.model_copy(update={"zoom": 1.125}),
    )
    zoomed = np.asarray(Image.fromarray(RAMP).resize((27, 18), Image.Resampling.BICUBIC))
    windows = {zoomed[top : top + 16, left : left + 24].tobytes() for top in range(3) for left in range(4)}
    assert {sample["image"].tobytes() for sample in draws(RandomEdits(own), 0, 100)} == windows
    assert own.for_evaluation(0).shape == (12, 12, 3)


def test_flips_and_colours_vary_as_set():
    def images(**augment):
        return [
            one["image"] for one in draws(RandomEdits(files([RAMP], [[1]], augment=ZoomAugmentation(**augment))), 0, 60)
        ]

    assert 15 < sum(image[0, 0, 0] > image[0, -1, 0] for image in images()) < 45
    for change in ({"color_jitter": 0.3}, {"hue": 0.3}):
        assert len({image.tobytes() for image in images(flip=False, **change)}) > 40
        assert len({image.tobytes() for image in images(flip=False, color_chance=0.0, **change)}) == 1


def test_deep_images_are_scaled_and_cut_to_their_bands():
    deep = np.full((16, 16, 5), [0, 200, 400, 600, 1000], np.uint16)
    own = files([deep], [[1]], value_range=(0.0, 1000.0), bands=(4, 1, 3))
    assert own.for_evaluation(0)[0, 0].tolist() == [255, 51, 153]


def test_a_target_is_any_images_attributes_and_the_mix_is_uniform():
    samples = draws(RandomEdits(greys([[1, 0], [0, 1], [0, 1], [0, 1]])), 0, 400)
    assert {tuple(sample["attributes"]) for sample in samples} == {(1, 0)}
    assert np.mean([sample["target"] for sample in samples], axis=0) == pytest.approx([0.25, 0.75], abs=0.06)
    assert np.quantile([sample["mix"] for sample in samples], [0.1, 0.9]) == pytest.approx([0.1, 0.9], abs=0.05)


def test_pairs_take_the_first_domain_in_turn_and_the_second_at_random():
    pairs = ImagePairs(greys([[0, 1], [1, 0], [0, 1], [1, 0], [0, 1]]))
    assert [draws(pairs, index, 1)[0]["image_a"][0, 0, 0] for index in range(len(pairs))] == [1, 3, 1]
    samples = draws(pairs, 0, 30)
    assert {sample["image_b"][0, 0, 0] for sample in samples} == {0, 2, 4}
    assert len({sample["pool_draws"].tobytes() for sample in samples}) == 30


def edits(description, vectors, edited):
    own = greys(vectors)
    dataset = HeldOutEdits(own, description, edited)
    return [dataset.load(index, None) for index in range(len(vectors))]


def test_evaluation_changes_the_attributes_in_turn_and_swaps_within_a_group():
    description = Attributes(classes=("hat", "red", "blue"), exclusive=((1, 2),))
    samples = edits(description, [[0, 1, 0], [0, 1, 0], [1, 1, 0], [1, 0, 0]], [0, 1, 2])
    assert [sample["target"].tolist() for sample in samples] == [[1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 0, 0]]
    assert [sample["edit"] for sample in samples] == [0, 2, 2, 0]


@given(st.integers(2, 5), st.lists(st.integers(0, 4), min_size=1, max_size=6))
def test_evaluation_takes_every_image_to_exactly_one_other_domain(count, domains):
    description = Attributes(classes=tuple("abcde"[:count]), are_domains=True)
    for sample in edits(description, np.eye(count)[np.array(domains) % count], range(count)):
        assert sample["target"].tolist() == np.eye(count)[sample["edit"]].tolist()
        assert sample["target"] @ sample["attributes"] == 0
