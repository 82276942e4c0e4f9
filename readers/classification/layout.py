"""Where each split of classification data is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from readers.classification.listing import EXPECTED, LabelListing, list_class_folders, read_lists
from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError, some
from readers.files import data_folder, declared_path, find_named, list_folder, walk
from readers.formats import unrecognised
from readers.images.decode import IMAGE_SUFFIXES, has_image_suffix
from readers.images.list_files import find_lists, lists_by_content, with_chosen_validation
from readers.images.lists import MENTIONS_IMAGE
from readers.reading import Reading
from readers.side_files import files_around, glance, peek, text_files
from readers.splits import SPLIT_NAMES, split_of_name
from readers.text.class_lists import ClassList, read_class_list
from readers.text.class_search import ClassSearch

_FILE_NAME = re.compile(rf"(?i)[^\s,;|\"']{{1,200}}(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b")
_FOLDER_LIST = "_classes.csv"  # Roboflow writes one into each split's folder, beside the images


@dataclass(frozen=True)
class ClassificationLayout:
    root: Path
    sources: dict[str, Path]  # a folder or list for each split found
    is_lists: bool = False
    is_unsplit: bool = False  # the one source has no split's name
    unused: Sequence[str] = ()  # folders beside those of the splits
    is_beside_images: bool = False  # each list's paths start from its own folder

    def describe(self, class_list: ClassList | None) -> str:
        if self.is_unsplit and not self.is_lists:
            return f"Found class folders in {self.sources['train']}."
        paths = [*self.sources.values(), *([Path(class_list.source)] if class_list else [])]
        names = [f"{path.parent.name}/{path.name}" if self.is_beside_images else path.name for path in paths]
        return f"Found {'image lists' if self.is_lists else 'class folders'} in {self.root}: {', '.join(names)}."

    def read(
        self,
        splits: Sequence[str],
        reading: Reading[ClassificationDataConfig],
        multi_label: bool | None,
        known_classes: Sequence[str] | None = None,
        aliases: Sequence[str] = (),
    ) -> list[LabelListing]:
        """If `multi_label` is None, it is detected from the labels."""
        config = reading.config
        sources = [self.sources[split] for split in splits]
        class_list = self._class_list(reading) if self.is_lists else None
        reading.note(self.describe(class_list))
        if not self.is_lists:
            if config.class_list:
                reading.warn("data.class_list is not used, since the folders' names are the classes.")
            return [list_class_folders(source, config.recursive, bool(multi_label)) for source in sources]
        if class_list is not None:
            aliases = ()
        elif known_classes:
            class_list = ClassList("the run", known_classes)
        starts = {
            source: source.parent if self.is_beside_images else self._start(source, reading) for source in sources
        }
        roots = {source: declared_path(start, config.image_root) for source, start in starts.items()}
        listings = dict(zip(roots, read_lists(roots, class_list, aliases, multi_label, reading), strict=True))
        return [listings[source] for source in sources]

    def _start(self, source: Path, reading: Reading[ClassificationDataConfig]) -> Path:
        """The folder that a list's paths are relative to: the data's, or one such as train_images for train.csv."""
        own = [name for name in glance(self.root)[0] if split_of_name(name) == (split_of_name(source.name) or "")]
        listed = _FILE_NAME.search(peek(source).decode("utf-8", "replace")) if len(own) == 1 else None
        if reading.config.image_root or not listed or (self.root / listed[0]).exists():
            return self.root
        if not (self.root / own[0] / listed[0]).is_file():
            return self.root
        reading.note(f"The paths of {source.name} start from {own[0]} (data.image_root).")
        return self.root / own[0]

    def _class_list(self, reading: Reading[ClassificationDataConfig]) -> ClassList | None:
        if name := reading.config.class_list:
            return read_class_list(declared_path(self.root, name), reading)
        is_list = any(source.name.lower() == "labels.txt" for source in self.sources.values())
        return None if is_list else ClassSearch([self.root], reading).named()

    def images(
        self, split: str, reading: Reading[ClassificationDataConfig], like: LabelListing
    ) -> tuple[Path, Sequence[str]]:
        """The images of a split that is only checked for overlap with training. `like` is the training listing."""
        if not self.is_lists and not list_folder(self.sources[split])[0]:
            raise DataError(f"{self.sources[split]}: holds no class folders; {EXPECTED}.")
        if not self.is_lists:
            return self.sources[split], list(filter(has_image_suffix, walk(self.sources[split])))
        (listing,) = self.read([split], reading, like.multi_label, like.classes)
        return listing.root, listing.names


def find_layout(path: Path, config: ClassificationDataConfig) -> ClassificationLayout:
    root = data_folder(path)
    folders, _ = list_folder(root)
    if path.is_file() or config.layout != "folders":
        if layout := _find_lists(root, path if path.is_file() else None, config):
            return layout
        if config.layout == "lists":
            raise unrecognised(root, f"{root}: holds no train.txt; add one or set data.train_list.")
    sources = _split_folders(root, config)
    # A class may be called "train" too, as in VOC: then it holds images, and it has other classes beside it.
    if sources and (len(sources) == len(folders) or any(list_folder(folder)[0] for folder in sources.values())):
        sources = with_chosen_validation(sources, config, lambda name: declared_path(root, name))
        return ClassificationLayout(
            root, sources, unused=[name for name in folders if root / name not in sources.values()]
        )
    if len(sources) > 1:
        names = some(source.name for source in sources.values())
        raise unrecognised(root, f"{root}: {names} hold no class folders; {EXPECTED}.")
    sources = with_chosen_validation(
        {"train": _class_root(root, config)}, config, lambda name: declared_path(root, name)
    )
    if root in sources.get("val", root).resolve().parents:
        raise DataError(
            f"data.val_list: {sources['val']} is among the class folders; move the class folders into {root / 'train'}."
        )
    return ClassificationLayout(root, sources, is_unsplit=len(sources) == 1)


def _class_root(root: Path, config: ClassificationDataConfig) -> Path:
    """The data's folder; or its one folder of class folders, if files beside that divide the images, as in Food-101."""
    if config.has_first_rules or config.recursive or _may_hold_classes(root):
        return root
    with_images = [root / name for name in glance(root)[0] if any(map(has_image_suffix, walk(root / name)))]
    if len(with_images) != 1 or len(list_folder(with_images[0])[0]) < 2:
        return root
    names = (path.name for path in text_files(root, files_around(root, is_whole_data=True)))
    return with_images[0] if any(split_of_name(name) or "split" in name.lower() for name in names) else root


def _split_folders(root: Path, config: ClassificationDataConfig) -> dict[str, Path]:
    """A folder such as seg_train or dev counts too, if it holds class folders."""
    folders, _ = list_folder(root)
    sources = {}
    for split, names in SPLIT_NAMES.items():
        loose = [name for name in folders if split_of_name(name) == split and not config.has_first_rules]
        loose = [name for name in loose if len(glance(root / name)[0]) > 1]
        if name := find_named(folders, names, root, "--data") or (loose[0] if len(loose) == 1 else None):
            sources[split] = root / name
    return sources


def _has_label(line: str) -> bool:
    first, *others = MENTIONS_IMAGE.finditer(line)
    return not others and bool(line[first.end() :].strip(" \t\r,;|\"'"))


def _may_hold_classes(root: Path) -> bool:
    """Whether there are class folders, which come before a list of an unusual name."""
    folders = [root / name for name in glance(root)[0]]
    splits = [folder for folder in folders if split_of_name(folder.name)]
    if len(splits) > 1 or any(glance(folder)[0] for folder in splits):
        return any(len(glance(folder)[0]) > 1 for folder in splits)
    with_images = (folder for folder in folders if any(map(has_image_suffix, glance(folder)[1])))
    return len(list(islice(with_images, 2))) > 1


def _find_lists(root: Path, given: Path | None, config: ClassificationDataConfig) -> ClassificationLayout | None:
    sources, is_unsplit = find_lists(root, root, given, config)
    layout = ClassificationLayout(root, sources, True, is_unsplit)
    if not sources:
        layout = _lists_beside_images(root)
    is_settled = given or layout.is_beside_images or config.has_first_rules or sources.keys() >= {"train", "val"}
    if not is_settled and (sources or not _may_hold_classes(root)):
        found = lists_by_content(root, sources, _has_label)
        is_unsplit = not sources and list(found) == ["train"] and not split_of_name(found["train"].name)
        layout = replace(layout, sources=found, is_unsplit=is_unsplit)
    if layout.sources and "val" not in sources:
        return replace(layout, sources=with_chosen_validation(layout.sources, config, lambda name: None))
    return layout if layout.sources else None


def _lists_beside_images(root: Path) -> ClassificationLayout:
    """The list of each split that has no class folders. It has no sources if there are none."""

    def is_listed(folder: Path) -> bool:
        return (folder / _FOLDER_LIST).is_file() and not list_folder(folder)[0]

    if is_listed(root):
        return ClassificationLayout(root, {"train": root / _FOLDER_LIST}, True, True, is_beside_images=True)
    folders, _ = list_folder(root)
    found = {split: find_named(folders, names, root, "--data") for split, names in SPLIT_NAMES.items()}
    splits = {split: root / name for split, name in found.items() if name is not None}
    if not any(map(is_listed, splits.values())):
        return ClassificationLayout(root, {}, True)
    sources = {split: folder / _FOLDER_LIST for split, folder in splits.items()}
    return ClassificationLayout(root, sources, True, is_beside_images=True)
