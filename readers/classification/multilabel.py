"""The classes of each row of a list: one label, several in a field, or a 0 or 1 for each class."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from statistics import mode
from typing import NamedTuple

from readers.classification.columns import COLUMN_BREAK, LabelTable, flag
from readers.classification.labels import is_whole_number, name_labels
from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError, some
from readers.images.lists import LabelRow
from readers.reading import Reading
from readers.text.class_lists import ClassList
from readers.text.rows import split_line, unquote

Labels = tuple[str, ...]  # an image's classes, in the classes' order
_SEPARATORS = {COLUMN_BREAK: "the list's own separator", "|": "bars", ";": "semicolons", ",": "commas", " ": "spaces"}


class Labelling(NamedTuple):
    classes: list[str]
    labels: list[dict[str, Labels]]  # for each table, what each written label stands for
    multi_label: bool = False
    may_repeat: bool = False  # further rows of a path add to its labels


def interpret(
    tables: Sequence[LabelTable],
    class_list: ClassList | None,
    multi_label: bool | None,
    reading: Reading[ClassificationDataConfig],
) -> Labelling:
    """The first table is for training. If `multi_label` is None, it is detected from the labels."""
    config = reading.config
    known = frozenset(class_list.names if class_list else ())
    written = Counter(row.label for table in tables for row in table.rows)
    separator, parts = _split(written, known)
    are_flags = config.labels == "auto" and _are_flags(written, parts)
    has_columns = any(table.is_wide for table in tables)
    if not multi_label and not has_columns and all(map(is_whole_number, written)):  # 1,0 and 2,0 have decimal commas
        if are_flags and len(known) == 2 and list(written) == ["1,0"]:
            raise DataError(
                f"{tables[0].source}: every label is 1,0, which could be a one-hot vector for the first class, or the "
                "number 1.0 for the second; write the class's name instead."
            )
        are_flags = False
        multi_label = False
    if has_columns or (are_flags and (known or multi_label is not False)):
        return _from_flags(tables, class_list, multi_label, reading)
    if multi_label is None:
        multi_label = _are_several(separator, parts, known, reading)
    if not multi_label:
        classes, class_of = name_labels({table.source: table.rows for table in tables}, class_list, config)
        return Labelling(classes, [{label: (name,) for label, name in class_of.items()}] * len(tables))
    if any(len(own) > 1 for own in parts.values()):
        reading.note(
            f"The data is multi-label: an image's labels are separated by {_SEPARATORS[separator]} (data.multi_label)."
        )
    return _from_parts(tables, parts, class_list, config)


def _split(written: Collection[str], known: Collection[str]) -> tuple[str, dict[str, list[str]]]:
    """The separator, and each label's parts. A class's own name stays whole; Python's lists lose their brackets."""
    bare = {label: label[1:-1] if label[:1] + label[-1:] == "[]" else label for label in written if label not in known}
    uses = {one: sum(one in text for text in bare.values()) for one in _SEPARATORS if one != " "}
    separator = max(uses, key=uses.__getitem__) if any(uses.values()) else " "
    parts = {label: [label] for label in written}
    for label, text in bare.items():
        is_one_quoted = separator == " " and text[:1] == "'" and text.count("'") == 2 and text[-1] == "'"
        fields = [text] if is_one_quoted else split_line(text, separator)
        parts[label] = [part for field in fields if (part := unquote(field))]
    return separator, parts


def _are_flags(written: Mapping[str, int], parts: Mapping[str, list[str]]) -> bool:
    """Whether the labels are multi-hot vectors. A row that lists the classes 0 and 1 would not repeat either."""
    flags = [label for label, own in parts.items() if len(own) > 1 and all(flag(part) is not None for part in own)]
    if 2 * sum(written[label] for label in flags) <= sum(written.values()):
        return False
    return len(flags) == len(parts) or any(len(set(parts[label])) < len(parts[label]) for label in flags)


def _are_several(
    separator: str, parts: Mapping[str, list[str]], known: Collection[str], reading: Reading[ClassificationDataConfig]
) -> bool:
    """A name such as `tench, Tinca tinca` has a separator too, so the parts must be classes in their own right."""
    compound = {label: own for label, own in parts.items() if len(own) > 1}
    alone = known or {own[0] for own in parts.values() if len(own) == 1}
    distinct = {part for own in parts.values() for part in own}
    if compound and reading.config.labels != "names" and all(part.isdecimal() for part in distinct):
        return True
    if (known or separator != " ") and any(all(part in alone for part in own) for own in compound.values()):
        return True
    is_rare_in_names = separator not in ", "
    if compound and not known and (is_rare_in_names or len(distinct) <= len(parts)):
        reading.warn(
            f"Each of {some(map(repr, compound), 3)} is read as one class; if they are several, set "
            "data.multi_label=true."
        )
    return False


def _from_parts(
    tables: Sequence[LabelTable],
    parts: Mapping[str, list[str]],
    class_list: ClassList | None,
    config: ClassificationDataConfig,
) -> Labelling:
    lists = {
        table.source: [LabelRow(row.line, row.path, part) for row in table.rows for part in parts[row.label]]
        for table in tables
    }
    if not lists[tables[0].source]:
        raise DataError(f"{tables[0].source}: no line has a label; write each image's labels after its path.")
    classes, class_of = name_labels(lists, class_list, config)
    position = {name: index for index, name in enumerate(classes)}
    labels = {
        label: tuple(sorted({class_of[part] for part in own}, key=position.__getitem__)) for label, own in parts.items()
    }
    return Labelling(classes, [labels] * len(tables), multi_label=True, may_repeat=True)


def _from_flags(
    tables: Sequence[LabelTable],
    class_list: ClassList | None,
    multi_label: bool | None,
    reading: Reading[ClassificationDataConfig],
) -> Labelling:
    first = tables[0]
    if class_list is None:
        _, parts = _split({row.label for row in first.rows}, ())
        width = mode(len(parts[row.label]) for row in first.rows)
        class_list = ClassList("the training list", first.heads or [str(index) for index in range(width)])
    labels = [_flagged(table, class_list) for table in tables]
    rows = ((table, row, own[row.label]) for table, own in zip(tables, labels, strict=True) for row in table.rows)
    odd = next(((table.source, row.line, len(own)) for table, row, own in rows if len(own) != 1), None)
    if odd and multi_label is False:
        raise DataError(
            f"{odd[0]}, line {odd[1]}: marks {odd[2]} classes, but an image must have one; correct it, or train with "
            "data.multi_label=true."
        )
    multi_label = bool(multi_label or odd)
    kind = "multi-label: a 0 or 1 for each class" if multi_label else "single-label: each row has one 1"
    reading.note(f"The data is {kind}, with {len(class_list.names)} classes (data.multi_label).")
    return Labelling(list(class_list.names), labels, multi_label)


def _flagged(table: LabelTable, class_list: ClassList) -> dict[str, Labels]:
    names = table.heads or class_list.names
    position = {name: index for index, name in enumerate(class_list.names)}
    lines = {row.label: row.line for row in reversed(table.rows)}
    _, parts = _split(lines, ())
    labels = {}
    for label, line in sorted(lines.items(), key=lambda entry: entry[1]):
        flags = [flag(part) for part in parts[label]]
        if None in flags or len(flags) != len(names):
            raise DataError(
                f"{table.source}, line {line}: expected a 0 or 1 for each of the {len(names)} classes that "
                f"{class_list.source} has, found {some(parts[label]) or 'none'}; correct the line or the class list."
            )
        marked = [name for name, is_set in zip(names, flags, strict=True) if is_set]
        if unknown := [name for name in marked if name not in position]:
            raise DataError(
                f"{table.source}, line {line}: marks {unknown[0]!r}, but the training list has no such column; "
                "correct the header."
            )
        labels[label] = tuple(sorted(marked, key=position.__getitem__))
    return labels
