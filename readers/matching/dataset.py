"""Pairs as samples and batches. A text is hashed when it is loaded, so a hook can change it first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from readers.dataset import Batch, Dataset, Sample
from readers.errors import DataError
from readers.hook import CallsHook
from readers.labelled_text.dataset import RowNames, changed_by_hook
from readers.labelled_text.examples import Examples
from readers.labelled_text.inputs import text_inputs
from readers.labelled_text.overlap import plain_text
from readers.matching.description import PairDescription
from readers.matching.settings import MatchingDataConfig
from readers.matching.terms import TermHasher
from readers.overlap import keys_of
from readers.strings import StringTable

SIDES = ("query", "match")


class HashedPairs(Dataset):
    """A batch has `terms` and `ngrams` for each side, as in `query_terms`, and whether a pair `is_cut`."""

    def __init__(self, hasher: TermHasher) -> None:
        self.hasher = hasher

    def _sample(self, query: str, match: str) -> Sample:
        terms = [self.hasher.split(query), self.hasher.split(match)]
        ids = dict(zip(SIDES, map(self.hasher.ids, terms), strict=True))
        return {**ids, "is_cut": np.bool_(any(one.is_cut for one in terms))}

    def collate(self, samples: Sequence[Sample]) -> Batch:
        batch = {}
        for key in samples[0]:
            values = [sample[key] for sample in samples]
            if key in SIDES:
                batch[f"{key}_terms"], batch[f"{key}_ngrams"] = self.hasher.padded(values)
            elif key == "negatives":
                terms, ngrams = self.hasher.padded([text for texts in values for text in texts])
                batch["negative_terms"] = terms.reshape(len(samples), -1, *terms.shape[1:])
                batch["negative_ngrams"] = ngrams.reshape(len(samples), -1, *ngrams.shape[1:])
            else:
                batch[key] = np.stack(values)
        return batch


def _row_of(matrix: csr_array, row: int) -> np.ndarray:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


class Pairs(CallsHook, HashedPairs):
    """A batch also has `negative_terms` and `negative_ngrams`, whose second axis counts a row's negatives.

    By row it has `is_match`, the `line` of its file, and the numbers of its texts: `query_id`, `match_id` and
    `negative_ids`. Texts that differ only in letter case or spacing have one number.

    The hook gets the query as `text`, and its match as `pair`.
    """

    def __init__(
        self, examples: Examples, is_match: np.ndarray, hasher: TermHasher, config: MatchingDataConfig, training: bool
    ) -> None:
        """In `training`, the rows that do not match are no samples, and serve only as negatives."""
        super().__init__(hasher)
        texts = [text for row in examples.rows for text in row.texts]
        _, firsts, numbers = np.unique(keys_of(map(plain_text, texts)), return_index=True, return_inverse=True)
        self.texts = StringTable(texts[at] for at in firsts.tolist())
        self.text_ids = numbers.reshape(-1, 2)  # by row of the table, as are the next two
        self.is_match = is_match
        self.names = RowNames(examples)
        self.candidates = np.unique(self.text_ids[:, 1])
        self.rows = np.flatnonzero(is_match) if training else np.arange(len(is_match))  # of the samples
        self._num_negatives = config.negatives
        self._hard_share = config.hard_negatives
        # By query, as places among the candidates: those that cannot be its negatives, and those labelled as such.
        itself = np.stack([self.candidates, self.candidates], axis=1)
        self._excluded = self._by_query(np.concatenate([self.text_ids[is_match], itself]))
        self._hard = self._by_query(self.text_ids[~is_match]) > self._excluded

    def _by_query(self, pairs: np.ndarray) -> csr_array:
        places = np.searchsorted(self.candidates, pairs[:, 1])
        matrix = csr_array((np.ones(len(pairs), bool), (pairs[:, 0], places)), (len(self.texts), len(self.candidates)))
        matrix.sum_duplicates()
        return matrix

    def __len__(self) -> int:
        return len(self.rows)

    def name(self, index: int) -> str:
        return self.names(int(self.rows[index]))

    def _negative(self, query: int, match: int, rng: np.random.Generator) -> int:
        """A query that matches every candidate gets its own match, which gives no gradient."""
        hard = _row_of(self._hard, query)
        if len(hard) and rng.random() < self._hard_share:
            return int(self.candidates[hard[rng.integers(len(hard))]])
        excluded = _row_of(self._excluded, query)
        if len(excluded) == len(self.candidates):
            return match
        place = rng.integers(len(self.candidates) - len(excluded))
        return int(self.candidates[place + np.searchsorted(excluded - np.arange(len(excluded)), place, "right")])

    def _changed(self, text: str, pair: str, index: int, rng: np.random.Generator) -> tuple[str, str]:
        if self._hook is None:
            return text, pair
        sample = changed_by_hook(self._hook, {"text": text, "pair": pair}, rng, self.name(index))
        return sample["text"], sample["pair"]

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        row = self.rows[index]
        query, match = self.text_ids[row].tolist()
        negatives = [self._negative(query, match, rng) for _ in range(self._num_negatives)]
        return {
            **self._sample(*self._changed(self.texts[query], self.texts[match], index, rng)),
            "negatives": [self.hasher.ids(self.hasher.split(self.texts[one])) for one in negatives],
            "is_match": np.float32(self.is_match[row]),
            "line": self.names.lines[row],
            "query_id": np.int64(query),
            "match_id": np.int64(match),
            "negative_ids": np.array(negatives, np.int64),
        }


class PairInputs(HashedPairs):
    """The inputs of `predict`."""

    def __init__(
        self, inputs: Sequence[Any], known: PairDescription, hasher: TermHasher, config: MatchingDataConfig
    ) -> None:
        super().__init__(hasher)
        self._inputs = list(text_inputs(inputs, known.columns[:2], 2, config))

    def __len__(self) -> int:
        return len(self._inputs)

    def name(self, index: int) -> str:
        return self._inputs[index].name

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        if error := self._inputs[index].error:
            raise DataError(error)
        return self._sample(*self._inputs[index].texts)
