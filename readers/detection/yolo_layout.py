"""Finding the images and YOLO labels of each split: by data.yaml, or else by their folders."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from readers.detection.classes import declared_classes
from readers.detection.coco import ObjectListing
from readers.detection.pairing import (
    UNSPLIT,
    DataFiles,
    FileLayout,
    Source,
    by_split,
    declared_splits,
    is_blank,
    missing_annotations,
    sample_key,
    with_declared,
)
from readers.detection.settings import DetectionDataConfig
from readers.detection.yolo import read_yolo
from readers.detection.yolo_yaml import YoloYaml, find_by_tail, find_yaml, is_yaml, read_yaml
from readers.errors import DataError, some
from readers.files import PathResolver, declared_path, first_named, list_folder
from readers.images.decode import has_image_suffix
from readers.reading import Reading
from readers.side_files import peek
from readers.text.class_lists import ClassList, read_class_list
from readers.text.class_search import CLASS_LISTS, ClassSearch
from readers.text.split_files import read_entries

_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", *CLASS_LISTS)
_LABEL_LINE = re.compile(rb"(?m)^\W{0,4}[0-9]+(?:\.0+)?(?:[ \t,;|\"]+[-+]?[0-9.][-+0-9.eE]*){4}")
# The last folder of that very name, or else one such as train_images.
_IMAGES = (re.compile(r"(?i)^(.*/|)(?:jpeg)?images(/.*|)$"), re.compile(r"(?i)(.*)images(.*)"))
_NUM_SNIFFED = 50


class _Labels:
    """Finds an image's label file: where Ultralytics looks, beside it, or at its place among the `names`."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self._resolver = PathResolver(root)
        self._by_key = {sample_key(name): name for name in names if _is_text(name)}

    def usual(self, image: str) -> str:
        folder, base = posixpath.split(posixpath.splitext(image)[0])
        match = next(filter(None, (pattern.match(folder) for pattern in _IMAGES)), None)
        return posixpath.join(match.expand(r"\1labels\2") if match else folder, f"{base}.txt")

    def find(self, image: str) -> str | None:
        places = (self.usual(image), f"{posixpath.splitext(image)[0]}.txt")
        return next(filter(self._resolver.exists, places), None) or self._by_key.get(sample_key(image))


def _is_text(name: str) -> bool:
    return name.lower().endswith(".txt") and posixpath.basename(name).lower() not in _CLASS_LISTS


@dataclass(frozen=True)
class _YoloData:
    files: DataFiles
    names: Sequence[str]  # in which label files and class lists are looked for
    labels: _Labels
    yaml: YoloYaml | None

    def read_entries(self, split: str, paths: Sequence[Path], reading: Reading[DetectionDataConfig]) -> ObjectListing:
        """Each path is a folder of images, or a list of them."""
        images: list[str] = []
        for path in paths:
            images += filter(has_image_suffix, self.files.below(path)) if path.is_dir() else self._listed(path, reading)
        if not images:
            raise DataError(f"{paths[0]}: has no images; give the folder of a split's images, not that of its labels.")
        return self.read(split, paths[0], images, reading)

    def read(
        self, split: str, source: Path, images: Sequence[str], reading: Reading[DetectionDataConfig]
    ) -> ObjectListing:
        root = self.files.root
        labels = list(map(self.labels.find, images))
        found = [name for name in labels if name is not None]
        if not found and split != "test":
            raise DataError(
                f"{source}: none of its images has a label file; expected one such as "
                f"{root / self.labels.usual(images[0])}."
            )
        place = f", with labels in {self.files.shown(self.files.folder_of(found))}" if found else ""
        reading.note(f"Found {len(images):,} images in {self.files.shown(source)}{place}, in YOLO's format.")
        folders = list(dict.fromkeys(map(posixpath.dirname, found)))
        classes = self._classes(folders, reading)
        pairs = [(image, None if name is None else root / name) for image, name in zip(images, labels, strict=True)]
        listing = read_yolo(source, pairs, classes, self.yaml is not None and self.yaml.has_keypoints, reading)
        if source.is_dir():
            for name in self._without_images(folders, set(found)):
                listing.findings.skip("label file without an image", name, sample=False)
        return listing

    def _without_images(self, folders: Sequence[str], found: set[str]) -> list[str]:
        root = self.files.root
        names = (posixpath.join(folder, name) for folder in folders for name in list_folder(root / folder)[1])
        return [name for name in names if _is_text(name) and name not in found and _is_label(root / name)]

    def _listed(self, path: Path, reading: Reading[DetectionDataConfig]) -> list[str]:
        """The images of a list. A path that does not exist is kept, so that the scan reports it."""
        bases = [path.parent, self.files.root]
        if self.yaml is not None:
            bases.append(self.yaml.path.parent / self.yaml.base)
        resolver = PathResolver(self.files.root)

        def exists(image: Path) -> bool:
            return resolver.exists(str(image))

        images = []
        for cells, _ in read_entries(path, reading):
            if line := next(filter(has_image_suffix, cells), "").replace("\\", "/"):
                image = next(filter(exists, (base / line for base in bases)), None)
                image = image or find_by_tail(line, self.files.root, exists)
                images.append(self.files.name_of(image or path.parent / line))
        return images

    def _classes(self, folders: Sequence[str], reading: Reading[DetectionDataConfig]) -> ClassList | None:
        """`folders` hold this split's labels. Another split's class list serves too."""
        if declared := declared_classes(reading):
            return declared
        root = self.files.root
        lists = (name for name in self.names if posixpath.basename(name).lower() in _CLASS_LISTS)
        homes = [root / folder for folder in dict.fromkeys([*map(posixpath.dirname, lists), *folders])]
        if self.yaml is not None and self.yaml.names is not None:
            _warn_of_other_order(self.yaml, self.yaml.names, homes, reading)
            return ClassList(str(self.yaml.path), self.yaml.names)
        found = ClassSearch(homes, reading, _CLASS_LISTS).named()
        if found is None and (darknet := [name for name in self.names if name.lower().endswith(".names")]):
            found = read_class_list(root / darknet[0], reading) if len(darknet) == 1 else None
        if found is None:
            reading.note("No data.yaml or classes.txt names the classes, so they are numbered (data.class_list).")
        return found


def _warn_of_other_order(
    own: YoloYaml, names: list[str], folders: Sequence[Path], reading: Reading[DetectionDataConfig]
) -> None:
    """LabelImg leaves the order that it numbered the classes in beside the labels."""
    ours = [name.casefold() for name in names]
    for path in (folder / name for folder in folders if (name := first_named(folder, ("classes.txt",)))):
        theirs = [] if is_blank(path) else read_class_list(path, reading.trial()).names
        if any(name.casefold() in ours and ours.index(name.casefold()) != at for at, name in enumerate(theirs)):
            reading.warn(
                f"{own.path.name} names the classes {some(names, 5)}, but {reading.short(path)} has "
                f"{some(theirs, 5)}; if the labels use the second order, set data.class_list={reading.short(path)}."
            )


def _is_label(path: Path) -> bool:
    return _LABEL_LINE.search(peek(path)) is not None


def find_yolo(
    path: Path, files: DataFiles, reading: Reading[DetectionDataConfig], wanted: Sequence[str]
) -> FileLayout | None:
    """`path` is the data as it was given: a folder, a data.yaml or a list of images."""
    described = find_yaml(path)
    own = None if described is None else read_yaml(described, reading)
    # A data.yaml that is given by itself may lie among any number of other files.
    is_apart = own is not None and own.entries and path.is_file()
    names = list_folder(files.root)[1] if is_apart else files.names
    data = _YoloData(files, names, _Labels(files.root, names), own)
    found: dict[str, Source] = {}
    if path.is_file() and not is_yaml(path.name):
        if path.suffix.lower() != ".txt" or (own is None and not _folder_sources(data)):
            return None
        found[UNSPLIT] = partial(data.read_entries, UNSPLIT, [path])
    elif own is not None and own.entries:
        found = _yaml_sources(data, own, wanted, reading)
    else:
        found = _folder_sources(data)
    if not found and own is None:
        return None
    declared: dict[str, Source] = {}
    for split, name in declared_splits(reading.config).items():
        if not (given := declared_path(files.root, name)).exists():
            raise missing_annotations(split, given)
        declared[split] = partial(data.read_entries, split, [given])
    if not found and not declared:
        raise DataError(f"{described}: names no images; add `train` and `val`, each with a folder of images.")
    return FileLayout(files.root, with_declared(found, declared))


def _folder_sources(data: _YoloData) -> dict[str, Source]:
    """The images of the folders that have labels, and those of a test split. Empty unless the labels are YOLO's."""
    files = data.files
    labelled = {image: name for image in files.images if (name := data.labels.find(image))}
    filled = (name for name in labelled.values() if not is_blank(files.root / name))
    if not any(_is_label(files.root / name) for name in islice(filled, _NUM_SNIFFED)):
        return {}
    folders = set(map(posixpath.dirname, labelled))
    found: dict[str, Source] = {}
    for split, images in by_split(files.images).items():
        if own := [image for image in images if split == "test" or posixpath.dirname(image) in folders]:
            found[split] = partial(data.read, split, files.folder_of(own), own)
    return found


def _yaml_sources(
    data: _YoloData, own: YoloYaml, wanted: Sequence[str], reading: Reading[DetectionDataConfig]
) -> dict[str, Source]:
    """A split that is named but absent is an error only if it is needed."""
    found: dict[str, Source] = {}
    declared = declared_splits(reading.config)
    for split, entries in own.entries.items():
        paths = [path for entry in entries if (path := own.locate(entry))]
        if len(paths) == len(entries):
            found[split] = partial(data.read_entries, split, paths)
            continue
        absent = some(entry for entry in entries if own.locate(entry) is None)
        if split in wanted and split not in declared:
            raise DataError(
                f"{own.path}: `{split}` names {absent}, which is not in {own.path.parent / own.base}; put the images "
                "there, or correct or remove the line."
            )
        reading.note(f"{own.path.name} names the split {split}, but {absent} does not exist.")
    return found
