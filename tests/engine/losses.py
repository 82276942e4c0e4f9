"""Tasks of a user's own, whose losses were not written with validation in mind."""

import random

import numpy as np
import paddle

from readers.dataset import Data, Split
from tests.engine.rows import Rows
from tests.engine.toy import Error, Toy


class TrainingOnly(Toy):
    def loss(self, model, inputs):
        if paddle.in_dynamic_mode() and not model.training:
            raise KeyError("weight")
        return super().loss(model, inputs)


class Count:
    def __init__(self):
        self.value = np.zeros(1)

    def state(self):
        return {"value": self.value}

    def load_state(self, state):
        self.value = state["value"]


class Meddling(Toy):
    """Its loss draws from every generator, and changes an attribute, a part of the training state and a buffer."""

    def __init__(self, config, description):
        super().__init__(config, description)
        self.calls = 0
        self.counted = Count()
        self.architecture.training_state = lambda: {"count": self.counted}

    def build_model(self):
        random.seed(0)
        np.random.seed(0)
        model = super().build_model()
        model.register_buffer("level", paddle.ones([1]))
        return model

    def loss(self, model, inputs):
        terms = super().loss(model, inputs)
        if not paddle.in_dynamic_mode():
            return terms
        model.train()
        self.calls += 1
        self.counted.value += 1
        model.level.set_value(model.level.numpy() * 1.1)
        noise = random.random() + np.random.random() + paddle.rand([]).item()
        return terms | {"fit": terms["fit"] * (noise + self.calls + self.counted.value.item() + model.level.item())}


class LateScore(Error):
    def scores(self):
        return super().scores() | ({"late": 1.0} if len(self.errors) > 10 else {})


class Late(Toy):
    """One of its scores needs the last validation sample."""

    def metric(self):
        return LateScore()


class WithTestSplit(Toy):
    def read_split(self, path, split, progress):
        return Data(self.description, {split: Split(Rows(5), split)})
