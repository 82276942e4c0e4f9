"""Scoring a file of COCO results against annotations, with no model."""

import itertools
from dataclasses import replace
from pathlib import Path

from readers.detection import read_split
from readers.detection.dataset import AnnotatedImages
from readers.detection.results import load_results, to_detections
from readers.detection.truth import UNKNOWN_SIZE
from readers.errors import DataError, some
from readers.reading import Reading
from zoo.cv.detection.config import DetectionExperiment
from zoo.cv.detection.metric import CocoAP
from zoo.task import Scored


def score_results(results: Path, path: Path, split: str, config: DetectionExperiment) -> Scored:
    """Masks are scored if the config and the results both have them."""
    reading = Reading(config.data)
    found = load_results(results, reading)
    has_masks = any(record.get("segmentation") for records in found.values() for record in records)
    needs = replace(config.needs, masks=config.model.masks and (has_masks or not found))
    data = read_split(path, split, None, config.data, needs, scored_ids=found.keys())
    part = data.splits[split]
    dataset = part.dataset
    assert isinstance(dataset, AnnotatedImages)
    labels = {str(own): label for label, own in enumerate(dataset.category_ids)}
    metric = CocoAP(data.description.classes, needs.masks, needs.max_detections)
    for truth in itertools.chain(map(dataset.truth, range(len(dataset))), part.findings.missed):
        if truth.size == UNKNOWN_SIZE:  # its results cannot be read without it
            metric.miss(truth)
            continue
        detections = to_detections(found.pop(str(truth.image_id), []), truth.size, labels, needs.masks, results)
        metric.add([(truth, detections)], dataset.category_ids)
    if len(found) > part.findings.num_lost:
        raise DataError(
            f"{results}: has results for the image ids {some(found, 3)}, which the split {split} lacks; "
            "check --split and the ids."
        )
    for image in found:
        part.findings.warn("results for an image that is skipped or unknown", image)
    return Scored(metric, part.to_json(), [*reading.notes, *data.lines()])
