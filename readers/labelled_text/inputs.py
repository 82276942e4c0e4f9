"""The inputs of `predict`: texts that are typed, a line each in a file, or in a table."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from readers.dataset import Sample
from readers.errors import DataError
from readers.findings import Findings
from readers.labelled_text.columns import find_columns
from readers.labelled_text.dataset import Texts
from readers.labelled_text.description import TextLabels
from readers.labelled_text.settings import LabelledTextConfig, TextTableConfig
from readers.labelled_text.tables import read_table
from readers.reading import Reading
from readers.side_files import suffix_of
from readers.text.lines import is_input_file, log_findings, read_input_lines
from readers.text.patterns import BETWEEN_TEXTS, SURROGATE
from readers.text.rows import TABLE_SUFFIXES


class TextInput(NamedTuple):
    name: str
    texts: tuple[str, ...]
    error: str | None = None


def text_inputs(
    inputs: Sequence[Any], columns: Sequence[str], num_texts: int | None, config: TextTableConfig
) -> Iterator[TextInput]:
    """`columns` name training's texts. With `num_texts` None, an input may be one text or a pair."""
    for given in inputs:
        if isinstance(given, tuple | list) and all(isinstance(text, str) for text in given):
            found = [TextInput(" ||| ".join(given), tuple(given))]
        elif not isinstance(given, str | os.PathLike):
            raise DataError(f"Cannot read a {type(given).__name__}; give a text, a pair of texts, or a file's path.")
        else:
            try:
                found = _named_texts(given, columns, num_texts, config)
            except DataError as error:
                found = [TextInput(os.fspath(given), (), str(error))]
        yield from (one if one.error else one._replace(error=_flaw(one, num_texts)) for one in found)


def _named_texts(
    given: str | os.PathLike[str], columns: Sequence[str], num_texts: int | None, config: TextTableConfig
) -> list[TextInput]:
    def parted(text: str) -> tuple[str, ...]:
        return (text,) if num_texts == 1 else tuple(BETWEEN_TEXTS.split(text))

    name = os.fspath(given)
    if not is_input_file(given):
        return [TextInput(name, parted(name))]
    if suffix_of(name) not in TABLE_SUFFIXES:
        lines = read_input_lines(Path(name), config)
        if not _is_table(lines, columns, num_texts):
            return [TextInput(f"{name}:{at}", parted(line)) for at, line in enumerate(lines, 1) if line.strip()]
    reading = Reading(config)
    findings = Findings()
    table = read_table(Path(name), reading, findings, columns)
    chosen = find_columns(table, config, columns, has_label=False).texts
    log_findings(reading, findings)
    return [TextInput(f"{name}:{line}", tuple(cells[at] for at in chosen)) for line, cells in table.rows]


def _is_table(lines: Sequence[str], columns: Sequence[str], num_texts: int | None) -> bool:
    """Of a .txt file: it has training's header, or more fields between tabs than an input has texts."""
    filled = [line.strip() for line in lines if line.strip()]
    names = {name for name in columns if not name.isdecimal()}
    is_headed = bool(names) and names <= set(re.split(r"\s*[\t,;|]\s*", filled[0]))
    return is_headed or all(line.count("\t") >= (num_texts or 2) for line in filled)


def _flaw(given: TextInput, num_texts: int | None) -> str | None:
    name = given.name[:200].encode("utf-8", "backslashreplace").decode()
    if len(given.texts) not in ((1, 2) if num_texts is None else (num_texts,)):
        if num_texts == 1:
            return (
                f"{name}: has {len(given.texts)} texts, but the model takes one; give one text, or set "
                "data.text_columns."
            )
        return (
            f"{name}: is not a pair of texts, but the model takes pairs; put ` ||| ` or a tab between the two texts, "
            "or from Python give a list of pairs."
        )
    if not all(text.strip() for text in given.texts):
        return f"{name or 'An input'}: has an empty text; fill it in or remove it."
    return f"{name}: is not valid Unicode; correct it." if any(map(SURROGATE.search, given.texts)) else None


class TextInputs(Texts):
    def __init__(self, inputs: Sequence[Any], known: TextLabels, config: LabelledTextConfig) -> None:
        self._inputs = list(text_inputs(inputs, known.columns[:-1], known.num_texts, config))
        super().__init__([("",) if one.error else one.texts for one in self._inputs], known.subwords, config.max_length)

    def name(self, index: int) -> str:
        return self._inputs[index].name

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        if error := self._inputs[index].error:
            raise DataError(error)
        return super().load(index, rng)
