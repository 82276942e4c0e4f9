"""A task from outside the package: regression with a recurrent state and two loss terms of different weights."""

from typing import Literal

import numpy as np
import paddle
from paddle import nn

from readers.dataset import Data, Description, Split, repeat_sample
from tests.engine.rows import Rows, ToyData
from zoo.experiment import Experiment, ModelConfig
from zoo.task import Metric, Task


class ToyModel(ModelConfig):
    fault: Literal["none", "reads_values", "rank_1_lacks_memory", "synchronised"] = "none"
    recurrent: bool = True


class ToyExperiment(Experiment):
    model: ToyModel = ToyModel()
    data: ToyData = ToyData(workers=0)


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
        val = Rows(11, ToyData(unreadable=config.data.unreadable_in_val))
        return Data(Description(), {"train": Split(Rows(24, config.data), "a"), "val": Split(val, "b")})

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
        extra = [nn.SyncBatchNorm(256)] if self.config.model.fault == "synchronised" else []
        return nn.Sequential(nn.Sequential(nn.Linear(4, 256), nn.Tanh(), *extra), nn.Linear(256, 1))

    def loss_weights(self, batch):
        return {"fit": len(batch["x"]), "size": batch["counted"].sum()}

    def infer(self, model, inputs):
        if self.config.model.fault == "reads_values":
            inputs["x"].numpy()
        if self.config.model.fault == "rank_1_lacks_memory" and paddle.in_dynamic_mode() and model.training:
            np.ones(1 << 50 if paddle.distributed.get_rank() == 1 and len(inputs.host["x"]) > 2 else 1)
        if not self.config.model.recurrent:
            return {"y": model(inputs["x"])}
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
