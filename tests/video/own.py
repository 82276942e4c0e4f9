"""A user's localisers."""

from dataclasses import replace

import numpy as np
from paddle import nn
from paddle.nn import functional as F

from zoo.architecture import Architecture
from zoo.video.localisation.architecture import LocalisationArchitecture
from zoo.video.localisation.task import Localisation


def label_each_step(segments, length):
    labels = np.zeros(length, np.int64)
    for (start, end), label in zip(segments.actions.spans, segments.actions.labels, strict=True):
        labels[round(start) : round(end)] = label + 1
    return {"step_labels": labels}


class Stepwise(LocalisationArchitecture):
    """Classifies each step by itself. A run of steps with one class is a candidate."""

    @classmethod
    def targets(cls, config):
        return label_each_step

    def build_model(self):
        return nn.Linear(self.description.feature_width, 1 + len(self.description.classes))

    def loss_weights(self, batch):
        return {"steps": batch["step_labels"].size}

    def loss(self, model, inputs):
        return {"steps": F.cross_entropy(model(inputs["features"]), inputs["step_labels"], reduction="sum")}

    def infer(self, model, inputs):
        return {"probabilities": F.softmax(model(inputs["features"]))}

    def decode(self, outputs):
        probabilities = outputs["probabilities"]
        starts = np.flatnonzero(np.diff(probabilities.argmax(axis=1), prepend=-1))
        spans = np.column_stack([starts, [*starts[1:], len(probabilities)]])
        return spans / len(probabilities), np.stack([probabilities[start:end, 1:].mean(axis=0) for start, end in spans])


class Classless(Stepwise):
    def decode(self, outputs):
        spans, scores = super().decode(outputs)
        return spans, scores.max(axis=1)


class Unrelated(Architecture):
    pass


class FirstOnly(Localisation):
    def predict(self, model, inputs):
        return [replace(one, detections=one.detections.where([0])) for one in super().predict(model, inputs)]
