"""Which file is the image list of which split."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from readers.errors import DataError, some
from readers.files import declared_path, find_named, list_folder
from readers.images.lists import MENTIONS_IMAGE
from readers.images.settings import ImageDataConfig, ImageListConfig
from readers.side_files import files_around, glance, peek, suffix_of, text_files, without_packed_copies
from readers.splits import LIST_ENDINGS, SPLIT_NAMES, split_of_name

SourceT = TypeVar("SourceT")

_ANNOTATED = re.compile(rb"(?i)\.[a-z]{3,4}[\"']?[ \t,;|]+[^\s,;|]")


def _names(stems: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(stem + ending + packed for stem in stems for ending in LIST_ENDINGS for packed in ("", ".gz"))


def find_lists(root: Path, folder: Path, given: Path | None, config: ImageListConfig) -> tuple[dict[str, Path], bool]:
    """The list of each split, looked for in `folder`; and whether that is only a `given` one of no split's name.

    A list that is set may lack its ending, as in data.val_list=test. One that is set to a folder is left out.
    """
    files = without_packed_copies(list_folder(folder)[1])
    declared = {"train": config.train_list, "val": config.val_list}
    sources = {}
    for split, stems in SPLIT_NAMES.items():
        setting = f"data.{split}_list"
        if given is not None and given.name.lower() in _names(stems):
            sources[split] = given
        elif name := declared.get(split):
            own = name if name in files else find_named(files, _names((name.lower(),)), folder, setting)
            path = folder / own if own else declared_path(root, name)
            if path.is_file() or not (path.is_dir() or name.lower() in SPLIT_NAMES["test"]):
                sources[split] = path
        elif name := find_named(files, _names(stems), folder, setting):
            sources[split] = folder / name
    if given is not None and given not in sources.values():
        val = {"val": sources["val"]} if config.val_list and "val" in sources else {}
        return {"train": given, **val}, not val
    is_chosen = given is not None or config.val_list or "train" in sources
    has_training_folder = any(name.lower() in SPLIT_NAMES["train"] for name in glance(root)[0])
    if has_training_folder and not is_chosen and not any(_ANNOTATED.search(peek(path)) for path in sources.values()):
        return {}, False  # only the names of a competition's test images
    return sources, False


def ignores_lists(folder: Path, config: ImageDataConfig) -> bool:
    """Whether data.layout=folders overrides lists with labels or masks. Lists of bare names still define splits."""
    if getattr(config, "layout", None) != "folders":
        return False
    return any(
        _ANNOTATED.search(peek(folder / name))
        for name in list_folder(folder)[1]
        if name.lower() in _names(SPLIT_NAMES["train"])
    )


def no_training_split(path: Path, sources: Mapping[str, object], config: ImageListConfig, expected: str) -> DataError:
    if not config.val_list or "val" not in sources:
        return DataError(f"{path}: has {some(sources)} but no training split; {expected}.")
    cause = "is a list, but there is no training list" if Path(str(sources["val"])).is_file() else "does not exist"
    return DataError(
        f"data.val_list: {sources['val']} {cause}; set data.train_list too. If the images are in folders, name the "
        "folder to validate on, or unset it and give the lists of their names in data.split_files."
    )


def with_chosen_validation(
    sources: dict[str, SourceT], config: ImageListConfig, folder: Callable[[str], SourceT | None]
) -> dict[str, SourceT]:
    """data.val_list may also name the test split, or a folder for which `folder` gives a source."""
    if not (name := config.val_list):
        return sources
    chosen = sources.get("test") if name.lower() in SPLIT_NAMES["test"] else folder(name)
    if chosen is None:
        raise DataError(f"data.val_list: {name} is neither a list nor a split of the data; unset it, or name a list.")
    return {**{split: source for split, source in sources.items() if source != chosen}, "val": chosen}


def lists_by_content(folder: Path, known: dict[str, Path], is_sample: Callable[[str], bool]) -> dict[str, Path]:
    """The `known` lists, and those of other names for the splits that they lack. A lone list of no split is `train`.

    `is_sample` tells whether a line that names an image is one of this task's.
    """
    found: dict[str | None, list[Path]] = {}
    for path in text_files(folder, files_around(folder, is_whole_data=False)):
        lines = [line for line in peek(path).decode("utf-8", "replace").splitlines()[:20] if line.strip()]
        num_samples = sum(MENTIONS_IMAGE.search(line) is not None and is_sample(line) for line in lines)
        if 2 * num_samples > len(lines) and suffix_of(path) != ".json" and path not in known.values():
            found.setdefault(split_of_name(path.name), []).append(path)
    if None in found:
        found.setdefault("train", found[None])
    for split in ("train", "val"):
        if split not in known and len(found.get(split, ())) > 1:
            names = some(path.name for path in found[split])
            raise DataError(f"{folder}: {names} could each be the list of {split}; name one with data.{split}_list.")
    return known | {
        split: paths[0] for split, paths in found.items() if split and split not in known and len(paths) == 1
    }
