"""The meaning of a list's labels: class numbers or class names, and which are allowed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from readers.classification.settings import ClassificationDataConfig
from readers.errors import DataError, nearest, some
from readers.files import natural_key
from readers.images.lists import LabelRow
from readers.text.class_lists import ClassList

_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_NO_VALUE = {"nan", "n/a", "#n/a", "null", "?", "-"}


def _number(label: str) -> float | None:
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def is_whole_number(label: str) -> bool:
    number = _number(label)
    return number is not None and number.is_integer()


def name_labels(
    lists: Mapping[Path, Sequence[LabelRow]], class_list: ClassList | None, config: ClassificationDataConfig
) -> tuple[list[str], dict[str, str]]:
    """The classes in order, and the class that each written label stands for. The first list is for training."""
    places: dict[str, str] = {}  # each distinct label, and where it first stands
    num_numbers = num_rows = 0
    for source, rows in lists.items():
        for row in rows:
            if row.label not in places:
                places[row.label] = f"{source}, line {row.line}"
            num_numbers += _NUMBER.fullmatch(row.label) is not None
        num_rows += len(rows)
    training = {row.label for row in next(iter(lists.values()))}
    if _are_names(places, 2 * num_numbers > num_rows, class_list, config):
        classes = list(class_list.names) if class_list else sorted(training, key=natural_key)
        _check_names(places, classes, class_list)
        return classes, {label: label for label in places}
    indices = dict(_indices(places, class_list, config.label_offset))
    classes = _numbered_classes(places, indices, {indices[label] for label in training}, class_list, config)
    return classes, {label: classes[index] for label, index in indices.items()}


def _are_names(
    places: Mapping[str, str], mostly_numbers: bool, class_list: ClassList | None, config: ClassificationDataConfig
) -> bool:
    if config.labels != "auto":
        return config.labels == "names"
    if not mostly_numbers:
        return True
    if class_list is None or not set(class_list.names).issuperset(places):
        return False
    by_index = {str(index): name for index, name in enumerate(class_list.names, config.label_offset)}
    if all(label in by_index for label in places):
        for label, place in places.items():
            if by_index[label] != label:
                raise DataError(
                    f"{place}: label {label} could be the class named {label!r} or class number {label}, "
                    f"{by_index[label]!r}; set data.labels to names or indices."
                )
    return True


def _check_names(places: Mapping[str, str], classes: list[str], class_list: ClassList | None) -> None:
    allowed = set(classes)
    if class_list is not None:
        class_list.refuse_repeated(places)
    for label, place in places.items():
        if class_list is None and label.lower() in _NO_VALUE:
            raise DataError(
                f"{place}: {label!r} is a missing value, not a label; give the image a class or remove the line."
            )
        if label not in allowed:
            guess = nearest(label, classes)
            raise DataError(
                f"{place}: {label!r} is not a class of {class_list.source if class_list else 'the training list'} "
                f"({some(classes)}); {f'did you mean {guess!r}?' if guess else 'correct it or add the class.'}"
            )


def _indices(places: Mapping[str, str], class_list: ClassList | None, offset: int) -> Iterator[tuple[str, int]]:
    allowed = f"{offset} to {len(class_list.names) - 1 + offset}" if class_list else f"{offset}, {offset + 1}, ..."
    for label, place in places.items():
        number = _number(label)
        if number is None or not number.is_integer() or number < offset:
            raise DataError(
                f"{place}: label {label!r} is not a class number; the allowed values are {allowed} "
                "(if the labels are names, set data.labels=names)."
            )
        yield label, int(number) - offset


def _numbered_classes(
    places: Mapping[str, str],
    indices: Mapping[str, int],
    training: set[int],
    class_list: ClassList | None,
    config: ClassificationDataConfig,
) -> list[str]:
    offset = config.label_offset
    low, high = min(indices.values()), max(indices.values())
    count = len(class_list.names) if class_list else len(training)
    if (low, high) == (1, count):
        place = next(places[label] for label, index in indices.items() if index == high)
        raise DataError(
            f"{place}: labels run from {low + offset} to {high + offset} for {count} classes, but should start "
            f"at {offset}; if {low + offset} is the first class, set data.label_offset={low + offset}."
        )
    if class_list and class_list.first_index > offset:
        raise DataError(
            f"{class_list.source}: classes are numbered from {class_list.first_index}, and the labels run from "
            f"{low + offset} to {high + offset}; set data.label_offset={class_list.first_index} or renumber from 0."
        )
    for label, index in indices.items():
        if index >= count:
            remedy = (
                f"{class_list.source} has {count} classes. Correct the label or add the class"
                if class_list
                else f"the training list uses {count} classes. Correct the label, name the classes in "
                "label_list.txt, or set data.labels=names"
            )
            raise DataError(
                f"{places[label]}: label {label} is outside the allowed {offset} to {count - 1 + offset}: {remedy}."
            )
    return list(class_list.names) if class_list else [str(index + offset) for index in range(count)]
