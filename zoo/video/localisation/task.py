"""Temporal action localisation as a task."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, Data, Dataset, repeat_sample
from readers.errors import DataError
from readers.scan import Progress
from readers.temporal import Actions, read_split, read_training_data
from readers.temporal.anchors import BACKGROUND, MIN_LENGTH, anchor_spans, targets
from readers.temporal.dataset import VideoWindows
from readers.temporal.demo import write_demo
from readers.temporal.features import FeatureStream
from readers.temporal.inputs import FeatureInputs
from readers.temporal.results import to_records
from readers.temporal.segments import Segments
from readers.temporal.truth import VideoTruth
from zoo.exhibits import Case, Exhibit
from zoo.graphs import Graph
from zoo.task import Inputs, Scored, Task, WeightPlan
from zoo.video.localisation.config import LocalisationExperiment
from zoo.video.localisation.detect import detect, merge_windows
from zoo.video.localisation.matching import pairs
from zoo.video.localisation.metric import MeanAP, Prediction
from zoo.video.localisation.pictures import exhibit

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

_ACTIVITYNET_CLASSES = 200
_SCORES_WIDTH, _I3D_WIDTH = 402, 2048
_WIDE = 1024
_NUM_IN_HEADLINE = 3


class Localisation(Task[LocalisationExperiment, Actions]):
    config_type = LocalisationExperiment
    description_type = Actions
    score = "map"
    unit = "videos"
    sample_name = "made-up features of four actions"

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def read(cls, config: LocalisationExperiment, path: Path, progress: Progress | None) -> Data[Actions]:
        data = read_training_data(path, config.data, progress)
        num_classes, width = len(data.description.classes), data.description.feature_width
        if config.model.num_classes not in (None, num_classes):
            raise DataError(
                f"{path}: has {num_classes} classes without the background, but model.num_classes is "
                f"{config.model.num_classes}; remove that setting to take the count from the data."
            )
        if config.model.concepts is None and width >= _WIDE:
            advice = (
                f"Each of the {width} features becomes a concept, which takes {width / _SCORES_WIDTH:.1f} times the "
                "memory of the published model; the config ctcn_i3d projects them to fewer (model.concepts)."
            )
            return replace(data, detected=[*data.detected, advice])
        return data

    @classmethod
    def reference_description(cls, config: LocalisationExperiment) -> Actions:
        width = config.data.feature_width or (_SCORES_WIDTH if config.model.concepts is None else _I3D_WIDTH)
        classes = tuple(map(str, range(config.model.num_classes or _ACTIVITYNET_CLASSES)))
        return Actions(classes=classes, streams=(FeatureStream(width=width),))

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Actions]:
        return read_split(path, split, self.description, self.config.data, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return FeatureInputs(inputs, self.description, self.config.data)

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        length = self.config.data.length
        features = np.random.default_rng(0).standard_normal((length, self.description.feature_width), np.float32)
        segments = Segments.of([(length / 4, length / 2)], [0])
        if training:
            labels, offsets = targets(segments, length)
            return repeat_sample({"features": features, "labels": labels, "offsets": offsets}, size)
        video = VideoWindows(
            features[None], np.array([[0.0, length]]), length, VideoTruth("synthetic", "synthetic", segments)
        )
        return repeat_sample({"features": features, "video": np.array(video)}, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"features": rng.standard_normal}

    def smaller_input(self) -> dict[str, Any]:
        return {"data.length": self.config.data.length // 2} if self.config.data.length > MIN_LENGTH else {}

    def build_model(self) -> Layer:
        from zoo.video.localisation.ctcn import CTCN

        arguments = self.config.model.model_dump(include={"concepts", "width", "depth", "dropout"})
        return CTCN(self.description.feature_width, len(self.description.classes), self.config.data.length, **arguments)

    def plan_weights(self, model: Layer, names: Collection[str]) -> WeightPlan:
        return WeightPlan(head=("classes.mix.",))

    def recompute_blocks(self, model: Layer) -> list[Layer]:
        return model.blocks()

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return dict.fromkeys(("location", "class"), float(np.count_nonzero(batch["labels"] > BACKGROUND)))

    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.video.localisation.loss import class_loss, location_loss

        (offsets, logits), config = model(inputs["features"]), self.config.loss
        return {
            "location": config.location_weight * location_loss(offsets, inputs["offsets"], inputs["labels"]),
            "class": class_loss(logits, inputs["labels"], config.negatives_per_positive),
        }

    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from paddle.nn.functional import softmax

        offsets, logits = model(inputs["features"])
        return {"offsets": offsets, "probabilities": softmax(logits, axis=2)}

    def predict(self, model: Layer, inputs: Inputs) -> list[Prediction]:
        """However many windows the videos have, the model sees only as many at a time as there are videos."""
        videos: Sequence[VideoWindows] = inputs.host["video"].tolist()
        windows, found = [window for video in videos for window in video.features], []
        for start in range(0, len(windows), len(videos)):
            part = {"features": np.stack(windows[start : start + len(videos)])}
            for output in self.infer_arrays(model, part):
                found.append(
                    detect(output["offsets"], output["probabilities"], self.config.data.length, self.config.detect)
                )
        rest, predictions = iter(found), []
        for video in videos:
            detections = merge_windows([next(rest) for _ in video.spans_s], video.spans_s, video.duration_s)
            predictions.append(Prediction(detections, video.duration_s, video.truth))
        return predictions

    def graphs(self) -> dict[str, Graph]:
        """The length is fixed, since the number of pyramid levels follows from it."""
        return {"infer": Graph(self.synthetic_batch(1, training=False), settings=("model", "data.length"))}

    def export_files(self) -> dict[str, bytes]:
        return {"anchors.json": json.dumps(anchor_spans(self.config.data.length).tolist()).encode()}

    def metric(self) -> MeanAP:
        return MeanAP(self.description.classes, self.config.metric)

    @classmethod
    def score_file(cls, config: LocalisationExperiment, results: Path, path: Path, split: str) -> Scored:
        from zoo.video.localisation.scoring import score_results

        return score_results(results, path, split, config)

    def report(self, prediction: Prediction) -> dict[str, Any]:
        return {
            "duration": prediction.duration_s,
            "detections": to_records(prediction.detections, self.description.classes),
        }

    def headline(self, report: Mapping[str, Any]) -> str:
        found = report["detections"]
        best = [
            "{label} {segment[0]:.1f}-{segment[1]:.1f} s ({score:.2f})".format(**one)
            for one in found[:_NUM_IN_HEADLINE]
        ]
        more = f" and {len(found) - len(best):,} more" if len(found) > len(best) else ""
        return ", ".join(best) + more or "no action"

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
