"""A text's class or number as JSON, as a line, and beside the text and its label."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch, Sample
from readers.labelled_text import TextLabels
from readers.labelled_text.dataset import Texts
from readers.strings import as_cell
from zoo.class_scores import loss_of_mistakes, ranking
from zoo.exhibits import Case, Exhibit
from zoo.nlp.classification.config import TextExperiment
from zoo.presenter import Presenter

_NUM_REPORTED = 5
_MAX_SHOWN = 1000  # characters of a text


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


class TextPresenter(Presenter[TextExperiment, TextLabels]):
    def report(self, prediction: Mapping[str, np.ndarray]) -> dict[str, Any]:
        cut = {"cut": bool(prediction.get("is_cut", False))}
        if self.description.is_regression:
            return {"value": prediction["value"].item(), **cut}
        probabilities = prediction["probabilities"]
        best = ranking(probabilities)[:_NUM_REPORTED]
        top = [{"label": self.description.classes[at], "score": float(probabilities[at])} for at in best]
        return {**top[0], "top": top, **cut}

    def headline(self, report: Mapping[str, Any]) -> str:
        said = f"{report['value']:.4g}" if "value" in report else f"{report['label']} ({report['score']:.3f})"
        return f"{said}  [text cut to data.max_length]" if report["cut"] else said

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> np.ndarray:
        """The distance from the number, or the loss of a decision that is wrong."""
        labels = batch["label"]
        if self.description.is_regression:
            return np.abs(np.concatenate([one["value"] for one in predictions]) - labels)
        return loss_of_mistakes(np.stack([one["probabilities"] for one in predictions]), labels)

    def _label(self, label: Any) -> str:
        return f"{label:.4g}" if self.description.is_regression else self.description.classes[label]

    def exhibit(self, case: Case) -> Exhibit:
        texts = case.dataset.texts(case.index) if isinstance(case.dataset, Texts) else []
        titles = ("Text",) if len(texts) == 1 else ("First text", "Second text")
        notes = dict(zip(titles, map(_shortened, texts), strict=False))
        said = self.headline(self.report(case.prediction))
        return Exhibit(notes={**notes, "Label": self._label(case.sample["label"]), "Prediction": said})

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        ids = sample["ids"][sample["mask"] > 0].tolist()
        tokens = " ".join(self.description.subwords.tokens[index] for index in ids)
        length = f"{len(ids)}, padded to {len(sample['ids'])}"
        return Exhibit(notes={"Tokens": _shortened(tokens), "Length": length, "Label": self._label(sample["label"])})

    def write_reports(self, reports: Sequence[Mapping[str, Any]], folder: Path) -> None:
        numbers = ["value"] if self.description.is_regression else ["score"]
        words = ["input"] if self.description.is_regression else ["input", "label"]
        with (folder / "predictions.csv").open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([*words, *numbers])
            for report in reports:
                writer.writerow([*(as_cell(report.get(key, "")) for key in words), *map(report.get, numbers)])
