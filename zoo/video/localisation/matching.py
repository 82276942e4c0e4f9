"""Which of a video's detections a report judges, and the actions that they are paired with."""

import numpy as np

from readers.temporal.segments import ScoredSegments, Segments, overlap, tiou
from zoo.matching import Pairs, pair_up

RULE = "A video with N actions is judged by its N best detections, which match from a tIoU of 0.5."


def judged(found: ScoredSegments, truth: Segments) -> ScoredSegments:
    """Scores differ too much between models for any one threshold."""
    return found.where(np.arange(min(len(found), len(truth.actions))))


def pairs(found: ScoredSegments, truth: Segments, num_classes: int) -> Pairs:
    found = judged(found, truth)
    actions = truth.actions
    excused = overlap(found.spans, truth.ignored).sum(axis=1) > 0
    return pair_up(tiou(found.spans, actions.spans), actions.labels, found.labels, num_classes, excused)
