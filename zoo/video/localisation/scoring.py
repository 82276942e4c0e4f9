"""Scoring a file of detections against annotations, with no model and no features."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from readers.account import tell_fields
from readers.errors import DataError, some
from readers.files import find_declared, list_folder
from readers.findings import Findings
from readers.reading import Reading
from readers.temporal.annotations import VideoRecord
from readers.temporal.class_scores import ClassScores, read_class_scores
from readers.temporal.classes import Labels
from readers.temporal.frame_labels import read_runs
from readers.temporal.read import Source
from readers.temporal.result_checks import check_results
from readers.temporal.results import is_pickle, read_results
from readers.temporal.segments import ScoredSegments, Segments
from readers.temporal.timing import DECLARE_GRID
from readers.temporal.truth import VideoTruth, note_scored
from zoo.task import Metric, Scored
from zoo.video.localisation.config import LocalisationExperiment
from zoo.video.localisation.frames import FrameScores, true_labels
from zoo.video.localisation.metric import LocalisationMetric, VideoPrediction

_MAX_EXTRA_FRAMES = 8  # a model that saw every n-th frame repeats its labels, and may so overrun the end


def _truth(source: Source, split: str, labels: Labels, videos: Collection[str]) -> tuple[list[VideoTruth], Findings]:
    """Annotations without subsets are scored whole, unless all `videos` are in a run's own validation split."""
    entries = source.subsets.split(split, Reading(source.config))
    names = {name for entry in entries for name in (entry.id, entry.result_id)}
    may_hold_out = entries[0].subset is not None or names.issuperset(videos)
    entries = source.subsets.split(split, source.reading, may_hold_out)
    truths, findings = source.truth(entries, labels.indices(entries))
    if not any(len(truth.segments.actions) for truth in truths):
        raise DataError(f"{source.path}: the split {split} has no segments to score; choose another with --split.")
    note_scored(truths, findings)
    return truths, findings


def load_class_scores(config: LocalisationExperiment, path: Path, classes: Sequence[str]) -> ClassScores | None:
    """Those of metric.class_scores, which may lie beside the data at `path`."""
    if (name := config.metric.class_scores) is None:
        return None
    reading = Reading(config.data, path=path)
    if (file := find_declared(reading.folder, name)) is None:
        raise DataError(f"{reading.folder / name}: does not exist; correct metric.class_scores.")
    return read_class_scores(file, classes, config.metric.top_classes, reading)


def _class_numbers(results: Path, source: Source, labels: Labels) -> Mapping[int, str]:
    """ActionFormer numbers the classes by their label_id, and so not as THUMOS14's text files do."""
    if is_pickle(results) and not source.annotations.has_label_ids:
        return dict(enumerate(labels.classes))
    return source.annotations.class_numbers or dict(enumerate(labels.listed, labels.first))


def _score_frames(results: Path, source: Source, split: str, config: LocalisationExperiment) -> Scored:
    """Of a folder with the predicted labels of each video's frames."""
    if not source.annotations.labels_frames:
        raise DataError(
            f"{results}: is a folder, which can only be scored against frame-level labels; give a file of detections."
        )
    labels = source.labels()
    files = {key: results / name for name in list_folder(results)[1] for key in (name, name.removesuffix(".txt"))}
    truths, findings = _truth(source, split, labels, [name.removesuffix(".txt") for name in files])
    metric = FrameScores()
    for truth in truths:
        assert truth.frames is not None
        if (file := files.get(truth.id) or files.get(truth.id.split(".")[0])) is None:
            raise DataError(f"{results}: has no file for {truth.id}; check --split and data.fold.")
        marks = read_runs(file, source.reading)
        indices = labels.indices([VideoRecord(truth.id, str(file), marks=marks)])
        predicted = np.repeat([indices[mark.label] for mark in marks], [int(mark.end - mark.start) for mark in marks])
        if not 0 <= len(predicted) - truth.frames.count <= _MAX_EXTRA_FRAMES:
            raise DataError(
                f"{file}: has {len(predicted):,} labels, but the video has {truth.frames.count:,} frames; repeat each "
                "label for the frames that it stands for."
            )
        metric.update([(predicted[: truth.frames.count], true_labels(truth.segments, truth.frames))], {})
    return _scored(metric, source, split, len(truths), findings)


def _scored(metric: Metric, source: Source, split: str, count: int, findings: Findings) -> Scored:
    details = {"samples": count, "excluded": source.excluded, "detected": source.reading.notes, **findings.to_json()}
    return Scored(metric, details, [*source.reading.notes, f"{split}: {count:,} videos", *findings.lines()])


def score_results(results: Path, path: Path, split: str, config: LocalisationExperiment) -> Scored:
    """As in the official evaluators, a detection in a video that the split lacks is a false positive."""
    source = Source(path, config.data)
    if results.is_dir():
        return _score_frames(results, source, split, config)
    labels = source.labels()
    class_scores = load_class_scores(config, path, labels.classes)
    classes = labels.classes if class_scores is None else None
    found, has_classes = read_results(results, classes, _class_numbers(results, source, labels), source.reading)
    truths, findings = _truth(source, split, labels, found)
    if untimed := [truth.id for truth in truths if not truth.in_seconds]:
        raise DataError(
            f"{source.path}: times are in rows, and the duration of {some(untimed, 3)} is unknown; "
            f"set data.video_info, or {DECLARE_GRID}."
        )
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
        predictions.append(VideoPrediction(ScoredSegments.join(parts).ranked(), 0.0, truth, has_classes))
    paired = [(truth, one.detections) for truth, one in zip(truths, predictions, strict=True)]
    check_results(
        results, paired, source.annotations.entries, classes if has_classes else None, source.reading, findings
    )
    tell_fields(source.reading)
    excluded = {key for video in source.excluded for key in (video, video.removeprefix("v_"))}
    for video in sorted(found.keys() - excluded):
        findings.warn("video outside the split, whose detections count as false", video)
        truth = VideoTruth(video, video, Segments.of())
        predictions.append(VideoPrediction(found[video].ranked(), 0.0, truth, has_classes))
    if not has_classes and class_scores is None:
        source.reading.note("These are proposals without classes; to compute mAP, set metric.class_scores.")
    metric = LocalisationMetric(labels.classes, config.metric, has_classes, class_scores)
    metric.update(predictions, {})
    return _scored(metric, source, split, len(truths), findings)
