"""Whether a file's boxes are what COCO says they are: left, top, width and height in pixels."""

import numpy as np

from readers.detection import boxes as geometry
from readers.detection import masks
from readers.detection.coco import Listing, Record
from readers.detection.parsing import parse_box, parse_mask
from readers.errors import DataError
from readers.json_file import shown

Sized = tuple[Record, tuple[int, int]]  # an annotation, and its image's (height, width)

_NUM_JUDGED, _LEAST_EVIDENCE = 1000, 3
_LOOKS = {"xyxy": "corner pairs", "cxcywh": "centres and sizes"}


def judge_boxes(listing: Listing, annotations: list[Sized], detected: list[str]) -> str:
    """`xywh`, or `masks` if the boxes fit their masks in no format. Another format is refused, never assumed."""
    judged = annotations[:: max(1, len(annotations) // _NUM_JUDGED)]
    judged = [
        (record, size) for record, size in judged if np.nan_to_num(parse_box(record.get("bbox"), "xyxy", 1, 1)).any()
    ]
    if not judged:
        return "xywh"
    sizes = np.array([size[::-1] * 2 for _, size in judged])
    read = {name: np.array([parse_box(r.get("bbox"), name, 1, 1) for r, _ in judged]) for name in ("xywh", *_LOOKS)}
    raw = read["xyxy"]

    def refuse(look: str, evidence: str, name: str) -> DataError:
        record, (height, width) = judged[0]
        return DataError(
            f"{listing.source}: the boxes look like {look}, not COCO's left, top, width and height in pixels: "
            f"{evidence}, such as {shown(record['bbox'])} in a {width}x{height} image; set data.box_format={name}, "
            "or xywh to read them as they are."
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
        raise refuse("fractions of the image", "nearly all values are within 0 to 1", f"{best}_fraction{others}")
    num_fitting = {name: int((fit > 0.8).sum()) for name, fit in fits.items()}
    if best != "xywh" and 2 * num_fitting[best] > count and num_fitting[best] > num_fitting["xywh"]:
        evidence = f"read so, {num_fitting[best]} of {count} fit their masks, against {num_fitting['xywh']}"
        raise refuse(_LOOKS[best], evidence, best)
    is_box = (geometry.sides(read["xywh"][has_mask]) > 0).all(axis=1)
    if (num_apart := int((is_box & (fits["xywh"] < 0.5)).sum())) >= _LEAST_EVIDENCE and 2 * num_apart > count:
        detected.append(
            f"In {listing.source.name}, {num_apart} of {count} boxes contradict their masks, so all boxes and areas "
            "are taken from the masks (data.box_format)."
        )
        return "masks"
    num_outside = int((read["xywh"] > sizes + 1).any(axis=1).sum())
    are_corners = ((geometry.sides(raw) > 0).all(axis=1) & (raw <= sizes + 1).all(axis=1)).mean() >= 0.95
    if not count and are_corners and num_outside >= max(_LEAST_EVIDENCE, 0.1 * len(raw)):
        raise refuse(_LOOKS["xyxy"], f"{num_outside} of {len(raw)} leave their image unless read so", "xyxy")
    return "xywh"


def _mask_extent(record: Record, size: tuple[int, int], in_fractions: bool) -> np.ndarray:
    mask = parse_mask(record.get("segmentation"), *size, lambda cause, is_repair: None, in_fractions)
    return np.full(4, np.nan) if isinstance(mask, str) else geometry.clip(masks.extent(mask, *size), *size)
