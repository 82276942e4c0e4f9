"""The meaning of the values in masks: which class each one is, and which are not allowed."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from readers.errors import DataError, some
from readers.images.color_tables import CITYSCAPES_IDS
from readers.segmentation.masks import count_values, pieces
from readers.segmentation.settings import SegmentationDataConfig, value_range
from readers.text.class_lists import ClassList

IGNORED = -1  # in the masks that a data set gives out, whatever the files hold
MAX_CLASSES = np.iinfo(np.int16).max
_LAST_CITYSCAPES_ID = 33


class ValueMap:
    """`data.value_map` replaces a stored value; then it is ignored, or `data.label_offset` is taken off."""

    def __init__(self, config: SegmentationDataConfig, raw_cityscapes: bool = False) -> None:
        self._ignored = config.ignore_index
        self._offset = config.label_offset
        declared = config.value_map if isinstance(config.value_map, dict) else {}
        self._ranges = [(*value_range(key), value) for key, value in declared.items()]
        self.is_cityscapes = config.value_map == "cityscapes" or (raw_cityscapes and not declared)
        self.renumbers = bool(self.is_cityscapes or declared or self._offset)

    def class_of(self, stored: int) -> int | None:
        """None if the value is ignored. The number may be one that no class has."""
        if self.is_cityscapes and 0 <= stored <= _LAST_CITYSCAPES_ID:
            return CITYSCAPES_IDS.index(stored) if stored in CITYSCAPES_IDS else None
        value = next((value for low, high, value in self._ranges if low <= stored <= high), stored)
        return None if value == self._ignored else value - self._offset

    def apply(self, mask: np.ndarray, num_classes: int, name: str) -> np.ndarray:
        """Stored values -> int16 class numbers, or `IGNORED`."""
        found = {value: self.class_of(value) for value in count_values(mask)}
        if stray := [value for value, index in found.items() if index is not None and not 0 <= index < num_classes]:
            raise DataError(f"{name}: has changed since it was checked, and now holds {some(stray)}; restore it.")
        values = np.array(list(found), mask.dtype)
        classes = np.array([IGNORED if index is None else index for index in found.values()], np.int16)
        if mask.dtype == np.uint8:
            table = np.zeros(256, np.int16)
            table[values] = classes
            mapped = [table.take(piece) for piece in pieces(mask)]
        else:
            mapped = [classes[np.searchsorted(values, piece)] for piece in pieces(mask)]
        return np.concatenate(mapped).reshape(mask.shape)


@dataclass
class ValueCounts:
    """The stored values of one split's masks."""

    source: str
    pixels: Counter[int] = field(default_factory=Counter)
    first_mask: dict[int, str] = field(default_factory=dict)
    solid: set[int] = field(default_factory=set)  # seen as an area, and not just along edges
    lossy_mask: str | None = None
    black_and_white: list[str] = field(default_factory=list)  # the masks of just 0 and 255
    num_with_255: int = 0

    def add(self, name: str, counts: Mapping[int, int], solid: Iterable[int], is_lossy: bool) -> None:
        self.pixels.update(counts)
        self.first_mask.update({value: name for value in counts if value not in self.first_mask})
        self.solid.update(solid)
        self.num_with_255 += 255 in counts
        if counts.keys() == {0, 255}:
            self.black_and_white.append(name)
        self.lossy_mask = self.lossy_mask or (name if is_lossy else None)

    def classes(self, values: ValueMap) -> dict[int, int]:
        """The class number of each stored value that is not ignored."""
        return {value: index for value in sorted(self.pixels) if (index := values.class_of(value)) is not None}

    def describe(self, values: Iterable[int]) -> str:
        return some(f"{value} ({self.pixels[value]:,} pixels)" for value in values)


_EDGES = (
    "they look like edge values from JPEG or smooth resizing. Export the masks again as PNG with nearest-neighbour "
    "resizing, or map the values with data.value_map, as in -o data.value_map.0-127=0 data.value_map.128-255=1"
)


def refuse_one_class(counts: ValueCounts, values: ValueMap) -> None:
    classes = counts.classes(values)
    if len(set(classes.values())) > 1 or not counts.pixels:
        return
    if set(counts.pixels) == {0, 255} and 255 not in classes:
        raise DataError(
            f"{counts.source}: the masks hold only {counts.describe([0, 255])}, and 255 means ignore, so the model "
            "would see no foreground; if 255 is the foreground, set -o data.value_map.255=1."
        )
    raise DataError(
        f"{counts.source}: the masks hold only {counts.describe(sorted(counts.pixels))}, which leaves fewer than two "
        "classes to tell apart; check the masks, data.ignore_index and data.value_map."
    )


def count_classes(counts: ValueCounts, values: ValueMap) -> int:
    """For data that does not name its classes. The values must be 0, 1, 2, ... without a gap."""
    classes = counts.classes(values)
    numbers = set(classes.values())
    solid = {classes[value] for value in counts.solid if value in classes}
    declare = "name the classes in labels.txt or set model.num_classes"
    if counts.lossy_mask:
        raise DataError(
            f"{counts.lossy_mask}: JPEG changes a mask's values, so the classes cannot be inferred from these values: "
            f"{counts.describe(classes)}; save the masks as PNG, or {declare} and map the other values with "
            "data.value_map."
        )
    thin = [value for value, index in classes.items() if index not in solid]
    if solid and len(thin) > len(solid):
        raise DataError(
            f"{counts.source}: the mask values {counts.describe(thin)}, first in {counts.first_mask[thin[0]]}, occur "
            f"only as thin lines; {_EDGES}. If they are thin classes, {declare}."
        )
    if numbers != set(range(len(numbers))) or len(numbers) > MAX_CLASSES:
        remedy = _renumbering(classes, len(numbers)) or "renumber them with data.value_map"
        raise DataError(
            f"{counts.source}: the mask values {counts.describe(classes)} do not run 0, 1, 2, ... without a gap; "
            f"{remedy}. If one means void, set data.ignore_index to it; if some classes never occur, {declare}."
        )
    return len(numbers)


def refuse_stray_values(counts: ValueCounts, values: ValueMap, declared: ClassList) -> None:
    classes = counts.classes(values)
    count = len(declared.names)
    stray = [value for value, index in classes.items() if not 0 <= index < count]
    if not stray:
        return
    if counts.lossy_mask or (counts.solid and len(set(stray) - counts.solid) > len(stray) / 2 and len(stray) > 2):
        remedy = _renumbering(classes, count) or _EDGES
    elif len(stray) == 1:
        void = f"if {stray[0]} means void, set data.ignore_index={stray[0]}"
        remedy = f"{void}; {_renumbering(classes, count) or 'if it is a class, add it or map it with data.value_map'}"
    else:
        remedy = _renumbering(classes, count) or "add the classes, or set data.value_map and data.ignore_index"
    raise DataError(
        f"{counts.source}: the masks hold {counts.describe(stray)}, first in {counts.first_mask[stray[0]]}, but "
        f"{declared.source} has {count} classes, numbered 0 to {count - 1}; {remedy}."
    )


def _renumbering(classes: Mapping[int, int], count: int) -> str | None:
    """The remedy, if the masks use one of the common other numberings."""
    numbers = set(classes.values())
    if min(numbers) >= 1 and max(numbers) == count:
        return "if the first class is 1, set data.label_offset=1"
    if 18 < max(classes) <= _LAST_CITYSCAPES_ID and 2 * len(classes.keys() & CITYSCAPES_IDS) > len(classes) > 3:
        return "if these are raw Cityscapes ids, set data.value_map=cityscapes"
    if numbers == set(range(count + 1)):
        return "if 0 is void and the first class is 1, set data.ignore_index=0 and data.label_offset=1"
    return None
