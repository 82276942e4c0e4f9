"""Checked segments in seconds: what is skipped, what is repaired, and when the unit must be wrong."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from readers.errors import DataError
from readers.findings import ALWAYS_SKIPPABLE, Findings
from readers.temporal.annotations import VideoRecord
from readers.temporal.segments import BACKGROUND, Segments
from readers.temporal.settings import TemporalDataConfig, TimeUnit
from readers.temporal.timing import find_grid, spans_in_seconds

EMPTY_OR_REVERSED = "empty or reversed segment"

_ROUNDING_S = 0.01
_FRACTION_EVIDENCE_S = 5


@dataclass(frozen=True)
class Frames:
    """The frames of a video that has a label for each. They lie evenly from `start_s` to `end_s`."""

    count: int
    start_s: float
    end_s: float

    def of(self, spans: np.ndarray) -> np.ndarray:
        """For each span in seconds, its first frame and the one after its last."""
        shares = (spans - self.start_s) / (self.end_s - self.start_s)
        return (shares * self.count).round().clip(0, self.count).astype(np.int64)


class ActionClasses(list[int]):
    """The class of each action in a video that cannot be read, and how many labelled frames it has."""

    def __init__(self, classes: Iterable[int], num_frames: int = 0) -> None:
        super().__init__(classes)
        self.num_frames = num_frames


@dataclass(frozen=True)
class VideoTruth:
    """One video's segments as annotated, so they may overrun its ends."""

    id: str
    result_id: str
    segments: Segments
    in_seconds: bool = True
    skipped: Segments = field(default_factory=Segments.of)  # actions that are repeated, empty or outside the video
    frames: Frames | None = None

    @property
    def scored(self) -> Segments:
        """The actions that a score counts. The evaluators of ActivityNet and THUMOS14 drop none."""
        parts = (self.segments.actions, self.skipped)
        return Segments(np.concatenate([p.spans for p in parts]), np.concatenate([p.labels for p in parts]))

    @property
    def is_usable(self) -> bool:
        """False if the video had actions and all of them are skipped."""
        return bool(len(self.segments.actions) or not len(self.skipped))


class SegmentChecker:
    """For one split: call `check` on each video, then `finish`."""

    def __init__(
        self, unit: TimeUnit, indices: Mapping[str | int, int], config: TemporalDataConfig, findings: Findings
    ) -> None:
        self._unit = unit if config.time_unit == "auto" else config.time_unit
        self._indices = indices
        self._config = config
        self._findings = findings
        self._num_checked = 0
        self._suspects: list[str] = []

    def check(self, entry: VideoRecord, num_rows: int | None) -> VideoTruth:
        if len(entry.marks) > self._config.max_segments:
            raise DataError(
                f"{entry.place}: has {len(entry.marks):,} segments; if that is correct, raise data.max_segments."
            )
        spans = spans_in_seconds(entry, self._unit, num_rows, self._config)
        rows = num_rows or entry.num_rows
        grid = find_grid(entry, rows, self._config) if rows else None
        duration_s = grid.duration_s if grid else entry.duration_s or math.inf
        kept: dict[tuple[float, float, int], None] = {}
        skipped: list[tuple[float, float, int]] = []
        for mark, (start, end) in zip(entry.marks, spans.tolist(), strict=True):
            example = f"{entry.id} [{mark.start:g}, {mark.end:g}]"
            key = (start, end, self._indices[mark.label])
            if key[2] == BACKGROUND:
                continue
            cause = _fault(start, end, duration_s)
            if cause or end > 2 * duration_s:
                self._suspects.append(f"{entry.place}: [{mark.start:g}, {mark.end:g}] in a video of {duration_s:g}")
            if cause or key in kept:
                skipped.append(key if math.isfinite(end - start) else (0.0, 0.0, key[2]))
            if cause:
                self._findings.skip(cause, example, sample=False)
            elif key in kept:
                self._findings.repair("duplicate segment", example)
            else:
                kept[key] = None
                if start < -_ROUNDING_S or end > duration_s + _ROUNDING_S:
                    self._findings.repair("segment overruns the video (clipped in training only)", example)
        self._num_checked += len(spans)
        segments, others = (Segments.of([k[:2] for k in keys], [k[2] for k in keys]) for keys in (kept, skipped))
        frames = Frames(entry.num_frames, spans[0, 0], spans[-1, 1]) if entry.num_frames else None
        in_seconds = grid is None or grid.in_seconds
        truth = VideoTruth(entry.id, entry.result_id or entry.id, segments, in_seconds, others.actions, frames)
        if not truth.is_usable:
            self._findings.skip("video has no usable segment", entry.id)
        return truth

    def finish(self, entries: Sequence[VideoRecord]) -> None:
        remedy = "set data.time_unit to seconds, frames, steps or fractions"
        num_bad = len(self._suspects)
        total = self._num_checked
        allowed = max(min(ALWAYS_SKIPPABLE, max(2, total / 2)), self._config.max_skipped * total)
        if num_bad > allowed or num_bad == total > 0:
            raise DataError(
                f"{num_bad:,} of {total:,} segments are empty, reversed or far too late, as in {self._suspects[0]}. "
                f"The times are probably not (start, end) in {self._unit}; {remedy}, or raise data.max_skipped."
            )
        ends = np.array([mark.end for entry in entries for mark in entry.marks])
        long = [entry for entry in entries if entry.marks and (entry.duration_s or 0) > _FRACTION_EVIDENCE_S]
        if self._config.time_unit == "auto" and len(long) > 1 and (ends <= 1).all():
            raise DataError(
                f"{long[0].place}: no segment anywhere ends after 1, though this video lasts {long[0].duration_s:g} s, "
                f"so the times look like fractions; {remedy}."
            )


def note_scored(truths: Iterable[VideoTruth], findings: Findings) -> None:
    """For a split that is evaluated."""
    for truth in truths:
        for start, end in truth.skipped.spans.tolist():
            findings.score_anyway(f"{truth.id} [{start:g}, {end:g}]")
        findings.num_scored_anyway += not truth.is_usable


def _fault(start: float, end: float, duration_s: float) -> str | None:
    if not (math.isfinite(start) and math.isfinite(end)):
        return "non-finite segment"
    if end <= start:
        return EMPTY_OR_REVERSED
    return "segment outside the video" if start >= duration_s or end <= 0 else None
