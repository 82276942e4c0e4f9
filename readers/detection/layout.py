"""Finding the annotations of each split, and their images, as COCO, Roboflow, CVAT and LabelMe lay them out."""

import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from readers.detection.coco import ObjectListing, read_coco
from readers.detection.labelme import is_json, read_labelme
from readers.detection.pairing import UNSPLIT, declared_image_dir, declared_splits, missing_annotations
from readers.detection.settings import DetectionDataConfig
from readers.errors import DataError, some
from readers.files import PathResolver, declared_path, list_folder, walk
from readers.formats import DETECTION_FORMATS, unrecognised
from readers.ledger import EMBEDDED_IMAGE
from readers.reading import Reading
from readers.side_files import peek, without_packed_copies
from readers.splits import SPLIT_OF, split_of_name

EXPECTED = (
    "expected annotations/instances_train.json, train/_annotations.coco.json, LabelMe files, Pascal VOC XML, YOLO "
    "labels or PNG masks (`zoo sample` writes an example), or set data.train_annotations"
)

_ANNOTATION_FOLDERS = ("annotations", "annotation", "labels", "json", "jsons")
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages", "data")
_OTHER_TASKS = ("captions", "keypoints", "panoptic", "stuff")
_SNIFFED_BYTES = 32 << 20
_NUM_SNIFFED = 8
_NUM_TRIED = 50


@dataclass(frozen=True)
class JsonLayout:
    root: Path
    sources: dict[str, Path]  # by split: a COCO file, or a folder of LabelMe files

    def read(self, split: str, reading: Reading[DetectionDataConfig]) -> tuple[ObjectListing, Path]:
        """The listing, with its images named as the disk spells them, and the folder that those names start from."""
        source = self.sources[split]
        listing = read_labelme(source, self.root, reading) if source.is_dir() else read_coco(source, reading)
        folder = _find_images(listing, self._image_folders(split, reading.config), reading.config)
        kind = "LabelMe files in" if listing.format == "labelme" else "COCO file"
        place = self._short(source)
        reading.note(f"Found the {kind} {place}, with images in {self._short(folder)}.")
        if count := sum(image.name.endswith(EMBEDDED_IMAGE) for image in listing.images):
            reading.note(f"In {place}, {count:,} images have no image file, so they are read from the imageData field.")
        return listing, folder

    def _short(self, path: Path) -> Path:
        return path.relative_to(self.root) if self.root in path.parents else path

    def _image_folders(self, split: str, config: DetectionDataConfig) -> list[Path]:
        """The likeliest first, since splits may use the same file names."""
        source = self.sources[split]
        home = source if source.is_dir() else source.parent
        if config.image_dir is not None:
            parents = [declared_image_dir(self.root, config.image_dir)]
        else:
            bases = [home, _above_annotations(home), self.root]
            parents = [path for base in bases for path in (base, *_children(base, _IMAGE_FOLDERS))]
        tag = source.stem.lower().removeprefix("instances_")
        named = [parent / name for parent in parents for name in list_folder(parent)[0] if name.lower() == tag]
        named += [parent / name for parent in parents for name in list_folder(parent)[0] if _split_of(name) == split]
        named = [path for folder in named for path in (folder, *_children(folder, _IMAGE_FOLDERS))]
        if config.image_dir is None and (source.is_dir() or _split_of(home.name) == split):
            named.insert(0, home)
        return list(dict.fromkeys([*named, *parents]))


def _above_annotations(folder: Path) -> Path:
    return folder.parent if folder.name.lower() in _ANNOTATION_FOLDERS else folder


def _children(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return [folder / name for name in list_folder(folder)[0] if name.lower() in names]


def _split_of(name: str) -> str | None:
    splits = {SPLIT_OF[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_OF}
    return splits.pop() if len(splits) == 1 else None


def _mentions(path: Path, key: bytes) -> bool | None:
    """Whether a JSON file has this key, in UTF-8 or UTF-16. None if it is too large for a quick look, or unreadable."""
    head = peek(path, _SNIFFED_BYTES)
    return key in head or (None if not head or 2 * len(head) >= _SNIFFED_BYTES else False)


def _holds_labelme(folder: Path, names: list[str]) -> bool:
    return any(_mentions(folder / name, b'"imagePath"') for name in names[:_NUM_SNIFFED])


def _sources_in(folder: Path) -> list[Path]:
    """In a folder and in its `annotations`."""
    found = []
    for place in (folder, *_children(folder, _ANNOTATION_FOLDERS)):
        names = [name for name in without_packed_copies(list_folder(place)[1]) if is_json(name)]
        files = [place / name for name in names if not any(word in name.lower() for word in _OTHER_TASKS)]
        found += [place] if _holds_labelme(place, names) else files
    return found


def _one(candidates: list[Path], split: str, root: Path) -> Path:
    """Other JSON files, such as results, may lie beside the annotations."""
    if len(candidates) > 1:
        candidates = [p for p in candidates if p.is_dir() or _mentions(p, b'"categories"') is not False] or candidates
    if len(candidates) > 1:
        setting = {"val": "data.val_annotations", "test": "--data"}.get(split, "data.train_annotations")
        names = some(path.relative_to(root) for path in candidates)
        raise DataError(f"{root}: {names} could each be the annotation file; choose one with {setting}.")
    return candidates[0]


def _candidates(root: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for source in _sources_in(root):
        found.setdefault((source.is_file() and _split_of(source.stem)) or UNSPLIT, []).append(source)
    for parent in (root, *_children(root, _ANNOTATION_FOLDERS)):
        for name in list_folder(parent)[0]:
            if (split := _split_of(name)) and (sources := _sources_in(parent / name)):
                found.setdefault(split, []).extend(sources)
    if not found and _holds_labelme(root, [name for name in walk(root) if is_json(name)]):
        found[UNSPLIT] = [root]
    return found


def _may_be_annotations(source: Path) -> bool:
    if source.is_dir():
        return _holds_labelme(source, list(filter(is_json, walk(source))))
    return _mentions(source, b'"images"') is not False and _mentions(source, b'"categories"') is not False


def holds_json(path: Path, config: DetectionDataConfig) -> bool:
    """Whether there are COCO or LabelMe files. Other formats' exports come with JSON files of notes."""
    if path.is_file():
        return is_json(path.name) or (b"{" in peek(path) and _may_be_annotations(path))
    if given := config.train_annotations:
        source = declared_path(path, given)
        if source.is_file():
            return holds_json(source, config)
        return _may_be_annotations(source) if source.is_dir() else is_json(given)
    sources = [source for own in _candidates(path).values() for source in own]
    return any(source.is_dir() or _may_be_annotations(source) for source in sources)


def find_json(path: Path, config: DetectionDataConfig, splits: tuple[str, ...]) -> JsonLayout:
    """Several candidate files are an error only for the wanted `splits`."""
    root = _above_annotations(path.parent) if path.is_file() else path
    found = {UNSPLIT: [path]} if path.is_file() else _candidates(root)
    if not config.has_first_rules and "train" in found and "val" not in found:
        # Such as instances_dev.json or instances_minival2014.json.
        others = [
            source for source in found.get(UNSPLIT, ()) if source.is_file() and split_of_name(source.name) == "val"
        ]
        found |= {"val": others} if any(_mentions(source, b'"categories"') is not False for source in others) else {}
    for split, given in declared_splits(config).items():
        if not (path.is_file() and split == "train"):
            beside = [path.parent / given] if path.is_file() else []
            source = next(filter(Path.exists, (declared_path(root, given), *beside)), declared_path(root, given))
            if not source.exists():
                raise missing_annotations(split, source)
            found = {name: others for name, paths in found.items() if (others := [p for p in paths if p != source])}
            found[split] = [source]
    if len(found) > 1 and (unsplit := found.pop(UNSPLIT, None)) and "train" not in found:
        likely = [source for source in unsplit if source.is_dir() or _mentions(source, b'"categories"') is not False]
        if likely:
            found["train"] = likely
    if not found:
        raise unrecognised(path, f"{path}: has no annotations; {EXPECTED}.", DETECTION_FORMATS)
    wanted = splits if found.keys() >= set(splits) else found
    sources = {split: _one(paths, split, root) if split in wanted else paths[0] for split, paths in found.items()}
    return JsonLayout(root, sources)


def _find_images(listing: ObjectListing, folders: list[Path], config: DetectionDataConfig) -> Path:
    """The folder of the images. If the listed paths do not exist, the bare file names are tried."""
    names = [image.name for image in listing.images]
    if not names:
        return folders[0]
    tried = names[:: -(-len(names) // _NUM_TRIED)]
    bare = {posixpath.basename(name) for name in names}
    resolvers = [PathResolver(folder) for folder in folders]
    spellings: list[Callable[[str], str]] = [str, posixpath.basename] if len(bare) == len(set(names)) else [str]
    for spell in spellings:
        counts = [sum(resolver.resolve(spell(name)) is not None for name in tried) for resolver in resolvers]
        if max(counts):
            break
    if not max(counts) and not any(image.embedded for image in listing.images):
        raise DataError(
            f"{listing.source}: its images, such as {some(names, 2)}, were not found in {some(folders, 4)}; set "
            "data.image_dir to their folder."
        )
    # A likelier folder that lacks a few files beats another split's that happens to have the same names.
    chosen = next(index for index, count in enumerate(counts) if 2 * count >= max(counts))
    found = resolvers[chosen].resolve_all(list(map(spell, names)), not config.has_first_rules)
    for image, own in zip(listing.images, found, strict=True):
        if own is None and image.embedded:
            image.name = Path(os.path.relpath(image.embedded, folders[chosen])).as_posix()
        elif (name := own or spell(image.name)) != image.name:
            listing.findings.repair("image found under another path", f"{image.name} ({name})")
            image.name = name
    return folders[chosen]
