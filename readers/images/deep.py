"""16-bit, floating-point and many-band images, which are usable only with a declared range and bands."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

from readers.errors import DataError

_BITS_PER_SAMPLE = 258
_SAMPLES_PER_PIXEL = 277
_EXTRA_SAMPLES = 338


def is_deep(image: Image.Image) -> bool:
    """Whether 8-bit RGB would lose something. Pillow drops a fourth band or the low byte without a word."""
    if image.mode.startswith(("I", "F")):
        return True
    if image.format == "TIFF":
        tags = image.tag_v2  # type: ignore[attr-defined]
        unnamed_band = 0 in tags.get(_EXTRA_SAMPLES, ()) or tags.get(_SAMPLES_PER_PIXEL, 1) > len(image.getbands())
        has_pages = image.is_animated  # type: ignore[attr-defined]
        return unnamed_band or has_pages or max(tags.get(_BITS_PER_SAMPLE, (1,))) > 8
    arguments = image.tile[0][3] if image.tile else None  # type: ignore[attr-defined]
    if image.format == "PPM" and isinstance(arguments, tuple):
        return isinstance(arguments[-1], int) and arguments[-1] > 255
    return image.format == "PNG" and ";16" in str(arguments)


def deep_pixels(
    file: io.BufferedReader, image: Image.Image | None, check_size: Callable[[int, int], None]
) -> tuple[np.ndarray, int]:
    """The stored values, [height, width] or [height, width, bands], and their EXIF orientation."""
    file.seek(0)
    if image is None or image.format == "TIFF":
        import tifffile

        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            series = tiff.series[0]  # pages of one size are bands; a thumbnail page is another series
            check_size(page.imagewidth, page.imagelength * max(1, series.size // page.size // 3))
            if page.compression in tifffile.TIFF.DECOMPRESSORS:
                array = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
                return array.reshape(*array.shape[:2], -1), int(page.tags.valueof("Orientation", 1))
            if page.samplesperpixel not in (1, 3) or series.size > page.size:
                raise ValueError(f"{page.compression.name} with many bands needs `pip install imagecodecs`")
        file.seek(0)
    array = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if array is None:
        raise ValueError("the pixel data is incomplete or damaged")  # the word "truncated" would change the cause
    if array.ndim == 3:
        array = array[..., [2, 1, 0, 3][: array.shape[2]]]
    return array, 1


def to_rgb8(
    array: np.ndarray, name: str, value_range: tuple[float, float] | None, bands: tuple[int, ...] | None
) -> np.ndarray:
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "uif":
        raise DataError(
            f"{name}: expected numbers of shape [height, width] or [height, width, bands], "
            f"found {array.dtype} {list(array.shape)}."
        )
    array = np.atleast_3d(array)
    num_bands = array.shape[2]
    if bands is not None and num_bands > 1:
        if max(bands) >= num_bands:
            raise DataError(f"{name}: has bands 0 to {num_bands - 1}, but data.bands is {list(bands)}; correct it.")
        array = array[..., list(bands)]
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise DataError(f"{name}: holds NaN or infinite pixels; fill them or remove the file.")
    low = array.min()
    high = array.max()
    needed = []
    if array.shape[2] not in (1, 3):
        needed.append("data.bands to the one or three bands to use, such as [0,1,2]")
    if array.dtype != np.uint8 and (value_range is None or low < value_range[0] or high > value_range[1]):
        needed.append("data.value_range to a [black,white] pair that covers every image")
    if needed:
        raise DataError(
            f"{name}: a {num_bands}-band {array.dtype} image with values from {low:g} to {high:g} cannot be converted "
            f"to 8-bit RGB automatically; set {' and '.join(needed)}."
        )
    if array.dtype != np.uint8:
        assert value_range is not None
        black, white = value_range
        array = np.rint((array.astype(np.float32) - black) * (255 / (white - black))).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:2], 3)))
