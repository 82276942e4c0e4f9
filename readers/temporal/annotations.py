"""What annotation files say, whatever their format, before any of it is checked against features."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from readers.errors import DataError
from readers.temporal.settings import TimeUnit


class Mark(NamedTuple):
    """One annotated segment, as written."""

    start: float
    end: float
    label: str | int


@dataclass
class VideoRecord:
    """One video's record."""

    id: str
    place: str  # the file and line or key, for messages
    subset: str | None = None
    marks: list[Mark] = field(default_factory=list)
    duration_s: float | None = None
    fps: float | None = None
    covered_share: float | None = None  # of the duration, by the features (BSN's feature_frame)
    num_rows: int | None = None  # that times in steps refer to (C-TCN lists)
    result_id: str | None = None  # its key in result files, if not `id`


@dataclass
class Annotations:
    format: str
    entries: dict[str, VideoRecord]
    unit: TimeUnit = "seconds"
    first_label: int | None = None  # where the format fixes it
    classes: Sequence[str] = ()  # where the file lists them
    class_numbers: Mapping[int, str] = field(default_factory=dict)  # as THUMOS14 detections write them


def by_id(entries: Iterable[VideoRecord]) -> dict[str, VideoRecord]:
    found: dict[str, VideoRecord] = {}
    for entry in entries:
        if (first := found.setdefault(entry.id, entry)) is not entry:
            what = "twice" if first.subset == entry.subset else f"in two splits, {first.subset} and {entry.subset}"
            raise DataError(f"Video {entry.id!r} is {what}: {first.place} and {entry.place}; remove one.")
    return found


def positive(value: float | None) -> float | None:
    """Files write 0, -1 or NaN for a duration or rate that they do not know."""
    return value if value is not None and math.isfinite(value) and value > 0 else None
