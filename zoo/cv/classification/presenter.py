"""A classifier's prediction as JSON, as a line and as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.classification import Classes
from readers.classification.dataset import ClassificationInputs
from readers.dataset import Batch, Dataset
from zoo.cv.classification.config import ClassificationExperiment
from zoo.cv.classification.metric import ranking
from zoo.cv.classification.pictures import exhibit
from zoo.drawing.images import with_bars
from zoo.exhibits import Case, Exhibit
from zoo.presenter import Presenter

_NUM_REPORTED = 5


class ClassificationPresenter(Presenter[ClassificationExperiment, Classes]):
    def report(self, prediction: Mapping[str, np.ndarray]) -> dict[str, Any]:
        probabilities = prediction["probabilities"]
        top = [
            {"label": self.description.classes[index], "score": float(probabilities[index])}
            for index in ranking(probabilities)[:_NUM_REPORTED]
        ]
        return {**top[0], "top": top}

    def headline(self, report: Mapping[str, Any]) -> str:
        return f"{report['label']} ({report['score']:.3f})"

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> np.ndarray:
        """The loss of those that are wrong."""
        probabilities = np.stack([one["probabilities"] for one in predictions])
        labels = batch["label"]
        true = probabilities[np.arange(len(labels)), labels].astype(np.float64)
        return -np.log(true.clip(1e-300)) * (probabilities.argmax(axis=1) != labels)

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self.description.classes)

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        assert isinstance(inputs, ClassificationInputs)
        rows = [(entry["label"], entry["score"]) for entry in self.report(prediction)["top"][:3]]
        path = Path(f"{stem}.png")
        with_bars(inputs.image(index), rows).save(path)
        return [path]
