"""The augmentations that follow the random crop. One that is turned off draws no random number."""

import numpy as np

from readers.classification.settings import Augmentation, ClassificationDataConfig
from readers.images import transforms
from readers.images.randaugment import rand_augment


def augment_crop(image: np.ndarray, config: ClassificationDataConfig, rng: np.random.Generator) -> np.ndarray:
    augment = config.augment
    if augment.pad:
        image = transforms.pad_and_crop(image, augment.pad, rng)
    if augment.flip and rng.random() < 0.5:
        image = transforms.mirror(image)
    if augment.vertical_flip and rng.random() < 0.5:
        image = transforms.flip_vertically(image)
    if augment.rotation:
        image = transforms.rotate(image, rng.uniform(-augment.rotation, augment.rotation))
    if augment.randaugment:
        fill = tuple(config.mean_colour.tolist())
        image = rand_augment(image, augment.randaugment, augment.randaugment_magnitude, fill, rng)
    image = transforms.jitter_colour(image, augment.color_jitter, augment.hue, rng, augment.color_chance)
    if augment.erase and rng.random() < augment.erase:
        image = transforms.erase(image, augment.erase_area, config.mean_colour, rng)
    return image


def draw_mix(augment: Augmentation, rng: np.random.Generator) -> tuple[bool, float]:
    """Whether it is CutMix rather than mixup, and the share of the first image."""
    is_cutmix = rng.random() < 0.5 if augment.cutmix and augment.mixup else augment.cutmix > 0
    alpha = augment.cutmix if is_cutmix else augment.mixup
    return is_cutmix, rng.beta(alpha, alpha)
