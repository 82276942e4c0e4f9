"""The checked annotations of one image, and detections in the same terms."""

from dataclasses import dataclass

import numpy as np

from readers.detection.masks import Mask

Id = int | str
ANY_CLASS = -1  # the label of a crowd that stands for every class
UNKNOWN_SIZE = (1, 1)  # of an unreadable image whose size is not stated


def id_order(value: Id) -> tuple[bool, Id]:
    return isinstance(value, str), value


@dataclass(frozen=True)
class Truth:
    image_id: Id
    size: tuple[int, int]  # (height, width)
    boxes: np.ndarray  # [G, 4], as annotated, so perhaps partly outside the image
    labels: np.ndarray  # [G], the class from 0
    is_crowd: np.ndarray  # [G]
    areas: np.ndarray  # [G]
    masks: tuple[Mask, ...]  # empty for boxes only


@dataclass(frozen=True)
class Detections:
    size: tuple[int, int]  # (height, width) of the file, whose pixels the boxes are in
    boxes: np.ndarray  # [D, 4]
    labels: np.ndarray  # [D]
    scores: np.ndarray  # [D]
    masks: tuple[bytes, ...]  # compressed run lengths; empty for boxes only

    @classmethod
    def none(cls, size: tuple[int, int]) -> "Detections":
        return cls(size, np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0), ())
