"""Where each split is, and what its class folders or its `path label` lines state, before any image is opened."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from readers.classification.labels import name_labels
from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError, some
from readers.files import (
    PathResolver,
    canonical,
    data_folder,
    declared_path,
    find_named,
    first_named,
    list_folder,
    walk,
)
from readers.findings import Findings
from readers.images.decode import has_image_suffix
from readers.images.lists import LabelRow, find_lists, mostly_missing, parse_rows, tell_heading
from readers.reading import Reading
from readers.splits import SPLIT_NAMES
from readers.text.class_lists import CLASS_LISTS, ClassList, read_class_list
from readers.text.lines import load_lines


@dataclass
class LabelListing:
    source: Path  # the folder or list file, for messages
    root: Path
    classes: list[str]  # that this split declares, whether or not they have images
    names: list[str] = field(default_factory=list)  # of the image files, from `root`
    labels: list[str] = field(default_factory=list)  # a class name for each image
    listed_classes: set[str] = field(default_factory=set)  # with a sample, even a skipped one
    missed_labels: list[str] = field(default_factory=list)  # of the listed images that are skipped
    findings: Findings = field(default_factory=Findings)

    def add(self, name: str, label: str) -> None:
        self.names.append(name)
        self.labels.append(label)
        self.listed_classes.add(label)


EXPECTED = "expected DIR/train/<class>/<image> beside DIR/val, or DIR/<class>/<image>, or DIR/train.txt"


def list_class_folders(folder: Path, recursive: bool) -> LabelListing:
    class_folders, loose = list_folder(folder)
    loose = [name for name in loose if has_image_suffix(name)]
    if not class_folders:
        found = f"{len(loose)} images but no class folders (a flat folder)" if loose else "no class folders"
        raise DataError(f"{folder}: holds {found}; {EXPECTED}.")
    listing = LabelListing(folder, folder, list(dict.fromkeys(map(canonical, class_folders))))
    for name in loose:
        listing.findings.skip("image outside the class folders", str(folder / name))
    for class_folder in class_folders:
        label = canonical(class_folder)
        for inner in walk(folder / class_folder):
            name = f"{class_folder}/{inner}"
            if not recursive and "/" in inner:
                if has_image_suffix(name):
                    raise DataError(
                        f"{folder / class_folder}: images are nested a level too deep, such as {name}; {EXPECTED}. "
                        "Point --data further down, or set data.recursive=true if they all are one class."
                    )
                listing.findings.skip("not an image", str(folder / name), sample=False)
            else:
                listing.add(name, label)
    return listing


def read_lists(
    sources: Sequence[Path],
    root: Path,
    class_list: ClassList | None,
    reading: Reading[ClassificationDataConfig],
) -> list[LabelListing]:
    """A listing for each list. Without a class list, the first one defines the classes."""
    resolver = PathResolver(root)
    known = frozenset(class_list.names if class_list else ())
    lists = {source: _read_rows(source, resolver, known, reading) for source in sources}
    classes, class_of = name_labels(lists, class_list, reading.config)
    return [_resolve(LabelListing(source, root, classes), lists[source], class_of, resolver) for source in sources]


def _read_rows(
    source: Path, resolver: PathResolver, classes: frozenset[str], reading: Reading[ClassificationDataConfig]
) -> list[LabelRow]:
    rows, passed_over = parse_rows(source, load_lines(source, reading), resolver.exists, classes)
    tell_heading(source, passed_over, reading)
    return rows


def _resolve(
    listing: LabelListing, rows: Sequence[LabelRow], class_of: dict[str, str], resolver: PathResolver
) -> LabelListing:
    """Fill the listing with the rows whose file is found and whose label is undisputed."""
    source = listing.source
    findings = listing.findings
    written = [posixpath.normpath(row.path) for row in rows]
    names = [resolver.resolve(name) for name in written]
    if 2 * names.count(None) > len(rows):
        first = names.index(None)
        how_many = f"{names.count(None)} of {len(rows)} listed files are missing"
        raise mostly_missing(source, how_many, written[first], rows[first].line, resolver)
    first_row: dict[str, LabelRow] = {}
    disputed: dict[str, LabelRow] = {}
    for row, name in zip(rows, names, strict=True):
        if name is not None and class_of[first_row.setdefault(name, row).label] != class_of[row.label]:
            disputed.setdefault(name, row)
    for row, spelling, name in zip(rows, written, names, strict=True):
        if name is None:
            findings.skip("missing file", f"{source.name} line {row.line} ({spelling})")
            listing.missed_labels.append(class_of[row.label])
        elif name in disputed:
            lines = f"lines {first_row[name].line} and {disputed[name].line}"
            findings.skip("one path with different labels", f"{source.name} {lines} ({name})")
            listing.missed_labels.append(class_of[row.label])
        else:
            if canonical(name) != canonical(spelling):
                findings.repair("letter case differs from the disk", f"{source.name} line {row.line} ({name})")
            if first_row[name] is not row:
                findings.warn("repeated path kept", f"{source.name} lines {first_row[name].line} and {row.line}")
            listing.add(name, class_of[row.label])
    listing.listed_classes.update(class_of[row.label] for row in rows)
    return listing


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
    root = data_folder(path)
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
