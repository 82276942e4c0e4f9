"""Working out, from a path alone, where each split of a classification set is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.classification.listing import EXPECTED, LabelListing, list_class_folders, read_lists
from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError, some
from readers.files import declared_path, find_named, first_named, list_folder
from readers.images.lists import find_lists
from readers.reading import Reading
from readers.splits import SPLIT_NAMES
from readers.text.class_lists import CLASS_LISTS, ClassList, read_class_list


@dataclass(frozen=True)
class ClassificationLayout:
    root: Path
    sources: dict[str, Path]  # a folder or list for each split found
    is_lists: bool = False
    is_unsplit: bool = False  # the one source has no split's name
    class_list: Path | None = None
    unused: Sequence[str] = ()  # folders beside those of the splits

    def describe(self) -> str:
        if self.is_unsplit and not self.is_lists:
            return f"Found class folders in {self.root}."
        names = [path.name for path in (*self.sources.values(), self.class_list) if path is not None]
        return f"Found {'image lists' if self.is_lists else 'class folders'} in {self.root}: {', '.join(names)}."

    def read(
        self,
        splits: Sequence[str],
        reading: Reading[ClassificationDataConfig],
        known_classes: Sequence[str] | None = None,
    ) -> list[LabelListing]:
        sources = [self.sources[split] for split in splits]
        if not self.is_lists:
            return [list_class_folders(source, reading.config.recursive) for source in sources]
        class_list = ClassList("the run", known_classes) if known_classes else None
        if self.class_list is not None:
            class_list = read_class_list(self.class_list, reading)
        return read_lists(sources, declared_path(self.root, reading.config.image_root), class_list, reading)


def find_layout(path: Path, config: ClassificationDataConfig) -> ClassificationLayout:
    if not path.exists():
        raise DataError(f"{path}: no such folder; correct --data.")
    root = path if path.is_dir() else path.parent
    folders, _ = list_folder(root)
    if path.is_file() or config.layout != "folders":
        layout = _find_lists(root, path if path.is_file() else None, config)
        if layout is not None:
            return layout
        if config.layout == "lists":
            raise DataError(f"{root}: holds no train.txt; add one or set data.train_list.")
    found = {split: find_named(folders, names, root, "--data") for split, names in SPLIT_NAMES.items()}
    sources = {split: root / name for split, name in found.items() if name is not None}
    # A class may be called "train" too, as in VOC: then it holds images, and it has other classes beside it.
    if sources and (len(sources) == len(folders) or any(list_folder(folder)[0] for folder in sources.values())):
        return ClassificationLayout(root, sources, unused=[name for name in folders if name not in found.values()])
    if len(sources) > 1:
        raise DataError(f"{root}: {some(s.name for s in sources.values())} hold no class folders; {EXPECTED}.")
    return ClassificationLayout(root, {"train": root}, is_unsplit=True)


def _find_lists(root: Path, given: Path | None, config: ClassificationDataConfig) -> ClassificationLayout | None:
    sources, is_unsplit = find_lists(root, root, given, config)
    if not sources:
        return None
    class_list = config.class_list or first_named(root, CLASS_LISTS)
    return ClassificationLayout(
        root, sources, True, is_unsplit, declared_path(root, class_list) if class_list else None
    )
