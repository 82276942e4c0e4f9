"""A new order of the samples every epoch, without a table of them: a corpus may have a hundred million."""

import numpy as np

from readers.order import Sequential, Stream, generator

_ROUNDS = 6


def scrambled(values: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing of uint64, which is one to one."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


class Permuted:
    """As `Shuffled`. A Feistel network permutes the numbers below a power of four; those too large go through again."""

    def __init__(self, num_samples: int, batch_size: int, seed: int, drop_last: bool = False) -> None:
        self._num_samples = num_samples
        self._seed = seed
        self._positions = Sequential(num_samples, batch_size, drop_last)
        self._half_bits = (num_samples.bit_length() + 1) // 2

    def __len__(self) -> int:
        return len(self._positions)

    def _permuted(self, values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        bits = np.uint64(self._half_bits)
        low_bits = np.uint64((1 << self._half_bits) - 1)
        left = values >> bits
        right = values & low_bits
        for key in keys:
            left, right = right, left ^ (scrambled(right ^ key) & low_bits)
        return (left << bits) | right

    def indices(self, epoch: int, step: int) -> np.ndarray:
        keys = generator(Stream.ORDER, self._seed, epoch).integers(1 << 64, size=_ROUNDS, dtype=np.uint64)
        values = self._permuted(self._positions.indices(epoch, step).astype(np.uint64), keys)
        while (outside := values >= self._num_samples).any():
            values[outside] = self._permuted(values[outside], keys)
        return values.astype(np.int64)
