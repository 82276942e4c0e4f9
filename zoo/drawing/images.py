"""Photos at a readable size, alone or above bars."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from readers.images.transforms import resize
from zoo.drawing.text import FONT_SIZE, legible
from zoo.exhibits import Color

_MIN_WIDTH = 320
_MAX_SIDE = 1024
_MARGIN = 6


def fitted_size(shape: Sequence[int], least: float, most: float) -> tuple[int, int]:
    """The height and width, in proportion, at which the longer side lies between these lengths."""
    longer = max(shape[:2])
    scale = min(max(longer, least), most) / longer
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def thumbnail(pixels: np.ndarray, side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """The image within `side` pixels, and the height and width to show it at, which may be larger than its own."""
    size = fitted_size(pixels.shape, side, side)
    if max(pixels.shape[:2]) > side:
        pixels = resize(pixels, *size)
    return pixels, size


def with_bars(pixels: np.ndarray, rows: list[tuple[str, float]], swatches: Sequence[Color] = ()) -> Image.Image:
    """The image at a readable size, above one labelled bar for each (text, share), with its colour if given."""
    image = Image.fromarray(pixels)
    scale = min(max(1.0, _MIN_WIDTH / image.width), _MAX_SIDE / max(image.size))
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    row_height = FONT_SIZE + 2 * _MARGIN
    width = max(image.width, _MIN_WIDTH)
    canvas = Image.new("RGB", (width, image.height + row_height * len(rows)), "white")
    canvas.paste(image, ((width - image.width) // 2, 0))
    pen = ImageDraw.Draw(canvas)
    for position, (text, share) in enumerate(rows):
        top = image.height + position * row_height
        left = row_height if swatches else 0
        pen.rectangle((left, top + 1, left + share * (width - left), top + row_height - 1), fill=(173, 214, 255))
        if swatches:
            pen.rectangle((0, top + 1, left - 2, top + row_height - 1), fill=swatches[position])
        text, font = legible(f"{share:.1%}  {text}")
        pen.text((left + _MARGIN, top + row_height / 2), text, fill="black", font=font, anchor="lm")
    return canvas
