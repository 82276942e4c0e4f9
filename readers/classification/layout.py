"""Where each split is, and what its class folders or its `path label` lines state, before any image is opened."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from readers.classification.columns import read_table
from readers.classification.multilabel import Labels, interpret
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
from readers.images.lists import ImageList, LabelRow, find_lists, mostly_missing, tell_heading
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
    labels: list[Labels] = field(default_factory=list)  # of each image
    listed_classes: set[str] = field(default_factory=set)  # with a sample, even a skipped one
    missed_labels: list[Labels] = field(default_factory=list)  # of the listed images that are skipped
    findings: Findings = field(default_factory=Findings)
    multi_label: bool = False

    def add(self, name: str, labels: Labels) -> None:
        self.names.append(name)
        self.labels.append(labels)
        self.listed_classes.update(labels)


_DISPUTED = "one path with different labels"
_FOLDER_LIST = "_classes.csv"  # Roboflow writes one into each split's folder, beside the images
EXPECTED = "expected DIR/train/<class>/<image> beside DIR/val, or DIR/<class>/<image>, or DIR/train.txt"


def list_class_folders(folder: Path, recursive: bool, multi_label: bool) -> LabelListing:
    class_folders, loose = list_folder(folder)
    loose = [name for name in loose if has_image_suffix(name)]
    if not class_folders:
        found = f"{len(loose)} images but no class folders (a flat folder)" if loose else "no class folders"
        raise DataError(f"{folder}: holds {found}; {EXPECTED}.")
    listing = LabelListing(folder, folder, list(dict.fromkeys(map(canonical, class_folders))), multi_label=multi_label)
    for name in loose:
        listing.findings.skip("image outside the class folders", str(folder / name))
    for class_folder in class_folders:
        labels = (canonical(class_folder),)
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
                listing.add(name, labels)
    return listing


def read_lists(
    roots: Mapping[Path, Path],
    class_list: ClassList | None,
    aliases: Sequence[str],
    multi_label: bool | None,
    reading: Reading[ClassificationDataConfig],
) -> list[LabelListing]:
    """A listing for each list, whose paths start from its root. Without a class list, the first defines the classes."""
    resolvers = {root: PathResolver(root) for root in roots.values()}
    known = frozenset(class_list.names if class_list else ())
    tables = []
    for source, root in roots.items():
        image_list = ImageList(source, load_lines(source, reading), resolvers[root].exists, known)
        tables.append(read_table(image_list, class_list, bool(multi_label), reading))
        tell_heading(source, image_list.heading, reading)
    if class_list and uses_aliases({row.label for row in tables[0].rows}, class_list.names, aliases):
        class_list = ClassList(class_list.source, aliases)
    labelling = interpret(tables, class_list, multi_label, reading)
    listings = []
    for (source, rows, *_), class_of in zip(tables, labelling.labels, strict=True):
        listing = LabelListing(source, roots[source], labelling.classes, multi_label=labelling.multi_label)
        labels = [class_of[row.label] for row in rows]
        if labelling.may_repeat:
            rows, labels = _joined(rows, labels, listing)
        listings.append(_resolve(listing, rows, labels, resolvers[listing.root]))
    return listings


def uses_aliases(labels: Collection[str], classes: Sequence[str], aliases: Sequence[str]) -> bool:
    return not set(aliases).difference(classes).isdisjoint(labels)


def _joined(
    rows: Sequence[LabelRow], labels: Sequence[Labels], listing: LabelListing
) -> tuple[list[LabelRow], list[Labels]]:
    """One row for each path, with the labels of all its rows."""
    position = {name: index for index, name in enumerate(listing.classes)}
    joined: dict[str, tuple[LabelRow, Labels]] = {}
    for row, own in zip(rows, labels, strict=True):
        path = posixpath.normpath(row.path)
        first, earlier = joined.setdefault(path, (row, own))
        if first is not row:
            joined[path] = (first, tuple(sorted({*earlier, *own}, key=position.__getitem__)))
            listing.findings.repair(
                "lines of one path joined", f"{listing.source.name} lines {first.line} and {row.line}"
            )
    return [row for row, _ in joined.values()], [own for _, own in joined.values()]


def _resolve(
    listing: LabelListing, rows: Sequence[LabelRow], labels: Sequence[Labels], resolver: PathResolver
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
    first_labels: dict[str, Labels] = {}
    disputed: dict[str, LabelRow] = {}
    for row, own, name in zip(rows, labels, names, strict=True):
        if name is not None:
            first_row.setdefault(name, row)
            if first_labels.setdefault(name, own) != own:
                disputed.setdefault(name, row)
    for row, own, spelling, name in zip(rows, labels, written, names, strict=True):
        listing.listed_classes.update(own)
        if name is None:
            findings.skip("missing file", f"{source.name} line {row.line} ({spelling})")
            listing.missed_labels.append(own)
        elif name in disputed:
            lines = f"lines {first_row[name].line} and {disputed[name].line}"
            is_first = _DISPUTED not in findings.skipped
            hint = "; if it has both, set data.multi_label=true" if is_first and not listing.multi_label else ""
            findings.skip(_DISPUTED, f"{source.name} {lines} ({name}{hint})")
            listing.missed_labels.append(own)
        else:
            if canonical(name) != canonical(spelling):
                findings.repair("letter case differs from the disk", f"{source.name} line {row.line} ({name})")
            if first_row[name] is not row:
                findings.warn("repeated path kept", f"{source.name} lines {first_row[name].line} and {row.line}")
            listing.add(name, own)
    return listing


@dataclass(frozen=True)
class ClassificationLayout:
    root: Path
    sources: dict[str, Path]  # a folder or list for each split found
    is_lists: bool = False
    is_unsplit: bool = False  # the one source has no split's name
    class_list: Path | None = None
    unused: Sequence[str] = ()  # folders beside those of the splits
    is_beside_images: bool = False  # each list's paths start from its own folder

    def describe(self) -> str:
        if self.is_unsplit and not self.is_lists:
            return f"Found class folders in {self.root}."
        paths = [path for path in (*self.sources.values(), self.class_list) if path is not None]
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
        """`multi_label` is None if the labels are to tell."""
        sources = [self.sources[split] for split in splits]
        if not self.is_lists:
            return [list_class_folders(source, reading.config.recursive, bool(multi_label)) for source in sources]
        class_list = ClassList("the run", known_classes) if known_classes else None
        if self.class_list is not None:
            class_list = read_class_list(self.class_list, reading)
            aliases = ()
        starts = {source: source.parent if self.is_beside_images else self.root for source in sources}
        roots = {source: declared_path(start, reading.config.image_root) for source, start in starts.items()}
        listings = dict(zip(roots, read_lists(roots, class_list, aliases, multi_label, reading), strict=True))
        return [listings[source] for source in sources]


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
    is_beside_images = not sources
    if is_beside_images:
        sources, is_unsplit = _lists_beside_images(root)
    if not sources:
        return None
    class_list = config.class_list or first_named(root, CLASS_LISTS)
    declared = declared_path(root, class_list) if class_list else None
    return ClassificationLayout(root, sources, True, is_unsplit, declared, is_beside_images=is_beside_images)


def _lists_beside_images(root: Path) -> tuple[dict[str, Path], bool]:
    """The list of each split that has no class folders, and whether the root is the only one."""

    def is_listed(folder: Path) -> bool:
        return (folder / _FOLDER_LIST).is_file() and not list_folder(folder)[0]

    if is_listed(root):
        return {"train": root / _FOLDER_LIST}, True
    folders, _ = list_folder(root)
    found = {split: find_named(folders, names, root, "--data") for split, names in SPLIT_NAMES.items()}
    splits = {split: root / name for split, name in found.items() if name is not None}
    if not any(map(is_listed, splits.values())):
        return {}, False
    return {split: folder / _FOLDER_LIST for split, folder in splits.items()}, False
