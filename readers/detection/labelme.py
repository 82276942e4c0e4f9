"""A folder of LabelMe files, one for each image, as the listing that a COCO file would give."""

import base64
import io
import math
import posixpath
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from readers.account import count_unused_fields
from readers.detection import masks
from readers.detection.classes import number_classes
from readers.detection.coco import ListedImage, ObjectListing, Record, class_name, records, stated_size
from readers.detection.flags import Flags
from readers.detection.settings import DetectionDataConfig
from readers.errors import DataError
from readers.files import PathResolver, walk
from readers.findings import Findings
from readers.images.decode import has_image_suffix
from readers.ledger import EMBEDDED_IMAGE
from readers.reading import Reading
from readers.side_files import suffix_of
from readers.text.json_files import load_json, shown

_IGNORE = "__ignore__"
_BACKGROUND = "_background_"
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_FILE_FIELDS = frozenset({"shapes", "imagePath", "imageHeight", "imageWidth", "lineColor", "fillColor"})
_SHAPE_FIELDS = frozenset({"label", "points", "group_id", "shape_type", "mask", "line_color", "fill_color"})
_CIRCLE = np.exp(2j * math.pi * np.arange(64) / 64)


def read_labelme(folder: Path, root: Path, reading: Reading[DetectionDataConfig]) -> ObjectListing:
    """An image's id is its file's path without the suffix. `root` may hold a class list for all splits."""
    files = list(walk(folder))
    findings = Findings()
    resolver = PathResolver(folder)
    pictures = {posixpath.splitext(name)[0]: name for name in files if has_image_suffix(name)}
    flags = Flags(folder, _SHAPE_FIELDS, reading)
    images = []
    for name in filter(is_json, files):
        document = load_json(folder / name, reading)
        stem = posixpath.splitext(name)[0]
        if not isinstance(document, dict) or not {"shapes", "imagePath"} & document.keys():
            findings.skip("not a LabelMe file", name, sample=False)
            continue
        stated = str(document.get("imagePath") or stem).replace("\\", "/")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(name), stated))
        if stem in pictures and posixpath.splitext(resolver.resolve(path) or "")[0] != stem:
            example = f"{name} (its imagePath {stated} is ignored, and {pictures[stem]} is used)"
            findings.repair("imagePath passed over for the image named like the file", example)
            path = pictures[stem]
        image = ListedImage(stem, path, stated_size(document.get("imageHeight"), document.get("imageWidth")))
        if document.get("imageData") and reading.config.rules >= 3:  # runs before that skipped such an image
            image.embedded = folder / f"{name}{EMBEDDED_IMAGE}"
        shapes = records(document, "shapes", folder / name)
        image.annotations = _annotations(shapes, folder / name, image, flags, findings)
        count_unused_fields([document], _FILE_FIELDS, folder, reading)
        images.append(image)
    flags.finish()
    named = {resolver.resolve(image.name) for image in images}
    for name in files:
        if has_image_suffix(name) and name not in named:
            findings.skip("image without a LabelMe file", name, sample=False)
    categories = number_classes(images, (folder, root), reading, (_IGNORE, _BACKGROUND))
    return ObjectListing(folder, images, categories, findings, "labelme")


def is_json(name: str) -> bool:
    return suffix_of(name) == ".json"


def _annotations(
    shapes: list[Record], path: Path, image: ListedImage, flags: Flags, findings: Findings
) -> list[Record]:
    """Shapes with the same label and group id are parts of one object."""
    found: dict[tuple[str, str], Record] = {}
    for position, shape in enumerate(shapes):
        label = shape.get("label")
        kind = shape.get("shape_type") or "polygon"
        if type(label) not in (str, int) or not (label := class_name(str(label))):
            raise DataError(f"{path}: shapes[{position}] has the label {shown(shape.get('label'))}; give it a name.")
        if kind in _WITHOUT_AREA or label == _BACKGROUND:
            cause = "background shape" if label == _BACKGROUND else "point or line, which has no area"
            findings.skip(cause, f"{path.name}, shapes[{position}]", sample=False)
            continue
        group = f"shape {position}" if shape.get("group_id") is None else shown(shape["group_id"])
        is_crowd = flags.read(shape)[0] or label == _IGNORE
        fresh = {"id": f"shapes[{position}]", "iscrowd": is_crowd, "segmentation": [], "is_box": True}
        record = found.setdefault((label, group), {**fresh, "category_id": None if label == _IGNORE else label})
        record["is_box"] &= kind == "rectangle"
        record["segmentation"].append(_part(shape, kind, image.stated_size))
    return list(found.values())


def _part(shape: Record, kind: Any, size: tuple[int, int] | None) -> Any:
    """A polygon or run lengths as COCO has them. A shape that is damaged gives an empty polygon, which is counted."""
    try:
        points = np.array(shape.get("points"), np.float64)
        if points.ndim != 2 or points.shape[1] != 2 or not (np.abs(points) < 1e9).all():
            return []
        if kind == "rectangle":
            points = masks.outline(np.concatenate([points.min(axis=0), points.max(axis=0)]))[0]
        elif kind == "circle":
            centre, rim = points
            points = centre + math.dist(centre, rim) * np.stack([_CIRCLE.real, _CIRCLE.imag], axis=1)
        elif kind == "mask":
            return _bitmap(shape["mask"], points.min(axis=0), *size) if size else []
    except (TypeError, ValueError, OverflowError, KeyError, OSError, SyntaxError, Image.DecompressionBombError):
        return []
    return points.ravel().tolist()


def _bitmap(encoded: str, corner: np.ndarray, height: int, width: int) -> Any:
    left, top = (int(value) for value in corner)
    with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as picture:
        if picture.height > height + 1 or picture.width > width + 1:
            return []
        bitmap = np.asarray(picture.convert("L"))[max(-top, 0) : max(height - top, 0)] > 0
    window = (max(top, 0), max(left, 0), bitmap[:, max(-left, 0) : max(width - left, 0)])
    return {"size": [height, width], "counts": masks.from_windows([window], height, width).decode()}
