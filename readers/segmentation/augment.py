"""Random scale, crop, flip and colour, applied alike to an image and its mask."""

import numpy as np

from readers.images.transforms import jitter_colour, mirror, resize
from readers.segmentation.settings import Augmentation, SegmentationDataConfig
from readers.segmentation.values import IGNORED


def resize_mask(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """The value under each new pixel's centre. OpenCV's nearest neighbour is half a pixel off its other resizes."""
    rows = (2 * np.arange(height) + 1) * mask.shape[0] // (2 * height)
    columns = (2 * np.arange(width) + 1) * mask.shape[1] // (2 * width)
    return mask[rows][:, columns]


def random_scale(config: Augmentation, rng: np.random.Generator) -> float:
    start = int(rng.integers(len(config.scale) - 1))
    low, high = config.scale[start : start + 2]
    if not config.scale_step:
        return float(rng.uniform(low, high))
    return low + config.scale_step * int(rng.integers(int((high - low) / config.scale_step + 1e-6) + 1))


def _random_span(length: int, crop: int, scale: float, rng: np.random.Generator) -> tuple[slice, int]:
    """The part of one side that the crop shows, and its length once scaled."""
    taken = max(1, round(crop / scale))
    if taken > length:
        return slice(0, length), min(crop, max(1, round(length * scale)))
    start = int(rng.integers(length - taken + 1))
    return slice(start, start + taken), crop


def augment(
    image: np.ndarray, mask: np.ndarray, config: SegmentationDataConfig, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A crop of `config.size`. Where the scaled image ends, it shows the mean colour and is ignored.

    Cutting before resizing keeps the work in proportion to the crop, however large the image or the scale.
    """
    scale = config.shrinkage(*mask.shape) * random_scale(config.augment, rng)
    rows, height = _random_span(mask.shape[0], config.size[0], scale, rng)
    columns, width = _random_span(mask.shape[1], config.size[1], scale, rng)
    image = resize(image[rows, columns], height, width)
    image_crop = np.empty((*config.size, 3), np.uint8)
    image_crop[...] = np.tile(config.mean_colour, (config.size[1], 1))
    colour = config.augment
    image_crop[:height, :width] = jitter_colour(image, colour.color_jitter, colour.hue, rng, colour.color_chance)
    mask_crop = np.full(config.size, IGNORED, np.int16)
    mask_crop[:height, :width] = resize_mask(mask[rows, columns], height, width)
    if config.augment.flip and rng.random() < 0.5:
        return mirror(image_crop), mirror(mask_crop)
    return image_crop, mask_crop
