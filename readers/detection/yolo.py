"""YOLO label files, one for each image, as the listing that a COCO file would give."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from readers.account import NOT_USED
from readers.detection.coco import ListedImage, ObjectListing, Record
from readers.detection.pairing import evenly_spaced, identify, is_blank
from readers.detection.settings import DetectionDataConfig
from readers.detection.truth import Id
from readers.detection.yolo_yaml import MAX_CLASSES
from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.text.class_lists import ClassList
from readers.text.lines import load_lines
from readers.text.rows import number, numbers, split_rows

_EXPECTED = "a class number, and a box's centre and size or a polygon's points"
_NUM_JUDGED = 2000  # lines
_LEAST_EVIDENCE = 3


class _Line(NamedTuple):
    path: Path
    number: int
    label: int
    values: list[float]

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.number}"


def read_yolo(
    source: Path,
    pairs: Sequence[tuple[str, Path | None]],
    classes: ClassList | None,
    has_keypoints: bool,
    reading: Reading[DetectionDataConfig],
) -> ObjectListing:
    """`pairs` are each image's name and its label file, if it has one."""
    config = reading.config
    findings = Findings()
    by_image = [[] if path is None else _lines(path, reading) for _, path in pairs]
    lines = [line for own in by_image for line in own]
    judged = evenly_spaced(lines, _NUM_JUDGED)
    kind = "box" if has_keypoints and config.yolo_lines == "auto" else config.yolo_lines
    if kind == "auto":
        _reject_other_columns(judged)
    box_format = config.box_format
    if box_format == "auto":
        _reject_other_boxes(judged, kind)
        box_format = "cxcywh_fraction"
    images = []
    for (name, path), own in zip(pairs, by_image, strict=True):
        images.append(ListedImage("", name, None, [_record(line, kind) for line in own]))
        if path is None:
            findings.warn("image without a label file, taken as background", name)
    identify(images)
    num_longer = sum(len(line.values) > len(_used(line, kind)) for line in lines)
    reading.count_field(source, "keypoints" if has_keypoints else "further numbers", NOT_USED, num_longer)
    if lines and kind != "box" and all(len(line.values) == 8 for line in lines):
        reading.note("Every polygon has four corners, like an oriented box. The axis-aligned box around each is used.")
    return ObjectListing(source, images, _categories(lines, classes), findings, "yolo", box_format, states_sizes=False)


def _lines(path: Path, reading: Reading[DetectionDataConfig]) -> list[_Line]:
    if is_blank(path):
        reading.use([path])
        return []
    lines = []
    rows = split_rows(load_lines(path, reading))
    has_header = len(rows) > 1 and all(number(field) is None for field in rows[0].fields)
    for row in rows[1:] if has_header else rows:
        label, *values = numbers(path, row, row.fields, _EXPECTED)
        if len(values) < 4 or not (label.is_integer() and 0 <= label < MAX_CLASSES):
            raise DataError(
                f"{path}, line {row.line}: expected {_EXPECTED}, found {' '.join(row.fields)[:80]!r}; "
                "correct or remove the line."
            )
        lines.append(_Line(path, row.line, int(label), values))
    return lines


def _used(line: _Line, kind: str) -> list[float]:
    """The numbers of its box or its polygon."""
    if kind == "auto":
        return line.values
    return line.values[: 4 if kind == "box" else len(line.values) // 2 * 2]


def _record(line: _Line, kind: str) -> Record:
    values = _used(line, kind)
    shape = {"bbox": values} if len(values) == 4 else {"segmentation": [values]}
    return {"id": f"line {line.number}", "category_id": line.label, "iscrowd": False, **shape}


def _categories(lines: Sequence[_Line], classes: ClassList | None) -> dict[Id, str]:
    highest = max(lines, key=lambda line: line.label, default=None)
    if classes is None:
        return {label: str(label) for label in range(highest.label + 1 if highest else 0)}
    categories: dict[Id, str] = dict(enumerate(classes.names, classes.first_index))
    if wrong := next((line for line in lines if line.label not in categories), None):
        is_from_1 = wrong.label == len(categories) and all(0 < line.label <= wrong.label for line in lines)
        remedy = (
            "if the labels count from 1, add a placeholder as the first class name"
            if is_from_1
            else "correct the label or the class list"
        )
        raise DataError(
            f"{wrong.place}: has the class {wrong.label}, but {classes.source} names only {min(categories)} to "
            f"{max(categories)}; {remedy}."
        )
    return categories


def _reject_other_columns(lines: Sequence[_Line]) -> None:
    """Lines that would pass for polygons, but are none."""
    longer = [line for line in lines if len(line.values) > 4]
    if 2 * len(longer) < len(lines) or not longer:
        return
    place = longer[0].place
    if 2 * sum(len(line.values) == 5 for line in longer) > len(longer):
        raise DataError(
            f"{place}: has a sixth number, such as a confidence, a track's id or an angle; set data.yolo_lines=box "
            "to read the box before it."
        )
    if _are_keypoints(longer):
        raise DataError(
            f"{place}: looks like a box and its keypoints, not like a polygon; set data.yolo_lines=box to read only "
            "the boxes, or data.yolo_lines=polygon if the lines are polygons."
        )
    if 2 * sum(len(line.values) % 2 for line in longer) > len(longer):
        raise DataError(
            f"{place}: has an odd count of coordinates; set data.yolo_lines=polygon if a confidence follows each "
            "polygon, or box if the first four are a box."
        )


def _are_keypoints(lines: Sequence[_Line]) -> bool:
    """Lines of one length, whose further numbers have visibility flags, or are points inside the box."""
    if len({len(line.values) for line in lines}) > 1:
        return False
    values = np.array([line.values for line in lines])
    rest = values[:, 4:]
    if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all() and rest[:, 2::3].any():
        return True
    if rest.shape[1] % 2 or len(lines) < _LEAST_EVIDENCE:
        return False
    points = values.reshape(len(lines), -1, 2)
    is_inside = ((np.abs(points - points[:, :1]) <= points[:, 1:2] / 2 + 0.01) | (points <= 0)).all(axis=2)
    # A small polygon lies inside the box that its first two points would give too, but then so does its second point.
    return bool(is_inside[:, 2:].all(axis=1).mean() >= 0.9 and is_inside[:, 1].mean() <= 0.7)


def _reject_other_boxes(lines: Sequence[_Line], kind: str) -> None:
    """Boxes that look like another format than YOLO's are an error until data.box_format is set."""
    in_pixels = [line for line in lines if max(_used(line, kind)) > 1.5]
    if 2 * len(in_pixels) > len(lines):
        raise DataError(
            f"{in_pixels[0].place}: has {max(in_pixels[0].values):g}, but YOLO's numbers are fractions of the image; "
            "if they are pixels, set data.box_format=cxcywh, or xyxy for corner pairs, or xywh for a corner and a size."
        )
    boxes = [line for line in lines if len(_used(line, kind)) == 4]
    values = np.array([line.values[:4] for line in boxes]).reshape(-1, 4)
    first, second = values[:, :2], values[:, 2:]
    num_outside = int((np.abs(first - 0.5) + second / 2 > 0.51).any(axis=1).sum())
    fitting = {"xyxy": (first < second) & (second <= 1.01), "xywh": first + second <= 1.01}
    for name, fits in fitting.items():
        if num_outside >= max(_LEAST_EVIDENCE, 0.1 * len(boxes)) and fits.all():
            raise DataError(
                f"{boxes[0].path.parent}: read as YOLO's centres and sizes, {num_outside} of {len(boxes)} boxes "
                f"extend outside their image, but none does as {name}; set data.box_format={name}_fraction, or "
                "cxcywh_fraction to read them as they are."
            )
