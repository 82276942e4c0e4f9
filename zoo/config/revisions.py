"""Values of the shipped recipes that were corrected. A run that began with the old value resumes with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Correction:
    revision: int  # the first that has the new value
    key: str
    old: Any
    new: Any
    where: Mapping[str, Any] = field(default_factory=dict)  # settings that tell the recipe from others


CORRECTIONS = (
    Correction(1, "data.bucket_size", None, 4096),
    Correction(1, "decode.length_penalty", 0.6, 0.0),
    Correction(1, "schedule.warmup", 4000, 8000, {"model.name": "transformer"}),
    Correction(1, "train.batch_size", 8, 16, {"model.head": "paddleseg"}),
    Correction(1, "data.augment.hue", 0.0, 0.07, {"model.name": "deeplabv3p"}),
    Correction(1, "data.augment.color_chance", 1.0, 0.5, {"model.name": "deeplabv3p"}),
)
# Settings whose default is `auto`, with the value for a run that started before they existed.
BEFORE_AUTO = {"data.multi_label": False}
# The values for a stored config that lacks these keys.
BEFORE_KEYS = {"data.rules": 1}
REVISION = max(correction.revision for correction in CORRECTIONS)


def corrections_since(revision: int, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Correction]:
    """The corrections that explain differences between a run's settings and today's, both by dotted key."""
    return [
        correction
        for correction in CORRECTIONS
        if correction.revision > revision
        and (old.get(correction.key), new.get(correction.key)) == (correction.old, correction.new)
        and all(old.get(key) == value for key, value in correction.where.items())
    ]
