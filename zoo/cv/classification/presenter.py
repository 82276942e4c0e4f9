"""A classifier's prediction as JSON, as a line and as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.classification import Classes
from readers.classification.dataset import ClassificationInputs
from readers.dataset import Batch, Dataset, Sample
from zoo.class_scores import loss_of_mistakes, ranking
from zoo.cv.classification.config import ClassificationExperiment
from zoo.cv.classification.pictures import exhibit, exhibit_multi_label, exhibit_sample
from zoo.drawing.images import with_bars
from zoo.exhibits import Case, Exhibit
from zoo.presenter import Presenter

_NUM_REPORTED = 5
_MIN_BARS = 3
_MAX_BARS = 10


class ClassificationPresenter(Presenter[ClassificationExperiment, Classes]):
    def report(self, prediction: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """For multi-label data, `labels` takes the place of `label` and `score`: all that reach the threshold."""
        probabilities = prediction["probabilities"]
        order = ranking(probabilities)
        top = self._entries(order[:_NUM_REPORTED], probabilities)
        if not self.description.multi_label:
            return {**top[0], "top": top}
        chosen = order[probabilities[order] >= self.config.eval.threshold]
        return {"labels": self._entries(chosen, probabilities), "top": top}

    def _entries(self, indices: np.ndarray, probabilities: np.ndarray) -> list[dict[str, Any]]:
        return [{"label": self.description.classes[index], "score": float(probabilities[index])} for index in indices]

    def headline(self, report: Mapping[str, Any]) -> str:
        entries = report["labels"] if self.description.multi_label else [report]
        return ", ".join(f"{entry['label']} ({entry['score']:.3f})" for entry in entries) or "no label"

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> np.ndarray:
        """The loss of the decisions that are wrong."""
        probabilities = np.stack([one["probabilities"] for one in predictions])
        labels = batch["label"]
        if self.description.multi_label:
            true = np.where(labels > 0, probabilities, 1 - probabilities).astype(np.float64)
            is_wrong = (probabilities >= self.config.eval.threshold) != (labels > 0)
            return (-np.log(true.clip(1e-300)) * is_wrong).sum(axis=1)
        return loss_of_mistakes(probabilities, labels)

    def exhibit(self, case: Case) -> Exhibit:
        if self.description.multi_label:
            return exhibit_multi_label(case, self.description.classes, self.config.eval.threshold)
        return exhibit(case, self.description.classes)

    def exhibit_sample(self, sample: Sample) -> Exhibit | None:
        if "image" not in sample or "label" not in sample:  # a subclass's own kind of sample
            return None
        return exhibit_sample(sample, self.description.classes)

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        assert isinstance(inputs, ClassificationInputs)
        report = self.report(prediction)
        entries = report["top"][:_MIN_BARS]
        if self.description.multi_label:
            entries = max(entries, report["labels"][:_MAX_BARS], key=len)
        rows = [(entry["label"], entry["score"]) for entry in entries]
        path = Path(f"{stem}.png")
        with_bars(inputs.image(index), rows).save(path)
        return [path]
