"""Tiny detectors, and batches of objects that a test places."""

import numpy as np

from readers.detection import masks
from readers.detection.dataset import collate, training_sample
from readers.detection.truth import Truth
from tests.support import make_task

ORDINARY = [((5, 5, 40, 30), False), ((50, 20, 90, 60), False)]
AWKWARD = [((0, 0, 96, 1), False), ((95, 63, 120, 90), False), ((9, 9, 9.4, 9.4), False), ((3, 3, 3.01, 50), False)]
ALL_CROWD = [((0, 0, 96, 64), True)]


def tiny_task(*overrides, config="mask_rcnn"):
    return make_task(config, "model.num_classes=3", "optimizer.name=sgd", *overrides, demo=True)


def batch_of(task, *images):
    """Each image is a list of (box, is_crowd)."""
    samples, rng = [], np.random.default_rng(0)
    for objects in images:
        boxes = np.array([box for box, _ in objects], float).reshape(-1, 4)
        crowds, labels = np.array([crowd for _, crowd in objects], bool), np.arange(len(boxes)) % 3
        truth = Truth(0, (64, 96), boxes, labels, crowds, np.ones(len(boxes)), tuple(map(masks.outline, boxes)))
        pixels = rng.integers(256, size=(64, 96, 3), dtype=np.uint8)
        samples.append(training_sample(pixels, truth, task.architecture.targets(task.config), task.config.data, rng))
    return collate(samples, task.config.data)
