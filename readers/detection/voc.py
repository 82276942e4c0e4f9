"""Pascal VOC XML files, one for each image, as the listing that a COCO file would give."""

import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from readers.detection.classes import number_classes
from readers.detection.coco import ListedImage, ObjectListing, Record, class_name, stated_size
from readers.detection.flags import Flags
from readers.detection.pairing import DataFiles, ImageFinder, evenly_spaced, identify, one_image, sample_key, stem_of
from readers.detection.settings import DetectionDataConfig
from readers.errors import DataError, some
from readers.findings import Findings
from readers.reading import Reading
from readers.side_files import peek
from readers.text.decoding import open_text
from readers.text.rows import number

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_OBJECT_FIELDS = frozenset({"name", "bndbox", "pose"})
_BACKGROUND = ("background", "_background_", "__background__")
_NEAR_CORNER = re.compile(rb"<[xy]min>\s*([0-9.]+)\s*<")
_NUM_JUDGED = 1000  # files


class VocEntry(NamedTuple):
    xml: str | None  # None for an image of a test set whose annotations are withheld
    image: str | None = None  # if a list names it


@dataclass(frozen=True)
class VocReader:
    files: DataFiles
    xml_files: Sequence[str]  # of all splits, so that their corners are read alike

    @cached_property
    def finder(self) -> ImageFinder:
        return ImageFinder(self.files.images)

    def read(
        self, source: Path, entries: Sequence[VocEntry], findings: Findings, reading: Reading[DetectionDataConfig]
    ) -> ObjectListing:
        config = reading.config
        flags = Flags(source, _OBJECT_FIELDS, reading, crowd_field="difficult")
        decoding = replace(reading, notes=[])
        images = []
        for entry in entries:
            document = Element("annotation") if entry.xml is None else _parse(self.files.root / entry.xml, decoding)
            if document.tag != "annotation":
                findings.skip("not a Pascal VOC file", str(entry.xml), sample=False)
                continue
            size = stated_size(_number(document, "size/height"), _number(document, "size/width"))
            image = ListedImage("", entry.image or self._image_of(str(entry.xml), document, findings), size)
            for position, element in enumerate(document.findall("object"), 1):
                image.annotations.append(_record(element, position, self.files.root / str(entry.xml), flags))
            images.append(image)
        flags.finish()
        if decoding.notes:  # a guessed encoding, of which one file's example is enough
            reading.note(decoding.notes[0])
        self._require_images(source, images)
        identify(images)
        folders = (self.files.folder_of(entry.xml for entry in entries if entry.xml), self.files.root)
        categories = number_classes(images, folders, reading, _BACKGROUND)
        listing = ObjectListing(source, images, categories, findings, "voc", config.box_format)
        if config.box_format == "auto":
            _reject_fractions(listing)
            _to_edges(listing, self._origin(reading))
            listing.box_format = "xyxy"
        _apply_size_rule(listing, config)
        return listing

    def _image_of(self, xml: str, document: Element, findings: Findings) -> str:
        """The image that is named like the XML file comes first, since `<filename>` is stale after a renaming."""
        stated = posixpath.basename((document.findtext("filename") or "").strip().replace("\\", "/"))
        found = self.finder.candidates(sample_key(xml))
        if found and stated and stem_of(xml) not in (stated, stem_of(stated)):
            example = f"{xml} (its <filename> {stated} is ignored)"
            findings.repair("<filename> passed over for the image named like the XML file", example)
        if not found and stated:
            found = self.finder.candidates(sample_key(posixpath.join(posixpath.dirname(xml), stated)))
        if not found:
            return f"{posixpath.splitext(xml)[0]}.jpg"  # which the scan reports as missing
        return one_image([name for name in found if posixpath.basename(name) == stated] or found, self.files.root / xml)

    def _require_images(self, source: Path, images: Sequence[ListedImage]) -> None:
        names = [image.name for image in images]
        if names and not any((self.files.root / name).is_file() for name in names):
            raise DataError(
                f"{source}: its images, such as {some(map(stem_of, names), 2)}, are not in "
                f"{self.files.image_dir or self.files.root}; set data.image_dir."
            )

    def _origin(self, reading: Reading[DetectionDataConfig]) -> int:
        """Boxes that touch the left or top edge pile up on the first coordinate. Whole pixels have no decimals."""
        if reading.config.voc_origin != "auto":
            return reading.config.voc_origin
        judged = evenly_spaced(self.xml_files, _NUM_JUDGED)
        texts = (text for name in judged for text in _NEAR_CORNER.findall(peek(self.files.root / name)))
        values = [number(text.decode()) for text in texts]
        num_decimal = sum(not value.is_integer() for value in values if value is not None)
        if values.count(0) > values.count(1):
            evidence = f"{values.count(0):,} are 0 and {values.count(1):,} are 1"
        elif 2 * num_decimal > len(values):
            evidence = "most have decimals"
        else:
            reading.note("Box coordinates are read as counted from 1, as in Pascal VOC (data.voc_origin).")
            return 1
        reading.note(
            f"Box coordinates are read as counted from 0, since of the xmin and ymin values {evidence} "
            "(data.voc_origin)."
        )
        return 0


def _parse(path: Path, reading: Reading[DetectionDataConfig]) -> Element:
    try:
        return ElementTree.fromstring(open_text(path, reading).content().lstrip())
    except ParseError as error:
        raise DataError(f"{path}: is not valid XML ({error}); correct it, or save it again.") from None
    except DefusedXmlException:
        raise DataError(f"{path}: declares XML entities, which are unsafe to expand; remove its DOCTYPE.") from None


def _number(element: Element, path: str) -> float:
    value = number((element.findtext(path) or "").strip())
    return math.nan if value is None else value


def _record(element: Element, position: int, path: Path, flags: Flags) -> Record:
    """Only the object's own `<bndbox>` is read: a `<part>`, such as a head, has one too."""
    if not (name := class_name(element.findtext("name") or "")):
        raise DataError(f"{path}: object {position} has no <name>; add the name of its class.")
    if element.find("robndbox") is not None:
        raise DataError(
            f"{path}: object {position} is an oriented box (<robndbox>), which is not supported; give it an "
            "axis-aligned <bndbox> instead, or write its four corners as a YOLO polygon."
        )
    fields: Record = {child.tag: (child.text or "").strip() or len(child) for child in element}
    fields = {tag: value for tag, value in fields.items() if str(value).lower() not in ("unspecified", "no")}
    attributes = element.findall("attributes/attribute")  # CVAT's
    fields["attributes"] = {own.findtext("name"): own.findtext("value") for own in attributes}
    is_crowd, turn = flags.read(fields)
    box = [_number(element, f"bndbox/{corner}") for corner in _CORNERS]
    return {"id": f"object {position}", "category_id": name, "bbox": box, "iscrowd": is_crowd, "turn": turn}


def _reject_fractions(listing: ObjectListing) -> None:
    boxes = [record["bbox"] for image in listing.images for record in image.annotations]
    fractions = [box for box in boxes if all(abs(value) <= 1.5 for value in box) and 0 < box[2] < 1]
    if 2 * len(fractions) > len(boxes):
        raise DataError(
            f"{listing.source}: the corners look like fractions of the image, such as {fractions[0]}, not like "
            "pixels; set data.box_format=xyxy_fraction."
        )


def _to_edges(listing: ObjectListing, origin: int) -> None:
    """Pixel n, counted from 1, lies between the edges n - 1 and n. So only the near corner moves."""
    for image in listing.images:
        for record in image.annotations:
            left, top, right, bottom = record["bbox"]
            if origin and (left, top) == (right, bottom):
                listing.findings.warn("box of one pixel, perhaps a stray click", f"{image.name}, {record['id']}")
            record["bbox"] = [left - origin, top - origin, right, bottom]


def _apply_size_rule(listing: ObjectListing, config: DetectionDataConfig) -> None:
    """Boxes that are to be scaled become fractions of `<size>`."""
    if config.voc_size == "check":
        return
    if config.voc_size == "scale" and not str(listing.box_format).endswith("fraction"):
        _to_fractions(listing)
    for image in listing.images:
        image.stated_size = None
    listing.states_sizes = False


def _to_fractions(listing: ObjectListing) -> None:
    for image in listing.images:
        for record in image.annotations:
            if image.stated_size is None:
                raise DataError(
                    f"{listing.source}: {image.name} has no <size> to scale its boxes from; add it, or set "
                    "data.voc_size=ignore."
                )
            sides = image.stated_size[::-1] * 2
            record["bbox"] = [value / side for value, side in zip(record["bbox"], sides, strict=True)]
    listing.box_format = f"{listing.box_format}_fraction"
