"""From a path to checked splits, and what `check` tells of each: lengths, the stride, and unmatchable segments."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Data, Split
from readers.errors import DataError, some
from readers.findings import Findings
from readers.reading import Reading
from readers.scan import Progress
from readers.splits import count_by_class
from readers.temporal.anchors import MATCH_TIOU, anchor_targets, best_fit
from readers.temporal.annotations import VideoRecord
from readers.temporal.classes import Labels, find_labels
from readers.temporal.dataset import Targets, Video, Videos
from readers.temporal.features import Actions, FeatureStream
from readers.temporal.layout import EXPECTED, TemporalLayout
from readers.temporal.pairing import find_streams, pair, probe_features
from readers.temporal.segments import IGNORED
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.subsets import Subsets
from readers.temporal.timing import DECLARE_GRID, implied_stride
from readers.temporal.transforms import sliding_windows
from readers.temporal.truth import SegmentChecker, VideoTruth, note_scored

UNMATCHABLE = f"segment that no anchor matches at tIoU {MATCH_TIOU} (see data.length and data.window)"

# (spans, windows, length) -> each span's highest tIoU with one of the model's anchors, as `anchors.best_fit`.
AnchorFit = Callable[[np.ndarray, np.ndarray, int], np.ndarray]

_SAME_RATE = 0.05


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    return {"min": float(min(values)), "median": float(np.median(values)), "max": float(max(values))}


def _said(spread: Mapping[str, float], style: str) -> str:
    low, middle, high = (format(value, style) for value in spread.values())
    return low if low == high else f"{low} to {high} (median {middle})"


def shared_grid(videos: Sequence[Video]) -> tuple[float, float] | None:
    """The origin and step in seconds that nine videos in ten have, if there is such a pair."""
    grids = np.array([(video.grid.origin_s, video.grid.step_s) for video in videos if video.grid.in_seconds])
    if len(grids) < 2:
        return None
    origin_s, step_s = np.median(grids, axis=0).tolist()
    return (origin_s, step_s) if np.mean(abs(grids[:, 1] / step_s - 1) <= _SAME_RATE) >= 0.9 else None


def _warn_of_unmatchable(video: Video, fit: AnchorFit, config: TemporalDataConfig, findings: Findings) -> int:
    spans = video.segments_on_rows().actions.spans
    windows = sliding_windows(video.shape[0], config.window, config.window_overlap)
    unmatchable = spans[fit(spans, windows, config.length) < MATCH_TIOU]
    for start, end in video.grid.seconds(unmatchable):
        findings.warn(UNMATCHABLE, f"{video.truth.id} [{start:.5g}, {end:.5g}]")
    return len(unmatchable)


def survey(
    videos: Sequence[Video],
    entries: Mapping[str, VideoRecord],
    fit: AnchorFit | None,
    config: TemporalDataConfig,
    findings: Findings,
) -> dict[str, Any]:
    num_unmatchable = 0
    usual = shared_grid(videos)
    for video in videos:
        if fit is not None:
            num_unmatchable += _warn_of_unmatchable(video, fit, config, findings)
        if usual and video.grid.in_seconds and not 2 / 3 < video.grid.step_s / usual[1] < 3 / 2:
            findings.warn("rows a second differ from the other videos'", video.truth.id)
    strides = [implied_stride(entries[video.truth.id], video.shape[0], config) for video in videos]
    timed = [(video, duration_s) for video in videos if (duration_s := entries[video.truth.id].duration_s)]
    return {
        "feature_width": videos[0].shape[1],
        "rows": _spread([video.shape[0] for video in videos]),
        "implied_stride_s": _spread([duration_s / video.shape[0] for video, duration_s in timed]),
        "implied_stride_frames": _spread([stride for stride in strides if stride is not None]),
        "segments": sum(len(video.truth.segments.actions) for video in videos),
        "unmatchable_segments": None if fit is None else num_unmatchable,
        "videos_without_segments": sum(not len(video.truth.segments.actions) for video in videos),
    }


def describe(split: str, details: Mapping[str, Any]) -> str:
    units = {"implied_stride_s": "s", "implied_stride_frames": "frames"}
    strides = [f"{_said(details[key], '.3g')} {unit}" for key, unit in units.items() if details[key]]
    line = (
        f"In {split}: {_said(details['rows'], ',.0f')} rows of width {details['feature_width']}; "
        f"implied stride {', or '.join(strides) or 'unknown'}; {details['segments']:,} segments"
    )
    if details["unmatchable_segments"] is not None:
        line += f", of which no anchor matches {details['unmatchable_segments']:,}"
    return line + "."


class Source:
    """A data folder with its annotations read."""

    def __init__(self, path: Path, config: TemporalDataConfig, progress: Progress | None = None) -> None:
        if not path.exists():
            raise DataError(f"{path}: does not exist; {EXPECTED}.")
        self.path = path
        self.config = config
        self.reading = Reading(config, progress)
        self.layout = TemporalLayout(path.absolute(), config)
        self.annotations = self.layout.annotations(self.reading)
        entries = self.annotations.entries
        excluded = set(config.exclude)
        if excluded:
            named = (video if video in entries else f"{video} (not in the data)" for video in config.exclude)
            self.reading.note(f"Left out by data.exclude: {', '.join(named)}.")
        self.subsets = Subsets([entry for entry in entries.values() if entry.id not in excluded], path, config)

    def labels(self, training: Sequence[VideoRecord] | None = None, known: Sequence[str] = ()) -> Labels:
        """Unless the data lists its classes, they are the `known` ones, or the labels of `training`, or all labels."""
        annotations = replace(self.annotations, classes=self.annotations.classes or known)
        entries = annotations.entries.values() if training is None else training
        return find_labels(annotations, self.layout.class_list(), self.reading, entries)

    def truth(
        self, entries: Sequence[VideoRecord], indices: Mapping[str | int, int]
    ) -> tuple[list[VideoTruth], Findings]:
        """The annotations alone, checked without features."""
        findings = Findings()
        checker = SegmentChecker(self.annotations.unit, indices, self.config, findings)
        truths = [checker.check(entry, None) for entry in entries]
        checker.finish(entries)
        findings.enforce(str(self.path), sum(truth.is_usable for truth in truths), self.config)
        return truths, findings

    def videos(
        self,
        name: str,
        entries: Sequence[VideoRecord],
        indices: Mapping[str | int, int],
        known: Sequence[FeatureStream],
    ) -> tuple[list[Video], tuple[FeatureStream, ...], Findings]:
        config = self.config
        findings = Findings()
        where = f"{self.path}, split {name}"
        if not (stores := self.layout.stores()):
            truths, findings = self.truth(entries, indices)
            truths = [truth for truth in truths if truth.is_usable]
            raise DataError(
                "\n  ".join([f"{where}: the annotations give {len(truths):,} usable videos.", *findings.lines()])
                + f"\nBut no features were found; {EXPECTED}, or set data.features."
            )
        self.reading.note(f"Features: {' joined with '.join(map(str, stores))} (data.features).")
        probed = probe_features(entries, stores, self.reading, findings)
        if not probed:
            findings.enforce(where, 0, config)
        streams = find_streams(probed, stores, config, known)
        checker = SegmentChecker(self.annotations.unit, indices, config, findings)
        videos = pair(probed, streams, checker, config, findings)
        checker.finish(entries)
        findings.enforce(where, sum(video.truth.is_usable for video in videos), config)
        paired = {video.truth.id for video in videos}
        missed = ([indices[mark.label] for mark in entry.marks] for entry in entries if entry.id not in paired)
        findings.missed = [[label for label in labels if label != IGNORED] for labels in missed]
        kept = {label for video in videos for label in video.truth.segments.labels.tolist()}
        written = {mark.label for entry in entries for mark in entry.marks}
        if lost := sorted(str(label) for label in written if indices[label] >= 0 and indices[label] not in kept):
            raise DataError(
                f"{where}: no usable segment is left of class {some(lost)} ({'; '.join(findings.lines())}); "
                "repair these videos, or list them in data.exclude."
            )
        return videos, streams, findings

    def split(
        self,
        name: str,
        videos: Sequence[Video],
        classes: Sequence[str],
        findings: Findings,
        fit: AnchorFit | None,
        targets: Targets | None = None,
    ) -> Split:
        """For training if there are `targets`."""
        training = targets is not None
        usable = [video for video in videos if video.truth.is_usable]
        if not training:
            note_scored((video.truth for video in videos), findings)
        counts = Counter(label for video in videos for label in video.truth.segments.labels.tolist())
        class_counts = count_by_class(classes, counts, "segments", training, findings)
        for video in videos:
            if not training and not video.grid.in_seconds:
                findings.warn(
                    f"no duration, so no results in seconds (set data.video_info, or {DECLARE_GRID})", video.truth.id
                )
        details: dict[str, Any] = survey(usable, self.annotations.entries, fit, self.config, findings)
        self.reading.note(describe(name, details))
        details["class_counts"] = class_counts
        details["excluded"] = list(self.config.exclude)
        return Split(Videos(videos, self.config, targets, len(classes)), _fingerprint(usable), findings, details)

    def describe_timing(self) -> str:
        config = self.config
        if config.stride is not None:
            rate = "each video's own rate" if config.fps is None else f"{config.fps:g} frames a second"
            return f"Time: a row every {config.stride:g} frames, each from {config.clip_frames:g}, at {rate}."
        if config.use_feature_frame and any(entry.covered_share for entry in self.annotations.entries.values()):
            return "Time: rows spread evenly over each video's feature_frame frames (data.use_feature_frame)."
        return "Time: rows spread evenly over each video (data.stride and data.clip_frames give an exact grid)."


def _fingerprint(videos: Sequence[Video]) -> str:
    digest = hashlib.sha256()
    for video in videos:
        segments = video.segments_on_rows()
        digest.update(video.digest.encode() + segments.spans.round(6).tobytes() + segments.labels.tobytes())
    return digest.hexdigest()


def _require_segments(path: Path, split: str, videos: Sequence[Video]) -> None:
    if not any(len(video.truth.segments.actions) for video in videos):
        raise DataError(f"{path}: no video of the split {split} has a segment; check data.{split}_subset.")


def read_training_data(
    path: Path,
    config: TemporalDataConfig,
    progress: Progress | None = None,
    *,
    targets: Targets = anchor_targets,
    anchor_fit: AnchorFit | None = best_fit,
) -> Data[Actions]:
    """The splits `train` (augmented, with `targets`) and `val`.

    The defaults are C-TCN's. A model without anchors gives `anchor_fit=None`, and is told of no unmatchable segments.
    """
    source = Source(path, config, progress)
    entries = source.subsets.for_training(source.reading)
    if unused := source.subsets.unused():
        source.reading.note(f"Subsets that training does not use: {some(unused)}.")
    labels = source.labels(source.subsets.training())
    indices = labels.indices([*entries["train"], *entries.get("val", ())])
    source.reading.note(source.describe_timing())
    train, streams, train_findings = source.videos("train", entries["train"], indices, ())
    train = [video for video in train if video.truth.is_usable]
    _require_segments(path, "train", train)
    splits = {"train": source.split("train", train, labels.classes, train_findings, anchor_fit, targets)}
    if "val" in entries:
        val, _, val_findings = source.videos("val", entries["val"], indices, streams)
        _require_segments(path, "val", val)
        in_training = {video.digest for video in train}
        for video in val:
            if video.digest in in_training:
                val_findings.warn("same features as a training video, so the score is inflated", video.truth.id)
        splits["val"] = source.split("val", val, labels.classes, val_findings, anchor_fit)
    held_out_from = source.subsets.fingerprint() if source.subsets.holds_out else None
    actions = Actions(
        classes=tuple(labels.classes), streams=streams, grid_s=shared_grid(train), held_out_from=held_out_from
    )
    return Data(actions, splits, source.reading.notes)


def read_split(
    path: Path,
    split: str,
    known: Actions,
    config: TemporalDataConfig,
    progress: Progress | None = None,
    *,
    anchor_fit: AnchorFit | None = best_fit,
) -> Data[Actions]:
    """One split, unaugmented and labelled with a trained model's classes."""
    source = Source(path, config, progress)
    is_own_cut = source.subsets.holds_out and source.subsets.fingerprint() == known.held_out_from
    entries = source.subsets.split(split, source.reading, may_hold_out=is_own_cut)
    indices = source.labels(known=known.classes).indices(entries, known.classes)
    source.reading.note(source.describe_timing())
    videos, _, findings = source.videos(split, entries, indices, known.streams)
    return Data(known, {split: source.split(split, videos, known.classes, findings, anchor_fit)}, source.reading.notes)
