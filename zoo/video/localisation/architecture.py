"""What every model of temporal localisation shares: a video is cut into windows, whose detections are merged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from readers.dataset import Batch, repeat_sample
from readers.temporal import Actions, Targets
from readers.temporal.dataset import VideoWindows
from readers.temporal.segments import ScoredSegments, Segments
from readers.temporal.survey import AnchorFit
from readers.temporal.truth import VideoTruth
from zoo.architecture import Architecture, Inputs, LossSum, ModelT, add_losses
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.graphs import Graph
from zoo.video.localisation.config import LocalisationExperiment
from zoo.video.localisation.detect import detect, merge_windows
from zoo.video.localisation.metric import VideoPrediction

LocalisationExperimentT = TypeVar("LocalisationExperimentT", bound=LocalisationExperiment)
I3D_WIDTH = 2048


class LocalisationArchitecture(Architecture[LocalisationExperimentT, Actions, ModelT]):
    """A subclass writes `targets`, `build_model`, `loss_weights`, `loss`, `infer` and `decode`.

    `loss` and `infer` read `features`, [windows, data.length, feature width], and `loss` the targets too.
    """

    config_type: ClassVar[type[Experiment]] = LocalisationExperiment
    min_length: ClassVar[int] = 1  # of `data.length`, for what `estimate` suggests

    # For reading the data, before there is an instance

    @classmethod
    def targets(cls, config: LocalisationExperimentT) -> Targets:
        """The function from a window's segments, on the grid 0..length, and that length, to named arrays.

        The workers call it, so it must be picklable, and use NumPy and not Paddle.
        """
        raise ConfigError(f"{cls.__name__} has no class method `targets`, which reading the data needs; write it.")

    @classmethod
    def anchor_fit(cls, config: LocalisationExperimentT) -> AnchorFit | None:
        """For a model with anchors, so that `check` can warn of the segments that none of them matches."""
        return None

    @classmethod
    def has_classes(cls, config: LocalisationExperimentT) -> bool:
        """False for a model of proposals. Its `decode` gives one column of scores, and its metric is AR@AN."""
        return True

    @classmethod
    def advice(cls, config: LocalisationExperimentT, actions: Actions) -> list[str]:
        """Lines to add to what `check` says of this data."""
        return []

    @classmethod
    def reference_width(cls, config: LocalisationExperimentT) -> int:
        """Of the published recipe's features, for commands that have no data."""
        return I3D_WIDTH

    # Prediction

    def decode(self, outputs: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """From one window's outputs of `infer` to its candidates, before NMS.

        Returns their starts and ends as shares of the window, [candidates, 2], and their scores, [candidates, classes].
        """
        raise self._lacks("decode")

    def predict(self, model: ModelT, inputs: Inputs) -> list[VideoPrediction]:
        """For each video, its detections in seconds, best first.

        However many windows the videos have, the model sees only as many at a time as there are videos.
        """
        videos: Sequence[VideoWindows] = inputs.host["video"].tolist()
        windows = [window for video in videos for window in video.features]
        found = []
        for start in range(0, len(windows), len(videos)):
            part = {"features": np.stack(windows[start : start + len(videos)])}
            found += [self.detect_window(outputs) for outputs in self.infer_arrays(model, part)]
        rest = iter(found)
        predictions = []
        for video in videos:
            detections = merge_windows([next(rest) for _ in video.spans_s], video.spans_s, video.duration_s)
            best = detections.first(self.config.detect.max_detections)
            predictions.append(VideoPrediction(best, video.duration_s, video.truth, self.has_classes(self.config)))
        return predictions

    def detect_window(self, outputs: Mapping[str, np.ndarray]) -> ScoredSegments:
        """`decode`, then NMS."""
        spans, scores = self.decode(outputs)
        num_classes = len(self.description.classes) if self.has_classes(self.config) else 1
        if spans.shape[1:] != (2,) or scores.shape != (len(spans), num_classes):
            raise ConfigError(
                f"model.name: {self.config.model.name} decoded spans of shape {list(spans.shape)} and scores of shape "
                f"{list(scores.shape)}; it must return [candidates, 2] and [candidates, {num_classes}]."
            )
        return detect(spans, scores, self.config.detect)

    def validation_loss(self, model: ModelT, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        """Over all windows, of which the model sees as many at a time as in `predict`."""
        videos: Sequence[VideoWindows] = inputs.host["video"].tolist()
        windows = [pair for video in videos for pair in zip(video.features, video.segments, strict=True)]
        make_targets = self.targets(self.config)
        parts = []
        for start in range(0, len(windows), len(videos)):
            samples = [
                {"features": features, **make_targets(segments, self.config.data.length)}
                for features, segments in windows[start : start + len(videos)]
            ]
            batch = {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}
            parts.append(self.loss_sums(model, inputs.with_host(batch)))
        return add_losses(parts)

    def graphs(self) -> dict[str, Graph]:
        """The length is fixed, since anchors and proposals follow from it."""
        return {"infer": Graph(self.synthetic_batch(1, training=False), settings=("model", "data.length"))}

    # Synthetic batches

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        length = self.config.data.length
        features = np.random.default_rng(0).standard_normal((length, self.description.feature_width), np.float32)
        segments = Segments.of([(length / 4, length / 2)], [0])
        if training:
            make_targets = self.targets(self.config)
            return repeat_sample({"features": features, **make_targets(segments, length)}, size)
        truth = VideoTruth("synthetic", "synthetic", segments)
        video = VideoWindows(features[None], np.array([[0.0, length]]), length, truth, (segments,))
        return repeat_sample({"features": features, "video": np.array(video)}, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"features": rng.standard_normal}

    def smaller_input(self) -> dict[str, Any]:
        half = self.config.data.length // 2
        return {"data.length": half} if half >= self.min_length else {}
