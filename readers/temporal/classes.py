"""From written labels, which are names or numbers, to class indices."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from readers.errors import DataError, nearest, some
from readers.files import natural_key, require_declared
from readers.reading import Reading
from readers.settings import DataConfig
from readers.temporal.annotations import Annotations, VideoRecord
from readers.temporal.layout import USUAL_CLASS_LISTS
from readers.temporal.segments import BACKGROUND, IGNORED
from readers.temporal.settings import TemporalDataConfig
from readers.text.class_lists import ClassList, parse_class_list, read_class_list
from readers.text.class_search import ClassSearch
from readers.text.lines import load_lines
from readers.text.rows import split_rows

_MAX_TITLE_ROWS = 5
_MAX_NUMBERED = 100_000


def _read_class_list(path: Path, reading: Reading[DataConfig]) -> ClassList:
    lines = load_lines(path, reading) if path.suffix.lower() == ".csv" else []
    rows = split_rows(lines, ",")
    for position, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if "action" in (heads := [field.lower() for field in row.fields]):  # BSN's action_name.csv
            names = {row.line: row.fields[heads.index("action") :][:1] for row in rows[position + 1 :]}
            found = parse_class_list(path, ["".join(names.get(number, ())) for number in range(1, len(lines) + 1)])
            break
    else:
        found = read_class_list(path, reading)
    return replace(found, names=[" ".join(name.split()) for name in found.names])


def _refuse_other_order(found: ClassList | None, annotations: Annotations, reading: Reading[DataConfig]) -> None:
    theirs = [name for name in found.names if name in annotations.classes] if found else []
    if found and theirs != (ours := [name for name in annotations.classes if name in theirs]):
        raise DataError(
            f"{found.source} orders the classes as {some(theirs, 5)}, but the annotations' label_id orders them as "
            f"{some(ours, 5)}; make them agree, or use the file's order with "
            f"data.class_list={reading.short(Path(found.source))}."
        )


def find_class_list(root: Path, annotations: Annotations, reading: Reading[TemporalDataConfig]) -> ClassList | None:
    config = reading.config
    labels = {str(mark.label) for entry in annotations.entries.values() for mark in entry.marks}
    if config.class_list is not None:
        found: ClassList | None = _read_class_list(require_declared(root, config.class_list, "class_list"), reading)
    else:
        folders = [root] if config.has_first_rules else list(dict.fromkeys([root, *annotations.homes]))
        usual = ("mapping.txt", *USUAL_CLASS_LISTS) if annotations.labels_frames else USUAL_CLASS_LISTS
        search = ClassSearch(folders, reading, usual, _read_class_list)
        if (found := search.named()) is None and not annotations.classes:
            return search.fitting(
                labels.difference(config.ignore_labels), annotations.first_label or config.label_offset
            )
        if annotations.has_label_ids and not config.has_first_rules:
            found = found or search.fitting(labels.difference(config.ignore_labels))
            _refuse_other_order(found, annotations, reading)
    if found is not None:
        found.refuse_repeated(labels)
        reading.note(f"Classes: {Path(found.source).name} (data.class_list).")
    return found


@dataclass(frozen=True)
class Labels:
    """The meaning of the labels in one set of annotations."""

    listed: Sequence[str]  # in the order that numbers refer to
    source: str  # of the classes, for messages
    first: int  # the number of the first class
    ignored: Collection[str]
    background: Collection[str] = ()  # the labels of frames without an action

    @property
    def classes(self) -> list[str]:
        return [name for name in self.listed if name not in self.ignored and name not in self.background]

    def indices(self, entries: Iterable[VideoRecord], known: Sequence[str] | None = None) -> dict[str | int, int]:
        """For each label that is written, its index among the `known` classes of a model, or among its own."""
        places = {mark.label: entry.place for entry in entries for mark in entry.marks}
        names = {label: self._name(label, places) for label in places}
        classes, source = (self.classes, self.source) if known is None else (known, "the model's classes")
        index_of = {name: index for index, name in enumerate(classes)} | dict.fromkeys(self.ignored, IGNORED)
        index_of |= dict.fromkeys(self.background, BACKGROUND)
        if unknown := [label for label, name in names.items() if name not in index_of]:
            guess = nearest(names[unknown[0]], classes)
            raise DataError(
                f"{places[unknown[0]]}: found the labels {some(repr(names[label]) for label in unknown)}, which are "
                f"not among {source} ({some(classes)}); {f'did you mean {guess!r}? ' if guess else ''}"
                "correct them, or name them in data.class_list or data.ignore_labels."
            )
        return {label: index_of[name] for label, name in names.items()}

    def _name(self, label: str | int, places: dict[str | int, str]) -> str:
        number = _as_number(label)
        if (
            number is None
            or str(label) in (*self.ignored, *self.background)
            or (isinstance(label, str) and label in self.listed)
        ):
            return str(label)
        if not 0 <= number - self.first < len(self.listed):
            seen = [found for written in places if (found := _as_number(written)) is not None]
            raise DataError(
                f"{places[label]}: the labels run from {min(seen)} to {max(seen)}, but the {len(self.listed)} classes "
                f"of {self.source} are numbered from {self.first}; set data.label_offset or correct the labels."
            )
        return self.listed[number - self.first]


def _as_number(label: str | int) -> int | None:
    if isinstance(label, int):
        return label
    return int(label) if label.isdecimal() and len(label) < 10 else None


def find_labels(
    annotations: Annotations,
    class_list: ClassList | None,
    reading: Reading[TemporalDataConfig],
    training: Iterable[VideoRecord],
) -> Labels:
    """The classes are those of the class list, or those that the file lists, or else the labels of `training`."""
    first = annotations.first_label or reading.config.label_offset
    ignored = reading.config.ignore_labels
    background = reading.config.background_labels if annotations.labels_frames else ()
    if class_list is not None:
        listed = list(class_list.names)
        source = Path(class_list.source).name
    else:
        listed = list(annotations.classes)
        source = "the known classes"
    if listed:
        return Labels(listed, source, first, ignored, background)
    others = (*ignored, *background)
    places = {mark.label: entry.place for entry in training for mark in entry.marks if str(mark.label) not in others}
    numbers = [number for label in places if (number := _as_number(label)) is not None]
    if not numbers or len(numbers) < len(places):
        names = sorted(set(map(str, places)), key=natural_key)
        return Labels(names, "the training labels", first, ignored, background)
    lowest = first + (str(first) in background)
    if (min(numbers) != lowest and annotations.first_label is None) or max(numbers) > _MAX_NUMBERED:
        raise DataError(
            f"{next(iter(places.values()))}: the labels run from {min(numbers)} to {max(numbers)}, but the first class "
            f"is numbered {first}; set data.label_offset={min(numbers)}, or name the classes in labels.txt."
        )
    names = [str(number) for number in range(first, max(numbers) + 1)]
    return Labels(names, "the training labels", first, ignored, background)
