"""What all detectors share: their contract with the reader, the way to `Detections`, and synthetic batches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from readers.dataset import Batch, Sample, repeat_sample
from readers.detection import ObjectClasses, Targets
from readers.detection.dataset import PAD_TO, collate, objects_of, padded
from readers.detection.sampling import Objects
from readers.detection.truth import Detections
from zoo.architecture import Inputs, LossSum, ModelT, add_losses
from zoo.cv.architecture import FREE_SIZE, ImageArchitecture, at_half_area
from zoo.cv.detection.agreement import difference
from zoo.cv.detection.config import DetectionExperiment
from zoo.cv.detection.pasting import to_detections
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.graphs import Arrays, Graph

_ConfigT = TypeVar("_ConfigT", bound=DetectionExperiment)
_NUM_DISTINCT = 8  # objects, about as many as in an image of COCO
_SHARES_OF_SIDE = (0.05, 0.8)


class DetectionArchitecture(ImageArchitecture[_ConfigT, ObjectClasses, ModelT]):
    """A prediction is an image's `Detections`, best first and in the image's own pixels.

    A subclass writes `build_model`, `loss_weights`, `loss` and `infer`. All batches have `image`, padded to multiples
    of 32, and `size`, the height and width before that. Those of training also have `objects` and the `targets`.

    `infer` gives, with the best first: `boxes` [N, D, 4] as corners in the network's pixels, `labels` [N, D], `scores`
    [N, D] and, if `has_masks`, `masks` [N, D, M, M] as probabilities over each box. Rows that score 0 are padding.
    `predict` calls it with one image at a time, and an export with any number.
    """

    config_type: ClassVar[type[Experiment]] = DetectionExperiment

    @classmethod
    def targets(cls, config: _ConfigT) -> Targets | None:
        """What the workers add to each training sample. It must be picklable, and must not need Paddle."""
        return None

    @classmethod
    def has_masks(cls, config: _ConfigT) -> bool:
        """Whether the model predicts a mask for each object, and so needs masks to train on."""
        return False

    @classmethod
    def warnings(cls, config: _ConfigT) -> list[str]:
        """About the settings, for `check` and the start of training."""
        return []

    @property
    def num_classes(self) -> int:
        """Without the background."""
        return len(self.description.classes)

    def predict(self, model: ModelT, inputs: Inputs) -> list[Detections]:
        found = []
        host = inputs.host
        for image, size, file_size in zip(host["image"], host["size"], host["file_size"], strict=True):
            (outputs,) = self.infer_arrays(model, {"image": np.array(image[None]), "size": np.array(size[None])})
            self._check_outputs(outputs)
            found.append(to_detections(outputs, size, file_size, self.config.detect.min_score))
        return found

    def _check_outputs(self, outputs: Arrays) -> None:
        count = np.size(outputs.get("scores", ()))
        expected: dict[str, Sequence[int]] = {"boxes": (count, 4), "labels": (count,), "scores": (count,)}
        if self.has_masks(self.config):
            side = outputs["masks"].shape[-1] if "masks" in outputs else 0
            expected["masks"] = (count, side, side)
        if any(name not in outputs or outputs[name].shape != shape for name, shape in expected.items()):
            found = ", ".join(f"{name} {list(values.shape)}" for name, values in outputs.items())
            masks = ", and masks [D, M, M]" if "masks" in expected else ""
            raise ConfigError(
                f"model.name: `infer` of {self.config.architecture_name} gave {found} for an image; "
                f"it must give boxes [D, 4], labels [D] and scores [D]{masks}."
            )

    def validation_loss(self, model: ModelT, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        """One image at a time, as in `predict`. Its anchors and regions are drawn alike in every evaluation."""
        host = inputs.host
        make_targets = self.targets(self.config)
        parts = []
        for image, size, truth in zip(host["image"], host["size"], host["truth"], strict=True):
            height, width = map(int, size)
            objects = objects_of(truth, height, width)
            sample = {"image": image, "size": size, "objects": objects}
            if make_targets is not None:
                sample.update(make_targets(objects, height, width, np.random.default_rng(0)))
            parts.append(self.loss_sums(model, inputs.with_host(collate([sample], self.config.data))))
        return add_losses(parts)

    def graph_settings(self) -> tuple[str, ...]:
        selection = ("detect.min_score", "detect.nms_iou", "detect.max_detections", "detect.max_candidates")
        return (*super().graph_settings(), *selection)

    def graphs(self) -> dict[str, Graph]:
        example: Batch = {"image": np.zeros((1, 64, 64, 3), np.uint8), "size": np.full((1, 2), 64, np.float32)}
        return {"infer": Graph(example, FREE_SIZE, PAD_TO, self.graph_settings(), difference, onnx_by_row=True)}

    def num_synthetic_objects(self) -> int:
        """How many objects make an image as costly as it gets."""
        return _NUM_DISTINCT

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """The longest image, with many small objects. Evaluation takes one image at a time."""
        data = self.config.data
        rng = np.random.default_rng(0)
        scale = max(data.augment.scales) if training else 1.0
        height = min(round(data.image_size * scale), data.long_side)
        width = data.long_side
        image = rng.integers(256, size=(padded(height), padded(width), 3), dtype=np.uint8)
        sample = {"image": image, "size": np.array([height, width], np.float32)}
        if not training:
            return repeat_sample({**sample, "file_size": np.array([height, width])}, 1)
        count = self.num_synthetic_objects()
        corners = rng.random((count, 2)) * [0.9 * width, 0.9 * height]
        boxes = np.concatenate([corners, corners + 0.1 * height], axis=1)
        labels = rng.integers(self.num_classes, size=count)
        runs = [np.array([[left, top, bottom]], np.int32) for left, top, _, bottom in boxes]
        objects = Objects(boxes, labels, boxes[:0], runs, (height, width))
        return repeat_sample({**sample, "objects": objects, **self._targets_of(objects, rng)}, size)

    def random_batch(self, size: int, training: bool, rng: np.random.Generator) -> Batch:
        batch = super().random_batch(size, training, rng)
        batch["image"] = rng.integers(256, size=batch["image"].shape, dtype=np.uint8)
        for row, crowded in enumerate(batch.get("objects", ())):
            objects = _random_objects(crowded, rng)
            batch["objects"][row] = objects
            for name, array in self._targets_of(objects, rng).items():
                batch[name][row] = array
        return batch

    def _targets_of(self, objects: Objects, rng: np.random.Generator) -> Sample:
        targets = self.targets(self.config)
        return {} if targets is None else targets(objects, *objects.file_size, rng)

    def smaller_input(self) -> dict[str, Any]:
        sides = {"data.image_size": self.config.data.image_size, "data.max_size": self.config.data.max_size}
        return {key: at_half_area(side) for key, side in sides.items() if side}


def _random_objects(like: Objects, rng: np.random.Generator) -> Objects:
    """A few ellipses of all sizes, repeated until there are as many as in `like`.

    To an R-CNN every true box is also a region, so the repeats fill its mask head, which would else be idle.
    """
    extent = np.array(like.file_size[::-1])
    sides = extent * np.geomspace(*_SHARES_OF_SIDE, _NUM_DISTINCT)[:, None]
    sides = np.minimum(sides * rng.uniform(0.7, 1.2, (_NUM_DISTINCT, 2)) + 1, extent)
    corners = rng.random((_NUM_DISTINCT, 2)) * (extent - sides)
    boxes = np.concatenate([corners, corners + sides], axis=1)
    chosen = np.arange(len(like.boxes)) % _NUM_DISTINCT
    runs = list(map(_ellipse, boxes))
    return replace(like, boxes=boxes[chosen], labels=like.labels[chosen], runs=[runs[index] for index in chosen])


def _ellipse(box: np.ndarray) -> np.ndarray:
    left, top, right, bottom = box
    columns = np.arange(int(left), max(int(right), int(left) + 1))
    across = (2 * (columns + 0.5) - left - right) / (right - left)
    reach = (bottom - top) / 2 * np.sqrt((1 - across**2).clip(0))
    middle = (top + bottom) / 2
    return np.stack([columns, middle - reach, middle + reach], axis=1).astype(np.int32)
