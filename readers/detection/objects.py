"""Checking, repairing or skipping each object of an image."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from readers.detection import masks
from readers.detection.coco import ListedImage, Listing, Record
from readers.detection.masks import Mask
from readers.detection.parsing import is_visible, number, parse_box, parse_mask
from readers.detection.truth import ANY_CLASS, UNKNOWN_SIZE, Id, Truth

_ROUNDING = 0.5  # pixels by which a box may pass the image's edge unremarked


class _Object(NamedTuple):
    box: np.ndarray
    label: int
    is_crowd: bool
    area: float
    mask: Mask | None

    def key(self) -> bytes:
        parts = self.mask if isinstance(self.mask, tuple) else ()
        shape = self.mask if isinstance(self.mask, bytes) else b"|".join(part.tobytes() for part in parts)
        return f"{self.label} {self.is_crowd} ".encode() + self.box.tobytes() + shape


class Checked(NamedTuple):
    truth: Truth  # what is fit to learn from
    digest: str  # of that
    scored: Truth  # with the skipped objects too, since COCO's evaluator counts every annotation
    skipped: list[str]  # where those are


@dataclass
class ObjectChecker:
    listing: Listing
    labels: dict[Id, int]
    box_format: str
    needs_masks: bool
    invalid: Counter[str] = field(default_factory=Counter)  # objects skipped, by cause

    def check(self, image: ListedImage, size: tuple[int, int]) -> Checked:
        kept: dict[bytes, _Object] = {}
        skipped: dict[str, _Object] = {}
        for record in image.annotations:
            place = f"{image.name}, {record['id']}"
            if isinstance(found := self._object(record, size, place), str):
                self.invalid[found] += 1
                self.listing.findings.skip(found, place, sample=False)
                skipped[place] = self._as_written(record, size)
            elif kept.setdefault(found.key(), found) is not found:
                self.listing.findings.skip("duplicate object", place, sample=False)
                skipped[place] = found
        truth = self._truth(image, size, list(kept.values()))
        digest = hashlib.blake2b(b"".join(kept), digest_size=8).hexdigest()
        if not skipped or self.listing.is_labelme:  # which has no evaluator to agree with
            return Checked(truth, digest, truth, [])
        return Checked(truth, digest, self._truth(image, size, [*kept.values(), *skipped.values()]), list(skipped))

    def unread(self, image: ListedImage, max_pixels: int) -> Truth:
        """The truth of an image whose file cannot be used."""
        size = image.stated_size if image.stated_size and math.prod(image.stated_size) <= max_pixels else UNKNOWN_SIZE
        return self._truth(image, size, [self._as_written(record, size) for record in image.annotations])

    def _truth(self, image: ListedImage, size: tuple[int, int], objects: list[_Object]) -> Truth:
        return Truth(
            image.id,
            size,
            np.array([one.box for one in objects], np.float64).reshape(-1, 4),
            np.array([one.label for one in objects], np.int64),
            np.array([one.is_crowd for one in objects], bool),
            np.array([one.area for one in objects], np.float64),
            tuple(one.mask for one in objects if one.mask is not None and self.needs_masks),
        )

    def _as_written(self, record: Record, size: tuple[int, int]) -> _Object:
        """Unrepaired. A box or a mask that cannot be read is empty, so that nothing matches it."""
        box = np.nan_to_num(parse_box(record.get("bbox"), self.box_format, *size))
        mask = parse_mask(record.get("segmentation"), *size, lambda *_: None, self.box_format.endswith("fraction"))
        if not math.isfinite(area := number(record.get("area"))):
            area = float((box[2:] - box[:2]).clip(0).prod())
        label = self.labels.get(record["category_id"], ANY_CLASS)
        return _Object(
            box, label, record["iscrowd"], area, masks.from_windows([], *size) if isinstance(mask, str) else mask
        )

    def _object(self, record: Record, size: tuple[int, int], place: str) -> _Object | str:
        findings, is_crowd = self.listing.findings, record["iscrowd"]
        in_fractions = self.box_format.endswith("fraction")

        def note(cause: str, is_repair: bool = True) -> None:
            if is_repair and not self.listing.is_labelme:  # which has no boxes or areas to get wrong
                findings.repair(cause, place)
            elif not is_repair and self.needs_masks:
                findings.skip(cause, place, sample=False)

        box, area = parse_box(record.get("bbox"), self.box_format, *size), number(record.get("area"))
        parsed = parse_mask(record.get("segmentation"), *size, note, in_fractions)
        mask = None if isinstance(parsed, str) else parsed
        if mask is not None:
            extent = masks.extent(mask, *size)
            if not is_visible(box, *size):
                note("box absent or unusable, taken from the mask")
                box = extent
            elif self.box_format == "masks" or _misses(box, extent, *size):
                note("box replaced by that of its mask")
                box, area = extent, masks.area(mask, *size)
        elif self.listing.is_labelme or (self.needs_masks and not is_crowd):
            return str(parsed)
        if not is_visible(box, *size):
            return _box_fault(box)
        left, top, right, bottom = box.tolist()
        if min(left, top, size[1] - right, size[0] - bottom) < -_ROUNDING:
            findings.repair("box partly outside the image, clipped for training", place)
        if not (1 if in_fractions else 0) < area < math.inf:
            note("area absent or zero, computed")
            area = (right - left) * (bottom - top) if mask is None else masks.area(mask, *size)
        if mask is None and self.needs_masks:
            note("crowd without a usable mask, given its box")
            mask = masks.outline(box.clip(0, size[::-1] * 2))
        return _Object(box, self.labels.get(record["category_id"], ANY_CLASS), is_crowd, area, mask)


def _misses(box: np.ndarray, extent: np.ndarray, height: int, width: int) -> bool:
    """Whether most of a mask lies outside its box. A box may well be larger than what is visible of its object."""
    own, theirs, share = box.tolist(), extent.tolist(), 1.0
    for axis, limit in enumerate((width, height)):
        low, high = max(theirs[axis], 0), min(theirs[axis + 2], limit)
        share *= max(min(own[axis + 2] + 1, high) - max(own[axis] - 1, low), 0) / max(high - low, 1e-9)
    return share < 0.5


def _box_fault(box: np.ndarray) -> str:
    if not np.isfinite(box).all():
        return "box absent or not four finite numbers"
    return "box wholly outside the image" if (box[2:] > box[:2]).all() else "box of zero or negative size"
