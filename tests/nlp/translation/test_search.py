import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.translation.tokenizers import END, PAD
from zoo.nlp.translation.search import beam_search

WORDS = (2, 3)


def table(seed, prefix):
    """Made-up log-probabilities of the next token, which depend on the whole prefix."""
    logits = np.random.default_rng([seed, len(prefix), *prefix]).normal(0, 1.5, 4)
    return logits - np.log(np.exp(logits).sum())


class TableDecoder:
    def __init__(self, seeds, scores=table):
        self.rows, self.scores = [(seed, ()) for seed in seeds], scores

    def advance(self, tokens, count):
        self.rows = [(seed, (*prefix, token)) for (seed, prefix), token in zip(self.rows, tokens, strict=True)]
        scores = np.array([self.scores(*row) for row in self.rows])
        ids = np.argsort(-scores, axis=1)[:, :count]
        return np.take_along_axis(scores, ids, 1), ids

    def keep(self, sentences, hypotheses):
        self.rows = [self.rows[index] for index in hypotheses]


def exhaustive(seed, limit, alpha):
    ended = [(*words, END) for length in range(limit) for words in itertools.product(WORDS, repeat=length)]
    scores = {
        tokens: sum(table(seed, (PAD, *tokens[:at]))[token] for at, token in enumerate(tokens))
        / ((5 + len(tokens)) / 6) ** alpha
        for tokens in [*ended, *itertools.product(WORDS, repeat=limit)]
    }
    best = max(scores, key=scores.get)
    return tuple(token for token in best if token != END), pytest.approx(scores[best])


@given(
    st.lists(st.tuples(st.integers(0, 999), st.integers(1, 4)), min_size=1, max_size=3), st.sampled_from([0, 0.6, 4])
)
def test_a_wide_beam_finds_the_best_of_all_translations(sentences, alpha):
    seeds, limits = zip(*sentences, strict=True)
    found = beam_search(TableDecoder(seeds), np.array(limits), 24, alpha)
    assert [(one.ids, one.score) for one in found] == [exhaustive(*sentence, alpha) for sentence in sentences]


def test_a_broken_model_gives_an_error_and_no_translation():
    with pytest.raises(FloatingPointError):
        beam_search(TableDecoder([0], lambda *_: np.full(4, np.nan)), np.array([3]), 2, 0.6)
