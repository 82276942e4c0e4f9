"""Object detection and instance segmentation as a task."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, Data, Dataset, repeat_sample
from readers.detection import ObjectClasses, read_split, read_training_data
from readers.detection.dataset import AnnotatedImages, ByAspect, DetectionInputs, padded
from readers.detection.results import to_records
from readers.detection.sampling import Objects
from readers.detection.shapes import write_shapes
from readers.detection.truth import Detections
from readers.order import Order, Sequential
from readers.scan import Progress
from zoo.cv.detection.agreement import difference
from zoo.cv.detection.config import DetectionExperiment
from zoo.cv.detection.metric import CocoAP, pairs
from zoo.cv.detection.pasting import to_detections
from zoo.cv.detection.pictures import draw_detections, exhibit
from zoo.cv.detection.random_objects import random_objects
from zoo.cv.detection.scoring import score_results
from zoo.cv.pretrained import plan_for_backbone
from zoo.cv.task import ImageTask, at_half_area
from zoo.exhibits import Case, Exhibit
from zoo.graphs import Exported, Graph
from zoo.task import Inputs, Scored, WeightPlan

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

_COCO_CLASSES = 80
_NUM_IN_HEADLINE = 6
_CLASS_LAYERS = ("box_head.logits.", "box_head.offsets.", "mask_head.logits.")


class Detection(ImageTask[DetectionExperiment, ObjectClasses]):
    """A prediction is an image's `Detections`, best first and in the image's own pixels."""

    config_type = DetectionExperiment
    description_type = ObjectClasses
    score = "box_ap"
    has_fixed_shapes = False
    sample_name = "generated shapes"

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_shapes(folder)

    @classmethod
    def read(cls, config: DetectionExperiment, path: Path, progress: Progress | None) -> Data[ObjectClasses]:
        data, model = read_training_data(path, config.data, config.needs, progress), config.model
        if model.pretrained is None and (model.norm == "frozen" or model.frozen_stages):
            warning = (
                "model.pretrained is unset, so the backbone's frozen parts stay random; to train from scratch, "
                "set model.norm=group and model.frozen_stages=0."
            )
            return replace(data, detected=[*data.detected, warning])
        return data

    @classmethod
    def reference_description(cls, config: DetectionExperiment) -> ObjectClasses:
        numbers = tuple(range(1, (config.model.num_classes or _COCO_CLASSES) + 1))
        return ObjectClasses(classes=tuple(map(str, numbers)), category_ids=numbers)

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[ObjectClasses]:
        return read_split(path, split, self.description, self.config.data, self.config.needs, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return DetectionInputs(inputs, self.config.data)

    def order(self, dataset: Dataset, training: bool) -> Order:
        if not training:
            return Sequential(len(dataset), self.config.eval.batch_size or 1)
        assert isinstance(dataset, AnnotatedImages)
        return ByAspect(dataset.is_tall, self.config.train.batch_size, self.config.seed, self.config.train.drop_last)

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """The longest image, with enough small objects to fill the heads. Evaluation takes one image at a time."""
        config, rng = self.config, np.random.default_rng(0)
        data, scale = config.data, max(config.data.augment.scales) if training else 1.0
        height, width = min(round(data.image_size * scale), data.long_side), data.long_side
        image = rng.integers(256, size=(padded(height), padded(width), 3), dtype=np.uint8)
        sample = {"image": image, "size": np.array([height, width], np.float32)}
        if not training:
            return repeat_sample({**sample, "file_size": np.array([height, width])}, 1)
        count = math.ceil(config.roi.per_image * config.roi.positive_share)
        corners = rng.random((count, 2)) * [0.9 * width, 0.9 * height]
        boxes = np.concatenate([corners, corners + 0.1 * height], axis=1)
        labels = rng.integers(len(self.description.classes), size=count)
        runs = [np.array([[left, top, bottom]], np.int32) for left, top, _, bottom in boxes]
        objects = Objects(boxes, labels, boxes[:0], runs, (height, width))
        return repeat_sample(
            {**sample, "objects": objects, **config.anchors.targets(objects, height, width, rng)}, size
        )

    def random_batch(self, size: int, training: bool, rng: np.random.Generator) -> Batch:
        batch = super().random_batch(size, training, rng)
        batch["image"] = rng.integers(256, size=batch["image"].shape, dtype=np.uint8)
        for row, crowded in enumerate(batch.get("objects", ())):
            batch["objects"][row] = objects = random_objects(crowded, rng)
            for name, array in self.config.anchors.targets(objects, *objects.file_size, rng).items():
                batch[name][row] = array
        return batch

    def smaller_input(self) -> dict[str, Any]:
        sides = {"data.image_size": self.config.data.image_size, "data.max_size": self.config.data.max_size}
        return {key: at_half_area(side) for key, side in sides.items() if side}

    def build_model(self) -> Layer:
        from zoo.cv.detection.model import build

        return build(self.config.model, len(self.description.classes))

    def plan_weights(self, model: Layer, names: Collection[str]) -> WeightPlan:
        """The file is a classifier or a whole detector, with or without a mask head."""
        plan = plan_for_backbone(model, names, _CLASS_LAYERS)
        if not self.config.model.masks:
            return replace(plan, unused=(*plan.unused, "mask_head."))
        has_masks = any(name.startswith("mask_head.") for name in names)
        return plan if has_masks else replace(plan, new=(*plan.new, "mask_head."))

    def recompute_blocks(self, model: Layer) -> list[Layer]:
        """The backbone's blocks and the two heads."""
        if not hasattr(model, "box_head"):  # a part of the backbone, which the default rule descends into
            return super().recompute_blocks(model)
        heads = [model.box_head] if model.mask_head is None else [model.box_head, model.mask_head]
        return [*super().recompute_blocks(model.backbone), *heads]

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        images, anchors = len(batch["objects"]), batch["anchor_labels"].size
        weights: dict[str, float] = {"objectness": anchors, "rpn_box": anchors, "class": images, "box": images}
        if self.config.model.masks:
            weights["mask"] = sum(len(objects.labels) > 0 for objects in batch["objects"])
        return weights

    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.cv.detection.loss import losses

        return losses(model, self.images(inputs), inputs, self.config)

    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        """For a batch of one image: the outputs of `detect.detect`, each as one row."""
        from zoo.cv.detection.detect import detect

        if isinstance(model, Exported):
            return self.detect(model, inputs)
        if len(inputs.host["image"]) != 1:
            raise ValueError("infer takes one image at a time; predict takes a batch")
        found = detect(model, self.images(inputs), inputs["size"], self.config)
        return {name: tensor.unsqueeze(0) for name, tensor in found.items()}

    def detect(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        """For any number of images: `detect.max_detections` rows each, however low their scores."""
        from zoo.cv.detection.detect import detect_each

        return detect_each(model, self.images(inputs), inputs["size"], self._without_least_score)

    @cached_property
    def _without_least_score(self) -> DetectionExperiment:
        return self.config.model_copy(update={"detect": self.config.detect.model_copy(update={"min_score": 0.0})})

    def graphs(self) -> dict[str, Graph]:
        example: Batch = {"image": np.zeros((1, 64, 64, 3), np.uint8), "size": np.full((1, 2), 64, np.float32)}
        selection = ("rpn", "detect.nms_iou", "detect.max_detections", "detect.max_candidates")
        settings, axes = ("model", "data.mean", "data.std", *selection), {"image": {1: "height", 2: "width"}}
        obstacle = "paddle2onnx lacks the operators generate_proposals and nms"
        return {"detect": Graph(example, axes, padded(1), settings, difference, obstacle)}

    def predict(self, model: Layer, inputs: Inputs) -> list[Detections]:
        found, host = [], inputs.host
        for image, size, file_size in zip(host["image"], host["size"], host["file_size"], strict=True):
            (outputs,) = self.infer_arrays(model, {"image": np.array(image[None]), "size": np.array(size[None])})
            found.append(to_detections(outputs, size, file_size, self.config.detect.min_score))
        return found

    def metric(self) -> CocoAP:
        detect = self.config.detect
        return CocoAP(self.description.classes, self.config.model.masks, detect.max_detections, detect.draw_score)

    @classmethod
    def score_file(cls, config: DetectionExperiment, results: Path, path: Path, split: str) -> Scored:
        return score_results(results, path, split, config)

    def report(self, prediction: Detections) -> dict[str, Any]:
        records = zip(prediction.labels, to_records(prediction, self.description.category_ids), strict=True)
        detections = [{"label": self.description.classes[label], **record} for label, record in records]
        return {"height": prediction.size[0], "width": prediction.size[1], "detections": detections}

    def headline(self, report: Mapping[str, Any]) -> str:
        least = self.config.detect.draw_score
        counts = Counter(one["label"] for one in report["detections"] if one["score"] >= least)
        named = [f"{name} x{count}" for name, count in counts.most_common(_NUM_IN_HEADLINE)]
        more = ", ..." * (len(counts) > len(named))
        return ", ".join(named) + more or f"nothing that scores {least:g} (detect.draw_score)"

    def mistakes(self, predictions: Sequence[Detections], batch: Batch) -> list[int]:
        rule = len(self.description.classes), self.config.detect.draw_score
        return [pairs(truth, found, *rule).num_errors for truth, found in zip(batch["truth"], predictions, strict=True)]

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self.description.classes, self.config.detect.draw_score)

    def draw(self, inputs: Dataset, index: int, prediction: Detections, stem: Path) -> list[Path]:
        assert isinstance(inputs, DetectionInputs)
        path, classes = Path(f"{stem}.png"), self.description.classes
        draw_detections(inputs.image(index), prediction, classes, self.config.detect.draw_score).save(path)
        return [path]
