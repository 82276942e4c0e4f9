"""A table's usable rows as texts with their labels as written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from readers.account import NOT_USED
from readers.errors import some
from readers.findings import Findings
from readers.labelled_text.columns import find_columns
from readers.labelled_text.settings import TextTableConfig
from readers.labelled_text.tables import read_table
from readers.reading import Reading
from readers.splits import fingerprint, split_of_word

SURROGATE = re.compile("[\ud800-\udfff]")
_NO_LABEL = {"", "nan", "n/a", "#n/a", "null", "?", "-"}  # SNLI has a dash where its annotators disagreed


class Example(NamedTuple):
    line: int
    texts: tuple[str, ...]
    label: str  # empty if the table has no labels
    split: str | None = None  # if a column states it


@dataclass(frozen=True)
class Examples:
    source: Path
    unit: str  # what `Example.line` counts
    columns: tuple[str, ...]  # the names of the texts, and then that of the label if there is one
    num_texts: int
    rows: Sequence[Example]
    findings: Findings

    def place(self, row: Example) -> str:
        return f"{self.source}, {self.unit} {row.line}"

    def name(self, index: int) -> str:
        return f"{self.source.name} {self.unit} {self.rows[index].line}"

    def part(self, rows: Sequence[Example], has_findings: bool = True) -> "Examples":
        """What reading the file found is told with one of its parts."""
        return replace(self, rows=rows, findings=self.findings if has_findings else Findings())

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint("\0".join((*row.texts, row.label)) for row in self.rows)


def read_examples(
    path: Path, reading: Reading[TextTableConfig], like: Sequence[str] = (), has_label: bool | None = True
) -> Examples:
    """For `like` and `has_label`, see `find_columns`."""
    findings = Findings()
    table = read_table(path, reading, findings)
    columns = find_columns(table, reading.config, like, has_label)
    rows = []
    for line, cells in table.rows:
        texts = tuple(cells[at] for at in columns.texts)
        label = "" if columns.label is None else cells[columns.label]
        if cause := _flaw(texts, None if columns.label is None else label):
            findings.skip(cause, f"{path.name} {table.unit} {line}")
        else:
            split = None if columns.split is None else split_of_word(cells[columns.split])
            rows.append(Example(line, texts, label, split))
    findings.enforce(str(path), len(rows), reading.config)
    names = columns.names(table)
    if names != tuple(like):
        shown = [repr(name) if table.has_header else f"column {name}" for name in names]
        label = "" if columns.label is None else f", and the label is {shown.pop()}"
        texts_are = "the text is" if len(shown) == 1 else "the texts are"
        reading.note(f"In {reading.short(path)}, {texts_are} {some(shown)}{label} (data.text_columns, label_column).")
    for at, name in enumerate(table.names):
        if at not in (*columns.texts, columns.label, columns.split):
            shown_name = name if table.has_header and name else f"column {at + 1}"
            reading.count_field(path, shown_name, NOT_USED, sum(map(bool, table.column(at))))
    return Examples(path, table.unit, names, len(columns.texts), rows, findings)


def _flaw(texts: Sequence[str], label: str | None) -> str | None:
    if not all(texts):
        return "no text"
    if label is not None and label.lower() in _NO_LABEL:
        return "no label"
    return "half of a Unicode character" if any(map(SURROGATE.search, (*texts, label or ""))) else None
