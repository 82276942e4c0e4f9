"""A task from outside the package: regression with a recurrent state and two loss terms of different weights."""

from typing import Literal

import numpy as np
import paddle
from paddle import nn

from readers.dataset import Data, Dataset, Description, Split, repeat_sample
from readers.settings import DataConfig
from zoo.experiment import Experiment, ModelConfig
from zoo.task import Metric, Task


class ToyModel(ModelConfig):
    fault: Literal["none", "reads_values"] = "none"


class ToyData(DataConfig):
    poisoned: list[int] = []


class ToyExperiment(Experiment):
    model: ToyModel = ToyModel()
    data: ToyData = ToyData(workers=0)


class Rows(Dataset):
    def __init__(self, size, poisoned=()):
        self.size, self.poisoned = size, poisoned

    def __len__(self):
        return self.size

    def load(self, index, rng):
        x = np.random.default_rng(index).normal(size=4)  # float64, as NumPy makes it
        return {"x": x * np.nan if index in self.poisoned else x, "y": x[:1] * 2, "counted": np.float32(index % 3 > 0)}


class Error(Metric):
    def __init__(self):
        self.errors = []

    def update(self, predictions, batch):
        self.errors += [abs(float(p["y"][0] - y[0])) for p, y in zip(predictions, batch["y"], strict=True)]

    def merge(self, other):
        self.errors += other.errors

    def scores(self):
        return {"mae": float(np.mean(self.errors)), "scored": len(self.errors)}


class Toy(Task):
    config_type = ToyExperiment
    score = "mae"
    higher_is_better = False

    @classmethod
    def write_sample(cls, folder):
        (folder / "unused.txt").touch()

    @classmethod
    def read(cls, config, path, progress):
        return Data(Description(), {"train": Split(Rows(24, config.data.poisoned), "a"), "val": Split(Rows(11), "b")})

    @classmethod
    def reference_description(cls, config):
        return Description()

    def read_split(self, path, split, progress):
        return Data(self.description, {split: Split(Rows(11), "b")})

    def read_inputs(self, inputs):
        return Rows(len(inputs))

    def synthetic_batch(self, size, training):
        return repeat_sample(Rows(2).load(1, None), size)

    def build_model(self):
        return nn.Sequential(nn.Sequential(nn.Linear(4, 256), nn.Tanh()), nn.Linear(256, 1))

    def loss_weights(self, batch):
        return {"fit": len(batch["x"]), "size": batch["counted"].sum()}

    def infer(self, model, inputs):
        if self.config.model.fault == "reads_values":
            inputs["x"].numpy()
        inputs.carry["y"] = model(inputs["x"]) + 0.1 * inputs.carry.get("y", 0)
        return {"y": inputs.carry["y"]}

    def loss(self, model, inputs):
        y = self.infer(model, inputs)["y"]
        return {"fit": paddle.square(y - inputs["y"]).sum(), "size": 0.01 * (y[:, 0].abs() * inputs["counted"]).sum()}

    def metric(self):
        return Error()

    def report(self, prediction):
        return {"y": float(prediction["y"][0])}


class Linear(nn.Layer):
    """A user's own classifier."""

    def __init__(self, num_classes, grid=2):
        super().__init__()
        self.pool, self.out = nn.AdaptiveAvgPool2D(grid), nn.Linear(3 * grid * grid, num_classes)

    def forward(self, images):
        return self.out(self.pool(images).flatten(1))
