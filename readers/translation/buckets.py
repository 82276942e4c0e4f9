"""Batches of sentences of like length, sized in tokens."""

import numpy as np

from readers.order import Stream, generator


def _batch_starts(ascending: np.ndarray, max_tokens: int) -> np.ndarray:
    """Where each batch starts, and the last one ends. Filled from the longest down, so that one sets its rows."""
    starts = [len(ascending)]
    while starts[-1] > 0:
        starts.append(max(starts[-1] - max(max_tokens // int(ascending[starts[-1] - 1]), 1), 0))
    return np.array(starts[::-1])


class Buckets:
    """Every sample once an epoch. A batch's rows times its longest side is at most `max_tokens`, or it has one row.

    `lengths` is [samples, sides]. With a seed, each epoch deals samples of equal lengths anew and shuffles the
    batches; their number stays the same. Without one, batches go from short to long.
    """

    def __init__(self, lengths: np.ndarray, max_tokens: int, seed: int | None = None) -> None:
        longest = lengths.max(axis=1).astype(np.int64)
        # Among samples of one longest side, neighbours are alike in the other side too.
        self._keys = longest * 2 * longest.max(initial=0) + lengths[:, -1] - lengths[:, 0]
        self._starts = _batch_starts(np.sort(longest), max_tokens)
        self._seed = seed
        self._cached = (-1, np.arange(0), np.arange(0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def _deal(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        samples, batches = np.arange(len(self._keys)), np.arange(len(self))
        if self._seed is not None:
            rng = generator(Stream.ORDER, self._seed, epoch)
            samples, batches = rng.permutation(samples), rng.permutation(batches)
        return samples[np.argsort(self._keys[samples], kind="stable")], batches

    def indices(self, epoch: int, step: int) -> np.ndarray:
        if self._cached[0] != epoch:
            self._cached = (epoch, *self._deal(epoch))
        _, samples, batches = self._cached
        return samples[self._starts[batches[step]] : self._starts[batches[step] + 1]]
