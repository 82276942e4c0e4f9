"""Mean average precision over classes and tIoU thresholds, and the files that show it."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch
from readers.errors import DataError, some
from readers.files import as_file_name
from readers.temporal.results import to_document
from readers.temporal.segments import ScoredSegments, Segments
from readers.temporal.timing import DECLARE_GRID
from readers.temporal.truth import VideoTruth
from zoo.drawing.raster import paint
from zoo.exhibits import Confusion
from zoo.task import Metric
from zoo.video.localisation.config import TemporalMetricConfig
from zoo.video.localisation.matching import RULE, pairs
from zoo.video.localisation.pictures import timeline
from zoo.video.localisation.precision import ClassInVideo, activitynet_ap, thumos_ap

_PROTOCOLS = {"activitynet": activitynet_ap, "thumos": thumos_ap}
_NUM_PICTURES = 12


@dataclass(frozen=True)
class VideoPrediction:
    detections: ScoredSegments  # in seconds, best first
    duration_s: float
    truth: VideoTruth | None

    def draw(self, classes: Sequence[str], title: str, path: Path) -> None:
        segments = self.truth.segments if self.truth else Segments.of()
        paint(timeline(self.detections, segments, self.duration_s, classes, title)).save(path)


class MeanAP(Metric):
    """`map`, and `map50` and so on for each threshold. A class without truth is left out of the mean."""

    def __init__(self, classes: Sequence[str], config: TemporalMetricConfig) -> None:
        self._classes = classes
        self._config = config
        self._videos: list[tuple[VideoTruth, VideoPrediction]] = []
        self._missed: Counter[int] = Counter()  # the actions of unreadable videos, by class
        self._computed: dict[int, np.ndarray] | None = None

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        self._videos += [(prediction.truth, prediction) for prediction in predictions]
        self._computed = None

    def miss(self, truth: Sequence[int]) -> bool:
        """`truth` is the class of each action."""
        self._missed.update(truth)
        self._computed = None
        return True

    def merge(self, other: "MeanAP") -> None:
        self._missed += other._missed
        self.update([prediction for _, prediction in other._videos], {})

    def _by_class(self) -> dict[int, np.ndarray]:
        """For each class that has truth, its AP at each threshold."""
        if self._computed is None:
            cases: dict[int, list[ClassInVideo]] = {}
            # Sorted, so that tied scores fall the same way however the videos were shared out.
            for truth, prediction in sorted(self._videos, key=lambda video: video[0].id):
                found = prediction.detections
                actions = truth.scored
                ignored = truth.segments.ignored
                for label in np.union1d(found.labels, actions.labels).tolist():
                    own = found.where(found.labels == label)
                    case = ClassInVideo(own.spans, own.scores, actions.spans[actions.labels == label], ignored)
                    cases.setdefault(label, []).append(case)
            for label, count in self._missed.items():
                nothing = np.zeros((0, 2))
                cases.setdefault(label, []).append(ClassInVideo(nothing, np.zeros(0), np.zeros((count, 2)), nothing))
            score = _PROTOCOLS[self._config.protocol]
            scored = sorted(label for label, own in cases.items() if any(len(case.truth) for case in own))
            self._computed = {label: score(cases[label], self._config.tious) for label in scored}
        return self._computed

    def _named(self, values: np.ndarray) -> dict[str, float]:
        by_threshold = zip(self._config.tious, values.tolist(), strict=True)
        return {"map": float(values.mean()), **{f"map{100 * threshold:g}": ap for threshold, ap in by_threshold}}

    def score_names(self) -> list[str]:
        return list(self._named(np.zeros(len(self._config.tious))))

    def scores(self) -> dict[str, float]:
        """Empty for a split without labels, such as a challenge's test set."""
        table = list(self._by_class().values())
        return self._named(np.mean(table, axis=0)) if table else {}

    def per_class(self) -> dict[str, dict[str, float | None]]:
        named = {self._classes[label]: self._named(values) for label, values in self._by_class().items()}
        return {
            key: {name: named[name][key] if name in named else None for name in self._classes} for key in self.scores()
        }

    def confusion(self) -> Confusion:
        confusion = Confusion(self._classes, "actions", RULE, has_nothing=True)
        for truth, prediction in self._videos:
            paired = pairs(prediction.detections, truth.segments, len(self._classes))
            confusion.add(paired.true, paired.predicted)
        return confusion

    def write(self, folder: Path) -> list[Path]:
        """ActivityNet's result JSON, and the timelines of a few videos from all over the split."""
        if untimed := [truth.id for truth, _ in self._videos if not truth.in_seconds]:
            raise DataError(
                f"Results are in seconds, but the duration of {some(untimed, 3)} is unknown; "
                f"set data.video_info, or {DECLARE_GRID}."
            )
        results = ((truth.result_id, prediction.detections) for truth, prediction in self._videos)
        paths = [folder / "results.json"]
        paths[0].write_text(json.dumps(to_document(results, self._classes)), encoding="utf-8")
        for index in range(0, len(self._videos), -(-len(self._videos) // _NUM_PICTURES)):
            truth, prediction = self._videos[index]
            name = as_file_name(truth.id)
            paths.append(folder / f"{index:05d}-{name}.png")
            prediction.draw(self._classes, truth.id, paths[-1])
        return paths
