"""Objects for timing a detector."""

from dataclasses import replace

import numpy as np

from readers.detection.sampling import Objects

_NUM_DISTINCT = 8  # about as many as in an image of COCO
_SHARES_OF_SIDE = (0.05, 0.8)


def random_objects(like: Objects, rng: np.random.Generator) -> Objects:
    """A few ellipses of all sizes, repeated until there are as many as in `like`.

    Every true box is also a region, so the repeats fill the mask head, which untrained proposals would leave idle.
    """
    extent = np.array(like.file_size[::-1])
    sides = extent * np.geomspace(*_SHARES_OF_SIDE, _NUM_DISTINCT)[:, None]
    sides = np.minimum(sides * rng.uniform(0.7, 1.2, (_NUM_DISTINCT, 2)) + 1, extent)
    corners = rng.random((_NUM_DISTINCT, 2)) * (extent - sides)
    boxes, chosen = np.concatenate([corners, corners + sides], axis=1), np.arange(len(like.boxes)) % _NUM_DISTINCT
    runs = list(map(_ellipse, boxes))
    return replace(like, boxes=boxes[chosen], labels=like.labels[chosen], runs=[runs[index] for index in chosen])


def _ellipse(box: np.ndarray) -> np.ndarray:
    left, top, right, bottom = box
    columns = np.arange(int(left), max(int(right), int(left) + 1))
    across = (2 * (columns + 0.5) - left - right) / (right - left)
    reach, middle = (bottom - top) / 2 * np.sqrt((1 - across**2).clip(0)), (top + bottom) / 2
    return np.stack([columns, middle - reach, middle + reach], axis=1).astype(np.int32)
