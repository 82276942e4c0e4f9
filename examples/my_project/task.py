"""The task, which joins the data, the network and the score. Paddle is imported only inside methods."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveInt

from my_project.sounds import SoundClasses, Sounds, SoundSettings, read_split, write_tones
from readers.dataset import Batch, Data, Dataset, num_rows, repeat_sample
from readers.files import list_folder
from readers.scan import Progress
from zoo.experiment import Experiment, ModelConfig
from zoo.task import Inputs, Metric, Task

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer


class SoundModel(ModelConfig):
    width: PositiveInt = Field(16, description="Channels of each convolution.")


class SoundExperiment(Experiment):
    model: SoundModel = SoundModel()
    data: SoundSettings = SoundSettings()


class Accuracy(Metric):
    def __init__(self) -> None:
        self.hits: list[bool] = []

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        self.hits += [
            p["probabilities"].argmax() == label for p, label in zip(predictions, batch["label"], strict=True)
        ]

    def merge(self, other: Accuracy) -> None:
        self.hits += other.hits

    def scores(self) -> dict[str, float]:
        return {"accuracy": float(np.mean(self.hits))}


class SoundTask(Task[SoundExperiment, SoundClasses]):
    config_type = SoundExperiment
    description_type = SoundClasses
    score = "accuracy"
    unit = "sounds"
    sample_name = "synthetic tones"

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_tones(folder)

    @classmethod
    def read(cls, config: SoundExperiment, path: Path, progress: Progress | None) -> Data[SoundClasses]:
        classes = tuple(list_folder(path / "train")[0])
        splits = {name: read_split(path / name, classes, config.data, name == "train") for name in ("train", "val")}
        return Data(SoundClasses(classes=classes), splits)

    @classmethod
    def reference_description(cls, config: SoundExperiment) -> SoundClasses:
        return SoundClasses(classes=("sawtooth", "sine", "square"))

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[SoundClasses]:
        return Data(self.description, {split: read_split(path / split, self.description.classes, self.config.data)})

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return Sounds([(Path(given), 0) for given in inputs], self.config.data)

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        return repeat_sample({"wave": np.ones(self.config.data.frames, np.float32), "label": np.int64(0)}, size)

    def build_model(self) -> Layer:
        from my_project.nets import SoundNet

        return SoundNet(len(self.description.classes), self.config.model.width)

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {"cross_entropy": num_rows(batch)}

    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from paddle.nn.functional import cross_entropy

        logits = model(inputs["wave"]).astype("float32")
        return {"cross_entropy": cross_entropy(logits, inputs["label"], reduction="sum")}

    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from paddle.nn.functional import softmax

        return {"probabilities": softmax(model(inputs["wave"]))}

    def metric(self) -> Accuracy:
        return Accuracy()

    def report(self, prediction: Any) -> dict[str, Any]:
        best = int(prediction["probabilities"].argmax())
        return {"label": self.description.classes[best], "score": float(prediction["probabilities"][best])}
