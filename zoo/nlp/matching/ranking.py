"""Where each query's match stands among a split's candidates, which are its distinct second texts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from readers.dataset import Batch

# For the rows of some candidates, a function from the rows of some queries to [queries, candidates].
Scorer = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]

_MAX_CELLS = 1 << 22  # similarities at a time
_TIE = 1e-6  # equal vectors may round differently in one matrix product


class Ranks(NamedTuple):
    """For each distinct query that has a match."""

    row: np.ndarray  # of its most similar match
    rank: np.ndarray  # of that match, from 1. A tie counts against it
    rival: np.ndarray  # a row that holds the most similar wrong candidate
    rival_similarity: np.ndarray  # -inf if there is none


class PairRows(NamedTuple):
    """A split's table, in which equal texts have one id."""

    query_id: np.ndarray
    match_id: np.ndarray
    is_match: np.ndarray
    similarity: np.ndarray


def _best_matches(rows: PairRows) -> np.ndarray:
    matches = np.flatnonzero(rows.is_match)
    matches = matches[np.lexsort((rows.match_id[matches], -rows.similarity[matches], rows.query_id[matches]))]
    return matches[np.unique(rows.query_id[matches], return_index=True)[1]]


def _not_wrong(rows: PairRows, queries: np.ndarray, candidates: np.ndarray) -> csr_array:
    """[queries, candidates], of sorted ids: a query's matches, and its own text."""
    own = np.intersect1d(queries, candidates)
    down = np.searchsorted(queries, np.concatenate([rows.query_id[rows.is_match], own]))
    across = np.searchsorted(candidates, np.concatenate([rows.match_id[rows.is_match], own]))
    return csr_array((np.ones(len(down), bool), (down, across)), (len(queries), len(candidates)))


def rank_matches(rows: PairRows, scorer: Scorer, max_candidates: int) -> Ranks:
    """More candidates than `max_candidates` are divided into pools, so the time is linear in the rows."""
    best = _best_matches(rows)
    candidates, holders = np.unique(rows.match_id, return_index=True)
    places = np.searchsorted(candidates, rows.match_id[best])
    not_wrong = _not_wrong(rows, rows.query_id[best], candidates)
    ranks = Ranks(best, np.ones_like(best), best.copy(), np.zeros(len(best), np.float32))
    for pool in np.array_split(np.arange(len(candidates)), -(-len(candidates) // max_candidates)):
        members = np.flatnonzero((places >= pool[0]) & (places <= pool[-1]))
        score = scorer(holders[pool])
        block = max(_MAX_CELLS // len(pool), 1)
        for first in range(0, len(members), block):
            own = members[first : first + block]
            scores = score(best[own])
            wanted = scores[np.arange(len(own)), places[own] - pool[0]]
            scores[not_wrong[own][:, pool[0] : pool[-1] + 1].nonzero()] = -np.inf
            ranks.rank[own] += np.count_nonzero(scores >= wanted[:, None] - _TIE, axis=1)
            ranks.rival[own] = holders[pool[scores.argmax(axis=1)]]
            ranks.rival_similarity[own] = scores.max(axis=1)
    return ranks


class VectorRows(NamedTuple):
    """The rows with their texts' vectors, whose product is the similarity."""

    query_id: np.ndarray
    match_id: np.ndarray
    is_match: np.ndarray
    similarity: np.ndarray
    query: np.ndarray
    match: np.ndarray

    @classmethod
    def of(cls, predictions: Sequence[Any], batch: Batch) -> "VectorRows":
        outputs = (np.stack([one[name] for one in predictions]) for name in ("similarity", "query", "match"))
        return cls(batch["query_id"], batch["match_id"], batch["is_match"] > 0, *outputs)

    def ranks(self, max_candidates: int) -> Ranks:
        def scorer(candidates: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            vectors = self.match[candidates].T
            return lambda queries: self.query[queries] @ vectors

        return rank_matches(PairRows(*self[:4]), scorer, max_candidates)
