"""The lines of some files as a stream, each with the document that it belongs to."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from readers.findings import Findings
from readers.pretraining.sentences import split_sentences
from readers.pretraining.settings import PretrainingDataConfig
from readers.reading import Reading
from readers.text.lines import read_lines

BLOCK_LINES = 50  # of a document, in a file that marks none
_HEAD_LINES = 1000  # from which a file's format is detected
_HEAD_CHARS = 1 << 18
_DOCUMENTS = {
    "blank_lines": "blank lines separate documents",
    "lines": "each line is a document",
    "files": "the file is one document",
    "blocks": f"there are no blank lines, so every {BLOCK_LINES} lines form a document",
}


class Form(NamedTuple):
    documents: str  # a key of _DOCUMENTS
    has_paragraphs: bool  # as its lines

    def __str__(self) -> str:
        lines = "lines are split into sentences" if self.has_paragraphs else "each line is a sentence"
        return f"{lines}, and {_DOCUMENTS[self.documents]}"


class Line(NamedTuple):
    document: int  # counted over all files
    file: int
    number: int
    text: str  # never blank
    is_paragraph: bool

    def sentences(self) -> list[str]:
        return split_sentences(self.text) if self.is_paragraph else [self.text]


@dataclass
class Seen:
    """What reading showed besides the text."""

    findings: Findings = field(default_factory=Findings)
    forms: Counter[str] = field(default_factory=Counter)  # of the files
    notes: list[str] = field(default_factory=list)


def document_lines(files: Sequence[Path], config: PretrainingDataConfig, seen: Seen | None = None) -> Iterator[Line]:
    seen = seen or Seen()
    document = -1
    for index, path in enumerate(files):
        reading = Reading(config)
        lines = (line.strip() for line in read_lines(path, reading, seen.findings))
        head = _head(lines)
        form = _form(head, config)
        seen.forms[str(form)] += 1
        seen.notes += reading.notes
        if _is_table(head):
            seen.findings.warn("table that is read as plain text; export the text alone", path.name)
        limit = {"lines": 1, "blocks": BLOCK_LINES}.get(form.documents)
        length = 0
        for number, text in enumerate(itertools.chain(head, lines), 1):
            if text:
                document += not length
                length += 1
                yield Line(document, index, number, text, form.has_paragraphs)
            if length == limit or (not text and form.documents != "files"):
                length = 0


def _head(lines: Iterator[str]) -> list[str]:
    head = []
    size = 0
    for line in itertools.islice(lines, _HEAD_LINES):
        head.append(line)
        size += len(line)
        if size > _HEAD_CHARS:
            break
    return head


def _form(head: Sequence[str], config: PretrainingDataConfig) -> Form:
    has_paragraphs = config.split_sentences
    if has_paragraphs is None:
        has_paragraphs = 2 * sum(len(line) for line in head if len(split_sentences(line)) > 1) > sum(map(len, head))
    if config.documents != "auto":
        return Form(config.documents, has_paragraphs)
    parts = [len(list(lines)) for is_text, lines in itertools.groupby(head, bool) if is_text]
    is_titled = len(parts) == 2 and parts[0] == 1 and parts[1] > BLOCK_LINES  # its one blank line only follows a title
    if len(parts) > 1 and not is_titled:
        return Form("blank_lines", has_paragraphs)
    return Form("lines" if has_paragraphs else "blocks", has_paragraphs)


def _is_table(head: Sequence[str]) -> bool:
    lines = [line for line in head if line]
    is_json = all(line.startswith('{"') for line in lines)
    return len(lines) > 1 and (is_json or all("\t" in line for line in lines))
