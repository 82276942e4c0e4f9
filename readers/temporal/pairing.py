"""Each annotated video with its checked feature files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from readers.errors import DataError
from readers.findings import Findings, with_detail
from readers.reading import Reading
from readers.temporal import features
from readers.temporal.annotations import VideoRecord
from readers.temporal.arrays import BadFeatures
from readers.temporal.dataset import Video
from readers.temporal.features import FeatureStream
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.stores import FeatureStore, starred_part
from readers.temporal.timing import find_grid, implied_stride, length_mismatch
from readers.temporal.truth import SegmentChecker


@dataclass(frozen=True)
class Probed:
    entry: VideoRecord
    locations: Sequence[str]  # one for each stream
    probes: Sequence[Mapping[str, Any]]


def probe_features(
    entries: Sequence[VideoRecord],
    stores: Sequence[FeatureStore],
    reading: Reading[TemporalDataConfig],
    findings: Findings,
) -> list[Probed]:
    """The videos whose files are all there and readable."""
    for store in stores:
        store.refuse_if_mostly_missing([entry.id for entry in entries], reading.config.id_pattern)
    located = []
    for entry in entries:
        found = [store.find(starred_part(entry.id, reading.config.id_pattern)) for store in stores]
        if None in found:
            findings.skip("missing features", f"{entry.id} (in {stores[found.index(None)]})")
        else:
            located.append((entry, [str(location) for location in found]))
    items = [(location,) for _, locations in located for location in locations]
    results = reading.scan(items, features.FeatureReader.of(reading.config))
    probed = []
    for entry, locations in located:
        probes = [next(results) for _ in locations]
        if bad := next((probe for probe in probes if "skip" in probe), None):
            findings.skip(bad["skip"], with_detail(entry.id, bad["detail"]))
        else:
            probed.append(Probed(entry, locations, probes))
    return probed


def find_streams(
    probed: Sequence[Probed], stores: Sequence[FeatureStore], config: TemporalDataConfig, known: Sequence[FeatureStream]
) -> tuple[FeatureStream, ...]:
    """The width and layout of each store. `known` are those of training, or empty if this is training."""
    streams = []
    total = sum(stream.width for stream in known) or config.feature_width
    for position, store in enumerate(stores):
        shapes = [video.probes[position]["shape"] for video in probed]
        share = None if total is None else total // len(stores)
        is_shown = 2 * sum(share in shape for shape in shapes) >= len(shapes)
        width = share if share and is_shown else features.common_width(shapes, config.feature_layout)
        layout = features.common_layout(shapes, width) if config.feature_layout == "auto" else config.feature_layout
        if layout == "auto" and len(known) == len(stores):
            layout = known[position].layout
        streams.append(FeatureStream(width=width, layout=layout, folder=store.root.name, pattern=store.pattern))
    if total not in (None, sum(stream.width for stream in streams)):
        shown = " and ".join(str(probe["shape"]) for probe in probed[0].probes)
        raise DataError(
            f"{' and '.join(probed[0].locations)}: found the shape {shown}, but the model takes [rows, {total}]. "
            "Check data.features (is RGB or flow missing?); to train on these, change or remove data.feature_width."
        )
    return tuple(streams)


def _orient(
    video: Probed, streams: Sequence[FeatureStream], config: TemporalDataConfig, findings: Findings
) -> tuple[int, list[bool]]:
    """The number of rows, and for each stream whether its channels come first."""
    counts = []
    flips = []
    for location, probe, stream in zip(video.locations, video.probes, streams, strict=True):
        flip = features.is_channels_first(probe["shape"], stream.width, config.feature_layout, stream.layout, location)
        features.refuse_faults(probe, flip, location)
        counts.append(probe["shape"][flip])
        flips.append(flip)
    num_rows = features.shared_rows(counts, video.entry.id)
    if any(flips) and config.feature_layout == "auto":
        findings.repair("channels first", f"{video.entry.id} (stored as [channels, time], so it was transposed)")
    if len({probe["digest"] for probe in video.probes}) < len(video.probes):
        findings.warn("two streams are the same features; check data.features and data.file_pattern", video.entry.id)
    if max(counts) > num_rows:
        example = f"{video.entry.id} (one feature file has an extra row, which is dropped)"
        findings.repair("streams one step apart, so the tail is trimmed", example)
    return num_rows, flips


def pair(
    probed: Sequence[Probed],
    streams: Sequence[FeatureStream],
    checker: SegmentChecker,
    config: TemporalDataConfig,
    findings: Findings,
) -> list[Video]:
    videos = []
    mismatched = []
    for video in probed:
        entry = video.entry
        try:
            num_rows, flips = _orient(video, streams, config, findings)
        except BadFeatures as error:
            findings.skip(error.cause, with_detail(entry.id, error.detail))
            continue
        if mismatch := length_mismatch(entry, num_rows, config):
            findings.skip("length disagrees with the annotations", with_detail(entry.id, mismatch))
            mismatched.append((entry, num_rows))
        else:
            truth = checker.check(entry, num_rows)
            marks = tuple(probe["mark"] for probe in video.probes)
            shape = (num_rows, sum(stream.width for stream in streams))
            files = tuple(zip(video.locations, flips, strict=True))
            digest = "".join(probe["digest"] for probe in video.probes)
            videos.append(Video(truth, find_grid(entry, num_rows, config), shape, files, digest, marks))
    _refuse_one_rate(mismatched, len(probed), config)
    if 2 * len(mismatched) > len(probed):
        raise _wrong_lengths(mismatched, len(probed), config)
    return videos


def _refuse_one_rate(mismatched: Sequence[tuple[VideoRecord, int]], total: int, config: TemporalDataConfig) -> None:
    """Where data.fps alone is why good videos would be skipped, as it is for a set of mixed rates."""
    if config.fps is None or config.has_first_rules:
        return
    own_rates = config.model_copy(update={"fps": None})
    if fitting := [
        (entry, rows) for entry, rows in mismatched if entry.fps and not length_mismatch(entry, rows, own_rates)
    ]:
        entry, num_rows = fitting[0]
        raise DataError(
            f"{entry.place}: {length_mismatch(entry, num_rows, config)} at data.fps ({config.fps:g}), but the rows "
            f"fit the video's own {entry.fps:.4g} frames a second, as they do for {len(fitting):,} of {total:,} "
            "videos; set data.fps=null."
        )


def _wrong_lengths(mismatched: Sequence[tuple[VideoRecord, int]], total: int, config: TemporalDataConfig) -> DataError:
    entry, num_rows = mismatched[0]
    strides = [stride for video in mismatched if (stride := implied_stride(*video, config)) is not None]
    if strides and config.stride and (config.rescale_steps or not entry.num_rows):
        remedy = (
            f"The data implies a stride of {median(strides):.3g} frames, not {config.stride:g}; correct data.stride"
        )
        remedy += " or data.fps, or unset data.stride and data.clip_frames to spread the rows evenly"
    else:
        remedy = "If the annotations were made for other features of the same videos, set data.rescale_steps=true"
    return DataError(
        f"{entry.place}: {length_mismatch(entry, num_rows, config)}, and {len(mismatched):,} of {total:,} videos have "
        f"such a mismatch. {remedy}."
    )
