"""Where in time each feature row lies, and annotated times in seconds."""

from dataclasses import dataclass

import numpy as np

from readers.errors import DataError
from readers.temporal.annotations import VideoRecord
from readers.temporal.settings import TemporalDataConfig, TimeUnit

DECLARE_GRID = "set data.fps, data.stride and data.clip_frames"
_LIST_SLACK_ROWS = 2


@dataclass(frozen=True)
class Grid:
    """Row i spans the positions i..i+1, and position p is at `origin_s + p * step_s`.

    If nothing tells how long a row is, `in_seconds` is false, and every time in "seconds" counts rows.
    """

    origin_s: float
    step_s: float
    duration_s: float
    in_seconds: bool = True

    def seconds(self, positions: np.ndarray) -> np.ndarray:
        return self.origin_s + positions * self.step_s

    def positions(self, seconds: np.ndarray) -> np.ndarray:
        return (seconds - self.origin_s) / self.step_s


def find_grid(entry: VideoRecord, num_rows: int, config: TemporalDataConfig) -> Grid:
    if config.stride is not None and config.clip_frames is not None:
        if (fps := config.fps or entry.fps) is None:
            raise DataError(
                f"{entry.place}: data.stride counts frames, but this video's frame rate is unknown; set data.fps if "
                "all features were extracted at one rate, or else give each video's rate in data.video_info."
            )
        # Row i is centred on frame i * stride + clip_frames / 2.
        duration_s = entry.duration_s or ((num_rows - 1) * config.stride + config.clip_frames) / fps
        return Grid((config.clip_frames - config.stride) / 2 / fps, config.stride / fps, duration_s)
    if entry.duration_s is None:
        return Grid(0.0, 1.0, num_rows, in_seconds=False)
    share = (config.use_feature_frame and entry.covered_share) or 1.0
    return Grid(0.0, entry.duration_s * share / num_rows, entry.duration_s)


def length_mismatch(entry: VideoRecord, num_rows: int, config: TemporalDataConfig) -> str | None:
    """How the number of rows contradicts the annotations, if it does."""
    if entry.num_rows and abs(entry.num_rows - num_rows) > _LIST_SLACK_ROWS and not config.rescale_steps:
        return f"{num_rows} rows, but {entry.num_rows} in the annotations"
    if config.stride and config.clip_frames and entry.duration_s and (fps := config.fps or entry.fps):
        covered = (num_rows - 1) * config.stride + config.clip_frames
        frames = entry.duration_s * fps
        if abs(covered - frames) > max(config.clip_frames, config.stride) + 1:
            return f"{num_rows} rows cover {covered / fps:.1f} s of {entry.duration_s:.1f} s"
    return None


def implied_stride(entry: VideoRecord, num_rows: int, config: TemporalDataConfig) -> float | None:
    """In frames."""
    if entry.duration_s is None or (fps := config.fps or entry.fps) is None:
        return None
    if config.clip_frames is not None and num_rows > 1:
        return (entry.duration_s * fps - config.clip_frames) / (num_rows - 1)
    return entry.duration_s * fps / num_rows


def spans_in_seconds(
    entry: VideoRecord, unit: TimeUnit, num_rows: int | None, config: TemporalDataConfig
) -> np.ndarray:
    """The entry's marks, [S, 2]. `num_rows` is None when there are no features, as in scoring a result file."""
    spans = np.array([mark[:2] for mark in entry.marks], np.float64).reshape(-1, 2)
    rows = num_rows or entry.num_rows
    grid = find_grid(entry, rows, config) if rows else None
    duration_s = grid.duration_s if grid else entry.duration_s
    if unit == "steps" and grid and rows:
        return grid.seconds(spans * (rows / entry.num_rows if config.rescale_steps and entry.num_rows else 1))
    if unit == "fractions" and duration_s:
        return spans * duration_s
    if unit in ("steps", "fractions") and len(spans):
        raise DataError(f"{entry.place}: times in {unit} need the video's length; give annotations in seconds.")
    if grid and not grid.in_seconds:
        raise DataError(
            f"{entry.place}: this video has no duration, so its rows cannot be placed in time; give durations "
            f"(in the annotations or data.video_info), or {DECLARE_GRID}."
        )
    if unit == "frames":
        if (fps := entry.fps or config.fps) is None:
            raise DataError(f"{entry.place}: times are in frames, but the frame rate is unknown; set data.fps.")
        return spans / fps
    return spans
