"""Retrieval: the share of queries with a match among the first 1 and 10 candidates, and the mean reciprocal rank."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch
from zoo.nlp.matching.ranking import Ranks, VectorRows
from zoo.task import Metric


def retrieval_scores(ranks: np.ndarray) -> dict[str, float]:
    values = {"recall1": ranks <= 1, "recall10": ranks <= 10, "mrr": 1 / ranks}
    return {name: float(each.sum() / max(len(ranks), 1)) for name, each in values.items()}


class Retrieval(Metric):
    """It keeps two vectors for each row."""

    def __init__(self, max_candidates: int) -> None:
        self._max_candidates = max_candidates
        self._parts: list[VectorRows] = []
        self._lines: list[np.ndarray] = []
        self._ranks: Ranks | None = None

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        self._parts.append(VectorRows.of(predictions, batch))
        self._lines.append(batch["line"])
        self._ranks = None

    def merge(self, other: "Retrieval") -> None:
        self._parts += other._parts
        self._lines += other._lines
        self._ranks = None

    def _ranked(self) -> Ranks:
        """Afterwards, all rows are one part."""
        if self._ranks is None:
            self._parts = [VectorRows(*map(np.concatenate, zip(*self._parts, strict=True)))]
            self._lines = [np.concatenate(self._lines)]
            self._ranks = self._parts[0].ranks(self._max_candidates)
        return self._ranks

    def score_names(self) -> list[str]:
        return ["recall1", "recall10", "mrr"]

    def scores(self) -> dict[str, float]:
        return retrieval_scores(self._ranked().rank)

    def write(self, folder: Path) -> list[Path]:
        """A row for each query. The rival is the most similar wrong candidate, and is named by a line that has it."""
        ranks = self._ranked()
        lines = self._lines[0]
        similarity = self._parts[0].similarity
        path = folder / "ranks.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["line", "rank", "similarity", "rival_line", "rival_similarity"])
            for row, rank, rival, score in sorted(zip(*ranks, strict=True), key=lambda one: lines[one[0]]):
                other = [lines[rival], f"{score:.6f}"] if np.isfinite(score) else ["", ""]
                writer.writerow([lines[row], rank, f"{similarity[row]:.6f}", *other])
        return [path]
