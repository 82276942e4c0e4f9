"""What `check` tells of a split: lengths, the implied stride, and segments that no anchor can match."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from readers.findings import Findings
from readers.temporal.anchors import MATCH_TIOU
from readers.temporal.annotations import VideoRecord
from readers.temporal.dataset import Video
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.timing import implied_stride
from readers.temporal.transforms import sliding_windows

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
