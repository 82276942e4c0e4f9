"""Pairing a folder of images with a folder of masks: by name, never by order."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.errors import DataError
from readers.files import canonical, walk
from readers.formats import unrecognised
from readers.images.decode import has_image_suffix
from readers.reading import Reading
from readers.segmentation.lists import PairListing
from readers.settings import DataConfig
from readers.text.class_search import NAMED_LIKE_ONE
from readers.text.rows import filled_lines, unquote

_CITYSCAPES_IMAGE = "_leftImg8bit"
_CITYSCAPES_MASKS = ("_gtFine_labelIds", "_gtFine_labelTrainIds", "_gtCoarse_labelIds", "_gtCoarse_labelTrainIds")
_SAME_FOLDER_SUFFIX = "_mask"


@dataclass(frozen=True)
class Folders:
    images: Path
    masks: Path  # may be the same folder


def _stem(name: str) -> str:
    return canonical(name.rpartition(".")[0] if has_image_suffix(name) else name)


def _by_key(names: Iterable[str], suffix: str) -> dict[str, list[str]]:
    """The files whose names end in the suffix, by what they are called without it, in any letter case."""
    found: dict[str, list[str]] = {}
    for name in names:
        if (key := _stem(name).casefold()).endswith(suffix.casefold()):
            found.setdefault(key.removesuffix(suffix.casefold()), []).append(name)
    return found


def _detect_suffix(images: Sequence[str], masks: Sequence[str], folder: Path) -> str:
    """What the masks' names add to the images', if none is called just like its image."""
    keys = set(_by_key(images, ""))
    stems = [_stem(name) for name in masks]
    if any(stem.casefold() in keys for stem in stems):
        return ""
    cuts = ((stem[: gap.start()], stem[gap.start() :]) for stem in stems for gap in re.finditer(r"[_.\- ]", stem))
    counts = Counter(suffix for head, suffix in cuts if head.casefold() in keys).most_common(2)
    if len(counts) == 2 and 2 * counts[1][1] > counts[0][1]:
        raise DataError(
            f"{folder}: names ending in {counts[0][0]} and in {counts[1][0]} could each be the masks; "
            "set data.mask_suffix."
        )
    return counts[0][0] if counts else ""


class Pairing:
    """The images and masks of two folders, by name."""

    def __init__(self, folders: Folders, root: Path, suffix: str | None, reading: Reading[DataConfig]) -> None:
        self._folders = folders
        self._root = root
        self._prefixes = [Path(os.path.relpath(path, root)).as_posix() for path in (folders.images, folders.masks)]
        files = {folder: list(walk(folder)) for folder in (folders.images, folders.masks)}
        self._strays = [
            folder / name
            for folder, names in files.items()
            for name in names
            if not has_image_suffix(name) and not NAMED_LIKE_ONE.search(name)
        ]
        images, masks = ([n for n in files[f] if has_image_suffix(n)] for f in (folders.images, folders.masks))
        self.is_cityscapes = bool(images) and all(_stem(name).endswith(_CITYSCAPES_IMAGE) for name in images)
        if self.is_cityscapes and suffix is None:
            suffix = next((ending for ending in _CITYSCAPES_MASKS if _by_key(masks, ending)), None)
        self.is_cityscapes &= suffix is not None and suffix.startswith("_gt")
        if folders.images == folders.masks:
            suffix = suffix or _SAME_FOLDER_SUFFIX
            images = [name for name in images if not _stem(name).casefold().endswith(suffix.casefold())]
        if suffix is None and (suffix := _detect_suffix(images, masks, folders.masks)):
            reading.note(
                f"The masks in {self._prefixes[1]} are named like their images, plus {suffix} (data.mask_suffix)."
            )
        self._suffix = suffix or ""
        self._images = _by_key(images, _CITYSCAPES_IMAGE if self.is_cityscapes else "")
        self._masks = _by_key(masks, self._suffix)
        if not self._images.keys() & self._masks.keys():
            raise unrecognised(
                root,
                f"{folders.images} and {folders.masks}: no image ({images[0] if images else 'there is none'}) is "
                f"named like a mask ({masks[0] if masks else 'there is none'}); give each mask its image's name, set "
                "data.mask_suffix, or list the pairs in train.txt.",
            )

    def everything(self) -> PairListing:
        listing = self._listing(self._folders.images)
        for key, names in self._images.items():
            self._add(listing, key, names[0])
        for key, names in self._masks.items():
            if key not in self._images:
                listing.lone_masks.append(f"{self._prefixes[1]}/{names[0]}")
                listing.findings.skip("mask without an image", listing.lone_masks[-1])
        if not self.is_cityscapes:  # which keeps polygons beside its masks
            for path in self._strays:
                listing.findings.skip("not an image", str(path), sample=False)
        return listing

    def named(self, source: Path, lines: Sequence[str]) -> PairListing:
        """The pairs that a list of bare names selects, as in VOC's ImageSets."""
        listing = self._listing(source)
        first_line: dict[str, int] = {}
        for number, line in filled_lines(lines):
            name = unquote(line.strip(",;|")).replace("\\", "/").removeprefix(f"{self._prefixes[0]}/")
            key = _stem(name).casefold()
            if line.startswith("#") and key not in self._images:
                continue
            if (first := first_line.setdefault(key, number)) != number:
                listing.findings.warn("repeated path kept", f"{source.name} lines {first} and {number}")
            self._add(listing, key, f"{source.name} line {number} ({name[:120]})")
        return listing

    def _listing(self, source: Path) -> PairListing:
        return PairListing(source, self._root, raw_cityscapes=self.is_cityscapes and self._suffix.endswith("_labelIds"))

    def _add(self, listing: PairListing, key: str, where: str) -> None:
        images = self._images.get(key, [])
        masks = self._masks.get(key, [])
        if not images or not masks:
            listing.findings.skip("image without a mask" if images else "missing file", where)
            listing.lone_masks += [f"{self._prefixes[1]}/{name}" for name in masks[:1]]
            return
        for folder, names, what in ((self._folders.images, images, "image"), (self._folders.masks, masks, "mask")):
            if len(names) > 1:
                raise DataError(f"{folder}: {' and '.join(names)} could each be the {what} of one pair; keep one.")
        if not self.is_cityscapes and _stem(images[0]) + self._suffix != _stem(masks[0]):
            listing.findings.repair("letter case differs between image and mask", f"{images[0]} and {masks[0]}")
        listing.pairs.append((f"{self._prefixes[0]}/{images[0]}", f"{self._prefixes[1]}/{masks[0]}"))
