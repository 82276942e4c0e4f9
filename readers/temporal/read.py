"""From a path to checked splits."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from readers.account import leave_split, split_result, training_result
from readers.dataset import Data, Split
from readers.errors import DataError, some
from readers.findings import Findings
from readers.formats import unrecognised
from readers.overlap import Keys, KeySet, keys_of
from readers.reading import Reading
from readers.scan import Progress
from readers.splits import count_by_class
from readers.temporal.anchors import anchor_targets, best_fit
from readers.temporal.annotations import VideoRecord
from readers.temporal.classes import Labels, find_class_list, find_labels
from readers.temporal.dataset import Targets, Video, Videos
from readers.temporal.exclusions import block_lists, excluded_videos
from readers.temporal.extracted import compare_with_training, follow_records, with_timing
from readers.temporal.extraction import Extraction
from readers.temporal.features import Actions, FeatureStream
from readers.temporal.layout import EXPECTED, TemporalLayout
from readers.temporal.pairing import Probed, find_streams, pair, probe_features
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.stores import FeatureStore
from readers.temporal.subsets import Subsets, follow_split_files
from readers.temporal.survey import AnchorFit, describe, shared_grid, survey, warn_of_other_row_rates
from readers.temporal.timing import DECLARE_GRID
from readers.temporal.truth import ActionClasses, SegmentChecker, VideoTruth, note_scored
from readers.text.class_lists import ClassList


class Source:
    """A data folder with its annotations read."""

    def __init__(self, path: Path, config: TemporalDataConfig, progress: Progress | None = None) -> None:
        if not path.exists():
            raise DataError(f"{path}: does not exist; {EXPECTED}.")
        self.path = path
        self.config = config
        self.reading = Reading(config, progress, path=path)
        self.layout = TemporalLayout(path.absolute(), config)
        self.annotations = self.layout.annotations(self.reading)
        entries = self.annotations.entries
        self.excluded = excluded_videos(entries, self.reading)
        follow_split_files(list(entries.values()), self.reading)
        left_out = set(self.excluded)
        self._kept = [entry for entry in entries.values() if entry.id not in left_out]
        self.subsets = Subsets(self._kept, path, config)
        self._surveyed: list[Video] = []

    @cached_property
    def _stores(self) -> list[FeatureStore]:
        return self.layout.stores()

    def follow_extraction(self) -> Extraction | None:
        """If `extract` made the features, its record times them from here on."""
        extraction = follow_records(self._stores, self.annotations.entries, self.reading)
        if extraction is not None:
            self.config = with_timing(self.config, extraction.timing)
        return extraction

    @cached_property
    def class_list(self) -> ClassList | None:
        return find_class_list(self.layout.root, self.annotations, self.reading)

    @cached_property
    def block_lists(self) -> list[str]:
        return block_lists([entry.id for entry in self._kept], self.reading)

    def labels(self, training: Sequence[VideoRecord] | None = None, known: Sequence[str] = ()) -> Labels:
        """Unless the data lists its classes, they are the `known` ones, or the labels of `training`, or all labels."""
        annotations = replace(self.annotations, classes=self.annotations.classes or known)
        entries = annotations.entries.values() if training is None else training
        return find_labels(annotations, self.class_list, self.reading, entries)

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
        if not (stores := self._stores):
            truths, findings = self.truth(entries, indices)
            truths = [truth for truth in truths if truth.is_usable]
            raise unrecognised(
                self.layout.root,
                "\n  ".join([f"{where}: the annotations give {len(truths):,} usable videos.", *findings.lines()])
                + f"\nBut no features were found; {EXPECTED}, or set data.features.",
            )
        self.reading.note(f"Features: {' joined with '.join(map(str, stores))} (data.features).")
        probed = self._probe(entries, findings)
        if not probed:
            findings.enforce(where, 0, config)
        streams = find_streams(probed, stores, config, known)
        checker = SegmentChecker(self.annotations.unit, indices, config, findings)
        videos = pair(probed, streams, checker, config, findings)
        checker.finish(entries)
        findings.enforce(where, sum(video.truth.is_usable for video in videos), config)
        paired = {video.truth.id for video in videos}
        findings.missed = [_action_classes(entry, indices) for entry in entries if entry.id not in paired]
        kept = {label for video in videos for label in video.truth.segments.labels.tolist()}
        written = {mark.label for entry in entries for mark in entry.marks}
        if lost := sorted(str(label) for label in written if indices[label] >= 0 and indices[label] not in kept):
            raise DataError(
                f"{where}: no usable segment is left of class {some(lost)} ({'; '.join(findings.lines())}); "
                "repair these videos, or list them in data.exclude."
            )
        return videos, streams, findings

    def _probe(self, entries: Sequence[VideoRecord], findings: Findings) -> list[Probed]:
        try:
            return probe_features(entries, self._stores, self.reading, findings)
        except DataError as error:
            if not self.block_lists:
                raise
            raise DataError("\n".join([str(error), *self.block_lists])) from error

    def keys(self, entries: Sequence[VideoRecord], reading: Reading[TemporalDataConfig]) -> Keys:
        """Of a subset that is only compared with training."""
        probed = probe_features(entries, self._stores, reading, Findings())
        return _keys(
            [video.entry.id for video in probed], ["".join(p["digest"] for p in video.probes) for video in probed]
        )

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
            if not training and not video.grid.in_seconds and not video.truth.frames:
                findings.warn(
                    f"no duration, so no results in seconds (set data.video_info, or {DECLARE_GRID})", video.truth.id
                )
        details: dict[str, Any] = survey(usable, self.annotations.entries, fit, self.config, findings)
        if self.config.stride is None:
            warn_of_other_row_rates(usable, self._surveyed, self.annotations.entries, findings)
        self._surveyed += usable
        self.reading.note(describe(name, details))
        details["class_counts"] = class_counts
        details["excluded"] = self.excluded
        keys = _keys([video.truth.id for video in videos], [video.digest for video in videos])
        dataset = Videos(videos, self.config, targets, len(classes))
        if training and dataset.num_in_epoch > len(dataset):
            details["windows"] = dataset.num_in_epoch
            self.reading.note(f"An epoch is {dataset.num_in_epoch:,} windows, which cover the videos (data.window).")
        return Split(dataset, _fingerprint(usable), findings, details, keys)

    def describe_timing(self) -> str:
        config = self.config
        if config.stride is not None:
            rate = "each video's own rate" if config.fps is None else f"{config.fps:g} frames a second"
            return f"Time: a row every {config.stride:g} frames, from {config.clip_frames:g}-frame clips, at {rate}."
        if self.annotations.labels_frames:
            is_timed = all(entry.duration_s for entry in self._kept)
            return "Time: a row for each labelled frame" + (
                "." if is_timed else "; set data.fps to get times in seconds."
            )
        if config.use_feature_frame and any(entry.covered_share for entry in self.annotations.entries.values()):
            return "Time: rows spread evenly over each video's feature_frame frames (data.use_feature_frame)."
        return "Time: rows spread evenly over each video (set data.stride and data.clip_frames for exact times)."


def _action_classes(entry: VideoRecord, indices: Mapping[str | int, int]) -> ActionClasses:
    labels = (indices[mark.label] for mark in entry.marks)
    return ActionClasses((label for label in labels if label >= 0), entry.num_frames or 0)


def _keys(ids: Sequence[str], digests: Sequence[str]) -> Keys:
    return [KeySet("same features as a training video, so the score is inflated", keys_of(digests), ids.__getitem__)]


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

    The defaults are C-TCN's. For a model without anchors, `anchor_fit=None` turns off the check of anchor coverage.
    """
    source = Source(path, config, progress)
    extraction = source.follow_extraction()
    entries = source.subsets.for_training(source.reading)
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
        splits["val"] = source.split("val", val, labels.classes, val_findings, anchor_fit)
    held_out_from = source.subsets.fingerprint() if source.subsets.holds_out else None
    actions = Actions(
        classes=tuple(labels.classes),
        streams=streams,
        grid_s=shared_grid(train),
        held_out_from=held_out_from,
        extraction=extraction,
    )
    _note_unused(source, splits["train"])
    remedy = "give --data its folder, or list it in data.annotations" if held_out_from else None
    return training_result(actions, splits, source.reading, remedy)


def _note_unused(source: Source, train: Split) -> None:
    reading = source.reading
    if unused := source.subsets.unused():
        sizes = (f"{group[0].subset} ({len(group):,})" for group in unused.values())
        reading.note(f"Subsets that training does not use: {some(sizes)}.")
    for name, group in unused.items():
        reading.unused_splits[name] = {"samples": len(group)}
        if any(entry.marks for entry in group):
            leave_split(name, partial(source.keys, group), train.keys, reading)
    for sentence in source.block_lists:
        reading.note(sentence)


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
    compare_with_training(source.follow_extraction(), known.extraction, source.reading)
    is_own_split = source.subsets.holds_out and source.subsets.fingerprint() == known.held_out_from
    entries = source.subsets.split(split, source.reading, may_hold_out=is_own_split)
    indices = source.labels(known=known.classes).indices(entries, known.classes)
    source.reading.note(source.describe_timing())
    videos, _, findings = source.videos(split, entries, indices, known.streams)
    return split_result(
        known, {split: source.split(split, videos, known.classes, findings, anchor_fit)}, source.reading
    )
