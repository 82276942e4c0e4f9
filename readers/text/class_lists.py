"""Files that name the classes, in order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.errors import DataError
from readers.files import canonical
from readers.reading import Reading
from readers.settings import DataConfig
from readers.text.lines import load_lines
from readers.text.rows import LABEL_HEADS, filled_lines, unquote

CLASS_LISTS = ("label_list.txt", "labels.txt", "classes.txt")
_CLASS_HEADS = LABEL_HEADS | {"id", "index", "idx", "name", "label_id", "label_name", "编号", "名称"}
_INDEX_FIRST = re.compile(r"""["']?([0-9]{1,9})["']?(?:\s*[,;|:]\s*|\s+)(\S.*)""")
_INDEX_LAST = re.compile(r"""(.*?[^\s,;|:])(?:\s*[,;|:]\s*|\s+)["']?([0-9]{1,9})["']?""")


@dataclass(frozen=True)
class ClassList:
    source: str  # for messages
    names: Sequence[str]
    first_index: int = 0


def read_class_list(path: Path, reading: Reading[DataConfig]) -> ClassList:
    return ClassList(str(path), *parse_class_list(path, load_lines(path, reading)))


def parse_class_list(source: Path, lines: Sequence[str]) -> tuple[list[str], int]:
    """The names in index order, and the first index. Lines are `name`, `index name` or `name index`."""
    filled = [(number, line.rstrip(",;|").strip()) for number, line in filled_lines(lines)]
    if len(filled) > 1:
        heads = [unquote(field).lower() for field in re.split(r"[\s,;|]+", filled[0][1])]
        if len(heads) == 2 and _CLASS_HEADS.issuperset(heads):
            filled = filled[1:]
    indexed = _indexed(source, filled)
    entries = sorted(indexed or [(index, number, unquote(line)) for index, (number, line) in enumerate(filled)])
    seen: dict[str, int] = {}
    for _, number, name in entries:
        if (first := seen.setdefault(canonical(name), number)) != number:
            raise DataError(f"{source}, lines {first} and {number}: both name {name!r}; give each class its own name.")
    if not entries:
        raise DataError(f"{source}: names no class; write one name a line.")
    return list(seen), entries[0][0]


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
