"""Tasks for the exchange between ranks: one whose gradients come in awkward ways, and one whose data they are."""

from typing import Literal

import numpy as np
import paddle
from paddle import nn

from tests.engine.toy import Toy, ToyExperiment
from zoo.cv.layers import FrozenBatchNorm
from zoo.experiment import ModelConfig


class BranchingModel(ModelConfig):
    norm: Literal["none", "batch", "frozen", "sync"] = "none"
    fault: Literal["none", "memory", "order", "grad"] = "none"
    offset: float = 0.0  # of the first norm's input


class BranchingExperiment(ToyExperiment):
    model: BranchingModel = BranchingModel()


class Doubled(nn.SyncBatchNorm):
    def forward(self, x):
        return 2 * super().forward(x)


def lack_memory(gradient):
    np.ones(1 << 50)


class Network(nn.Layer):
    def __init__(self, config):
        super().__init__()
        self.config = config
        maps = {"batch": nn.BatchNorm2D, "frozen": FrozenBatchNorm, "sync": nn.SyncBatchNorm}
        self.conv = nn.Conv2D(2, 5, 3, bias_attr=False)
        self.norm = maps.get(config.norm, nn.Identity)(5)
        self.last_norm = Doubled(5, bias_attr=False, data_format="NHWC") if config.norm == "sync" else nn.Identity()
        self.pooled_norm = nn.SyncBatchNorm(5, epsilon=0.1) if config.norm == "sync" else nn.Identity()
        self.widen = nn.Linear(5, 19)
        shared = nn.Linear(19, 19)
        self.blocks = nn.LayerList([nn.Sequential(shared, nn.Tanh()) for _ in range(2)])
        self.out = nn.Linear(19, 1)
        self.gain = self.create_parameter([], default_initializer=nn.initializer.Constant(0.5))
        self.rare = nn.Linear(19, 19)
        self.unused = nn.Linear(19, 19)
        self.register_buffer("limits", paddle.to_tensor([0.1, np.inf], "float32"))

    def forward(self, x, is_rare, lacks_memory):
        x = self.norm(self.conv(x) + self.config.offset).tanh()
        x = self.last_norm(x.transpose([0, 2, 3, 1])).tanh().mean([1, 2])
        if self.config.fault != "order" or paddle.distributed.get_rank():
            x = self.pooled_norm(x)
        x = self.widen(x)
        if lacks_memory:
            x.register_hook(lack_memory)
        for block in self.blocks:
            x = block(x)
        if is_rare.any():
            x = x + self.rare(x) * paddle.to_tensor(is_rare[:, None].astype(np.float32))
        return self.out(x) * self.gain


class Branching(Toy):
    config_type = BranchingExperiment

    def random_batch(self, rng, count, index):
        """Only the last row of step 2 uses the layer `rare`."""
        x = rng.normal(size=(count, 2, 5, 4)) + rng.normal(size=(count, 2, 1, 1))
        is_rare = (np.arange(count) == count - 1) & (index == 2)
        return {"x": x, "y": rng.normal(size=(count, 1)), "is_rare": is_rare, "step": np.full(count, index)}

    def build_model(self):
        return Network(self.config.model)

    def recompute_blocks(self, model):
        return [model.norm, *model.blocks]

    def loss_weights(self, batch):
        return {"fit": len(batch["x"])}

    def loss(self, model, inputs):
        fault = self.config.model.fault
        lacks_memory = fault == "memory" and inputs.host["step"][0] == 1 and len(inputs.host["x"]) == 3
        y = model(inputs["x"], inputs.host["is_rare"], lacks_memory)
        if fault == "grad":
            paddle.grad(y.sum(), model.conv.weight, retain_graph=True)
        return {"fit": paddle.square(y - inputs["y"]).sum()}


class Given(Toy):
    """Each row holds its own gradient."""

    SHAPES = (("first", (131, 127)), ("small", (50,)), ("second", (128, 128)), ("idle", (16385,)))
    BAD_STEP = 2
    IDLE_STEP = 4  # in which `idle` is not used

    def random_batch(self, rng, count, index):
        batch = {name: rng.normal(size=(count, *shape)).astype(np.float32) for name, shape in self.SHAPES}
        if index == self.BAD_STEP:
            batch["first"][-1, 5, 7] = 3e38  # its loss is finite, and its square is not
        return batch | {"step": np.full(count, index)}

    def build_model(self):
        model = nn.Layer()
        for name, shape in self.SHAPES:
            setattr(model, name, model.create_parameter(shape, default_initializer=nn.initializer.Uniform(-0.1, 0.1)))
        return model

    def loss_weights(self, batch):
        return {"fit": 1}

    def loss(self, model, inputs):
        names = [name for name, _ in self.SHAPES if name != "idle" or inputs.host["step"][0] != self.IDLE_STEP]
        products = sum((getattr(model, name) * inputs[name].sum(0)).sum() for name in names)
        return {"fit": products - products.detach()}
