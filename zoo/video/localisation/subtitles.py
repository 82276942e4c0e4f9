"""A video's detections as subtitles, in SubRip and WebVTT."""

import html
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from readers.temporal.segments import ScoredSegments
from zoo.video.localisation.nms import hard_nms

_SHOWN_SHARE = 0.5  # of the best score
_MIN_SCORE = 0.1
# SubRip has no escapes, and players act on <tags> and {\codes}. These letters look alike.
_PLAIN = str.maketrans("<>{}\\&", "＜＞｛｝＼＆")


class Cue(NamedTuple):
    start_ms: int
    end_ms: int
    text: str


def cues(found: ScoredSegments, classes: Sequence[str]) -> list[Cue]:
    """The detections that come near the best, in order of time. Of those of a class that overlap, the best is shown."""
    best = found.where(found.scores >= _MIN_SCORE).near_best(_SHOWN_SHARE).ranked()
    best = best.where(hard_nms(best.spans, np.arange(len(best)), best.labels, max_tiou=0))
    times_ms = np.rint(1000 * best.spans).astype(int).tolist()
    shown = []
    for (start_ms, end_ms), label, score in zip(times_ms, best.labels, best.scores, strict=True):
        name = "".join(letter if letter.isprintable() else " " for letter in classes[label])
        shown.append(Cue(start_ms, max(end_ms, start_ms + 1), f"{name} ({score:.2f})"))
    return sorted(shown)


def _times(cue: Cue, decimal_mark: str) -> str:
    return " --> ".join(
        f"{ms // 3_600_000:02d}:{ms // 60_000 % 60:02d}:{ms // 1000 % 60:02d}{decimal_mark}{ms % 1000:03d}"
        for ms in (cue.start_ms, cue.end_ms)
    )


def to_srt(shown: Sequence[Cue]) -> str:
    return "".join(f"{at}\n{_times(cue, ',')}\n{cue.text.translate(_PLAIN)}\n\n" for at, cue in enumerate(shown, 1))


def to_vtt(shown: Sequence[Cue]) -> str:
    return "WEBVTT\n\n" + "".join(f"{_times(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in shown)
