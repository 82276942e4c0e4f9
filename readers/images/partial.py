"""Decoding no more of a JPEG than a crop needs.

A partial decode cannot see all damage. So it is only for files whose bytes are those that the scan decoded whole.
"""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import simplejpeg

from readers.images.decode import orient
from readers.images.jpeg_window import decode_window

Window = tuple[slice, slice]  # rows and columns

_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_REDUCTIONS = (8, 4, 2)  # libjpeg's other scales are slower than none
_CHROMA_REACH = 4  # a row's colour is interpolated from the rows around it
_MIN_OWN_BYTES = 8000  # of a smaller file, libjpeg decodes all before `decode_window` has read the header


def _height_position(content: bytes) -> int | None:
    """Where the frame header states the height, and then the width. A thumbnail's header is passed over."""
    position = 2
    while position + 9 < len(content) and content[position] == 0xFF:
        marker = content[position + 1]
        if marker in _FRAME_MARKERS:
            return position + 5
        if not (0xE0 <= marker <= 0xEF or marker in (0xC4, 0xDB, 0xDD, 0xFE)):
            break
        position += 2 + int.from_bytes(content[position + 2 : position + 4], "big")
    return None


def seal(path: str, orientation: int) -> int:
    """The checksum and orientation of a flawless JPEG, as one number; 0 if it cannot be decoded in part."""
    content = Path(path).read_bytes()
    return 0 if _height_position(content) is None else zlib.crc32(content) << 4 | orientation


def read_window(
    path: str, sealed: int, choose: Callable[[int, int], Window], least: tuple[int, int] | None = None
) -> np.ndarray | None:
    """The window that `choose(height, width)` picks of the upright image; None if the file changed since the scan.

    The pixels equal those of a whole decode, unless the window can be halved and still be `least` high and wide:
    then the decoder shrinks it, by leaving out the high frequencies.
    """
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each sample is slow)
            content = file.readall()
    except OSError:
        return None  # the full decode then reports the error
    if zlib.crc32(content) != sealed >> 4 or (position := _height_position(content)) is None:
        return None
    height, width = (int.from_bytes(content[start : start + 2], "big") for start in (position, position + 2))
    orientation = sealed & 15
    rows, columns = choose(width, height) if orientation >= 5 else choose(height, width)
    room = min((rows.stop - rows.start) // least[0], (columns.stop - columns.start) // least[1]) if least else 1
    factor = next((factor for factor in _REDUCTIONS if factor <= room), 1)
    rows, columns = (slice(side.start // factor, -(-side.stop // factor)) for side in (rows, columns))
    rows, columns = _as_stored(rows, columns, orientation, -(-height // factor), -(-width // factor))
    pixels = decode_window(content, rows, columns, factor) if len(content) >= _MIN_OWN_BYTES else None
    if pixels is None:
        height = min(height, (rows.stop + _CHROMA_REACH) * factor)  # told of a lower image, libjpeg stops early
        view = memoryview(content)
        lowered = b"".join((view[:position], height.to_bytes(2, "big"), view[position + 2 :]))
        smallest = {"min_height": -(-height // factor), "min_width": -(-width // factor)} if factor > 1 else {}
        pixels = simplejpeg.decode_jpeg(lowered, "RGB", min_factor=factor, strict=False, **smallest)[rows, columns]
    return pixels if orientation == 1 else orient(pixels, orientation)


def _as_stored(rows: slice, columns: slice, orientation: int, height: int, width: int) -> Window:
    """Where a window of the upright image lies in the stored one, which has this height and width."""
    if orientation >= 5:
        rows, columns = columns, rows
    if orientation in (3, 4, 6, 7):
        rows = slice(height - rows.stop, height - rows.start)
    if orientation in (2, 3, 7, 8):
        columns = slice(width - columns.stop, width - columns.start)
    return rows, columns
