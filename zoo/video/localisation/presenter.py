"""A video's detections as JSON, as a line and as a timeline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from readers.dataset import Batch, Dataset
from readers.temporal import Actions
from readers.temporal.results import to_records
from zoo.exhibits import Case, Exhibit
from zoo.presenter import Presenter
from zoo.video.localisation.config import LocalisationExperiment
from zoo.video.localisation.matching import pairs
from zoo.video.localisation.metric import VideoPrediction
from zoo.video.localisation.pictures import exhibit

_NUM_IN_HEADLINE = 3


class LocalisationPresenter(Presenter[LocalisationExperiment, Actions]):
    def report(self, prediction: VideoPrediction) -> dict[str, Any]:
        return {
            "duration": prediction.duration_s,
            "detections": to_records(prediction.detections, self.description.classes),
        }

    def headline(self, report: Mapping[str, Any]) -> str:
        found = report["detections"]
        if not found:
            return "no action"
        best = [
            "{label} {segment[0]:.1f}-{segment[1]:.1f} s ({score:.2f})".format(**one)
            for one in found[:_NUM_IN_HEADLINE]
        ]
        more = f" and {len(found) - len(best):,} more" if len(found) > len(best) else ""
        return ", ".join(best) + more

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> list[int]:
        count = len(self.description.classes)
        return [pairs(one.detections, one.truth.segments, count).num_errors for one in predictions]

    def exhibit(self, case: Case) -> Exhibit:
        found = case.prediction
        return exhibit(found.detections, found.truth.segments, found.duration_s, self.description.classes)

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        path = Path(f"{stem}.png")
        prediction.draw(self.description.classes, Path(inputs.name(index)).name, path)
        return [path]
