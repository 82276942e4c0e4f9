"""Which files of plain text are which split."""

import glob
import re
from pathlib import Path

from readers.errors import DataError
from readers.files import (
    contents,
    data_folder,
    declared_path,
    find_declared,
    is_leftover,
    natural_key,
    open_binary,
    walk,
)
from readers.formats import unrecognised
from readers.pretraining.settings import PretrainingDataConfig
from readers.side_files import suffix_of, without_packed_copies
from readers.splits import SPLIT_NAMES, split_of_name
from readers.text.rows import TABLE_SUFFIXES

_EXPECTED = "expected a text file, or a folder of .txt files"
_TEXT_SUFFIXES = ("", ".txt", ".text", ".raw", ".tokens", ".train", ".valid", ".dev", ".test")
_ABOUT_THE_DATA = re.compile(r"(?i)(?:readme|licen[cs]e|copying|citation)(?:\.|$)")
_HEAD_BYTES = 1024
_VOCABULARIES = ("vocab.txt", "vocabulary.txt", "merges.txt")


def find_splits(path: Path, config: PretrainingDataConfig) -> dict[str, list[Path]]:
    """The files of each split that has any. No file is in two."""
    folder = data_folder(path, f"does not exist; {_EXPECTED}")
    declared = {split: _declared(folder, split, config) for split in SPLIT_NAMES}
    owners = {file: split for split, files in declared.items() for file in files}  # so val and test outweigh train
    if path.is_dir():
        for file in _texts_in(path, config):
            split = _named_split(file.relative_to(path))
            if not declared[split]:
                owners.setdefault(file.absolute(), split)
    elif declared["train"]:
        raise DataError(f"{path}: is a file, so data.train_files does not apply; give its folder as --data.")
    else:
        owners.setdefault(path.absolute(), "train")
    if not owners:
        remedy = f"{_EXPECTED} that are not empty. Name files with other suffixes in data.train_files"
        raise unrecognised(path, f"{path}: holds {contents(path)}, but no text; {remedy}.")
    splits: dict[str, list[Path]] = {}
    for file, split in owners.items():
        if suffix_of(file) in TABLE_SUFFIXES:
            raise DataError(f"{file}: is a table or JSON; write only its text to a .txt file, one document per line.")
        splits.setdefault(split, []).append(file)
    return splits


def _named_split(relative: Path) -> str:
    return next(filter(None, map(split_of_name, relative.parts)), "train")


def _texts_in(folder: Path, config: PretrainingDataConfig) -> list[Path]:
    """A blank file is left out, and so listed as not read. So is a binary one without a suffix."""
    vocabularies = (*_VOCABULARIES, Path(config.vocabulary or "").name.lower())
    files = [folder / name for name in without_packed_copies(list(walk(folder)))]
    return [
        file
        for file in files
        if suffix_of(file) in _TEXT_SUFFIXES
        and file.name.lower() not in vocabularies
        and not _ABOUT_THE_DATA.match(file.name)
        and file.is_file()
        and _may_be_text(file)
    ]


def _may_be_text(file: Path) -> bool:
    """A file that is named as text and is damaged stays, so that reading it says what is wrong."""
    with open_binary(file) as opened:
        head = opened.read(_HEAD_BYTES)
    is_blank = not head.strip() and len(head) < _HEAD_BYTES
    return not is_blank and bool(file.suffix or b"\0" not in head)


def _declared(folder: Path, split: str, config: PretrainingDataConfig) -> list[Path]:
    files = []
    for name in getattr(config, f"{split}_files"):
        found = find_declared(folder, name, Path.exists)
        matches = [found] if found else _matching(folder, name)
        own = [file for one in matches for file in (_texts_in(one, config) if one.is_dir() else [one])]
        if not own:
            raise DataError(f"{folder / name}: there is no such text file; correct data.{split}_files.")
        files += [file.absolute() for file in own]
    return files


def _matching(folder: Path, pattern: str) -> list[Path]:
    names = glob.glob(str(declared_path(Path(), pattern)), root_dir=folder, recursive=True)  # noqa: PTH207 (absolute)
    return [folder / name for name in sorted(names, key=natural_key) if not is_leftover(Path(name).name)]
