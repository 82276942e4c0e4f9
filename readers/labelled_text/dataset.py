"""Texts as samples and padded batches. A text is tokenised when it is loaded, so a hook can change it first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.hook import CallsHook, Hook
from readers.labelled_text.examples import Examples
from readers.strings import StringTable
from readers.subwords import Subwords
from readers.subwords.vocabulary import Encoded
from readers.text.patterns import SURROGATE

TEXT_KEYS = ("text", "pair")  # in what a hook gets
_ROWS_AT_ONCE = 2048


class TokenCounts(NamedTuple):
    """For each row, before truncation."""

    total: np.ndarray  # without the special tokens
    unknown: np.ndarray


def count_tokens(rows: Sequence[Sequence[str]], subwords: Subwords) -> TokenCounts:
    counts = TokenCounts(np.zeros(len(rows), np.int32), np.zeros(len(rows), np.int32))
    unknown = subwords.special("unknown")
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[first : first + _ROWS_AT_ONCE]
        owners = [at for at, texts in enumerate(part, first) for _ in texts]
        ids = subwords.split([text for texts in part for text in texts])
        np.add.at(counts.total, owners, [len(own) for own in ids])
        np.add.at(counts.unknown, owners, [0 if unknown is None else own.count(unknown) for own in ids])
    return counts


def changed_by_hook(hook: Hook, sample: Sample, rng: np.random.Generator, name: str) -> Sample:
    sample = hook(sample, rng, name)
    for key in TEXT_KEYS:
        if key in sample and (not isinstance(sample[key], str) or SURROGATE.search(sample[key])):
            raise hook.error(name, f"{sample[key]!a:.40} as `{key}`", "give a text")
    return sample


class Texts(Dataset):
    """A batch has `ids`, `segments` and `mask`, [rows, length]; and by row its `index` and whether it `is_cut`."""

    def __init__(self, rows: Sequence[Sequence[str]], subwords: Subwords, max_length: int) -> None:
        self._subwords = subwords
        self._max_length = max_length
        self._texts = StringTable(text for texts in rows for text in texts)
        self._ends = np.cumsum([0, *map(len, rows)])
        self.counts = count_tokens(rows, subwords)
        special = np.where(np.diff(self._ends) == 2, subwords.num_special(2), subwords.num_special(1))
        self.is_cut = self.counts.total + special > max_length
        self.lengths = np.minimum(self.counts.total + special, max_length)

    def __len__(self) -> int:
        return len(self.lengths)

    def texts(self, index: int) -> list[str]:
        return [self._texts[at] for at in range(self._ends[index], self._ends[index + 1])]

    def _sample(self, index: int, texts: Sequence[str]) -> Sample:
        ids, segments = self._subwords.assemble(self._subwords.split(texts), self._max_length)
        return {"ids": ids, "segments": segments, "index": np.int64(index), "is_cut": self.is_cut[index]}

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return self._sample(index, self.texts(index))

    def collate(self, samples: Sequence[Sample]) -> Batch:
        batch = self._subwords.padded([Encoded(sample["ids"], sample["segments"]) for sample in samples])
        return batch | {key: np.stack([sample[key] for sample in samples]) for key in samples[0] if key not in batch}


class RowNames:
    """How messages refer to a table's rows."""

    def __init__(self, examples: Examples) -> None:
        self._start = f"{examples.source.name} {examples.unit}"
        self.lines = np.array([row.line for row in examples.rows], np.int64)

    def __call__(self, index: int) -> str:
        return f"{self._start} {self.lines[index]}"


class LabelledTexts(CallsHook, Texts):
    """A batch also has each row's `label`, and the `line` of its file.

    The hook gets `text`, for pairs also `pair`, and `label`.
    """

    def __init__(self, examples: Examples, targets: np.ndarray, subwords: Subwords, max_length: int) -> None:
        super().__init__([row.texts for row in examples.rows], subwords, max_length)
        self.names = RowNames(examples)
        self.targets = targets

    def name(self, index: int) -> str:
        return self.names(index)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        sample: Sample = dict(zip(TEXT_KEYS, self.texts(index), strict=False), label=self.targets[index])
        if self._hook is not None:
            sample = changed_by_hook(self._hook, sample, rng, self.name(index))
        texts = [sample[key] for key in TEXT_KEYS if key in sample]
        return {**self._sample(index, texts), "label": sample["label"], "line": self.names.lines[index]}
