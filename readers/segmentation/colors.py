"""The names and colours of the classes: those of the public benchmarks, and class lists and colour tables."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from readers.errors import DataError
from readers.files import canonical, declared_path, first_named
from readers.reading import Reading
from readers.segmentation.lists import PairListing
from readers.segmentation.settings import SegmentationDataConfig
from readers.side_files import text_files
from readers.text.class_lists import ClassList, read_class_list
from readers.text.class_search import CLASS_LISTS, ClassSearch
from readers.text.lines import load_lines
from readers.text.rows import MAX_HEADER_LINES, filled_lines, unquote

Color = tuple[int, int, int]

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


_CLASS_LISTS = (*CLASS_LISTS, "class_names.txt")
_COLOR_TABLES = ("labelmap.txt", "class_dict.csv", "label_colors.txt")
_NAMED_LIKE_TABLE = re.compile("(?i)colou?r|palette|class|label")
_VOC_IMAGE = re.compile(r"JPEGImages/20(0[7-9]|1[0-2])_[0-9]{6}\.jpg$")


def find_color_table(root: Path, reading: Reading[SegmentationDataConfig]) -> ColorTable | None:
    config = reading.config
    if config.color_table in BUILT_IN:
        return BUILT_IN[str(config.color_table)]
    if (name := config.color_table or first_named(root, _COLOR_TABLES) or _table_by_content(reading)) is None:
        return None
    if config.color_table is None:
        reading.note(f"{Path(name).name} gives the colours of colour-coded masks (data.color_table).")
    path = declared_path(root, name)
    return parse_color_table(path, load_lines(path, reading))


def _table_by_content(reading: Reading[SegmentationDataConfig]) -> str | None:
    """The one file beside the data, of any name that says so, which is a table of colours."""
    found = []
    for path in text_files(reading.folder, reading.files) if not reading.config.has_first_rules else ():
        if _NAMED_LIKE_TABLE.search(path.name) and path.name.lower() not in _CLASS_LISTS:
            with suppress(DataError):  # then it is none, and is listed as not read
                table = parse_color_table(path, load_lines(path, reading.trial()))
                found += [str(path)] if len(table.names) > 1 else []
    return found[0] if len(found) == 1 else None


def find_classes(
    root: Path,
    listing: PairListing,
    values: Collection[int],
    table: ColorTable | None,
    reading: Reading[SegmentationDataConfig],
) -> ClassList | None:
    """From a class list, else the colour table, else the benchmark that the files belong to.

    `values` are the class numbers in the masks, which a list of an unusual name must fit.
    """
    config = reading.config
    search = ClassSearch([root], reading, _CLASS_LISTS)
    found = read_class_list(declared_path(root, config.class_list), reading) if config.class_list else search.named()
    if found := found or (None if table else search.fitting([str(value) for value in values if value >= 0])):
        if found.first_index > config.label_offset:
            raise DataError(
                f"{found.source}: classes are numbered from {found.first_index}; if the masks are too, set "
                f"data.label_offset={found.first_index}, and otherwise renumber the list from 0."
            )
        if found.names[0] == "__ignore__":  # LabelMe's name for -1
            found = replace(found, names=found.names[1:])
        if table is not None and set(table.names) == set(found.names) and list(table.names) != list(found.names):
            raise DataError(f"{found.source} and {table.source} order the classes differently; make them agree.")
        return found
    if table is None:
        if config.value_map == "cityscapes" or all("_gtFine_label" in mask for _, mask in listing.pairs):
            table = CITYSCAPES
        elif all(_VOC_IMAGE.search(image) for image, _ in listing.pairs):
            table = VOC
        if table is None or not listing.pairs or isinstance(config.value_map, dict):
            return None
        reading.note(f"There is no class list, so the classes are those of {table.source} (data.class_list).")
    return ClassList(table.source, table.names)


def class_colors(classes: ClassList, table: ColorTable | None) -> tuple[Color, ...]:
    """For drawing predictions."""
    for known in (table, CITYSCAPES):
        if known is not None and known.names == tuple(classes.names):
            return known.colors
    return distinct_colors(len(classes.names))
