"""What the written labels mean: classes by name or by number, or a quantity to predict."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.errors import DataError, nearest, some
from readers.files import canonical, natural_key, require_declared
from readers.labelled_text.description import TextLabels
from readers.labelled_text.examples import Example, Examples
from readers.labelled_text.settings import LabelledTextConfig
from readers.reading import Reading
from readers.text.class_lists import ClassList, read_class_list
from readers.text.class_search import ClassSearch
from readers.text.rows import number

_MIN_RARE_CLASSES = 20
_MAX_TARGET = 1e30  # float32 must hold it


def class_name(label: str) -> str:
    """One spelling for a class: pandas writes 1 as 1.0 in a column with a gap, and Excel true as TRUE."""
    if whole := re.fullmatch(r"(-?[0-9]+)\.0+", label):
        return whole[1]
    return label.lower() if label.lower() in ("true", "false") else canonical(label)


def stratum(config: LabelledTextConfig, row: Example) -> str | None:
    """The row's class, for a stratified validation split. None for a regression target."""
    value = number(row.label)
    is_quantity = config.labels == "numbers" or (value is not None and not value.is_integer())
    return None if is_quantity else class_name(row.label)


def label_fields(train: Examples, folder: Path, reading: Reading[LabelledTextConfig]) -> dict[str, Any]:
    """The fields of `TextLabels` that the training labels decide."""
    setting = reading.config.labels
    values = [number(row.label) for row in train.rows]
    are_numbers = 2 * values.count(None) < len(values)
    has_fractions = any(value is not None and math.isfinite(value) and value % 1 for value in values)
    if setting == "auto" and are_numbers and (commas := [row for row in train.rows if "," in row.label]):
        raise DataError(
            f"{train.place(commas[0])}: the label {commas[0].label[:40]!r} may be a list; give each row one "
            "label, or if the comma is a decimal mark, set data.labels=numbers."
        )
    if setting == "numbers" or (setting == "auto" and are_numbers and has_fractions):
        return _number_fields(train, reading)
    names = [class_name(row.label) for row in train.rows]
    if setting == "auto" and are_numbers and None in values and values.count(None) * 20 <= len(values):
        row = train.rows[values.index(None)]
        raise DataError(
            f"{train.place(row)}: the label is {row.label[:40]!r}, but the other labels are numbers; correct or remove "
            "the row, or set data.labels=classes if it is a class."
        )
    classes = sorted(set(names), key=lambda name: (number(name) or 0, natural_key(name)))
    if len(classes) < 2:
        raise DataError(
            f"{train.source}: {classes[0][:40]!r} is the only class, but at least two are needed; add rows of another "
            "class, or correct data.label_column."
        )
    if listed := _class_list(classes, folder, reading):
        return {"classes": tuple(listed.names), "first_number": listed.first_index}
    _check_plausible_classes(train, classes, are_numbers, reading)
    if setting == "auto" and 0 < 20 * names.count("-1") < len(names) and "0" in classes:
        reading.warn(
            f"{names.count('-1'):,} rows of {train.source.name} have the label -1, which is read as a class; if -1 "
            "means unlabelled, empty those cells."
        )
    return {"classes": tuple(classes)}


def _number_fields(train: Examples, reading: Reading[LabelledTextConfig]) -> dict[str, Any]:
    targets = _numbers(train).astype(np.float64)
    if not targets.std():
        raise DataError(f"{train.source}: every label is {targets[0]:g}; correct data.label_column.")
    reading.note(
        f"The labels are numbers from {targets.min():g} to {targets.max():g}, so the task is regression (data.labels)."
    )
    return {"classes": (), "target_mean": float(targets.mean()), "target_std": float(targets.std())}


def _class_list(classes: Sequence[str], folder: Path, reading: Reading[LabelledTextConfig]) -> ClassList | None:
    if name := reading.config.class_list:
        return read_class_list(require_declared(folder, name, "class_list"), reading)
    is_folder = reading.path is not None and reading.path.is_dir()
    return ClassSearch([folder], reading).fitting(classes) if is_folder else None


def _check_plausible_classes(
    train: Examples, classes: Sequence[str], are_numbers: bool, reading: Reading[LabelledTextConfig]
) -> None:
    if reading.config.labels == "classes":
        return
    if listed := [name for name in classes if name.startswith("[") and name.endswith("]")]:
        raise DataError(
            f"{train.source}: has labels such as {listed[0][:40]}, which are lists; give each row one label."
        )
    values = [number(name) or 0 for name in classes]
    are_scattered = are_numbers and values[-1] - values[0] > 2 * len(classes)
    if len(classes) >= _MIN_RARE_CLASSES and (2 * len(classes) > len(train.rows) or are_scattered):
        remedy = "set data.labels=numbers for regression" if are_numbers else "check data.label_column"
        reading.warn(
            f"the {len(train.rows):,} rows of {train.source.name} have {len(classes):,} different labels, such as "
            f"{some(repr(name[:40]) for name in classes[:2])}, which are read as classes; {remedy}."
        )


def _numbers(examples: Examples) -> np.ndarray:
    values = [number(row.label) for row in examples.rows]
    for row, value in zip(examples.rows, values, strict=True):
        if value is None or not abs(value) < _MAX_TARGET:
            raise DataError(
                f"{examples.place(row)}: the label {row.label[:40]!r} is not a plain number like 1234.5; correct it, "
                "or train with data.labels=classes."
            )
    return np.array(values, np.float32)


def targets_of(examples: Examples, known: TextLabels) -> np.ndarray:
    """Each row's class as an int64, or its number as a float32."""
    if known.is_regression:
        return _numbers(examples)
    index_of = {class_name(name): index for index, name in enumerate(known.classes)}
    written = {row.label: row for row in reversed(examples.rows)}  # each with its first row
    if known.first_number is not None and not any(class_name(label) in index_of for label in written):
        index_of = {str(known.first_number + index): index for index in range(len(known.classes))}
    if unknown := [row for label, row in written.items() if class_name(label) not in index_of]:
        row = min(unknown)
        numbers = "" if known.first_number is None else f" and is not a class number counted from {known.first_number}"
        guess = nearest(row.label.casefold(), map(str.casefold, known.classes))
        guess = next((name for name in known.classes if name.casefold() == guess), None)
        raise DataError(
            f"{examples.place(row)}: the label {row.label[:40]!r} is not one of the classes "
            f"{some(known.classes)}{numbers}; "
            + (f"did you mean {guess!r}?" if guess else "correct it, or add rows of that class to the training data.")
        )
    indices = {label: index_of[class_name(label)] for label in written}
    return np.array([indices[row.label] for row in examples.rows], np.int64)
