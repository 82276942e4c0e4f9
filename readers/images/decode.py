"""Image files to 8-bit RGB arrays, by content and never by name. Training and prediction share this."""

import base64
import hashlib
import io
import json
import re
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image

from readers.errors import DataError, Unusable
from readers.files import hash_file
from readers.images.deep import deep_pixels, is_deep, to_rgb8
from readers.ledger import EMBEDDED_IMAGE
from readers.side_files import UNPACKING_ERRORS, open_unpacked
from readers.text.decoding import impostor

MAX_PIXELS = 200_000_000
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm", ".jp2"),
)
BACKGROUND = (255, 255, 255)  # shows through transparent pixels

# Only formats that are pure data: Pillow would hand PostScript to an interpreter.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OTHER_FORMATS = {
    "HEIC": rb".{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1)",
    "AVIF": rb".{4}ftypavi[fs]",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "DICOM": rb".{128}DICM",
}
_ORIENTATION = 0x0112
_IMAGE_DATA = re.compile(rb'"imageData"\s*:\s*("[^"]*")')
# Held while Pillow's limit or the warning filters are changed: two threads would restore each other's values.
_PROCESS_SETTINGS = threading.RLock()
# libjpeg's warnings that mean it made pixels up. Its others (stray bytes, odd markers) are harmless.
_JPEG_DAMAGE = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, ArithmeticError, struct.error)


class BadImage(Unusable):
    """A file that gives no trustworthy pixels."""


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray  # [height, width, 3] uint8, as stored
    orientation: int = 1  # EXIF's, 1 to 8
    repairs: tuple[str, ...] = ()
    is_flawless_jpeg: bool = False  # in RGB or grey, and libjpeg had no complaint

    @property
    def upright(self) -> np.ndarray:
        return orient(self.pixels, self.orientation)


def orient(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn stored pixels as an EXIF orientation asks."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


@contextmanager
def _own_pixel_limit() -> Iterator[None]:
    """Pillow's limit is lower than ours and can only be set for the whole process."""
    with _PROCESS_SETTINGS:
        saved = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = saved


def _embedded(path: str) -> bytes:
    """The image in a LabelMe file. Base64 is ASCII, so the encoding of the text around it does not matter."""
    try:
        with open_unpacked(Path(path.removesuffix(EMBEDDED_IMAGE))) as file:
            match = _IMAGE_DATA.search(file.read().replace(b"\0", b""))
        return base64.b64decode(json.loads(match[1]).rpartition(",")[2]) if match else b""
    except (ValueError, *UNPACKING_ERRORS) as error:
        raise BadImage(path, "undecodable image", str(error)) from error


def _open(path: str) -> io.BufferedReader:
    if path.endswith(EMBEDDED_IMAGE):
        return io.BufferedReader(io.BytesIO(_embedded(path)))
    return Path(path).open("rb")


@contextmanager
def opened(path: str, max_pixels: int) -> Iterator[tuple[Image.Image | None, io.BufferedReader]]:
    """The undecoded image (None for a TIFF that Pillow cannot describe) and its file.

    The size is checked first, and any decoder's failure inside the block becomes a `BadImage`.
    """
    try:
        file = _open(path)
    except FileNotFoundError:
        raise BadImage(path, "missing file", remedy="restore it or correct the path") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be opened ({error.strerror}); check it and its permissions.") from error
    with file, _own_pixel_limit():
        head = file.read(512)
        if not head:
            raise BadImage(path, "empty file")
        try:
            try:
                image = Image.open(file, formats=_FORMATS)
            except Image.UnidentifiedImageError:
                if not head.startswith(_TIFF_MARKS):
                    raise _unidentified(path, head) from None
                image = None
            if image is not None:
                check_size(path, image.width, image.height, max_pixels)
            yield image, file
        except DataError:
            raise
        except _DECODER_ERRORS as error:
            cut = any(word in str(error).lower() for word in ("truncated", "premature end"))
            raise BadImage(path, "truncated image" if cut else "undecodable image", str(error)) from error


def _unidentified(path: str, head: bytes) -> BadImage:
    """A photo in a format that is not read is a lost sample, unlike a stray file."""
    if name := next((name for name, mark in _OTHER_FORMATS.items() if re.match(mark, head, re.DOTALL)), None):
        return BadImage(path, "unsupported image format", f"{name}; save it as JPEG or PNG", "replace it")
    cause = "undecodable image" if has_image_suffix(path) else "not an image"
    what = impostor(head)
    return BadImage(path, cause, f"it is {what}" if what not in (None, "an image") else "")


def check_size(path: str, width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise BadImage(
            path, "more pixels than data.max_pixels", f"{width}x{height}", "shrink it or raise data.max_pixels"
        )


@dataclass(frozen=True)
class ImageDecoder:
    max_pixels: int = MAX_PIXELS
    value_range: tuple[float, float] | None = None
    bands: tuple[int, ...] | None = None

    def read(self, path: str) -> np.ndarray:
        """The upright image, [height, width, 3] uint8."""
        return self.decode(path).upright

    def decode(self, path: str) -> Decoded:
        with (
            _PROCESS_SETTINGS,
            warnings.catch_warnings(record=True) as complaints,
            opened(path, self.max_pixels) as (image, file),
        ):
            warnings.simplefilter("always")
            if image is None or is_deep(image):
                array, turn = deep_pixels(file, image, lambda w, h: check_size(path, w, h, self.max_pixels))
                return Decoded(to_rgb8(array, path, self.value_range, self.bands), turn)
            flawless = _flawless_jpeg(image, file)
            pixels, repairs = flatten(image) if flawless is None else (flawless, ())
            if image.mode == "CMYK":
                repairs = ("CMYK converted to RGB", *repairs)
            orientation = _orientation(image)
            if orientation is None or any("exif" in str(c.message).lower() for c in complaints):
                repairs = (*repairs, "unreadable EXIF ignored")
        return Decoded(pixels, orientation or 1, repairs, flawless is not None)

    def from_array(self, array: np.ndarray, name: str) -> np.ndarray:
        """[height, width] or [height, width, bands] of any depth to 8-bit RGB, under the same rules as a file."""
        is_rgb8 = array.dtype == np.uint8 and array.shape[2:] == (3,)
        return to_rgb8(array, name, self.value_range, None if is_rgb8 else self.bands)


def _orientation(image: Image.Image) -> int | None:
    """None if it cannot be read. Pillow has already turned a loaded TIFF and dropped its tag."""
    try:
        exif = image.getexif()
        if raw := image.info.get("exif"):  # for a JPEG, `getexif` hides a failure to parse this
            Image.Exif().load(raw)
        value = exif.get(_ORIENTATION, 1)
    except _DECODER_ERRORS:
        return None
    return max(value, 1) if isinstance(value, int) and 0 <= value <= 8 else None


def _flawless_jpeg(image: Image.Image, file: io.BufferedReader) -> np.ndarray | None:
    """None for what is left to Pillow. Both it and OpenCV fill a damaged JPEG with grey and say nothing."""
    if image.format not in ("JPEG", "MPO"):
        return None
    file.seek(0)
    try:
        pixels = simplejpeg.decode_jpeg(file.read(), "CMYK" if image.mode == "CMYK" else "RGB", strict=True)
    except ValueError as error:
        if any(sign in str(error).lower() for sign in _JPEG_DAMAGE):
            raise
        return None
    return None if image.mode == "CMYK" else pixels


def flatten(image: Image.Image) -> tuple[np.ndarray, tuple[str, ...]]:
    """An 8-bit image of any mode as RGB, and the repair if it had real transparency."""
    repairs: tuple[str, ...] = ()
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        if np.asarray(rgba.getchannel("A")).min() < 255:
            rgba = Image.alpha_composite(Image.new("RGBA", rgba.size, BACKGROUND), rgba)
            repairs = ("transparency laid over white",)
        image = rgba
    return np.asarray(image.convert("RGB")), repairs


def file_digest(path: str) -> str:
    if path.endswith(EMBEDDED_IMAGE):
        return hashlib.blake2b(_embedded(path), digest_size=8).hexdigest()
    return hash_file(Path(path), hashlib.blake2b(digest_size=8))
