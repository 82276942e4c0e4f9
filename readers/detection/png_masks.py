"""PNG masks of objects, as the listing that a COCO file would give."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from readers.detection.classes import declared_classes, number_in_order, used_names
from readers.detection.coco import ListedImage, ObjectListing, Record, class_name
from readers.detection.pairing import evenly_spaced, identify
from readers.detection.png_probe import ObjectKind, ObjectsProbe, color_value, is_color, value_name
from readers.detection.settings import DetectionDataConfig
from readers.errors import DataError, some
from readers.files import first_named, natural_key
from readers.findings import Findings, with_detail
from readers.images.color_tables import (
    CITYSCAPES,
    CITYSCAPES_IDS,
    COLOR_TABLES,
    VOC,
    VOC_IMAGE,
    distinct_colors,
    parse_color_table,
)
from readers.reading import Reading
from readers.text.class_search import CLASS_LISTS, ClassSearch
from readers.text.lines import load_lines

_OBJECT = "object"  # the class, where the data names none
_BACKGROUND = re.compile(r"(?i)_*(?:background|bg|unlabell?ed|void|none|背景)_*")
_BORDERS = frozenset({255, color_value((224, 224, 192))})  # VOC's, as a number and as a colour
_FIRST_THING = 24  # Cityscapes' ids below this are road, sky and the like
_THINGS = {own: name for own, name in zip(CITYSCAPES_IDS, CITYSCAPES.names, strict=True) if own >= _FIRST_THING}
_NUM_JUDGED = 30  # masks


class MaskFile(NamedTuple):
    name: str
    image: str
    own: str | None = None  # if it holds one object: the part of its name that is not the image's
    classes: str | None = None  # the mask of classes that goes with it


@dataclass(frozen=True)
class _Meaning:
    """What the pixel values mean, in the masks of all splits."""

    values: str  # as data.mask_values, or `files` for a file an object, or `pairs` with a mask of classes
    names: dict[int, str]  # of the classes by their values, if the data names them
    borders: frozenset[int]
    is_cityscapes: bool = False


_OBJECTS: dict[str, ObjectKind] = {"files": "whole", "classes": "regions"}
_EXPLANATIONS = {
    "files": "Each mask file is one object.",
    "pairs": "Each mask value is one object. Its class is the most common one under it in SegmentationClass.",
    "objects": "Each mask value is one object, and all objects are of one class (data.mask_values).",
    "classes": "Each mask value is a class, and each connected region is one object (data.mask_values).",
    "thousands": "Mask values are 1000 x class + object number. A value below 1000 is a crowd (data.mask_values).",
}


@dataclass(frozen=True)
class MaskReader:
    root: Path
    masks: Sequence[MaskFile]  # of all splits, so that their values are read alike

    def read(
        self, source: Path, masks: Sequence[MaskFile], findings: Findings, reading: Reading[DetectionDataConfig]
    ) -> ObjectListing:
        meaning = self._meaning(reading)
        reading.note(_EXPLANATIONS[meaning.values])
        images: dict[str, ListedImage] = {}
        damaged = set()
        for mask, result in zip(masks, self._scan(masks, meaning.values, reading), strict=True):
            size = tuple(result.get("size", ()))
            image = images.setdefault(mask.image, ListedImage("", mask.image, size))
            if "skip" in result or size != image.stated_size:
                cause = result.get("skip", "another size than the image's other masks")
                if mask.image not in damaged:  # its objects would be trained as background
                    findings.skip(f"mask: {cause}", with_detail(mask.name, result.get("detail", "")))
                damaged.add(mask.image)
                continue
            for found in result["objects"]:
                if record := self._record(mask, found, meaning, findings):
                    image.annotations.append(
                        {**record, "segmentation": {"size": list(size), "counts": found["counts"]}}
                    )
        listed = [image for name, image in images.items() if name not in damaged]
        identify(listed)
        names = list(meaning.names.values()) or sorted(used_names(listed), key=natural_key)
        return ObjectListing(source, listed, number_in_order(listed, names), findings, "masks", "masks")

    def _scan(self, masks: Sequence[MaskFile], values: str, reading: Reading[DetectionDataConfig]) -> list[Any]:
        config = reading.config
        probe = ObjectsProbe(_OBJECTS.get(values, "values"), config.max_pixels, config.max_objects)
        items = [tuple(str(self.root / name) for name in (mask.name, mask.classes) if name) for mask in masks]
        return list(reading.scan(items, probe, is_sample=False))

    def _record(self, mask: MaskFile, found: Record, meaning: _Meaning, findings: Findings) -> Record | None:
        """None for what is no object."""
        value = found["value"]
        record = {"id": mask.name if mask.own is not None else f"value {value_name(value)}", "iscrowd": False}
        if value in meaning.borders:
            return None
        if meaning.values in ("files", "objects"):
            return {**record, "category_id": self._named_class(mask, list(meaning.names.values()))}
        if meaning.values == "thousands":
            record["iscrowd"] = value < 1000
            value = value if value < 1000 else value // 1000
            if meaning.is_cityscapes and value not in _THINGS:
                return None
        elif meaning.values == "pairs" and ((value := found["class"]) == 0 or value in meaning.borders):
            findings.skip(
                "object that has no class in its mask of classes", f"{mask.name}, {record['id']}", sample=False
            )
            return None
        if meaning.names and value not in meaning.names:
            raise DataError(
                f"{self.root / (mask.classes or mask.name)}: has the class {value_name(value)}, but only "
                f"{some(dict.fromkeys(meaning.names.values()))} are named; list every class in data.class_list."
            )
        return {**record, "category_id": meaning.names.get(value, value_name(value))}

    def _named_class(self, mask: MaskFile, names: Sequence[str]) -> str:
        """A file such as cat_2.png names its class. One such as 2.png, mask_2.png or 7f3a.png does not."""
        match = re.fullmatch(r"(?:\d+[-_ ])?([^\W\d_]\D*?)(?:[-_ ]\d+|\d{0,3})", mask.own or "")
        named = match and not re.fullmatch("(?i)mask|instance|obj(?:ect)?|seg", match[1])
        if len(set(names)) == 1:
            return names[0]
        name = class_name(match[1]) if match and named else _OBJECT
        if names and name not in names:
            raise DataError(
                f"{self.root / mask.name}: its name holds none of the classes {some(dict.fromkeys(names))}; rename it "
                f"like {names[0]}_1.png, or give a data.class_list with a single class."
            )
        return name

    def _meaning(self, reading: Reading[DetectionDataConfig]) -> _Meaning:
        first = self.masks[0]
        values: str = reading.config.mask_values
        if values in ("auto", "thousands") and re.search("_gt(?:Fine|Coarse)_instanceIds", first.name):
            return _Meaning("thousands", _THINGS, frozenset(), is_cityscapes=True)
        names = self._class_names(reading)
        if first.own is not None:
            return _Meaning("files", names, frozenset())
        if first.classes is not None:
            return _Meaning("pairs", names, _BORDERS)
        judged = evenly_spaced(self.masks, _NUM_JUDGED)
        results = [own for own in self._scan(judged, "classes", reading) if "skip" not in own]
        held = [{found["value"] for found in result["objects"]} for result in results]
        has_borders = any(255 in own and min(own) < 64 and 254 not in own for own in held)
        borders = _BORDERS if has_borders else _BORDERS - {255}
        if values == "auto":
            if sign := _sign_of_classes(results, borders, names):
                raise DataError(
                    f"{self.root / first.name}: the masks' values may not be objects, since {sign}. Set "
                    "data.mask_values=objects if each value is one object, classes if it is a class whose connected "
                    "regions are the objects, or thousands for 1000 x class + object. For semantic segmentation, use "
                    "-c deeplabv3p."
                )
            values = "objects"
        if values != "thousands" and len(set(names.values())) == 1:
            names[255] = next(iter(names.values()))  # a mask of black and white
        return _Meaning(values, {} if values == "objects" and len(set(names.values())) > 1 else names, borders)

    def _class_names(self, reading: Reading[DetectionDataConfig]) -> dict[int, str]:
        """By value and by colour. 0 is the background, whether a list starts with that or not."""
        table = None
        if name := first_named(self.root, COLOR_TABLES):
            table = parse_color_table(self.root / name, load_lines(self.root / name, reading))
        elif all(VOC_IMAGE.search(mask.image) for mask in self.masks):
            table = VOC
        found = (
            declared_classes(reading) or ClassSearch([self.root], reading, (*CLASS_LISTS, "class_names.txt")).named()
        )
        listed = [name for name in (found.names if found else table.names if table else ()) if name != "__ignore__"]
        first = 0 if listed and _BACKGROUND.fullmatch(listed[0]) else 1
        if first and len(listed) > 1 and self.masks[0].own is None:
            reading.warn(
                f"the class list does not start with `background`, so mask value 1 is read as {listed[0]!r}; if that "
                "class has mask value 0, rename it `background`."
            )
        names = {value: class_name(name) for value, name in enumerate(listed, first) if value}
        colors = dict(zip(table.names, table.colors, strict=True)) if table else {}
        usual = distinct_colors(len(listed) + 1)
        return {color_value(colors.get(name, usual[value])): name for value, name in names.items()} | names


def _sign_of_classes(results: Sequence[Record], borders: frozenset[int], names: dict[int, str]) -> str | None:
    """Why masks may hold classes instead. `results` have an object for each connected region."""
    if len(set(names.values())) > 1:
        return f"the data names the classes {some(dict.fromkeys(names.values()), 3)}"
    num_gapped = num_full = num_values = num_scattered = 0
    for result in results:
        areas = defaultdict(list)
        for found in result["objects"]:
            areas[found["value"]].append(found["area"])
        num_full += sum(map(sum, areas.values())) == result["size"][0] * result["size"][1]
        values = areas.keys() - borders
        num_gapped += bool(values) and values != {255} and len(values) < max(values) and not is_color(max(values))
        num_values += len(values)
        num_scattered += sum(max(areas[value]) < 0.9 * sum(areas[value]) for value in values)
    if 2 * num_full > len(results):
        return "most masks have no background of 0"
    if 4 * num_gapped > len(results):
        return f"in {num_gapped} of {len(results)} masks the values are not 1, 2, 3, ... without a gap"
    if 3 * num_scattered > num_values:
        return f"{num_scattered} of {num_values} values lie in several separate regions"
    return None
