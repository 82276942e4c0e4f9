"""Checking a listing's image files, and finding which way up each was when its objects were drawn."""

from pathlib import Path
from typing import Any, NamedTuple

from readers.detection.coco import ListedImage, ObjectListing
from readers.detection.settings import DetectionDataConfig
from readers.errors import DataError, some
from readers.findings import with_detail
from readers.images.probe import scan_images
from readers.reading import Reading

_FIRST_QUARTER_TURN = 5  # EXIF's orientations from here on swap width and height
_OTHER_SIZE = {
    "voc": "<size> differs from the image's (if the image was resized since, set data.voc_size=scale, else ignore)",
    "masks": "mask and image differ in size",
}


class Usable(NamedTuple):
    listed: ListedImage
    size: tuple[int, int]
    orientation: int
    digest: str
    mark: int


def _fitting(image: ListedImage, result: dict[str, Any]) -> dict[str, tuple[tuple[int, int], int]]:
    """The size and the turn of each way of showing the image that agrees with its stated size."""
    height, width = result["size"]
    turn = result["orientation"]
    ways = {"upright": ((width, height) if turn >= _FIRST_QUARTER_TURN else (height, width), turn)}
    if turn != 1:
        ways["stored"] = ((height, width), 1)
    return {way: shown for way, shown in ways.items() if image.stated_size in (None, shown[0])}


def check_images(
    listing: ObjectListing, root: Path, reading: Reading[DetectionDataConfig]
) -> tuple[list[Usable], list[ListedImage]]:
    """The listed images that can be used, and the others."""
    config = reading.config
    findings = listing.findings
    results = scan_images(root, (image.name for image in listing.images), reading)
    sound = []
    unusable = []
    for image, result in zip(listing.images, results, strict=True):
        if cause := result.get("skip"):
            findings.lose(image.name, cause, with_detail(image.name, result["detail"]))
        elif len(image.annotations) > config.max_objects:
            findings.lose(
                image.name, "more objects than data.max_objects", f"{image.name} ({len(image.annotations):,})"
            )
        elif ways := _fitting(image, result):
            sound.append((image, result, ways))
            continue
        else:
            stated, actual = ("x".join(map(str, size[::-1])) for size in (image.stated_size or (), result["size"]))
            cause = _OTHER_SIZE.get(listing.format, "stated size differs from the file's")
            findings.lose(image.name, cause, f"{image.name} ({stated}, but {actual})")
        unusable.append(image)
    policy = _policy(
        listing, reading.config, [(image, set(ways)) for image, result, ways in sound if result["orientation"] != 1]
    )
    usable = []
    for image, result, ways in sound:
        way = policy if policy in ways else next(iter(ways))
        for repair in result["repairs"]:
            findings.repair(repair, image.name)
        if image.stated_size is None and listing.states_sizes:
            findings.repair("width and height absent, taken from the file", image.name)
        if result["orientation"] != 1:
            findings.repair(
                f"EXIF rotation {'applied' if way == 'upright' else 'ignored'} to fit the objects", image.name
            )
        usable.append(Usable(image, *ways[way], result["digest"], result["mark"]))
    return usable, unusable


def _policy(listing: ObjectListing, config: DetectionDataConfig, turned: list[tuple[ListedImage, set[str]]]) -> str:
    """The orientation of images whose stated size fits both ways.

    It is data.drawn_on, or upright for LabelMe and YOLO, or else the one that all unambiguous images have.
    """
    if config.drawn_on != "auto":
        return config.drawn_on
    doubtful = [image.name for image, ways in turned if len(ways) > 1 and image.annotations]
    if listing.format in ("labelme", "yolo") or not doubtful:
        return "upright"
    evidence = {way for _, ways in turned if len(ways) == 1 for way in ways}
    if len(evidence) != 1:
        raise DataError(
            f"{listing.source}: {some(doubtful, 3)} has an EXIF rotation, and the stated size does not show whether "
            "the labelling tool applied it; set data.drawn_on=upright if it did, or data.drawn_on=stored if it did "
            "not."
        )
    return evidence.pop()
