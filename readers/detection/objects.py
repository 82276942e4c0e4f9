"""Checking what a file's boxes hold, and repairing or skipping each object of an image."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from readers.detection import boxes as geometry
from readers.detection import masks
from readers.detection.coco import ListedImage, ObjectListing, Record
from readers.detection.masks import Mask
from readers.detection.pairing import evenly_spaced
from readers.detection.parsing import is_visible, number, parse_box, parse_mask
from readers.detection.truth import ANY_CLASS, UNKNOWN_SIZE, Id, Truth
from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.settings import DataConfig
from readers.text.json_files import shown

Sized = tuple[Record, tuple[int, int]]  # an annotation, and its image's (height, width)

_NUM_JUDGED = 1000
_LEAST_EVIDENCE = 3
_LOOKS = {"xyxy": "corner pairs", "cxcywh": "centres and sizes"}


def judge_boxes(listing: ObjectListing, annotations: list[Sized], reading: Reading[DataConfig]) -> str:
    """`xywh`, or `masks` if the boxes fit their masks in no format. Any other format is an error until it is set."""
    judged = evenly_spaced(annotations, _NUM_JUDGED)
    _reject_oriented_boxes(listing, [record for record, _ in judged])
    judged = [(record, size) for record, size in judged if not record.get("turn")]
    judged = [
        (record, size) for record, size in judged if np.nan_to_num(parse_box(record.get("bbox"), "xyxy", 1, 1)).any()
    ]
    if not judged:
        return "xywh"
    sizes = np.array([size[::-1] * 2 for _, size in judged])
    read = {name: np.array([parse_box(r.get("bbox"), name, 1, 1) for r, _ in judged]) for name in ("xywh", *_LOOKS)}
    raw = read["xyxy"]

    def wrong_format(look: str, evidence: str, name: str) -> DataError:
        record, (height, width) = judged[0]
        return DataError(
            f"{listing.source}: the boxes look like {look}, not COCO's [left, top, width, height] in pixels: "
            f"{evidence}. One example is {shown(record['bbox'])} in a {width}x{height} image; set "
            f"data.box_format={name}, or xywh to read them as they are."
        )

    in_fractions = (np.abs(raw) <= 1.5).all(axis=1).mean() >= 0.9 and raw[:, 2:].min() < 1
    scale = sizes if in_fractions else 1
    extents = np.array([_mask_extent(record, size, in_fractions) for record, size in judged])
    has_mask = np.isfinite(extents).all(axis=1)
    count = int(has_mask.sum())
    fits = {
        name: geometry.iou((boxes * scale).clip(0, sizes)[has_mask], extents[has_mask]) for name, boxes in read.items()
    }
    best = max(fits, key=lambda name: fits[name].sum())
    if in_fractions:
        others = "" if count else " (or xyxy_fraction for corner pairs, cxcywh_fraction for YOLO's centres)"
        raise wrong_format("fractions of the image", "nearly all values are within 0 to 1", f"{best}_fraction{others}")
    num_fitting = {name: int((fit > 0.8).sum()) for name, fit in fits.items()}
    if best != "xywh" and 2 * num_fitting[best] > count and num_fitting[best] > num_fitting["xywh"]:
        evidence = (
            f"read that way, {num_fitting[best]} of {count} fit their masks, against {num_fitting['xywh']} as xywh"
        )
        raise wrong_format(_LOOKS[best], evidence, best)
    is_box = (geometry.sides(read["xywh"][has_mask]) > 0).all(axis=1)
    if (num_apart := int((is_box & (fits["xywh"] < 0.5)).sum())) >= _LEAST_EVIDENCE and 2 * num_apart > count:
        reading.note(
            f"In {listing.source.name}, {num_apart} of {count} boxes do not match their masks, so all boxes and areas "
            "are computed from the masks (data.box_format)."
        )
        return "masks"
    num_outside = int((read["xywh"] > sizes + 1).any(axis=1).sum())
    are_corners = ((geometry.sides(raw) > 0).all(axis=1) & (raw <= sizes + 1).all(axis=1)).mean() >= 0.95
    if not count and are_corners and num_outside >= max(_LEAST_EVIDENCE, 0.1 * len(raw)):
        raise wrong_format(
            _LOOKS["xyxy"],
            f"{num_outside} of {len(raw)} extend outside their image unless they are read that way",
            "xyxy",
        )
    return "xywh"


def _reject_oriented_boxes(listing: ObjectListing, records: list[Record]) -> None:
    boxes = [record.get("bbox") for record in records if not record.get("segmentation")]
    if 2 * len(oriented := [box for box in boxes if isinstance(box, list) and len(box) in (5, 8)]) > len(records):
        raise DataError(
            f"{listing.source}: has oriented boxes such as {shown(oriented[0])}, which are not supported; give each "
            "object's corners as its `segmentation`, or an axis-aligned `bbox` with the angle in attributes.rotation."
        )


def _mask_extent(record: Record, size: tuple[int, int], in_fractions: bool) -> np.ndarray:
    mask = parse_mask(record.get("segmentation"), *size, lambda cause, is_repair: None, in_fractions)
    return np.full(4, np.nan) if isinstance(mask, str) else geometry.clip(masks.extent(mask, *size), *size)


_ROUNDING = 0.5  # pixels by which a box may cross the image's edge without a finding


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


class CheckedTruth(NamedTuple):
    truth: Truth  # the objects that are valid for training
    digest: str  # of `truth`
    scored: Truth  # with the skipped objects too, since COCO's evaluator counts every annotation
    skipped: list[str]  # the image and the id of each skipped object


@dataclass
class ObjectChecker:
    listing: ObjectListing
    labels: dict[Id, int]
    box_format: str
    needs_masks: bool
    invalid: Counter[str] = field(default_factory=Counter)  # objects skipped, by cause

    def check(self, image: ListedImage, size: tuple[int, int]) -> CheckedTruth:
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
        if not skipped or not self.listing.scores_skipped_objects:
            return CheckedTruth(truth, digest, truth, [])
        return CheckedTruth(truth, digest, self._truth(image, size, [*kept.values(), *skipped.values()]), list(skipped))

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
        findings = self.listing.findings
        is_crowd = record["iscrowd"]
        in_fractions = self.box_format.endswith("fraction")
        is_coco = self.listing.format == "coco"

        def note(cause: str, is_repair: bool = True) -> None:
            if is_repair and is_coco:  # the other formats state neither areas nor the boxes of masks
                findings.repair(cause, place)
            elif not is_repair and self.needs_masks:
                findings.skip(cause, place, sample=False)

        box = parse_box(record.get("bbox"), self.box_format, *size)
        area = number(record.get("area"))
        if record.get("turn") and (box[2:] > box[:2]).all():
            findings.repair("turned box replaced by the upright one around it", place)
            box = geometry.enclose_turned(box, record["turn"])
        parsed = parse_mask(record.get("segmentation"), *size, note, in_fractions)
        mask = None if isinstance(parsed, str) else parsed
        if mask is not None:
            extent = masks.extent(mask, *size)
            if not is_visible(box, *size):
                note("box absent or unusable, taken from the mask")
                box = extent
            elif record.get("turn"):
                box = extent
            elif self.box_format == "masks" or _misses(box, extent, *size):
                note("box replaced by that of its mask")
                box = extent
                area = masks.area(mask, *size)
        elif not (is_coco or "bbox" in record) or (self.needs_masks and not is_crowd):
            return str(parsed)
        if not is_visible(box, *size):
            return _box_fault(box)
        _note_place(box, size, place, findings)
        if not (1 if in_fractions else 0) < area < math.inf:
            note("area absent or zero, computed")
            area = float(geometry.areas(box)) if mask is None else masks.area(mask, *size)
        if mask is None and self.needs_masks:
            note("crowd without a usable mask, given its box")
            mask = masks.outline(box.clip(0, size[::-1] * 2))
        return _Object(box, self.labels.get(record["category_id"], ANY_CLASS), is_crowd, area, mask)


def _note_place(box: np.ndarray, size: tuple[int, int], place: str, findings: Findings) -> None:
    left, top, right, bottom = box.tolist()
    if min(left, top, size[1] - right, size[0] - bottom) < -_ROUNDING:
        findings.repair("box partly outside the image, clipped for training", place)
    if max(right, bottom) <= 2 and max(right - left, bottom - top) < 1:
        findings.warn("box under a pixel in the corner; if it is in fractions, write it in pixels", place)


def _misses(box: np.ndarray, extent: np.ndarray, height: int, width: int) -> bool:
    """Whether most of a mask lies outside its box. A box may well be larger than what is visible of its object."""
    own = box.tolist()
    theirs = extent.tolist()
    share = 1.0
    for axis, limit in enumerate((width, height)):
        low, high = max(theirs[axis], 0), min(theirs[axis + 2], limit)
        share *= max(min(own[axis + 2] + 1, high) - max(own[axis] - 1, low), 0) / max(high - low, 1e-9)
    return share < 0.5


def _box_fault(box: np.ndarray) -> str:
    if not np.isfinite(box).all():
        return "box absent or not four finite numbers"
    return "box wholly outside the image" if (box[2:] > box[:2]).all() else "box of zero or negative size"
