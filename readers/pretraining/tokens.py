"""A corpus as token ids on disk, with the ends of its sentences and documents. It is tokenised once."""

import hashlib
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from readers.errors import DataError
from readers.overlap import NO_KEY, Keys, KeySet
from readers.pretraining.corpus import Corpus, key_from, plain_bytes
from readers.pretraining.documents import Line
from readers.scan import Progress
from readers.subwords import Subwords
from readers.text.store import MappedArray, RowWriter

SAME_DOCUMENT = "document that is also in training, so the score is inflated"
SAME_SENTENCE = "long sentence that is also in training, so the score is inflated"

_CHARS_AT_ONCE = 1 << 17
_LONG_SENTENCE = 48  # bytes. Shorter ones, such as headings, recur in any text
_NATURAL_SHARE = 0.1  # of long sentences that may recur, as stock phrases do
# A row of the tables of documents and of long sentences: a key, a file, a line, and the first sentence.
_ROW = struct.Struct("QQQQ")
_KEY, _FILE, _LINE, _START = range(4)


class _Sentence(NamedTuple):
    text: str
    line: Line
    document_key: int


class _Tables(NamedTuple):
    documents: IO[bytes]
    sampled_documents: IO[bytes]
    sampled_sentences: IO[bytes]


class _Writer:
    def __init__(self, rows: RowWriter, tables: _Tables, subwords: Subwords, key_stride: int) -> None:
        self._rows = rows
        self._tables = tables
        self._subwords = Subwords(subwords.serialised)
        self._subwords.tokenizer.encode_special_tokens = True  # so that "[SEP]" in a text is plain text
        self._unknown = subwords.special("unknown")
        self._key_stride = key_stride
        self._document = -1
        self._starts = hashlib.sha256()
        self._counts = dict.fromkeys(("documents", "sentences", "tokens", "unknown"), 0)
        self._most_unknown = (0, 0, 1)  # in a sentence; its file and its line

    def add(self, sentences: Sequence[_Sentence]) -> None:
        counts = self._counts
        split = self._subwords.split([one.text for one in sentences])
        for (text, line, document_key), ids in zip(sentences, split, strict=True):
            if not ids:  # it has only control characters
                continue
            place = (line.file, line.number, counts["sentences"])
            if line.document != self._document:
                self._document = line.document
                self._start_document(document_key, place)
            if len(plain := plain_bytes(text)) >= _LONG_SENTENCE:
                self._sample(self._tables.sampled_sentences, key_from(hashlib.blake2b(plain, digest_size=8)), place)
            num_unknown = 0 if self._unknown is None else ids.count(self._unknown)
            if num_unknown > self._most_unknown[0]:
                self._most_unknown = (num_unknown, line.file, line.number)
            self._rows.append(ids)
            counts["sentences"] += 1
            counts["tokens"] += len(ids)
            counts["unknown"] += num_unknown
        self._rows.flush()

    def _start_document(self, key: int, place: tuple[int, int, int]) -> None:
        self._tables.documents.write(_ROW.pack(key, *place))
        self._sample(self._tables.sampled_documents, key, place)
        self._starts.update(b"%d," % self._counts["sentences"])
        self._counts["documents"] += 1

    def _sample(self, table: IO[bytes], key: int, place: tuple[int, int, int]) -> None:
        if key % self._key_stride == 0:
            table.write(_ROW.pack(key, *place))

    def finish(self) -> dict[str, Any]:
        """Each table gets a last row, where the text ends."""
        for table in self._tables:
            table.write(_ROW.pack(NO_KEY, 0, 0, self._counts["sentences"]))
        digest = hashlib.sha256(self._rows.digest() + self._starts.digest())
        self._rows.flush()
        return {**self._counts, "most_unknown": self._most_unknown[1:], "digest": digest.hexdigest()}


def _batches(corpus: Corpus, progress: Progress | None) -> Iterator[list[_Sentence]]:
    batch: list[_Sentence] = []
    size = 0
    done = 0
    for line, key in corpus.lines():
        batch += [_Sentence(text, line, key) for text in line.sentences()]
        size += len(line.text)
        if size >= _CHARS_AT_ONCE:
            yield batch
            done += size
            batch = []
            size = 0
            if progress is not None:
                progress(done // _CHARS_AT_ONCE, corpus.num_chars // _CHARS_AT_ONCE)
    yield batch


class Tokens:
    """It is pickled as a few paths, and all processes share its pages."""

    def __init__(self, corpus: Corpus, subwords: Subwords, key_stride: int, progress: Progress | None = None) -> None:
        code = "H" if len(subwords) <= 1 << 16 else "I"

        def build(folder: Path) -> dict[str, Any]:
            with (
                (folder / "documents").open("wb") as documents,
                (folder / "sampled_documents").open("wb") as sampled_documents,
                (folder / "sampled_sentences").open("wb") as sampled_sentences,
            ):
                tables = _Tables(documents, sampled_documents, sampled_sentences)
                writer = _Writer(RowWriter(folder / "ids", code), tables, subwords, key_stride)
                for batch in _batches(corpus, progress):
                    writer.add(batch)
                return writer.finish()

        vocabulary = hashlib.sha256(subwords.serialised.encode()).hexdigest()
        stored = corpus.stored(["tokens", vocabulary, key_stride], build)
        if not stored.values["tokens"]:
            raise DataError(f"{corpus}: has only control characters, which give no tokens; check the files.")
        self.counts: dict[str, int] = {key: stored.values[key] for key in ("documents", "sentences", "tokens")}
        self.num_unknown: int = stored.values["unknown"]
        self.digest: str = stored.values["digest"]
        common = os.path.commonpath([file.parent for file in corpus.files])
        self._names = [file.relative_to(common).as_posix() for file in corpus.files]
        self.most_unknown = self._place(*stored.values["most_unknown"])
        self._ids = MappedArray(stored, "ids", code)
        self._bounds = MappedArray(stored, "ids.ends", "q")
        self._tables = {name: MappedArray(stored, name, "Q") for name in _Tables._fields}

    def _table(self, name: str) -> np.ndarray:
        return self._tables[name].values.reshape(-1, 4)

    def _place(self, file: int, line: int) -> str:
        return f"{self._names[file]} line {line}"

    def _place_in(self, table: str, row: int) -> str:
        return self._place(*self._table(table)[row, [_FILE, _LINE]].tolist())

    def place(self, document: int) -> str:
        return self._place_in("documents", document)

    def ids(self, start: int, stop: int) -> np.ndarray:
        return self._ids.values[start:stop].astype(np.int64)

    def bounds(self, document: int) -> np.ndarray:
        """Where each of its sentences starts among the ids, and where the last one ends."""
        first, following = self._table("documents")[document : document + 2, _START].tolist()
        return self._bounds.values[first : following + 1]

    def keys(self) -> Keys:
        documents, sampled, sentences = (self._table(name)[:-1, _KEY] for name in _Tables._fields)
        return [
            KeySet(SAME_DOCUMENT, documents, self.place, learned=sampled),
            KeySet(SAME_SENTENCE, sentences, lambda row: self._place_in("sampled_sentences", row), _NATURAL_SHARE),
        ]
