"""Text on pictures, in a font that has the letters."""

import functools
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_MIN_WIDTH, _MAX_SIDE = 320, 1024
_FONT_SIZE, _MARGIN = 16, 6


@functools.lru_cache(maxsize=256)
def _font_file(letters: frozenset[str]) -> str | None:
    """The first installed font that has all these letters, trying Matplotlib's own first."""
    from matplotlib import font_manager, ft2font

    installed = sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path))
    for path in (str(font_manager.findfont("DejaVu Sans")), *installed):
        try:
            face = ft2font.FT2Font(path)
        except (OSError, RuntimeError):
            continue  # one of the system's fonts is damaged or bitmap-only; another will do
        if face.scalable and all(face.get_char_index(ord(letter)) for letter in letters):
            return path
    return None


def legible(text: str, size: int = _FONT_SIZE) -> tuple[str, ImageFont.FreeTypeFont]:
    """The text and a font for it. With no such font installed, escapes stand in for the missing letters."""
    path = _font_file(frozenset(letter for letter in text if not letter.isascii()))
    if path is None:
        text, path = text.encode("ascii", "backslashreplace").decode(), _font_file(frozenset())
    return text, ImageFont.truetype(str(path), size)


def with_bars(
    pixels: np.ndarray, rows: list[tuple[str, float]], swatches: Sequence[tuple[int, int, int]] = ()
) -> Image.Image:
    """The image at a readable size, above one labelled bar for each (text, share), with its colour if given."""
    image = Image.fromarray(pixels)
    scale = min(max(1.0, _MIN_WIDTH / image.width), _MAX_SIDE / max(image.size))
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    row_height, width = _FONT_SIZE + 2 * _MARGIN, max(image.width, _MIN_WIDTH)
    canvas = Image.new("RGB", (width, image.height + row_height * len(rows)), "white")
    canvas.paste(image, ((width - image.width) // 2, 0))
    pen = ImageDraw.Draw(canvas)
    for position, (text, share) in enumerate(rows):
        top = image.height + position * row_height
        left = row_height if swatches else 0
        pen.rectangle((left, top + 1, left + share * (width - left), top + row_height - 1), fill=(173, 214, 255))
        if swatches:
            pen.rectangle((0, top + 1, left - 2, top + row_height - 1), fill=swatches[position])
        text, font = legible(f"{share:.1%}  {' '.join(text.split())}")
        pen.text((left + _MARGIN, top + row_height / 2), text, fill="black", font=font, anchor="lm")
    return canvas
