"""Choosing the anchors and the regions that an image's loss is taken over."""

from dataclasses import dataclass

import numpy as np

from readers.detection import boxes as geometry
from readers.detection.align import align_runs

CROWD_SHARE = 0.5  # a box that lies this far inside a crowd's is no negative
_OBJECTS_AT_ONCE = 256


@dataclass(frozen=True)
class Objects:
    """The objects of one augmented training image. Boxes are in the network's pixels."""

    boxes: np.ndarray  # [G, 4]
    labels: np.ndarray  # [G]
    crowds: np.ndarray  # [K, 4]
    runs: list[np.ndarray]  # each mask's column runs, at the file's resolution; empty for boxes only
    file_size: tuple[int, int]  # (height, width)
    scale: tuple[float, float] = (1.0, 1.0)  # the network's pixels for one of the file's, across and down
    seed: int = 0  # of the choice of regions, which must not depend on the micro-batches

    @property
    def size(self) -> tuple[int, int]:
        """The height and width in the network's pixels."""
        return round(self.file_size[0] * self.scale[1]), round(self.file_size[1] * self.scale[0])

    def mask_targets(self, regions: np.ndarray, matches: np.ndarray, size: int) -> np.ndarray:
        """The share of each bin of each region that its object covers, [regions, size, size]."""
        return align_runs([self.runs[i] for i in matches], regions / np.tile(self.scale, 2), size, *self.file_size)


def choose(candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return candidates if len(candidates) <= count else rng.choice(candidates, count, replace=False)


def balanced(
    is_positive: np.ndarray, is_negative: np.ndarray, count: int, positive_share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of positives up to their share of `count`, and of negatives for the rest."""
    positives = choose(np.flatnonzero(is_positive), max(1, int(count * positive_share)), rng)
    return positives, choose(np.flatnonzero(is_negative), count - len(positives), rng)


def _match(regions: np.ndarray, objects: Objects, positive_iou: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every region: whether it is positive, whether negative, and its object."""
    best = np.zeros(len(regions))
    matches = np.zeros(len(regions), np.int64)
    for first in range(0, len(objects.boxes), _OBJECTS_AT_ONCE):
        overlaps = geometry.iou(regions[:, None], objects.boxes[first : first + _OBJECTS_AT_ONCE])
        highest = overlaps.max(axis=1)
        matches = np.where(highest > best, first + overlaps.argmax(axis=1), matches)
        best = np.maximum(best, highest)
    is_negative = best < positive_iou
    for crowd in objects.crowds:
        is_negative &= geometry.intersection(regions, crowd) < CROWD_SHARE * geometry.areas(regions)
    return best >= positive_iou, is_negative, matches


def sample_regions(
    proposals: np.ndarray, objects: Objects, count: int, positive_share: float, positive_iou: float
) -> tuple[np.ndarray, np.ndarray]:
    """Regions [R, 4] from among the proposals and the true boxes, positives first, and each positive's object."""
    regions = np.concatenate([proposals, objects.boxes])
    is_positive, is_negative, matches = _match(regions, objects, positive_iou)
    rng = np.random.default_rng(objects.seed)
    positives, negatives = balanced(is_positive, is_negative, count, positive_share, rng)
    return regions[np.concatenate([positives, negatives])], matches[positives]


def label_regions(regions: np.ndarray, objects: Objects, positive_iou: float) -> tuple[np.ndarray, np.ndarray]:
    """The same for a cascade's later stage, which adds no true box and keeps every region that is not in a crowd."""
    is_positive, is_negative, matches = _match(regions, objects, positive_iou)
    return np.concatenate([regions[is_positive], regions[is_negative]]), matches[is_positive]
