"""A video's frames with their times, as a player shows them. A damaged file is rejected, never read in part.

It uses PyAV, because OpenCV reports neither corrupt frames nor truncated files. PyAV is optional, so call
`readers.extras.VIDEO.require` before importing this module, directly or through `clips` or `streaming`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from readers.errors import Unusable

_MAX_MISSING_S = 0.5  # of the length that a file states
_MAX_STEP_BACK_S = 1
_MAX_GAP_S = 3600
_USUAL_RATE = 25


class BadVideo(Unusable):
    remedy = "replace it, or keep what plays with `ffmpeg -i VIDEO new.mp4`"


class _Display:
    """Turns a stream's frames into what is shown: square pixels, rotated and mirrored as the file says."""

    def __init__(self, stream: VideoStream, first: av.VideoFrame, path: str) -> None:
        self._path = path
        self._pixel_aspect = stream.sample_aspect_ratio or 1
        self._reformatter = VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        # The pixel (x, y) is shown at (a x + c y, b x + d y).
        self._transposes = abs(b) > abs(a)
        across, down = (c, b) if self._transposes else (a, d)
        self._flips = [code for code, sign in ((1, across), (0, down)) if sign < 0]

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        width = max(1, round(frame.width * self._pixel_aspect))
        try:
            pixels = self._reformatter.reformat(frame, width, frame.height, "rgb24").to_ndarray()
        except av.FFmpegError as error:
            raise BadVideo(self._path, "has frames that cannot be turned into RGB", error.strerror or "") from error
        if self._transposes:
            pixels = cv2.transpose(pixels)
        for code in self._flips:
            pixels = cv2.flip(pixels, code)
        return pixels


@dataclass(frozen=True)
class ShownFrame:
    """It is on the screen from `start_s` until `end_s`, which count from the start of the file."""

    start_s: Fraction
    end_s: Fraction
    _frame: av.VideoFrame
    _display: _Display

    def pixels(self) -> np.ndarray:
        """[height, width, 3] uint8 in RGB. Converting takes longer than decoding, so it waits until it is asked for."""
        return self._display(self._frame)


def shown_frames(path: str) -> Iterator[ShownFrame]:
    """In order and without gaps. `BadVideo` may come at any point, even after the last frame that decodes."""
    try:
        # With an absolute path, FFmpeg cannot take the start of a name for a protocol.
        container = av.open(str(Path(path).absolute()), metadata_errors="replace")
    except av.FFmpegError as error:
        raise BadVideo(path, "cannot be read as a video", error.strerror or "", Unusable.remedy) from error
    reached_s = Fraction(0)
    try:
        with container:
            for frame in _timed(container, _video_stream(container, path), path):
                reached_s = frame.end_s
                yield frame
    except av.FFmpegError as error:
        raise BadVideo(path, "is cut short or damaged", f"after {float(reached_s):.1f} s: {error.strerror}") from error


def _video_stream(container: InputContainer, path: str) -> VideoStream:
    """The default video stream. Cover art does not count as one."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        raise BadVideo(path, "has no video track", remedy=Unusable.remedy)
    stream = max(streams, key=lambda one: bool(one.disposition & Disposition.default))
    if stream.codec_context is None:
        raise BadVideo(path, "has a codec that FFmpeg cannot decode", remedy="convert it to H.264")
    return stream


def _timed(container: InputContainer, stream: VideoStream, path: str) -> Iterator[ShownFrame]:
    frames = _decoded(container, stream, path)
    held = next(frames, None)
    if held is None:
        raise BadVideo(path, "has no frame that can be decoded", remedy=Unusable.remedy)
    display = _Display(stream, held, path)
    is_avi = container.format.name == "avi"  # which has no times of presentation, and none of its start

    def stamp_s(frame: av.VideoFrame) -> Fraction | None:
        ticks = frame.dts if is_avi else frame.pts
        return None if ticks is None or stream.time_base is None else ticks * stream.time_base

    def length_s(frame: av.VideoFrame) -> Fraction:
        if frame.duration and stream.time_base:
            return frame.duration * stream.time_base
        return 1 / Fraction(stream.guessed_rate or _USUAL_RATE)

    origin_s = held_s = stamp_s(held) or Fraction(0)
    if container.start_time is not None and not is_avi:  # the sound may start first
        origin_s = min(origin_s, Fraction(container.start_time, av.time_base))
    start_s = Fraction(0)
    for frame in frames:
        if (time_s := stamp_s(frame)) is None:
            time_s = held_s + length_s(held)
        if not -_MAX_STEP_BACK_S <= time_s - held_s <= _MAX_GAP_S:
            jump = f"from {float(held_s - origin_s):.1f} s to {float(time_s - origin_s):.1f} s"
            raise BadVideo(path, "has timestamps that jump", jump)
        if time_s > held_s:
            yield ShownFrame(start_s, time_s - origin_s, held, display)
            start_s = time_s - origin_s
            held_s = time_s
        held = frame
    yield ShownFrame(start_s, held_s + length_s(held) - origin_s, held, display)


def _decoded(container: InputContainer, stream: VideoStream, path: str) -> Iterator[av.VideoFrame]:
    if container.format.name == "asf" and container.duration is None:  # FFmpeg withholds that of a cut file
        raise BadVideo(path, "is cut short or damaged", "its header gives no duration that fits its size")
    stated_s, is_own = _stated_end_s(container, stream)
    others = () if is_own else (*container.streams.audio, *container.streams.subtitles)
    end_s = 0.0
    count = 0
    for packet in container.demux(stream, *others):
        if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
            end_s = max(end_s, float((ticks + (packet.duration or 0)) * (packet.time_base or 0)))
        if packet.stream.index != stream.index:
            continue
        frames = stream.decode(packet)
        if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
            raise BadVideo(path, "is cut short or damaged", f"near frame {count:,}")
        count += len(frames)
        yield from frames
    if count and end_s < stated_s - _MAX_MISSING_S:
        raise BadVideo(path, "is cut short or damaged", f"it ends at {end_s:.1f} s of {stated_s:.1f} s")


def _stated_end_s(container: InputContainer, stream: VideoStream) -> tuple[float, bool]:
    """By the header, and whether that is the end of this stream rather than of the longest one."""
    unit_s = float(stream.time_base or 0)
    if container.format.name == "avi":  # FFmpeg shortens its duration to what is left of the file
        return stream.frames * unit_s, True
    if "mp4" in container.format.name and stream.duration:
        return ((stream.start_time or 0) + stream.duration) * unit_s, True
    return (container.duration or 0) / av.time_base, False
