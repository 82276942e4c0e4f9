"""A split's scores (mAP, average recall, and those of frames), and the files that show them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch
from readers.errors import DataError, some
from readers.files import as_file_name
from readers.temporal.class_scores import ClassScores
from readers.temporal.results import to_document
from readers.temporal.segments import BACKGROUND, ScoredSegments, Segments
from readers.temporal.timing import DECLARE_GRID
from readers.temporal.truth import VideoTruth
from zoo.drawing.raster import paint
from zoo.exhibits import Confusion
from zoo.task import Metric
from zoo.video.localisation.config import TemporalMetricConfig
from zoo.video.localisation.frames import FRAME_SCORES, FrameScores, predicted_labels, true_labels
from zoo.video.localisation.matching import RULE, pairs
from zoo.video.localisation.pictures import timeline
from zoo.video.localisation.precision import ClassInVideo, activitynet_ap, thumos_ap
from zoo.video.localisation.recall import VideoProposals, recall_scores

_PROTOCOLS = {"activitynet": activitynet_ap, "thumos": thumos_ap}
_NUM_PICTURES = 12
_ACTIVITYNET_COUNTS = (1, 5, 10, 100)
_NO_SPANS = np.zeros((0, 2))


@dataclass(frozen=True)
class VideoPrediction:
    detections: ScoredSegments  # in seconds, best first
    duration_s: float
    truth: VideoTruth | None
    has_classes: bool = True  # false for proposals, whose labels are all 0

    def names(self, classes: Sequence[str]) -> Sequence[str]:
        """Of its labels."""
        return classes if self.has_classes else ("action",)

    @property
    def true_segments(self) -> Segments:
        """Labelled as the detections are."""
        segments = self.truth.segments if self.truth else Segments.of()
        return segments if self.has_classes else Segments(segments.spans, np.minimum(segments.labels, 0))

    def draw(self, classes: Sequence[str], title: str, path: Path) -> None:
        paint(timeline(self.detections, self.true_segments, self.duration_s, self.names(classes), title)).save(path)


class LocalisationMetric(Metric):
    """With classes, `map`, and `map50` and so on for each threshold. A class without truth is left out of the mean.

    Average recall uses the predictions unchanged. All other metrics use the classes from `class_scores`, if given.
    """

    def __init__(
        self,
        classes: Sequence[str],
        config: TemporalMetricConfig,
        has_classes: bool = True,
        class_scores: ClassScores | None = None,
        background: str = "background",
    ) -> None:
        """`background` is written for a frame without an action."""
        self._classes = classes
        self._config = config
        self._has_classes = has_classes or class_scores is not None
        self._class_scores = class_scores
        self._background = background
        self._recall_at = config.recall_at or (() if has_classes else _ACTIVITYNET_COUNTS)
        self._videos: list[tuple[VideoTruth, VideoPrediction]] = []
        self._missed: list[Sequence[int]] = []  # for each unreadable video, the class of each action
        self._computed: dict[int, np.ndarray] | None = None
        self._scores: dict[str, float] | None = None

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        self._videos += [(prediction.truth, prediction) for prediction in predictions]
        self._computed = self._scores = None

    def miss(self, truth: Sequence[int]) -> bool:
        """`truth` is the class of each action."""
        self._missed.append(truth)
        self._computed = self._scores = None
        return True

    def merge(self, other: "LocalisationMetric") -> None:
        self._missed += other._missed
        self.update([prediction for _, prediction in other._videos], {})

    def _fused(self, truth: VideoTruth, prediction: VideoPrediction) -> VideoPrediction:
        if self._class_scores is None:
            return prediction
        found = prediction.detections
        return replace(
            prediction, detections=self._class_scores.fuse(found, truth) if found else found, has_classes=True
        )

    def _detections(self) -> Iterator[tuple[VideoTruth, ScoredSegments]]:
        """Sorted, so that tied scores fall the same way however the videos were shared out."""
        for truth, prediction in sorted(self._videos, key=lambda video: video[0].id):
            yield truth, self._fused(truth, prediction).detections

    def _by_class(self) -> dict[int, np.ndarray]:
        """For each class that has truth, its AP at each threshold."""
        if not self._has_classes:
            return {}
        if self._computed is None:
            cases: dict[int, list[ClassInVideo]] = {}
            for truth, found in self._detections():
                actions = truth.scored
                ignored = truth.segments.ignored
                for label in np.union1d(found.labels, actions.labels).tolist():
                    own = found.where(found.labels == label)
                    case = ClassInVideo(own.spans, own.scores, actions.spans[actions.labels == label], ignored)
                    cases.setdefault(label, []).append(case)
            for label, count in Counter(label for labels in self._missed for label in labels).items():
                case = ClassInVideo(_NO_SPANS, np.zeros(0), np.zeros((count, 2)), _NO_SPANS)
                cases.setdefault(label, []).append(case)
            score = _PROTOCOLS[self._config.protocol]
            scored = sorted(label for label, own in cases.items() if any(len(case.truth) for case in own))
            self._computed = {label: score(cases[label], self._config.tious) for label in scored}
        return self._computed

    def _named(self, values: np.ndarray) -> dict[str, float]:
        by_threshold = zip(self._config.tious, values.tolist(), strict=True)
        return {"map": float(values.mean()), **{f"map{100 * threshold:g}": ap for threshold, ap in by_threshold}}

    def _precision_scores(self) -> dict[str, float]:
        table = list(self._by_class().values())
        return self._named(np.mean(table, axis=0)) if table else {}

    def _recall_scores(self) -> dict[str, float]:
        if not self._recall_at:
            return {}
        videos = [
            VideoProposals(one.detections.spans, one.detections.scores, truth.scored.spans)
            for truth, one in self._videos
        ]
        videos += [VideoProposals(_NO_SPANS, np.zeros(0), np.zeros((len(labels), 2))) for labels in self._missed]
        if not any(len(video.truth) for video in videos):
            return {}
        return recall_scores(videos, self._recall_at, self._config.recall_tious)

    def _frame_labels(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each video's predicted and true frame labels. If no true frame is background, no predicted one is."""
        if not (self._has_classes and any(truth.frames for truth, _ in self._videos)):
            return {}
        true = {truth.id: true_labels(truth.segments, truth.frames) for truth, _ in self._videos if truth.frames}
        fills_gaps = not any((labels == BACKGROUND).any() for labels in true.values())
        share = self._config.frame_min_share
        return {
            truth.id: (predicted_labels(found, truth.frames, share, fills_gaps), true[truth.id])
            for truth, found in self._detections()
            if truth.frames
        }

    def _frame_scores(self) -> dict[str, float]:
        videos = self._frame_labels()
        frames = FrameScores()
        frames.update(list(videos.values()), {})
        for labels in self._missed:
            frames.miss(labels)
        return frames.scores() if videos else {}

    def score_names(self) -> list[str]:
        """Those of frames are given only where each frame has a label."""
        recall = [*(f"ar{count}" for count in self._recall_at), "auc"] if self._recall_at else []
        if not self._has_classes:
            return recall
        return [*self._named(np.zeros(len(self._config.tious))), *recall, *FRAME_SCORES]

    def scores(self) -> dict[str, float]:
        """Empty for a split without labels, such as a challenge's test set."""
        if self._scores is None:
            self._scores = self._precision_scores() | self._recall_scores() | self._frame_scores()
        return dict(self._scores)

    def per_class(self) -> dict[str, dict[str, float | None]]:
        named = {self._classes[label]: self._named(values) for label, values in self._by_class().items()}
        return {
            key: {name: named[name][key] if name in named else None for name in self._classes}
            for key in self._precision_scores()
        }

    def confusion(self) -> Confusion | None:
        if not self._has_classes:
            return None
        confusion = Confusion(self._classes, "actions", RULE, has_nothing=True)
        for truth, found in self._detections():
            paired = pairs(found, truth.segments, len(self._classes))
            confusion.add(paired.true, paired.predicted)
        return confusion

    def write(self, folder: Path) -> list[Path]:
        """ActivityNet's result JSON, any labels of frames, and the timelines of a few videos across the split."""
        paths = self._write_frame_labels(folder / "frames")
        if untimed := [truth.id for truth, _ in self._videos if not truth.in_seconds]:
            if paths:
                return paths
            raise DataError(
                f"Results are in seconds, but the duration of {some(untimed, 3)} is unknown; "
                f"set data.video_info, or {DECLARE_GRID}."
            )
        fused = [(truth, self._fused(truth, prediction)) for truth, prediction in self._videos]
        documents = {"results.json": fused} | ({"proposals.json": self._videos} if self._class_scores else {})
        for name, videos in documents.items():
            results = ((truth.result_id, prediction.detections) for truth, prediction in videos)
            classes = self._classes if all(prediction.has_classes for _, prediction in videos) else None
            paths.append(folder / name)
            paths[-1].write_text(json.dumps(to_document(results, classes)), encoding="utf-8")
        for index in range(0, len(fused), -(-len(fused) // _NUM_PICTURES)):
            truth, prediction = fused[index]
            paths.append(folder / f"{index:05d}-{as_file_name(truth.id)}.png")
            prediction.draw(self._classes, truth.id, paths[-1])
        return paths

    def _write_frame_labels(self, folder: Path) -> list[Path]:
        """A file for each video, as the annotations are."""
        videos = self._frame_labels()
        names = dict(enumerate(self._classes)) | {BACKGROUND: self._background}
        for video, (labels, _) in videos.items():
            folder.mkdir(exist_ok=True)
            lines = "".join(f"{names[label]}\n" for label in labels.tolist())
            (folder / f"{video}.txt").write_text(lines, encoding="utf-8")
        return [folder] if videos else []
