"""A task small enough to follow in PyTorch: a straight line through the toy's rows, from known weights."""

import numpy as np
from paddle import nn

from tests.engine.toy import Toy

START = np.array([[0.5], [-0.5], [0.25], [1.0]], np.float32)


class Line(Toy):
    def build_model(self):
        model = nn.Linear(4, 1, bias_attr=nn.initializer.Constant(0.5))
        model.weight.set_value(START)
        return model

    def loss_weights(self, batch):
        return {"fit": len(batch["x"])}

    def loss(self, model, inputs):
        return {"fit": (model(inputs["x"]) - inputs["y"]).square().sum()}
