"""RandAugment (Cubuk et al., 2020), with the paper's fourteen operations and torchvision's scale of magnitudes."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

MAX_MAGNITUDE = 30
_MAX_SHEAR = 0.3
_MAX_SHIFT = 150 / 331  # of the side
_MAX_DEGREES = 30
_MAX_ENHANCEMENT = 0.9
_MAX_LOST_BITS = 4

Fill = tuple[int, ...]
# Of an image, a level from -1 to 1, and the colour of what comes into view.
Operation = Callable[[Image.Image, float, Fill], Image.Image]


def _affine(image: Image.Image, fill: Fill, matrix: tuple[float, ...]) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=fill)


def _shift(level: float, side: int) -> int:
    return -int(level * _MAX_SHIFT * side)


OPERATIONS: dict[str, Operation] = {
    "Identity": lambda image, level, fill: image,
    "ShearX": lambda image, level, fill: _affine(image, fill, (1, level * _MAX_SHEAR, 0, 0, 1, 0)),
    "ShearY": lambda image, level, fill: _affine(image, fill, (1, 0, 0, level * _MAX_SHEAR, 1, 0)),
    "TranslateX": lambda image, level, fill: _affine(image, fill, (1, 0, _shift(level, image.width), 0, 1, 0)),
    "TranslateY": lambda image, level, fill: _affine(image, fill, (1, 0, 0, 0, 1, _shift(level, image.height))),
    "Rotate": lambda image, level, fill: image.rotate(level * _MAX_DEGREES, Image.Resampling.BILINEAR, fillcolor=fill),
    "Brightness": lambda image, level, fill: ImageEnhance.Brightness(image).enhance(1 + level * _MAX_ENHANCEMENT),
    "Color": lambda image, level, fill: ImageEnhance.Color(image).enhance(1 + level * _MAX_ENHANCEMENT),
    "Contrast": lambda image, level, fill: ImageEnhance.Contrast(image).enhance(1 + level * _MAX_ENHANCEMENT),
    "Sharpness": lambda image, level, fill: ImageEnhance.Sharpness(image).enhance(1 + level * _MAX_ENHANCEMENT),
    "Posterize": lambda image, level, fill: ImageOps.posterize(image, round(8 - abs(level) * _MAX_LOST_BITS)),
    "Solarize": lambda image, level, fill: ImageOps.solarize(image, int(np.ceil(255 * (1 - abs(level))))),
    "AutoContrast": lambda image, level, fill: ImageOps.autocontrast(image),
    "Equalize": lambda image, level, fill: ImageOps.equalize(image),
}
_CHOICES = list(OPERATIONS.values())


def rand_augment(image: np.ndarray, count: int, magnitude: float, fill: Fill, rng: np.random.Generator) -> np.ndarray:
    """`count` operations, drawn with replacement, each in a random direction."""
    picture = Image.fromarray(image)
    for _ in range(count):
        operation = _CHOICES[rng.integers(len(_CHOICES))]
        sign = -1 if rng.random() < 0.5 else 1
        picture = operation(picture, sign * magnitude / MAX_MAGNITUDE, fill)
    return np.array(picture)
