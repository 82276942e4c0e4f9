"""Choosing the tokens that a model must predict, and hiding them."""

import numpy as np

from readers.errors import DataError
from readers.pretraining.settings import PretrainingDataConfig
from readers.subwords import Subwords

MASKED = 0.8  # of the chosen tokens
REPLACED = 0.1  # by a random token. The rest stay as they are


def num_predicted(length: int, rate: float) -> int:
    """Of an input of `length` tokens, the special ones included."""
    return max(1, round(length * rate))


def mask_id(subwords: Subwords) -> int:
    if (found := subwords.special("mask")) is None:
        raise DataError("The vocabulary has no [MASK] token; set data.vocabulary to one that has it.")
    return found


def _continuing(subwords: Subwords) -> np.ndarray:
    """By id, whether a token goes on with a word."""
    prefix = getattr(subwords.tokenizer.model, "continuing_subword_prefix", None)
    if not prefix:
        raise DataError(
            "Whole word masking needs a vocabulary that marks the later pieces of a word, as WordPiece does with ##; "
            "turn data.whole_words off, or choose another data.vocabulary."
        )
    return np.array([token.startswith(prefix) for token in subwords.tokens])


class Masker:
    def __init__(self, subwords: Subwords, config: PretrainingDataConfig) -> None:
        self._rate = config.mask_rate
        self._mask = mask_id(subwords)
        self._is_text = np.ones(len(subwords), bool)
        self._is_text[subwords.assemble([[], []], config.max_length).ids] = False
        self._continues = _continuing(subwords) if config.whole_words else None

    def choose(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Positions, in order. `ids` are a whole input, whose special tokens are never chosen."""
        places = np.flatnonzero(self._is_text[ids])
        count = num_predicted(len(ids), self._rate)
        if self._continues is None:
            return np.sort(rng.permutation(places)[:count])
        is_start = ~self._continues[ids[places]] | (np.diff(places, prepend=-2) > 1)
        words = is_start.cumsum() - 1
        return places[_chosen_words(np.bincount(words), count, rng)[words]]

    def hide(self, ids: np.ndarray, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each token is masked, replaced or kept independently, also within a word."""
        draws = rng.random(len(positions))
        others = np.where(draws < MASKED + REPLACED, rng.integers(len(self._is_text), size=len(draws)), ids[positions])
        hidden = ids.copy()
        hidden[positions] = np.where(draws < MASKED, self._mask, others)
        return hidden


def _chosen_words(lengths: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """In random order, each that still fits into `count` tokens; or if none does, the shortest."""
    is_chosen = np.zeros(len(lengths), bool)
    for word in rng.permutation(len(lengths)).tolist():
        if lengths[word] <= count:
            is_chosen[word] = True
            count -= lengths[word]
        if not count:
            break
    if not is_chosen.any():
        is_chosen[lengths.argmin()] = True
    return is_chosen
