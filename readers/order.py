"""Which samples make a batch, and each sample's randomness: pure functions of the seed and the position."""

from enum import IntEnum
from typing import Protocol, runtime_checkable

import numpy as np


class Stream(IntEnum):
    """Independent random streams from one seed."""

    ORDER = 1
    SAMPLE = 2
    STEP = 3
    INIT = 4


def generator(stream: Stream, seed: int, first: int = 0, second: int = 0) -> np.random.Generator:
    # NumPy gives the keys [0, 1] and [0, 1, 0] one stream, so every key has the same number of words.
    words = np.array([stream, seed, first, second], dtype="<u8").view("<u4")
    return np.random.default_rng(words)


class Order(Protocol):
    """The global batches of an epoch. They depend on neither the workers nor the ranks."""

    def __len__(self) -> int:
        """Steps per epoch."""

    def indices(self, epoch: int, step: int) -> np.ndarray: ...


@runtime_checkable
class SharingOrder(Protocol):
    """An order whose samples differ in cost, and which therefore assigns them to the ranks itself."""

    def share_out(self, indices: np.ndarray, num_ranks: int) -> list[np.ndarray]: ...


def share_out(order: Order, indices: np.ndarray, num_ranks: int) -> list[np.ndarray]:
    """Each rank's positions in a batch: equally many, unless it is a `SharingOrder`."""
    if isinstance(order, SharingOrder):
        return order.share_out(indices, num_ranks)
    return np.array_split(np.arange(len(indices)), num_ranks)


class Sequential:
    """Every sample once, in order. `drop_last` leaves out a short last batch unless it is the only one."""

    def __init__(self, num_samples: int, batch_size: int, drop_last: bool = False) -> None:
        num_dropped = num_samples % batch_size if drop_last and num_samples > batch_size else 0
        self._num_samples = num_samples - num_dropped
        self._batch_size = batch_size

    def __len__(self) -> int:
        return -(-self._num_samples // self._batch_size)

    def indices(self, epoch: int, step: int) -> np.ndarray:
        start = step * self._batch_size
        return np.arange(start, min(start + self._batch_size, self._num_samples))


class Shuffled:
    """A new permutation every epoch. `drop_last` is as in `Sequential`."""

    def __init__(self, num_samples: int, batch_size: int, seed: int, drop_last: bool = False) -> None:
        self._num_samples = num_samples
        self._seed = seed
        self._positions = Sequential(num_samples, batch_size, drop_last)
        self._cached = (-1, np.arange(0))

    def __len__(self) -> int:
        return len(self._positions)

    def indices(self, epoch: int, step: int) -> np.ndarray:
        if self._cached[0] != epoch:
            self._cached = (epoch, generator(Stream.ORDER, self._seed, epoch).permutation(self._num_samples))
        return self._cached[1][self._positions.indices(epoch, step)]
