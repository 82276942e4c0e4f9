"""Batches of equally many texts that are alike in length, so that little of a batch is padding."""

import numpy as np

from readers.order import Sequential, Stream, generator


class LengthGrouped:
    """Each epoch shuffles the samples, sorts each run of `pool` batches by length, and shuffles the batches.

    A short batch comes last, and is made of random samples. `drop_last` leaves it out unless it is the only one.
    """

    def __init__(self, lengths: np.ndarray, batch_size: int, pool: int, seed: int, drop_last: bool = False) -> None:
        self._lengths = lengths
        self._batch_size = batch_size
        self._pool = pool
        self._seed = seed
        self._num_whole = len(lengths) // batch_size
        self._positions = Sequential(len(lengths), batch_size, drop_last)
        self._cached = (-1, np.arange(0))

    def __len__(self) -> int:
        return len(self._positions)

    def _epoch_order(self, epoch: int) -> np.ndarray:
        rng = generator(Stream.ORDER, self._seed, epoch)
        samples = rng.permutation(len(self._lengths))
        whole = samples[: self._num_whole * self._batch_size]
        pools = np.arange(len(whole)) // (self._pool * self._batch_size)
        batches = whole[np.lexsort((self._lengths[whole], pools))].reshape(-1, self._batch_size)
        whole[:] = batches[rng.permutation(self._num_whole)].ravel()
        return samples

    def indices(self, epoch: int, step: int) -> np.ndarray:
        if self._cached[0] != epoch:
            self._cached = (epoch, self._epoch_order(epoch))
        return self._cached[1][self._positions.indices(epoch, step)]


class LongestFirst:
    """Every sample once, for evaluation. A lack of memory shows in the first batch."""

    def __init__(self, lengths: np.ndarray, batch_size: int) -> None:
        self._samples = np.argsort(-lengths.astype(np.int64), kind="stable")
        self._positions = Sequential(len(lengths), batch_size)

    def __len__(self) -> int:
        return len(self._positions)

    def indices(self, epoch: int, step: int) -> np.ndarray:
        return self._samples[self._positions.indices(epoch, step)]
