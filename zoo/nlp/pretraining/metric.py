"""The scores of BERT's run_pretraining.py, under its names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from readers.dataset import Batch
from zoo.task import Metric


@dataclass(frozen=True)
class Filled:
    """The prediction for one input."""

    ids: np.ndarray  # of the input, without padding
    segments: np.ndarray
    positions: np.ndarray  # [masks]
    tokens: np.ndarray  # [masks, candidates], the likeliest first
    probabilities: np.ndarray  # of those
    losses: np.ndarray | None  # [masks], if their labels are known
    next_sentence: np.ndarray | None  # log-probabilities: the second text follows, or it is random


class PretrainingScores(Metric):
    """Masked tokens count one by one, over the whole split."""

    def __init__(self, next_sentence: bool) -> None:
        self._heads = ("masked_lm", "next_sentence") if next_sentence else ("masked_lm",)
        self._counts: Counter[str] = Counter()
        self._sums = dict.fromkeys(self.score_names(), 0.0)

    def _add(self, head: str, is_right: np.ndarray, losses: np.ndarray) -> None:
        self._counts[head] += is_right.size
        self._sums[f"{head}_accuracy"] += int(is_right.sum())
        self._sums[f"{head}_loss"] += float(losses.sum(dtype=np.float64))

    def update(self, predictions: Sequence[Filled], batch: Batch) -> None:
        for one, labels, is_random in zip(predictions, batch["labels"], batch["is_random"], strict=True):
            assert one.losses is not None
            self._add("masked_lm", one.tokens[:, 0] == labels[: len(one.tokens)], one.losses)
            if one.next_sentence is not None:
                self._add("next_sentence", one.next_sentence.argmax() == is_random, -one.next_sentence[is_random])

    def merge(self, other: "PretrainingScores") -> None:
        self._counts.update(other._counts)
        for name, total in other._sums.items():
            self._sums[name] += total

    def score_names(self) -> list[str]:
        return [f"{head}_{kind}" for head in self._heads for kind in ("accuracy", "loss")]

    def scores(self) -> dict[str, float]:
        return {name: total / self._counts[name.rpartition("_")[0]] for name, total in self._sums.items()}
