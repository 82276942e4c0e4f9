"""Image lists: a `path label` pair a line, with an optional class list."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from readers.class_lists import ClassList
from readers.classification.labels import name_labels
from readers.classification.listing import Listing
from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError
from readers.files import PathResolver, canonical
from readers.images.list_files import paths_exist, tell_heading
from readers.images.list_format import Row, parse_rows
from readers.text_files import load_text


def read_lists(
    sources: Sequence[Path],
    root: Path,
    class_list: ClassList | None,
    config: ClassificationDataConfig,
    detected: list[str],
) -> list[Listing]:
    """A listing for each list. Without a class list, the first one defines the classes."""
    resolver = PathResolver(root)
    known = frozenset(class_list.names if class_list else ())
    lists = {source: _read_rows(source, resolver, known, config, detected) for source in sources}
    classes, class_of = name_labels(lists, class_list, config)
    return [_resolve(Listing(source, root, classes), lists[source], class_of, resolver) for source in sources]


def _read_rows(
    source: Path, resolver: PathResolver, classes: frozenset[str], config: ClassificationDataConfig, detected: list[str]
) -> list[Row]:
    def paths_in(lines: list[str]) -> list[str]:
        return [row.path for row in parse_rows(source, lines, resolver.exists, classes)[0]]

    lines = load_text(source, config, detected, fits=paths_exist(paths_in, resolver)).lines()
    rows, passed_over = parse_rows(source, lines, resolver.exists, classes)
    tell_heading(source, passed_over, detected)
    return rows


def _resolve(listing: Listing, rows: Sequence[Row], class_of: dict[str, str], resolver: PathResolver) -> Listing:
    """Fill the listing with the rows whose file is found and whose label is undisputed."""
    source, findings = listing.source, listing.findings
    written = [posixpath.normpath(row.path) for row in rows]
    names = [resolver.resolve(name) for name in written]
    if 2 * names.count(None) > len(rows):
        first = names.index(None)
        raise DataError(
            f"{source}: {names.count(None)} of {len(rows)} listed files are missing, starting with "
            f"{resolver.full(written[first])} (line {rows[first].line}); paths start from the root {resolver.root}, "
            "so correct them or set data.image_root."
        )
    first_row: dict[str, Row] = {}
    disputed: dict[str, Row] = {}
    for row, name in zip(rows, names, strict=True):
        if name is not None and class_of[first_row.setdefault(name, row).label] != class_of[row.label]:
            disputed.setdefault(name, row)
    for row, spelling, name in zip(rows, written, names, strict=True):
        if name is None:
            findings.skip("missing file", f"{source.name} line {row.line} ({spelling})", truth=class_of[row.label])
        elif name in disputed:
            lines = f"lines {first_row[name].line} and {disputed[name].line}"
            findings.skip(
                "one path with different labels", f"{source.name} {lines} ({name})", truth=class_of[row.label]
            )
        else:
            if canonical(name) != canonical(spelling):
                findings.repair("letter case differs from the disk", f"{source.name} line {row.line} ({name})")
            if first_row[name] is not row:
                findings.warn("repeated path kept", f"{source.name} lines {first_row[name].line} and {row.line}")
            listing.add(name, class_of[row.label])
    listing.listed_classes.update(class_of[row.label] for row in rows)
    return listing
