"""Split files, which assign samples to splits. They are recognised by the sample names in them."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from readers.errors import DataError, some
from readers.files import canonical, require_declared
from readers.reading import Reading
from readers.settings import DataConfig
from readers.side_files import peek, suffix_of, text_files
from readers.splits import split_of_name, split_of_word
from readers.text.json_files import load_json
from readers.text.lines import load_lines
from readers.text.rows import filled_lines, find_separator, split_line, unquote

SPLIT_FIELDS = ("split", "subset", "set", "phase", "partition")

_MAX_BYTES = 1 << 27
_MENTIONS_SPLIT = re.compile(rb"(?i)(?<![a-z/\\])(?:train|val|test|dev)[a-z]{0,7}(?![a-z0-9/\\._-])")
_NO_SPLIT_FILE = re.compile(r"(?i)block|black|missing|exclu|bad|corrupt|error|log\b|result|pred|score")
# A column of 0 and 1, and the split that each stands for.
_FLAGS = {"is_valid": ("train", "val"), "is_val": ("train", "val"), "is_test": ("train", "test")}
_FLAGS |= dict.fromkeys(("is_train", "is_training"), ("test", "train"))
SPLIT_COLUMNS = (*SPLIT_FIELDS, *_FLAGS)
_TRUTH = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}

Entry = tuple[Sequence[str], str | None]  # the cells of which one may name a sample, and the split if it is given


class SampleNames:
    """Finds a sample by its path, with or without folders and suffix."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    @cached_property
    def _by_spelling(self) -> dict[str, str | None]:
        """None for a spelling that several samples share."""
        found: dict[str, str | None] = {}
        for name in self.names:
            for tail in _tails(name):
                for spelling in {tail, posixpath.splitext(tail)[0]}:
                    found[spelling] = name if found.get(spelling, name) == name else None
        return found | {canonical(name): name for name in self.names}

    def find(self, cells: Iterable[str]) -> str | None:
        """A cell may have further folders in front of a sample's whole path, but no other ones."""
        for cell in cells:
            for at, tail in enumerate(_tails(cell)):
                for spelling in (tail,) if tail[-1:].isdigit() else (tail, posixpath.splitext(tail)[0]):
                    name = self._by_spelling.get(spelling)
                    if name and (not at or name.count("/") == spelling.count("/")):
                        return name
        return None


def _tails(path: str) -> list[str]:
    parts = canonical(path[:1000]).replace("\\", "/").split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]


def read_entries(path: Path, reading: Reading[DataConfig]) -> list[Entry]:
    """The entries of a list, a table or a JSON file that may name samples."""
    if suffix_of(path) == ".json":
        return _json_entries(load_json(path, reading))
    lines = [line for _, line in filled_lines(load_lines(path, reading)) if not line.startswith("#")]
    separator = find_separator(lines[:50]) or " "
    rows = [[unquote(cell) for cell in split_line(line, separator)] for line in lines]
    if stated := _split_column(rows):
        return [(_by_likelihood(row), split) for row, split in zip(rows, stated, strict=True) if split]
    # A bare number among other cells is more likely a count or a label than a file's name.
    return [
        ([unquote(line), *(cell for cell in row if not cell.isdecimal())], None)
        for line, row in zip(lines, rows, strict=True)
    ]


def _by_likelihood(cells: list[str]) -> list[str]:
    return sorted(cells, key=lambda cell: ("." not in cell, cell.isdecimal()))


def _json_entries(document: Any) -> list[Entry]:
    def listed(items: Any, split: str | None) -> list[Entry]:
        return [([str(item)], split) for item in items if type(item) in (str, int)] if isinstance(items, list) else []

    if not isinstance(document, dict):
        return listed(document, None)
    entries: list[Entry] = []
    for key, value in document.items():
        entries += [([key], split_of_word(value))] if isinstance(value, str) else listed(value, split_of_name(key))
    return entries


def _split_column(rows: Sequence[list[str]]) -> list[str | None]:
    """Each row's split, if a column holds nothing else. Empty if none does."""
    width = max(map(len, rows[:50]), default=0)
    for column in range(width if width > 1 else 0):
        cells = [row[column].lower() if column < len(row) else "" for row in rows]
        meanings = next((_FLAGS[cell] for cell in cells[:10] if cell in _FLAGS), None)
        splits = [meanings[_TRUTH[cell]] if meanings and cell in _TRUTH else split_of_word(cell) for cell in cells]
        num_known = len(splits) - splits.count(None)
        is_headed = not set(SPLIT_FIELDS).isdisjoint(cells[:10])
        if num_known > 1 and (is_headed or num_known >= min(0.9 * len(rows), len(rows) - 1)):
            return splits
    return []


def _read_assignments(path: Path, samples: SampleNames, reading: Reading[DataConfig]) -> list[tuple[str, str]]:
    """The samples that a file names, with their splits. Empty unless it is about these samples."""
    named = None if reading.has_used(path) else split_of_name(path.name)  # train.csv may be the list of all samples
    if not named and not _MENTIONS_SPLIT.search(peek(path)):
        return []
    entries = [(cells, split or named) for cells, split in read_entries(path, reading.trial())]
    found = [(name, split) for cells, split in entries if split and (name := samples.find(cells))]
    return found if 2 * len(found) >= min(len(entries), len(samples.names)) else []


def _find_assignments(
    samples: SampleNames, declared: Sequence[str] | None, elsewhere: Collection[str], reading: Reading[DataConfig]
) -> dict[Path, list[tuple[str, str]]]:
    found = {}
    for name in declared or ():
        path = require_declared(reading.folder, name, "split_files")
        if not (statement := _read_assignments(path, samples, reading)):
            raise DataError(
                f"{path}: does not assign the samples (such as {some(samples.names, 2)}) to splits; list their names "
                "in train.txt and val.txt or in a table with a column `split`, or correct data.split_files."
            )
        found[path] = statement
    for path in text_files(reading.folder, reading.files) if declared is None else ():
        is_annotation = suffix_of(path) == ".json" and reading.has_used(path)
        is_other = split_of_name(path.name) in elsewhere or _NO_SPLIT_FILE.search(path.name)
        if is_annotation or is_other or not path.is_file() or path.stat().st_size > _MAX_BYTES:
            continue
        try:
            if statement := _read_assignments(path, samples, reading):
                found[path] = statement
        except DataError as error:
            reading.warn(
                f"{reading.short(path)} may be a split file, but is ignored because it cannot be read: {error}"
            )
    return found


def splits_in_names(names: Sequence[str], telling_part: Callable[[str], str]) -> dict[str, str]:
    """Each sample's split, from a part of its name such as the folder. Empty unless every name gives one."""
    by_part: dict[str, str] = {}
    for part in map(telling_part, names):
        if part not in by_part:
            if (split := split_of_name(part)) is None:
                return {}
            by_part[part] = split
    return {name: by_part[telling_part(name)] for name in names} if len(set(by_part.values())) > 1 else {}


def stated_splits(
    names: Sequence[str],
    declared: Sequence[str] | None,
    reading: Reading[DataConfig],
    own: tuple[Path, Mapping[str, str]] | None = None,
    by_name: Mapping[str, str] | None = None,
    elsewhere: Collection[str] = (),
) -> dict[str, str]:
    """The split that the user's files give each sample. Empty if they define no splits.

    `declared` is data.split_files, `own` what the annotations themselves state, and `by_name` what the samples' names
    do, which counts only if nothing else does. If no training samples are named, they are all the rest. Otherwise
    the rest is in no split. The splits `elsewhere` have samples of their own, which may have the same names as these.
    """
    if reading.config.has_first_rules and declared is None:
        return {}
    statements = _find_assignments(SampleNames(names), declared, elsewhere, reading)
    if declared is None and reading.path and reading.path.is_file():  # its neighbours must account for all of it
        listed = {name for statement in statements.values() for name, _ in statement}
        statements = {
            path: found
            for path, found in statements.items()
            if reading.has_used(path) or len(listed) == len(set(names))
        }
    if own and own[1] and declared is None:
        statements[own[0]] = list(own[1].items())
    splits = _agreed(statements, reading) or dict(by_name if by_name and declared is None else {})
    if "train" not in splits.values():
        splits = dict.fromkeys(names, "train") | splits
    counts = Counter(splits[name] for name in names if name in splits)
    if len(counts) < 2:
        return {}
    reading.use(statements)
    sources = list(map(reading.short, statements))
    for field in [field for field in reading.fields if field[0] in sources]:
        if field[1].partition("=")[0].lower() in SPLIT_COLUMNS:
            del reading.fields[field]  # it is used after all
    sizes = some(f"{split} {count:,}" for split, count in counts.items())
    source = some(sources) or "the samples' names"
    reading.note(f"The splits are taken from {source}: {sizes} (data.split_files).")
    if rest := [name for name in names if name not in splits]:
        reading.warn(f"{len(rest):,} samples are in none of these splits and are not used: {some(rest, 3)}.")
    return splits


def _agreed(statements: Mapping[Path, list[tuple[str, str]]], reading: Reading[DataConfig]) -> dict[str, str]:
    splits: dict[str, str] = {}
    places: dict[str, Path] = {}
    for path, statement in statements.items():
        for name, split in statement:
            first = places.setdefault(name, path)
            if splits.setdefault(name, split) != split:
                raise DataError(
                    f"{first} puts {name} in {splits[name]}, but {reading.short(path)} puts it in {split}; correct one "
                    "of them, or name the files to use (such as those of one fold) in data.split_files."
                )
    return splits
