"""From a file to clips: times, orientation, damage and optical flow."""

import math
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.footage import add_silence, steady, uneven, write_video
from readers.temporal import TemporalDataConfig
from readers.temporal.annotations import VideoRecord
from readers.temporal.extracted import with_timing
from readers.temporal.extraction import Timing
from readers.temporal.timing import find_grid, length_mismatch
from readers.video.clips import Clips
from readers.video.decoding import BadVideo, shown_frames
from readers.video.views import FLOW_BOUND, Flow, Pixels
from zoo.extracting.settings import ExtractSettings

EVERY_FRAME = Timing(fps=25, stride=1, clip_frames=1)


def clock(time_s):
    """Its stripes are the bits of the time in milliseconds."""
    bits = round(1000 * time_s) >> np.arange(12) & 1
    return np.tile((255 * bits).astype(np.uint8).repeat(8)[None, :, None], (16, 1, 3))


def noise(time_s):
    return np.random.default_rng(round(1000 * time_s)).integers(256, size=(32, 48, 3), dtype=np.uint8)


def times_shown(path):
    clips = Clips(shown_frames(str(path)), EVERY_FRAME, [Pixels(np.asarray)])
    return np.array([(row[0][0, 8, 4::8, 0] > 127) @ 2 ** np.arange(12) / 1000 for row in clips]), clips.duration_s


@given(
    st.lists(st.integers(1, 700), min_size=1, max_size=40),
    st.sampled_from([1, 7.5, 25, 29.97, 60]),
    st.integers(1, 20),
    st.integers(1, 20),
)
def test_a_row_holds_what_is_on_the_screen_where_the_reader_places_it(lengths_ms, fps, stride, clip_frames):
    ends = [Fraction(int(end), 1000) for end in np.cumsum([0, *lengths_ms])]
    frames = [
        SimpleNamespace(start_s=start, end_s=end, pixels=lambda at=at: np.array(at))
        for at, (start, end) in enumerate(pairwise(ends))
    ]
    timing = Timing(fps=fps, stride=stride, clip_frames=clip_frames)
    rows = list(Clips(frames, timing, [Pixels(np.asarray), Pixels(np.asarray, is_still=True)]))

    def on_screen(number):
        time_s = Fraction(2 * number + 1, 2) / Fraction(fps)
        return next((at for at, frame in enumerate(frames) if time_s < frame.end_s), None)

    shown = list(iter(map(on_screen, range(10**6)).__next__, None)) or [len(frames) - 1]
    shown += shown[-1:] * (clip_frames - len(shown))
    expected = [shown[first : first + clip_frames] for first in range(0, len(shown) - clip_frames + 1, stride)]
    assert [row[0].tolist() for row in rows] == expected
    assert [row[1].item() for row in rows] == [clip[clip_frames // 2] for clip in expected]

    entry = VideoRecord("v", "here", duration_s=float(ends[-1]))
    config = with_timing(TemporalDataConfig(), timing)
    assert length_mismatch(entry, len(rows), config) is None
    sampled_at = [np.mean((stride * row + np.arange(clip_frames) + 0.5) / fps) for row in range(len(rows))]
    assert find_grid(entry, len(rows), config).seconds(np.arange(len(rows)) + 0.5) == pytest.approx(sampled_at)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.ts"])
@pytest.mark.parametrize("start_s", [0, 100])
def test_a_variable_rate_and_a_late_start_leave_the_times_right(name, start_s):
    times = [*steady(1, 50)[:-1], 1, 1.9, *(2 + np.array(steady(2, 25)))]
    found, duration_s = times_shown(write_video(name, times, clock, start_s=start_s))
    expected = [max(time for time in times if time <= (number + 0.5) / 25 + 1e-9) for number in range(100)]
    assert duration_s == pytest.approx(4, abs=0.021)  # MPEG-TS states no length for its last frame
    assert found[:99] == pytest.approx(expected[:99])


@pytest.mark.parametrize(
    ("name", "codec"),
    [("v.avi", "libx264"), ("v.avi", "mpeg4"), ("v.mpg", "mpeg2video"), ("v.flv", "libx264"), ("v.h264", "libx264")],
)
def test_formats_with_odd_or_no_timestamps_give_each_frame_once(name, codec):
    found, duration_s = times_shown(write_video(name, steady(4, 25), clock, codec=codec, rate=25))
    assert duration_s == pytest.approx(4)
    assert found == pytest.approx(np.arange(100) / 25)


def test_time_counts_from_the_sound_if_that_starts_first_and_ends_with_the_pictures():
    found, duration_s = times_shown(write_video("v.mkv", [1 + time for time in steady(2, 25)], clock, sound_s=6))
    assert duration_s == pytest.approx(3, abs=0.15)  # the sound's encoder starts a little early
    assert found[[0, 20, 62]] == pytest.approx([1, 1, 2.45], abs=0.15)


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize(("mirrored", "pixel_aspect"), [(False, 1), (True, 1), (False, 2)])
def test_frames_are_as_a_player_shows_them(quarter_turns, mirrored, pixel_aspect):
    corners = np.array([[(220, 30, 30), (30, 220, 30)], [(30, 30, 220), (128, 128, 128)]], np.uint8)
    upright = corners.repeat(32, axis=0).repeat(48, axis=1)
    options = {"quarter_turns": quarter_turns, "mirrored": mirrored, "pixel_aspect": pixel_aspect}
    path = str(write_video("v.mp4", steady(0.1, 20), lambda _: upright, **options))
    seen = [next(shown_frames(path)).pixels()]
    if not mirrored and pixel_aspect == 1:  # which is all that OpenCV follows
        capture = cv2.VideoCapture(path)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        seen.append(capture.read()[1][..., ::-1])
    for pixels in seen:
        assert pixels.shape == upright.shape
        assert np.abs(pixels[16::32, 24::48].astype(int) - corners).max() < 12


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "libx264"), ("v.mkv", "libx264"), ("v.avi", "mpeg4")])
@pytest.mark.parametrize("is_between_frames", [False, True])
def test_a_cut_file_is_refused_though_its_first_half_decodes(name, codec, is_between_frames):
    path = write_video(name, steady(4, 25), noise, codec=codec, rate=25)
    with av.open(name) as container:
        middle = [packet.pos for packet in container.demux()][60]
    path.write_bytes(path.read_bytes()[: middle + (0 if is_between_frames else 40)])
    frames = shown_frames(name)
    assert next(frames).start_s == 0
    with pytest.raises(BadVideo, match=f"{name}: is cut short or damaged"):
        list(frames)


def test_a_cut_wmv_is_refused():
    path = write_video("v.wmv", steady(4, 25), noise, codec="wmv2", rate=25)
    assert len(list(shown_frames("v.wmv"))) == 100
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadVideo, match="header gives no duration"):
        next(shown_frames("v.wmv"))


def test_files_that_are_no_whole_videos_say_why():
    content = bytearray(write_video("spoilt.mp4", steady(2, 25), noise).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 2000] = bytes(2000)
    Path("spoilt.mp4").write_bytes(content)
    with av.open("sound.mp4", "w") as container:
        add_silence(container, 0, 1)
    Path("empty.mp4").touch()
    Path("page.mp4").write_text("<html>Not found</html>")
    write_video("gap.mkv", [0, 1, 9000, 9001], noise)
    parts = [write_video("part.ts", steady(3, 25), noise).read_bytes()] * 2
    Path("joined.ts").write_bytes(b"".join(parts))
    causes = {
        "spoilt.mp4": "is cut short or damaged",
        "sound.mp4": "has no video track",
        "empty.mp4": "cannot be read as a video",
        "page.mp4": "cannot be read as a video",
        "gap.mkv": "has timestamps that jump",
        "joined.ts": "(has timestamps that jump|is cut short or damaged)",
    }
    for name, cause in causes.items():
        with pytest.raises(BadVideo, match=f"{name}: {cause}"):
            list(shown_frames(name))


@pytest.mark.parametrize("times", [steady(0.8, 12.5), steady(0.8, 30), uneven(0.8, np.random.default_rng(0))])
def test_flow_is_the_motion_in_a_25th_of_a_second_at_any_rate_of_the_file(times):
    texture = cv2.resize(np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8), (256, 256))

    def drifting(time_s):  # 75 pixels a second to the right, and 50 upwards
        return cv2.warpAffine(texture, np.array([[1, 0, 75 * time_s - 80], [0, 1, -50 * time_s]]), (128, 128))

    rows = list(Clips(shown_frames(str(write_video("v.mp4", times, drifting))), EVERY_FRAME, [Flow(112)]))
    motion = np.array([np.median(row[0].astype(np.float32), axis=(0, 1, 2)) for row in rows]) * FLOW_BOUND
    assert len(rows) == math.ceil(0.8 * 25)
    assert motion[:-2] == pytest.approx(np.tile([3, -2], (18, 1)), abs=0.3)


def test_real_clips_have_rows_for_their_durations_whatever_their_rates(shared_data):
    """Their frames and rates are those that the data's notes give."""
    clips = {
        "bigbuckbunny": (132, 25, (15, 27)),
        "bottle-detection": (1189, 29.833, (123, 200)),
        "car-detection": (377, 12.5, (93, 151)),
    }
    for name, (num_frames, rate, num_rows) in clips.items():
        frames = shown_frames(str(shared_data("videos") / f"{name}.mp4"))
        times = [SimpleNamespace(end_s=frame.end_s) for frame in frames]
        for has_i3d, count in zip((True, False), num_rows, strict=True):
            found = Clips(times, ExtractSettings().timing(has_i3d), [])
            assert (len(list(found)), found.num_frames) == (count, num_frames)
        assert found.duration_s == pytest.approx(num_frames / rate, abs=1e-3)
