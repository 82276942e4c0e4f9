"""Files that name the classes, in order."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readers.errors import DataError, some
from readers.files import canonical
from readers.reading import Reading
from readers.settings import DataConfig
from readers.side_files import suffix_of
from readers.text.json_files import load_json, shown
from readers.text.lines import load_lines
from readers.text.rows import LABEL_HEADS, filled_lines, unquote

_CLASS_HEADS = LABEL_HEADS | {"id", "index", "idx", "name", "label_id", "label_name", "编号", "名称"}
_INDEX_FIRST = re.compile(r"""["']?([0-9]{1,9})["']?(?:\s*[,;|:]\s*|\s+)(\S.*)""")
_INDEX_LAST = re.compile(r"""(.*?[^\s,;|:])(?:\s*[,;|:]\s*|\s+)["']?([0-9]{1,9})["']?""")


@dataclass(frozen=True)
class ClassList:
    source: str  # for messages
    names: Sequence[str]
    first_index: int = 0
    repeated: Sequence[tuple[str, int, int]] = ()  # a name that two classes have, and their lines

    def refuse_repeated(self, labels: Collection[str]) -> None:
        """Two classes may share a name if the labels are numbers. That name as a label is ambiguous."""
        for name, first, second in self.repeated:
            if name in labels:
                raise DataError(
                    f"{self.source}, lines {first} and {second}: both name {name!r}, which is used as a label; "
                    "give each class its own name."
                )


def read_class_list(path: Path, reading: Reading[DataConfig]) -> ClassList:
    lines = _json_lines(path, load_json(path, reading)) if suffix_of(path) == ".json" else load_lines(path, reading)
    found = parse_class_list(path, lines)
    if repeated := [f"{name!r} (lines {first} and {second})" for name, first, second in found.repeated]:
        reading.warn(f"{path.name} repeats the class name {some(repeated, 3)}, so the class id is added to each name.")
    return found


def _json_lines(path: Path, document: Any) -> list[str]:
    """A list of names, or an object of number: name or of name: number, as the lines of a text file."""
    if isinstance(document, dict):
        inner = [value for value in document.values() if isinstance(value, list | dict)]
        document = document.get("id2label", inner[0] if len(inner) == 1 else document)
    pairs: list[tuple[Any, Any]] = list(enumerate(document)) if isinstance(document, list) else []
    if isinstance(document, dict):
        pairs = [(value, key) if type(value) is int else (key, value) for key, value in document.items()]
    if not pairs or not all(str(number).isdecimal() and isinstance(name, str) for number, name in pairs):
        raise DataError(
            f"{path}: starts with {shown(document)}; expected a list of names, or numbers with their names."
        )
    return [f"{number} {name}" for number, name in pairs] if len(pairs) > 1 else [pairs[0][1]]


def parse_class_list(source: Path, lines: Sequence[str]) -> ClassList:
    """Lines are `name`, `index name` or `name index`. Classes of one name are told apart as `crane (id 2)`."""
    filled = [(number, line.rstrip(",;|").strip()) for number, line in filled_lines(lines)]
    if len(filled) > 1:
        heads = [unquote(field).lower() for field in re.split(r"[\s,;|]+", filled[0][1])]
        if len(heads) == 2 and _CLASS_HEADS.issuperset(heads):
            filled = filled[1:]
    indexed = _indexed(source, filled)
    entries = sorted(indexed or [(index, number, unquote(line)) for index, (number, line) in enumerate(filled)])
    if not entries:
        raise DataError(f"{source}: names no class; write one name per line.")
    entries = [(index, number, canonical(name)) for index, number, name in entries]
    counts = Counter(name for *_, name in entries)
    seen: dict[str, int] = {}
    repeated = [(name, seen[name], number) for _, number, name in entries if seen.setdefault(name, number) != number]
    names = [name if counts[name] == 1 else f"{name} (id {index})" for index, _, name in entries]
    return ClassList(str(source), names, entries[0][0], repeated)


def _indexed(source: Path, filled: list[tuple[int, str]]) -> list[tuple[int, int, str]] | None:
    """(index, line number, name) for each line, or None if the lines are plain names."""
    problem = None
    for pattern, index_group, name_group in ((_INDEX_FIRST, 1, 2), (_INDEX_LAST, 2, 1)):
        matches = [(number, pattern.fullmatch(line) if len(line) < 1000 else None) for number, line in filled]
        entries = [(int(match[index_group]), number, unquote(match[name_group])) for number, match in matches if match]
        if len(entries) < 2 or (first := min(entries)[0]) > 1:
            continue
        unnumbered = [number for number, match in matches if match is None]
        if unnumbered and (len(unnumbered) > len(entries) or len({name for *_, name in entries}) < len(entries)):
            continue  # names that happen to hold numbers, such as "grade 1" and "grade 2"
        wrong = [entry for expected, entry in enumerate(sorted(entries), first) if entry[0] != expected]
        if wrong:
            problem = problem or f"line {wrong[0][1]}: class number {wrong[0][0]} is repeated or follows a gap"
        elif unnumbered and unnumbered[-1] > entries[0][1]:  # lines above the first entry are a title
            problem = problem or f"line {unnumbered[-1]}: this class has no number, though the others do"
        elif len({name for *_, name in entries}) > 1:
            return entries
    if problem:
        raise DataError(f"{source}, {problem}; number the classes 0, 1, 2, ... or give names alone.")
    return None
