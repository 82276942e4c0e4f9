"""Scoring a file of detections against annotations, with no model and no features."""

from collections.abc import Collection
from pathlib import Path

from readers.account import tell_fields
from readers.errors import DataError, some
from readers.findings import Findings
from readers.reading import Reading
from readers.temporal.classes import Labels
from readers.temporal.read import Source
from readers.temporal.result_checks import check_results
from readers.temporal.results import read_results
from readers.temporal.segments import ScoredSegments, Segments
from readers.temporal.timing import DECLARE_GRID
from readers.temporal.truth import VideoTruth, note_scored
from zoo.task import Scored
from zoo.video.localisation.config import LocalisationExperiment
from zoo.video.localisation.metric import MeanAP, VideoPrediction


def _truth(source: Source, split: str, labels: Labels, videos: Collection[str]) -> tuple[list[VideoTruth], Findings]:
    """Annotations without subsets are scored whole, unless the `videos` of the results keep to a run's own cut."""
    entries = source.subsets.split(split, Reading(source.config))
    names = {name for entry in entries for name in (entry.id, entry.result_id)}
    may_hold_out = entries[0].subset is not None or names.issuperset(videos)
    entries = source.subsets.split(split, source.reading, may_hold_out)
    truths, findings = source.truth(entries, labels.indices(entries))
    if not any(len(truth.segments.actions) for truth in truths):
        raise DataError(f"{source.path}: the split {split} has no segments to score; choose another with --split.")
    if untimed := [truth.id for truth in truths if not truth.in_seconds]:
        raise DataError(
            f"{source.path}: times are in rows, and the duration of {some(untimed, 3)} is unknown; "
            f"set data.video_info, or {DECLARE_GRID}."
        )
    note_scored(truths, findings)
    return truths, findings


def score_results(results: Path, path: Path, split: str, config: LocalisationExperiment) -> Scored:
    """As in the official evaluators, a detection in a video that the split lacks is a false positive."""
    source = Source(path, config.data)
    labels = source.labels()
    numbers = source.annotations.class_numbers or dict(enumerate(labels.listed, labels.first))
    found = read_results(results, labels.classes, numbers, source.reading)
    truths, findings = _truth(source, split, labels, found)
    if not any(truth.id in found or truth.result_id in found for truth in truths):
        raise DataError(
            f"{results}: has detections in {some(found, 3) or 'no video'}, but the split {split} has the videos "
            f"{some((truth.id for truth in truths), 3)}; check --split and the ids."
        )
    predictions = []
    for truth in truths:
        parts = [found.pop(key) for key in dict.fromkeys((truth.id, truth.result_id)) if key in found]
        if not parts:
            findings.warn("video without detections", truth.id)
        predictions.append(VideoPrediction(ScoredSegments.join(parts).ranked(), 0.0, truth))
    paired = [(truth, one.detections) for truth, one in zip(truths, predictions, strict=True)]
    check_results(results, paired, source.annotations.entries, labels.classes, source.reading, findings)
    tell_fields(source.reading)
    excluded = {key for video in source.excluded for key in (video, video.removeprefix("v_"))}
    for video in sorted(found.keys() - excluded):
        findings.warn("video outside the split, whose detections count as false", video)
        predictions.append(VideoPrediction(found[video].ranked(), 0.0, VideoTruth(video, video, Segments.of())))
    metric = MeanAP(labels.classes, config.metric)
    metric.update(predictions, {})
    details = {
        "samples": len(truths),
        "excluded": source.excluded,
        "detected": source.reading.notes,
        **findings.to_json(),
    }
    return Scored(metric, details, [*source.reading.notes, f"{split}: {len(truths):,} videos", *findings.lines()])
