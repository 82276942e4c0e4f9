"""Batches of sentences of similar length, sized in tokens."""

import itertools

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

    `lengths` is [samples, sides]. With a seed, each epoch regroups samples of equal lengths and shuffles the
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

    def _epoch_order(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        samples = np.arange(len(self._keys))
        batches = np.arange(len(self._starts) - 1)
        if self._seed is not None:
            rng = generator(Stream.ORDER, self._seed, epoch)
            samples = rng.permutation(samples)
            batches = rng.permutation(batches)
        return samples[np.argsort(self._keys[samples], kind="stable")], batches

    def indices(self, epoch: int, step: int) -> np.ndarray:
        return self.joined(epoch, slice(step, step + 1))

    def joined(self, epoch: int, steps: slice) -> np.ndarray:
        """The samples of several steps, from the shortest to the longest."""
        if self._cached[0] != epoch:
            self._cached = (epoch, *self._epoch_order(epoch))
        _, samples, batches = self._cached
        return np.concatenate([samples[self._starts[n] : self._starts[n + 1]] for n in np.sort(batches[steps])])


def bucket_tokens(batch_tokens: int, limit: int) -> int:
    """The size of the fewest equal buckets, of at most `limit`, that make up a batch."""
    return batch_tokens // -(-batch_tokens // limit)


def find_buckets(longest: np.ndarray, max_tokens: int) -> list[slice]:
    """The rows of each bucket in a batch of `MixedBuckets`, given each row's longer side."""
    starts = _batch_starts(np.maximum.accumulate(longest), max_tokens)
    return [slice(start, stop) for start, stop in itertools.pairwise(starts.tolist())]


class MixedBuckets:
    """Each batch joins several independently shuffled buckets, as the GPUs of the published runs did.

    A batch of a single bucket has one sentence length, so its gradient is as noisy as that of a far smaller batch.
    Buckets go by the longer side alone, and a batch's rows from short to long.
    """

    def __init__(self, lengths: np.ndarray, batch_tokens: int, limit: int, seed: int) -> None:
        self._longest = lengths.max(axis=1)
        self._max_tokens = bucket_tokens(batch_tokens, limit)
        self._per_step = -(-batch_tokens // limit)
        self._buckets = Buckets(self._longest[:, None], self._max_tokens, seed)

    def __len__(self) -> int:
        return -(-len(self._buckets) // self._per_step)

    def indices(self, epoch: int, step: int) -> np.ndarray:
        return self._buckets.joined(epoch, slice(step * self._per_step, (step + 1) * self._per_step))

    def share_out(self, indices: np.ndarray, num_ranks: int) -> list[np.ndarray]:
        """Whole buckets, or with more ranks than buckets, parts of one. Equal rows would be unequal work."""
        rows = np.arange(len(indices))
        buckets = [rows[bucket] for bucket in find_buckets(self._longest[indices], self._max_tokens)]
        if num_ranks <= len(buckets):
            shares = np.array_split(np.arange(len(buckets)), num_ranks)
            return [np.concatenate([buckets[number] for number in own]) for own in shares]
        teams = np.array_split(np.arange(num_ranks), len(buckets))
        return [part for bucket, team in zip(buckets, teams, strict=True) for part in np.array_split(bucket, len(team))]
