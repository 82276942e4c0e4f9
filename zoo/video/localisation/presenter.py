"""A video's detections as JSON, as a line, as a timeline and as subtitles."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.temporal import Actions, anchors
from readers.temporal.inputs import FeatureInputs
from readers.temporal.results import to_records
from readers.temporal.segments import Segments
from zoo.exhibits import Case, Exhibit, exhibit_values
from zoo.presenter import Presenter
from zoo.video.localisation import subtitles
from zoo.video.localisation.config import LocalisationExperiment
from zoo.video.localisation.matching import pairs
from zoo.video.localisation.metric import VideoPrediction
from zoo.video.localisation.pictures import exhibit, exhibit_sample

_NUM_IN_HEADLINE = 3


class LocalisationPresenter(Presenter[LocalisationExperiment, Actions]):
    def report(self, prediction: VideoPrediction) -> dict[str, Any]:
        return {
            "duration": prediction.duration_s,
            "detections": to_records(prediction.detections, prediction.names(self.description.classes)),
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
        return [pairs(one.detections, one.true_segments, count).num_errors for one in predictions]

    def exhibit(self, case: Case) -> Exhibit:
        found = case.prediction
        return exhibit(found.detections, found.true_segments, found.duration_s, found.names(self.description.classes))

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        """A sample holds a model's targets and no segments. Targets other than C-TCN's are shown as text."""
        actions = _anchored_actions(sample)
        shown = exhibit_sample(sample["features"], actions or Segments.of(), self.description.classes)
        if actions is not None:
            return shown
        targets = exhibit_values({name: value for name, value in sample.items() if name != "features"})
        return shown.model_copy(update={"notes": shown.notes | targets.notes})

    def write_prediction(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        """Players find `clip.actions.srt` beside `clip.mp4`, and it leaves the video's own `clip.srt` alone."""
        if not (isinstance(inputs, FeatureInputs) and inputs.is_video(index)):
            return []
        shown = subtitles.cues(prediction.detections, prediction.names(self.description.classes))
        texts = {
            Path(f"{stem}.actions.srt"): subtitles.to_srt(shown),
            Path(f"{stem}.actions.vtt"): subtitles.to_vtt(shown),
        }
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
        return list(texts)

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        path = Path(f"{stem}.png")
        prediction.draw(self.description.classes, Path(inputs.name(index)).name, path)
        return [path]


def _anchored_actions(sample: Sample) -> Segments | None:
    """The actions that the anchors learn, each once."""
    length = len(sample["features"])
    if length < anchors.MIN_LENGTH:
        return None
    spans = anchors.anchor_spans(length)
    if np.shape(sample.get("labels", ())) != (len(spans),) or np.shape(sample.get("offsets", ())) != spans.shape:
        return None
    is_matched = sample["labels"] > anchors.BACKGROUND
    decoded = anchors.decode(spans[is_matched], sample["offsets"][is_matched])
    rows = np.unique(np.column_stack([decoded.round(2), sample["labels"][is_matched] - 1]), axis=0)
    return Segments.of(rows[:, :2], rows[:, 2])
