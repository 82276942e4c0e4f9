"""What the formats with a file for each image share: the data's files, their splits, and each file's image."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from readers.detection.coco import ListedImage, ObjectListing
from readers.detection.settings import DetectionDataConfig
from readers.errors import DataError, some
from readers.files import canonical, declared_path, open_binary, walk
from readers.images.decode import has_image_suffix
from readers.reading import Reading
from readers.splits import split_of_name

UNSPLIT = "all"

_T = TypeVar("_T")
Source = Callable[[Reading[DetectionDataConfig]], ObjectListing]

# Words of a folder's name that tell only what kind of file it holds.
_KIND = re.compile(
    r"(?:jpe?g|png)?im(?:age|g)s?|annotations?|annos?|ann|labels?|xmls?|(?:ped)?masks?|instances?"
    r"|segmentation(?:object|class)|leftimg8bit|gtfine|gtcoarse"
)
_OF_MASKS = re.compile(r"(?i)(?:^|[-_/])(?:masks?|instances?|segmentation(?:class|object))(?:[-_]\w+)?/")
_BLANK = re.compile(rb"(?:\xef\xbb\xbf)?\s*|(?:\xff\xfe|\xfe\xff)[\s\0]*")
_MAX_BLANK_BYTES = 4096


@dataclass(frozen=True)
class FileLayout:
    root: Path  # where the images' names start
    sources: Mapping[str, Source]  # by split

    def read(self, split: str, reading: Reading[DetectionDataConfig]) -> tuple[ObjectListing, Path]:
        return self.sources[split](reading), self.root


def evenly_spaced(items: Sequence[_T], count: int) -> Sequence[_T]:
    """At least `count` items, if there are that many, from which a convention of the whole data set is detected."""
    return items[:: max(1, len(items) // count)]


def stem_of(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


@lru_cache(maxsize=1 << 12)
def _place(folder: str) -> str:
    parts = ([word for word in re.split("[-_ ]", part) if not _KIND.fullmatch(word)] for part in folder.split("/"))
    return "".join(f"{'_'.join(words)}/" for words in parts if any(words))


def sample_key(name: str) -> str:
    """The same for an image and its annotations: train/a for images/train/a.jpg and for train/labels/A.txt."""
    folder, base = posixpath.split(canonical(name).casefold())
    return _place(folder) + stem_of(base)


def by_split(names: Iterable[str]) -> dict[str, list[str]]:
    """By the innermost folder that is named as a split. Files outside them all are training's, if it has no folder."""
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(_split_of_folder(posixpath.dirname(name)), []).append(name)
    if len(found) > 1 and UNSPLIT in found:
        found.setdefault("train", found.pop(UNSPLIT))
    return found


@lru_cache(maxsize=1 << 12)
def _split_of_folder(folder: str) -> str:
    return next(filter(None, map(split_of_name, reversed(folder.split("/")))), UNSPLIT)


def is_blank(path: Path) -> bool:
    with open_binary(path) as file:
        head = file.read(_MAX_BLANK_BYTES)
    return len(head) < _MAX_BLANK_BYTES and _BLANK.fullmatch(head) is not None


def identify(images: Sequence[ListedImage]) -> None:
    """An image's id is its file's name without the suffix; or its whole path, if two would share an id."""
    are_distinct = len({stem_of(image.name) for image in images}) == len({image.name for image in images})
    for image in images:
        image.id = stem_of(image.name) if are_distinct else image.name


def declared_splits(config: DetectionDataConfig) -> dict[str, str]:
    given = {"train": config.train_annotations, "val": config.val_annotations}
    return {split: name for split, name in given.items() if name is not None}


def missing_annotations(split: str, path: Path) -> DataError:
    return DataError(f"data.{split}_annotations: {path} does not exist; correct the path.")


def declared_image_dir(root: Path, image_dir: str) -> Path:
    if not (folder := declared_path(root, image_dir)).is_dir():
        raise DataError(f"data.image_dir: {folder} is not a folder; correct the path.")
    return folder


def with_declared(found: Mapping[str, Source], declared: Mapping[str, Source]) -> dict[str, Source]:
    """If a split is declared in the settings, unsplit data becomes the training split."""
    if not declared:
        return dict(found)
    return {"train" if split == UNSPLIT else split: source for split, source in found.items()} | dict(declared)


@dataclass(frozen=True)
class DataFiles:
    """Every name is a path from `root`, with slashes."""

    root: Path
    image_dir: str | None = None

    @cached_property
    def names(self) -> list[str]:
        return list(walk(self.root))

    @cached_property
    def images(self) -> list[str]:
        """The image files, without the masks that are named after them."""
        if self.image_dir is None:
            pictures = list(filter(has_image_suffix, self.names))
            photos = {sample_key(name) for name in pictures if not _OF_MASKS.search(name)}
            return [name for name in pictures if not (_OF_MASKS.search(name) and sample_key(name) in photos)]
        return list(filter(has_image_suffix, self.below(declared_image_dir(self.root, self.image_dir))))

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def below(self, folder: Path) -> list[str]:
        """The files in a folder, which may lie outside the root."""
        start = self.name_of(folder)
        return [posixpath.normpath(f"{start}/{name}") for name in walk(folder)]

    def folder_of(self, names: Iterable[str]) -> Path:
        """The innermost one that holds all these files."""
        folders = {os.path.normpath(self.root / folder) for folder in set(map(posixpath.dirname, names))}
        return Path(os.path.commonpath(list(folders))) if folders else self.root

    def shown(self, path: Path) -> str:
        return self.name_of(path) if self.root in path.parents else str(path)


class ImageFinder:
    """Pairs files with images by their names, never by their order."""

    def __init__(self, images: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = {}
        self._by_stem: dict[str, list[str]] = {}
        for name in images:
            key = sample_key(name)
            self._by_key.setdefault(key, []).append(name)
            self._by_stem.setdefault(posixpath.basename(key), []).append(name)

    def candidates(self, key: str) -> list[str]:
        """The images at the place of this `sample_key`; or else those of its name that are in no other split."""
        if key in self._by_key:
            return self._by_key[key]
        split = _split_of_folder(posixpath.dirname(key))
        named = self._by_stem.get(posixpath.basename(key), ())
        return [
            name for name in named if split == UNSPLIT or _split_of_folder(posixpath.dirname(name)) in (split, UNSPLIT)
        ]


def one_image(candidates: Sequence[str], path: Path) -> str:
    if len(candidates) > 1:
        raise DataError(f"{path}: {some(candidates, 3)} could each be its image; keep only one, or set data.image_dir.")
    return candidates[0]


def skip_unannotated(listing: ObjectListing, images: Iterable[str], annotated: Iterable[str], cause: str) -> None:
    """Reports the images that lie among a listing's but have no annotation in any split. They may hold objects."""
    listed = [image.name for image in listing.images]
    folders = set(map(posixpath.dirname, listed))
    stems = set(map(stem_of, [*listed, *annotated]))
    for name in images:
        if posixpath.dirname(name) in folders and stem_of(name) not in stems:
            listing.findings.skip(cause, name, sample=False)
