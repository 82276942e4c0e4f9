"""Which of a video's detections a report judges, and the actions that they are paired with."""

from readers.temporal.segments import ScoredSegments, Segments, overlap, tiou
from zoo.matching import Pairs, pair_up

RULE = "For a video with N actions, its N best detections are counted. A match needs a tIoU of at least 0.5."


def judged(found: ScoredSegments, truth: Segments) -> ScoredSegments:
    """The N best for N actions, because scores differ too much between models for a fixed threshold."""
    return found.first(len(truth.actions))


def pairs(found: ScoredSegments, truth: Segments, num_classes: int) -> Pairs:
    found = judged(found, truth)
    actions = truth.actions
    excused = overlap(found.spans, truth.ignored).sum(axis=1) > 0
    return pair_up(tiou(found.spans, actions.spans), actions.labels, found.labels, num_classes, excused)
