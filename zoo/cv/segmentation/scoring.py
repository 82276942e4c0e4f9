"""Scoring a folder of predicted masks, without a model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from readers.errors import some
from readers.plausibility import renumbering
from readers.reading import Reading
from readers.segmentation import IGNORED
from readers.segmentation.dataset import MaskedImages
from readers.segmentation.masks import count_values
from readers.segmentation.read import read_predicted_split
from readers.segmentation.results import Predictions, list_predictions
from zoo.cv.segmentation.config import SegmentationExperiment
from zoo.cv.segmentation.metric import IoU
from zoo.task import Scored

_NUM_COMPARED = 100  # pixels of each mask, in the search for shifted classes


def score_masks(config: SegmentationExperiment, folder: Path, path: Path, split: str) -> Scored:
    """A pixel without a prediction is missed."""
    names = list_predictions(folder)
    data = read_predicted_split(path, split, names, config.data, config.model.num_classes)
    part = data.splits[split]
    assert isinstance(part.dataset, MaskedImages)
    classes = data.description.classes
    reading = Reading(config.data)
    metric = IoU(classes)
    rng = np.random.default_rng(0)
    matches: list[tuple[int, int]] = []
    for predicted, true in Predictions(folder, names, part.dataset, part.findings, reading):
        is_void = predicted == IGNORED
        metric.miss(count_values(true[is_void & (true != IGNORED)]))
        true[is_void] = IGNORED
        metric.update([predicted.clip(0)], {"mask": true[None]})
        chosen = rng.integers(true.size, size=_NUM_COMPARED)
        pairs = zip(predicted.flat[chosen].tolist(), true.flat[chosen].tolist(), strict=True)
        matches += [pair for pair in pairs if pair[1] != IGNORED]
    for truth in part.findings.missed:
        metric.miss(truth)
    if len(meaning := renumbering(matches)) > 1:  # a single one is a model that gives the same class everywhere
        shifts = (f"{found} on {true} ({classes[true]})" for found, true in meaning.items())
        reading.warn(
            f"the classes of {folder.name} look shifted or renumbered, since they mostly cover the pixels of other "
            f"classes (predicted on true): {some(shifts, 5)}; number them as the data does."
        )
    notes = [*data.detected, *reading.notes]
    return Scored(metric, {**part.to_json(), "detected": notes}, replace(data, detected=notes).lines())
