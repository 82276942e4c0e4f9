"""A predicted mask as a file to use, and as a picture to look at."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from readers.images.transforms import blend, resize
from readers.segmentation.augment import resize_mask
from readers.segmentation.colors import Color
from zoo.drawing.images import with_bars

_MAX_SIDE, _MAX_LEGEND_ROWS = 1024, 12


def mask_image(labels: np.ndarray, colors: Sequence[Color]) -> Image.Image:
    """Its values are the class numbers: a palette image, or 16-bit grey beyond 256 classes."""
    image = Image.fromarray(labels)
    if labels.dtype == np.uint8:
        image.putpalette(np.array(colors, np.uint8).tobytes().ljust(3 * 256, b"\0"))
    return image


def overlay(pixels: np.ndarray, labels: np.ndarray, colors: dict[str, Color], shares: dict[str, float]) -> Image.Image:
    """The image tinted by class, above a legend of the first few `shares`. `colors` is in class order."""
    scale = min(1.0, _MAX_SIDE / max(labels.shape))
    height, width = (max(1, round(side * scale)) for side in labels.shape)
    tint = np.array(list(colors.values()), np.uint8)[resize_mask(labels, height, width)]
    rows = list(shares.items())[:_MAX_LEGEND_ROWS]
    return with_bars(blend(resize(pixels, height, width), tint, 0.45), rows, [colors[name] for name, _ in rows])
