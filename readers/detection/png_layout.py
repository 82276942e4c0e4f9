"""Finding PNG masks of objects and their images, as Penn-Fudan, VOC, Cityscapes and the nuclei sets lay them out."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.detection.coco import ObjectListing
from readers.detection.image_sets import Division, image_sets, listed_samples
from readers.detection.pairing import (
    DataFiles,
    FileLayout,
    ImageFinder,
    one_image,
    sample_key,
    skip_unannotated,
    stem_of,
)
from readers.detection.png_masks import MaskFile, MaskReader
from readers.detection.settings import DetectionDataConfig
from readers.errors import DataError, some
from readers.findings import Findings
from readers.reading import Reading

_LOSSLESS = (".png", ".tif", ".tiff", ".bmp")
_ENDING = re.compile(r"(?i)[-_.](?:(?:gt(?:fine|coarse)_)?instance_?ids|masks?|instances?|inst|seg|labels?|gt)$")
# In a path, from the surest sign of a mask of objects to the least. The first that any file has picks the masks.
_SIGNS = tuple(
    re.compile(f"(?i){pattern}")
    for pattern in (
        r"instance_?ids\.\w+$",
        r"(?:^|/)segmentationobject/",
        r"(?:^|[-_/])inst(?:ances?)?(?:[-_]\w+)?/|_inst(?:ances?)?\.\w+$",
        r"(?:^|[-_/]|ped)masks?(?:[-_]\w+)?/|[-_]masks?\.\w+$",
        r"(?:^|/)(?:annotations?|labels?)/",
    )
)
_NO_PHOTO = re.compile(r"(?i)(?:^|/)(?:segmentation(?:class|object)\w*|gtfine|gtcoarse)/")
_IMAGES_FOLDER = re.compile(r"(?i)(?:im(?:age|g)s?|leftimg8bit)/")


def _pair(name: str, finder: ImageFinder, root: Path) -> MaskFile | None:
    """A mask is named as its image; or it is one of several, in a folder of that name or with more after that name."""
    folder = posixpath.dirname(name)
    stem = stem_of(name)
    bare = _ENDING.sub("", stem)
    ways: list[tuple[str, str | None]] = [(posixpath.join(folder, own), None) for own in (stem, bare)]
    ways.append((posixpath.join(folder, f"{bare}_leftImg8bit"), None))
    place = posixpath.dirname(sample_key(name))
    ways += [(place, stem), (posixpath.join(place, posixpath.basename(place)), stem)]
    for cut in reversed(list(re.finditer("[-_]", stem))):
        ways.append((posixpath.join(folder, stem[: cut.start()]), stem[cut.end() :]))
    for path, own in ways:
        if found := finder.candidates(sample_key(f"{path}.png")):
            return MaskFile(name, one_image(found, root / name), own)
    return None


@dataclass(frozen=True)
class _MaskData:
    files: DataFiles
    reader: MaskReader
    photos: Sequence[str]
    lone: Sequence[str]  # masks without an image

    def read_files(self, names: Sequence[str], reading: Reading[DetectionDataConfig]) -> ObjectListing:
        chosen = set(names)
        findings = Findings()
        for name in filter(chosen.__contains__, self.lone):
            findings.skip("mask without an image", name, sample=False)
        masks = [mask for mask in self.reader.masks if mask.name in chosen]
        folder = self.files.folder_of(names)
        reading.note(f"Found {len(masks):,} masks in {self.files.shown(folder)}.")
        listing = self.reader.read(folder, masks, findings, reading)
        skip_unannotated(listing, self.photos, (mask.image for mask in self.reader.masks), "image without a mask")
        return listing

    def read_lists(
        self, lists: Sequence[str], without: Sequence[str], reading: Reading[DetectionDataConfig]
    ) -> ObjectListing:
        root = self.files.root
        findings = Findings()
        images = list(dict.fromkeys(mask.image for mask in self.reader.masks))
        chosen = set()
        for name in lists:
            for line, image in listed_samples(name, images, root, reading):
                chosen.add(image)
                if image is None:
                    findings.skip("listed image that is missing or has no mask", f"{name} ({line})")
        chosen -= {image for name in without for _, image in listed_samples(name, images, root, reading)}
        masks = [mask for mask in self.reader.masks if mask.image in chosen]
        reading.note(f"Found {len(masks):,} masks of the images listed in {some(lists)}.")
        return self.reader.read(root / lists[0], masks, findings, reading)


def _with_classes(masks: list[MaskFile], files: DataFiles) -> list[MaskFile]:
    """VOC's SegmentationClass gives the classes of SegmentationObject."""
    found = {sample_key(name): name for name in files.names if re.search("(?i)(?:^|/)segmentationclass/", name)}
    if not found or not _SIGNS[1].search(masks[0].name):
        return masks
    # One that is absent is named all the same, for the scan to report.
    return [
        mask._replace(
            classes=found.get(sample_key(mask.name), re.sub("(?i)(?<=segmentation)object", "Class", mask.name))
        )
        for mask in masks
    ]


def find_masks(
    path: Path, files: DataFiles, reading: Reading[DetectionDataConfig], wanted: Sequence[str]
) -> FileLayout | None:
    """`path` is the data as it was given: the root of `files`, or one list."""
    if path.is_file() and path.suffix.lower() != ".txt":
        return None
    # In images/mask/, `mask` is a kind of photo.
    pictures = [name for name in files.names if name.lower().endswith(_LOSSLESS) and not _IMAGES_FOLDER.search(name)]
    names = next(filter(None, (list(filter(sign.search, pictures)) for sign in _SIGNS)), [])
    if not names:
        return None
    others = {name for name in pictures if any(sign.search(name) for sign in _SIGNS)}
    photos = [name for name in files.images if name not in others and not _NO_PHOTO.search(name)]
    finder = ImageFinder(photos)
    paired = {name: _pair(name, finder, files.root) for name in names}
    masks = [mask for mask in paired.values() if mask is not None]
    if 2 * len(masks) < len(names):
        return None
    if len({mask.own for mask in masks}) == 1:  # an ending that all have, such as _segmentation
        masks = [mask._replace(own=None) for mask in masks]
    if len({mask.own is None for mask in masks}) > 1:
        whole, single = (next(mask.name for mask in masks if (mask.own is None) == kind) for kind in (True, False))
        raise DataError(
            f"{path}: {whole} is named like the mask of a whole image, but {single} like the mask of one object; use "
            "only one of the two kinds."
        )
    lone = [name for name, mask in paired.items() if mask is None]
    data = _MaskData(files, MaskReader(files.root, _with_classes(masks, files)), photos, lone)
    return Division(data, files, names, image_sets(files, "segmentation")).layout(path, reading.config, wanted)
