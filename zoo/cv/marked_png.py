"""Saving a predicted image under its input's name, without overwriting a file that `predict` did not write."""

from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from readers.errors import DataError


def save_marked(image: Image.Image, stem: Path, mark: str, what: str) -> Path:
    """`mark` goes into the PNG's metadata. An existing file without it may be an input or a label, so it is kept."""
    path = Path(f"{stem}.png")
    if path.exists() and mark.encode() not in path.read_bytes():
        raise DataError(f"{path}: {what} would replace it; choose another --out.")
    text = PngInfo()
    text.add_text("Software", mark)
    image.save(path, pnginfo=text)
    return path
