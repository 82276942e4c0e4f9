"""A pair's similarity as JSON, as a line, and beside its texts and the wrong candidate that beat it."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch, Sample
from readers.matching import PairDescription
from readers.matching.dataset import Pairs
from readers.strings import as_cell
from zoo.exhibits import Case, Exhibit
from zoo.nlp.matching.config import MatchingExperiment
from zoo.presenter import Presenter

_MAX_SHOWN = 1000  # characters of a text
_TIE = 1e-6  # a tie is a mistake too, and the mildest


class MatchPresenter(Presenter[MatchingExperiment, PairDescription]):
    def report(self, prediction: Mapping[str, np.ndarray]) -> dict[str, Any]:
        similarity = float(np.clip(prediction["similarity"], -1, 1))
        return {"similarity": similarity, "cut": bool(prediction.get("is_cut", False))}

    def headline(self, report: Mapping[str, Any]) -> str:
        said = f"similarity {report['similarity']:.3f}"
        return f"{said}  [text cut to data.max_length]" if report["cut"] else said

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> list[float]:
        """By how much a wrong candidate is ahead of the match."""
        return [
            max(one["rival_similarity"] - one["similarity"], _TIE) if "rival_id" in one else 0.0 for one in predictions
        ]

    def exhibit(self, case: Case) -> Exhibit:
        if not isinstance(case.dataset, Pairs):
            return super().exhibit(case)
        texts = case.dataset.texts
        sample = case.sample
        notes = {
            "Query": texts[sample["query_id"]],
            "Match" if sample["is_match"] else "No match": texts[sample["match_id"]],
            "Prediction": self.headline(self.report(case.prediction)),
        }
        if "rival_id" in case.prediction:
            rival = texts[case.prediction["rival_id"]]
            notes["Ranked ahead"] = f"(similarity {case.prediction['rival_similarity']:.3f}) {rival}"
        return Exhibit(notes={title: text[:_MAX_SHOWN] for title, text in notes.items()})

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        """Hashes cannot be turned back into words."""
        counts = {side: (sample[f"{side}_terms"] >= 0).sum(axis=-1) for side in ("query", "match", "negative")}
        notes = {f"{side.capitalize()} terms": ", ".join(map(str, np.ravel(one))) for side, one in counts.items()}
        return Exhibit(notes=notes)

    def write_reports(self, reports: Sequence[Mapping[str, Any]], folder: Path) -> None:
        with (folder / "predictions.csv").open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["input", "similarity"])
            writer.writerows([as_cell(report["input"]), report.get("similarity")] for report in reports)
