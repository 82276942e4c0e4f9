"""Dividing annotations into splits: by lists such as the VOC devkit keeps in ImageSets/, or else by their folders."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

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
    stem_of,
    with_declared,
)
from readers.detection.settings import DetectionDataConfig
from readers.files import declared_path
from readers.reading import Reading
from readers.splits import split_of_word
from readers.text.split_files import SampleNames, read_entries

_TRAINVAL = "trainval"


def image_sets(files: DataFiles, task: str) -> list[str]:
    """The lists in ImageSets/TASK of each year, or directly in ImageSets."""
    texts = [name for name in files.names if name.lower().endswith(".txt")]
    for folder in (f"/imagesets/{task}", "/imagesets"):
        if found := [name for name in texts if f"/{posixpath.dirname(name).lower()}".endswith(folder)]:
            return found
    return []


def _lists_named(lists: Iterable[str], word: str, root: Path) -> list[str]:
    """Scripts that divide a set often write an empty list for a split that it lacks."""
    return [name for name in lists if _word(name) == _word(word) and not is_blank(root / name)]


def _word(name: str) -> str:
    word = stem_of(name).lower().removesuffix("_list").replace("train_val", _TRAINVAL)
    return split_of_word(word) or word


def _split_lists(lists: Sequence[str], wanted: Iterable[str], root: Path) -> dict[str, list[str]]:
    """By split. A folder without a training list gives its `trainval`. A class's list, such as cat_val, is no split."""
    found = {split: _lists_named(lists, split, root) for split in ("train", "val", "test", *wanted)}
    folders = set(map(posixpath.dirname, found["train"]))
    found["train"] += [name for name in _lists_named(lists, _TRAINVAL, root) if posixpath.dirname(name) not in folders]
    return {split: names for split, names in found.items() if names}


class ListedData(Protocol):
    """Annotations that lists or folders divide."""

    def read_files(self, names: Sequence[str], reading: Reading[DetectionDataConfig]) -> ObjectListing:
        """Those among these files."""

    def read_lists(
        self, lists: Sequence[str], without: Sequence[str], reading: Reading[DetectionDataConfig]
    ) -> ObjectListing:
        """Those that `lists` name, and the lists `without` do not."""


@dataclass(frozen=True)
class Division:
    data: ListedData
    files: DataFiles
    annotations: Sequence[str]
    lists: Sequence[str]

    def layout(self, path: Path, config: DetectionDataConfig, wanted: Sequence[str]) -> FileLayout:
        """`path` is the data as it was given: the root of the files, or one list."""
        by_list = _split_lists(self.lists, wanted, self.files.root) if config.split_files is None else {}
        found: dict[str, Source] = {}
        if path.is_file():
            found[UNSPLIT] = partial(self.data.read_lists, [self.files.name_of(path)], [])
        elif "train" in by_list:  # otherwise the lists are found by their content, and training has the rest
            for split, lists in by_list.items():
                is_trainval = split == "train" and _TRAINVAL in map(_word, lists)
                found[split] = partial(self.data.read_lists, lists, by_list.get("val", []) if is_trainval else [])
        else:
            found = {split: partial(self.data.read_files, own) for split, own in by_split(self.annotations).items()}
        declared = {split: self._declared(split, name) for split, name in declared_splits(config).items()}
        return FileLayout(self.files.root, with_declared(found, declared))

    def _declared(self, split: str, name: str) -> Source:
        """A folder, a list, or the bare name of the list in each year's ImageSets, such as trainval."""
        path = declared_path(self.files.root, name)
        if path.is_dir():
            return partial(self.data.read_files, self.files.below(path))
        if path.is_file():
            return partial(self.data.read_lists, [self.files.name_of(path)], [])
        if "/" not in name and (named := _lists_named(self.lists, name, self.files.root)):
            return partial(self.data.read_lists, named, [])
        raise missing_annotations(split, path)


def home_of(name: str) -> str:
    """The folder that a list's names belong to, with its slash: VOC2007/ for VOC2007/ImageSets/Main/val.txt."""
    at = f"/{name.lower()}".rfind("/imagesets/")
    return name[: max(at, 0)]


def listed_samples(
    name: str, samples: Sequence[str], root: Path, reading: Reading[DetectionDataConfig]
) -> list[tuple[str, str | None]]:
    """Each line of a list, and which of the `samples` it names."""
    home = home_of(name)
    own = SampleNames([sample for sample in samples if sample.startswith(home)])
    return [
        (cells[0], own.find([*cells, stem_of(cells[0].replace("\\", "/"))]))
        for cells, _ in read_entries(root / name, reading)
    ]
