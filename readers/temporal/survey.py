"""What `check` reports on a split's videos: lengths, the stride, and unmatchable segments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from readers.findings import Findings
from readers.plausibility import usual_value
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
_OTHER_RATE = 0.15
_OTHER_RATE_IN_SECONDS = 0.3  # 24 frames a second among 30 are no fault
_SLACK_ROWS = 8  # that the last clip's length may take off a video


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    return {"min": float(min(values)), "median": float(np.median(values)), "max": float(max(values))}


def _format_spread(spread: Mapping[str, float], style: str) -> str:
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


def warn_of_other_row_rates(
    videos: Sequence[Video], others: Sequence[Video], entries: Mapping[str, VideoRecord], findings: Findings
) -> None:
    """Warn of a video whose time per row differs from the usual one in `videos` and `others`."""
    timed = [video for video in (*videos, *others) if video.grid.in_seconds]
    steps = {"s": np.array([video.grid.step_s for video in timed])}
    if all(rates := [entries[video.truth.id].fps for video in timed]):
        steps = {"frames": steps["s"] * np.array(rates), **steps}
    agreed = {unit: found for unit, values in steps.items() if (found := usual_value(values, 2 * _SAME_RATE))}
    if not agreed:
        return
    unit = max(agreed, key=lambda name: agreed[name][1])
    usual = agreed[unit][0]
    tolerance = _OTHER_RATE if "frames" in steps else _OTHER_RATE_IN_SECONDS
    own = {video.truth.id for video in videos}
    for video, step in zip(timed, steps[unit].tolist(), strict=True):
        expected = video.shape[0] * step / usual
        if video.truth.id in own and abs(video.shape[0] - expected) > max(tolerance * expected, _SLACK_ROWS):
            findings.warn(
                "rows a second differ from the other videos'",
                f"{video.truth.id} ({step:.3g} {unit} a row, not {usual:.3g}, so {video.shape[0]:,} rows are spread "
                f"over the time of {expected:,.0f}; extract it again, correct its duration, "
                "or list it in data.exclude)",
            )


def survey(
    videos: Sequence[Video],
    entries: Mapping[str, VideoRecord],
    fit: AnchorFit | None,
    config: TemporalDataConfig,
    findings: Findings,
) -> dict[str, Any]:
    num_unmatchable = 0
    if fit is not None:
        num_unmatchable = sum(_warn_of_unmatchable(video, fit, config, findings) for video in videos)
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
    strides = [f"{_format_spread(details[key], '.3g')} {unit}" for key, unit in units.items() if details[key]]
    line = (
        f"In {split}: {_format_spread(details['rows'], ',.0f')} rows of width {details['feature_width']}; "
        f"implied stride {', or '.join(strides) or 'unknown'}; {details['segments']:,} segments"
    )
    if details["unmatchable_segments"] is not None:
        line += f", {details['unmatchable_segments']:,} without a matching anchor"
    return line + "."
