"""A user's text in a page or a picture: visible, short enough, and in a font that has its letters."""

import functools
import importlib.util
import re
from pathlib import Path
from typing import Any

from PIL import ImageDraw, ImageFont

from zoo.exhibits import INK, LABEL_SIZE

FONT_SIZE = 16
# Control codes, those that reverse the direction of what follows, and the undecodable bytes of a file's name.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(visible(text).split())


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


@functools.lru_cache(maxsize=256)
def _font_file(letters: frozenset[str]) -> str | None:
    """The first installed font that has all these letters, trying Matplotlib's own first."""
    if not letters and (package := importlib.util.find_spec("matplotlib")) and package.origin:
        bundled = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
        if bundled.is_file():
            return str(bundled)  # without the time that importing Matplotlib takes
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


def legible(text: str, size: int = FONT_SIZE) -> tuple[str, ImageFont.FreeTypeFont]:
    """The text as one line, and a font for it. With no such font installed, escapes stand in for its letters."""
    text = one_line(text)
    path = _font_file(frozenset(letter for letter in text if not letter.isascii()))
    if path is None:
        text = text.encode("ascii", "backslashreplace").decode()
        path = _font_file(frozenset())
    return text, ImageFont.truetype(str(path), size)


def write(pen: ImageDraw.ImageDraw, x: float, y: float, text: str, anchor: str = "lm") -> float:
    """A label on a pale ground, which keeps it readable over a photo. Returns its width."""
    text, font = legible(text, LABEL_SIZE)
    pen.rectangle(pen.textbbox((x, y), text, font, anchor), fill=(255, 255, 255, 200))
    pen.text((x, y), text, INK, font, anchor)
    return font.getlength(text)


def text_style(text: str) -> tuple[str, dict[str, Any]]:
    """A user's text as one short line, and the arguments with which Matplotlib draws it as it is."""
    text, font = legible(text[:60])
    return text, {"font": Path(str(font.path)), "parse_math": False, "fontsize": 10}
