"""The numbers that a mask's file stores, whether they stand for classes or for objects."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from readers.errors import DataError
from readers.images.decode import check_size, opened
from readers.images.deep import deep_pixels, is_deep

_STRETCHED = {"L;2": 85, "L;4": 17}  # Pillow stretches 2-bit and 4-bit grey to 0..255


class StoredMask(NamedTuple):
    array: np.ndarray  # [height, width] or [height, width, bands] whole numbers; a palette gives its indices
    is_lossy: bool
    palette: Sequence[int]


def stored_mask(path: str, max_pixels: int) -> StoredMask:
    with opened(path, max_pixels) as (image, file):
        is_lossy = image is not None and image.format in ("JPEG", "MPO")
        array = _stored(path, image, file, max_pixels)
        palette = (image.getpalette() if image is not None and image.mode == "P" else None) or ()
    if array.dtype.kind == "f":
        if not (np.abs(array) < 2**31).all() or (array != np.rint(array)).any():
            raise DataError(f"{path}: the mask holds fractions or non-finite values; save whole class numbers.")
        array = array.astype(np.int32)
    return StoredMask(array, is_lossy, palette)


def _stored(path: str, image: Image.Image | None, file: io.BufferedReader, max_pixels: int) -> np.ndarray:
    if image is None or (is_deep(image) and not image.mode.startswith(("I", "F"))):
        return deep_pixels(file, image, lambda width, height: check_size(path, width, height, max_pixels))[0]
    stretch = _STRETCHED.get(str(image.tile[0][3]), 1) if image.format == "PNG" else 1  # type: ignore[attr-defined]
    array = np.asarray(image)
    if array.dtype == bool:
        return array.astype(np.uint8)
    return array // stretch if stretch > 1 else array.astype(array.dtype.newbyteorder("="), copy=False)


def pack_colors(array: np.ndarray) -> np.ndarray:
    """[..., 3] of 8 bits -> one number for each colour"""
    return array[..., 0].astype(np.int32) << 16 | array[..., 1].astype(np.int32) << 8 | array[..., 2]
