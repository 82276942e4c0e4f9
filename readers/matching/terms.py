"""From a text to the rows of two tables: one for its terms, and one for their n-grams. Both are found by hashing."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex

from readers.labelled_text.overlap import plain_text
from readers.matching.xxhash import xxh64

PADDING = -1
END = 0  # the id of what follows a sequence's last term, and of a text without any

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}\p{{So}}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.VERSION1)
_PHRASE = regex.compile(r"[\p{L}\p{N}\p{M}\p{So}]+(?:(?:[-'\u2019./&](?=[a-z0-9])|,(?=[0-9]{3}))[\p{L}\p{N}\p{M}]+)*")


class Terms(NamedTuple):
    sequences: list[list[str]]  # the words, and perhaps the phrases
    is_cut: bool

    @property
    def length(self) -> int:
        return sum(max(len(terms), 1) for terms in self.sequences)


@dataclass(frozen=True)
class TermHasher:
    num_terms: int  # rows of their table
    num_ngram_rows: int
    num_hashes: int  # of each n-gram
    longest_ngram: int
    has_phrases: bool
    max_length: int  # words

    def split(self, text: str) -> Terms:
        """A word is a run of letters and digits, or one character of a script without spaces, such as Chinese.

        A phrase is what lies between spaces and punctuation: `U.S`, or a word of a Chinese text that is segmented.
        """
        text = plain_text(text)
        words = _WORD.findall(text)
        is_cut = len(words) > self.max_length
        if is_cut:
            starts = (found.start() for at, found in enumerate(_WORD.finditer(text)) if at == self.max_length)
            text = text[: next(starts)]
        sequences = [words[: self.max_length]]
        if self.has_phrases:
            sequences.append(_PHRASE.findall(text)[: self.max_length])
        return Terms(sequences, is_cut)

    def ids(self, terms: Terms) -> list[list[int]]:
        rows = self.num_terms - 1
        return [[1 + zlib.crc32(term.encode()) % rows for term in one] or [END] for one in terms.sequences]

    def padded(self, texts: Sequence[Sequence[Sequence[int]]]) -> tuple[np.ndarray, np.ndarray]:
        """From each text's `ids`: int32 of [texts, length] and of [texts, hashes, (longest_ngram - 1) * length].

        An n-gram of each size starts at every term, so the last ones of a sequence are filled up with `END`.
        """
        gap = [PADDING] * (self.longest_ngram - 1)
        joined = np.array([one for text in texts for sequence in text for one in (*sequence, *gap)], np.int64)
        starts = np.flatnonzero(joined != PADDING)
        windows = np.maximum(joined, END)[starts[:, None] + np.arange(self.longest_ngram)]
        lengths = np.array([sum(map(len, text)) for text in texts])
        is_term = np.arange(lengths.max()) < lengths[:, None]
        terms = np.full(is_term.shape, PADDING, np.int32)
        terms[is_term] = windows[:, 0]
        ngrams = np.full((len(texts), self.num_hashes, len(gap), is_term.shape[1]), PADDING, np.int32)
        for size in range(2, self.longest_ngram + 1):
            hashes = xxh64(windows[:, :size], self.num_hashes)
            ngrams[:, :, size - 2].transpose(0, 2, 1)[is_term] = hashes % np.uint64(self.num_ngram_rows)
        return terms, ngrams.reshape(len(texts), self.num_hashes, -1)
