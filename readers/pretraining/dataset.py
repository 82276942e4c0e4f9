"""Passages as masked inputs and padded batches."""

from collections.abc import Sequence

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.hook import CallsHook, Hook
from readers.order import Stream, generator
from readers.pretraining.masking import Masker
from readers.pretraining.passages import Passages
from readers.pretraining.settings import PretrainingDataConfig
from readers.subwords import Subwords
from readers.subwords.vocabulary import Encoded

_TEXT_KEYS = ("first", "second")  # in what a hook gets


def padded_masks(samples: Sequence[Sample], subwords: Subwords) -> Batch:
    """`ids`, `segments` and `mask`, [rows, length], and the `positions` to predict, [rows, slots].

    `weights` is 0 for a slot that is padding. Text with its truth also has `labels` for the slots, and by row whether
    the second text `is_random`.
    """
    batch = subwords.padded([Encoded(sample["ids"], sample["segments"]) for sample in samples])
    counts = np.array([len(sample["positions"]) for sample in samples])
    is_used = np.arange(max(counts.max(), 1)) < counts[:, None]
    batch["weights"] = is_used.astype(np.float32)
    for key in ("positions", "labels"):
        if key in samples[0]:
            batch[key] = np.zeros(is_used.shape, np.int64)
            batch[key][is_used] = np.concatenate([sample[key] for sample in samples])
    return batch | {key: np.stack([sample[key] for sample in samples]) for key in samples[0] if key not in batch}


class MaskedPassages(CallsHook, Dataset):
    """In training, pairs and masks are drawn anew each time. Otherwise they follow from `data.split_seed` alone.

    The hook gets the token ids of the texts `first` and `second`, before any is masked.
    """

    def __init__(
        self, passages: Passages, subwords: Subwords, config: PretrainingDataConfig, pairs: bool, training: bool
    ) -> None:
        self._subwords = subwords
        self._passages = passages
        self._masker = Masker(subwords, config)
        self._max_length = config.max_length
        self._pairs = pairs
        self._fixed_seed = None if training else config.split_seed

    def __len__(self) -> int:
        return len(self._passages)

    def name(self, index: int) -> str:
        return self._passages.name(index)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        if self._fixed_seed is not None:
            rng = generator(Stream.SAMPLE, self._fixed_seed, 0, index)
        if self._pairs:
            texts, is_random = self._passages.pair(index, rng)
        else:
            texts = self._passages.single(index, rng)
            is_random = False
        if self._hook is not None:
            texts = self._hooked(self._hook, texts, index, rng)
        ids, segments = self._subwords.assemble([text.tolist() for text in texts], self._max_length)
        positions = self._masker.choose(ids, rng)
        return {
            "ids": self._masker.hide(ids, positions, rng),
            "segments": segments,
            "positions": positions,
            "labels": ids[positions],
            "is_random": np.int64(is_random),
        }

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return padded_masks(samples, self._subwords)

    def _hooked(self, hook: Hook, texts: list[np.ndarray], index: int, rng: np.random.Generator) -> list[np.ndarray]:
        sample = dict(zip(_TEXT_KEYS, texts, strict=False))
        sample = hook(sample, rng, self.name(index), {key: (f"{key} tokens",) for key in sample})
        size = len(self._subwords)
        for key, ids in sample.items():
            if not len(ids) or ids.min() < 0 or ids.max() >= size:
                raise hook.error(self.name(index), f"no id or a wrong one in `{key}`", f"give ids from 0 to {size - 1}")
        return list(sample.values())
