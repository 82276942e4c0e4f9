"""What a split's class folders or its `path label` lines state, before any image is opened."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from readers.classification.columns import LabelTable, read_table
from readers.classification.multilabel import Labels, interpret
from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError
from readers.files import PathResolver, canonical, list_folder, path_repair, walk
from readers.findings import Findings
from readers.formats import unrecognised
from readers.images.decode import has_image_suffix
from readers.images.lists import ImageList, LabelRow, mostly_missing, note_heading
from readers.reading import Reading
from readers.settings import DataConfig
from readers.text.class_lists import ClassList
from readers.text.class_search import ClassSearch
from readers.text.lines import load_lines


@dataclass
class LabelListing:
    source: Path  # the folder or list file, for messages
    root: Path
    classes: list[str]  # that this split declares, whether or not they have images
    names: list[str] = field(default_factory=list)  # of the image files, from `root`
    labels: list[Labels] = field(default_factory=list)  # of each image
    listed_classes: set[str] = field(default_factory=set)  # with a sample, even a skipped one
    skipped: list[tuple[str, str, str, Labels]] = field(default_factory=list)  # name, cause, example and labels
    findings: Findings = field(default_factory=Findings)
    multi_label: bool = False

    def add(self, name: str, labels: Labels) -> None:
        self.names.append(name)
        self.labels.append(labels)
        self.listed_classes.update(labels)


_CONFLICTING = "one path with different labels"
_ABOUT_SAMPLES = re.compile(r"(?i)split|meta|list|annot|imagesets")
EXPECTED = "expected DIR/train/<class>/<image> beside DIR/val, or DIR/<class>/<image>, or DIR/train.txt"


def _holds_side_files(folder: Path) -> bool:
    files = list(walk(folder)) if _ABOUT_SAMPLES.search(folder.name) else []
    return bool(files) and not any(map(has_image_suffix, files))


def list_class_folders(folder: Path, recursive: bool, multi_label: bool) -> LabelListing:
    class_folders, loose = list_folder(folder)
    class_folders = [name for name in class_folders if not _holds_side_files(folder / name)]
    loose = [name for name in loose if has_image_suffix(name)]
    if not class_folders:
        found = f"{len(loose)} images but no class folders (a flat folder)" if loose else "no class folders"
        raise unrecognised(folder, f"{folder}: holds {found}; {EXPECTED}.")
    listing = LabelListing(folder, folder, list(dict.fromkeys(map(canonical, class_folders))), multi_label=multi_label)
    for name in loose:
        listing.findings.skip("image outside the class folders", str(folder / name))
    for class_folder in class_folders:
        labels = (canonical(class_folder),)
        for inner in walk(folder / class_folder):
            name = f"{class_folder}/{inner}"
            if not recursive and "/" in inner:
                if has_image_suffix(name):
                    raise unrecognised(
                        folder,
                        f"{folder / class_folder}: images are nested a level too deep, such as {name}; {EXPECTED}. "
                        "Point --data at the folder that holds the class folders, or set data.recursive=true if the "
                        "sub-folders belong to one class.",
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
        note_heading(source, image_list.heading, reading)
    _refuse_other_task(tables[0])
    if class_list is None and not any(table.heads for table in tables) and reading.config.labels != "names":
        class_list = ClassSearch([], reading).fitting(_written_classes(tables), reading.config.label_offset)
    if class_list and uses_aliases({row.label for row in tables[0].rows}, class_list.names, aliases):
        class_list = ClassList(class_list.source, aliases)
    labelling = interpret(tables, class_list, multi_label, reading)
    listings = []
    for (source, rows, *_), class_of in zip(tables, labelling.labels, strict=True):
        listing = LabelListing(source, roots[source], labelling.classes, multi_label=labelling.multi_label)
        labels = [class_of[row.label] for row in rows]
        if labelling.may_repeat:
            rows, labels = _joined(rows, labels, listing)
        listings.append(resolve_rows(listing, rows, labels, resolvers[listing.root], reading.config))
    return listings


def _refuse_other_task(table: LabelTable) -> None:
    if 2 * sum(has_image_suffix(row.label) for row in table.rows[:100]) > len(table.rows[:100]):
        row = next(row for row in table.rows if has_image_suffix(row.label))
        raise DataError(
            f"{table.source}, line {row.line}: the label {row.label!r} is an image, as in a list of images and their "
            "masks; give each image a class, or segment them with a config such as small/deeplabv3p."
        )


def _written_classes(tables: Sequence[LabelTable]) -> set[str]:
    """The labels, or the numbers of the classes if each label is several numbers."""
    written = {row.label for table in tables for row in table.rows}
    parts = [re.split(r"[\s,;|]+", label) for label in written]
    if not all(part.isdecimal() for own in parts for part in own):
        return written
    numbers = {part for own in parts for part in own}
    return set(map(str, range(max(map(len, parts))))) if numbers <= {"0", "1"} and len(parts[0]) > 1 else numbers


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
            lines = f"{listing.source.name} lines {first.line} and {row.line}"
            listing.findings.repair("lines of one path joined", f"{lines} (the image gets the labels of both)")
    return [row for row, _ in joined.values()], [own for _, own in joined.values()]


def resolve_rows(
    listing: LabelListing,
    rows: Sequence[LabelRow],
    labels: Sequence[Labels],
    resolver: PathResolver,
    config: DataConfig,
) -> LabelListing:
    """Fill the listing with the rows whose file is found and whose path has no conflicting labels."""
    source = listing.source
    findings = listing.findings
    written = [posixpath.normpath(row.path) for row in rows]
    names = resolver.resolve_all(written, not config.has_first_rules)
    if 2 * names.count(None) > len(rows):
        first = names.index(None)
        how_many = f"{names.count(None)} of {len(rows)} listed files are missing"
        raise mostly_missing(source, how_many, written[first], rows[first].line, resolver)
    first_row: dict[str, LabelRow] = {}
    first_labels: dict[str, Labels] = {}
    conflicting: dict[str, LabelRow] = {}
    for row, own, name in zip(rows, labels, names, strict=True):
        if name is not None:
            first_row.setdefault(name, row)
            if first_labels.setdefault(name, own) != own:
                conflicting.setdefault(name, row)
    for row, own, spelling, name in zip(rows, labels, written, names, strict=True):
        listing.listed_classes.update(own)
        if name is None:
            listing.skipped.append((spelling, "missing file", f"{source.name} line {row.line} ({spelling})", own))
        elif name in conflicting:
            lines = f"lines {first_row[name].line} and {conflicting[name].line}"
            is_first = row is first_row[name] and name == next(iter(conflicting))
            hint = "; if it has both, set data.multi_label=true" if is_first and not listing.multi_label else ""
            listing.skipped.append((name, _CONFLICTING, f"{source.name} {lines} ({name}{hint})", own))
        else:
            if name != spelling and (repair := path_repair(spelling, name)):
                findings.repair(repair, f"{source.name} line {row.line} ({name})")
            if first_row[name] is not row:
                findings.warn("repeated path kept", f"{source.name} lines {first_row[name].line} and {row.line}")
            listing.add(name, own)
    return listing
