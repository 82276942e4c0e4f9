"""Masks that are never a bitmap of the whole image: polygons, COCO's compressed run lengths, and column runs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

Polygons = tuple[np.ndarray, ...]  # each x, y, x, y, ...
Mask = Polygons | bytes  # bytes are compressed run lengths

_MAX_DIGITS = 7  # of five bits, in one compressed count


def to_rle(mask: Mask, height: int, width: int) -> dict[str, Any]:
    """As pycocotools takes it."""
    if isinstance(mask, bytes):
        return {"size": [height, width], "counts": mask}
    return dict(coco_mask.merge(coco_mask.frPyObjects([part.tolist() for part in mask], height, width)))


def compress(counts: np.ndarray, height: int, width: int) -> bytes:
    """Counts run down the columns, and alternate between background and object."""
    return bytes(coco_mask.frPyObjects({"size": [height, width], "counts": counts.tolist()}, height, width)["counts"])


def decompress(text: bytes) -> np.ndarray:
    """Raises ValueError for a damaged text, which pycocotools would read past the end of."""
    counts, _ = _stored_counts([text])
    for first in (1, 2):  # from the fourth on, a count is stored as its difference from the last but one
        counts[first::2] = counts[first::2].cumsum()
    return counts


def are_sound(texts: Sequence[bytes], height: int, width: int) -> bool:
    """Whether all are run lengths of an image of this size. For many, it is far faster than `decompress` on each."""
    try:
        counts, sizes = _stored_counts(texts)
    except ValueError:
        return False
    firsts = sizes.cumsum() - sizes
    positions = np.arange(len(counts)) - np.repeat(firsts, sizes)
    for first in (1, 2):
        rows = np.flatnonzero((positions > 0) & (positions & 1 == first & 1))
        sums = counts[rows].cumsum()
        starts = np.flatnonzero(positions[rows] == first)
        counts[rows] = sums - np.repeat((sums - counts[rows])[starts], np.diff(starts, append=len(rows)))
    return bool((counts >= 0).all() and (np.add.reduceat(counts, firsts) == height * width).all())


def _stored_counts(texts: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers that the texts spell, one text after the other, and how many each has."""
    codes = np.frombuffer(b"".join(texts), np.uint8).astype(np.int64) - ord("0")
    lasts = np.cumsum(list(map(len, texts))) - 1
    if not len(codes) or not all(texts) or codes.min() < 0 or codes.max() > 63 or (codes[lasts] & 32).any():
        raise ValueError("not a run-length string")
    ends = np.flatnonzero(codes & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    if lengths.max() > _MAX_DIGITS:
        raise ValueError("not a run-length string")
    starts = ends - lengths + 1
    counts = np.add.reduceat((codes & 31) << 5 * (np.arange(len(codes)) - np.repeat(starts, lengths)), starts)
    counts -= (codes[ends] >> 4 & 1) << 5 * lengths
    return counts, np.diff(ends.searchsorted(lasts), prepend=-1)


def column_runs(mask: Mask, height: int, width: int) -> np.ndarray:
    """[runs, 3]: the column, the first row and the end row of each vertical run, from left to right."""
    edges = decompress(to_rle(mask, height, width)["counts"]).cumsum()
    ends = edges[1::2]
    starts = edges[0::2][: len(ends)]
    starts, ends = starts[ends > starts], ends[ends > starts]
    spans = (ends - 1) // height - starts // height + 1
    columns = np.arange(spans.sum()) + np.repeat(starts // height - (spans.cumsum() - spans), spans)
    rows = [(np.repeat(edge, spans) - columns * height).clip(0, height) for edge in (starts, ends)]
    return np.stack([columns, *rows], axis=1).astype(np.int32)


def to_bitmaps(masks: Sequence[Mask], height: int, width: int) -> np.ndarray:
    """[masks, height, width]. Only the objects' pixels are written, so the system allocates no pages for the rest."""
    bitmaps = np.zeros((len(masks), height, width), bool)
    for bitmap, mask in zip(bitmaps, masks, strict=True):
        for column, top, bottom in column_runs(mask, height, width).tolist():
            bitmap[top:bottom, column] = True
    return bitmaps


def extent(mask: Mask, height: int, width: int) -> np.ndarray:
    """The tightest box. A polygon's is not clipped to the image."""
    if isinstance(mask, bytes):
        left, top, across, down = coco_mask.toBbox(to_rle(mask, height, width))
        return np.array([left, top, left + across, top + down])
    points = np.concatenate(mask).reshape(-1, 2)
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def area(mask: Mask, height: int, width: int) -> float:
    return float(coco_mask.area(to_rle(mask, height, width)))


def from_windows(windows: Iterable[tuple[int, int, np.ndarray]], height: int, width: int) -> bytes:
    """From (top, left, bitmap) of windows that lie inside the image, side by side from left to right."""
    found = [np.zeros(0, np.int64)]
    for top, left, bitmap in windows:
        columns, rows = np.nonzero(np.diff(bitmap.T, axis=1, prepend=False, append=False))
        found.append((columns + left) * height + rows + top)
    edges, repeats = np.unique(np.concatenate(found), return_counts=True)
    edges = edges[(repeats == 1) & (edges < height * width)]  # a run may go on in the next column
    return compress(np.diff(edges, prepend=0, append=height * width), height, width)


def outline(box: np.ndarray) -> Polygons:
    return (box[[0, 1, 2, 1, 2, 3, 0, 3]].astype(np.float64),)
