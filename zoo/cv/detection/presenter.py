"""An image's detections as JSON, as a line and as a picture."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from readers.dataset import Batch, Dataset, Sample
from readers.detection import ObjectClasses
from readers.detection.dataset import DetectionInputs
from readers.detection.results import to_records
from readers.detection.truth import Detections
from zoo.cv.detection.config import DetectionExperiment
from zoo.cv.detection.metric import pairs
from zoo.cv.detection.pictures import draw_detections, exhibit, exhibit_sample
from zoo.exhibits import Case, Exhibit
from zoo.presenter import Presenter

_NUM_IN_HEADLINE = 6


class DetectionPresenter(Presenter[DetectionExperiment, ObjectClasses]):
    def report(self, prediction: Detections) -> dict[str, Any]:
        records = zip(prediction.labels, to_records(prediction, self.description.category_ids), strict=True)
        detections = [{"label": self.description.classes[label], **record} for label, record in records]
        return {"height": prediction.size[0], "width": prediction.size[1], "detections": detections}

    def headline(self, report: Mapping[str, Any]) -> str:
        least = self.config.detect.draw_score
        counts = Counter(one["label"] for one in report["detections"] if one["score"] >= least)
        named = [f"{name} x{count}" for name, count in counts.most_common(_NUM_IN_HEADLINE)]
        if len(counts) > len(named):
            named.append("...")
        return ", ".join(named) or f"no detection with a score of {least:g} or more (detect.draw_score)"

    def mistakes(self, predictions: Sequence[Detections], batch: Batch) -> list[int]:
        rule = len(self.description.classes), self.config.detect.draw_score
        return [pairs(truth, found, *rule).num_errors for truth, found in zip(batch["truth"], predictions, strict=True)]

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self.description.classes, self.config.detect.draw_score)

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        return exhibit_sample(sample["image"], sample["size"], sample["objects"], self.description.classes)

    def draw(self, inputs: Dataset, index: int, prediction: Detections, stem: Path) -> list[Path]:
        assert isinstance(inputs, DetectionInputs)
        path = Path(f"{stem}.png")
        classes = self.description.classes
        draw_detections(inputs.image(index), prediction, classes, self.config.detect.draw_score).save(path)
        return [path]
