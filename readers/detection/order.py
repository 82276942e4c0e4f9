"""Batches of images that are all wide or all tall, so that little of a batch is padding."""

import numpy as np

from readers.order import Stream, generator


class ByAspect:
    """A new order every epoch. Each of the two groups may have one short batch, which `drop_last` leaves out."""

    def __init__(self, is_tall: np.ndarray, batch_size: int, seed: int, drop_last: bool = False) -> None:
        self._is_tall, self._batch_size, self._seed, self._drop_last = is_tall, batch_size, seed, drop_last
        self._cached = (0, self._batches(0))

    def __len__(self) -> int:
        return len(self._cached[1])

    def indices(self, epoch: int, step: int) -> np.ndarray:
        if self._cached[0] != epoch:
            self._cached = (epoch, self._batches(epoch))
        return self._cached[1][step]

    def _batches(self, epoch: int) -> list[np.ndarray]:
        rng, size = generator(Stream.ORDER, self._seed, epoch), self._batch_size
        batches = []
        for is_member in (~self._is_tall, self._is_tall):
            group = rng.permutation(np.flatnonzero(is_member))
            end = len(group) - (len(group) % size if self._drop_last and len(group) > size else 0)
            batches += [group[start : start + size] for start in range(0, end, size)]
        return [batches[index] for index in rng.permutation(len(batches))]
