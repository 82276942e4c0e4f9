"""Lists of the images of each split, as the VOC devkit keeps them in ImageSets/."""

import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path

from readers.detection.pairing import DataFiles, is_blank, stem_of
from readers.detection.settings import DetectionDataConfig
from readers.reading import Reading
from readers.splits import split_of_word
from readers.text.split_files import SampleNames, read_entries

TRAINVAL = "trainval"


def image_sets(files: DataFiles, task: str) -> list[str]:
    """The lists in ImageSets/TASK of each year, or directly in ImageSets."""
    texts = [name for name in files.names if name.lower().endswith(".txt")]
    for folder in (f"/imagesets/{task}", "/imagesets"):
        if found := [name for name in texts if f"/{posixpath.dirname(name).lower()}".endswith(folder)]:
            return found
    return []


def lists_named(lists: Iterable[str], word: str, root: Path) -> list[str]:
    """Scripts that divide a set often write an empty list for a split that it lacks."""
    return [name for name in lists if _word(name) == _word(word) and not is_blank(root / name)]


def _word(name: str) -> str:
    word = stem_of(name).lower().removesuffix("_list").replace("train_val", TRAINVAL)
    return split_of_word(word) or word


def split_lists(lists: Sequence[str], wanted: Iterable[str], root: Path) -> dict[str, list[str]]:
    """By split. A folder without a training list gives its `trainval`. A class's list, such as cat_val, is no split."""
    found = {split: lists_named(lists, split, root) for split in ("train", "val", "test", *wanted)}
    folders = set(map(posixpath.dirname, found["train"]))
    found["train"] += [name for name in lists_named(lists, TRAINVAL, root) if posixpath.dirname(name) not in folders]
    return {split: names for split, names in found.items() if names}


def held_back(split: str, lists: dict[str, list[str]]) -> list[str]:
    """The lists whose samples a split leaves out: validation's, where `trainval` stands in for training."""
    has_trainval = split == "train" and TRAINVAL in map(_word, lists[split])
    return lists.get("val", []) if has_trainval else []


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
