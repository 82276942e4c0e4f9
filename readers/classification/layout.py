"""Working out, from a path alone, where each split of a classification set is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.classification.folders import EXPECTED, list_class_folders
from readers.classification.listing import Listing
from readers.classification.lists import read_lists
from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError, some
from readers.files import find_named, list_folder
from readers.images.list_files import CLASS_LISTS, ClassList, read_class_list
from readers.splits import LIST_ENDINGS, SPLIT_NAMES


@dataclass(frozen=True)
class Layout:
    root: Path
    sources: dict[str, Path]  # a folder or list for each split found
    is_lists: bool = False
    is_unsplit: bool = False  # the one source has no split's name
    class_list: Path | None = None

    def describe(self) -> str:
        if self.is_unsplit and not self.is_lists:
            return f"Found class folders in {self.root}."
        names = [path.name for path in (*self.sources.values(), self.class_list) if path is not None]
        return f"Found {'image lists' if self.is_lists else 'class folders'} in {self.root}: {', '.join(names)}."

    def read(
        self,
        splits: Sequence[str],
        config: ClassificationDataConfig,
        detected: list[str],
        known_classes: Sequence[str] | None = None,
    ) -> list[Listing]:
        sources = [self.sources[split] for split in splits]
        if not self.is_lists:
            return [list_class_folders(source, config.recursive) for source in sources]
        class_list = ClassList("the run", known_classes) if known_classes else None
        if self.class_list is not None:
            class_list = read_class_list(self.class_list, config, detected)
        return read_lists(sources, self.root / (config.image_root or ""), class_list, config, detected)


def find_layout(path: Path, config: ClassificationDataConfig) -> Layout:
    if not path.exists():
        raise DataError(f"{path}: no such folder; correct --data.")
    root = path if path.is_dir() else path.parent
    folders, files = list_folder(root)
    if path.is_file() or config.layout != "folders":
        layout = _find_lists(root, path if path.is_file() else None, files, config)
        if layout is not None:
            return layout
        if config.layout == "lists":
            raise DataError(f"{root}: holds no train.txt; add one or set data.train_list.")
    found = {split: find_named(folders, names, root, "--data") for split, names in SPLIT_NAMES.items()}
    sources = {split: root / name for split, name in found.items() if name is not None}
    # A class may be called "train" too, as in VOC: then it holds images, and it has other classes beside it.
    if sources and (len(sources) == len(folders) or any(list_folder(folder)[0] for folder in sources.values())):
        return Layout(root, sources)
    if len(sources) > 1:
        raise DataError(f"{root}: {some(s.name for s in sources.values())} hold no class folders; {EXPECTED}.")
    return Layout(root, {"train": root}, is_unsplit=True)


def _find_lists(root: Path, given: Path | None, files: list[str], config: ClassificationDataConfig) -> Layout | None:
    declared = {"train": config.train_list, "val": config.val_list}
    sources = {}
    for split, stems in SPLIT_NAMES.items():
        names = tuple(stem + ending for stem in stems for ending in LIST_ENDINGS)
        if given is not None and given.name.lower() in names:
            sources[split] = given
        elif name := declared.get(split) or find_named(files, names, root, f"data.{split}_list"):
            sources[split] = root / name
    is_unsplit = given is not None and given not in sources.values()
    if given is not None and is_unsplit:
        sources = {"train": given, **({"val": root / config.val_list} if config.val_list else {})}
    if not sources:
        return None
    class_list = config.class_list or next((f for name in CLASS_LISTS for f in files if f.lower() == name), None)
    return Layout(root, sources, True, is_unsplit and len(sources) == 1, root / class_list if class_list else None)
