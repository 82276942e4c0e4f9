"""Class-balanced sampling."""

from collections.abc import Sequence

import numpy as np

from readers.order import Shuffled, Stream, generator


class Balanced:
    """An epoch of the usual length, in which every group is drawn equally often.

    A group's samples are all used before one is used again. The n-th repeat of a sample has the index
    `sample + n * num_samples`, since a sample's randomness follows from its index.
    """

    def __init__(
        self, groups: Sequence[np.ndarray], num_samples: int, batch_size: int, seed: int, drop_last: bool = False
    ) -> None:
        self._groups = [group for group in groups if len(group)]
        self._num_samples = num_samples
        self._seed = seed
        self._positions = Shuffled(num_samples, batch_size, seed, drop_last)
        self._cached = (-1, np.arange(0))

    def __len__(self) -> int:
        return len(self._positions)

    def indices(self, epoch: int, step: int) -> np.ndarray:
        if self._cached[0] != epoch:
            self._cached = (epoch, self._draw(epoch))
        return self._cached[1][self._positions.indices(epoch, step)]

    def _draw(self, epoch: int) -> np.ndarray:
        rng = generator(Stream.ORDER, self._seed, epoch, 1)  # 0 is the shuffle's
        each, num_extra = divmod(self._num_samples, len(self._groups))
        counts = each + (rng.permutation(len(self._groups)) < num_extra)
        parts = [np.resize(rng.permutation(group), count) for group, count in zip(self._groups, counts, strict=True)]
        drawn = np.sort(np.concatenate(parts))
        repeats = np.arange(len(drawn)) - np.searchsorted(drawn, drawn)
        return drawn + repeats * self._num_samples
