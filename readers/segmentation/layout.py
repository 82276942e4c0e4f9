"""Working out, from a path alone, where each split's images and masks are."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from readers.errors import some
from readers.files import data_folder, declared_path, find_named, list_folder
from readers.formats import unrecognised
from readers.images.list_files import find_lists, lists_by_content, with_chosen_validation
from readers.images.lists import MENTIONS_IMAGE
from readers.reading import Reading
from readers.segmentation.folders import Folders, Pairing
from readers.segmentation.lists import PairListing, list_pairs
from readers.segmentation.settings import SegmentationDataConfig
from readers.splits import SPLIT_NAMES, split_of_name
from readers.text.lines import load_lines

EXPECTED = (
    "expected DIR/train.txt with `image mask` lines, DIR/images beside DIR/masks (with or without train and val "
    "inside), DIR/train/images beside DIR/train/masks, PASCAL VOC or Cityscapes"
)
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "img_dir", "photos", "jpegimages", "leftimg8bit")
_MASK_FOLDERS = (
    *("masks", "mask", "labels", "label", "annotations", "ann_dir", "gt", "segmentations"),
    *("segmentationclass", "gtfine"),
)
_IMAGE_ENDINGS = ("", "_images")
_MASK_ENDINGS = ("annot", "_labels", "_masks")  # train beside trainannot
_VOC_WRAPPERS = ("vocdevkit", "voc2012", "voc2007")
_VOC_LISTS = "ImageSets/Segmentation"


@dataclass(frozen=True)
class SegmentationLayout:
    root: Path
    sources: dict[str, Path | Folders]  # a list or two folders for each split found
    is_unsplit: bool = False  # the one source has no split's name

    def describe(self) -> str:
        def names(source: Path | Folders) -> str:
            paths = [source] if isinstance(source, Path) else dict.fromkeys([source.images, source.masks])
            return " with ".join(Path(os.path.relpath(path, self.root)).as_posix() for path in paths)

        return f"Found images and masks in {self.root}: {', '.join(map(names, self.sources.values()))}."

    def read(self, split: str, reading: Reading[SegmentationDataConfig]) -> PairListing:
        config = reading.config
        source = self.sources[split]
        if isinstance(source, Folders):
            return Pairing(source, self.root, config.mask_suffix, reading).everything()
        root = declared_path(self.root, config.image_root)
        lines = load_lines(source, reading)
        if not any(map(_has_mask, lines)) and (pair := _folder_pair(root, config)):
            folders = _split_folders(pair, config).get(split, pair)
            return Pairing(folders, root, config.mask_suffix, reading).named(source, lines)
        return list_pairs(source, lines, root, reading)

    def images(self, split: str, reading: Reading[SegmentationDataConfig]) -> tuple[Path, list[str]]:
        """The images of a split that is only checked for overlap with training."""
        listing = self.read(split, reading)
        reading.use(listing.root / mask for _, mask in listing.pairs)
        return listing.root, [image for image, _ in listing.pairs]


def find_layout(path: Path, config: SegmentationDataConfig) -> SegmentationLayout:
    layout = _find_splits(path, config)
    if config.val_list and not isinstance(layout.sources.get("val"), Path):
        sources = with_chosen_validation(layout.sources, config, lambda name: _folder_pair(layout.root / name, config))
        return replace(layout, sources=sources, is_unsplit=False)
    return layout


def _find_splits(path: Path, config: SegmentationDataConfig) -> SegmentationLayout:
    root = data_folder(path)
    folders, _ = list_folder(root)
    if inner := _voc_inside(path, config):
        return _find_splits(inner, config)
    if path.is_file() or config.layout == "auto":
        layout = _find_lists(root, path if path.is_file() else None, config)
        if layout is not None:
            return layout
    sources: dict[str, Path | Folders] = {}
    for split, stems in SPLIT_NAMES.items():
        if images := find_named(folders, _joined(stems, _IMAGE_ENDINGS), root, "--data"):
            masks = find_named(folders, _joined(stems, _MASK_ENDINGS), root, "--data") or images
            sources[split] = _folder_pair(root / images, config) or Folders(root / images, root / masks)
    if "train" not in sources and (pair := _folder_pair(root, config)):
        splits = _split_folders(pair, config)
        return (
            SegmentationLayout(root, {**splits})
            if splits
            else SegmentationLayout(root, {**sources, "train": pair}, is_unsplit=not sources)
        )
    if sources:
        return SegmentationLayout(root, sources)
    if found := lists_by_content(root, {}, _has_mask):
        return SegmentationLayout(root, {**found}, not any(split_of_name(source.name) for source in found.values()))
    raise unrecognised(
        root,
        f"{root}: holds {f'the folders {some(folders)}' if folders else 'no list and no folder'}; {EXPECTED}. "
        "For folders of other names, set data.image_dir and data.mask_dir.",
    )


def _has_mask(line: str) -> bool:
    return len(MENTIONS_IMAGE.findall(line)) > 1


def _joined(stems: tuple[str, ...], endings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(stem + ending for stem in stems for ending in endings)


def _voc_inside(path: Path, config: SegmentationDataConfig) -> Path | None:
    """VOC unpacks into VOCdevkit/VOC2012. Lists beside such a folder come first."""
    if path.is_file() or (config.train_list and declared_path(path, config.train_list).is_file()):
        return None
    folders, files = list_folder(path)
    inner = None if "train.txt" in files else find_named(folders, _VOC_WRAPPERS, path, "--data")
    return path / inner if inner else None


def _find_lists(root: Path, given: Path | None, config: SegmentationDataConfig) -> SegmentationLayout | None:
    folder = root / _VOC_LISTS if (root / _VOC_LISTS).is_dir() else root
    sources, is_unsplit = find_lists(root, folder, given, config)
    if sources and not (given or config.has_first_rules or sources.keys() >= {"train", "val"}):
        sources = lists_by_content(folder, sources, _has_mask)
    return SegmentationLayout(root, {**sources}, is_unsplit) if sources else None


def _folder_pair(parent: Path, config: SegmentationDataConfig) -> Folders | None:
    folders, _ = list_folder(parent)
    images = config.image_dir or find_named(folders, _IMAGE_FOLDERS, parent, "data.image_dir")
    masks = config.mask_dir or find_named(folders, _MASK_FOLDERS, parent, "data.mask_dir")
    return Folders(declared_path(parent, images), declared_path(parent, masks)) if images and masks else None


def _split_folders(pair: Folders, config: SegmentationDataConfig) -> dict[str, Folders]:
    """The splits of images/train with masks/train. Beside those, a name such as dev or val2017 counts too."""
    in_images = list_folder(pair.images)[0]
    in_masks = list_folder(pair.masks)[0]
    splits = {}
    for split, names in SPLIT_NAMES.items():
        if images := find_named(in_images, names, pair.images, "data.image_dir"):
            masks = find_named(in_masks, names, pair.masks, "data.mask_dir")
            if masks or split != "test":  # a test set's masks are often withheld
                splits[split] = Folders(pair.images / images, pair.masks / (masks or images))
        elif "train" in splits and not config.has_first_rules:
            loose = [name for name in in_images if name in in_masks and split_of_name(name) == split]
            if len(loose) == 1:
                splits[split] = Folders(pair.images / loose[0], pair.masks / loose[0])
    return splits
