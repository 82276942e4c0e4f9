"""Text files after a first pass, which gives each document a key. The keys decide the validation split."""

import hashlib
import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from readers.errors import DataError, some
from readers.findings import MAX_EXAMPLES, Findings
from readers.pretraining.documents import Line, Seen, document_lines
from readers.pretraining.order import scrambled
from readers.pretraining.settings import PretrainingDataConfig
from readers.reading import Reading
from readers.text.store import Build, Stored, build_stored, file_stamps

MAX_HELD_OUT = 2000  # documents
MAX_HELD_OUT_CHARS = 4_000_000
_VERSION = 2  # raise it whenever the cached results change, their messages included
_READING = {"encoding", "max_line_bytes", "documents", "split_sentences"}
_ROW = struct.Struct("QQ")  # a document's key and its characters
_ROWS_AT_ONCE = 1 << 16


def plain_bytes(text: str) -> bytes:
    """Texts that differ only in letter case or spacing count as one."""
    return "".join(text.casefold().split()).encode("utf-8", "surrogatepass")


def key_from(digest: hashlib.blake2b) -> int:
    return int.from_bytes(digest.digest(), "little")


@dataclass(frozen=True)
class Corpus:
    files: tuple[Path, ...]
    config: PretrainingDataConfig
    survey: Stored
    cut: int | None = None  # the documents up to this rank are held out,
    max_chars: int = 0  # unless they are longer than this
    share_held_out: float = 0.0
    is_held_out: bool = False  # it is those documents, and not the others

    def __str__(self) -> str:
        return f"the documents held out of {_named(self.files)}" if self.is_held_out else _named(self.files)

    @property
    def digest(self) -> str:
        """Of all the files' text, as is `num_chars`."""
        return str(self.survey.values["digest"])

    @property
    def num_chars(self) -> int:
        return int(self.survey.values["chars"])

    def findings(self) -> Findings:
        findings = Findings()
        if not self.is_held_out:
            findings.load_tallies(self.survey.values)
        return findings

    def stored(self, recipe: Sequence[Any], build: Build) -> Stored:
        """What `build` makes of these documents. `recipe` holds all else that the result depends on."""
        part = None if self.cut is None else [self.cut, self.max_chars, self.is_held_out, self.config.split_seed]
        return _stored(self.files, self.config, [part, *recipe], build)

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The documents' keys, ranks and sizes. A rank depends on the text alone, so copies share theirs."""
        with (self.survey.folder / "documents").open("rb") as file:
            while block := file.read(_ROW.size * _ROWS_AT_ONCE):
                keys, sizes = np.frombuffer(block, np.uint64).reshape(-1, 2).T
                yield keys, scrambled(keys ^ scrambled(np.array([self.config.split_seed], np.uint64))), sizes

    def lines(self) -> Iterator[tuple[Line, int]]:
        """Each with its document's key."""
        rows = (row for block in self._blocks() for row in zip(*(part.tolist() for part in block), strict=True))
        for _, lines in itertools.groupby(document_lines(self.files, self.config), attrgetter("document")):
            if (row := next(rows, None)) is None:
                raise DataError(f"{_named(self.files)}: changed while it was read; run the command again.")
            key, rank, size = row
            if self.cut is None or (rank <= self.cut and size <= self.max_chars) == self.is_held_out:
                yield from ((line, key) for line in lines)

    def hold_out(self) -> tuple["Corpus", "Corpus"]:
        """Training and validation. Validation gets at least two documents if possible, for random next sentences.

        A document that is far more than validation's share stays in training, unless all are.
        """
        budget = min(self.config.val_fraction * self.num_chars, MAX_HELD_OUT_CHARS)
        max_chars = max(int(2 * budget), min(int(sizes.min()) for *_, sizes in self._blocks()))
        lowest = np.zeros(0, np.uint64)
        sizes: np.ndarray = np.zeros(0)
        for _, ranks, own_sizes in self._blocks():
            fits = own_sizes <= max_chars
            lowest, inverse = np.unique(np.concatenate([lowest, ranks[fits]]), return_inverse=True)
            sizes = np.bincount(inverse, np.concatenate([sizes, own_sizes[fits]]))[: 2 * MAX_HELD_OUT]
            lowest = lowest[: 2 * MAX_HELD_OUT]
        totals = sizes.cumsum()
        if totals[0] == self.num_chars:
            raise DataError(
                f"{self}: is one document, or copies of one, so no validation split can be taken from it; separate the "
                "documents with blank lines, or set data.validate_on=none."
            )
        least = max(int(np.count_nonzero(3 * totals[:2] <= self.num_chars)), 1)
        count = min(max(int(np.count_nonzero(totals <= budget)), least), MAX_HELD_OUT)
        share = float(totals[count - 1]) / self.num_chars
        train = replace(self, cut=int(lowest[count - 1]), max_chars=max_chars, share_held_out=share)
        return train, replace(train, is_held_out=True)


def _named(files: Sequence[Path]) -> str:
    return some([files[0], *(file.name for file in files[1:])], MAX_EXAMPLES)


def _stored(files: Sequence[Path], config: PretrainingDataConfig, recipe: Sequence[Any], build: Build) -> Stored:
    key = [_VERSION, file_stamps(files), config.model_dump(include=_READING), recipe] if config.cache else None
    return build_stored("pretraining", key, build, _named(files))


def _survey(files: Sequence[Path], config: PretrainingDataConfig, folder: Path) -> dict[str, Any]:
    seen = Seen()
    whole = hashlib.sha256()
    num_chars = 0
    with (folder / "documents").open("wb") as table:
        for _, lines in itertools.groupby(document_lines(files, config, seen), attrgetter("document")):
            digest = hashlib.blake2b(digest_size=8)
            size = 0
            for line in lines:
                digest.update(plain_bytes(line.text))
                size += len(line.text)
            table.write(_ROW.pack(key_from(digest), size))
            whole.update(digest.digest())
            num_chars += size
    if not num_chars:
        raise DataError(f"{_named(files)}: has no text; write or download it again.")
    notes = seen.notes[:MAX_EXAMPLES]
    if len(seen.notes) > len(notes):
        notes.append(f"Warning: {len(seen.notes) - len(notes):,} more files are not Unicode.")
    return {
        "digest": whole.hexdigest(),
        "chars": num_chars,
        "forms": seen.forms,
        "notes": notes,
        **seen.findings.dump_tallies(),
    }


def open_corpus(files: Sequence[Path], reading: Reading[PretrainingDataConfig]) -> Corpus:
    """It notes how the files are read."""
    config = reading.config
    survey = _stored(files, config, ["survey"], lambda folder: _survey(files, config, folder))
    reading.use(files)
    names = some(map(reading.short, files), MAX_EXAMPLES)
    for form, count in survey.values["forms"].items():
        where = names if count == len(files) else f"{count:,} of the files {names}"
        reading.note(f"In {where}, {form} (data.split_sentences, data.documents).")
    for note in survey.values["notes"]:
        reading.note(note)
    return Corpus(tuple(files), config, survey)
