"""Sentences as samples and padded batches."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.hook import CallsHook
from readers.text.store import MappedArray, Rows, Stored
from readers.translation.pairs import Corpus
from readers.translation.tokenizers import END, PAD


@dataclass(frozen=True)
class Sentence:
    """What stays on the host of a sentence to translate."""

    index: int = 0  # in evaluation, its line
    text: str = ""  # only in prediction
    reference: str = ""  # only in evaluation
    is_cut: bool = False
    target: tuple[int, ...] = ()  # only in evaluation: the reference's tokens, for the loss


def training_sample(source: np.ndarray, target: np.ndarray) -> Sample:
    """`prefix` is what the decoder reads: the target behind a start token."""
    return {"source": source, "prefix": np.concatenate([[PAD], target[:-1]]), "target": target}


def pad(rows: Sequence[np.ndarray]) -> np.ndarray:
    padded = np.full((len(rows), max(map(len, rows))), PAD, np.int64)
    for into, row in zip(padded, rows, strict=True):
        into[: len(row)] = row
    return padded


class Sentences(Dataset):
    """Every `source` and `target` closes with the end token."""

    @abstractmethod
    def lengths(self) -> np.ndarray:
        """In tokens, [samples, sides]."""

    def collate(self, samples: Sequence[Sample]) -> Batch:
        columns = {key: [sample[key] for sample in samples] for key in samples[0]}
        return {key: np.array(rows) if key == "sentence" else pad(rows) for key, rows in columns.items()}


class _StoredSentences(Sentences):
    def __init__(self, corpus: Corpus, stored: Stored) -> None:
        self._corpus = corpus
        self._size: int = stored.values["size"]
        self._sources = Rows(stored, "source", stored.values["codes"][0])
        self._targets = Rows(stored, "target", stored.values["codes"][1])
        self._lines = MappedArray(stored, "lines", "q")
        self.hashes = MappedArray(stored, "hashes", "Q")  # of each pair, and of its source, in turn

    def __len__(self) -> int:
        return self._size

    def name(self, index: int) -> str:
        return self._corpus.place(int(self._lines.values[index]))


class TrainingPairs(CallsHook, _StoredSentences):
    """The hook gets the tokens of both sides without the end token, before the decoder's `prefix` is made."""

    def lengths(self) -> np.ndarray:
        return np.stack([self._sources.lengths(), self._targets.lengths()], axis=1)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        if self._hook is None:
            return training_sample(self._sources[index], self._targets[index])
        sides = {"source": self._sources[index], "target": self._targets[index]}
        tokens = {side: ids[:-1].astype(np.int64) for side, ids in sides.items()}
        tokens = self._hook(tokens, rng, self.name(index), {side: (f"{side} tokens",) for side in sides})
        for side, ids in tokens.items():
            if (ids <= PAD).any():
                raise self._hook.error(self.name(index), f"the id {ids.min()} in `{side}`", f"give ids above {PAD}")
        return training_sample(np.append(tokens["source"], END), np.append(tokens["target"], END))


class EvaluationPairs(_StoredSentences):
    """The targets are whole texts."""

    def __init__(self, corpus: Corpus, stored: Stored) -> None:
        super().__init__(corpus, stored)
        self._target_ids = Rows(stored, "target_ids", stored.values["codes"][0])

    def lengths(self) -> np.ndarray:
        return self._sources.lengths()[:, None]

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        reference = self._targets[index].tobytes().decode()
        target = tuple(self._target_ids[index].tolist())
        return {
            "source": self._sources[index],
            "sentence": Sentence(int(self._lines.values[index]), reference=reference, target=target),
        }
