"""Decoding one window of a JPEG, to exactly libjpeg's pixels. The decoders on PyPI cannot leave out the rest.

This module reads the header, and `jpeg_window.cc` the scan. They take the common kinds of JPEG, on Linux with AVX2.
"""

import ctypes
import functools
import logging
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from readers.compiling import JPEG_WINDOW, BuildError
from readers.native import library_path

_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_HUFFMAN_TABLES = 0xC4
_SCAN = 0xDA
_QUANTISERS = 0xDB
_RESTART_INTERVAL = 0xDD
_ADOBE = 0xEE
_AC = 0x10  # added to a Huffman table's number
_LUMA_BLOCKS = {b"\x11\x11\x11": (1, 1), b"\x21\x11\x11": (1, 2), b"\x22\x11\x11": (2, 2)}  # 4:4:4, 4:2:2 and 4:2:0
_BLOCK_SIDE = 8
_MIN_WIDTH = 5
_REQUEST = struct.Struct("20q")
_SPARE_BYTES = 32  # after the pixels, which are written eight at a time
_log = logging.getLogger(__name__)


@functools.cache
def library() -> ctypes.CDLL | None:
    """None if it does not run here, or is neither installed nor can be compiled. Decoding is then slower."""
    if not JPEG_WINDOW.runs_here():
        return None
    try:
        loaded = ctypes.CDLL(str(library_path(JPEG_WINDOW)))
    except (OSError, BuildError) as error:
        _log.warning("JPEGs are read more slowly: %s.", error)
        return None
    address = ctypes.c_void_p
    number = ctypes.c_int64
    loaded.table_bytes.restype = loaded.scratch_bytes.restype = number
    loaded.make_table.restype = loaded.decode_window.restype = ctypes.c_bool
    loaded.make_table.argtypes = [address, number, ctypes.c_bool, address]
    loaded.scratch_bytes.argtypes = [number, address]
    loaded.decode_window.argtypes = [address, number, address, address, address]
    return loaded


@dataclass(frozen=True)
class _Header:
    height: int
    width: int
    luma_blocks: tuple[int, int]  # down and across an MCU
    restart_interval: int
    components: list[tuple[bytes, bytes, bytes]]  # the DC table, the AC table and the quantisers
    size: int  # in bytes; the scan follows


def _segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Each one's marker, and where its content starts and ends."""
    position = 2
    while position + 4 <= len(content) and content[position] == 0xFF:
        end = position + 2 + (content[position + 2] << 8 | content[position + 3])
        if not position + 4 <= end < len(content):
            return
        yield content[position + 1], position + 4, end
        position = end


def _read_header(content: bytes) -> _Header | None:
    """None unless it is grey or YCbCr in one sequential scan, with tables of its own and quantisers of 8 bits."""
    huffman: dict[int, bytes] = {}
    quantisers: dict[int, bytes] = {}
    frame = scan = b""
    restart_interval = end = 0
    for marker, start, end in _segments(content):
        if marker in _SEQUENTIAL_FRAMES:
            frame = content[start:end]
        elif marker == _HUFFMAN_TABLES:
            while start < end:
                stop = start + 17 + sum(content[start + 1 : start + 17])
                huffman[content[start]] = content[start + 1 : stop]
                start = stop
        elif marker == _QUANTISERS:
            if (end - start) % 65 or max(content[start:end:65], default=0) > 3:
                return None
            quantisers.update((content[at], content[at + 1 : at + 65]) for at in range(start, end, 65))
        elif marker == _RESTART_INTERVAL:
            restart_interval = int.from_bytes(content[start : start + 2], "big")
        elif marker == _ADOBE and content[start + 11 : start + 12] != b"\1":  # its code for YCbCr
            return None
        elif marker == _SCAN:
            scan = content[start:end]
            break
    names = frame[6::3]
    luma_blocks = (1, 1) if len(names) == 1 else _LUMA_BLOCKS.get(frame[7::3])
    if luma_blocks is None or len(frame) != 6 + 3 * len(names) or frame[0] != 8 or names == b"RGB":
        return None
    if len(scan) != 4 + 2 * len(names) or scan[1:-3:2] != names:
        return None
    components = [
        (huffman.get(numbers >> 4, b""), huffman.get(_AC + numbers % 16, b""), quantisers.get(number, b""))
        for numbers, number in zip(scan[2:-3:2], frame[8::3], strict=True)
    ]
    height, width = struct.unpack_from(">HH", frame, 1)
    is_complete = all(map(all, components))
    return _Header(height, width, luma_blocks, restart_interval, components, end) if is_complete else None


@functools.lru_cache(maxsize=32)  # most files have the standard's four tables
def _table(native: ctypes.CDLL, definition: bytes, is_ac: bool) -> "ctypes.Array[ctypes.c_char] | None":
    table = ctypes.create_string_buffer(native.table_bytes())
    return table if native.make_table(definition, len(definition), is_ac, table) else None


def decode_window(content: bytes, rows: slice, columns: slice, factor: int = 1) -> np.ndarray | None:
    """A window of the image as stored and reduced by 1, 2, 4 or 8, in RGB. None for what is left to libjpeg.

    It does not look for damage.
    """
    if (native := library()) is None or (header := _read_header(content)) is None:
        return None
    height = -(-header.height // factor)
    width = -(-header.width // factor)
    if width < _MIN_WIDTH or (factor == _BLOCK_SIDE and header.luma_blocks == (1, 2)):
        return None  # in these, libjpeg repeats chroma instead of interpolating it
    is_inside = 0 <= rows.start < rows.stop <= height and 0 <= columns.start < columns.stop <= width
    if not is_inside or factor not in (1, 2, 4, 8):
        raise ValueError(f"{rows}, {columns} is not a window of {header.height}x{header.width} reduced by {factor}")
    parts = [  # which also keeps them alive
        part
        for dc, ac, quantisers in header.components
        for part in (_table(native, dc, False), _table(native, ac, True), ctypes.create_string_buffer(quantisers))
    ]
    addresses = [ctypes.addressof(part) for part in parts if part is not None]
    if len(addresses) < len(parts):
        return None
    request = _REQUEST.pack(
        *(height, width, rows.start, rows.stop, columns.start, columns.stop, _BLOCK_SIDE // factor),
        *(*header.luma_blocks, header.restart_interval, len(header.components)),
        *(*addresses, *[0] * (9 - len(addresses))),
    )
    scan = np.frombuffer(content, np.uint8, offset=header.size)
    scratch = np.empty(native.scratch_bytes(len(scan), request), np.uint8)
    shape = (rows.stop - rows.start, columns.stop - columns.start, 3)
    pixels = np.empty(shape[0] * shape[1] * 3 + _SPARE_BYTES, np.uint8)
    if not native.decode_window(scan.ctypes.data, len(scan), request, scratch.ctypes.data, pixels.ctypes.data):
        return None
    return pixels[:-_SPARE_BYTES].reshape(shape)
