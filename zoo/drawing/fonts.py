"""A font that has the letters of a text, for every family's pictures."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

from PIL import ImageFont

FONT_SIZE = 16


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
    """The text and a font for it. With no such font installed, escapes stand in for the missing letters."""
    path = _font_file(frozenset(letter for letter in text if not letter.isascii()))
    if path is None:
        text, path = text.encode("ascii", "backslashreplace").decode(), _font_file(frozenset())
    return text, ImageFont.truetype(str(path), size)


def text_style(text: str) -> tuple[str, dict[str, Any]]:
    """A user's text as one short line, and the arguments with which Matplotlib draws it as it is."""
    text, font = legible(" ".join(text.split())[:60])
    return text, {"font": Path(str(font.path)), "parse_math": False, "fontsize": 10}
