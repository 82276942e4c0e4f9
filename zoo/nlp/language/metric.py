"""Perplexity: the exponential of the mean loss of a token, ends of lines included."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from readers.corpus.read import Language
from readers.dataset import Batch
from zoo.task import Metric

_LARGEST_EXPONENT = math.log(sys.float_info.max) - 1


def perplexity(mean_loss: float) -> float:
    return math.exp(min(mean_loss, _LARGEST_EXPONENT))


class Perplexity(Metric):
    def __init__(self, language: Language) -> None:
        self._language = language
        self._loss = 0.0
        self._num_tokens = 0

    def update(self, predictions: Sequence[Mapping[str, np.ndarray]], batch: Batch) -> None:
        self._loss += sum(float(prediction["loss"]) for prediction in predictions)
        self._num_tokens += int(np.count_nonzero(batch["mask"]))

    def merge(self, other: "Perplexity") -> None:
        self._loss += other._loss
        self._num_tokens += other._num_tokens

    def score_names(self) -> list[str]:
        return ["perplexity", "bits_per_character"] if self._language.unit == "characters" else ["perplexity"]

    def scores(self) -> dict[str, float]:
        mean = self._loss / self._num_tokens
        bits = {"bits_per_character": mean / math.log(2)} if self._language.unit == "characters" else {}
        return {"perplexity": perplexity(mean), **bits}

    def write(self, folder: Path) -> list[Path]:
        """The vocabulary, which `data.vocabulary` takes for fine-tuning on another text."""
        path = folder / "vocab.json"
        path.write_text(json.dumps(self._language.vocabulary, ensure_ascii=False, indent=0), encoding="utf-8")
        return [path]
