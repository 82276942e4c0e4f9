"""Where each split's images are: in trainA and trainB, in class folders, or named in a table of attributes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from readers.classification.layout import find_layout as find_class_folders
from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError, some
from readers.files import PathResolver, data_folder, declared_path, list_folder
from readers.formats import unrecognised
from readers.image_translation.settings import ImageTranslationDataConfig
from readers.image_translation.tables import presence
from readers.images.decode import has_image_suffix
from readers.images.lists import MENTIONS_IMAGE
from readers.reading import Reading
from readers.side_files import files_around, glance, peek, suffix_of, text_files
from readers.splits import SPLIT_OF, split_of_name
from readers.text.lines import load_lines
from readers.text.rows import split_rows

EXPECTED = (
    "expected DIR/trainA beside DIR/trainB, or DIR/<class>/<image>, or a table of the images' attributes, "
    "such as CelebA's list_attr_celeba.txt or a CSV file"
)
_Reading = Reading[ImageTranslationDataConfig]
_DOMAIN_FOLDER = re.compile(rf"(?i)({'|'.join(SPLIT_OF)})[_ -]?([a-z])")
_PARTITION = "list_eval_partition"  # CelebA's
_PARTS = {"0": "train", "1": "val", "2": "test"}
_SAMPLE_PATHS = 20


@dataclass(frozen=True)
class Layout:
    kind: Literal["domain folders", "class folders", "table"]
    root: Path
    sources: dict[str, list[Path]]  # by split: its table, its folder of class folders, or a folder for each domain

    def describe(self) -> str:
        names = [path.name for paths in self.sources.values() for path in paths if path != self.root]
        what = "attributes" if self.kind == "table" else self.kind
        return f"Found {what} in {self.root}{f': {some(names)}' if names else ''}."


def find_layout(path: Path, prefers_folders: bool, reading: _Reading) -> Layout:
    """A table comes first, unless the model `prefers_folders` and there are those of trainA's kind."""
    root = data_folder(path)
    if path.is_file():
        return Layout("table", root, {"train": [path]})
    tables = {} if _names_folders(reading) else _tables(root, reading)
    domains = _domain_folders(root)
    if domains and (prefers_folders or not tables):
        return Layout("domain folders", root, domains)
    if tables:
        return Layout("table", root, {split: [_only(found)] for split, found in tables.items()})
    with_images = [inner for inner, names in reading.files.items() if inner and any(map(has_image_suffix, names))]
    has_classes = len([inner for inner in with_images if not split_of_name(inner.split("/")[-2])]) > 1
    if not has_classes and not reading.config.recursive:
        raise unrecognised(root, f"{root}: holds neither two folders of images nor a table of attributes; {EXPECTED}.")
    found = find_class_folders(root, ClassificationDataConfig(layout="folders", recursive=reading.config.recursive))
    return Layout("class folders", root, {split: [folder] for split, folder in found.sources.items()})


def _names_folders(reading: _Reading) -> bool:
    """Whether data.attributes chooses among class folders."""
    folders = {inner.rstrip("/").rpartition("/")[2].casefold() for inner in reading.files}
    chosen = {name.casefold() for name in reading.config.attributes or ()}
    return len(chosen) > 1 and chosen <= folders


def _domain_folders(root: Path) -> dict[str, list[Path]]:
    """trainA, trainB, testA and the like. Empty without a trainA or a testA."""
    matches = [match for name in list_folder(root)[0] if (match := _DOMAIN_FOLDER.fullmatch(name))]
    if not any(match[2].upper() == "A" for match in matches):
        return {}
    found: dict[str, list[Path]] = {}
    for match in matches:
        found.setdefault(SPLIT_OF[match[1].lower()], []).append(root / match[0])
    return {split: found[split] for split in ("train", "val", "test") if split in found}


def _has_flags(path: Path) -> bool:
    lines = [line for line in peek(path).decode("utf-8", "replace").splitlines() if line.strip()][:20]
    rows = [re.split(r"[\s,;|\"']+", line) for line in lines if MENTIONS_IMAGE.search(line)]
    with_flags = sum(any(presence(cell) is not None for cell in row) for row in rows)
    has_header = bool(lines) and not MENTIONS_IMAGE.search(lines[0])
    return has_header and 2 * with_flags > len(rows)


def _names_columns(path: Path, names: Sequence[str]) -> bool:
    start = peek(path).decode("utf-8", "replace").casefold()
    return bool(names) and all(name.casefold() in start for name in names) and MENTIONS_IMAGE.search(start) is not None


def _tables(root: Path, reading: _Reading) -> dict[str, list[Path]]:
    """By split. Those with `attr` in their names come before the others, of which CelebA has several."""
    files = [file for file in text_files(root, reading.files) if suffix_of(file) != ".json"]
    files = [file for file in files if not file.name.lower().startswith(_PARTITION)]
    tables = [file for file in files if _names_columns(file, reading.config.attributes or ())]
    tables = tables or list(filter(_has_flags, files))
    found: dict[str, list[Path]] = {}
    for table in [file for file in tables if "attr" in file.name.lower()] or tables:
        found.setdefault(split_of_name(table.name) or split_of_name(table.parent.name) or "train", []).append(table)
    return found


def _only(tables: Sequence[Path]) -> Path:
    if len(tables) > 1:
        raise DataError(f"{some(tables)} could each be the table of attributes; give one of them as --data.")
    return tables[0]


def _data_root(table: Path, root: Path) -> Path:
    """CelebA keeps its lists in Anno, beside Img and Eval."""
    return root.parent if table.parent == root and root.name.lower().startswith("anno") else root


def image_root(table: Path, paths: Sequence[str], root: Path, reading: _Reading) -> Path:
    """The folder that a table's paths start from: its own, the data's, or the only other one that has its images."""
    if reading.config.image_root:
        return declared_path(root, reading.config.image_root)
    sample = paths[:: max(len(paths) // _SAMPLE_PATHS, 1)]

    def fits(folder: Path) -> bool:
        return 2 * sum(map(PathResolver(folder).exists, sample)) >= len(sample)

    if near := next(filter(fits, (table.parent, root)), None):
        return near
    top = _data_root(table, root)
    fitting = [top / inner for inner in files_around(top, is_whole_data=True) if fits(top / inner)]
    fitting = [one for one in fitting if split_of_name(one.name) == (split_of_name(table.name) or "")] or fitting
    if len(fitting) > 1:
        raise DataError(f"{table}: its images are in each of {some(fitting)}; set data.image_root to one of them.")
    if not fitting:
        return table.parent  # the missing files are reported from here
    reading.note(f"The paths of {table.name} start from {reading.short(fitting[0])} (data.image_root).")
    return fitting[0]


def celeba_partition(table: Path, root: Path, reading: _Reading) -> tuple[Path, dict[str, str]] | None:
    """list_eval_partition.txt, and the split that it gives each image by a number."""
    folders = (table.parent, root, _data_root(table, root) / "Eval")
    files = [folder / name for folder in folders for name in sorted(glance(folder)[1])]
    path = next((file for file in files if file.name.lower().startswith(_PARTITION)), None)
    if path is None or reading.config.split_files is not None:
        return None
    splits = {}
    for line, fields in split_rows(load_lines(path, reading)):
        if len(fields) == 2 and fields[1] in _PARTS:
            splits[fields[0]] = _PARTS[fields[1]]
        elif splits or (len(fields) == 2 and has_image_suffix(fields[0])):
            raise DataError(
                f"{path}, line {line}: expected an image and 0, 1 or 2 (training, validation or test), found "
                f"{some(fields)[:80]!r}; correct it, or set data.split_files=[] to take a validation split from the "
                "training images instead."
            )
    return path, splits
