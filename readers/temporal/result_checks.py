"""Checks of a file of detections: invalid segments, a wrong time unit, and renumbered classes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from readers.errors import some
from readers.findings import Findings
from readers.plausibility import renumbering
from readers.reading import Reading
from readers.settings import DataConfig
from readers.temporal.annotations import VideoRecord
from readers.temporal.segments import ScoredSegments, lengths, tiou
from readers.temporal.truth import VideoTruth

_CLOSE = 0.7  # tIoU
_OTHER_UNIT = 1.25  # times the length of the video
_OTHER_UNIT_UNTIMED = 8  # times the end of its last segment


def check_results(
    path: Path,
    videos: Sequence[tuple[VideoTruth, ScoredSegments]],
    entries: Mapping[str, VideoRecord],
    classes: Sequence[str] | None,
    reading: Reading[DataConfig],
    findings: Findings,
) -> None:
    """Each video's detections are ranked. They are scored as they are written, so all that is found are warnings."""
    matches: list[tuple[int, int]] = []
    ends = []
    for truth, found in videos:
        duration_s = entries[truth.id].duration_s
        _check_spans(truth.id, found, duration_s or np.inf, findings)
        if len(found) and len(actions := truth.segments.actions):
            ends.append((truth.id, found.spans.max(), duration_s, actions.spans.max()))
            is_close = tiou(actions.spans, found.spans[: 2 * len(actions)]) > _CLOSE
            # Of several classes on one span, the right one counts if it is there.
            choice = (is_close * (1 + (found.labels[: is_close.shape[1]] == actions.labels[:, None]))).argmax(axis=1)
            pairs = np.column_stack([found.labels[choice], actions.labels])[is_close.any(axis=1)]
            matches += [(predicted, true) for predicted, true in pairs.tolist()]
    _warn_of_other_unit(path, ends, reading)
    if classes is not None and (meaning := renumbering(matches)):
        named = (f"{classes[predicted]!r} on {classes[true]!r}" for predicted, true in meaning.items())
        reading.warn(
            f"the classes of {path.name} look shifted or renumbered, since its detections lie on segments of other "
            f"classes: {some(named, 5)}; write the classes' names, or give their order in data.class_list."
        )


def _check_spans(video: str, found: ScoredSegments, duration_s: float, findings: Findings) -> None:
    faults = {
        "detection outside its video": (found.spans[:, 0] >= duration_s) | (found.spans[:, 1] < 0),
        "empty detection": lengths(found.spans) == 0,
    }
    for cause, is_faulty in faults.items():
        for start, end in found.spans[is_faulty].tolist():
            findings.warn(cause, f"{video} [{start:g}, {end:g}]")
    rows = np.column_stack([found.spans, found.labels, found.scores])
    for _ in range(len(rows) - len({row.tobytes() for row in rows})):
        findings.warn("duplicate detection, which counts as false", video)


def _warn_of_other_unit(
    path: Path, ends: Sequence[tuple[str, float, float | None, float]], reading: Reading[DataConfig]
) -> None:
    """`ends` are each video's id, its latest detection, its duration, and its latest segment."""
    late = [end for end in ends if end[1] > (_OTHER_UNIT * end[2] if end[2] else _OTHER_UNIT_UNTIMED * end[3])]
    early = [end for end in ends if end[1] <= 1 < end[3] / 2]
    if 2 * len(late) > len(ends) or (early and len(early) == len(ends)):
        video, last, duration_s, annotated = (late or early)[0]
        limit = f"it lasts {duration_s:g} s" if duration_s else f"its segments end at {annotated:g} s"
        reading.warn(
            f"the times of {path.name} look like {'frames or rows' if late else 'fractions'}: in {video} they end at "
            f"{last:g}, but {limit}, and {len(late or early):,} of {len(ends):,} videos are similar; write the times "
            "in seconds."
        )
