"""A table's usable rows as texts with their labels as written."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from readers.account import NOT_USED
from readers.errors import some
from readers.findings import Findings
from readers.labelled_text.columns import Columns, find_columns
from readers.labelled_text.settings import TextTableConfig
from readers.labelled_text.tables import Table, read_table
from readers.reading import Reading
from readers.splits import fingerprint, split_of_word
from readers.text.patterns import SURROGATE

_NO_LABEL = {"", "nan", "n/a", "#n/a", "null"}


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
        """A subset of the rows. Only one subset should carry the file's findings, so that they are reported once."""
        return replace(self, rows=rows, findings=self.findings if has_findings else Findings())

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint("\0".join((*row.texts, row.label)) for row in self.rows)


def read_examples(
    path: Path, reading: Reading[TextTableConfig], like: Sequence[str] = (), has_label: bool | None = True
) -> Examples:
    """For `like` and `has_label`, see `find_columns`."""
    findings = Findings()
    table = read_table(path, reading, findings, like)
    columns = find_columns(table, reading.config, like, has_label)
    rows = _usable_rows(table, columns, reading, findings)
    findings.enforce(str(path), len(rows), reading.config)
    names = columns.names(table)
    if names != tuple(like):
        shown = [repr(name) if table.has_header else f"column {name}" for name in names]
        label = "" if columns.label is None else f", and the label is {shown.pop()}"
        texts_are = "the text is" if len(shown) == 1 else "the texts are"
        reading.note(
            f"In {reading.short(path)}, {texts_are} {some(shown)}{label} (data.text_columns, data.label_column)."
        )
    for at, name in enumerate(table.names):
        if at not in (*columns.texts, columns.label, columns.split):
            shown_name = name if table.has_header and name else f"column {at + 1}"
            reading.count_field(path, shown_name, NOT_USED, sum(map(bool, table.column(at))))
    return Examples(path, table.unit, names, len(columns.texts), rows, findings)


def _missing_labels(labels: Sequence[str]) -> set[str]:
    """SNLI has a dash where its annotators disagreed. But beside a plus, or on many rows, a sign is a class."""
    signs = {sign for sign in "-?" if 10 * labels.count(sign) <= len(labels) and "+" not in labels}
    return _NO_LABEL | signs


def _usable_rows(
    table: Table, columns: Columns, reading: Reading[TextTableConfig], findings: Findings
) -> list[Example]:
    missing = set() if columns.label is None else _missing_labels(table.column(columns.label))
    rows = []
    num_withheld = 0
    for line, cells in table.rows:
        label = "" if columns.label is None else cells[columns.label]
        split = None if columns.split is None else split_of_word(cells[columns.split])
        row = Example(line, tuple(cells[at] for at in columns.texts), label, split)
        if split == "test" and label.lower() in missing:
            num_withheld += 1
        elif cause := _flaw(row, missing, has_splits=columns.split is not None):
            findings.skip(cause, f"{table.path.name} {table.unit} {line}")
        else:
            rows.append(row)
    if num_withheld:
        reading.note(f"{num_withheld:,} rows of the test split have no label and cannot be scored.")
    return rows


def _flaw(row: Example, missing: Collection[str], has_splits: bool) -> str | None:
    if not all(row.texts):
        return "no text"
    if row.label.lower() in missing:
        return "no label"
    if has_splits and row.split is None:
        return "split that is none of train, val and test"
    return "half of a Unicode character" if any(map(SURROGATE.search, (*row.texts, row.label))) else None
