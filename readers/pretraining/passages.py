"""Documents as passages of about one input's length, and a passage as one text or as a pair of texts."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from readers.pretraining.corpus import Corpus
from readers.pretraining.tokens import Tokens
from readers.subwords.vocabulary import kept_lengths
from readers.text.store import Rows, RowWriter

_ROWS_AT_ONCE = 4096
_Span = tuple[int, int]  # of token ids


def _with_cuts(bounds: Iterable[int], room: int) -> Iterator[int]:
    """The ends of sentences. One that alone fills an input is cut into parts, of which two fit."""
    for start, stop in itertools.pairwise(bounds):
        count = -(-(stop - start) // (room // 2)) if stop - start >= room else 1
        yield from (start + (stop - start) * part // count for part in range(1, count + 1))


def passages_of(bounds: np.ndarray, room: int) -> Iterator[list[int]]:
    """The bounds of each passage's sentences. It ends with the one that fills the room.

    A last sentence that is left over takes the one before it along, so that it has a true pair too.
    """
    previous: list[int] = []
    current = [int(bounds[0])]
    for stop in _with_cuts(map(int, bounds), room):
        current.append(stop)
        if stop - current[0] >= room:
            yield current
            previous = current
            current = [stop]
    if len(current) > 1:
        yield previous[-2:-1] + current if len(current) == 2 else current


def _write(tokens: Tokens, room: int, folder: Path) -> dict[str, Any]:
    rows = RowWriter(folder / "passages", "q")
    size = 0
    num_single = 0
    for document in range(tokens.counts["documents"]):
        for bounds in passages_of(tokens.bounds(document), room):
            rows.append([document, *bounds])
            size += 1
            num_single += len(bounds) == 2
            if size % _ROWS_AT_ONCE == 0:
                rows.flush()
    rows.flush()
    return {"size": size, "single": num_single}


class Passages:
    """`room` is the number of tokens that an input has for text."""

    def __init__(self, corpus: Corpus, tokens: Tokens, room: int) -> None:
        stored = corpus.stored(["passages", tokens.digest, room], lambda folder: _write(tokens, room, folder))
        self._tokens = tokens
        self._room = room
        self._short_rate = corpus.config.short_rate
        self._rows = Rows(stored, "passages", "q")
        self._size: int = stored.values["size"]
        self.num_single: int = stored.values["single"]  # of one sentence, which no true next one follows

    def __len__(self) -> int:
        return self._size

    def name(self, index: int) -> str:
        return f"the document at {self._tokens.place(int(self._rows[index][0]))}"

    def _chosen(self, index: int, least: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """The bounds of the sentences to use, of which there are `least` if possible; and the length aimed at."""
        bounds = self._rows[index][1:]
        if rng.random() >= self._short_rate:
            return bounds, self._room
        target = int(rng.integers(2, self._room + 1))
        bounds = bounds[rng.integers(max(len(bounds) - least, 1)) :]
        return bounds[: max(int(np.searchsorted(bounds, bounds[0] + target)), least) + 1], target

    def single(self, index: int, rng: np.random.Generator) -> list[np.ndarray]:
        bounds, _ = self._chosen(index, 1, rng)
        return self._fitted([(bounds[0], bounds[-1])], rng)

    def pair(self, index: int, rng: np.random.Generator) -> tuple[list[np.ndarray], bool]:
        """Two texts, split at a random sentence, and whether the second comes from another document."""
        bounds, target = self._chosen(index, 2, rng)
        middle = bounds[rng.integers(1, max(len(bounds) - 1, 2))]
        is_random = len(bounds) == 2 or rng.random() < 0.5
        second = (middle, bounds[-1])
        if is_random:
            second = self._elsewhere(int(self._rows[index][0]), target - (middle - bounds[0]), rng)
        return self._fitted([(bounds[0], middle), second], rng), is_random

    def _elsewhere(self, document: int, length: int, rng: np.random.Generator) -> _Span:
        """Whole sentences of another document, if there is one, until they reach `length`."""
        count = self._tokens.counts["documents"]
        bounds = self._tokens.bounds((document + int(rng.integers(1, max(count, 2)))) % count)
        bounds = bounds[rng.integers(len(bounds) - 1) :]
        last = int(np.searchsorted(bounds, bounds[0] + max(length, 1)))
        return bounds[0], bounds[min(last, len(bounds) - 1)]

    def _fitted(self, spans: list[_Span], rng: np.random.Generator) -> list[np.ndarray]:
        """The longer text loses the tokens that are too many, each at a random end."""
        lengths = [int(stop - start) for start, stop in spans]
        texts = []
        for (start, _), length, kept in zip(spans, lengths, kept_lengths(lengths, self._room), strict=True):
            first = start + int(rng.binomial(length - kept, 0.5))
            texts.append(self._tokens.ids(first, first + kept))
        return texts
