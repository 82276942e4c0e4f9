"""Classes with their colours: those of the public benchmarks, and tables of them in files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.errors import DataError
from readers.files import canonical
from readers.text.rows import MAX_HEADER_LINES, filled_lines, unquote

Color = tuple[int, int, int]

COLOR_TABLES = ("labelmap.txt", "class_dict.csv", "label_colors.txt")
VOC_IMAGE = re.compile(r"JPEGImages/20(0[7-9]|1[0-2])_[0-9]{6}\.jpg$")

_TRIPLE = r"([0-9]{1,3})[\s,;|\"']+([0-9]{1,3})[\s,;|\"']+([0-9]{1,3})"
_NAME_FIRST = re.compile(rf"(.*?[^\s,;|:])[\s,;|:]+[\"'(\[]*{_TRIPLE}[\"')\]]*(?::.*|[\s,;|]*)")
_NAME_LAST = re.compile(rf"[\"'(\[]*{_TRIPLE}[\"')\]]*[\s,;|:]+(.*[^\s,;|])[\s,;|]*")
_CHANNEL = re.compile(r"\b(?:r|g|b|red|green|blue)\b")
_MAX_LINE = 300


@dataclass(frozen=True)
class ColorTable:
    """A colour stands for its position, and `void` for the mask value 255."""

    source: str  # for messages
    names: tuple[str, ...]
    colors: tuple[Color, ...]
    void: Color | None = None

    def values(self) -> tuple[tuple[Color, int], ...]:
        return (
            *((color, value) for value, color in enumerate(self.colors)),
            *([(self.void, 255)] if self.void else []),
        )


def distinct_colors(count: int) -> tuple[Color, ...]:
    """PASCAL VOC's palette: the bits of a class number are dealt out to red, green and blue."""

    def channel(number: int) -> int:
        return sum((number >> 3 * bit & 1) << 7 - bit for bit in range(8))

    return tuple((channel(number), channel(number >> 1), channel(number >> 2)) for number in range(count))


_VOC_NAMES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
VOC = ColorTable("PASCAL VOC", _VOC_NAMES, distinct_colors(len(_VOC_NAMES)), void=(224, 224, 192))

_CITYSCAPES = {  # the scored classes by raw id; the other ids up to 33 are ignored
    7: ("road", (128, 64, 128)),
    8: ("sidewalk", (244, 35, 232)),
    11: ("building", (70, 70, 70)),
    12: ("wall", (102, 102, 156)),
    13: ("fence", (190, 153, 153)),
    17: ("pole", (153, 153, 153)),
    19: ("traffic light", (250, 170, 30)),
    20: ("traffic sign", (220, 220, 0)),
    21: ("vegetation", (107, 142, 35)),
    22: ("terrain", (152, 251, 152)),
    23: ("sky", (70, 130, 180)),
    24: ("person", (220, 20, 60)),
    25: ("rider", (255, 0, 0)),
    26: ("car", (0, 0, 142)),
    27: ("truck", (0, 0, 70)),
    28: ("bus", (0, 60, 100)),
    31: ("train", (0, 80, 100)),
    32: ("motorcycle", (0, 0, 230)),
    33: ("bicycle", (119, 11, 32)),
}
CITYSCAPES_IDS = tuple(_CITYSCAPES)
CITYSCAPES = ColorTable(
    "Cityscapes",
    tuple(name for name, _ in _CITYSCAPES.values()),
    tuple(color for _, color in _CITYSCAPES.values()),
    void=(0, 0, 0),
)
BUILT_IN = {"voc": VOC, "cityscapes": CITYSCAPES}


def parse_color_table(source: Path, lines: Sequence[str]) -> ColorTable:
    """A class a line, in order: `name r g b`, `r g b name`, or CVAT's `name:r,g,b::`. A header may reorder r, g, b."""
    order = "rgb"
    names: dict[str, int] = {}
    colors: dict[Color, int] = {}
    for position, (number, line) in enumerate(filled_lines(lines)):
        if line.startswith("#"):
            continue
        entry = _entry(line, order) if len(line) <= _MAX_LINE else None
        if entry is None and not names and position < MAX_HEADER_LINES and len(re.findall("[0-9]+", line)) < 2:
            channels = "".join(word[0] for word in _CHANNEL.findall(line.lower()))
            order = channels if sorted(channels) == sorted(order) else order
            continue  # a title or header
        if entry is None or max(entry[1]) > 255:
            raise DataError(
                f"{source}, line {number}: expected a class's name and its red, green and blue from 0 to 255, "
                f"found {line[:120]!r}; correct or remove the line."
            )
        for first in (names.setdefault(entry[0], number), colors.setdefault(entry[1], number)):
            if first != number:
                raise DataError(f"{source}, lines {first} and {number}: give each class its own name and colour.")
    if not names:
        raise DataError(f"{source}: names no colour; write one `name r g b` a line.")
    return ColorTable(str(source), tuple(names), tuple(colors))


def _entry(line: str, order: str) -> tuple[str, Color] | None:
    if match := _NAME_FIRST.fullmatch(line):
        name, *numbers = match.groups()
    elif match := _NAME_LAST.fullmatch(line):
        *numbers, name = match.groups()
    else:
        return None
    if name == unquote(name) and re.search(r'[,;|"]', name):
        return None  # a further column
    red, green, blue = (int(numbers[order.index(channel)]) for channel in "rgb")
    return canonical(unquote(name)), (red, green, blue)
