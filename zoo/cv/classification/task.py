"""Image classification as a task."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.classification import Classes, read_split, read_training_data
from readers.classification.dataset import ClassificationInputs
from readers.classification.digits import write_digits
from readers.dataset import Batch, Data, Dataset, num_rows, repeat_sample
from readers.errors import DataError
from readers.scan import Progress
from zoo.cv.classification.config import ClassificationExperiment
from zoo.cv.classification.metric import Accuracy, ranking
from zoo.cv.classification.pictures import exhibit
from zoo.cv.task import ImageTask, smaller_crop
from zoo.drawing.images import with_bars
from zoo.errors import ConfigError
from zoo.exhibits import Case, Exhibit
from zoo.graphs import Graph
from zoo.task import Inputs, WeightPlan

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

_IMAGENET_CLASSES = 1000
_NUM_REPORTED = 5


class Classification(ImageTask[ClassificationExperiment, Classes]):
    config_type = ClassificationExperiment
    description_type = Classes
    score = "top1"
    sample_name = "scikit-learn's handwritten digits"

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_digits(folder)

    @classmethod
    def read(cls, config: ClassificationExperiment, path: Path, progress: Progress | None) -> Data[Classes]:
        data = read_training_data(path, config.data, progress)
        if config.model.num_classes not in (None, len(data.description.classes)):
            raise DataError(
                f"{path}: has {len(data.description.classes)} classes, but model.num_classes is "
                f"{config.model.num_classes}; remove that setting to take the count from the data."
            )
        return data

    @classmethod
    def reference_description(cls, config: ClassificationExperiment) -> Classes:
        return Classes(classes=tuple(map(str, range(config.model.num_classes or _IMAGENET_CLASSES))))

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Classes]:
        return read_split(path, split, self.description, self.config.data, progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return ClassificationInputs(inputs, self.config.data)

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        image = np.random.default_rng(0).integers(256, size=(*self.config.data.size, 3), dtype=np.uint8)
        sample: dict[str, Any] = {"image": image, "label": np.int64(0)}
        if training and self.config.data.augment.mixup:
            sample.update(other_label=np.int64(0), share=np.float32(0.5))
        return repeat_sample(sample, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        label = partial(rng.integers, len(self.description.classes))
        return {"image": partial(rng.integers, 256, dtype=np.uint8), "label": label, "other_label": label}

    def smaller_input(self) -> dict[str, Any]:
        return smaller_crop(self.config.data.size)

    def build_model(self) -> Layer:
        from zoo.cv.classification.model import build

        return build(self.config.model, len(self.description.classes))

    def plan_weights(self, model: Layer, names: Collection[str]) -> WeightPlan:
        layers = model.foreign_layers() if hasattr(model, "foreign_layers") else {}
        parts = {name: name.rpartition(".") for name in names}
        rename = {name: f"{layers[path]}.{leaf}" for name, (path, _, leaf) in parts.items() if path in layers}
        last_layer = list(dict(model.named_parameters()))[-1].rpartition(".")[0]
        return WeightPlan(rename, head=(f"{last_layer}.",))

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {"cross_entropy": num_rows(batch)}

    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.cv.classification.model import cross_entropy

        logits, smoothing = self._logits(model, inputs), self.config.loss.label_smoothing
        losses = cross_entropy(logits, inputs["label"], smoothing)
        if "share" in inputs:
            other = cross_entropy(logits, inputs["other_label"], smoothing)
            losses = inputs["share"] * losses + (1 - inputs["share"]) * other
        return {"cross_entropy": losses.sum()}

    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from paddle.nn.functional import softmax

        return {"probabilities": softmax(self._logits(model, inputs), axis=1)}

    def _logits(self, model: Layer, inputs: Inputs) -> Tensor:
        logits = model(self.images(inputs))
        if list(logits.shape[1:]) != [len(self.description.classes)]:
            raise ConfigError(
                f"model.name: {self.config.model.name} gave logits of shape {list(logits.shape)}; "
                f"it must give [images, {len(self.description.classes)}]."
            )
        return logits.astype("float32")

    def graphs(self) -> dict[str, Graph]:
        """Only a network that is known to end in a global mean takes images of any size."""
        example, settings = self.synthetic_batch(2, training=False), ("model", "data.mean", "data.std")
        if self.config.model.name in ("resnet", "se_resnext"):
            return {"infer": Graph(example, {"image": {1: "height", 2: "width"}}, settings=settings)}
        return {"infer": Graph(example, settings=(*settings, "data.image_size"))}

    def metric(self) -> Accuracy:
        return Accuracy(self.description.classes)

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
        probabilities, labels = np.stack([one["probabilities"] for one in predictions]), batch["label"]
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
