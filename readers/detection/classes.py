"""The classes of formats that do not declare them: from a class list, or else from the objects' names."""

from collections.abc import Collection, Sequence
from pathlib import Path

from readers.detection.coco import ListedImage, class_name
from readers.detection.settings import DetectionDataConfig
from readers.detection.truth import Id
from readers.errors import DataError, some
from readers.files import natural_key, require_declared
from readers.reading import Reading
from readers.text.class_lists import ClassList, read_class_list
from readers.text.class_search import ClassSearch


def declared_classes(reading: Reading[DetectionDataConfig]) -> ClassList | None:
    if (name := reading.config.class_list) is None:
        return None
    return read_class_list(require_declared(reading.folder, name, "class_list"), reading)


def number_classes(
    images: Sequence[ListedImage],
    folders: Sequence[Path],
    reading: Reading[DetectionDataConfig],
    no_classes: Collection[str],
) -> dict[Id, str]:
    """Replaces the name in each `category_id` with a number from 1. A list's `no_classes` get none."""
    return number_in_order(images, _names(used_names(images), folders, reading, no_classes))


def used_names(images: Sequence[ListedImage]) -> set[str]:
    return {record["category_id"] for image in images for record in image.annotations} - {None}


def number_in_order(images: Sequence[ListedImage], names: Sequence[str]) -> dict[Id, str]:
    ids = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    for record in (record for image in images for record in image.annotations):
        record["category_id"] = ids.get(record["category_id"])
    return {number: name for name, number in ids.items()}


def _names(
    used: set[str], folders: Sequence[Path], reading: Reading[DetectionDataConfig], no_classes: Collection[str]
) -> list[str]:
    search = ClassSearch(folders, reading)
    found = declared_classes(reading) or search.named()
    if found is None and not all(map(str.isdecimal, used)):
        found = search.fitting(used)
    if found is None:
        return sorted(used, key=natural_key)
    found.refuse_repeated(used)
    listed = dict.fromkeys(map(class_name, found.names))
    names = [name for name in listed if name in used or name not in no_classes]
    if unknown := sorted(used - set(names)):
        raise DataError(
            f"{found.source}: lacks {some(map(repr, unknown))}, which the annotations use; add these classes to the "
            "list or correct the labels."
        )
    return names
