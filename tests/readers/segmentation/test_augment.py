"""Augmentation moves an image and its mask together."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from readers.segmentation import IGNORED, Augmentation, SegmentationDataConfig
from readers.segmentation.augment import augment, random_scale, resize_mask

sides = st.integers(1, 60)


@given(sides, sides, sides, sides, st.floats(0.3, 4), st.none() | st.integers(20, 60), st.integers(0, 99))
def test_every_pixel_keeps_its_label(height, width, crop_height, crop_width, scale, short_side, seed):
    """The image shows each pixel's row and column, and the mask numbers the pixels."""
    rows, columns = np.indices((height, width))
    image = np.stack([4 * rows, 4 * columns, 0 * rows], axis=2).astype(np.uint8)
    config = SegmentationDataConfig(
        image_size=(crop_height, crop_width), short_side=short_side, augment=Augmentation(scale=(scale, scale))
    )
    pixels, mask = augment(image, (rows * width + columns).astype(np.int16), config, np.random.default_rng(seed))
    assert pixels.shape[:2] == mask.shape == (crop_height, crop_width)
    shown = mask != IGNORED
    np.testing.assert_array_equal(shown, pixels[..., 2] == 0)
    assert np.abs(pixels[shown][:, :2] / 4 - np.transpose(np.divmod(mask[shown], width))).max() <= 0.8
    scale *= config.shrinkage(height, width)
    assert shown.any(axis=1).sum() == pytest.approx(min(crop_height, height * scale), abs=max(1, scale / 2))


@given(sides, sides)
def test_masks_are_sampled_at_pixel_centres(old, new):
    mask = np.arange(old)[:, None]
    centres = torch.nn.functional.interpolate(torch.tensor(mask * 1.0)[None, None], (new, 1), mode="bilinear")
    assert np.abs(resize_mask(mask, new, 1) - centres[0, 0].numpy()).max() <= 0.5 + 1e-9


def test_crops_flips_and_colours_all_vary():
    image, mask = np.full((8, 20, 3), 100, np.uint8), np.tile(np.arange(20, dtype=np.int16), (8, 1))
    config = SegmentationDataConfig(image_size=8, augment=Augmentation(scale=(1.0, 1.0), color_jitter=0.4))
    samples = [augment(image, mask, config, np.random.default_rng(seed)) for seed in range(200)]
    assert {int(crop.min()) for _, crop in samples} == set(range(13))
    assert 70 < sum(crop[0, 0] > crop[0, 1] for _, crop in samples) < 130
    assert np.ptp([int(pixels[0, 0, 0]) for pixels, _ in samples]) > 60


def test_the_published_scale_rules():
    rng = np.random.default_rng(0)
    assert {random_scale(Augmentation(scale_step=0.25), rng) for _ in range(200)} == set(np.arange(2, 9) / 4)
    scales = np.array([random_scale(Augmentation(scale=(0.5, 1.0, 4.0)), rng) for _ in range(1000)])
    assert ((scales < 1).mean(), scales.min(), scales.max()) == pytest.approx((0.5, 0.5, 4), abs=0.05)
