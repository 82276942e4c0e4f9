"""Deliberate mistakes, which `make lint` has mypy check. This file is never run.

Each is marked to be ignored, and `warn_unused_ignores` makes it an error if mypy no longer finds it.
"""

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from zoo.cv.classification.task import Classification
from zoo.module import Module
from zoo.nlp.language.lstm import LSTMLanguageExperiment
from zoo.task import AnyTask


def config_keys(task: AnyTask, classification: Classification, config: LSTMLanguageExperiment) -> None:
    print(task.config.trian)  # type: ignore[attr-defined]
    print(task.config.train.bach_size)  # type: ignore[attr-defined]
    print(classification.config.data.imag_size)  # type: ignore[attr-defined]
    print(config.model.hiden)  # type: ignore[attr-defined]


class Network(Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Linear(2, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.haed(x)  # type: ignore[attr-defined]


def paddle_functions(x: Tensor) -> None:
    paddle.concta([x, x])  # type: ignore[attr-defined]
    F.sofmax(x)  # type: ignore[attr-defined]


def tensor_methods(x: Tensor) -> None:
    x.reshap([1])  # type: ignore[attr-defined]
    F.relu(x + 1).flaten()  # type: ignore[attr-defined]
