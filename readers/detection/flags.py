"""The fields of an annotation that change what it means: crowd, ignore, difficult, rotation, and any unknown one."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from readers.account import NOT_USED, stated_fields
from readers.detection.parsing import number
from readers.detection.settings import DetectionDataConfig
from readers.reading import Reading

_ROTATIONS = ("attributes.rotation", "rotation")  # CVAT's: degrees about the box's centre
_MAY_MEAN_IGNORE = re.compile(r"(?i)ignore|difficult|crowd|group_?of")
_MAY_MEAN_TURNED = re.compile(r"(?i)rotat|angle|theta")
_MANY_CROWDS = 0.1  # COCO has 1%


def _value(record: dict[str, Any], name: str) -> Any:
    outer, _, inner = name.partition(".")
    value = record.get(outer)
    return value.get(inner) if inner and isinstance(value, dict) else record.get(name)


class Flags:
    """Reads the flags of one file's annotations: call `read` on each annotation, then `finish`.

    `known` are the fields that the format's reader uses. `crowd_field` is the format's name for `iscrowd`.
    """

    def __init__(
        self, source: Path, known: frozenset[str], reading: Reading[DetectionDataConfig], crowd_field: str = "iscrowd"
    ) -> None:
        self._source = source
        self._known = known
        self._plain = known | {"iscrowd"}
        self._reading = reading
        self._crowd_flags = [crowd_field if flag == "iscrowd" else flag for flag in reading.config.crowd_flags]
        self._rotations = () if reading.config.has_first_rules else _ROTATIONS
        self._counts: Counter[str] = Counter()
        self._total = 0

    def read(self, record: dict[str, Any]) -> tuple[bool, float]:
        """Whether it is a crowd, and the degrees by which its box is turned."""
        self._total += 1
        if not record.get("iscrowd") and self._plain.issuperset(record):
            return False, 0.0
        names = stated_fields(record, self._known)
        if str(record.get("iscrowd")).strip().lower() not in ("1", "1.0", "true"):
            names = [name for name in names if name != "iscrowd"]
        self._counts.update(names)
        turns = (number(_value(record, name)) for name in self._rotations if name in names)
        return any(name in names for name in self._crowd_flags), next((turn for turn in turns if abs(turn) < 1e6), 0.0)

    def finish(self) -> None:
        reading = self._reading
        name_of_source = reading.short(self._source)
        for name, count in self._counts.items():
            reading.count_field(self._source, name, self._treatment(name), count)
            share = f"{count:,} of the {self._total:,} annotations of {name_of_source}"
            if name == "iscrowd" and name in self._crowd_flags and count > max(2, _MANY_CROWDS * self._total):
                others = ",".join(flag for flag in self._crowd_flags if flag != name)
                reading.warn(
                    f"{share} are crowds, which are ignored in training and evaluation. Some tools mark every painted "
                    f"mask as a crowd; if each is one object, set data.crowd_flags=[{others}]."
                )
            elif name not in self._rotations and _MAY_MEAN_TURNED.search(name):
                reading.warn(
                    f"{share} have `{name}`, but their boxes are read as axis-aligned; if they are rotated, give the "
                    "angle in degrees as attributes.rotation."
                )

    def _treatment(self, name: str) -> str:
        if name in self._crowd_flags:
            return "crowds, which are ignored in training and evaluation (data.crowd_flags)"
        if name in self._rotations:
            return "each box is replaced by the axis-aligned box around it"
        if _MAY_MEAN_IGNORE.search(name):
            flags = ",".join([*self._crowd_flags, name])
            return f"used in training and evaluation as usual; to ignore them, set data.crowd_flags=[{flags}]"
        return NOT_USED
